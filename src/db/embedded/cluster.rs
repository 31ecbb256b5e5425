//! The data directory, and its creation.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::SUPERUSER;
use super::account::Account;
use super::binaries::Binaries;
use super::lock::LockFile;
use crate::diagnostic::{Context, Result, problem};

/// Locales that let `lower` and `upper` see beyond ASCII, then the one that every system has.
const CHARACTER_TYPES: [&str; 3] = ["C.UTF-8", "en_US.UTF-8", "C"];

pub struct Cluster(PathBuf);

impl Cluster {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// The only version that can run this cluster, if it exists.
    pub fn major_version(&self) -> Result<Option<u32>> {
        if !self.exists() {
            return Ok(None);
        }
        let file = self.0.join("PG_VERSION");
        let cannot_read = || format!("cannot read {}", file.display());
        fs::read_to_string(&file)
            .context(cannot_read())
            .and_then(|text| text.trim().parse().map(Some).context(cannot_read()))
            .map_err(|error| {
                error.help(format!("to start afresh, without its data, delete {}", self.0.display()))
            })
    }

    /// Builds the cluster beside its place and renames it, so that one that exists is whole.
    pub fn create(&self, binaries: &Binaries, account: &Account, in_use: &LockFile) -> Result<()> {
        tracing::info!("Creating a PostgreSQL {} database in {}", binaries.major, self.0.display());
        let draft = self.0.with_extension("new");
        let created = initdb(&draft, binaries, account, in_use).and_then(|()| {
            fs::rename(&draft, &self.0)
                .and_then(|()| File::open(self.0.join(".."))?.sync_all())
                .context(format_args!("cannot create {}", self.0.display()))
        });
        // The first error is the one to report, and the next attempt clears the draft again.
        created.inspect_err(|_| drop(fs::remove_dir_all(&draft)))
    }
}

fn initdb(dir: &Path, binaries: &Binaries, account: &Account, in_use: &LockFile) -> Result<()> {
    let mut complaint = String::new();
    for character_type in CHARACTER_TYPES {
        // An `initdb` that outlives its command is then waited for, not built over.
        let lock = in_use.take()?;
        if dir.exists() {
            fs::remove_dir_all(dir).context(format_args!("cannot remove {}", dir.display()))?;
        }
        DirBuilder::new().mode(0o700).create(dir).context(format_args!("cannot create {}", dir.display()))?;
        account.give(dir)?;
        let output = account
            .command_on(&binaries.program("initdb"), dir)?
            .args(["--username", SUPERUSER, "--auth-local=trust", "--auth-host=scram-sha-256"])
            .args(["--encoding=UTF8", "--locale=C", "--lc-ctype", character_type])
            .stdin(lock)
            .output()
            .context("cannot run initdb")?;
        if output.status.success() {
            return Ok(());
        }
        complaint =
            format!("initdb ended with {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
        if !complaint.contains("locale") {
            break;
        }
    }
    Err(problem!("cannot create the embedded database").note(complaint.trim()))
}
