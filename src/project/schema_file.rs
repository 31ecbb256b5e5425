//! The YAML files beside models and seeds: metrics, sources, and what is said of each model.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::gate::GateSpec;
use super::slice::SliceSpec;
use crate::diagnostic::yaml::{Named, Spanned};
use crate::metrics::MetricSpec;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    pub metrics: Vec<MetricSpec>,
    pub sources: Vec<SourceSpec>,
    pub models: Vec<Entry>,
    pub seeds: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceSpec {
    pub name: String,
    pub schema: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(default)]
    pub tables: Vec<Entry>,
}

/// A model, a seed or a source's table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: Spanned<String>,
    /// A source's name in the database, if it differs.
    pub identifier: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(default)]
    pub config: Map<String, Value>,
    #[serde(default)]
    pub gates: Vec<Spanned<Named<GateSpec>>>,
    #[serde(default)]
    pub slices: Vec<SliceSpec>,
}
