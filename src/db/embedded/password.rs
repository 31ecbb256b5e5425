//! The password that guards the port on loopback, which every user of the machine can reach.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio_postgres::NoTls;

use super::socket::Socket;
use super::{DATABASE, SUPERUSER};
use crate::diagnostic::{Context, Result};

pub struct Password(String);

impl Password {
    pub fn read(file: &Path) -> Result<Self> {
        let text = fs::read_to_string(file).context(format_args!("cannot read {}", file.display()));
        let text = text.map_err(|error| error.help("`cube db start --port N` sets a password"))?;
        Ok(Self(text.trim().to_owned()))
    }

    /// The password is kept, so that connections saved in other tools go on working.
    pub fn read_or_generate(file: &Path) -> Result<Self> {
        if !file.exists() {
            generate(file).context(format_args!("cannot write {}", file.display()))?;
        }
        Self::read(file)
    }

    /// Gives the superuser this password.
    pub fn apply(&self, socket: &Socket) -> Result<()> {
        // This statement takes no parameters.
        let statement = format!("alter role {SUPERUSER} password {}", crate::db::literal(&self.0));
        let applied = Handle::current().block_on(async {
            let (client, connection) = tokio_postgres::connect(&socket.url(), NoTls).await?;
            tokio::spawn(connection);
            client.batch_execute(&statement).await
        });
        applied.context("cannot set the embedded database's password")
    }

    pub fn url(&self, port: u16) -> String {
        let password = utf8_percent_encode(&self.0, NON_ALPHANUMERIC);
        format!("postgresql://{SUPERUSER}:{password}@127.0.0.1:{port}/{DATABASE}")
    }
}

fn generate(file: &Path) -> io::Result<()> {
    let mut random = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut random)?;
    // Only its owner can read a temporary file, from the first byte on.
    let mut draft = NamedTempFile::new_in(file.with_file_name(""))?;
    writeln!(draft, "{:032x}", u128::from_le_bytes(random))?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}
