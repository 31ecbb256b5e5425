//! The connection pool, and cancelling what a piece of work has running on it.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use futures_util::future::join_all;
use tokio_postgres::{CancelToken, Client};

use super::{Server, describe, literal};
use crate::diagnostic::{Context, Result, problem};

/// Connections are opened on demand, and the number of running nodes is what limits them. A pool
/// that made nodes wait could deadlock, since a cube stage needs several at once.
const POOL_SIZE: usize = 1024;

/// A member is its text form, and a timestamp falls on its day, under these settings alone.
pub fn session_settings(timezone: &str) -> String {
    format!(
        "set timezone = {};\nset datestyle = 'ISO, MDY';\nset intervalstyle = postgres;\nset extra_float_digits = 1;\n",
        literal(timezone)
    )
}

#[derive(Clone)]
pub struct Database {
    pool: Pool,
    server: Arc<Server>,
    work: Arc<Work>,
}

/// The connections that one piece of work has checked out.
#[derive(Default)]
struct Work {
    cancelled: AtomicBool,
    tickets: AtomicU64,
    busy: Mutex<HashMap<u64, CancelToken>>,
}

impl Database {
    /// Opens the first connection, so that a wrong address fails here.
    pub async fn open(server: Server, timezone: &str, lock_wait: jiff::SignedDuration) -> Result<Self> {
        let session: Arc<str> = format!(
            "{}set lock_timeout = {};",
            session_settings(timezone),
            lock_wait.as_millis().clamp(1, i32::MAX.into())
        )
        .into();
        let prepare = Hook::async_fn(move |client, _| {
            let session = session.clone();
            Box::pin(async move { client.batch_execute(&session).await.map_err(HookError::Backend) })
        });
        let manager = Manager::new(server.config.clone(), server.tls);
        let pool = Pool::builder(manager).max_size(POOL_SIZE).post_create(prepare).build();
        let database = Self {
            pool: pool.context("cannot make a pool")?,
            server: Arc::new(server),
            work: Arc::default(),
        };
        database.connection().await?;
        Ok(database)
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub async fn connection(&self) -> Result<Connection> {
        self.check_cancelled()?;
        let client = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => describe(
                &error,
            )
            .note(format!("while connecting to {} at {}", self.server.database(), self.server.host())),
            other => problem!("cannot connect: {other}"),
        })?;
        let ticket = self.work.tickets.fetch_add(1, Ordering::Relaxed);
        self.work.busy().insert(ticket, client.cancel_token());
        Ok(Connection { client: Some(client), ticket, work: self.work.clone(), is_reusable: true })
    }

    /// The same pool, for a piece of work that can be cancelled on its own.
    pub fn for_work(&self) -> Self {
        Self { work: Arc::default(), ..self.clone() }
    }

    /// Tells the server to stop this work's queries: dropping their futures does not.
    pub async fn cancel(&self) {
        self.work.cancelled.store(true, Ordering::SeqCst);
        let tokens: Vec<_> = self.work.busy().values().cloned().collect();
        // A server that cannot be reached has nothing of ours left to stop.
        join_all(tokens.iter().map(|token| token.cancel_query(self.server.tls))).await;
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.work.cancelled.load(Ordering::SeqCst) { Err(problem!("cancelled")) } else { Ok(()) }
    }
}

impl Work {
    fn busy(&self) -> std::sync::MutexGuard<'_, HashMap<u64, CancelToken>> {
        self.busy.lock().expect("no holder panics")
    }
}

pub struct Connection {
    client: Option<Object>,
    ticket: u64,
    work: Arc<Work>,
    is_reusable: bool,
}

impl Connection {
    /// Makes the session end when this is dropped, and with it its locks and settings.
    pub fn unpooled(mut self) -> Self {
        self.is_reusable = false;
        self
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().expect("held until dropped")
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        self.client.as_mut().expect("held until dropped")
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.work.busy().remove(&self.ticket);
        // A cancel request may still be on its way, and must not hit the next user's query.
        if !self.is_reusable || self.work.cancelled.load(Ordering::SeqCst) {
            drop(self.client.take().map(Object::take));
        }
    }
}
