//! Models that are one table or view: ordinary ones, which go to PostgreSQL as they were written, and KPIs.

use tokio_postgres::Client;

use super::gates::cast_to_contract;
use super::standing::fingerprint;
use super::{NodeResult, Run};
use crate::db::holding;
use crate::diagnostic::{Result, problem};
use crate::kpi::{Builder, build_flat};
use crate::project::{Bindings, Kind, Materialization, NodeId};
use crate::store::{Candidate, Contents, Store};

impl Run<'_> {
    /// If it `is_incremental`, the candidate holds the new rows alone.
    pub(super) async fn build_model(
        &self,
        id: NodeId,
        is_incremental: bool,
        client: &Client,
        store: &Store,
        result: &mut NodeResult,
    ) -> Result<Candidate> {
        let (project, node) = (self.project, &self.project.dag[id]);
        let (fingerprint, inputs) =
            (fingerprint(node, project)?, self.state.borrow().inputs(&project.dag, id));
        let version = store.next_version().await?;
        let relation = store.candidate_relation(version);
        self.hold_sources(id, client).await?;
        let (mut contents, mut records) = (Contents::Table, None);
        let rows = match &node.kind {
            Kind::Model(materialization, file) => {
                let sql = project.render(file, Bindings { is_incremental, ..Bindings::of(&node.name) })?;
                let is_view = *materialization == Materialization::View;
                let create = sql
                    .wrap(&format!("create {} {relation} as\n", if is_view { "view" } else { "table" }), "");
                // As a prepared statement, a model can be one query and no more.
                let rows =
                    client.execute_typed(&create.text, &[]).await.map_err(|error| create.blame(&error))?;
                if is_view {
                    contents = Contents::View { sql: sql.wrap("", "").text };
                }
                (!is_view).then_some(rows)
            }
            Kind::Kpis(kpis) => {
                let built = Builder { node, kpis, project, store, client, version }.build(&relation).await?;
                result.warnings.extend(built.warnings);
                records = built.audit;
                Some(built.rows)
            }
            Kind::KpiColumns(flat) => {
                let long = project.dag.named(&flat.of);
                let Kind::Kpis(kpis) = &long.kind else { unreachable!("loading checks it") };
                let published = self.state.borrow().published.get(&flat.of).cloned();
                let current = self::fingerprint(long, project)?;
                let version = published
                    .filter(|published| published.fingerprint == current)
                    .ok_or_else(|| {
                        problem!("`{}` has changed since it was built", flat.of)
                            .help(format!("run `cube run --select {}+`", flat.of))
                    })?
                    .version;
                Some(
                    build_flat(flat, &Builder { node, kpis, project, store, client, version }, &relation)
                        .await?,
                )
            }
            _ => unreachable!("it is not a model"),
        };
        if rows.is_some() {
            cast_to_contract(node, &relation, client).await?;
        }
        Ok(Candidate { version, relation, contents, inputs, fingerprint, rows, records })
    }

    /// Locks the sources that a table is about to be filled from. Someone else may be reloading them.
    async fn hold_sources(&self, id: NodeId, client: &Client) -> Result<()> {
        let dag = &self.project.dag;
        let upstream = dag.reach_through_views(id).into_iter().map(|id| &dag[id]);
        let hold =
            holding(upstream.filter(|node| matches!(node.kind, Kind::Source)).map(|source| &source.relation));
        if hold.is_empty() || dag[id].is_view() {
            return Ok(());
        }
        match client.batch_execute(&format!("savepoint hold; {hold} release hold")).await {
            // One that is missing or forbidden is better reported by the model, at its line, and may never be read.
            Err(error) if error.code().is_some_and(|code| ["42", "3F"].contains(&&code.code()[..2])) => {
                Ok(client.batch_execute("rollback to hold").await?)
            }
            outcome => Ok(outcome?),
        }
    }
}
