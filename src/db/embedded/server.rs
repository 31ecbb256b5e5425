//! Starting, finding and stopping the `postgres` process.
//!
//! Every process of the server holds `server.lock`, and that is what says whether it is alive. A
//! process number cannot: after a reboot it is another program's, and a zombie keeps its own.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::account::Account;
use super::binaries::Binaries;
use super::cluster::Cluster;
use super::lock::LockFile;
use super::socket::Socket;
use super::{remove, settings};
use crate::diagnostic::{Context, Diagnostic, Result, problem};

/// How long to wait for a server that shows no sign of recovering or of writing out its data.
const PATIENCE: Duration = Duration::from_secs(60);
const LOG_LIMIT_BYTES: u64 = 4 << 20;
const LOG_LINES_SHOWN: usize = 10;

pub struct Server {
    cluster: Cluster,
    in_use: LockFile,
    log: PathBuf,
}

/// Where a running server listens.
#[derive(Debug)]
pub struct Address {
    pub socket: Socket,
    pub port: Option<u16>,
}

impl Server {
    pub fn of(cluster: Cluster, dir: &Path) -> Self {
        Self { cluster, in_use: LockFile::at(dir.join("server.lock")), log: dir.join("postgres.log") }
    }

    pub fn in_use(&self) -> &LockFile {
        &self.in_use
    }

    /// The address, if the server is ready for connections.
    pub fn address(&self) -> Option<Address> {
        let Postmaster { address, .. } = self.postmaster().filter(|found| found.status == "ready")?;
        let owner = fs::metadata(self.cluster.path()).ok()?.uid();
        // The lock tells a project from its copy, whose `postmaster.pid` names the same socket.
        (self.in_use.is_taken() && address.socket.is_private_to(owner) && address.socket.answers())
            .then_some(address)
    }

    /// Starts a server that is not running, and waits until it is ready.
    pub fn start(&self, binaries: &Binaries, account: &Account, port: Option<u16>) -> Result<Address> {
        let data = self.cluster.path();
        let lock = self.in_use.take()?;
        // With the lock in hand, a file from one of our servers is stale. PostgreSQL judges any other.
        if self.postmaster().is_some_and(|stale| stale.address.socket.is_ours()) {
            remove(&self.pid_file())?;
        }
        let socket = Socket::prepare(data, lock.identity()?, port, account)?;
        let (log, log_start) = self.open_log()?;
        let child = account
            .command_on(&binaries.program("postgres"), data)?
            .args(["-h", if port.is_some() { "127.0.0.1" } else { "" }])
            .args(["-p", &socket.number.to_string(), "-k"])
            .arg(&socket.dir)
            .args(settings::arguments(data))
            .stdin(lock)
            .stdout(log.try_clone().context("cannot share the database's log")?)
            .stderr(log)
            .spawn()
            .context("cannot run postgres");
        child.and_then(|child| self.await_ready(child, log_start)).inspect_err(|_| socket.tidy())
    }

    fn await_ready(&self, mut child: Child, log_start: usize) -> Result<Address> {
        let mut wait = Wait::new("start");
        loop {
            if let Some(address) = self.address() {
                // A command that runs for days should not collect zombies.
                thread::spawn(move || child.wait());
                return Ok(address);
            }
            if child.try_wait().context("cannot watch postgres")?.is_some() {
                return Err(self.with_log(problem!("the embedded database failed to start"), log_start));
            }
            if wait.pause() > PATIENCE && self.postmaster().is_none_or(|found| found.status != "starting") {
                self.stop()?;
                return Err(self.with_log(problem!("the embedded database did not become ready"), log_start));
            }
        }
    }

