//! Through PgBouncer.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use postgres::{Client, NoTls};
use tempfile::TempDir;

use super::host::{Host, free_port, set_mode};
use crate::harness::{eventually, rows};

struct Pooler {
    url: String,
    process: Child,
    _folder: TempDir,
}

impl Pooler {
    fn start(host: &Host, settings: &str) -> Self {
        host.admin.sql("alter role analyst password 'pooled'");
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let file = folder.path().join("pgbouncer.ini");
        let config = format!(
            "[databases]\npostgres = {} password=pooled\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = any\n{settings}\n",
            host.address()
        );
        fs::write(&file, config).unwrap();
        set_mode(folder.path(), 0o755);
        set_mode(&file, 0o644);
        let mut command = Command::new(which::which("pgbouncer").unwrap_or("/usr/sbin/pgbouncer".into()));
        // Like the server, it refuses to run as root.
        command.arg(file).uid(fs::metadata(host.data()).unwrap().uid()).stderr(Stdio::null());
        let url = format!("postgresql://analyst@127.0.0.1:{port}/postgres");
        let pooler = Self { url, process: command.spawn().expect("PgBouncer is installed"), _folder: folder };
        eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        pooler
    }

    /// Leaves this many idle server connections in the pool.
    fn warm(&self, count: usize) {
        let mut clients: Vec<_> = (0..count).map(|_| Client::connect(&self.url, NoTls).unwrap()).collect();
        for statement in ["begin", "commit"] {
            clients.iter_mut().for_each(|client| client.batch_execute(statement).unwrap());
        }
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn transaction_mode_is_refused_before_any_write_or_setting() {
    let host = Host::start();
    for (settings, idle) in [
        ("pool_mode = transaction", 0),
        ("pool_mode = transaction", 5),
        ("pool_mode = transaction\ndefault_pool_size = 1", 1),
        ("pool_mode = transaction\nserver_round_robin = 1", 2),
        ("pool_mode = transaction\nserver_round_robin = 1", 9),
        ("pool_mode = statement", 0),
    ] {
        let pooler = Pooler::start(&host, settings);
        pooler.warm(idle);
        host.cube("run", &pooler.url).exits(1).says("pool_mode = session");
        let mut client = Client::connect(&pooler.url, NoTls).unwrap();
        assert_eq!(rows(&mut client, "show client_connection_check_interval"), ["0"]);
    }
    assert_eq!(host.admin.value("select count(*) from pg_class where relowner = 'analyst'::regrole"), "0");
}

#[test]
fn session_mode_works() {
    let host = Host::start();
    let pooler = Pooler::start(&host, "pool_mode = session");
    for engine in ["native", "sql"] {
        host.cube(&format!("run --full-refresh --engine {engine}"), &pooler.url).exits(0);
    }
    assert_ne!(host.admin.value("select count(*) from shop.metrics_daily"), "0");
    host.cube("run", &format!("{}?options=-c%20work_mem%3D1MB", pooler.url)).exits(1).says("alter role");
}
