//! Ordinary models, which go to PostgreSQL as they were written.

use std::sync::Arc;

use tokio_postgres::Client;

use super::Run;
use crate::db::Relation;
use crate::diagnostic::{Result, SourceFile};
use crate::project::{Bindings, Materialization, NodeId};
use crate::store::{Candidate, Contents, Store};

/// The planner's guesses do for a table that is smaller.
const ROWS_WORTH_ANALYZING: u64 = 1000;

impl Run<'_> {
    pub(super) async fn build_model(
        &self,
        id: NodeId,
        materialization: Materialization,
        file: &Arc<SourceFile>,
        store: &Store,
    ) -> Result<Candidate> {
        let node = &self.project.dag[id];
        let sql =
            self.project.render(file, Bindings { this: Some(node.name.clone()), ..Bindings::default() })?;
        let inputs = self.state.borrow().inputs(&self.project.dag, id);
        let version = store.next_version().await?;
        let relation = store.candidate_relation(version);
        let is_view = materialization == Materialization::View;
        let create =
            sql.wrap(&format!("create {} {relation} as\n", if is_view { "view" } else { "table" }), "");
        let client = store.database.connection().await?;
        // As a prepared statement, a model can be one query and no more.
        let rows = client.execute_typed(&create.text, &[]).await.map_err(|error| create.blame(&error))?;
        let contents = if is_view {
            Contents::View { sql: sql.wrap("", "").text }
        } else {
            filled(&client, &relation, rows).await?
        };
        Ok(Candidate {
            version,
            relation,
            contents,
            inputs,
            fingerprint: blake3::hash(sql.text.as_bytes()).to_string(),
        })
    }
}

pub(super) async fn filled(client: &Client, table: &Relation, rows: u64) -> Result<Contents> {
    if rows >= ROWS_WORTH_ANALYZING {
        client.batch_execute(&format!("analyze {table}")).await?;
    }
    Ok(Contents::Table { rows })
}
