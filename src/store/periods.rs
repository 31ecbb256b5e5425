//! How a cube's dates are cut into the periods that are stored, compared and rewritten as a whole.

use std::ops::{Deref, Range};

use itertools::Itertools;
use jiff::civil::Date;

use super::block::DATES;
use crate::calendar::{DateRange, Period};

/// The positions of each period's dates.
pub struct Periods {
    positions: Vec<Range<usize>>,
    pub dates: Vec<Date>,
}

/// Counts quarters from the year 0.
pub fn quarter_of(date: Date) -> i32 {
    i32::from(date.year()) * 4 + i32::from(date.month() - 1) / 3
}

impl Periods {
    /// A quarter of days, a year of weeks, or four years of anything longer.
    pub fn new(dates: Vec<Date>, grain: Period) -> Self {
        let quarters = match grain {
            Period::Day => 1,
            Period::Week => 4,
            _ => 16,
        };
        let runs = dates.chunk_by(|&a, &b| quarter_of(a) / quarters == quarter_of(b) / quarters);
        // A calendar of the user's own may have any number of weeks in a year.
        let sizes = runs.flat_map(|run| run.chunks(DATES)).map(<[Date]>::len);
        let positions =
            sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end)).collect_vec();
        Self { positions, dates }
    }

    /// Facts are kept by quarter, whatever the cube's granularity.
    pub fn quarters(range: DateRange) -> Self {
        Self::new(range.dates().collect(), Period::Day)
    }

    pub fn range(&self, period: usize) -> DateRange {
        DateRange { first: self.dates[self[period].start], last: self.dates[self[period].end - 1] }
    }

    pub fn all(&self) -> DateRange {
        self.range(0).spanning(self.range(self.len() - 1))
    }

    /// The period that has the date at this position.
    pub fn holding(&self, position: usize) -> usize {
        self.partition_point(|period| period.end <= position)
    }
}

impl Deref for Periods {
    type Target = [Range<usize>];

    fn deref(&self) -> &Self::Target {
        &self.positions
    }
}
