//! Ordinary models, which go to PostgreSQL as they were written.

use std::sync::Arc;

use tokio_postgres::Client;

use super::Run;
use super::gates::cast_to_contract;
use super::standing::fingerprint;
use crate::diagnostic::{Result, SourceFile};
use crate::project::{Bindings, Kind, Materialization, NodeId};
use crate::store::{Candidate, Contents, Store};

impl Run<'_> {
    /// If it `is_incremental`, the candidate holds the new rows alone.
    pub(super) async fn build_model(
        &self,
        id: NodeId,
        file: &Arc<SourceFile>,
        is_incremental: bool,
        client: &Client,
        store: &Store,
    ) -> Result<Candidate> {
        let node = &self.project.dag[id];
        let bindings = Bindings { is_incremental, ..Bindings::of(&node.name) };
        let (sql, fingerprint) = (self.project.render(file, bindings)?, fingerprint(node, self.project)?);
        let inputs = self.state.borrow().inputs(&self.project.dag, id);
        let version = store.next_version().await?;
        let relation = store.candidate_relation(version);
        let is_view = matches!(node.kind, Kind::Model(Materialization::View, _));
        let create =
            sql.wrap(&format!("create {} {relation} as\n", if is_view { "view" } else { "table" }), "");
        // As a prepared statement, a model can be one query and no more.
        let rows = client.execute_typed(&create.text, &[]).await.map_err(|error| create.blame(&error))?;
        if !is_view {
            cast_to_contract(node, &relation, client).await?;
        }
        let contents = if is_view { Contents::View { sql: sql.wrap("", "").text } } else { Contents::Table };
        Ok(Candidate { version, relation, contents, inputs, fingerprint, rows: (!is_view).then_some(rows) })
    }
}
