//! What can be asked for. It comes from the project's files, and holds no members.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::diagnostic::Result;
use crate::metrics::Suffix;
use crate::project::{Project, Stage};
use crate::query::Members;

#[derive(Serialize, JsonSchema)]
pub struct MetricList {
    pub metrics: Vec<ListedMetric>,
    /// What each suffix means. Where one has a number, any other will do.
    pub suffixes: IndexMap<String, Option<String>>,
}

#[derive(Serialize, JsonSchema)]
pub struct ListedMetric {
    pub key: String,
    pub display_name: String,
    pub description: Option<String>,
    pub category: Option<String>,
    pub hierarchy_level: Option<String>,
    /// Not shown to a limited token.
    pub formula: Option<String>,
    /// Null if the metric sets no limit of its own.
    pub supported_granularities: Option<Vec<&'static str>>,
    /// The cube stages that hold it.
    pub cubes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct DimensionList {
    pub dimensions: Vec<ListedDimension>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct ListedDimension {
    pub key: String,
    pub display_name: Option<String>,
    pub description: Option<String>,
    pub category: Option<String>,
    /// The tables that the registry maps it to.
    pub tables: Vec<String>,
    /// The cube stages that hold it.
    pub cubes: Vec<String>,
}

fn stages(project: &Project) -> impl Iterator<Item = &Stage> {
    project.dag.iter().filter_map(|(_, node)| Some(&**node.stage()?))
}

pub fn metrics(project: &Project, scope: &Members) -> Result<MetricList> {
    let metrics = project.registry.keys().map(|key| {
        let described = project.registry.describe(key)?;
        let metric = described.metric;
        let holders = stages(project).filter(|stage| stage.keys.iter().any(|held| held.name == key));
        Ok(ListedMetric {
            key: key.to_owned(),
            display_name: described.title,
            description: metric.description.clone(),
            category: metric.category.clone(),
            hierarchy_level: metric.hierarchy_level.clone(),
            // A formula's conditions may name other people's members.
            formula: described.formula.filter(|_| scope.is_empty()),
            supported_granularities: (metric.granularities.as_ref())
                .map(|periods| periods.iter().map(|period| period.adjective()).collect()),
            cubes: holders.map(|stage| stage.name.clone()).collect(),
        })
    });
    let templates = &project.templates;
    let suffixes = Suffix::names(templates, "").into_iter().filter_map(|name| {
        let expansion = Suffix::find(&name, templates)?.expand("key", templates).ok()?;
        Some((format!("_{name}"), expansion.meaning))
    });
    Ok(MetricList { metrics: metrics.collect::<Result<_>>()?, suffixes: suffixes.collect() })
}

/// The registry's, then those that only a cube list has.
pub fn dimensions(project: &Project) -> DimensionList {
    let declared = project.registry.dimensions.iter().map(|(key, entry)| {
        let listed = ListedDimension {
            key: key.clone(),
            display_name: entry.spec.display_name.clone(),
            description: entry.spec.description.clone(),
            category: entry.spec.category.clone(),
            tables: entry.spec.table_column_map.iter().flatten().map(|mapped| mapped.table.clone()).collect(),
            cubes: Vec::new(),
        };
        (key.clone(), listed)
    });
    let mut all: IndexMap<_, _> = declared.collect();
    for stage in stages(project) {
        for key in stage.cube.list.names() {
            let listed = all.entry(key.clone()).or_insert(ListedDimension { key, ..Default::default() });
            listed.cubes.push(stage.name.clone());
        }
    }
    DimensionList { dimensions: all.into_values().collect() }
}
