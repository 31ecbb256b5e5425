//! Seeds: files, streamed into tables through COPY.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::SinkExt;
use itertools::Itertools;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::standing::fingerprint;
use super::{Action, NodeResult, Run, Status};
use crate::db::{Relation, describe, identifier};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::project::{Kind, Node, Quoting};
use crate::store::{Candidate, Contents, Inputs, Store};
use crate::tabular::{Loader, Plan, Sent, Source};

impl Run<'_> {
    /// Whether the node is a seed whose table holds its file already. Its gates run all the same.
    pub(super) async fn keep_unchanged_seed(
        &self,
        node: &Node,
        store: &Store,
        result: &mut NodeResult,
    ) -> Result<bool> {
        let (request, config) = (&self.plan.request, &node.config);
        let may_stay = matches!(node.kind, Kind::Seed)
            && request.action == Action::Build
            && !config.full_refresh.unwrap_or(request.full_refresh)
            && config.pre_hooks.len() + config.post_hooks.len() == 0;
        let Some(published) = self.state.borrow().published.get(&node.name).filter(|_| may_stay).cloned()
        else {
            return Ok(false);
        };
        if published.fingerprint != fingerprint(node, self.project)? {
            return Ok(false);
        }
        // A row that has been edited is younger than the record of its publishing.
        let sql = format!(
            "select count(*), (min(age(xmin)) >= (select age(xmin) from {} where name = $1)) is not false from {}",
            store.relation("published"),
            node.relation
        );
        let found = store.database.connection().await?.query_one(&sql, &[&node.name]).await;
        let Some(rows) = found
            .ok()
            .filter(|row| row.get(1))
            .map(|row| row.get::<_, i64>(0))
            .filter(|&rows| published.rows == Some(rows))
        else {
            return Ok(false);
        };
        self.audit_in_place(node, store, result).await?;
        (result.rows, result.unchanged) = (Some(rows as u64), true);
        if result.status == Status::Success {
            let confirmed = store.confirm(&node.name).await?;
            self.state.borrow_mut().published.insert(node.name.clone(), confirmed);
        }
        Ok(true)
    }

    pub(super) async fn load_seed(
        &self,
        node: &Node,
        store: &Store,
        result: &mut NodeResult,
    ) -> Result<Candidate> {
        let (fingerprint, loader) = (fingerprint(node, self.project)?, Arc::new(self.project.seed(node)));
        let version = store.next_version().await?;
        let (relation, own) = (store.candidate_relation(version), loader.clone());
        let mut plan = spawn_blocking(move || own.first_plan()).await.context("cannot read the seed")??;
        let rows = loop {
            match copy(node, &loader, plan, &relation, store).await? {
                (Sent::Again(better), _) => plan = better,
                (Sent::All { warnings }, rows) => {
                    result.warnings.extend(warnings);
                    break Some(rows);
                }
            }
        };
        Ok(Candidate {
            version,
            relation,
            contents: Contents::Table,
            inputs: Inputs::new(),
            fingerprint,
            rows,
            records: None,
        })
    }
}

/// The table is there afterwards only if all the rows were sent.
async fn copy(
    node: &Node,
    loader: &Arc<Loader>,
    plan: Plan,
    table: &Relation,
    store: &Store,
) -> Result<(Sent, u64)> {
    let name = |name: &str| identifier(&Quoting::fold(name, node.config.dbt.quote_columns));
    let columns =
        plan.columns.iter().map(|column| format!("{} {}", name(&column.name), column.data_type)).join(", ");
    let mut client = store.database.connection().await?;
    let transaction = client.transaction().await?;
    transaction.execute_typed(&format!("create table {table} ({columns})"), &[]).await?;

    let (own, (sender, mut batches)) = (loader.clone(), mpsc::channel(8));
    let reading = spawn_blocking(move || {
        own.send(&plan, |batch| sender.blocking_send(Bytes::from(batch)).context("the load stopped"))
    });
    let copy = async {
        let mut sink = pin!(transaction.copy_in(&format!("copy {table} from stdin (freeze)")).await?);
        while let Some(batch) = batches.recv().await {
            sink.feed(batch).await?;
        }
        sink.finish().await
    };
    let rows = copy.await.map_err(|error| blame(&error, &loader.source))?;
    let sent = reading.await.context("cannot read the seed")??;
    match sent {
        Sent::All { .. } => transaction.commit().await?,
        Sent::Again(_) => transaction.rollback().await?,
    }
    Ok((sent, rows))
}

/// The server counts records, and users count lines.
fn blame(error: &tokio_postgres::Error, source: &Source) -> Diagnostic {
    let placed = || {
        // A full disk or a cancel has a line too, which is not at fault.
        let server =
            error.as_db_error().filter(|server| !matches!(&server.code().code()[..2], "53" | "57" | "58"))?;
        let (_, rest) = server.where_()?.split_once(", line ")?;
        let records: u64 = rest.split([',', ':']).next()?.parse().ok()?;
        let mut table = source.open().ok()?;
        (0..records).try_for_each(|_| table.next_record().ok()?.map(drop))?;
        let column = table.header.iter().find(|name| rest.contains(&format!(", column {name}: ")));
        let mistake = column
            .into_iter()
            .fold(describe(error), |mistake, name| mistake.note(format!("in the column `{name}`")));
        Some(table.mistake(mistake.help("correct the value, or the column's type under `column_types`")))
    };
    placed().unwrap_or_else(|| describe(error))
}
