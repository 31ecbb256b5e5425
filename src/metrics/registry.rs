//! The metric registry: the one definition of each key.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use sqlparser::ast::Expr;

use super::suffix::Suffix;
use super::{NumberFormat, Resolver};
use crate::db::check_name;
use crate::diagnostic::yaml::Spanned;
use crate::diagnostic::{Mistakes, Place, Result, SourceFile, problem};
use crate::expr::{CellColumn, PartId, parse_expression};
use crate::templates::Templates;

/// An entry under `metrics:`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricSpec {
    key: Spanned<String>,
    display_name: Option<String>,
    description: Option<String>,
    sources: Option<Vec<SourceSpec>>,
    formula: Option<Spanned<String>>,
    aggregation_rule: Option<Spanned<String>>,
    format: Option<Spanned<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceSpec {
    table: Spanned<String>,
    column: Option<Spanned<String>>,
    expr: Option<Spanned<String>>,
}

#[derive(Debug)]
pub struct Metric {
    pub key: String,
    pub display_name: String,
    pub description: Option<String>,
    pub format: Option<NumberFormat>,
    pub definition: Definition,
    pub place: Place,
}

#[derive(Debug)]
pub enum Definition {
    Aggregate(PartId),
    Formula(Box<Expr>, Place),
    /// Only declared: a stage gives the formula, as `… as key`.
    ByStage,
}

/// An aggregate of facts that can be rolled up further.
#[derive(Clone, Debug)]
pub struct Part {
    pub metric: String,
    pub table: String,
    pub rule: Rule,
    pub operand: Operand,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Sum,
    Count,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Rows,
    Column(String),
    Expression(String),
}

pub struct Registry {
    metrics: IndexMap<String, Metric>,
    parts: Vec<Part>,
    pub(super) templates: Arc<Templates>,
}

/// A key taken apart: `revenue_ytd_rank` is `revenue` under two suffixes.
pub struct KeyName<'a> {
    pub metric: &'a Metric,
    pub suffixes: Vec<Suffix>,
}

/// A key as a reader sees it.
pub struct KeyDescription {
    pub title: String,
    pub description: Option<String>,
    pub format: Option<NumberFormat>,
}

impl Registry {
    pub fn new(
        specs: Vec<(Arc<SourceFile>, MetricSpec)>,
        templates: Arc<Templates>,
    ) -> Result<Self, Mistakes> {
        let mut registry = Self { metrics: IndexMap::new(), parts: Vec::new(), templates };
        let mut mistakes = Mistakes::default();
        for (file, spec) in specs {
            mistakes.keep(registry.add(&file, spec));
        }
        mistakes.check()?;
        let mut resolver = Resolver::for_checking(&registry);
        for metric in registry.metrics.values() {
            mistakes.keep(resolver.key(&metric.key));
        }
        mistakes.check()?;
        Ok(registry)
    }

    fn add(&mut self, file: &Arc<SourceFile>, spec: MetricSpec) -> Result<()> {
        let (place, key) = (file.place(&spec.key), spec.key.value.clone());
        let is_word = key.chars().all(|c| c.is_alphanumeric() || c == '_')
            && key.starts_with(|c: char| !c.is_numeric());
        if !is_word || CellColumn::named(&key).is_some() {
            let help =
                "use letters, digits and `_`, starting with a letter, and not a column of the long table";
            return Err(problem!("`{key}` cannot be a key").at(&place).help(help));
        }
        if let Some(first) = self.metrics.get(&key) {
            return Err(problem!("`{key}` is defined twice")
                .at(&place)
                .note(format!("it is also at {}", first.place)));
        }
        let definition = self.define(file, &spec).map_err(|mistake| mistake.at(&place))?;
        let format = spec.format.as_ref().map(|format| file.parse(format)).transpose()?;
        let display_name = spec.display_name.unwrap_or_else(|| key.replace('_', " "));
        let metric = Metric {
            key: key.clone(),
            display_name,
            description: spec.description,
            format,
            definition,
            place,
        };
        self.metrics.insert(key, metric);
        Ok(())
    }

    fn define(&mut self, file: &Arc<SourceFile>, spec: &MetricSpec) -> Result<Definition> {
        const RULES: [&str; 3] = ["sum", "count", "recalculate"];
        let rule = spec.aggregation_rule.as_ref().map(|rule| (rule.value.to_lowercase(), file.place(rule)));
        if let Some((rule, place)) = rule.as_ref().filter(|(rule, _)| !RULES.contains(&rule.as_str())) {
            return Err(problem!("no aggregation rule `{rule}`").at(place).suggest(rule, RULES));
        }
        let rule = rule.as_ref().map(|(rule, _)| rule.as_str());
        match (spec.sources.as_deref().unwrap_or_default(), &spec.formula, rule) {
            ([], None, None | Some("recalculate")) => Ok(Definition::ByStage),
            ([], Some(formula), None | Some("recalculate")) => {
                let place = file.place(formula);
                let expr = parse_expression(&formula.value).map_err(|mistake| mistake.at(&place))?;
                Ok(Definition::Formula(expr.into(), place))
            }
            ([source], None, None | Some("sum" | "count")) => {
                let rule = if rule == Some("count") { Rule::Count } else { Rule::Sum };
                let (operand, at) = match (&source.column, &source.expr) {
                    (Some(column), None) => {
                        (check_name(&column.value).map(|()| Operand::Column(column.value.clone()))?, column)
                    }
                    (None, Some(expr)) => (Operand::Expression(expr.value.clone()), expr),
                    (None, None) if rule == Rule::Count => (Operand::Rows, &source.table),
                    _ => return Err(problem!("a source needs either a `column` or an `expr`")),
                };
                let (metric, table) = (spec.key.value.clone(), source.table.value.clone());
                self.parts.push(Part { metric, table, rule, operand, place: file.place(at) });
                Ok(Definition::Aggregate(PartId(self.parts.len() - 1)))
            }
            _ => Err(problem!("the definition of `{}` is unclear", spec.key.value).help(
                "give one source with the rule `sum` or `count`, or a `formula` with the rule `recalculate`",
            )),
        }
    }

    pub fn part(&self, id: PartId) -> &Part {
        &self.parts[id.0]
    }

    pub fn parse_key(&self, key: &str) -> Result<KeyName<'_>> {
        self.split(key).ok_or_else(|| {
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

    /// The longest suffix wins, so `_ytd_yoy` is one suffix if there is such a template.
    fn split(&self, key: &str) -> Option<KeyName<'_>> {
        if let Some(metric) = self.metrics.get(key) {
            return Some(KeyName { metric, suffixes: Vec::new() });
        }
        key.match_indices('_').find_map(|(at, _)| {
            let suffix = Suffix::find(&key[at + 1..], &self.templates)?;
            let mut name = self.split(&key[..at])?;
            name.suffixes.push(suffix);
            Some(name)
        })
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

    pub fn describe(&self, key: &str) -> Result<KeyDescription> {
        let KeyName { metric, suffixes } = self.parse_key(key)?;
        let (mut title, mut format) = (metric.display_name.clone(), metric.format.clone());
        for suffix in suffixes {
            let expansion = suffix.expand(key, &self.templates)?;
            title = format!("{title}, {}", expansion.meaning.unwrap_or(suffix.name));
            if let Some(own) = expansion.format {
                format = Some(
                    own.parse()
                        .map_err(|mistake: crate::diagnostic::Diagnostic| mistake.at(&expansion.place))?,
                );
            }
        }
        Ok(KeyDescription { title, description: metric.description.clone(), format })
    }
}
