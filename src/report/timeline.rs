//! The days or longer periods that a table has values for. Each goes by its first day, as in the long table.

use jiff::civil::Date;
use tokio_postgres::Client;

use crate::calendar::{Calendar, Cell, DateRange, Period, Step, add_days, days_between};
use crate::diagnostic::{Result, problem};
use crate::plan::CalendarQuery;
use crate::project::Stage;
use crate::store::Build;
use crate::templates::Templates;

pub struct Timeline {
    pub grain: Period,
    /// The days of data.
    pub range: DateRange,
    /// Whether the last period was not over when the table was built.
    pub partial: bool,
    /// The cube's own. `None` where the periods are days, and steps follow their dates.
    calendar: Option<Calendar>,
    has_calendar_table: bool,
    is_fiscal: bool,
}

impl Timeline {
    pub fn daily(range: DateRange, partial: bool) -> Self {
        Self {
            grain: Period::Day,
            range,
            partial,
            calendar: None,
            has_calendar_table: false,
            is_fiscal: false,
        }
    }

    pub async fn of_build(
        build: &Build,
        stage: &Stage,
        client: &Client,
        templates: &Templates,
    ) -> Result<Self> {
        let rules = &stage.cube.calendar;
        let mut timeline = Self {
            grain: rules.grain,
            has_calendar_table: rules.table.is_some(),
            is_fiscal: rules.fiscal_year_start != 1,
            ..Self::daily(build.range, build.partial)
        };
        if rules.grain != Period::Day || rules.table.is_some() {
            let nodes = stage.graph.reach(stage.keys.iter().map(|key| key.node));
            let query = CalendarQuery::new(&stage.cube, &stage.graph, &nodes);
            timeline.calendar = Some(query.fetch(client, build.range, templates).await?);
        }
        if build.granularity != rules.grain || timeline.dates(timeline.all()) != build.dates() {
            return Err(problem!("the calendar of `{}` has changed since it was built", stage.name).help(
                format!(
                    "run `cube run --select {}+`; for a pin, put the calendar back as it was",
                    stage.cube.name
                ),
            ));
        }
        Ok(timeline)
    }

    pub fn is_daily(&self) -> bool {
        self.grain == Period::Day
    }

    /// From the first period to the last.
    pub fn all(&self) -> DateRange {
        DateRange { first: self.period_of(self.range.first), last: self.period_of(self.range.last) }
    }

    /// The periods that begin on these days.
    pub fn dates(&self, within: DateRange) -> Vec<Date> {
        match &self.calendar {
            Some(calendar) => {
                calendar.cells.iter().map(|cell| cell.date).filter(|&date| within.contains(date)).collect()
            }
            None => within.dates().collect(),
        }
    }

    /// Those of them that are not partial.
    pub fn whole(&self, within: DateRange) -> Vec<Date> {
        self.dates(within).into_iter().filter(|&period| !self.is_partial(period)).collect()
    }

    /// Up to `count` periods that end with `last`.
    pub fn up_to(&self, last: Date, count: u32) -> DateRange {
        let first = match self.cells_to(last) {
            Some(cells) => cells[cells.len().saturating_sub(count as usize)].date,
            None => add_days(last, 1 - count as i32).max(self.range.first),
        };
        DateRange { first, last }
    }

    /// The period that holds a day, if the table has data in it.
    pub fn holding(&self, day: Date) -> Option<Date> {
        let DateRange { first, last } = self.all();
        // Only a calendar table knows how long its months are.
        let is_regular = !self.has_calendar_table || self.grain <= Period::Week;
        let is_in_last = is_regular && day < Step { count: 1, unit: self.grain }.apply(last);
        (day >= first && (day <= self.range.last || is_in_last)).then(|| self.period_of(day))
    }

    pub fn period_of(&self, day: Date) -> Date {
        self.cells_to(day).and_then(<[_]>::last).map_or(day, |cell| cell.date)
    }

