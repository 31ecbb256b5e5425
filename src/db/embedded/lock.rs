//! Locks between processes, which end with their holders.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;

use crate::diagnostic::{Context, Result};

pub struct LockFile(PathBuf);

/// Held until it is dropped.
#[derive(Debug)]
pub struct Lock(File);

impl LockFile {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Waits to be the only holder.
    pub fn take(&self) -> Result<Lock> {
        self.acquire(File::lock)
    }

    /// Waits to be one of any number of holders.
    pub fn share(&self) -> Result<Lock> {
        self.acquire(File::lock_shared)
    }

    /// Whether someone has taken the lock. Those who ask at the same time do not see each other.
    pub fn is_taken(&self) -> bool {
        would_block(File::open(&self.0), File::try_lock_shared)
    }

    /// Whether anyone shares the lock. Asking takes it for an instant, so only one may ask at a time.
    pub fn is_shared(&self) -> bool {
        would_block(self.open(), File::try_lock)
    }

    fn acquire(&self, lock: fn(&File) -> io::Result<()>) -> Result<Lock> {
        self.open()
            .and_then(|file| lock(&file).map(|()| Lock(file)))
            .context(format_args!("cannot lock {}", self.0.display()))
    }

    fn open(&self) -> io::Result<File> {
        File::options().read(true).append(true).create(true).open(&self.0)
    }
}

fn would_block(file: io::Result<File>, attempt: fn(&File) -> Result<(), TryLockError>) -> bool {
    file.is_ok_and(|file| matches!(attempt(&file), Err(TryLockError::WouldBlock)))
}

impl Lock {
    /// A number that no other file on the disk has while this one is open, even if it is deleted.
    pub fn identity(&self) -> Result<u64> {
        Ok(self.0.metadata().context("cannot inspect a lock file")?.ino())
    }
}

/// As a program's standard input, the lock lasts until the program and all its children have ended.
impl From<Lock> for Stdio {
    fn from(lock: Lock) -> Self {
        lock.0.into()
    }
}
