//! The PostgreSQL server that `cube` runs for a project with no database of its own.
//!
//! Commands share it through file locks in `.cube/`, which the kernel releases however a process
//! ends. Whoever starts or stops the server holds `control.lock`; every command that is using it
//! shares `users.lock`; the last one to leave stops it, unless `keep-running` exists.

mod account;
mod binaries;
mod cluster;
mod download;
mod lock;
mod password;
mod server;
mod settings;
mod socket;

use std::fs;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use account::Account;
use binaries::Binaries;
use cluster::Cluster;
use lock::{Lock, LockFile};
use password::Password;
use server::{Address, Server};

use crate::diagnostic::{Context, Result, problem};

const SUPERUSER: &str = "cube";
const DATABASE: &str = "postgres";

/// The server of one project, which may not be running or even exist yet.
#[derive(Clone, Debug)]
pub struct Embedded {
    dir: PathBuf,
}

impl Embedded {
    pub fn of(project_dir: &Path) -> Self {
        Self { dir: project_dir.join(".cube") }
    }

    /// Whether a cluster has been initialised.
    pub fn exists(&self) -> bool {
        self.cluster().exists()
    }

    /// Makes sure that the server is up, and that it stays up while the lease lives.
    pub async fn lease(&self) -> Result<Lease> {
        self.in_control(|this| {
            let address = this.server().address().map_or_else(|| this.start(None), Ok)?;
            Ok(Lease { embedded: this.clone(), address, share: Some(this.users().share()?) })
        })
        .await
    }

    /// Keeps the server up until [`Self::stop`]. A port is opened on loopback, with a password.
    pub async fn keep_running(&self, port: Option<u16>) -> Result<()> {
        self.in_control(move |this| {
            match (this.server().address(), port) {
                (_, Some(port)) => this.open_port(port)?,
                (None, None) => drop(this.start(None)?),
                (Some(_), None) => {}
            }
            write(&this.keep_marker(), "")
        })
        .await
    }

    pub async fn stop(&self) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        self.in_control(|this| {
            this.require_unused("stop the embedded database")?;
            remove(&this.keep_marker())?;
            this.server().stop()
        })
        .await
    }

    /// The URL for other tools: that of the port if one is open, else that of the socket.
    pub fn url(&self) -> Result<String> {
        let address = self.server().address().ok_or_else(|| {
            problem!("the embedded database is not running").help("start it with `cube db start`")
        })?;
        match address.port {
            Some(port) => Ok(Password::read(&self.password_file())?.url(port)),
            None => Ok(address.socket.url()),
        }
    }

    /// Runs `work` under the control lock. It gets a thread of its own, because it blocks, and so
    /// that a dropped future cannot abandon it halfway.
    async fn in_control<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            this.create_dir()?;
            let _control = this.take_control()?;
            work(&this)
        });
        task.await.context("cannot manage the embedded database")?
    }

    fn create_dir(&self) -> Result<()> {
        fs::create_dir_all(&self.dir).context(format_args!("cannot create {}", self.dir.display()))?;
        let ignore = self.dir.join(".gitignore");
        if ignore.exists() { Ok(()) } else { write(&ignore, "*\n") }
    }

    fn start(&self, port: Option<u16>) -> Result<Address> {
        let (cluster, server) = (self.cluster(), self.server());
        // A server that does not answer may still have processes, and they own the data.
        server.stop()?;
        // `cube db start` speaks for one server: after a reboot, a nightly run leaves none behind.
        remove(&self.keep_marker())?;
        let account = Account::for_data(cluster.path())?;
        let binaries = Binaries::obtain(cluster.major_version()?, &account)?;
        if !cluster.exists() {
            cluster.create(&binaries, &account, server.in_use())?;
        }
        server.start(&binaries, &account, port)
    }

    fn open_port(&self, port: u16) -> Result<()> {
        let running = self.server().address();
        let password = Password::read_or_generate(&self.password_file())?;
        if let Some(address) = running.as_ref().filter(|address| address.port == Some(port)) {
            return password.apply(&address.socket);
        }
        if running.is_some() {
            self.require_unused(&format!("restart the embedded database on port {port}"))?;
        }
        require_free(port)?;
        let address = self.start(Some(port))?;
        password.apply(&address.socket).or_else(|error| self.server().stop().and(Err(error)))
    }

    fn require_unused(&self, action: &str) -> Result<()> {
        if self.users().is_shared() {
            return Err(problem!("cannot {action} while another cube command is using it")
                .help("try again when that command has finished"));
        }
        Ok(())
    }

    fn take_control(&self) -> Result<Lock> {
        LockFile::at(self.dir.join("control.lock")).take()
    }

    fn users(&self) -> LockFile {
        LockFile::at(self.dir.join("users.lock"))
    }

    fn keep_marker(&self) -> PathBuf {
        self.dir.join("keep-running")
    }

    fn password_file(&self) -> PathBuf {
        self.dir.join("password")
    }

    fn cluster(&self) -> Cluster {
        Cluster::at(self.dir.join("postgres"))
    }

    fn server(&self) -> Server {
        Server::of(self.cluster(), &self.dir)
    }
}

/// One command's use of the server. Dropping the last one stops it, unless it is kept running.
#[derive(Debug)]
pub struct Lease {
    embedded: Embedded,
    address: Address,
    share: Option<Lock>,
}

impl Lease {
    /// The URL of the private socket.
    pub fn url(&self) -> String {
        self.address.socket.url()
    }

    fn release(&mut self) -> Result<()> {
        // Control comes first, so that of two commands leaving together, exactly one is the last.
        let _control = self.embedded.take_control()?;
        self.share = None;
        if self.embedded.users().is_shared() || self.embedded.keep_marker().exists() {
            return Ok(());
        }
        self.embedded.server().stop()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            tracing::warn!("{error}");
        }
    }
}

/// Checked ahead, so that a bad port does not cost the server that is already up.
fn require_free(port: u16) -> Result<()> {
    let problem = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
        Ok(_) if port == 0 => problem!("0 is not a port that can be opened"),
        Ok(_) => return Ok(()),
        Err(error) if error.kind() == ErrorKind::AddrInUse => problem!("port {port} is already in use"),
        Err(error) => problem!("cannot listen on port {port}: {error}"),
    };
    Err(problem.help("choose another with `--port`"))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).context(format_args!("cannot write {}", path.display()))
}

/// Removes a file, if it is there.
fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.context(format_args!("cannot remove {}", path.display())),
    }
}
