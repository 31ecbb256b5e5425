//! How the server is tuned: for a few large, bulk-loading sessions. Nothing here weakens durability.

use std::fs;
use std::path::Path;

const TUNING: [(&str, &str); 11] = [
    // With no replicas to feed, a table filled in the transaction that created it skips the log.
    ("wal_level", "minimal"),
    ("max_wal_senders", "0"),
    ("max_wal_size", "4GB"),
    ("checkpoint_timeout", "15min"),
    // Compiling a cube's hundreds of expressions takes longer than it saves.
    ("jit", "off"),
    // Modest, because every command waits for the buffers to be set up.
    ("shared_buffers", "256MB"),
    ("work_mem", "64MB"),
    ("maintenance_work_mem", "256MB"),
    ("random_page_cost", "1.1"),
    // One transaction may publish or drop many tables, each with its partitions and indexes.
    ("max_locks_per_transaction", "512"),
    ("log_checkpoints", "off"),
];

const LINUX_TUNING: [(&str, &str); 2] = [
    // The default lives in /dev/shm, which in a container is too small for parallel joins.
    ("dynamic_shared_memory_type", "sysv"),
    // The queries of a killed command would otherwise run on, holding their locks.
    ("client_connection_check_interval", "1s"),
];

/// Arguments for `postgres`. They outrank `ALTER SYSTEM`, so what users set that way is left out.
pub fn arguments(data: &Path) -> Vec<String> {
    let altered = fs::read_to_string(data.join("postgresql.auto.conf")).unwrap_or_default();
    let is_altered = |name| altered.lines().any(|line| line.split('=').next().map(str::trim) == Some(name));
    TUNING
        .into_iter()
        .chain(LINUX_TUNING.into_iter().filter(|_| cfg!(target_os = "linux")))
        .filter(|(name, _)| !is_altered(*name))
        .map(|(name, value)| format!("--{name}={value}"))
        .collect()
}
