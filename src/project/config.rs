//! A node's configuration, from its YAML entry and its `config()` calls.

use indexmap::IndexMap;
use jiff::civil::Date;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Materialization, Severity};
use crate::diagnostic::{Place, Result, problem};

/// Settings as they were written in one place.
pub struct Layer {
    pub values: Map<String, Value>,
    pub place: Place,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Config {
    pub materialized: Option<Materialization>,
    pub enabled: Option<bool>,
    pub alias: Option<String>,
    pub tags: Vec<String>,
    /// Of a seed.
    pub column_types: IndexMap<String, String>,
    /// Of a test.
    pub severity: Option<Severity>,
    /// Of a cube's first stage: its cube list and its range.
    pub dimensions: Option<String>,
    pub start: Option<Date>,
    pub through: Option<Date>,
}

const KEYS: [&str; 9] = [
    "materialized",
    "enabled",
    "alias",
    "tags",
    "column_types",
    "severity",
    "dimensions",
    "start",
    "through",
];

impl Config {
    /// Later layers win; tags add up.
    pub fn from_layers<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<Self> {
        let mut config = Self::default();
        for layer in layers {
            for (key, value) in &layer.values {
                config.set(key, value).map_err(|mistake| mistake.at(&layer.place.find(key)))?;
            }
        }
        Ok(config)
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match key {
            "materialized" => self.materialized = read(key, value)?,
            "enabled" => self.enabled = read(key, value)?,
            "alias" => self.alias = read(key, value)?,
            "tags" => self.tags.extend(read::<OneOrMany<String>>(key, value)?.into_vec()),
            "column_types" => self.column_types.extend(read::<IndexMap<_, _>>(key, value)?),
            "severity" => self.severity = read(key, value)?,
            "dimensions" => self.dimensions = read(key, value)?,
            "start" => self.start = read(key, value)?,
            "through" => self.through = read(key, value)?,
            _ => return Err(problem!("no setting `{key}`").suggest(key, KEYS)),
        }
        Ok(())
    }
}

fn read<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|error| problem!("`{key}` cannot be {value}").help(error.to_string()))
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected one value or a list of them")]
pub enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(one) => vec![one],
            Self::Many(many) => many,
        }
    }
}
