//! One stage, from its source to a complete build.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::{Engine, Facts, native, sql};
use crate::calendar::Period;
use crate::diagnostic::{Context, Result, problem};
use crate::expr::{CellColumn, Graph, Node, NodeId};
use crate::metrics::Filter;
use crate::plan::{CalendarQuery, fingerprint};
use crate::project::{Project, Stage};
use crate::store::{Build, Inputs, Layout, Packing, PartRows, Sharing, Snapshot, Store, StoredKey};

/// Below this, a second table and its index cost more than a second connection saves.
const BYTES_PER_WRITER: u64 = 8 << 20;
const MAX_WRITERS: usize = 8;

/// What every stage of a cube is computed from.
pub struct Source {
    pub snapshot: Snapshot,
    pub layout: Layout,
}

pub struct Builder<'a> {
    pub project: &'a Project,
    pub store: &'a Store,
    pub stage: &'a Arc<Stage>,
    pub engine: &'a Engine,
    pub inputs: Inputs,
}

impl Builder<'_> {
    /// `widest` is the number of keys that the largest stage on this cube has.
    pub async fn first(self, facts: Facts, widest: usize) -> Result<(Build, Arc<Source>)> {
        let Facts { snapshot, calendar, coverage, last_fact, partial, .. } = facts;
        let granularity = self.stage.cube.calendar.grain;
        let list = &self.stage.cube.list;
        let layout = Layout::new(&snapshot, &self.stage.cube, widest, self.project.settings.max_rows)?;
        let id = self.store.next_version().await?;
        let empty = Build {
            id,
            schema: self.store.schema().to_owned(),
            model: String::new(),
            lineage: Vec::new(),
            fingerprint: String::new(),
            inputs: Inputs::new(),
            dimensions: list.names(),
            sets: list.sets()?,
            range: snapshot.range,
            granularity,
            periods: calendar
                .cells
                .iter()
                .map(|cell| cell.date)
                .filter(|_| granularity != Period::Day)
                .collect(),
            coverage,
            last_fact,
            partial,
            filters: list.filters.iter().map(Filter::describe).collect(),
            parts: snapshot.parts.iter().map(PartRows::summary).collect(),
            keys: Vec::new(),
            segments: Vec::new(),
            has_wide: false,
            built_at: Timestamp::now(),
        };
        let (build, source) = (self.extend(empty, id)?, Arc::new(Source { snapshot, layout }));
        let (store, snapshot) = (self.store, &source.snapshot);
        let tables = async {
            store.write_snapshot(&build, snapshot).await?;
            store.write_series(&build, snapshot, &source.layout).await?;
            store.write_calendar(&build).await
        };
        let evaluated = if *self.engine == Engine::Native {
            tokio::try_join!(tables, self.evaluate(build.clone(), &source))?.1
        } else {
            // The database reads the stored snapshot.
            tables.await?;
            self.evaluate(build.clone(), &source).await?
        };
        store.complete(&evaluated, &self.project.templates).await?;
        Ok((evaluated, source))
    }

    /// `source` is that of the parent's build, if it is still in memory.
    pub async fn later(self, parent: Build, source: Option<Arc<Source>>) -> Result<(Build, Arc<Source>)> {
        let source = match source {
            Some(source) => source,
            None => {
                let (snapshot, keys) =
                    (self.store.snapshot(&parent, &self.stage.cube).await?, self.stage.keys.len());
                let layout = Layout::new(&snapshot, &self.stage.cube, keys, self.project.settings.max_rows)?;
                Arc::new(Source { snapshot, layout })
            }
        };
        let build = self.extend(parent, self.store.next_version().await?)?;
        let build = self.evaluate(build, &source).await?;
        self.store.complete(&build, &self.project.templates).await?;
        Ok((build, source))
    }

    /// The parent's manifest, with this stage's keys added and no rows yet.
    fn extend(&self, mut build: Build, id: i64) -> Result<Build> {
        let Stage { graph, cube, .. } = &**self.stage;
        let own = self.stage.own_keys();
        let precisions =
            graph.precisions(own.iter().map(|key| key.node), |part| build.parts[cube.position(part)].scale);
        build.keys.extend(own.iter().map(|key| StoredKey {
            name: key.name.clone(),
            scale: precisions[&key.node].scale(),
            is_base: key.is_base,
            sharing: sharing(graph, key.node),
            rows: 0,
            last_date: None,
            sums: Vec::new(),
        }));
        build.lineage.push(id);
        let (model, fingerprint) = (self.stage.name.clone(), fingerprint(self.stage, self.project)?);
        Ok(Build { id, model, fingerprint, inputs: self.inputs.clone(), built_at: Timestamp::now(), ..build })
    }

    async fn evaluate(&self, mut build: Build, source: &Arc<Source>) -> Result<Build> {
        let (own, templates) = (self.stage.own_keys().len(), &self.project.templates);
        if own == 0 {
            return Ok(build);
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WRITERS);
        let writers =
            (source.layout.estimate(own, own).bytes / BYTES_PER_WRITER).clamp(1, cores as u64) as usize;
        let packing = Packing::new(&build, build.keys.len() - own);
        let (sender, batches) = mpsc::channel(4 * writers);
        let calendar = CalendarQuery::new(&self.stage.cube, &self.stage.graph, &self.stage.own_nodes());
        let calendar =
            calendar.fetch(&*self.store.database.connection().await?, build.range, templates).await?;
        if !calendar.cells.iter().map(|cell| cell.date).eq(build.dates()) {
            let first = &self.stage.cube.name;
            return Err(problem!("the calendar has changed since `{first}` was built")
                .help(format!("run `cube run --select {first}+`")));
        }
        let produce = async {
            if *self.engine != Engine::Native {
                let job = sql::Job { stage: self.stage, build: &build, source, packing: &packing, templates };
                return job.run(&self.store.database, writers, sender).await;
            }
            let (stage, source, coverage) = (self.stage.clone(), source.clone(), build.coverage.clone());
            let work = tokio::task::spawn_blocking(move || {
                native::Job {
                    stage: &stage,
                    source: &source,
                    calendar: &calendar,
                    coverage: &coverage,
                    packing: &packing,
                    sender: &sender,
                }
                .run()
            });
            work.await.context("the native engine stopped")?
        };
        let (segments, tally) =
            tokio::try_join!(self.store.write_segments(&build, writers, batches), produce)?;
        build.segments = build.segments.into_iter().chain(segments).collect_vec();
        tally.record_in(&mut build);
        Ok(build)
    }
}

fn sharing(graph: &Graph, root: NodeId) -> Sharing {
    let reads_parent = |id| graph.reach([id]).into_iter().any(|id| matches!(graph[id], Node::Parent(_)));
    let reads_address = |id| match graph[id] {
        Node::Column(column) => column != CellColumn::Date,
        Node::Sql { windowed, .. } => windowed,
        Node::Parent(of) => reads_parent(of),
        _ => false,
    };
    match (graph.reach([root]).into_iter().any(reads_address), reads_parent(root)) {
        (true, _) => Sharing::None,
        (_, true) => Sharing::Parents,
        _ => Sharing::Facts,
    }
}
