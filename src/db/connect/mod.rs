//! Where the server is, and how to reach it, by the rules of libpq.

mod dial;
mod options;
mod passfile;
mod probe;
mod route;
mod service;
mod syntax;
mod tls;
mod verify;

use options::Options;
pub use options::may_hold_secret;
use route::Route;
pub(super) use tls::cryptography;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::diagnostic::{Result, without_secrets};

/// It holds a password, and so has no `Debug`.
#[derive(Clone)]
pub struct Server {
    /// One for each host, in the order in which they are tried. Never empty.
    routes: Vec<Route>,
    pub(super) tls: MakeRustlsConnect,
}

impl Server {
    /// Reads a URL or `key=value` pairs. A service and the `PG*` variables fill what they leave out.
    pub fn from_url(url: &str) -> Result<Self> {
        Self::new(&Options::parse(url)?.with_environment()?)
    }

    /// For the embedded server, which the user's variables and files must not affect.
    pub fn from_url_alone(url: &str) -> Result<Self> {
        Self::new(&Options::parse(url)?)
    }

    /// The server that the `PG*` variables name, if they name one.
    pub fn from_environment() -> Option<Result<Self>> {
        let is_set = |name: &&str| options::variable(name).is_some();
        ["PGHOST", "PGHOSTADDR", "PGDATABASE", "PGSERVICE"].iter().any(is_set).then(|| Self::from_url(""))
    }

    fn new(options: &Options) -> Result<Self> {
        options.check()?;
        let routes = Route::all(options)?;
        let tls = tls::connector(options, routes.iter().any(Route::may_use_tls))?;
        Ok(Self { routes, tls })
    }

    pub fn host(&self) -> String {
        without_secrets(&self.routes[0].name)
    }

    pub fn database(&self) -> String {
        without_secrets(self.config().get_dbname().unwrap_or_default())
    }

    /// The first way to connect, which after [`Self::settle`] is the only one.
    pub(super) fn config(&self) -> &tokio_postgres::Config {
        &self.routes[0].attempts[0]
    }
}
