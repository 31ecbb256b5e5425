//! `cube metrics`.

use clap::Args;
use itertools::Itertools;
use serde_json::json;

use super::ask::listing;
use super::{Global, ListFormat, print};
use crate::diagnostic::{Mistakes, Result};
use crate::metrics::{Resolver, Suffix};
use crate::project::Project;
use crate::runner::Stop;
use crate::tabular::grid;

#[derive(Args)]
pub struct Metrics {
    /// The keys to explain [default: each metric, and each suffixed key that a stage builds]
    keys: Vec<String>,
    /// Also list every suffix that each metric could take
    #[arg(long, conflicts_with = "keys")]
    all: bool,
    #[arg(long, value_enum, default_value = "table")]
    format: ListFormat,
}

impl Metrics {
    pub fn execute(self, global: &Global) -> Result<(), Stop> {
        let project = global.project()?;
        let (registry, mut rows, mut entries) = (&project.registry, Vec::new(), Vec::new());
        let stages = project.dag.iter().filter_map(|(_, node)| node.stage()).collect_vec();
        for key in self.listed(&project).map_err(Mistakes::from)? {
            let described = registry.describe(&key).map_err(Mistakes::from)?;
            let builders = stages
                .iter()
                .filter(|stage| stage.own_keys().iter().any(|own| own.name == key))
                .collect_vec();
            let formula = described.formula.or_else(|| Some(format!("given in {}", builders.first()?.place)));
            let (metric, builders) =
                (described.metric, builders.iter().map(|stage| &stage.name).collect_vec());
            entries.push(json!({
                "key": key, "meaning": described.title, "formula": formula, "built_by": builders, "description": metric.description,
                "category": metric.category, "hierarchy_level": metric.hierarchy_level,
            }));
            let about =
                metric.description.iter().filter(|_| metric.key == key).map(|text| text.trim().to_owned());
            let meaning = [described.title].into_iter().chain(about).join(": ");
            rows.push(vec![
                Some(key),
                Some(meaning),
                formula,
                Some(if builders.is_empty() { "no stage".to_owned() } else { builders.iter().join(", ") }),
            ]);
        }
        if self.format == ListFormat::Table {
            print(grid(&["key", "meaning", "formula", "built by"], &rows));
            return Ok(());
        }
        let dimensions = listing::dimensions(&project).dimensions;
        print(format_args!("{:#}", json!({ "metrics": entries, "dimensions": dimensions })));
        Ok(())
    }

    /// Each metric is followed by its suffixed keys.
    fn listed(&self, project: &Project) -> Result<Vec<String>> {
        let (registry, mut resolver) = (&project.registry, Resolver::for_checking(&project.registry));
        if !self.keys.is_empty() {
            return self.keys.iter().map(|key| resolver.key(key).map(|_| key.clone())).collect();
        }
        let built =
            project.dag.iter().filter_map(|(_, node)| node.stage()).flat_map(|stage| stage.own_keys());
        let built = built.map(|key| Ok((&registry.parse_key(&key.name)?.metric.key, key.name.clone())));
        let mut built = built.collect::<Result<Vec<_>>>()?.into_iter().into_group_map();
        let suffixes = if self.all { Suffix::names(&project.templates, "") } else { Vec::new() };
        let mut keys = Vec::new();
        for key in registry.keys().map(String::from) {
            let possible = suffixes
                .iter()
                .map(|suffix| format!("{key}_{suffix}"))
                .filter(|key| resolver.key(key).is_ok());
            keys.extend(
                [key.clone()].into_iter().chain(built.remove(&key).unwrap_or_default()).chain(possible),
            );
        }
        Ok(keys.into_iter().unique().collect())
    }
}
