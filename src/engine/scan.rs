//! Runs the query of the facts, over several connections where that helps.

use itertools::Itertools;
use tokio::task::JoinSet;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, IsolationLevel};

use super::extent::{Strays, day_number};
use crate::db::binary::{self, Fields, Rows};
use crate::db::trino::{self, Trino};
use crate::db::{Database, holding, literal};
use crate::diagnostic::{Context, Result, problem};
use crate::metrics::Rule;
use crate::plan::{FactsQuery, Scan};
use crate::project::{Cube, FactTable};
use crate::store::Collector;
use crate::templates::Templates;

/// Fewer pages than this are read sooner than another connection is opened.
const PAGES_PER_CONNECTION: i64 = 1000;

/// What one connection has read.
pub struct Share {
    pub collector: Collector,
    /// By stream.
    pub strays: Vec<Strays>,
}

impl Share {
    pub fn new(collector: Collector, strays: Vec<Strays>) -> Self {
        Self { collector, strays }
    }

    fn sibling(&self) -> Self {
        Self::new(self.collector.sibling(), self.strays.clone())
    }

    fn take(&mut self, row: &[u8]) -> Result<()> {
        let facts = i64::from_be_bytes(*row.last_chunk().expect("the count comes last"));
        let mut fields = Fields(row);
        let date = fields.int4();
        let strays = &mut self.strays[fields.int4().expect("a row has a stream") as usize];
        if strays.admit(date, facts) { self.collector.push(row) } else { Ok(()) }
    }

    /// Each row is taken in the form in which PostgreSQL would have sent it.
    async fn read_trino(mut self, trino: &Trino, sql: &str, cube: &Cube) -> Result<Self> {
        let (first_part, mut out) = (2 + cube.list.slots.len(), Rows::default());
        let take = |row: trino::Row| {
            for (column, value) in row.iter().enumerate() {
                let Some(text) = value else {
                    out.null();
                    continue;
                };
                let misread = || problem!("Trino sent `{text}` for a number");
                match (column, column.checked_sub(first_part).map(|part| cube.parts.get(part))) {
                    (0, _) => out.int4(day_number(text)),
                    (1, _) => out.int4(text.parse().map_err(|_| misread())?),
                    (_, Some(None)) => out.int8(text.parse().map_err(|_| misread())?),
                    (_, Some(Some(stored))) if stored.part.rule != Rule::Distinct => {
                        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
                        out.numeric(
                            &[whole, fraction].concat().parse().map_err(|_| misread())?,
                            fraction.len() as u32,
                        )
                    }
                    _ => out.text(Some(text)),
                };
            }
            self.take(&out.take())
        };
        trino.stream(sql, take).await?;
        Ok(self)
    }

    async fn read(&mut self, client: &Client, sql: &str) -> Result<()> {
        binary::read(client, sql, |row| self.take(row.0)).await
    }

    /// On a connection of its own, after `setup`. `None` if one connection has to read it all: a loader has
    /// queued between the holder's locks and these, or there is no memory for each reader to know every leaf.
    async fn read_apart(mut self, database: Database, setup: String, sql: String) -> Result<Option<Self>> {
        let mut client = database.connection().await?;
        let transaction =
            client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await?;
        match transaction.batch_execute(&setup).await {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => return Ok(None),
            outcome => outcome?,
        }
        match self.read(transaction.client(), &sql).await {
            Err(_) if self.collector.is_full => return Ok(None),
            outcome => outcome?,
        }
        transaction.commit().await?;
        Ok(Some(self))
    }
}

/// `trino` is needed if a table is there.
pub async fn scan(
    query: &FactsQuery<'_>,
    first: Share,
    database: &Database,
    trino: Option<&Trino>,
    templates: &Templates,
) -> Result<Vec<Share>> {
    let remote = trino.zip(query.trino_sql(templates)?).map(|(trino, sql)| (first.sibling(), trino, sql));
    let mut shares = scan_postgres(query, first, database, templates).await?;
    if let Some((share, trino, sql)) = remote {
        shares.push(share.read_trino(trino, &sql, query.cube).await?);
    }
    Ok(shares)
}

/// All the shares see the facts as they were at one moment.
async fn scan_postgres(
    query: &FactsQuery<'_>,
    mut first: Share,
    database: &Database,
    templates: &Templates,
) -> Result<Vec<Share>> {
    let mut client = database.connection().await?;
    let scans = choose(query.cube, &client).await?;
    let mut statements = query.shares(&scans, templates)?;
    let tables =
        query.cube.tables.iter().flat_map(FactTable::with_sources).filter(|table| !table.is_in_trino());
    let hold = holding(tables.map(|table| &table.relation).unique());
    let holder = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start().await?;
    holder.batch_execute(&format!("set local idle_in_transaction_session_timeout = 0; {hold}")).await?;
    let mut shares = Vec::new();
    if statements.len() > 1 {
        let snapshot: String = holder.query_typed_one("select pg_export_snapshot()", &[]).await?.get(0);
        let mut readers = JoinSet::new();
        for (sql, is_split) in statements.drain(..) {
            // A parallel scan would read every page, and not only those of its share. The planner expects far more
            // groups than dimensions that depend on one another make, and would sort where hashing is faster.
            let alone = if is_split {
                "set local max_parallel_workers_per_gather = 0; set local enable_sort = off"
            } else {
                ""
            };
            let setup = format!(
                "set transaction snapshot {}; set local lock_timeout = '1s'; {hold} {alone}",
                literal(&snapshot)
            );
            readers.spawn(first.sibling().read_apart(database.clone(), setup, sql));
        }
        while let Some(share) = readers.join_next().await {
            let Some(share) = share.context("a reader of the facts stopped")?? else {
                readers.shutdown().await;
                (shares, statements) =
                    (Vec::new(), query.shares(&vec![Scan::WHOLE; scans.len()], templates)?);
                break;
            };
            shares.push(share);
        }
    }
    if let Some((sql, _)) = statements.first() {
        first.read(holder.client(), sql).await?;
        shares.push(first);
    }
    holder.commit().await?;
    Ok(shares)
}

/// How each table is best read.
async fn choose(cube: &Cube, client: &Client) -> Result<Vec<Scan>> {
    let mut scans = vec![Scan::WHOLE; cube.tables.len()];
    for (table, scan) in cube
        .tables
        .iter()
        .zip(&mut scans)
        .filter(|(table, _)| table.passes().is_empty() && !table.is_in_trino())
    {
        let members = table.members.iter().flatten().filter_map(|member| member.column.as_ref());
        let (name, columns) =
            (table.relation.to_string(), members.chain([&table.date_column.0]).collect_vec());
        let row = client.query_one(include_str!("survey_facts.sql"), &[&name, &columns]).await?;
        let pages: i64 = row.get("pages");
        let connections = (pages / PAGES_PER_CONNECTION).clamp(1, super::connections() as i64);
        // Sending a fact costs the server a fifth of what making a group does, so grouping must shrink them to pay.
        *scan = Scan { is_grouped: !row.get::<_, bool>("is_fine_grained"), pages, connections };
    }
    Ok(scans)
}
