//! A report's rows and numbers, from which every format is written.

use std::collections::HashMap;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use jiff::civil::Date;

use super::cells::{Cells, Number, Points};
use super::fetch::{Fetcher, History, Series, Wanted};
use super::measure::{Measure, Surveyed};
use super::presence::Presence;
use super::source::{Days, Source, coarsest, comparisons, summaries};
use super::timeline::Timeline;
use crate::calendar::DateRange;
use crate::diagnostic::{Result, problem};
use crate::metrics::address::{Pattern, Slot, label};
use crate::metrics::{GroupingSet, NumberFormat};
use crate::project::report::{Block, Chart, Report, Summary, Variance};

pub struct Sheet<'a> {
    pub report: &'a Report,
    pub source: Source,
    pub days: Days,
    pub sections: Vec<Section<'a>>,
    /// What a reader must know before trusting the numbers.
    pub warnings: Vec<String>,
}

pub struct Section<'a> {
    pub block: &'a Block,
    /// Whether the rows are members under the block's title, rather than one row that bears it.
    pub is_list: bool,
    /// The members that the rows are confined to, such as `category: Audio`.
    pub scope: Vec<String>,
    pub format: NumberFormat,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub label: String,
    /// `None` for the row that sums what a limit left out.
    pub series: Option<Series>,
    /// One for each shown period.
    pub values: Vec<Number>,
    /// The percentages of each variance row, one for each shown period.
    pub variances: Vec<(Variance, Vec<Number>)>,
    /// The block's summary columns but for the trend.
    pub summaries: HashMap<Summary, BigDecimal>,
    pub trend: Points,
}

/// Works out the sections of one report.
pub struct Composer<'a, 'f> {
    pub report: &'a Report,
    pub fetcher: Fetcher<'f>,
    pub days: Days,
    /// Of a plain table.
    pub surveyed: &'f HashMap<String, Surveyed>,
}

