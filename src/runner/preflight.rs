//! What is checked before a run writes anything.

use std::collections::HashMap;

use super::{Options, Plan};
use crate::db::check_name;
use crate::diagnostic::{Mistakes, Result, problem};
use crate::engine::Engine;
use crate::plan::fingerprint;
use crate::project::{Kind, NodeId, Project, Selection, Stage};
use crate::store::State;
use crate::tabular::Table;

impl<'a> Plan<'a> {
    pub fn new(project: &'a Project, selection: Selection, options: Options) -> Result<Self, Mistakes> {
        let (mut engines, mut mistakes) = (HashMap::new(), Mistakes::default());
        for (id, stage) in selection.iter().filter_map(|&id| Some((id, project.dag[id].stage()?))) {
            engines.extend(mistakes.keep(Engine::choose(stage, options.engine)).map(|engine| (id, engine)));
            let first = &stage.cube.name;
            if options.through.is_some() && !selection.contains(&project.dag.find(first)?) {
                mistakes.push(
                    problem!("--through sets the range of `{first}`, which is not selected")
                        .help(format!("select `{first}` too")),
                );
            }
            if let Some((start, through)) =
                stage.cube.start.zip(options.through).filter(|(start, through)| start > through)
            {
                mistakes.push(problem!("--through {through} is before the start of `{first}`, {start}"));
            }
        }
        let seeds =
            selection.iter().map(|&id| &project.dag[id]).filter(|node| matches!(node.kind, Kind::Seed));
        // A seed that cannot be read fails as a node.
        for table in seeds.filter_map(|seed| Table::open(&project.settings.root, seed.path()).ok()) {
            mistakes.keep(
                table.header.iter().try_for_each(|name| check_name(name)).map_err(|long| table.mistake(long)),
            );
        }
        mistakes.check()?;
        Ok(Self { project, selection, options, engines })
    }

    /// Whatever a selected node reads must be selected too, or be there already.
    pub(super) fn check_against(&self, state: &State) -> Result<(), Mistakes> {
        let (dag, mut mistakes) = (&self.project.dag, Mistakes::default());
        let is_missing = |id: &&NodeId| {
            !self.selection.contains(id)
                && !matches!(dag[**id].kind, Kind::Source)
                && !state.published.contains_key(&dag[**id].name)
        };
        for node in self.selection.iter().map(|&id| &dag[id]) {
            if let Some(&missing) = node.parents.iter().chain(&node.gate_inputs).find(is_missing) {
                let (name, missing) = (&node.name, &dag[missing].name);
                mistakes.push(
                    problem!("`{name}` needs `{missing}`, which has not been built")
                        .help(format!("select `+{missing}` too")),
                );
            } else if let Some(stage) = node.stage() {
                mistakes.keep(self.check_parents(stage, state));
            }
        }
        mistakes.check()
    }

    /// A stage adds its keys to its parent's build, which must be what the project describes now.
    fn check_parents(&self, stage: &Stage, state: &State) -> Result<()> {
        let mut outdated = None;
        for earlier in std::iter::successors(stage.parent.as_deref(), |stage| stage.parent.as_deref()) {
            if self.selection.contains(&self.project.dag.find(&earlier.name)?) {
                break;
            }
            let current = fingerprint(earlier, self.project)?;
            if state.published.get(&earlier.name).is_some_and(|published| published.fingerprint == current) {
                break;
            }
            outdated = Some(earlier);
        }
        let Some(Stage { name, cube, place, .. }) = outdated else { return Ok(()) };
        Err(problem!("`{name}` has changed since it was built, so `{}` cannot be built on it", stage.name)
            .note(format!("it is defined by {place}, its metrics and {}", cube.list.file))
            .help(format!("rebuild from there: `cube run --select {name}+`")))
    }
}
