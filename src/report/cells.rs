//! The numbers of one row. A cell is `None` where its value is undefined or has no history.

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use itertools::Itertools;
use jiff::civil::Date;

use super::fetch::History;
use super::measure::Measure;
use super::timeline::Timeline;
use crate::calendar::{DateRange, add_days};
use crate::expr::ROUNDED_SCALE;
use crate::project::report::Variance;

/// With fewer weeks than this, a trend is drawn day by day.
const FEWEST_WEEKS: usize = 4;

pub type Number = Option<BigDecimal>;

/// A value for each period or, in a weekly trend, for the seven days that end on it.
pub type Points = Vec<(Date, Number)>;

pub struct Cells<'a> {
    pub measure: &'a Measure<'a>,
    pub timeline: &'a Timeline,
    pub history: &'a History,
    /// Whether the history is a sum of series, in which only additive keys mean anything.
    pub is_sum: bool,
    /// The comparisons whose differences were fetched.
    pub published: &'a [Variance],
}

impl Cells<'_> {
    pub fn value(&self, date: Date) -> Number {
        self.exact(date).map(|value| if self.is_sum { self.as_published(value) } else { value })
    }

    /// The change since an earlier period, in percent of that period's absolute value.
    pub fn change(&self, variance: Variance, date: Date) -> Number {
        let (value, step, timeline) = (self.exact(date)?, variance.step(), self.timeline);
        let earlier_day = timeline.step(timeline.days_of(date).last, step);
        // The cube matches a partial last period with as many days, but not a partial first one.
        if earlier_day.is_some_and(|day| timeline.begins_late(day)) && !self.measure.is_closing() {
            return None;
        }
        let is_usable = self.published.contains(&variance) && (self.measure.is_additive() || !self.is_sum);
        // A difference of 0 has no row in a period without facts.
        let earlier = match self.history.get(&variance.key(self.measure.key()), date).filter(|_| is_usable) {
            Some(difference) => &value - difference,
            None if timeline.follows_dates(step) => self.exact(step.apply(date))?,
            None if is_usable && self.measure.is_known(earlier_day?) => value.clone(),
            None => return None,
        };
        percent(&(value - &earlier), &earlier.abs())
    }

    /// The seven days that end on `date` against the seven before, in percent.
    pub fn weekly_change(&self, date: Date) -> Number {
        let earlier = self.week(add_days(date, -7))?;
        percent(&(self.week(date)? - &earlier), &earlier.abs())
    }

    /// The sample deviation of the defined values of whole periods.
    pub fn deviation(&self, days: DateRange) -> Number {
        let values = self.timeline.whole(days).into_iter().filter_map(|date| self.value(date)).collect_vec();
        let count = values.len() as u64;
        let sum: BigDecimal = values.iter().sum();
        let squares: BigDecimal = values.iter().map(BigDecimal::square).sum();
        let pairs = Some(count * count.saturating_sub(1)).filter(|&pairs| pairs > 0)?;
        ((squares * count - sum.square()) / pairs).sqrt().map(rounded)
    }

    /// The percentage of a total.
    pub fn share(&self, total: Option<&BigDecimal>, date: Date) -> Number {
        let total = total.filter(|_| self.measure.is_additive() || self.measure.is_distinct_count())?;
        percent(&self.exact(date)?, total)
    }

    pub fn points(&self, days: DateRange) -> Points {
        self.timeline.dates(days).into_iter().map(|date| (date, self.value(date))).collect()
    }

    /// Whole weeks where the key allows, since the rhythm of weekdays would hide the trend.
    pub fn trend(&self, days: DateRange) -> Points {
        let weeks = days.len() / 7;
        if !self.timeline.is_daily() || weeks < FEWEST_WEEKS || !self.measure.spans_days() {
            return self.points(days);
        }
        let ends = (0..weeks).rev().map(|back| add_days(days.last, -7 * back as i32));
        ends.map(|end| (end, self.week(end).map(|value| self.as_published(value)))).collect()
    }

    fn exact(&self, date: Date) -> Number {
        if self.is_sum {
            self.measure.recomputed(self.history, DateRange { first: date, last: date })
        } else {
            self.measure.published(self.history, date)
        }
    }

    fn week(&self, last: Date) -> Number {
        let days = DateRange { first: add_days(last, -6), last };
        self.measure.spans_days().then(|| self.measure.recomputed(self.history, days))?
    }

    /// Rounds a recomputed ratio as the cube would have.
    fn as_published(&self, value: BigDecimal) -> BigDecimal {
        if self.measure.is_additive() { value } else { rounded(value) }
    }
}

fn percent(part: &BigDecimal, whole: &BigDecimal) -> Number {
    (!whole.is_zero()).then(|| rounded(part * 100 / whole))
}

fn rounded(value: BigDecimal) -> BigDecimal {
    value.with_scale_round(ROUNDED_SCALE.into(), RoundingMode::HalfUp)
}
