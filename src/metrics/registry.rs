//! The metric registry: the one definition of each key.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use sqlparser::ast::visit_expressions;

use super::definition::Definition;
use super::dimension::{DimensionEntry, TableEntry};
use super::spec::{MetricSpec, Specs};
use super::suffix::Suffix;
use super::{NumberFormat, Part, Resolver};
use crate::calendar::Period;
use crate::diagnostic::{Mistakes, Place, Result, SourceFile, problem};
use crate::expr::{CellColumn, PartId, word};
use crate::templates::Templates;

const MAX_KEY_BYTES: usize = 255;
/// The ways to split a key can double with each.
const MAX_SUFFIXES: usize = 8;

#[derive(Debug)]
pub struct Metric {
    pub key: String,
    pub display_name: String,
    pub description: Option<String>,
    pub category: Option<String>,
    pub hierarchy_level: Option<String>,
    pub format: Option<NumberFormat>,
    /// `None` allows all.
    pub granularities: Option<Vec<Period>>,
    /// What stands for an undefined value.
    pub null_value: Option<BigDecimal>,
    pub definition: Definition,
    pub place: Place,
}

pub struct Registry {
    metrics: IndexMap<String, Metric>,
    /// The key of each metric that is one source under another name, if no other has that name.
    aliases: HashMap<String, Option<String>>,
    parts: Vec<Part>,
    pub dimensions: IndexMap<String, DimensionEntry>,
    pub tables: IndexMap<String, TableEntry>,
    pub(super) templates: Arc<Templates>,
}

/// A key taken apart: `revenue_ytd_rank` is `revenue` under two suffixes.
pub struct KeyName<'a> {
    pub metric: &'a Metric,
    pub suffixes: Vec<Suffix>,
}

fn twice(name: &str, place: &Place, first: &Place) -> crate::diagnostic::Diagnostic {
    problem!("`{name}` is defined twice").at(place).note(format!("it is also at {first}"))
}

impl Registry {
    pub fn new(specs: Specs, templates: Arc<Templates>) -> Result<Self, Mistakes> {
        let (metrics, aliases, parts, dimensions, tables) = Default::default();
        let (mut registry, mut mistakes) =
            (Self { metrics, aliases, parts, dimensions, tables, templates }, Mistakes::default());
        for (file, spec) in &specs.metrics {
            mistakes.keep(registry.add(file, spec));
        }
        for (file, spec) in specs.dimensions {
            let (key, place) = (spec.key.value.clone(), file.place(&spec.key));
            let first = mistakes
                .keep(DimensionEntry::read(spec, &file))
                .and_then(|entry| registry.dimensions.insert(key.clone(), entry));
            first.inspect(|first| mistakes.push(twice(&key, &place, &first.place)));
        }
        for (file, spec) in specs.tables {
            let place = file.place(&spec.name);
            let first = registry.tables.insert(spec.name.value.clone(), TableEntry::read(spec, &file));
            first.inspect(|first| mistakes.push(twice(&first.name, &place, &first.place)));
        }
        mistakes.check()?;
        let mut resolver = Resolver::for_checking(&registry);
        for (metric, (file, spec)) in registry.metrics.values().zip(&specs.metrics) {
            let Some(node) = mistakes.keep(resolver.key(&metric.key)) else { continue };
            mistakes.keep(registry.check_refs(metric, spec, file));
            let is_sum = metric.definition.rule == "sum" && spec.aggregation_rule.is_some();
            if let Some((formula, place)) =
                metric.definition.formula.as_ref().filter(|_| is_sum && !resolver.graph.is_linear(node))
            {
                let mistake =
                    problem!("the sum of `{formula}` over the facts is not that formula of their sums")
                        .at(place);
                mistakes.push(mistake.help(
                    "for the first, put it in a source's `expr`; for the second, use the rule `recalculate`",
                ));
            }
        }
        mistakes.check()?;
        Ok(registry)
    }

    fn add(&mut self, file: &Arc<SourceFile>, spec: &MetricSpec) -> Result<()> {
        let (place, key) = (file.place(&spec.key), spec.key.value.clone());
        let is_word = key.chars().all(|c| c.is_alphanumeric() || c == '_')
            && key.starts_with(|c: char| !c.is_numeric());
        if !is_word || CellColumn::named(&key).is_some() {
            let help =
                "use letters, digits and `_`, starting with a letter, and not a column of the long table";
            return Err(problem!("`{key}` cannot be a key").at(&place).help(help));
        }
        if let Some(first) = self.metrics.get(&key) {
            return Err(twice(&key, &place, &first.place));
        }
        let definition =
            Definition::read(spec, file, &mut self.parts).map_err(|mistake| mistake.at(&place))?;
        if let ([source], None) = (&definition.sources[..], &definition.formula)
            && let Some(alias) = &source.alias
        {
            self.aliases
                .entry(alias.clone())
                .and_modify(|shared| *shared = None)
                .or_insert(Some(key.clone()));
        }
        let metric = Metric {
            key: key.clone(),
            display_name: spec.display_name.clone().unwrap_or_else(|| key.replace('_', " ")),
            description: spec.description.clone(),
            category: spec.category.clone(),
            hierarchy_level: spec.hierarchy_level.clone(),
            format: spec.format.as_ref().map(|format| file.parse(format)).transpose()?,
            granularities: spec.supported_granularities.clone(),
            null_value: spec.handle_null.as_ref().and_then(|handle| handle.value()),
            definition,
            place,
        };
        self.metrics.insert(key, metric);
        Ok(())
    }

