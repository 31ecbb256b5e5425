//! `cube plan`.

use clap::Args;
use futures_util::future::try_join_all;
use indicatif::DecimalBytes;
use itertools::Itertools;

use super::session::Session;
use super::{Global, Selectors, print};
use crate::db::{Database, exists};
use crate::diagnostic::wording::{count, number};
use crate::diagnostic::{Mistakes, Result};
use crate::engine::{Engine, EngineChoice, read_facts};
use crate::metrics::address::dim_key;
use crate::project::{Cube, Project, Stage};
use crate::runner::Stop;
use crate::store::{Bounds, Layout, Memory};
use crate::tabular::grid;

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    selectors: Selectors,
    /// What would evaluate cube stages
    #[arg(long, value_enum, default_value_t, env = "CUBE_ENGINE")]
    engine: EngineChoice,
}

impl Plan {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        let project = global.project()?;
        let selection = self.selectors.of(&project)?;
        let stages =
            project.dag.iter().filter(|(id, _)| selection.contains(id)).filter_map(|(_, node)| node.stage());
        let stages: Result<Vec<_>> =
            stages.map(|stage| Ok((&**stage, Engine::choose(stage, self.engine)?))).collect();
        let stages = stages.map_err(Mistakes::from)?;
        if stages.is_empty() {
            print("No cube is selected.");
        }
        // Opening an embedded database for the first time would create it.
        let session = match global.embedded(&project.settings) {
            Some(embedded) if !embedded.exists() => None,
            _ => Some(global.open(&project.settings).await?),
        };
        for cube in stages.iter().map(|(stage, _)| &stage.cube).unique_by(|cube| &cube.name) {
            print(format_args!(
                "Cube of {}, with the addresses `{}`",
                cube.facts(),
                dim_key(&cube.list.names())
            ));
            cube.list
                .filters
                .iter()
                .for_each(|filter| print(format_args!("Only facts where {}", filter.describe())));
            let layout = measure(cube, &project, session.as_ref()).await?;
            let sets = cube.list.sets().map_err(Mistakes::from)?;
            let row = |set: &crate::metrics::GroupingSet| {
                let group = layout.as_ref().and_then(|layout| layout.set(*set));
                let series = group.map(|group| number(group.series));
                vec![Some(set.describe(&cube.list.names())), Some(set.level().to_string()), series]
            };
            print(format_args!(
                "\n{}\n",
                grid(&["grouping set", "level", "series"], &sets.iter().map(row).collect_vec())
            ));
            let own = stages.iter().filter(|(stage, _)| stage.cube.name == cube.name).collect_vec();
            print_stages(&own, layout.as_ref(), &project);
        }
        Ok(())
    }
}

async fn are_built(cube: &Cube, project: &Project, database: &Database) -> Result<bool> {
    let client = database.connection().await?;
    let inputs = cube.inputs.iter().map(|&id| &project.dag[id]);
    let tables = inputs
        .filter(|node| node.label() != "ephemeral" && node.relation.catalog.is_none())
        .map(|node| &node.relation);
    Ok(!try_join_all(tables.map(|table| exists(&client, table))).await?.contains(&false))
}

/// `None` while there are no facts to look at.
async fn measure(
    cube: &std::sync::Arc<Cube>,
    project: &Project,
    session: Option<&Session>,
) -> Result<Option<Layout>> {
    if let Some(database) = session.map(|session| &session.store.database)
        && are_built(cube, project, database).await?
    {
        let facts = read_facts(cube, None, project, database, &Memory::of(project)).await?;
        let layout = Layout::new(&facts.snapshot, cube, Bounds { keys: 1, max_rows: u64::MAX })?;
        let (range, series) = (facts.snapshot.range, number(layout.estimate(0, 0).series));
        print(format_args!("{series} series over {}, from {range}", count(range.len(), "day")));
        return Ok(Some(layout));
    }
    print(format_args!(
        "The facts are not built, so sizes are unknown: `cube run --select +{0} --exclude {0}` builds them",
        cube.name
    ));
    Ok(None)
}

fn print_stages(stages: &[&(&Stage, Engine)], layout: Option<&Layout>, project: &Project) {
    let row = |(stage, engine): &&(&Stage, Engine)| {
        let estimate = layout.map(|layout| layout.estimate(stage.keys.len(), stage.own_keys().len()));
        let is_refused = estimate.is_some_and(|estimate| estimate.rows > project.settings.max_rows);
        let reason =
            if let Engine::Sql(Some(reason)) = engine { format!(": {reason}") } else { String::new() };
        vec![
            Some(stage.name.clone()),
            Some(stage.keys.len().to_string()),
            estimate.map(|estimate| number(estimate.rows)),
            estimate.map(|estimate| DecimalBytes(estimate.bytes).to_string()),
            Some(if is_refused {
                "refused: above `max_rows`".to_owned()
            } else {
                format!("{}{reason}", engine.name())
            }),
        ]
    };
    print(grid(
        &["stage", "keys", "rows (estimate)", "adds (estimate)", "engine"],
        &stages.iter().map(row).collect_vec(),
    ));
}
