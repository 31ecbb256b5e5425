//! The long table that a report reads, and what is known of it before any value is fetched.

use indexmap::IndexSet;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::calendar::{DateRange, add_days};
use crate::db::Relation;
use crate::diagnostic::{Result, problem};
use crate::metrics::GroupingSet;
use crate::metrics::address::{Pattern, Slot};
use crate::project::report::{Block, Report, Summary, Variance};
use crate::store::Build;

pub struct Source {
    /// The name for messages.
    pub name: String,
    /// In the long shape.
    pub values: Relation,
    /// One row per series, with `grouping_set`, `address` and `label`.
    pub series: Relation,
    pub dimensions: Vec<String>,
    pub sets: Vec<GroupingSet>,
    pub keys: IndexSet<String>,
    pub range: DateRange,
    /// Whether the last day was not over when the table was built.
    pub partial: bool,
    pub filters: Vec<String>,
    /// Unknown for a plain table.
    pub built_at: Option<Timestamp>,
}

impl Source {
    pub fn of_build(table: &Relation, build: Build) -> Self {
        Self {
            name: table.plain(),
            values: build.long_view(),
            series: build.series_table(),
            dimensions: build.dimensions,
            sets: build.sets,
            keys: build.keys.into_iter().map(|key| key.name).collect(),
            range: build.range,
            partial: build.partial,
            filters: build.filters,
            built_at: Some(build.built_at),
        }
    }

    /// The day that is asked for or, by default, the last complete one.
    pub fn report_day(&self, as_of: Option<Date>) -> Result<Date> {
        let DateRange { first, last } = self.range;
        match as_of {
            Some(day) if self.range.contains(day) => Ok(day),
            Some(day) => Err(problem!("{} has no data for {day}", self.name)
                .help(format!("give --as-of a date from {}", self.range))),
            None if self.partial => Ok(add_days(last, -1).max(first)),
            None => Ok(last),
        }
    }

    pub fn check_keys(&self, block: &Block) -> Result<()> {
        block.check_keys(|key| {
            self.keys.get(key).map(drop).ok_or_else(|| {
                problem!("{} has no key `{key}`", self.name)
                    .help("build the table again with that key")
                    .suggest(key, &self.keys)
            })
        })
    }

    /// Fails unless the table has the block's keys and the grouping set of its address.
    pub fn locate(&self, block: &Block) -> Result<Pattern> {
        self.check_keys(block)?;
        let pattern = block.pattern(&self.dimensions)?;
        if !self.sets.contains(&pattern.set()) {
            let describe = |set: &GroupingSet| set.describe(&self.dimensions);
            return Err(problem!("{} has no series by `{}`", self.name, describe(&pattern.set()))
                .at(&block.address_place)
                .suggest(&describe(&pattern.set()), self.sets.iter().map(describe)));
        }
        Ok(pattern)
    }
}

/// The fewest series of these grouping sets that cover the same facts as a pattern.
pub fn coarsest(sets: &[GroupingSet], pattern: &Pattern) -> Pattern {
    let pinned = |slot: &usize| matches!(pattern.0[*slot], Slot::Members(_));
    let slots = 0..pattern.0.len();
    let fits = |set: &&GroupingSet| slots.clone().filter(pinned).all(|slot| set.keeps(slot));
    let set = sets.iter().filter(fits).max_by_key(|set| set.level()).copied().unwrap_or(pattern.set());
    let slot = |slot| match set.keeps(slot) {
        true if pinned(&slot) => pattern.0[slot].clone(),
        true => Slot::Any,
        false => Slot::RolledUp,
    };
    Pattern(slots.map(slot).collect())
}

/// The days that a report is about, none of them before the table begins.
#[derive(Clone, Copy)]
pub struct Days {
    /// Those that have a column; the last is the report's own day.
    pub shown: DateRange,
    pub trend: DateRange,
    /// All of these, and the two weeks that comparisons reach into.
    pub recent: DateRange,
}

impl Days {
    pub fn new(report: &Report, day: Date, table: DateRange) -> Self {
        let last =
            |days: u32| DateRange { first: add_days(day, 1 - days as i32).max(table.first), last: day };
        let (shown, trend) = (report.date_columns, 7 * report.trend_weeks);
        Self { shown: last(shown), trend: last(trend), recent: last(trend.max(shown + 7).max(14)) }
    }

    pub fn day(self) -> Date {
        self.shown.last
    }

    /// The shown days, a year earlier.
    pub fn year_before(self) -> DateRange {
        let step = Variance::Yoy.step();
        DateRange { first: step.apply(self.shown.first), last: step.apply(self.shown.last) }
    }
}

/// The comparisons that a block shows, in rows or in columns.
pub fn comparisons(report: &Report, block: &Block) -> IndexSet<Variance> {
    let columns = summaries(report, block).iter().filter_map(|summary| summary.variance());
    block.variances.iter().map(|(variance, _)| *variance).chain(columns).collect()
}

/// Charts have no columns.
pub fn summaries<'a>(report: &'a Report, block: &Block) -> &'a [Summary] {
    if block.chart.is_some() { &[] } else { &report.summaries }
}
