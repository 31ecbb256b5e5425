//! Keys in words.

use itertools::Itertools;

use super::registry::{KeyName, Metric};
use super::{NumberFormat, Operand, Registry};
use crate::diagnostic::{Diagnostic, Result};

/// A key as a reader sees it.
pub struct KeyDescription<'a> {
    pub title: String,
    pub format: Option<NumberFormat>,
    /// `None` if a stage gives it.
    pub formula: Option<String>,
    /// Under the suffixes.
    pub metric: &'a Metric,
}

impl Registry {
    pub fn describe(&self, key: &str) -> Result<KeyDescription<'_>> {
        let KeyName { metric, suffixes } = self.parse_key(key)?;
        let (mut title, mut format) = (metric.display_name.clone(), metric.format.clone());
        let (mut formula, mut base) = (self.formula(metric), metric.key.clone());
        for suffix in suffixes {
            let expansion = suffix.expand(&base, &self.templates)?;
            title = format!("{title}, {}", expansion.meaning.as_ref().unwrap_or(&suffix.name));
            if let Some(own) = expansion.format {
                format = Some(own.parse().map_err(|mistake: Diagnostic| mistake.at(&expansion.place))?);
            }
            let plain = expansion
                .formula
                .replace(&format!("\"{base}\""), "\0")
                .replace("cube_", "")
                .replace('\0', &base);
            formula = Some(plain.split_whitespace().join(" "));
            base = format!("{base}_{}", suffix.name);
        }
        Ok(KeyDescription { title, format, formula, metric })
    }

    fn formula(&self, metric: &Metric) -> Option<String> {
        let definition = &metric.definition;
        let rule = if definition.rule == "recalculate" { "sum" } else { definition.rule };
        let mut sources = definition.sources.iter().map(|source| {
            let part = self.part(source.part);
            let operand = match &part.operand {
                Operand::Rows => "*",
                Operand::Column(text) | Operand::Expression(text) => text,
            };
            let alias = source
                .alias
                .as_ref()
                .filter(|_| definition.formula.is_some())
                .map(|alias| format!("{alias} = "));
            let entity =
                (!part.entity.is_empty()).then(|| format!(" for each {}", part.entity.join(" and ")));
            let filter = part.filter.as_ref().map(|filter| format!(" where {filter}"));
            let [alias, entity, filter] = [alias, entity, filter].map(Option::unwrap_or_default);
            format!("{alias}{rule}({operand}) of {}{entity}{filter}", part.table)
        });
        match (&definition.formula, &definition.enricher, definition.sources.len()) {
            (_, Some((enricher, _)), _) => Some(format!("from the enricher {enricher}")),
            (Some((formula, _)), _, 0) => Some(formula.to_string()),
            (Some((formula, _)), ..) => Some(format!("{formula}, with {}", sources.join(", "))),
            (None, _, 0) => None,
            (None, ..) => Some(sources.join(" and ")),
        }
    }
}
