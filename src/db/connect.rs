//! Where the server is, and how to reach it.

use tokio_postgres::config::Host;
use tokio_postgres::{Config, NoTls};

use crate::diagnostic::{Context, Result};

#[derive(Clone)]
pub struct Server {
    pub(super) config: Config,
    pub(super) tls: NoTls,
}

impl Server {
    pub fn from_url(url: &str) -> Result<Self> {
        let mut config: Config = url
            .parse()
            .context("cannot read the database URL")
            .map_err(|mistake| mistake.help("write it as postgresql://USER@HOST:PORT/DATABASE"))?;
        config.application_name("cube");
        Ok(Self { config, tls: NoTls })
    }

    pub fn host(&self) -> String {
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => format!("{name}:{}", self.config.get_ports().first().unwrap_or(&5432)),
            Some(Host::Unix(path)) => path.display().to_string(),
            None => String::new(),
        }
    }

    pub fn database(&self) -> &str {
        self.config.get_dbname().or(self.config.get_user()).unwrap_or_default()
    }
}
