//! Finds the host, and the choice of TLS, that lets us in.

use std::time::Duration;

use tokio_postgres::{Client, Error};

use super::route::Route;
use super::{Server, probe};
use crate::db::describe;
use crate::diagnostic::{Diagnostic, Result, problem};

const CHECK_ADDRESS: &str = "check the host and port, and that the server is running";

/// Why an attempt failed, which decides what is tried next.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The other choice of TLS would fare no better, but another host may.
    Unreachable,
    /// The server has no TLS, which is not worth telling if it may go without.
    NoTls,
    /// The server refused the user, and then libpq tries no other host.
    Denied,
    Other,
}

type Failure = (Cause, Diagnostic);

impl Server {
    /// Keeps the first way in that works, and checks that the server will do. Later connections
    /// go the same way: a lock on one host would not guard work on another.
    pub(in crate::db) async fn settle(self) -> Result<Self> {
        let mut failures: Vec<Failure> = Vec::new();
        for route in &self.routes {
            for config in &route.attempts {
                let attempts = vec![config.clone()];
                let way = Self {
                    routes: vec![Route { attempts, name: route.name.clone() }],
                    tls: self.tls.clone(),
                };
                match way.dial().await {
                    Ok((first, version)) => {
                        return match way.examine(&first, version.as_deref()).await {
                            Ok(()) => Ok(way),
                            Err(fault) => Err(way.locate(fault)),
                        };
                    }
                    Err((Cause::NoTls, _)) if route.attempts.len() > 1 => {}
                    Err((cause, fault)) => {
                        failures.push((cause, way.locate(fault)));
                        if cause == Cause::Unreachable {
                            break;
                        }
                    }
                }
            }
            if failures.iter().any(|(cause, _)| *cause == Cause::Denied) {
                break;
            }
        }
        failures.dedup();
        let (_, last) = failures.pop().expect("some attempt failed");
        Err(failures.iter().fold(last, |last, (_, earlier)| last.note(format!("before that: {earlier}"))))
    }

    async fn examine(&self, first: &Client, version: Option<&str>) -> Result<()> {
        probe::check_version(version)?;
        let (second, _) = self.dial().await.map_err(|(_, fault)| fault)?;
        self.in_time(probe::check_sessions([first, &second])).await?
    }

    /// A connection, and the version that the server announced on it.
    async fn dial(&self) -> Result<(Client, Option<String>), Failure> {
        let connected = self.in_time(self.config().connect(self.tls.clone())).await;
        let (client, connection) =
            connected.map_err(|fault| (Cause::Unreachable, fault))?.map_err(|error| explain(&error))?;
        let version = connection.parameter("server_version").map(String::from);
        tokio::spawn(connection);
        Ok((client, version))
    }

    /// The driver's own timeout ends once the socket is open, and libpq's covers the login too.
    pub(in crate::db) async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let limit = self.config().get_connect_timeout().copied().unwrap_or(Duration::MAX);
        tokio::time::timeout(limit, work).await.map_err(|_| {
            problem!("the server did not answer within {} s", limit.as_secs())
                .help(format!("{CHECK_ADDRESS}, or raise `connect_timeout`"))
                .passing()
        })
    }

    /// Says which server a failure to connect is about.
    pub(in crate::db) fn locate(&self, fault: Diagnostic) -> Diagnostic {
        fault.note(format!("while connecting to {} at {}", self.database(), self.host()))
    }
}

/// The driver tells its own kinds of error apart only in their text.
fn explain(error: &Error) -> Failure {
    const PASSWORDS: &str = "the password comes from the URL, PGPASSWORD or ~/.pgpass, in that order";
    let fault = describe(error);
    let says = |text| fault.message().contains(text);
    let (cause, help) = match error.code().map(|code| code.code()) {
        Some("28P01") => (Cause::Denied, PASSWORDS),
        Some("28000") => {
            (Cause::Denied, "check the user, `sslmode` and `sslcert` against the server's pg_hba.conf")
        }
        Some(_) if says("unsupported startup parameter") => {
            (Cause::Other, "a pooler does not pass `options` on: set them with `alter role … set` instead")
        }
        Some(_) => return (Cause::Other, fault),
        None if says("password missing") => (Cause::Denied, PASSWORDS),
        None if says("error connecting") => (Cause::Unreachable, CHECK_ADDRESS),
        None if says("does not support TLS") => {
            (Cause::NoTls, "turn `ssl` on in the server, or lower `sslmode`")
        }
        None if says("UnsupportedCertVersion") => {
            (Cause::Other, "reissue the server's certificate as X.509 version 3, with a subjectAltName")
        }
        None if says("invalid peer certificate") => (
            Cause::Other,
            "`sslrootcert` must hold the server's authority, and `host` be a name in its certificate",
        ),
        None => return (Cause::Other, fault),
    };
    (cause, fault.help(help))
}