    /// The other keys that a metric's formula names.
    fn refs(&self, metric: &Metric) -> Vec<String> {
        let (definition, mut names) = (&metric.definition, Vec::new());
        let is_own = |name: &str| {
            name == metric.key
                || definition.sources.iter().any(|source| source.alias.as_deref() == Some(name))
        };
        if let Some((formula, _)) = &definition.formula {
            _ = visit_expressions(formula, |expr| {
                let name = word(expr).filter(|name| !is_own(name) && CellColumn::named(name).is_none());
                names.extend(name.map(|name| self.aliased(name).unwrap_or(name).to_owned()));
                ControlFlow::<()>::Continue(())
            });
        }
        names
    }

    /// The keys, and then all that they are made of.
    pub fn with_refs(&self, keys: &[String]) -> IndexSet<String> {
        let (mut used, mut next): (IndexSet<_>, _) = (keys.iter().cloned().collect(), 0);
        while let Some(name) = used.get_index(next).and_then(|name| self.split(name, MAX_SUFFIXES)) {
            used.extend([name.metric.key.clone()].into_iter().chain(self.refs(name.metric)));
            next += 1;
        }
        used
    }

    /// `metric_refs` must list what the formula names, and may list what those name in turn.
    fn check_refs(&self, metric: &Metric, spec: &MetricSpec, file: &Arc<SourceFile>) -> Result<()> {
        let Some(listed) = &spec.metric_refs else { return Ok(()) };
        let used = self.refs(metric);
        if let Some(missing) =
            used.iter().find(|&name| listed.value.iter().all(|listed| listed.value != *name))
        {
            return Err(problem!(
                "the formula of `{}` uses `{missing}`, which `metric_refs` lacks",
                metric.key
            )
            .at(&file.place(listed))
            .help("add it, or remove `metric_refs`: it is inferred"));
        }
        let used = self.with_refs(&used);
        listed.value.iter().try_for_each(|name| {
            self.parse_key(&name.value).map_err(|mistake| mistake.at(&file.place(name)))?;
            if used.contains(&name.value) || metric.definition.enricher.is_some() {
                return Ok(());
            }
            Err(problem!("`{}` does not use `{}`", metric.key, name.value)
                .at(&file.place(name))
                .help("remove it from `metric_refs`"))
        })
    }

    /// The key that a name in a formula stands for, if it is a source's alias.
    pub(super) fn aliased(&self, name: &str) -> Option<&str> {
        self.aliases.get(name).filter(|_| self.split(name, MAX_SUFFIXES).is_none())?.as_deref()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.metrics.keys().map(String::as_str)
    }

    /// The metrics that come from enrichers.
    pub fn bound_metrics(&self) -> impl Iterator<Item = &Metric> {
        self.metrics.values().filter(|metric| metric.definition.enricher.is_some())
    }

    pub fn part(&self, id: PartId) -> &Part {
        &self.parts[id.0]
    }

    pub fn parse_key(&self, key: &str) -> Result<KeyName<'_>> {
        if key.len() > MAX_KEY_BYTES {
            return Err(problem!("a key is longer than {MAX_KEY_BYTES} bytes").help("shorten it"));
        }
        self.split(key, MAX_SUFFIXES).ok_or_else(|| {
            let bases = std::iter::successors(Some(key), |key| self.peel(key).next().map(|(base, _)| base));
            if bases.skip(1).count() > MAX_SUFFIXES {
                return problem!("`{key}` has more than {MAX_SUFFIXES} suffixes")
                    .help("declare a part of it as a metric, with a `formula`");
            }
            let suffixes = Suffix::names(&self.templates, key);
            let suffixed = self
                .metrics
                .keys()
                .cartesian_product(&suffixes)
                .map(|(key, suffix)| format!("{key}_{suffix}"));
            problem!("no key `{key}` in the metric registry")
                .help("declare it under `metrics:` in a YAML file in models/")
                .suggest(key, self.metrics.keys().cloned().chain(suffixed))
        })
    }

    fn split(&self, key: &str, most_suffixes: usize) -> Option<KeyName<'_>> {
        if let Some(metric) = self.metrics.get(key) {
            return Some(KeyName { metric, suffixes: Vec::new() });
        }
        let left = most_suffixes.checked_sub(1)?;
        self.peel(key).find_map(|(base, suffix)| {
            let mut name = self.split(base, left)?;
            name.suffixes.push(suffix);
            Some(name)
        })
    }

    /// Each way to take a suffix off. The longest comes first, so `_ytd_yoy` is one if there is such a template.
    fn peel<'a>(&self, key: &'a str) -> impl Iterator<Item = (&'a str, Suffix)> {
        key.match_indices('_')
            .filter_map(|(at, _)| Some((&key[..at], Suffix::find(&key[at + 1..], &self.templates)?)))
    }

    /// The key that `suffix` makes of `key`.
    pub fn suffixed(&self, key: &str, suffix: &str) -> Result<String> {
        let suffix = suffix.trim_start_matches('_');
        if Suffix::find(suffix, &self.templates).is_none() {
            return Err(problem!("no suffix `{suffix}`")
                .help(format!("add it as templates/suffixes/{suffix}.sql"))
                .suggest(suffix, Suffix::names(&self.templates, suffix)));
        }
        self.parse_key(key)?;
        let suffixed = format!("{key}_{suffix}");
        match self.metrics.get(&suffixed) {
            Some(other) => Err(problem!("`{suffixed}` is a metric of its own, at {}", other.place)
                .help("rename that metric")),
            None => Ok(suffixed),
        }
    }
}
