//! Removes the builds and candidates that nothing refers to.

use itertools::Itertools;
use tokio_postgres::error::SqlState;

use super::Store;
use super::publish::LOCK_TIMEOUT;
use crate::diagnostic::Result;
use crate::project::Dag;

impl Store {
    /// Must be called under the run lock, with no node running.
    ///
    /// What a reader holds, or someone's view depends on, is left for a later run.
    pub async fn clean(&self, dag: &Dag) -> Result<()> {
        let [published, builds, failures, pins] =
            ["published", "builds", "failures", "pins"].map(|name| self.relation(name));
        // Later builds read the tables of earlier ones, and so go first.
        let unused = format!(
            "with forgotten as (
                 delete from {builds}
                 where not exists (select from {published} where id in (build, previous_build, replaced_build))
                   and not exists (select from {pins} where id = build)
                   and not exists (select from {failures} where id = rejected)
                 returning id)
             select id, relname::text, relkind = 'v'
             from pg_class, cast(substring(relname from '^(?:b|k|cube_candidate_|cube_retired_)([0-9]+)') as int8) as id
             where relnamespace = (select oid from pg_namespace where nspname = $1) and relkind in ('r', 'v')
               and id is not null
               and relname not in (select unnest(relations) from {builds} where id not in (select id from forgotten))
               and id not in (select version from {published} where relname like 'k%'
                              union select rejected from {failures} where rejected is not null)
             order by id desc, relkind desc"
        );
        let client = self.database.connection().await?;
        // These records would keep the storage of a dropped relation, or of a removed node's failure, for ever.
        let forget = format!(
            "with dropped as (delete from {published} where relation not in (select oid from pg_class)),
                  removed as (delete from {failures} where name not in (select unnest($1::text[])))
             delete from {} where node not in (select unnest($1::text[]))",
            self.relation("failing_rows")
        );
        client.execute(&forget, &[&dag.iter().map(|(_, node)| &node.name).collect_vec()]).await?;
        let rows = client.query(&unused, &[&self.schema]).await?;
        let mut pending = rows.chunk_by(|a, b| a.get::<_, i64>(0) == b.get::<_, i64>(0)).collect_vec();
        // A retired table is newer than the rejected view that reads it, and is free once that has gone.
        loop {
            let mut depended_on = Vec::new();
            for &relations in &pending {
                let drops = relations.iter().map(|row| {
                    let kind = if row.get(2) { "view" } else { "table" };
                    format!("drop {kind} {};", self.relation(row.get::<_, &str>(1)))
                });
                let sql =
                    format!("{LOCK_TIMEOUT}; set local synchronous_commit = off; {}", drops.format(" "));
                match client.batch_execute(&sql).await {
                    Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {}
                    Err(error) if error.code() == Some(&SqlState::DEPENDENT_OBJECTS_STILL_EXIST) => {
                        depended_on.push(relations)
                    }
                    other => other?,
                }
            }
            if depended_on.len() == pending.len() {
                return Ok(());
            }
            pending = depended_on;
        }
    }
}