impl<'a> Composer<'a, '_> {
    pub async fn sections(&self) -> Result<Vec<Section<'a>>> {
        let (source, blocks) = (self.fetcher.source, &self.report.blocks);
        let patterns: Vec<_> = blocks.iter().map(|block| source.locate(block)).try_collect()?;
        let shared = blocks.iter().filter(|block| summaries(self.report, block).contains(&Summary::Share));
        let shared = shared.unique_by(|block| &block.key).collect_vec();
        let mut totals = HashMap::new();
        for block in shared {
            totals.insert(&block.key, self.total(block).await?);
        }
        let mut sections = Vec::new();
        for (block, pattern) in blocks.iter().zip(&patterns) {
            let total = totals.get(&block.key).and_then(Option::as_ref);
            sections.push(self.section(block, pattern, total).await?);
        }
        Ok(sections)
    }

    fn measure<'m>(&'m self, block: &'m Block, set: GroupingSet) -> Measure<'m> {
        match &self.report.stage {
            Some(stage) => {
                Measure::of_stage(&block.key, Presence { stage, source: self.fetcher.source, set })
            }
            None => Measure::of_plain_table(&block.key, &self.surveyed[&block.key], block.additive),
        }
    }

    /// The grand total on the report's day or, where that is not published, the sum of series that make it up.
    async fn total(&self, block: &Block) -> Result<Number> {
        let (source, day, key) = (self.fetcher.source, self.days.day(), &block.key);
        let sets = self.surveyed.get(key).map_or(&source.sets, |surveyed| &surveyed.sets);
        let everything = coarsest(sets, &Pattern(vec![Slot::RolledUp; source.dimensions.len()]));
        if everything.0.contains(&Slot::Any) && !self.measure(block, everything.set()).is_additive() {
            return Ok(None);
        }
        let wanted = vec![(vec![key.to_owned()], DateRange { first: day, last: day })];
        Ok(self.fetcher.sum(&everything, &wanted).await?.get(key, day).cloned())
    }

    async fn section(
        &self,
        block: &'a Block,
        pattern: &Pattern,
        total: Option<&BigDecimal>,
    ) -> Result<Section<'a>> {
        let (fetcher, source) = (&self.fetcher, self.fetcher.source);
        let (measure, timeline) = (self.measure(block, pattern.set()), &source.timeline);
        let missing_is_zero = measure.is_known(timeline.days_of(self.days.day()).last);
        let pick = |live| fetcher.pick(block, pattern, self.days.shown, missing_is_zero, live);
        let (mut series, is_cut) = pick(None).await?;
        fetcher.check_found(block, pattern, &series).await?;
        let mut has_other = is_cut && block.show_other && block.label.is_none();
        let (wanted, published) = self.wanted(block, &measure, has_other);
        let mut histories = fetcher.histories(&series, &wanted).await?;
        // Telling which series are live reads them all, so it waits until one that is not has taken a place.
        if is_cut && pattern.0.contains(&Slot::Any) && histories.iter().any(History::is_empty) {
            let (live, is_cut) = pick(Some(&wanted)).await?;
            if !live.is_empty() {
                histories = fetcher.histories(&live, &wanted).await?;
                (series, has_other) = (live, has_other && is_cut);
            }
        }
        let any_rows = histories.iter().any(|history| !history.is_empty());
        if !any_rows && self.report.stage.is_none() {
            return Err(problem!(
                "{} has no `{}` at this address from {}",
                source.name,
                block.key,
                self.days.recent
            )
            .at(&block.address_place)
            .help("choose an address at which the table holds this key"));
        }
        let mut rest = None;
        if has_other {
            let sets = source.sets.iter().copied().filter(|&set| measure.has_same_sum_in(set)).collect_vec();
            let mut all = fetcher.sum(&coarsest(&sets, pattern), &wanted).await?;
            histories.iter().for_each(|shown| all.subtract(shown));
            rest = Some(all);
        }

        let is_open =
            |slot: &Slot| matches!(slot, Slot::Any) || matches!(slot, Slot::Members(list) if list.len() > 1);
        let open = pattern.0.iter().positions(is_open).collect_vec();
        let is_list = !open.is_empty() && block.label.is_none();
        let scope = pattern.set().kept(pattern.0.len()).filter_map(|slot| {
            let members = match &pattern.0[slot] {
                _ if !is_list => label(&series[0].member(slot)).to_owned(),
                Slot::Members(members) => members.iter().map(label).join(", "),
                Slot::Any | Slot::RolledUp => return None,
            };
            Some(format!("{}: {members}", source.dimensions[slot]))
        });
        let scope = scope.collect();

        let cells =
            |history, is_sum| Cells { measure: &measure, timeline, history, is_sum, published: &published };
        let mut rows = Vec::new();
        for (series, history) in series.into_iter().zip(&histories) {
            // A member that has yet to launch, or is long gone, would be a row of nothing but zeros.
            if history.is_empty() && any_rows && pattern.0.contains(&Slot::Any) {
                continue;
            }
            let name = match (is_list, block.show_title, series.label.as_str()) {
                (true, ..) => open.iter().map(|&slot| label(&series.member(slot)).to_owned()).join(" / "),
                (false, true, _) => block.title.clone(),
                (false, false, "") => "Total".to_owned(),
                (false, false, own) => own.to_owned(),
            };
            rows.push(self.row(block, name, Some(series), &cells(history, false), total));
        }
        if let Some(rest) = &rest {
            let name = if rows.iter().any(|row| row.label.eq_ignore_ascii_case("Other")) {
                "All the rest"
            } else {
                "Other"
            };
            rows.push(self.row(block, name.to_owned(), None, &cells(rest, true), total));
        }
        let format = block.format.clone().unwrap_or_else(|| fitting_format(&rows));
        Ok(Section { block, is_list, scope, format, rows })
    }

    /// What to fetch for a block, and the comparisons that the table has keys for.
    fn wanted(&self, block: &Block, measure: &Measure, has_other: bool) -> (Wanted, Vec<Variance>) {
        let Days { shown, recent, .. } = self.days;
        let compared = comparisons(self.report, block);
        let is_published = |variance: &Variance| self.fetcher.source.keys.contains(&variance.key(&block.key));
        let published = compared.iter().copied().filter(is_published).collect_vec();
        let keys =
            measure.ingredients().into_iter().chain([measure.key()]).unique().map(String::from).collect_vec();

        let mut wanted = vec![(keys.clone(), recent)];
        if !published.is_empty() {
            wanted.push((published.iter().map(|variance| variance.key(&block.key)).collect(), shown));
        }
        // A difference that is not published, or cannot be summed for "Other", comes from both days' values.
        let needs_values = |variance: Variance| {
            let has_difference = published.contains(&variance) && (measure.is_additive() || !has_other);
            let follows_dates = self.fetcher.source.timeline.follows_dates(variance.step());
            // An unchanged balance has no row of its difference.
            compared.contains(&variance) && follows_dates && (!has_difference || !measure.spans_days())
        };
        wanted.extend(self.days.earlier(needs_values).into_iter().map(|days| (keys.clone(), days)));
        (wanted, published)
    }

    fn row(
        &self,
        block: &Block,
        label: String,
        series: Option<Series>,
        cells: &Cells,
        total: Option<&BigDecimal>,
    ) -> Row {
        let (Days { shown, trend, .. }, day) = (self.days, self.days.day());
        let columns = summaries(self.report, block);
        let summary = |&summary: &Summary| {
            let value = match summary {
                Summary::Std => cells.deviation(trend),
                Summary::Wow => cells.weekly_change(day),
                Summary::Share => cells.share(total, day),
                _ => cells.change(summary.variance()?, day),
            };
            Some((summary, value?))
        };
        let shown = cells.timeline.dates(shown);
        let changes = |variance| shown.iter().map(|&date| cells.change(variance, date)).collect();
        Row {
            label,
            series,
            values: shown.iter().map(|&date| cells.value(date)).collect(),
            variances: block.variances.iter().map(|&(variance, _)| (variance, changes(variance))).collect(),
            summaries: columns.iter().filter_map(summary).collect(),
            trend: match block.chart {
                Some(Chart::Line) => cells.points(trend),
                Some(Chart::Card) => cells.trend(trend),
                _ if columns.contains(&Summary::Trend) => cells.trend(trend),
                _ => Points::new(),
            },
        }
    }
}

