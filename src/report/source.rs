//! The long table that a report reads, and what is known of it before any value is fetched.

use indexmap::IndexSet;
use jiff::Timestamp;
use jiff::civil::Date;

use super::timeline::Timeline;
use crate::calendar::{DateRange, add_days};
use crate::db::Relation;
use crate::diagnostic::{Result, problem};
use crate::metrics::GroupingSet;
use crate::metrics::address::{Pattern, Slot};
use crate::project::report::{Block, Report, Summary, Variance};
use crate::store::Build;

/// Fewer periods than this show no trend.
const FEWEST_PERIODS: u32 = 12;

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
    pub timeline: Timeline,
    /// The days of each of a cube's tables of facts.
    pub coverage: Vec<DateRange>,
    pub filters: Vec<String>,
    /// Unknown for a plain table.
    pub built_at: Option<Timestamp>,
}

impl Source {
    pub fn of_build(table: &Relation, build: Build, timeline: Timeline) -> Self {
        Self {
            name: table.plain(),
            values: build.long_view(),
            series: build.series_table(),
            dimensions: build.dimensions,
            sets: build.sets,
            keys: build.keys.into_iter().map(|key| key.name).collect(),
            timeline,
            coverage: build.coverage,
            filters: build.filters,
            built_at: Some(build.built_at),
        }
    }

    /// The period that holds the day asked for. By default the last period, or the last complete day.
    pub fn report_day(&self, as_of: Option<Date>) -> Result<Date> {
        let timeline = &self.timeline;
        let DateRange { first, last } = timeline.all();
        match as_of {
            Some(day) => timeline.holding(day).ok_or_else(|| {
                problem!("{} has no data for {day}", self.name)
                    .help(format!("give --as-of a date from {}", timeline.range))
            }),
            None if timeline.partial && timeline.is_daily() => Ok(add_days(last, -1).max(first)),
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

/// The days, or the first days of the periods, that a report is about. None is before the table begins.
#[derive(Clone, Copy)]
pub struct Days {
    /// Those that have a column; the last is the report's own day.
    pub shown: DateRange,
    pub trend: DateRange,
    /// All of these, and the two weeks that comparisons reach into.
    pub recent: DateRange,
}

impl Days {
    pub fn new(report: &Report, day: Date, timeline: &Timeline) -> Self {
        let last = |count| timeline.up_to(day, count);
        let (shown, weeks) = (report.date_columns, report.trend_weeks);
        let (trend, recent) = if timeline.is_daily() {
            (7 * weeks, (shown + 7).max(14))
        } else {
            let in_a_year = [365, 52, 12, 4, 1][timeline.grain as usize];
            ((weeks * in_a_year).div_ceil(52).max(FEWEST_PERIODS), shown)
        };
        Self { shown: last(shown), trend: last(trend), recent: last(trend.max(recent)) }
    }

    pub fn day(self) -> Date {
        self.shown.last
    }

    /// The days before `recent` that these comparisons lead to by their dates, each day once.
    pub fn earlier(self, is_wanted: impl Fn(Variance) -> bool) -> Vec<DateRange> {
        let (mut ranges, mut reached) = (Vec::new(), self.recent.first);
        for step in Variance::ALL.into_iter().filter(|&variance| is_wanted(variance)).map(Variance::step) {
            let (first, last) = (step.apply(self.shown.first), step.apply(self.shown.last));
            if first < reached {
                ranges.push(DateRange { first, last: last.min(add_days(reached, -1)) });
                reached = first;
            }
        }
        ranges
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
