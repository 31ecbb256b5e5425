//! One run at a time in a schema.

use std::time::{Duration, Instant};

use super::Store;
use crate::db::Connection;
use crate::diagnostic::{Diagnostic, Result, problem};

/// The server takes a moment to notice that a run was killed.
const GRACE: Duration = Duration::from_millis(500);

/// A session that waited in the server would hold a snapshot, and with it hold up vacuum.
const POLL: Duration = Duration::from_millis(100);

/// The server releases it when the connection ends, however that happens.
pub struct RunLock {
    connection: Connection,
}

impl RunLock {
    pub fn is_lost(&self) -> bool {
        self.connection.is_closed()
    }
}

impl Store {
    /// The inner error names the run that holds the lock.
    pub async fn lock(&self, wait: bool) -> Result<Result<RunLock, Diagnostic>> {
        let hash = blake3::hash(self.schema.as_bytes());
        let key = i64::from_be_bytes(std::array::from_fn(|index| hash.as_bytes()[index])) & i64::MAX;
        let connection = self.database.for_work().connection().await?.unpooled();
        let (started, mut is_announced) = (Instant::now(), false);
        while !connection.query_one("select pg_try_advisory_lock($1)", &[&key]).await?.get::<_, bool>(0) {
            if started.elapsed() > GRACE && !is_announced {
                let busy = holder(&connection, key).await?;
                if !wait {
                    return Ok(Err(busy.help("add --wait to queue behind it")));
                }
                tracing::info!("Waiting: {busy}");
                is_announced = true;
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(Ok(RunLock { connection }))
    }
}

async fn holder(connection: &Connection, key: i64) -> Result<Diagnostic> {
    let sql =
        "select concat_ws(', ', '`' || application_name || '`', 'server process ' || pid, 'user ' || usename,
                                'from ' || host(client_addr), 'since ' || date_trunc('second', backend_start))
               from pg_locks join pg_stat_activity using (pid)
               where locktype = 'advisory' and granted and datname = current_database()
                 and classid::int8 << 32 | objid::int8 = $1";
    let busy = problem!("another run is writing to this schema");
    Ok(match connection.query_opt(sql, &[&key]).await? {
        Some(row) => busy.note(format!("it is {}", row.get::<_, &str>(0))),
        None => busy,
    })
}