impl Sheet<'_> {
    /// The periods that have a column.
    pub fn dates(&self) -> Vec<Date> {
        self.source.timeline.dates(self.days.shown)
    }
}

impl Row {
    /// How many days each point of the trend covers. `None` if they are a coarser cube's periods.
    pub fn trend_days(&self, timeline: &Timeline) -> Option<usize> {
        timeline.is_daily().then(|| match self.trend[..] {
            [(first, _), (last, _), ..] => DateRange { first, last }.len() - 1,
            _ => 1,
        })
    }
}

impl Section<'_> {
    /// The title with the scope, for formats that have one cell for both.
    pub fn heading(&self) -> String {
        match &self.scope[..] {
            [] => self.block.title.clone(),
            scope => format!("{} ({})", self.block.title, scope.join("; ")),
        }
    }

    /// Says why, if the block shows no number at all.
    pub fn blank_warning(&self, days: Days, source: &Source) -> Option<String> {
        let is_blank = |row: &Row| match self.block.chart {
            None => row.values.iter().all(Option::is_none),
            Some(Chart::Line) => row.trend.iter().all(|(_, value)| value.is_none()),
            Some(Chart::Bar | Chart::Card) => matches!(row.values.last(), Some(None)),
        };
        let (timeline, day) = (&source.timeline, days.day());
        let when =
            if timeline.is_daily() { format!("on {day}") } else { format!("in {}", timeline.name(day)) };
        self.rows.iter().all(is_blank).then(|| {
            format!(
                "“{}” is blank: {} is undefined there {when}, or needs days before the first, {}.",
                self.heading(),
                self.block.key,
                timeline.range.first
            )
        })
    }

    /// How a summary column of this section is written.
    pub fn summary_format(&self, summary: Summary) -> NumberFormat {
        match summary {
            Summary::Trend | Summary::Std => NumberFormat { plus: false, ..self.format.clone() },
            Summary::Share => NumberFormat { plus: false, ..change_format() },
            _ => change_format(),
        }
    }
}

/// For a change that is in percent already.
pub fn change_format() -> NumberFormat {
    NumberFormat { plus: true, suffix: "%".to_owned(), ..NumberFormat::plain(1) }
}

/// For a key without a format: whole numbers stay whole, and small fractions stay visible.
fn fitting_format(rows: &[Row]) -> NumberFormat {
    let values = || rows.iter().flat_map(|row| &row.values).flatten();
    let are_small = values().all(|value| value.abs() < 1);
    NumberFormat::plain(match (values().all(BigDecimal::is_integer), are_small) {
        (true, _) => 0,
        (false, false) => 2,
        (false, true) => 4,
    })
}
