//! Readies a table that has just been filled for its readers.

use std::pin::pin;

use futures_util::SinkExt;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::indexes::sync_indexes;
use super::{Candidate, Store};
use crate::db::identifier;
use crate::diagnostic::Result;
use crate::project::Node;

/// The planner's guesses do for a table that is smaller.
const ROWS_WORTH_ANALYZING: u64 = 1000;

impl Store {
    /// A transaction whose snapshot is older than a table sees it empty, unless its rows are frozen.
    /// Only COPY can freeze them at once, so if there is such a transaction, they go through one.
    pub async fn show_to_older_readers(&self, client: &Client, candidate: &Candidate) -> Result<()> {
        let table = &candidate.relation;
        let sql = "select exists (
                       select from pg_stat_activity, pg_class
                       where pg_class.oid = $1::regclass and datname = current_database() and usesysid is not null
                         and application_name <> current_setting('application_name') and age(backend_xmin) >= age(xmin))";
        if !client.query_typed_one(sql, &[(&table.to_string(), Type::TEXT)]).await?.get::<_, bool>(0) {
            return Ok(());
        }
        let frozen = self.relation(format!("{}_frozen", table.name));
        let mut writer = self.database.connection().await?;
        let transaction = writer.transaction().await?;
        transaction.batch_execute(&format!("create table {frozen} (like {table})")).await?;
        let mut sink = pin!(transaction.copy_in(&format!("copy {frozen} from stdin (freeze)")).await?);
        sink.send_all(&mut pin!(client.copy_out(&format!("copy {table} to stdout")).await?)).await?;
        sink.finish().await?;
        let swap = format!("drop table {table}; alter table {frozen} rename to {}", identifier(&table.name));
        transaction.batch_execute(&swap).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn index_and_analyze(&self, client: &Client, node: &Node, candidate: &Candidate) -> Result<()> {
        if !node.config.indexes.is_empty() {
            sync_indexes(client, node, &candidate.relation, candidate.version).await?;
        }
        if candidate.rows >= Some(ROWS_WORTH_ANALYZING) {
            client.batch_execute(&format!("analyze {}", candidate.relation)).await?;
        }
        Ok(())
    }
}
