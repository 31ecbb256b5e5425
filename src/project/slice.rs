//! Slices: one grouping set of a cube as a wide view, which BI tools can sum.

use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Stage;
use crate::db::check_name;
use crate::diagnostic::yaml::Spanned;
use crate::diagnostic::{Place, Result, SourceFile, problem};
use crate::metrics::address::{Pattern, Slot};
use crate::metrics::{GroupingSet, Registry};

/// An entry under a model's `slices:`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SliceSpec {
    /// The name of the view.
    pub name: Spanned<String>,
    /// The dimensions that it is split by.
    by: Vec<Spanned<String>>,
    /// Its other columns. By default, all of the cube's keys.
    #[serde(default)]
    keys: Vec<Spanned<String>>,
}

pub struct Slice {
    /// The model that it is a slice of.
    pub cube: String,
    by: Vec<(String, Place)>,
    keys: Vec<(String, Place)>,
}

impl Slice {
    pub(super) fn new(cube: &str, spec: &SliceSpec, file: &Arc<SourceFile>) -> Self {
        let placed = |names: &[Spanned<String>]| {
            names.iter().map(|name| (name.value.clone(), file.place(name))).collect()
        };
        Self { cube: cube.to_owned(), by: placed(&spec.by), keys: placed(&spec.keys) }
    }

    pub(super) fn check(&self, stage: Option<&Arc<Stage>>, registry: &Registry) -> Result<()> {
        let stage =
            stage.ok_or_else(|| problem!("only a cube has slices, and `{}` is not one", self.cube))?;
        stage.cube.list.check(self.set(&stage.cube.list.names())?)?;
        self.keys.iter().try_for_each(|(key, place)| {
            stage.key(key, registry).map(drop).map_err(|mistake| mistake.at(place))
        })?;
        Self::check_columns(
            &self.dimensions().collect_vec(),
            &self.keys(stage.keys.iter().map(|key| &*key.name)),
        )
    }

    pub fn check_columns(dimensions: &[&str], keys: &[&str]) -> Result<()> {
        let columns = [&["date"], dimensions, keys].concat();
        columns.iter().try_for_each(|column| check_name(column))?;
        match columns.iter().duplicates().next() {
            Some(name) => Err(problem!("this slice would have two columns named `{name}`")
                .help("leave one out, or rename it")),
            None => Ok(()),
        }
    }

    pub fn dimensions(&self) -> impl Iterator<Item = &str> {
        self.by.iter().map(|(name, _)| name.as_str())
    }

    /// Those that are listed, or else all of the cube's.
    pub fn keys<'a>(&'a self, all: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        if self.keys.is_empty() {
            all.collect()
        } else {
            self.keys.iter().map(|(key, _)| key.as_str()).collect()
        }
    }

    /// The grouping set, in a cube with these dimensions.
    pub fn set(&self, dimensions: &[String]) -> Result<GroupingSet> {
        for (name, place) in &self.by {
            Pattern::by_name([(name.as_str(), Slot::Any)], dimensions)
                .map_err(|mistake| mistake.at(place))?;
        }
        Ok(Pattern::by_name(self.dimensions().map(|name| (name, Slot::Any)), dimensions)?.set())
    }
}
