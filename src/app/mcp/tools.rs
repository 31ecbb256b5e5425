//! The four tools, and what an assistant is told about them.

use std::sync::Arc;

use rmcp::model::{self, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::envelope::{self, fitting};
use crate::app::ask::request::{self, CompareRequest, Fields, QueryRequest};
use crate::app::ask::sheet::Sheets;
use crate::app::ask::{self, listing};
use crate::query::{Desk, Members, Question, Refusal};

const USUAL_ROWS: usize = 200;
const MOST_ROWS: usize = 1000;
const LIST_BYTES: usize = 24_000;

const LIST_METRICS: &str = "Lists the metrics that can be asked for: key, meaning, formula, and the granularities and \
    cubes that have them. Also lists the suffixes, which make new keys from any metric: `revenue_ytd` is revenue in \
    the year to date. Call this before a query, and do not guess keys.";

const LIST_DIMENSIONS: &str = "Lists the dimensions that metrics can be split and filtered by. To see the members of \
    one, call query_metrics with it in `dimensions`.";

const QUERY_METRICS: &str = "Gives metrics for each period and each group of the dimensions. A key may end in \
    suffixes, which list_metrics explains: `_dod`, `_wow`, `_mom` and `_yoy` are differences from an earlier period, \
    `_wow_pct` and `_yoy_pct` the same in percent, `_mtd` and `_ytd` run to date, `_avg_7d` is a moving average, and \
    there are `_rank` and `_pct_of_total`. Suffixes that count days need daily granularity. Write dates as \
    YYYY-MM-DD, never as words; without them, all the facts are covered. `filters` match members exactly: \
    {\"region\": [\"East\", \"West\"]}.\n\
    The answer holds CSV tables, in which an empty cell is NULL or undefined. `results` has a row for each period \
    (its first day) and group. `summary` has a row for each group over the whole range, with ratios worked out \
    again, and the periods in which it has no facts. `error_rows` and `missing_metrics` name the entities that lack \
    a required value, which makes the numbers built on it incomplete. `trace` says how the answer was made.";

const COMPARE_PERIODS: &str = "Compares metrics over two ranges of days, for each group of the dimensions. \
    `date_range_start` and `date_range_end` are required. Without `against_start` and `against_end`, the other range \
    is the one just before: April against March, a week against the week before. Keys and filters are as in \
    query_metrics. `results` is a CSV table with a row for each group and metric: current, previous, change and \
    change_pct (in percent).";

#[derive(Clone, Copy)]
pub enum Tool {
    ListMetrics,
    ListDimensions,
    QueryMetrics,
    ComparePeriods,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct ListRequest {
    /// Keeps the entries that contain this text, in any case, as in their key, description or category.
    search: Option<String>,
    /// How many entries to skip, from the `next_offset` of a list that was cut.
    offset: Option<usize>,
}

impl Tool {
    pub const ALL: [Self; 4] =
        [Self::ListMetrics, Self::ListDimensions, Self::QueryMetrics, Self::ComparePeriods];

    pub fn name(self) -> &'static str {
        ["list_metrics", "list_dimensions", "query_metrics", "compare_periods"][self as usize]
    }

    pub fn definition(self) -> model::Tool {
        let tool = |description: String| model::Tool::new(self.name(), description, Fields::new());
        let bounded = |description: &str| {
            tool(format!(
                "{description}\n`limit` is {USUAL_ROWS} unless given, and at most {MOST_ROWS}. If `truncated` is true, \
                 rows are missing, and `cuts` says how to narrow the question."
            ))
        };
        let tool = match self {
            Self::ListMetrics => tool(LIST_METRICS.into()).with_input_schema::<ListRequest>(),
            Self::ListDimensions => tool(LIST_DIMENSIONS.into()).with_input_schema::<ListRequest>(),
            Self::QueryMetrics => bounded(QUERY_METRICS).with_input_schema::<QueryRequest>(),
            Self::ComparePeriods => bounded(COMPARE_PERIODS).with_input_schema::<CompareRequest>(),
        };
        tool.annotate(
            ToolAnnotations::new().read_only(true).destructive(false).idempotent(true).open_world(false),
        )
    }

    pub async fn call(self, desk: &Arc<Desk>, fields: &Fields, scope: Members) -> Result<Value, Refusal> {
        match self {
            Self::ListMetrics => {
                let list = listing::metrics(&desk.project, &scope).map_err(Refusal::Fault)?;
                let mut page = page("metrics", &list.metrics, fields)?;
                page["suffixes"] = json!(list.suffixes);
                Ok(page)
            }
            Self::ListDimensions => {
                page("dimensions", &listing::dimensions(&desk.project).dimensions, fields)
            }
            Self::QueryMetrics => {
                let question = limited(QueryRequest::read(fields, scope).map_err(Refusal::Mistake)?);
                let sheets = Sheets::exact(&question);
                Ok(envelope::answer(&desk.ask(question).await?, &sheets))
            }
            Self::ComparePeriods => {
                let (question, against) = CompareRequest::read(fields, scope).map_err(Refusal::Mistake)?;
                let sheets = Sheets::exact(&question);
                Ok(envelope::comparison(&ask::compare(desk, limited(question), against).await?, &sheets))
            }
        }
    }
}

fn limited(question: Question) -> Question {
    Question { limit: Some(question.limit.unwrap_or(USUAL_ROWS).min(MOST_ROWS)), ..question }
}

fn page(name: &str, entries: &[impl Serialize], fields: &Fields) -> Result<Value, Refusal> {
    let ListRequest { search, offset } = request::read(fields).map_err(Refusal::Mistake)?;
    let (search, offset) = (search.unwrap_or_default().to_lowercase(), offset.unwrap_or(0));
    let mut entries: Vec<Fields> =
        entries.iter().filter_map(|entry| json!(entry).as_object().cloned()).collect();
    entries.retain(|entry| {
        entry.values().filter_map(Value::as_str).any(|text| text.to_lowercase().contains(&search))
    });
    let total = entries.len();
    let rest = entries.into_iter().skip(offset).map(|entry| {
        let said = entry.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
        said.map(|(field, value)| (field, value.as_str().map(envelope::clip).map_or(value, Value::from)))
            .collect()
    });
    let rest: Vec<Value> = rest.collect();
    // At least one, or paging would never get past a long entry.
    let shown = fitting(rest.iter().map(|entry| entry.to_string().len()), LIST_BYTES).max(1).min(rest.len());
    let mut page = json!({ name: rest[..shown], "total": total, "truncated": shown < rest.len() });
    if shown < rest.len() {
        page["next_offset"] = (offset + shown).into();
        page["cuts"] = json!(["the list was cut; give a `search`, or go on with `next_offset` as `offset`"]);
    }
    Ok(page)
}
