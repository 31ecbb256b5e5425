//! Questions as JSON. The comments on these types are what OpenAPI and MCP clients read.

use std::borrow::Cow;
use std::num::NonZeroUsize;

use indexmap::IndexMap;
use jiff::civil::Date;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, schema_for};
use serde::Deserialize;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};
use serde_json::{Map, Value};

use super::Ends;
use crate::calendar::Period;
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::metrics::address::Member;
use crate::query::{Members, Question, Source};

pub type Fields = Map<String, Value>;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct QueryRequest {
    /// Metric keys, each with or without suffixes: `revenue`, `revenue_ytd`.
    metrics: Vec<String>,
    /// What to split by. With none, there is one total for each period.
    dimensions: Option<Vec<String>>,
    /// The members to keep of each dimension, whether or not it is split by.
    filters: Option<IndexMap<String, Picked>>,
    /// By default monthly, or else the finest that the metrics allow.
    granularity: Option<Granularity>,
    /// The first day, as YYYY-MM-DD.
    date_range_start: Option<Day>,
    /// The last day, included.
    date_range_end: Option<Day>,
    /// Short for a filter on the dimension `seller_id`.
    seller_id: Option<Picked>,
    /// Short for a filter on the dimension `marketplace`.
    marketplace: Option<Picked>,
    /// `facts`, the default, is up to date and has every dimension. `cube` is faster, and as of its last build.
    source: Option<SourceName>,
    /// The cube stage to read. By default, the last one that can answer.
    cube: Option<String>,
    /// One of the metrics, to sort by. `-revenue` puts the largest first.
    order_by: Option<String>,
    /// The most rows to return.
    limit: Option<NonZeroUsize>,
}

/// Both ends of `date_range_start` to `date_range_end` must be given.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct CompareRequest {
    #[schemars(flatten)]
    query: QueryRequest,
    #[schemars(flatten)]
    against: Against,
}

#[derive(Deserialize, JsonSchema)]
struct Against {
    /// The first day to compare against. By default the range just before: as many whole months, or else days.
    against_start: Option<Day>,
    /// The last day to compare against, included.
    against_end: Option<Day>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum SourceName {
    Facts,
    Cube,
}

impl QueryRequest {
    pub fn read(fields: &Fields, scope: Members) -> Result<Question> {
        read::<Self>(fields)?.question(scope)
    }

    fn question(self, scope: Members) -> Result<Question> {
        let mut filters = self.filters.unwrap_or_default();
        for (name, picked) in [("seller_id", self.seller_id), ("marketplace", self.marketplace)] {
            if picked.and_then(|picked| filters.insert(name.to_owned(), picked)).is_some() {
                return Err(problem!("`{name}` is given both by itself and in `filters`").help("keep one"));
            }
        }
        let source = match (self.source, self.cube) {
            (None | Some(SourceName::Facts), None) => Source::Facts,
            (Some(SourceName::Facts), Some(_)) => {
                return Err(problem!("`cube` is given, but `source` is `facts`").help("leave one out"));
            }
            (_, cube) => Source::Cube(cube),
        };
        Ok(Question {
            metrics: self.metrics,
            dimensions: self.dimensions.unwrap_or_default(),
            filters: filters.into_iter().map(|(name, picked)| (name, picked.0)).collect(),
            granularity: self.granularity.map(|granularity| granularity.0),
            from: self.date_range_start.map(|day| day.0),
            to: self.date_range_end.map(|day| day.0),
            source,
            order_by: self.order_by,
            limit: self.limit.map(NonZeroUsize::get),
            scope,
        })
    }
}

impl CompareRequest {
    pub fn read(fields: &Fields, scope: Members) -> Result<(Question, Ends)> {
        refuse_unknown::<Self>(fields)?;
        let Self { query, against } = Self { query: take(fields)?, against: take(fields)? };
        let ends = (against.against_start.map(|day| day.0), against.against_end.map(|day| day.0));
        Ok((query.question(scope)?, ends))
    }
}

pub fn read<T: DeserializeOwned + JsonSchema>(fields: &Fields) -> Result<T> {
    refuse_unknown::<T>(fields)?;
    take(fields)
}

/// serde's own check offers no remedy, and cannot span the parts of a flattened type.
fn refuse_unknown<T: JsonSchema>(fields: &Fields) -> Result<()> {
    let schema = schema_for!(T);
    let known = schema.get("properties").and_then(Value::as_object).expect("requests have fields");
    fields.keys().find(|name| !known.contains_key(*name)).map_or(Ok(()), |name| {
        let listed = format!("choose from {}", quoted(known.keys()));
        Err(problem!("unknown field `{name}`").help(listed).suggest(name, known.keys()))
    })
}

fn take<T: DeserializeOwned>(fields: &Fields) -> Result<T> {
    serde_path_to_error::deserialize(fields).map_err(|error| match error.path().iter().next() {
        Some(_) => problem!("`{}`: {}", error.path(), error.inner()),
        None => problem!("{}", error.inner()),
    })
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("format" = "date"))]
pub struct Day(#[schemars(with = "String")] pub Date);

impl TryFrom<String> for Day {
    type Error = Diagnostic;

    /// jiff alone would take a time of day too, and drop it.
    fn try_from(text: String) -> Result<Self> {
        let date = text.parse().ok().filter(|date: &Date| date.year() > 0 && date.to_string() == text);
        date.map(Self).ok_or_else(|| problem!("`{text}` is not a date").help("write one like 2024-06-30"))
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("enum" = Period::ALL.map(Period::adjective)))]
pub struct Granularity(#[schemars(with = "String")] pub Period);

impl TryFrom<String> for Granularity {
    type Error = Diagnostic;

    fn try_from(text: String) -> Result<Self> {
        Period::deserialize(StrDeserializer::<de::value::Error>::new(&text)).map(Self).map_err(|_| {
            problem!("no granularity `{text}`").suggest(&text, Period::ALL.map(Period::adjective))
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, with = "OneOrList")]
struct Picked(Vec<Member>);

struct OneOrList;

impl JsonSchema for OneOrList {
    fn schema_name() -> Cow<'static, str> {
        "Members".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let one = json_schema!({ "type": ["string", "number", "boolean", "null"] });
        json_schema!({ "anyOf": [one, { "type": "array", "items": one, "minItems": 1 }] })
    }
}

impl TryFrom<Value> for Picked {
    type Error = Diagnostic;

    fn try_from(value: Value) -> Result<Self> {
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        if values.is_empty() {
            return Err(problem!("the list is empty").help("name a member, or leave the filter out"));
        }
        values.into_iter().map(member).collect::<Result<_>>().map(Self)
    }
}

fn member(value: Value) -> Result<Member> {
    Ok(Some(match value {
        Value::Null => return Ok(None),
        Value::String(text) if text.contains('\0') => {
            return Err(problem!("no member can hold a NUL character"));
        }
        Value::String(text) => text,
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => {
            match number.as_f64().filter(|_| number.is_f64()).map(|float| float.to_string()) {
                None => number.to_string(),
                // Parsing may have rounded it into somebody else's number.
                Some(text)
                    if text.trim_start_matches(['-', '0', '.']).replace('.', "").len()
                        > f64::DIGITS as usize =>
                {
                    return Err(problem!("this number has too many digits").help("write it as a string"));
                }
                Some(text) => text,
            }
        }
        Value::Array(_) | Value::Object(_) => {
            return Err(problem!("a member is a string, a number, a boolean or null")
                .help("give one or a list of them; there are no operators"));
        }
    }))
}