    /// The days of data in a period.
    pub fn days_of(&self, period: Date) -> DateRange {
        let cell = self.cells_to(period).and_then(<[_]>::last);
        let last = cell.map_or(period, |cell| add_days(self.range.first, cell.last_day as i32));
        DateRange { first: period.max(self.range.first), last }
    }

    /// The day of data that the cube takes a step to.
    pub fn step(&self, day: Date, step: Step) -> Option<Date> {
        let reached = match &self.calendar {
            Some(calendar) => {
                let days = calendar.steps.get(&step.in_grain(self.grain).ok()?)?;
                let number = usize::try_from(days_between(self.range.first, day)).ok()?;
                add_days(self.range.first, *days.get(number)?)
            }
            None => step.apply(day),
        };
        self.range.contains(reached).then_some(reached)
    }

    /// Whether the dates alone say which two published values a step compares.
    pub fn follows_dates(&self, step: Step) -> bool {
        self.is_daily() && (!self.has_calendar_table || step.unit <= Period::Week)
    }

    /// Whether a day is in a first period that begins before the data does.
    pub fn begins_late(&self, day: Date) -> bool {
        self.period_of(day) < self.range.first
    }

    /// Whether it is a last period, longer than a day, that is not over.
    pub fn ends_early(&self, period: Date) -> bool {
        self.partial && !self.is_daily() && period == self.all().last
    }

    pub fn is_partial(&self, period: Date) -> bool {
        self.begins_late(period) || self.ends_early(period)
    }

    /// Such as `partial, to 5 Apr`, for a period that lacks some of its days.
    pub fn mark(&self, period: Date) -> Option<String> {
        let DateRange { first, last } = self.days_of(period);
        let [first, last] = [first, last].map(|day| day.strftime("%-d %b"));
        match (self.begins_late(period), self.ends_early(period)) {
            (true, true) => Some(format!("partial, {first} to {last}")),
            (true, false) => Some(format!("partial, from {first}")),
            (false, true) => Some(format!("partial, to {last}")),
            (false, false) => None,
        }
    }

    /// For a column.
    pub fn heading(&self, period: Date) -> String {
        let short = self.short_name(period, false);
        match self.grain {
            Period::Week => format!("Week of {short}"),
            Period::Month if self.is_unnamed() => format!("Month from {short}"),
            Period::Quarter if self.is_unnamed() => format!("Quarter from {short}"),
            Period::Year if self.is_unnamed() => format!("Year from {short}"),
            _ => short,
        }
    }

    /// What the heading leaves out.
    pub fn detail(&self, period: Date) -> String {
        let style = match self.grain {
            Period::Day => "%a",
            Period::Week => "%Y",
            _ => "",
        };
        self.mark(period).unwrap_or_else(|| period.strftime(style).to_string())
    }

    /// In full, for prose.
    pub fn name(&self, period: Date) -> String {
        match self.grain {
            Period::Day => period.strftime("%A, %-d %B %Y").to_string(),
            Period::Week => format!("{} {}", self.heading(period), period.year()),
            _ => self.heading(period),
        }
    }

    /// For an axis, which `is_long` if it spans more than a year.
    pub fn short_name(&self, period: Date, is_long: bool) -> String {
        let style = match self.grain {
            Period::Day | Period::Week if !is_long => "%-d %b",
            Period::Day | Period::Week => "%b %Y",
            _ if self.is_unnamed() => "%-d %b %Y",
            Period::Month => "%b %Y",
            Period::Quarter => return format!("Q{} {}", (period.month() + 2) / 3, period.year()),
            Period::Year => "%Y",
        };
        period.strftime(style).to_string()
    }

    /// Firms differ in what they call a fiscal period, so it goes by its first day.
    fn is_unnamed(&self) -> bool {
        self.has_calendar_table || self.is_fiscal && self.grain > Period::Month
    }

    fn cells_to(&self, day: Date) -> Option<&[Cell]> {
        let cells = &self.calendar.as_ref()?.cells;
        Some(&cells[..cells.partition_point(|cell| cell.date <= day)])
    }
}
