//! Refuses a server that `cube` cannot work with, before anything is set or written there.

use tokio_postgres::{Client, SimpleQueryMessage};

use crate::diagnostic::{Result, problem};

const OLDEST_VERSION: u32 = 14;

pub fn check_version(version: Option<&str>) -> Result<()> {
    let major =
        version.and_then(|version| version.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok());
    match major {
        Some(major) if major < OLDEST_VERSION => {
            Err(problem!("the server is PostgreSQL {major}, and cube needs {OLDEST_VERSION} or later")
                .help("upgrade the server"))
        }
        _ => Ok(()),
    }
}

/// Each of two connections must keep a server process to itself between transactions.
///
/// A pooler that reuses the process freed last shows when the turn passes to the other connection,
/// and one that rotates its processes shows when a connection has two turns running.
pub async fn check_sessions(clients: [&Client; 2]) -> Result<()> {
    const TURNS: [usize; 8] = [0, 1, 1, 0, 0, 1, 0, 1];
    let mut seen: [Option<String>; 2] = [None, None];
    for turn in TURNS {
        let process = server_process(clients[turn]).await?;
        if *seen[turn].get_or_insert_with(|| process.clone()) != process || seen[0] == seen[1] {
            return Err(problem!("this is a pooler in transaction or statement mode, such as PgBouncer")
                .note("cube needs sessions of its own, for its run lock, settings and prepared statements")
                .help("connect to PostgreSQL directly, or to a pool with `pool_mode = session`"));
        }
    }
    Ok(())
}

/// A simple query leaves nothing behind in a session that may be shared.
async fn server_process(client: &Client) -> Result<String> {
    let messages = client.simple_query("select pg_catalog.pg_backend_pid()").await?;
    let cells = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    Ok(cells.collect())
}
