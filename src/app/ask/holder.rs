//! Keeps a server's project loaded, and in step with its files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::app::Global;
use crate::diagnostic::{Context, Result, files_under, problem};
use crate::project::{ENRICHERS, Project, Settings};
use crate::query::{Desk, Members, Refusal};
use crate::store::Store;

const CHECK_EVERY: Duration = Duration::from_secs(1);
const ENDINGS: [&str; 8] = ["sql", "yml", "yaml", "json", "csv", "md", "html", "css"];

pub struct Holder(Arc<Mutex<Held>>);

struct Held {
    global: Global,
    /// Those that the database was opened with.
    first: Arc<Settings>,
    store: Store,
    desk: Result<Arc<Desk>>,
    stamps: Stamps,
    checked: Instant,
}

/// Each file's size and the time of its last change. Unlike the modification time, no tool sets that back.
type Stamps = BTreeMap<PathBuf, (u64, i64, i64)>;

impl Holder {
    /// A project that does not load is no reason not to start: it may be in the middle of an edit.
    pub fn new(global: &Global, first: Arc<Settings>, store: Store) -> Self {
        let (desk, stamps, checked) = (Err(problem!("not loaded")), Stamps::new(), Instant::now());
        let mut held = Held { global: global.clone(), first, store, desk, stamps, checked };
        held.refresh();
        Self(Arc::new(Mutex::new(held)))
    }

    pub async fn desk(&self) -> Result<Arc<Desk>> {
        let mut held = self.0.clone().lock_owned().await;
        if held.checked.elapsed() < CHECK_EVERY {
            return held.desk.clone();
        }
        let refreshed = tokio::task::spawn_blocking(move || {
            held.refresh();
            held.desk.clone()
        });
        refreshed.await.context("cannot load the project")?
    }

    /// A project's mistakes quote its files, which may name anyone.
    pub async fn desk_for(&self, scope: &Members) -> Result<Arc<Desk>, Refusal> {
        let discreet = || problem!("the project does not load").help("the server's log says why");
        self.desk().await.map_err(|fault| Refusal::Fault(if scope.is_empty() { fault } else { discreet() }))
    }
}

impl Held {
    fn refresh(&mut self) {
        // Taken first, so that an edit during the load is noticed next time.
        let stamps = self.stamps();
        // Only a project that loads can say which files it has, so a broken one is always tried again.
        if self.desk.is_err() || stamps != self.stamps {
            let desk = self.load().map(|project| Arc::new(Desk::new(Arc::new(project), self.store.clone())));
            if let Err(fault) = &desk
                && self.desk.as_ref().err() != Some(fault)
            {
                fault.log();
            }
            self.desk = desk;
        }
        (self.stamps, self.checked) = (stamps, Instant::now());
    }

    fn load(&self) -> Result<Project> {
        let project = self.global.project().map_err(|mistakes| {
            let fault = problem!("the project does not load");
            mistakes.iter().fold(fault, |fault, mistake| fault.note(mistake.to_string()))
        })?;
        let [now, first] = [&project.settings, &self.first]
            .map(|s| (&s.root, s.database, &s.connection, &s.schema, &s.timezone));
        if now != first {
            return Err(problem!("the project's database, schema or time zone has changed")
                .help("restart the server"));
        }
        Ok(project)
    }

    fn stamps(&self) -> Stamps {
        let project = self.desk.as_ref().ok().map(|desk| &desk.project);
        let Settings { root, paths, .. } = &**project.map_or(&self.first, |project| &project.settings);
        let folders = [&paths.models, &paths.seeds, &paths.tests, &paths.macros].into_iter().flatten();
        let folders = folders.map(String::as_str).chain(["templates", "reports", ENRICHERS]);
        let mut names: BTreeSet<_> =
            folders.flat_map(|folder| files_under(root, folder, &ENDINGS)).flatten().collect();
        names
            .extend(["cube.yml", "dbt_project.yml", "profiles.yml", "dim_cube_config.csv"].map(String::from));
        let stages =
            project.iter().flat_map(|project| project.dag.iter()).filter_map(|(_, node)| node.stage());
        names.extend(stages.map(|stage| stage.cube.list.file.clone()));
        let stamp = |path: PathBuf| {
            let file = fs::metadata(&path).ok()?;
            Some((path, (file.len(), file.ctime(), file.ctime_nsec())))
        };
        names.iter().filter_map(|name| stamp(root.join(name))).collect()
    }
}
