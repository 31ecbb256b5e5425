//! What the command line, HTTP and MCP share on their way to and from a `Desk`.

mod holder;
pub mod listing;
pub mod members;
pub mod request;
pub mod sheet;

use std::sync::Arc;

pub use holder::Holder;
use jiff::ToSpan;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Serialize;

use crate::calendar::{DateRange, add_days};
use crate::diagnostic::{Result, problem};
use crate::query::{Comparison, Desk, Question, Refusal};

/// A comparison, with the two ranges that it is of.
#[derive(Serialize, JsonSchema)]
pub struct Compared {
    #[schemars(with = "String")]
    pub date_range_start: Date,
    #[schemars(with = "String")]
    pub date_range_end: Date,
    #[schemars(with = "String")]
    pub against_start: Date,
    #[schemars(with = "String")]
    pub against_end: Date,
    #[serde(flatten)]
    pub comparison: Comparison,
}

/// The first and the last day of a range, as far as they were given.
pub type Ends = (Option<Date>, Option<Date>);

pub async fn compare(desk: &Arc<Desk>, question: Question, against: Ends) -> Result<Compared, Refusal> {
    let current = range((question.from, question.to), "to compare").map_err(Refusal::Mistake)?;
    let previous = match against {
        (None, None) => just_before(current),
        ends => range(ends, "to compare against").map_err(Refusal::Mistake)?,
    };
    Ok(Compared {
        date_range_start: current.first,
        date_range_end: current.last,
        against_start: previous.first,
        against_end: previous.last,
        comparison: desk.compare(question, previous).await?,
    })
}

fn range(ends: Ends, purpose: &str) -> Result<DateRange> {
    match ends {
        (Some(first), Some(last)) if first <= last => Ok(DateRange { first, last }),
        (Some(first), Some(last)) => {
            Err(problem!("the range {purpose} starts on {first}, after its end, {last}"))
        }
        _ => Err(problem!("the range {purpose} needs both its first and its last day")),
    }
}

/// As many months if the range is of whole months, and otherwise as many days.
fn just_before(range: DateRange) -> DateRange {
    let DateRange { first, last } = range;
    let start = if first == first.first_of_month() && last == last.last_of_month() {
        let months = 12 * i32::from(last.year() - first.year()) + i32::from(last.month() - first.month()) + 1;
        first.saturating_sub(months.months())
    } else {
        add_days(first, -(range.len() as i32))
    };
    DateRange { first: start, last: add_days(first, -1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_months_are_compared_with_whole_months() {
        for (first, last, before) in [
            ("2024-03-01", "2024-03-31", "2024-02-01 to 2024-02-29"),
            ("2023-12-01", "2024-02-29", "2023-09-01 to 2023-11-30"),
            ("2024-03-01", "2024-03-30", "2024-01-31 to 2024-02-29"),
            ("2024-03-04", "2024-03-04", "2024-03-03 to 2024-03-03"),
        ] {
            let range = DateRange { first: first.parse().unwrap(), last: last.parse().unwrap() };
            assert_eq!(just_before(range).to_string(), before);
        }
    }
}
