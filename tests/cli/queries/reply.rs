//! Asks a question, and reads the answer with every digit of its numbers.

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::harness::Project;

type Members = IndexMap<String, Option<String>>;

#[derive(Deserialize)]
pub struct Reply {
    pub results: Vec<Row>,
    pub summary: Vec<Row>,
    error_rows: Vec<ErrorRow>,
    pub trace: Value,
}

#[derive(Deserialize)]
pub struct Row {
    pub period: Option<String>,
    pub dimensions: Members,
    pub metrics: IndexMap<String, Box<RawValue>>,
    #[serde(default)]
    pub missing_periods: Vec<String>,
}

#[derive(Deserialize)]
struct ErrorRow {
    entity: Members,
    missing_metrics: Vec<String>,
    rows: i64,
    first_date: String,
    last_date: String,
}

/// `question` is the list of metrics, and then any other options.
#[track_caller]
pub fn ask(project: &Project, question: &str) -> Reply {
    // A failing test then shows what it asked last.
    println!("cube query --metrics {question}");
    serde_json::from_str(&project.ok(&format!("query --format json --metrics {question}")).stdout).unwrap()
}

/// Also asks the published cube, which must agree.
#[track_caller]
pub fn ask_both(project: &Project, question: &str) -> Reply {
    let (facts, cube) = (ask(project, question), ask(project, &format!("{question} --from-cube")));
    assert!(facts.trace["cube"].is_null() && cube.trace["cube"].is_object());
    assert_eq!(cube.rows(), facts.rows(), "the cube's results, then the facts'");
    assert_eq!(cube.totals(), facts.totals(), "the cube's summary, then the facts'");
    assert_eq!(cube.gaps(), facts.gaps(), "the cube's missing periods, then the facts'");
    facts
}

/// As it is written in SQL, if it could be taken for NULL or overlooked.
pub fn shown(member: Option<&str>) -> &str {
    member.map_or("null", |text| if text.is_empty() { "''" } else { text })
}

impl Row {
    pub fn number(&self, key: &str) -> Option<BigDecimal> {
        self.metrics[key].get().parse().ok()
    }

    fn members(&self) -> impl Iterator<Item = &str> {
        self.dimensions.values().map(|member| shown(member.as_deref()))
    }

    fn text(&self) -> String {
        let values = self.metrics.values().map(|value| value.get());
        self.period.as_deref().into_iter().chain(self.members()).chain(values).join(" ")
    }
}

impl Reply {
    /// Each of the results as its period, members and values, sorted.
    pub fn rows(&self) -> Vec<String> {
        self.results.iter().map(Row::text).sorted().collect()
    }

    /// Each row of the summary as its members and values, sorted.
    pub fn totals(&self) -> Vec<String> {
        self.summary.iter().map(Row::text).sorted().collect()
    }

    /// Each row of the summary as its members and missing periods, sorted.
    pub fn gaps(&self) -> Vec<String> {
        let text = |row: &Row| row.members().chain(row.missing_periods.iter().map(String::as_str)).join(" ");
        self.summary.iter().map(text).sorted().collect()
    }

    /// Each as `item=A lacks cost in 2 from 2024-01-01 to 2024-01-03`, sorted.
    pub fn errors(&self) -> Vec<String> {
        let text = |ErrorRow { entity, missing_metrics, rows, first_date, last_date }: &ErrorRow| {
            let named = entity.iter().map(|(key, member)| format!("{key}={}", shown(member.as_deref())));
            let (entity, lacked) = (named.sorted().join(" "), missing_metrics.join(","));
            format!("{entity} lacks {lacked} in {rows} from {first_date} to {last_date}")
        };
        self.error_rows.iter().map(text).sorted().collect()
    }

    /// Over all the results.
    pub fn sum(&self, key: &str) -> BigDecimal {
        self.results.iter().filter_map(|row| row.number(key)).sum()
    }
}