    /// Ends the sessions, writes a checkpoint and waits for the last process to go.
    pub fn stop(&self) -> Result<()> {
        let mut wait = Wait::new("stop");
        let mut signalled = None;
        while self.in_use.is_taken() {
            // A server that has only just been spawned has yet to say who it is.
            if signalled.is_none() {
                signalled = self.postmaster().map(Postmaster::interrupt).transpose()?;
            }
            let waited = wait.pause();
            // A server that was recovering from a crash can miss the first signal. Its log keeps all that was committed.
            if let Some(stuck) = self.postmaster().filter(|found| waited > PATIENCE && found.is_stopping()) {
                _ = kill(stuck.pid, Signal::SIGQUIT);
            }
            if waited > 2 * PATIENCE {
                return Err(problem!("processes of the embedded database are still running")
                    .help(format!("end those that `fuser {}` lists", self.cluster.path().display())));
            }
        }
        if let Some(socket) = signalled {
            socket.tidy();
        }
        Ok(())
    }

    fn pid_file(&self) -> PathBuf {
        self.cluster.path().join("postmaster.pid")
    }

    fn postmaster(&self) -> Option<Postmaster> {
        Postmaster::parse(&fs::read_to_string(self.pid_file()).ok()?)
    }

    /// The log, and where this server's part of it will begin.
    fn open_log(&self) -> Result<(File, usize)> {
        let open = || {
            let log = File::options().append(true).create(true).open(&self.log)?;
            if log.metadata()?.len() > LOG_LIMIT_BYTES {
                log.set_len(0)?;
            }
            log.metadata().map(|metadata| (log, metadata.len() as usize))
        };
        open().context(format_args!("cannot write {}", self.log.display()))
    }

    fn with_log(&self, problem: Diagnostic, start: usize) -> Diagnostic {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(log.get(start..).unwrap_or_default());
        let lines: Vec<&str> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        let problem = tail.iter().fold(problem, |problem, line| problem.note(*line));
        problem.help(format!("the whole log is in {}", self.log.display()))
    }
}

/// What the server says of itself in `postmaster.pid`.
struct Postmaster {
    pid: Pid,
    address: Address,
    status: String,
}

impl Postmaster {
    fn parse(text: &str) -> Option<Self> {
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        let [pid, _data, _started, number, socket_dir, host, _memory, status, ..] = lines[..] else {
            return None;
        };
        let number = number.parse().ok()?;
        let socket = Socket { dir: socket_dir.into(), number };
        Some(Self {
            // Zero and below would signal whole groups of processes.
            pid: Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?),
            address: Address { socket, port: (!host.is_empty()).then_some(number) },
            status: status.to_owned(),
        })
    }

    fn is_stopping(&self) -> bool {
        self.status == "stopping" && kill(self.pid, None).is_ok()
    }

    /// Asks for a fast shutdown, and returns the socket that it will give up.
    fn interrupt(self) -> Result<Socket> {
        // A number written in another container means some other process here.
        let name = fs::read_to_string(format!("/proc/{}/comm", self.pid));
        if name.is_ok_and(|name| name.trim() != "postgres") {
            return Err(problem!("the embedded database is running where this command cannot reach it")
                .help("run `cube db stop` in the container or on the machine that started it"));
        }
        match kill(self.pid, Signal::SIGINT) {
            Ok(()) | Err(nix::Error::ESRCH) => Ok(self.address.socket),
            Err(error) => Err(error).context("cannot stop the embedded database"),
        }
    }
}

/// Polls quickly at first, since every command pays for the wait, and explains a long one.
struct Wait {
    began: Instant,
    unexplained: Option<&'static str>,
}

impl Wait {
    fn new(action: &'static str) -> Self {
        Self { began: Instant::now(), unexplained: Some(action) }
    }

    /// Sleeps a moment, and returns the time waited in all.
    fn pause(&mut self) -> Duration {
        let waited = self.began.elapsed();
        let long = waited > Duration::from_secs(2);
        if let Some(action) = self.unexplained.take_if(|_| long) {
            tracing::info!("Waiting for the embedded database to {action}");
        }
        thread::sleep(Duration::from_millis(if long { 20 } else { 1 }));
        waited
    }
}
