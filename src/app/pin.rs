//! `cube pin` and `cube unpin`.

use clap::Args;
use itertools::Itertools;

use super::{Global, Selectors, print};
use crate::diagnostic::{Mistakes, problem};
use crate::project::Kind;
use crate::runner::Stop;
use crate::store::{PinSubject, Pinned};
use crate::tabular::grid;

#[derive(Args)]
#[command(after_help = "Examples:
  cube pin close-2024-12
  cube report --at close-2024-12
  cube diff metrics_daily --against close-2024-12")]
pub struct Pin {
    /// Letters, digits, `-` and `_` [default: list the pins]
    name: Option<String>,
    #[command(flatten)]
    selectors: Selectors,
    /// Pin even tables that are stale, or behind a failed build
    #[arg(long)]
    force: bool,
    /// Queue behind a run, rather than exit with 3
    #[arg(long)]
    wait: bool,
}

#[derive(Args)]
pub struct Unpin {
    name: String,
    /// Queue behind a run, rather than exit with 3
    #[arg(long)]
    wait: bool,
}

impl Pin {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        let project = global.project()?;
        let selection = self.selectors.of(&project)?;
        let session = global.open(&project.settings).await?;
        let (store, Some(name)) = (&session.store, &self.name) else {
            list(session.store.pins().await?);
            return Ok(());
        };
        let _lock = store.lock(self.wait).await?.map_err(Stop::Locked)?;
        let (state, taken) = (store.state().await?, store.pins().await?);
        let mut subjects = Vec::new();
        for (id, node) in project.dag.iter().filter(|(id, _)| selection.contains(id)) {
            let (Kind::Stage(_) | Kind::Kpis(_) | Kind::KpiColumns(_)) = node.kind else { continue };
            let Some(published) = state.published.get(&node.name) else {
                tracing::warn!("`{}` has not been built, and is left out", node.name);
                continue;
            };
            let relation = store.pin_relation(name, &node.name).map_err(Mistakes::from)?;
            if let Some(other) = taken.iter().find(|other| other.pin == *name || other.relation == relation) {
                let mistake = problem!("there is a pin `{}` already, of {:.0}", other.pin, other.at);
                return Err(Mistakes::from(
                    mistake.help("choose another name, or `cube unpin` that one first"),
                )
                .into());
            }
            state
                .vouch_for(&project.dag, id, self.force, "pin")?
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            subjects.push(PinSubject { model: &node.name, relation: &node.relation, build: published.build });
        }
        if subjects.is_empty() {
            let mistake = problem!("no cube or KPI table is published among these nodes")
                .help("build one with `cube run`");
            return Err(Mistakes::from(mistake).into());
        }
        store.pin(name, &subjects).await?;
        list(store.pins().await?.into_iter().filter(|pinned| pinned.pin == *name).collect());
        Ok(())
    }
}

fn list(pins: Vec<Pinned>) {
    let row = |Pinned { pin, model, relation, at, .. }| {
        [pin, format!("{at:.0}"), model, relation.plain()].map(Some).to_vec()
    };
    match pins.into_iter().map(row).collect_vec() {
        rows if rows.is_empty() => print("Nothing is pinned."),
        rows => print(grid(&["pin", "pinned", "model", "in SQL"], &rows)),
    }
}

impl Unpin {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        let project = global.project()?;
        let session = global.open(&project.settings).await?;
        let _lock = session.store.lock(self.wait).await?.map_err(Stop::Locked)?;
        session.store.unpin(&self.name).await?;
        print(format_args!("Unpinned `{}`.", self.name));
        Ok(session.store.clean(&project.dag).await?)
    }
}
