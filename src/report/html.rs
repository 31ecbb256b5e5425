//! The page: a sheet's numbers as text and shapes, for `templates/report/page.html`.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use itertools::Itertools;
use jiff::Timestamp;
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use super::chart::{Bar, LineChart, Sparkline, bars};
use super::sheet::{Row, Section, Sheet, change_format};
use super::timeline::Timeline;
use crate::diagnostic::{Context, Result};
use crate::metrics::NumberFormat;
use crate::project::Project;
use crate::project::report::{Chart, Emphasis, Summary};

/// Neighbouring blocks that are laid out together.
#[derive(Serialize)]
struct Group<'a> {
    layout: Layout,
    sections: Vec<SectionView<'a>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Layout {
    Table,
    Cards,
    Charts,
}

#[derive(Serialize)]
struct SectionView<'a> {
    title: Option<&'a str>,
    is_list: bool,
    scope: &'a [String],
    emphasis: &'a Emphasis,
    chart: Option<Chart>,
    lines: Option<LineChart>,
    rows: Vec<RowView<'a>>,
}

#[derive(Serialize)]
struct RowView<'a> {
    label: &'a str,
    address: Option<&'a str>,
    is_other: bool,
    values: Vec<Figure>,
    variances: Vec<VarianceView>,
    summaries: Vec<Figure>,
    sparkline: Option<Sparkline>,
    bar: Option<Bar>,
}

#[derive(Serialize)]
struct VarianceView {
    abbreviation: &'static str,
    meaning: String,
    values: Vec<Figure>,
}

#[derive(Serialize)]
struct Figure {
    text: Option<String>,
    /// `good` or `bad`, for a change.
    tone: Option<&'static str>,
}

#[derive(Serialize)]
struct Heading {
    name: &'static str,
    title: String,
    detail: String,
}

pub fn page(sheet: &Sheet, project: &Project, (template, site): (&str, serde_json::Value)) -> Result<String> {
    let now = Timestamp::now().in_tz(&project.settings.timezone).context("cannot tell the time")?;
    let Sheet { report, source, days, .. } = sheet;
    let timeline = &source.timeline;
    let layout = |section: &&Section| match section.block.chart {
        None => Layout::Table,
        Some(Chart::Card) => Layout::Cards,
        Some(Chart::Line | Chart::Bar) => Layout::Charts,
    };
    let chunks = sheet.sections.iter().chunk_by(layout);
    let groups = chunks.into_iter().map(|(layout, sections)| Group {
        layout,
        sections: sections.map(|section| view(section, &report.summaries, timeline)).collect(),
    });
    let dates = sheet.dates().into_iter().map(|day| Heading {
        name: if day == days.day() { "latest" } else { "earlier" },
        title: timeline.heading(day),
        detail: timeline.detail(day),
    });
    let summaries = report.summaries.iter().map(|summary| {
        let (title, detail) = sheet.heading(*summary);
        Heading { name: summary.name(), title: title.to_owned(), detail }
    });
    let moment = |time: Timestamp| {
        time.to_zoned_datetime(now.time_zone().clone()).strftime("%-d %b %Y, %H:%M %Z").to_string()
    };
    let context = context! {
        site => Serde(&site),
        title => &report.title,
        folder => &report.folder,
        style => Serde(&report.style),
        table => &source.name,
        day => timeline.name(days.day()),
        period => timeline.grain.name(),
        mark => timeline.mark(days.day()),
        iso_day => days.day().to_string(),
        through => timeline.range.last.strftime("%-d %b %Y").to_string(),
        partial => timeline.partial && timeline.is_daily(),
        built => source.built_at.map(moment),
        rendered => moment(now.timestamp()),
        filters => Serde(&source.filters),
        warnings => Serde(&sheet.warnings),
        window => sheet.heading(Summary::Trend).1,
        dates => Serde(dates.collect_vec()),
        summaries => Serde(summaries.collect_vec()),
        groups => Serde(groups.collect_vec()),
    };
    project.templates.render(template, context)
}

fn view<'a>(section: &'a Section, columns: &[Summary], timeline: &Timeline) -> SectionView<'a> {
    let Section { block, format, rows, .. } = section;
    let latest = rows.iter().map(|row| row.values.last()?.as_ref()).collect_vec();
    let lines = rows.iter().map(|row| (row.label.as_str(), &row.trend[..])).collect_vec();
    SectionView {
        title: block.show_title.then_some(&block.title),
        is_list: section.is_list,
        scope: &section.scope,
        emphasis: &block.emphasis,
        chart: block.chart,
        lines: (block.chart == Some(Chart::Line)).then(|| LineChart::new(&lines, format, timeline)).flatten(),
        rows: rows
            .iter()
            .zip(bars(&latest))
            .map(|(row, bar)| row_view(section, row, columns, bar, timeline))
            .collect(),
    }
}

fn row_view<'a>(
    section: &Section,
    row: &'a Row,
    columns: &[Summary],
    bar: Option<Bar>,
    timeline: &Timeline,
) -> RowView<'a> {
    let plain = |value: Option<&BigDecimal>, format: &NumberFormat| Figure {
        text: value.map(|value| format.show(value)),
        tone: None,
    };
    let change = |value: Option<&BigDecimal>| {
        // A change that is shown as 0.0% is neither good nor bad.
        let moved = value.filter(|value| !value.with_scale_round(1, RoundingMode::HalfUp).is_zero());
        let tone = moved
            .map(|value| if value.is_negative() == section.block.lower_is_better { "good" } else { "bad" });
        Figure { tone, ..plain(value, &change_format()) }
    };
    let summary = |&summary: &Summary| match summary {
        Summary::Trend | Summary::Std | Summary::Share => {
            plain(row.summaries.get(&summary), &section.summary_format(summary))
        }
        _ => change(row.summaries.get(&summary)),
    };
    let variances = row.variances.iter().map(|(variance, values)| VarianceView {
        abbreviation: variance.abbreviation(timeline.grain),
        meaning: variance.meaning(timeline.grain),
        values: values.iter().map(|value| change(value.as_ref())).collect(),
    });
    RowView {
        label: &row.label,
        address: row.series.as_ref().map(|series| &*series.address),
        is_other: row.series.is_none(),
        values: row.values.iter().map(|value| plain(value.as_ref(), &section.format)).collect(),
        variances: variances.collect(),
        summaries: columns.iter().map(summary).collect(),
        sparkline: Sparkline::new(&row.trend, &section.format, timeline),
        bar,
    }
}
