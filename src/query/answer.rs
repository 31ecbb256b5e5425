//! What a question gets back. These types are also the JSON of every interface.

use std::borrow::Cow;
use std::fmt;

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;

use crate::calendar::Period;
use crate::metrics::address::Member;

pub type Dimensions = IndexMap<String, Member>;

/// `None` is undefined.
pub type Metrics = IndexMap<String, Option<Number>>;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Answer {
    /// `daily`, `weekly`, `monthly`, `quarterly` or `yearly`.
    #[serde(serialize_with = "adjective")]
    #[schemars(with = "String")]
    pub granularity: Period,
    /// The first day that is covered: the one asked for, or else that of the first fact.
    #[schemars(with = "Option<String>")]
    pub date_range_start: Option<Date>,
    /// The last day that is covered.
    #[schemars(with = "Option<String>")]
    pub date_range_end: Option<Date>,
    /// A row for each period and group.
    pub results: Vec<ResultRow>,
    /// A row for each group, over the whole range.
    pub summary: Vec<SummaryRow>,
    /// The entities that have facts in which a required metric is NULL.
    pub error_rows: Vec<ErrorRow>,
    /// Whether any of the lists was cut. The trace's warnings say which.
    pub truncated: bool,
    pub trace: Trace,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ResultRow {
    /// The period's first day.
    #[schemars(with = "String")]
    pub period: Date,
    pub dimensions: Dimensions,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SummaryRow {
    pub dimensions: Dimensions,
    pub metrics: Metrics,
    /// The first day of each period of the range in which the group has no facts.
    #[schemars(with = "Vec<String>")]
    pub missing_periods: Vec<Date>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ErrorRow {
    /// The dimensions that were asked for, and the others that the registry maps to the table.
    pub entity: Dimensions,
    pub missing_metrics: Vec<String>,
    /// How many of the entity's facts lack the one that is missing most often.
    pub rows: i64,
    #[schemars(with = "String")]
    pub first_date: Date,
    #[schemars(with = "String")]
    pub last_date: Date,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Trace {
    /// The build that was read, if the answer comes from a cube.
    pub cube: Option<CubeRead>,
    pub tables_queried: Vec<String>,
    /// In the order in which they run.
    pub enrichers: Vec<String>,
    /// Empty for an asker who may see only some members.
    pub sql_queries: Vec<Statement>,
    /// How many rows of each table went into the answer.
    pub rows_scanned: IndexMap<String, i64>,
    pub aggregation_rules: IndexMap<String, String>,
    /// Empty for such an asker too.
    pub formulas_applied: IndexMap<String, String>,
    pub warnings: Vec<String>,
    /// Milliseconds spent on writing the SQL.
    pub planning_ms: f64,
    /// Milliseconds spent waiting for the database.
    pub sql_ms: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CubeRead {
    pub model: String,
    pub build: i64,
    #[schemars(with = "String")]
    pub built_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Statement {
    pub sql: String,
    /// The members that are bound to `$1`, `$2` and so on, each as a `text[]`.
    pub parameters: Vec<Vec<String>>,
}

/// The same groups over two ranges of days.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Comparison {
    pub results: Vec<ComparedRow>,
    /// Of both ranges.
    pub error_rows: Vec<ErrorRow>,
    pub truncated: bool,
    pub trace: Trace,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ComparedRow {
    pub dimensions: Dimensions,
    pub metrics: IndexMap<String, Change>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Change {
    pub current: Option<Number>,
    pub previous: Option<Number>,
    pub change: Option<Number>,
    /// In percent of the absolute previous value.
    pub change_pct: Option<Number>,
}

fn adjective<S: Serializer>(period: &Period, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(period.adjective())
}

/// An exact decimal. `serde_json::to_string` writes all of its digits; a `serde_json::Value` would not keep them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Number(pub BigDecimal);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.normalized().write_plain_string(f)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl JsonSchema for Number {
    fn schema_name() -> Cow<'static, str> {
        "Number".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "number" })
    }
}
