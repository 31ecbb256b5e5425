//! Steps and spans of time, and the calendar that turns them into day numbers.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, Result, problem};

/// The longest step or span, and the longest range of a cube.
pub const MAX_DAYS: u32 = 200 * 366;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

impl Period {
    const ALL: [Self; 5] = [Self::Day, Self::Week, Self::Month, Self::Quarter, Self::Year];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Quarter => "quarter",
            Self::Year => "year",
        }
    }

    /// The most days that one such period has.
    pub fn days(self) -> u32 {
        match self {
            Self::Day => 1,
            Self::Week => 7,
            Self::Month => 31,
            Self::Quarter => 92,
            Self::Year => 366,
        }
    }

    fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|period| period.name() == word.strip_suffix('s').unwrap_or(word))
    }
}

/// A move along the calendar, such as `-7 days`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Step {
    pub count: i32,
    pub unit: Period,
}

impl Step {
    /// The day that this step leads to. As in PostgreSQL, a day past a month's end becomes its last.
    pub fn apply(self, date: Date) -> Date {
        let span = jiff::Span::new();
        date.saturating_add(match self.unit {
            Period::Day => span.days(self.count),
            Period::Week => span.weeks(self.count),
            Period::Month => span.months(self.count),
            Period::Quarter => span.months(3 * self.count),
            Period::Year => span.years(self.count),
        })
    }
}

impl FromStr for Step {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let step = text.trim().split_once(' ').and_then(|(count, unit)| {
            Some(Self { count: count.parse().ok()?, unit: Period::parse(unit.trim())? })
        });
        step.filter(|step| step.count.unsigned_abs() <= MAX_DAYS / step.unit.days()).ok_or_else(|| {
            problem!("`{text}` is not a step in time").help(
                "write a count of days, weeks, months, quarters or years, such as '-7 days', up to 200 years",
            )
        })
    }
}

/// The days that a window covers, up to and including the current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Span {
    ToDate(Period),
    Days(u32),
}

impl FromStr for Span {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        match (Period::parse(text.trim()), text.parse()) {
            (Some(Period::Day), _) => Ok(Self::Days(1)),
            (Some(period), _) => Ok(Self::ToDate(period)),
            (_, Ok(Step { count: count @ 1.., unit: unit @ (Period::Day | Period::Week) })) => {
                Ok(Self::Days(count.unsigned_abs() * unit.days()))
            }
            _ => Err(problem!("`{text}` is not a window")
                .help("write a length, such as '10 days', or one of 'week', 'month', 'quarter' and 'year'")),
        }
    }
}

/// Consecutive days, both ends included. Days are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DateRange {
    pub first: Date,
    pub last: Date,
}

impl DateRange {
    pub fn len(self) -> usize {
        days_between(self.first, self.last) as usize + 1
    }

    pub fn dates(self) -> impl Iterator<Item = Date> {
        self.first.series(jiff::Span::new().days(1)).take(self.len())
    }

    pub fn contains(self, date: Date) -> bool {
        (self.first..=self.last).contains(&date)
    }
}

impl fmt::Display for DateRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.first, self.last)
    }
}

pub fn days_between(from: Date, to: Date) -> i32 {
    (from.duration_until(to).as_hours() / 24) as i32
}

pub fn add_days(date: Date, days: i32) -> Date {
    date.saturating_add(jiff::SignedDuration::from_hours(24 * i64::from(days)))
}

/// For each day of a range, the day that each step leads to and the day on which each period began.
///
/// `templates/sql/calendar.sql` works these out, so both engines read the same calendar.
#[derive(Default)]
pub struct Calendar {
    /// Negative, or past the end, when the day is outside the range.
    pub steps: HashMap<Step, Vec<i32>>,
    pub period_starts: HashMap<Period, Vec<i32>>,
}

impl Calendar {
    /// The first day of the window that ends on each day, cut off at the start of the range.
    pub fn window_start(&self, span: Span) -> impl Fn(usize) -> usize {
        let (starts, length) = match span {
            Span::ToDate(period) => (Some(&self.period_starts[&period]), 0),
            Span::Days(length) => (None, length as usize),
        };
        move |day| starts.map_or((day + 1).saturating_sub(length), |starts| starts[day].max(0) as usize)
    }
}
