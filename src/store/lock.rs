//! One run at a time in a schema.

use super::Store;
use crate::db::Connection;
use crate::diagnostic::{Diagnostic, Result, problem};

/// The server releases it when the connection ends, however that happens.
pub struct RunLock {
    _connection: Connection,
}

impl Store {
    /// The inner error names the run that holds the lock.
    pub async fn try_lock(&self) -> Result<Result<RunLock, Diagnostic>> {
        let hash = blake3::hash(self.schema.as_bytes());
        let key = i64::from_be_bytes(std::array::from_fn(|index| hash.as_bytes()[index])) & i64::MAX;
        let connection = self.database.for_work().connection().await?;
        if connection.query_one("select pg_try_advisory_lock($1)", &[&key]).await?.get(0) {
            return Ok(Ok(RunLock { _connection: connection.unpooled() }));
        }
        let holder = "select concat_ws(', ', 'server process ' || pid, 'user ' || usename, 'from ' || host(client_addr),
                                       'since ' || date_trunc('second', backend_start))
                      from pg_locks join pg_stat_activity using (pid)
                      where locktype = 'advisory' and granted and datname = current_database()
                        and classid::int8 << 32 | objid::int8 = $1";
        let busy = problem!("another run is writing to this schema");
        Ok(Err(match connection.query_opt(holder, &[&key]).await? {
            Some(row) => busy.note(format!("it is {}", row.get::<_, &str>(0))),
            None => busy,
        }))
    }
}
