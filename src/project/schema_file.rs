//! The YAML files beside models and seeds: metrics, sources, and what is said of each model.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::config_schema;
use super::dbt::Quoting;
use super::gate::GateSpec;
use super::slice::SliceSpec;
use crate::diagnostic::yaml::{Ignored, Named, Spanned};
use crate::diagnostic::{Data, shape};
use crate::metrics::spec::{DimensionSpec, MetricSpec, TableSpec};

/// Read, so that it is allowed, but it changes no table.
type Inert = Option<Ignored>;
/// Read, so that it can be refused by name.
type Refused = Option<Spanned<Ignored>>;

/// Metrics, sources, and what is said of each model and seed.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaFile {
    /// The keys that cubes and queries can ask for.
    pub metrics: Vec<MetricSpec>,
    /// What facts can be split by.
    pub dimensions: Vec<DimensionSpec>,
    /// The date column of each table of facts.
    pub tables: Vec<TableSpec>,
    /// Tables that the project reads, and does not build.
    pub sources: Vec<SourceSpec>,
    /// The settings, gates and slices of models.
    pub models: Vec<Entry>,
    /// The settings and gates of seeds.
    pub seeds: Vec<Entry>,
    /// What is said of the files in `tests/`.
    pub data_tests: Vec<Entry>,
    #[schemars(skip)]
    pub snapshots: Refused,
    #[schemars(skip)]
    pub unit_tests: Refused,
    #[schemars(skip)]
    pub semantic_models: Refused,
    #[schemars(skip)]
    pub saved_queries: Refused,
    #[serde(rename = "version")]
    _version: Inert,
    #[serde(rename = "anchors")]
    _anchors: Inert,
    #[serde(rename = "analyses")]
    _analyses: Inert,
    #[serde(rename = "exposures")]
    _exposures: Inert,
    #[serde(rename = "groups")]
    _groups: Inert,
    #[serde(rename = "macros")]
    _macros: Inert,
}

/// A schema whose tables the project reads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Source")]
pub struct SourceSpec {
    /// The first argument of `source()`.
    pub name: Spanned<String>,
    /// By default, the name.
    pub schema: Option<String>,
    /// It must be the one that is connected to.
    pub database: Option<String>,
    /// If the tables are in Trino, their catalog there. Only cubes can read them.
    pub trino_catalog: Option<String>,
    pub managed_by: Option<Manager>,
    #[serde(default)]
    pub quoting: Quoting,
    /// The second arguments of `source()`.
    #[serde(default)]
    pub tables: Vec<Entry>,
    /// Settings for all its tables.
    #[serde(default)]
    #[schemars(schema_with = "config_schema::schema")]
    pub config: Map<String, Value>,
    /// How old the newest row may be: `warn_after`, `error_after` and `filter`.
    #[serde(default, deserialize_with = "present")]
    freshness: Option<Value>,
    /// The column that `freshness` looks at.
    #[serde(default, deserialize_with = "present")]
    loaded_at_field: Option<Value>,
    /// A query for the time that `freshness` looks at.
    loaded_at_query: Option<Value>,
    /// For `--select tag:…`.
    tags: Option<Value>,
    /// Anything, for macros to read.
    meta: Option<Value>,
    #[serde(rename = "description")]
    _description: Inert,
    #[serde(rename = "loader")]
    _loader: Inert,
}

/// A tool that drops a source's relations, and with them every view that reads one.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Dbt,
}

