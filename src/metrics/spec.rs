//! The registry as it is written in YAML.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use serde::Deserialize;

use crate::calendar::Period;
use crate::diagnostic::SourceFile;
use crate::diagnostic::yaml::Spanned;

pub type Text = Spanned<String>;

/// The entries of every file, each with its file.
#[derive(Default)]
pub struct Specs {
    pub metrics: Vec<(Arc<SourceFile>, MetricSpec)>,
    pub dimensions: Vec<(Arc<SourceFile>, DimensionSpec)>,
    pub tables: Vec<(Arc<SourceFile>, TableSpec)>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricSpec {
    pub key: Text,
    pub display_name: Option<String>,
    pub description: Option<String>,
    pub sources: Option<Vec<SourceSpec>>,
    pub formula: Option<Text>,
    pub enricher: Option<Text>,
    pub metric_refs: Option<Spanned<Vec<Text>>>,
    pub aggregation_rule: Option<Text>,
    /// A condition on each fact.
    pub filter: Option<Text>,
    /// Of a balance: the columns that name what has one.
    pub entity: Option<Vec<String>>,
    /// Dimensions that the metric's tables lack.
    pub rolled_up: Option<Vec<Text>>,
    pub required: Option<bool>,
    pub handle_null: Option<HandleNull>,
    pub supported_granularities: Option<Vec<Period>>,
    pub format: Option<Text>,
    pub category: Option<String>,
    pub hierarchy_level: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HandleNull {
    pub replace: Text,
}

impl HandleNull {
    pub fn value(&self) -> Option<BigDecimal> {
        self.replace
            .value
            .parse()
            .ok()
            .filter(|value: &BigDecimal| value.fractional_digit_count().abs() < 100)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceSpec {
    pub alias: Option<String>,
    pub table: Text,
    pub column: Option<Text>,
    pub expr: Option<Text>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DimensionSpec {
    pub key: Text,
    pub display_name: Option<String>,
    pub description: Option<String>,
    pub table_column_map: Option<Vec<ColumnSpec>>,
    pub data_type: Option<Text>,
    pub classification_formula: Option<Text>,
    pub enricher: Option<Text>,
    pub category: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnSpec {
    pub table: String,
    pub column: Text,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableSpec {
    pub name: Text,
    pub date_column: Text,
    pub granularity: Option<Period>,
}
