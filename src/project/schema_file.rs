//! The YAML files beside models and seeds: metrics, sources, and what is said of each model.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::dbt::Quoting;
use super::gate::GateSpec;
use super::slice::SliceSpec;
use crate::diagnostic::Data;
use crate::diagnostic::yaml::{Named, Spanned};
use crate::metrics::spec::{DimensionSpec, MetricSpec, TableSpec};

/// Read, so that it is allowed, but it changes no table.
type Inert = Option<IgnoredAny>;
/// Read, so that it can be refused by name.
type Refused = Option<Spanned<IgnoredAny>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaFile {
    pub metrics: Vec<MetricSpec>,
    pub dimensions: Vec<DimensionSpec>,
    pub tables: Vec<TableSpec>,
    pub sources: Vec<SourceSpec>,
    pub models: Vec<Entry>,
    pub seeds: Vec<Entry>,
    /// What is said of the files in `tests/`.
    pub data_tests: Vec<Entry>,
    pub snapshots: Refused,
    pub unit_tests: Refused,
    pub semantic_models: Refused,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceSpec {
    pub name: Spanned<String>,
    pub schema: Option<String>,
    pub database: Option<String>,
    pub managed_by: Option<Manager>,
    #[serde(default)]
    pub quoting: Quoting,
    #[serde(default)]
    pub tables: Vec<Entry>,
    #[serde(default)]
    pub config: Map<String, Value>,
    #[serde(default, deserialize_with = "present")]
    freshness: Option<Value>,
    #[serde(default, deserialize_with = "present")]
    loaded_at_field: Option<Value>,
    loaded_at_query: Option<Value>,
    tags: Option<Value>,
    meta: Option<Value>,
    #[serde(rename = "description")]
    _description: Inert,
    #[serde(rename = "loader")]
    _loader: Inert,
}

/// A tool that drops a source's relations, and with them every view that reads one.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Dbt,
}

/// A model, a seed, a source's table or a test.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: Spanned<String>,
    /// A source's name in the database, if it differs.
    pub identifier: Option<String>,
    pub description: Option<String>,
    #[serde(default)]
    pub quoting: Quoting,
    #[serde(default)]
    config: Map<String, Value>,
    #[serde(default)]
    pub gates: Vec<Spanned<Named<GateSpec>>>,
    #[serde(default)]
    pub slices: Vec<SliceSpec>,
    #[serde(default)]
    pub columns: Vec<Column>,
    #[serde(default, alias = "tests")]
    pub data_tests: Vec<Spanned<Data>>,
    #[serde(default)]
    pub constraints: Vec<Spanned<Constraint>>,
    pub versions: Refused,
    pub latest_version: Refused,
    #[serde(default, deserialize_with = "present")]
    freshness: Option<Value>,
    #[serde(default, deserialize_with = "present")]
    loaded_at_field: Option<Value>,
    loaded_at_query: Option<Value>,
    tags: Option<Value>,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: Spanned<String>,
    pub description: Option<String>,
    pub data_type: Option<String>,
    #[serde(default)]
    pub quote: bool,
    #[serde(default, alias = "tests")]
    pub data_tests: Vec<Spanned<Data>>,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constraint {
    #[serde(rename = "type")]
    pub kind: String,
    pub name: Option<String>,
    pub expression: Option<String>,
    #[serde(default)]
    pub columns: Vec<String>,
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