/// A model, a seed, a source's table or a test.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = shape::alias("data_tests", "tests"))]
pub struct Entry {
    /// Its file's name without the ending, or a source's table.
    pub name: Spanned<String>,
    /// A source's name in the database, if it differs.
    pub identifier: Option<String>,
    /// For readers.
    pub description: Option<String>,
    #[serde(default)]
    pub quoting: Quoting,
    /// Its settings, as in `config()`.
    #[serde(default)]
    #[schemars(schema_with = "config_schema::schema")]
    config: Map<String, Value>,
    /// The checks that a build must pass to be published.
    #[serde(default)]
    pub gates: Vec<Spanned<Named<GateSpec>>>,
    /// Of a cube: grouping sets to publish as wide views.
    #[serde(default)]
    pub slices: Vec<SliceSpec>,
    /// The descriptions, types and tests of its columns.
    #[serde(default)]
    pub columns: Vec<Column>,
    /// Generic tests of the whole table.
    #[serde(default, alias = "tests")]
    pub data_tests: Vec<Spanned<Data>>,
    /// Of an enforced contract.
    #[serde(default)]
    pub constraints: Vec<Spanned<Constraint>>,
    #[schemars(skip)]
    pub versions: Refused,
    #[schemars(skip)]
    pub latest_version: Refused,
    /// How old the newest row may be: `warn_after`, `error_after` and `filter`.
    #[serde(default, deserialize_with = "present")]
    freshness: Option<Value>,
    /// The column that `freshness` looks at.
    #[serde(default, deserialize_with = "present")]
    loaded_at_field: Option<Value>,
    /// A query for the time that `freshness` looks at.
    loaded_at_query: Option<Value>,
    /// For `--select tag:…`.
    tags: Option<Value>,
    /// Anything, for macros to read.
    meta: Option<Value>,
    #[serde(rename = "docs")]
    _docs: Inert,
    #[serde(rename = "access")]
    _access: Inert,
    #[serde(rename = "group")]
    _group: Inert,
    #[serde(rename = "deprecation_date")]
    _deprecation_date: Inert,
    #[serde(rename = "external")]
    _external: Inert,
    #[serde(rename = "time_spine")]
    _time_spine: Inert,
}

/// A column of a model, a seed or a source.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = shape::alias("data_tests", "tests"))]
pub struct Column {
    pub name: Spanned<String>,
    /// For readers.
    pub description: Option<String>,
    /// As in SQL. An enforced contract checks it.
    pub data_type: Option<String>,
    /// Whether the name keeps its letter case.
    #[serde(default)]
    pub quote: bool,
    /// Generic tests, such as `unique` and `not_null`.
    #[serde(default, alias = "tests")]
    pub data_tests: Vec<Spanned<Data>>,
    /// Of an enforced contract.
    #[serde(default)]
    pub constraints: Vec<Spanned<Constraint>>,
    #[serde(rename = "config")]
    _config: Inert,
    #[serde(rename = "meta")]
    _meta: Inert,
    #[serde(rename = "tags")]
    _tags: Inert,
    #[serde(rename = "granularity")]
    _granularity: Inert,
}

/// A rule that an enforced contract puts on the table.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Constraint {
    /// Such as `not_null`, `unique`, `primary_key`, `foreign_key` or `check`.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: Option<String>,
    /// The condition of a `check`.
    pub expression: Option<String>,
    #[serde(default)]
    pub columns: Vec<String>,
    /// The table that a `foreign_key` refers to.
    pub to: Option<String>,
    #[serde(default)]
    pub to_columns: Vec<String>,
    #[serde(rename = "warn_unenforced")]
    _warn_unenforced: Inert,
    #[serde(rename = "warn_unsupported")]
    _warn_unsupported: Inert,
}

impl SourceSpec {
    pub fn settings(&self) -> Map<String, Value> {
        settings(
            [&self.freshness, &self.loaded_at_field, &self.loaded_at_query, &self.tags, &self.meta],
            &self.config,
        )
    }
}

impl Entry {
    pub fn settings(&self) -> Map<String, Value> {
        settings(
            [&self.freshness, &self.loaded_at_field, &self.loaded_at_query, &self.tags, &self.meta],
            &self.config,
        )
    }
}

impl Column {
    pub fn sql(&self) -> String {
        if self.quote { crate::db::identifier(&self.name.value) } else { self.name.value.clone() }
    }

    pub fn stored_name(&self) -> String {
        Quoting::fold(&self.name.value, Some(self.quote))
    }
}

/// dbt takes these beside `config` as well as in it.
fn settings(beside: [&Option<Value>; 5], config: &Map<String, Value>) -> Map<String, Value> {
    let keys = ["freshness", "loaded_at_field", "loaded_at_query", "tags", "meta"];
    let beside =
        keys.into_iter().zip(beside).filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
    beside.chain(config.clone()).collect()
}

/// Tells `null`, which switches off what is inherited, from no key at all.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
