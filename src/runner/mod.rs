//! Runs the DAG: each node is built aside, checked by its gates, and only then published.

mod cube;
mod gates;
mod model;
mod node;
mod preflight;
pub mod progress;
mod results;
mod schedule;
mod seed;
mod slice;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
pub use results::{NodeResult, RunResults, Status};

use crate::diagnostic::{Diagnostic, Mistakes, Result};
use crate::engine::{Engine, EngineChoice, Source};
use crate::project::{Kind, NodeId, Project, Selection};
use crate::store::{State, Store, create_schema};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub engine: EngineChoice,
    pub through: Option<Date>,
}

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

/// What a run will do, checked as far as it can be without a database.
pub struct Plan<'a> {
    project: &'a Project,
    selection: Selection,
    options: Options,
    engines: HashMap<NodeId, Engine>,
}

/// A run in progress. Its nodes take turns on one thread, and hand heavy work to others.
struct Run<'a> {
    plan: &'a Plan<'a>,
    project: &'a Project,
    store: &'a Store,
    state: RefCell<State>,
    /// What each stage was computed from, by its build, while stages on it have yet to run.
    sources: RefCell<HashMap<i64, Arc<Source>>>,
}

impl Plan<'_> {
    pub async fn run(&self, store: &Store) -> Result<RunResults, Stop> {
        let (project, started_at, started) = (self.project, Timestamp::now(), Instant::now());
        let _lock = store.try_lock().await?.map_err(Stop::Locked)?;
        let state = store.state().await?;
        self.check_against(&state)?;

        store.prepare(&project.templates).await?;
        let written = self.selection.iter().map(|&id| &project.dag[id]);
        let written = written.filter(|node| !matches!(node.kind, Kind::Source | Kind::Report(_)));
        for schema in written.map(|node| &node.relation.schema).unique() {
            create_schema(&*store.database.connection().await?, schema).await?;
        }
        let id = store.start_run().await?;
        let run = Run { plan: self, project, store, state: state.into(), sources: RefCell::default() };
        let nodes = run.schedule().await;

        let stale = run.state.borrow().stale(&project.dag);
        let stale =
            project.dag.iter().filter(|(id, _)| stale.contains_key(id)).map(|(_, node)| node.name.clone());
        let server = store.database.server();
        let results = RunResults {
            id,
            project: project.settings.name.clone(),
            host: server.host(),
            database: server.database().to_owned(),
            schema: project.settings.schema.clone(),
            started_at,
            seconds: started.elapsed().as_secs_f64(),
            success: nodes.iter().all(|node| node.status == Status::Success),
            stale: stale.collect(),
            results: nodes,
        };
        project.write_target(
            "run_results.json",
            &serde_json::to_vec_pretty(&results).expect("results are plain data"),
        )?;
        // What is published stays published, so neither of these fails the run.
        for chore in [store.finish_run(id, &results).await, store.clean().await] {
            if let Err(error) = chore {
                tracing::warn!("cannot tidy up after the run: {error}");
            }
        }
        Ok(results)
    }
}
