//! Runs the query of the facts, over several connections where that helps.

use itertools::Itertools;
use tokio::task::JoinSet;
use tokio_postgres::{Client, IsolationLevel};

use crate::db::binary::{self, Fields};
use crate::db::{Connection, Database, literal};
use crate::diagnostic::{Context, Result};
use crate::plan::{FactsQuery, Scan};
use crate::project::Cube;
use crate::store::Collector;
use crate::templates::Templates;

/// Dates are checked against this before they are converted, since PostgreSQL's go far beyond.
const YEARS_1_TO_9999: std::ops::RangeInclusive<i32> = -730_119..=2_921_939;

/// Fewer pages than this are read sooner than another connection is opened.
const PAGES_PER_CONNECTION: i64 = 1000;

/// How many of a table's facts have no place in the cube.
#[derive(Clone, Copy, Default)]
pub struct Strays {
    pub undated: i64,
    pub endless: i64,
    pub future: i64,
}

impl std::iter::Sum for Strays {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            undated: a.undated + b.undated,
            endless: a.endless + b.endless,
            future: a.future + b.future,
        })
    }
}

/// What one connection has read.
pub struct Share {
    pub collector: Collector,
    /// By stream.
    pub strays: Vec<Strays>,
    /// The last date that is taken.
    latest: i32,
}

impl Share {
    pub fn new(collector: Collector, cube: &Cube, latest: i32) -> Self {
        Self { collector, strays: vec![Strays::default(); cube.streams.len()], latest }
    }

    fn sibling(&self) -> Self {
        Self { collector: self.collector.sibling(), strays: self.strays.clone(), ..*self }
    }

    fn take(&mut self, row: &[u8]) -> Result<()> {
        let facts = i64::from_be_bytes(*row.last_chunk().expect("the count comes last"));
        let mut fields = Fields(row);
        let date = fields.int4();
        let strays = &mut self.strays[fields.int4().expect("a row has a stream") as usize];
        match date {
            None => strays.undated += facts,
            Some(i32::MIN | i32::MAX) => strays.endless += facts,
            Some(date) if date > self.latest => strays.future += facts,
            Some(date) if !YEARS_1_TO_9999.contains(&date) => strays.endless += facts,
            Some(_) => self.collector.push(row)?,
        }
        Ok(())
    }

    /// `setup` comes first in its transaction.
    async fn read(mut self, mut client: Connection, setup: String, sql: String) -> Result<Self> {
        let transaction =
            client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await?;
        transaction.batch_execute(&setup).await?;
        binary::read(transaction.client(), &sql, |row| self.take(row.0)).await?;
        transaction.commit().await?;
        Ok(self)
    }
}

/// All the shares see the facts as they were at one moment.
pub async fn scan(
    query: &FactsQuery<'_>,
    first: Share,
    database: &Database,
    templates: &Templates,
) -> Result<Vec<Share>> {
    let mut client = database.connection().await?;
    let scans = choose(query.cube, &client).await?;
    let statements = query.shares(&scans, templates)?;
    if let [(sql, _)] = &statements[..] {
        return Ok(vec![first.read(client, String::new(), sql.clone()).await?]);
    }
    let holder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await?;
    // A table that was swapped or truncated between two connections' starts would be read in part from each.
    let split = query.cube.tables.iter().zip(&scans).filter(|(_, scan)| scan.connections > 1);
    let lock =
        format!("lock table {} in access share mode", split.map(|(table, _)| &table.relation).format(", "));
    holder.batch_execute(&lock).await?;
    let snapshot: String = holder.query_typed_one("select pg_export_snapshot()", &[]).await?.get(0);
    let mut shares = (1..statements.len()).map(|_| first.sibling()).collect_vec();
    shares.push(first);
    let mut readers = JoinSet::new();
    for (share, (sql, is_split)) in shares.into_iter().zip(statements) {
        // A parallel scan would read every page, and not only those of its share. The planner expects far more
        // groups than dimensions that depend on one another make, and would sort where hashing is faster.
        let alone = if is_split {
            "set local max_parallel_workers_per_gather = 0; set local enable_sort = off"
        } else {
            ""
        };
        let (setup, database) =
            (format!("set transaction snapshot {}; {alone}", literal(&snapshot)), database.clone());
        readers.spawn(async move { share.read(database.connection().await?, setup, sql).await });
    }
    let mut shares = Vec::new();
    while let Some(share) = readers.join_next().await {
        shares.push(share.context("a reader of the facts stopped")??);
    }
    holder.commit().await?;
    Ok(shares)
}

/// How each table is best read.
async fn choose(cube: &Cube, client: &Client) -> Result<Vec<Scan>> {
    let mut scans = vec![Scan::WHOLE; cube.tables.len()];
    for (table, scan) in cube.tables.iter().zip(&mut scans).filter(|(table, _)| table.passes().is_empty()) {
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
