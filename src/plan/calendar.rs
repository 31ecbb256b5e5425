//! The calendar that a set of formulas needs.

use itertools::Itertools;
use serde_json::json;
use tokio_postgres::Client;

use crate::calendar::{Calendar, DateRange, Period, Span, Step};
use crate::diagnostic::Result;
use crate::expr::{Graph, Node, NodeId};
use crate::templates::Templates;

pub struct CalendarQuery {
    steps: Vec<Step>,
    periods: Vec<Period>,
}

pub(super) fn step_column(step: Step) -> String {
    let direction = if step.count < 0 { "back" } else { "ahead" };
    format!("{direction}_{}_{}", step.count.unsigned_abs(), step.unit.name())
}

pub(super) fn fixed_bounds(range: DateRange) -> String {
    format!("select date '{}', date '{}'", range.first, range.last)
}

impl CalendarQuery {
    pub fn new(graph: &Graph, nodes: &[NodeId]) -> Self {
        let (mut steps, mut periods) = (Vec::new(), Vec::new());
        for &id in nodes {
            match graph[id] {
                Node::Shift { by, .. } if !steps.contains(&by) => steps.push(by),
                Node::Window { span: Span::ToDate(period), .. } if !periods.contains(&period) => {
                    periods.push(period)
                }
                _ => {}
            }
        }
        Self { steps, periods }
    }

    /// `bounds` selects the first and the last date.
    pub(super) fn sql(&self, bounds: &str, templates: &Templates) -> Result<String> {
        let steps = self.steps.iter().map(|&step| {
            let interval = match step.unit {
                Period::Quarter => format!("{} month", 3 * step.count),
                unit => format!("{} {}", step.count, unit.name()),
            };
            json!({ "interval": interval, "column": step_column(step) })
        });
        let context = json!({ "bounds": bounds, "steps": steps.collect_vec(), "periods": self.periods });
        templates.render("sql/calendar.sql", context)
    }

    pub async fn fetch(&self, client: &Client, range: DateRange, templates: &Templates) -> Result<Calendar> {
        let rows = client.query_typed(&self.sql(&fixed_bounds(range), templates)?, &[]).await?;
        let mut columns = (1..).map(|column: usize| rows.iter().map(|row| row.get(column)).collect());
        Ok(Calendar {
            steps: self.steps.iter().copied().zip(&mut columns).collect(),
            period_starts: self.periods.iter().copied().zip(&mut columns).collect(),
        })
    }
}
