//! Publishing: a candidate takes a node's name in one short transaction, or not at all.

use std::time::{Duration, Instant};

use tokio_postgres::Transaction;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Json, Type};

use super::replace::{Failure, Replacement};
use super::state::{Inputs, PUBLISHED_COLUMNS};
use super::{Build, Published, Store};
use crate::db::Relation;
use crate::diagnostic::{Result, problem};
use crate::project::Node;

/// New readers queue behind a waiting lock, so each wait is short.
pub(super) const LOCK_TIMEOUT: &str = "set local lock_timeout = '100ms'";
const PATIENCE: Duration = Duration::from_secs(600);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A node that is built but not published. Dropping it changes nothing that readers see.
pub struct Candidate {
    pub version: i64,
    /// Where gates read it.
    pub relation: Relation,
    pub contents: Contents,
    pub inputs: Inputs,
    pub fingerprint: String,
}

pub enum Contents {
    Table { rows: u64 },
    View { sql: String },
    Cube(Box<Build>),
}

impl Candidate {
    pub fn of_build(build: Build) -> Self {
        let (inputs, fingerprint) = (build.inputs.clone(), build.fingerprint.clone());
        Self {
            version: build.id,
            relation: build.long_view(),
            inputs,
            fingerprint,
            contents: Contents::Cube(build.into()),
        }
    }

    pub fn build(&self) -> Option<&Build> {
        if let Contents::Cube(build) = &self.contents { Some(build) } else { None }
    }

    /// Unknown for a view.
    pub fn rows(&self) -> Option<u64> {
        match &self.contents {
            Contents::Table { rows } => Some(*rows),
            Contents::View { .. } => None,
            Contents::Cube(build) => Some(build.rows()),
        }
    }
}

impl Store {
    /// Where a table or a view is built.
    pub fn candidate_relation(&self, version: i64) -> Relation {
        self.relation(format!("cube_candidate_{version}"))
    }

    /// Backs off and tries again while readers hold the relation.
    pub async fn publish(&self, node: &Node, candidate: Candidate) -> Result<Published> {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            let error = match self.try_publish(node, &candidate).await {
                Ok(published) => return Ok(published),
                Err(Failure::Refused(diagnostic)) => return Err(diagnostic),
                Err(Failure::Server(error)) => error,
            };
            let busy = [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED];
            if !error.code().is_some_and(|code| busy.contains(code)) {
                return Err(error.into());
            }
            if started.elapsed() > PATIENCE {
                return Err(problem!(
                    "{} was in use for {} s, so it is as it was",
                    node.relation.plain(),
                    PATIENCE.as_secs()
                )
                .help("end the transaction that holds it (pg_locks shows which), and run again"));
            }
            if pause < LONGEST_PAUSE && pause * 2 >= LONGEST_PAUSE {
                tracing::info!("Waiting for the readers of {} to finish", node.relation.plain());
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn try_publish(&self, node: &Node, candidate: &Candidate) -> Result<Published, Failure> {
        let mut client = self.database.connection().await?;
        let transaction = client.transaction().await?;
        transaction.batch_execute(LOCK_TIMEOUT).await?;
        let replacement = Replacement::inspect(self, &transaction, &node.relation, candidate.version).await?;
        match &candidate.contents {
            Contents::Table { .. } => replacement.with_table(&candidate.relation).await?,
            Contents::View { sql } => {
                transaction.batch_execute(&format!("drop view {}", candidate.relation)).await?;
                replacement.with_view(sql).await?;
            }
            Contents::Cube(build) => {
                replacement.with_view(&format!("select * from {}", build.long_view())).await?
            }
        }
        let published = self.record(&transaction, node, candidate).await?;
        transaction.commit().await?;
        Ok(published)
    }

    async fn record(
        &self,
        transaction: &Transaction<'_>,
        node: &Node,
        candidate: &Candidate,
    ) -> Result<Published, Failure> {
        if let Some(build) = candidate.build() {
            let sql =
                format!("insert into {} values ($1, $2) on conflict do nothing", self.relation("builds"));
            transaction.execute(&sql, &[&build.id, &Json(build)]).await?;
        }
        // A view that reads as it did keeps its version, so that it makes nothing stale.
        let sql = format!(
            "insert into {} as old (name, relation, version, build, inputs, fingerprint, row_count)
             values ($1, $2::regclass, $3, $4, $5, $6, $7)
             on conflict (name) do update
             set relation = $2::regclass, version = case when $7 is null and old.fingerprint = $6 then old.version else $3 end,
                 build = $4, previous_build = case when $4 is not null then old.build end, inputs = $5,
                 fingerprint = $6, row_count = $7, rolled_back = false, published_at = clock_timestamp()
             returning {PUBLISHED_COLUMNS}",
            self.relation("published"),
        );
        let row = transaction
            .query_typed_one(
                &sql,
                &[
                    (&node.name, Type::TEXT),
                    (&node.relation.to_string(), Type::TEXT),
                    (&candidate.version, Type::INT8),
                    (&candidate.build().map(|build| build.id), Type::INT8),
                    (&Json(&candidate.inputs), Type::JSONB),
                    (&candidate.fingerprint, Type::TEXT),
                    (&candidate.rows().map(|rows| rows as i64), Type::INT8),
                ],
            )
            .await?;
        Ok(Published::from_row(&row))
    }
}
