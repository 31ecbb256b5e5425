//! The private socket. It asks for no password, so its directory is all that guards it.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::account::Account;
use super::{DATABASE, SUPERUSER, remove};
use crate::diagnostic::{Context, Result, problem};

/// A socket's path has room for about 100 bytes, which rules out the project and `$TMPDIR`.
const PREFIX: &str = "/tmp/cube-";

#[derive(Debug)]
pub struct Socket {
    pub dir: PathBuf,
    /// PostgreSQL names the socket after its port, even when that port is not open.
    pub number: u16,
}

impl Socket {
    /// Makes the directory ready for a new server.
    ///
    /// Its name is the same at every start. `generation` changes when `.cube/` is deleted and made
    /// again, since the old server may still be running.
    pub fn prepare(data: &Path, generation: u64, port: Option<u16>, account: &Account) -> Result<Self> {
        let data = data.canonicalize().context(format_args!("cannot open {}", data.display()))?;
        let hash = blake3::Hasher::new()
            .update(data.as_os_str().as_bytes())
            .update(&generation.to_le_bytes())
            .update(&account.uid().to_le_bytes())
            .finalize();
        let dir = PathBuf::from(format!("{PREFIX}{}", &hash.to_hex()[..16]));
        match DirBuilder::new().mode(0o700).create(&dir) {
            Ok(()) => account.give(&dir)?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error).context(format_args!("cannot create {}", dir.display())),
        }
        let socket = Self { dir, number: port.unwrap_or(5432) };
        if !socket.is_private_to(account.uid()) {
            return Err(problem!("{} is not private to the database's account", socket.dir.display())
                .help("remove it, and cube will create it again"));
        }
        socket.remove_files()?;
        Ok(socket)
    }

    /// Whether `cube` chose this place, rather than someone who started a server by hand.
    pub fn is_ours(&self) -> bool {
        self.dir.to_string_lossy().starts_with(PREFIX) && self.dir.parent() == Path::new(PREFIX).parent()
    }

    pub fn is_private_to(&self, uid: u32) -> bool {
        let private = |dir: fs::Metadata| dir.is_dir() && dir.uid() == uid && dir.mode() & 0o077 == 0;
        fs::symlink_metadata(&self.dir).is_ok_and(private)
    }

    pub fn answers(&self) -> bool {
        UnixStream::connect(self.file("")).is_ok()
    }

    pub fn url(&self) -> String {
        let host = self.dir.to_string_lossy().replace('/', "%2F");
        format!("postgresql://{SUPERUSER}@{host}:{}/{DATABASE}", self.number)
    }

    /// Removes the directory if its server has emptied it. One that stays is used again.
    pub fn tidy(&self) {
        if self.is_ours() {
            drop(fs::remove_dir(&self.dir));
        }
    }

    fn remove_files(&self) -> Result<()> {
        remove(&self.file("")).and_then(|()| remove(&self.file(".lock")))
    }

    fn file(&self, suffix: &str) -> PathBuf {
        self.dir.join(format!(".s.PGSQL.{}{suffix}", self.number))
    }
}
