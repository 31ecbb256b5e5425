//! Runs the DAG: each node is built aside, checked by its gates, and only then published.

mod attempt;
mod audit;
mod cube;
mod gates;
mod hooks;
mod lake;
mod model;
mod node;
mod preflight;
pub mod progress;
mod request;
mod results;
mod schedule;
mod seed;
mod slice;
mod standing;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use jiff::Timestamp;
pub use lake::LakeExport;
pub use request::{Action, Request};
pub use results::{NodeResult, RunResults, Status};
pub use standing::Standing;
use tokio::sync::{Mutex, watch};

use crate::diagnostic::{Diagnostic, Mistakes, Result};
use crate::engine::{Engine, Source};
use crate::project::{NodeId, Project, Selection};
use crate::store::{RunLock, State, Store, create_schema};

pub const RESULTS_FILE: &str = "run_results.json";

/// Why a command did not succeed. Each has its exit code.
pub enum Stop {
    /// The details have been shown.
    Failed,
    Fault(Diagnostic),
    /// The project or the command line is wrong, and nothing was written.
    Mistakes(Mistakes),
    Locked(Diagnostic),
}

impl From<Mistakes> for Stop {
    fn from(mistakes: Mistakes) -> Self {
        Self::Mistakes(mistakes)
    }
}

impl From<Diagnostic> for Stop {
    fn from(fault: Diagnostic) -> Self {
        Self::Fault(fault)
    }
}

/// Tells a run to stop what it is doing and start nothing more, and why.
#[derive(Clone, Default)]
pub struct Halt(watch::Sender<Option<String>>);

impl Halt {
    pub fn call(&self, reason: String) {
        self.0.send_modify(|first| _ = first.get_or_insert(reason));
    }

    fn reason(&self) -> Option<String> {
        self.0.borrow().clone()
    }

    /// Ends with the reason, once there is one.
    pub async fn called(&self) -> String {
        _ = self.0.subscribe().wait_for(Option::is_some).await;
        self.reason().unwrap_or_default()
    }
}

/// What a run will do, checked as far as it can be without a database.
pub struct Plan<'a> {
    project: &'a Project,
    selection: Selection,
    request: Request,
    engines: HashMap<NodeId, Engine>,
}

/// A run in progress. Its nodes take turns on one thread, and hand heavy work to others.
struct Run<'a> {
    plan: &'a Plan<'a>,
    project: &'a Project,
    store: &'a Store,
    /// By a signal.
    interrupted: &'a Halt,
    /// By a failure, for the nodes alone.
    abandoned: Halt,
    /// A run that only tests has none.
    lock: Option<Mutex<RunLock>>,
    state: RefCell<State>,
    /// For each stage that has yet to run, what its parent has just been computed from.
    sources: RefCell<HashMap<NodeId, Arc<Source>>>,
}

impl Plan<'_> {
    /// Those that the run publishes in.
    fn schemas(&self) -> impl Iterator<Item = &String> {
        let written =
            self.selection.iter().map(|&id| &self.project.dag[id]).filter(|node| node.is_published());
        written.map(|node| &node.relation.schema).unique()
    }

    pub async fn run(mut self, store: &Store, interrupted: &Halt) -> Result<RunResults, Stop> {
        let lock = tokio::select! {
            lock = store.lock(self.request.wait), if self.request.action != Action::Test => Some(lock?.map_err(Stop::Locked)?),
            () = std::future::ready(()), if self.request.action == Action::Test => None,
            reason = interrupted.called() => return Err(Diagnostic::new(reason).into()),
        };
        let (project, started_at, started) = (self.project, Timestamp::now(), Instant::now());
        let mut state = store.state().await?;
        self.leave_out_what_is_done(&state, store).await?;
        self.check_against(&state, store).await?;

        store.prepare(&project.templates).await?;
        crate::kpi::prepare_audit(project, store).await?;
        let is_new = |&id: &NodeId| {
            project.dag[id].is_published() && !state.published.contains_key(&project.dag[id].name)
        };
        if lock.is_some() && self.selection.iter().any(is_new) && store.follow_renames(&project.dag).await? {
            state = store.state().await?;
        }
        // What a killed run has left may take up the room that this one needs.
        if lock.is_some()
            && let Err(error) = store.clean(&project.dag).await
        {
            tracing::warn!("cannot tidy up after earlier runs: {error}");
        }
        for schema in self.schemas() {
            create_schema(&*store.database.connection().await?, schema).await?;
        }
        // If this run is killed, the results of the last must not pass for its own.
        _ = std::fs::remove_file(project.target(RESULTS_FILE));
        let id = store.start_run(&self.request).await?;
        let (lock, state, (abandoned, sources)) = (lock.map(Mutex::new), state.into(), Default::default());
        let run = Run { plan: &self, project, store, interrupted, abandoned, lock, state, sources };
        let mut nodes = Vec::from_iter(run.run_hooks("on_run_start", &project.settings.on_run_start).await);
        nodes.extend(run.schedule().await);
        nodes.extend(run.run_hooks("on_run_end", &project.settings.on_run_end).await);

        let stale = run.state.borrow().stale(&project.dag);
        let stale =
            project.dag.iter().filter(|(id, _)| stale.contains_key(id)).map(|(_, node)| node.name.clone());
        let server = store.database.server();
        let results = RunResults {
            id,
            project: project.settings.name.clone(),
            host: server.host(),
            database: server.database(),
            schema: project.settings.schema.clone(),
            started_at,
            seconds: started.elapsed().as_secs_f64(),
            success: nodes.iter().all(|node| node.status == Status::Success),
            stale: stale.collect(),
            results: nodes,
        };
        let write = || {
            project.write_target(
                RESULTS_FILE,
                &serde_json::to_vec_pretty(&results).expect("results are plain data"),
            )
        };
        let written = write();
        // What is published stays published, so a fault here does not fail the run.
        if let Err(error) = run.tidy_up(&results).await {
            tracing::warn!("the next run will tidy up after this one: {error}");
        }
        // On a full disk, tidying up is what makes room for the file.
        written.or_else(|_| write())?;
        Ok(results)
    }
}

impl Run<'_> {
    async fn tidy_up(&self, results: &RunResults) -> Result<()> {
        self.store.finish_run(results.id, results).await?;
        if self.lock.is_some() && self.interrupted.reason().is_none() {
            self.keep_lock().await?;
            self.store.clean(&self.project.dag).await?;
        }
        Ok(())
    }

    /// Takes the lock again if the server was restarted, unless another run has it by now.
    async fn keep_lock(&self) -> Result<()> {
        let Some(lock) = &self.lock else { return Ok(()) };
        let mut lock = lock.lock().await;
        if lock.is_lost() {
            *lock = self.store.lock(false).await??;
        }
        Ok(())
    }

    fn halt_reason(&self) -> Option<String> {
        self.interrupted.reason().or_else(|| self.abandoned.reason())
    }

    async fn halted(&self) -> String {
        tokio::select! {
            reason = self.interrupted.called() => reason,
            reason = self.abandoned.called() => reason,
        }
    }
}
