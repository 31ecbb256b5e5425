//! A sheet as data: CSV and JSON, and the flat lines that a spreadsheet shares with them.

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::cells::Number;
use super::sheet::{Row, Section, Sheet};
use super::timeline::Timeline;
use crate::calendar::DateRange;
use crate::project::report::{Summary, Variance};
use crate::tabular::csv_text;

/// A row of the report, or one of the variance rows under it.
pub struct Line<'a> {
    pub section: &'a Section<'a>,
    pub row: &'a Row,
    pub variance: Option<Variance>,
    pub values: &'a [Number],
}

impl Line<'_> {
    pub fn summary(&self, summary: Summary) -> Option<&BigDecimal> {
        self.row.summaries.get(&summary).filter(|_| self.variance.is_none())
    }
}

impl Sheet<'_> {
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let rows =
            self.sections.iter().flat_map(|section| section.rows.iter().map(move |row| (section, row)));
        rows.flat_map(|(section, row)| {
            let variances = row.variances.iter().map(|(variance, values)| (Some(*variance), values));
            let all = [(None, &row.values)].into_iter().chain(variances);
            all.map(move |(variance, values)| Line { section, row, variance, values })
        })
    }

    /// The summary columns that hold one number.
    pub fn numeric_summaries(&self) -> Vec<Summary> {
        self.report.summaries.iter().copied().filter(|&summary| summary != Summary::Trend).collect()
    }
}

fn percent_name(name: &str) -> String {
    format!("{name}_pct")
}

fn column_name(summary: Summary) -> String {
    if summary == Summary::Std { summary.name().to_owned() } else { percent_name(summary.name()) }
}

fn digits(value: &BigDecimal) -> String {
    value.normalized().to_plain_string()
}

pub fn csv(sheet: &Sheet) -> String {
    let summaries = sheet.numeric_summaries();
    let mut header =
        ["block", "label", "dim_key_grouping", "metric_key", "measure"].map(String::from).to_vec();
    header.extend(sheet.dates().into_iter().map(|date| {
        sheet.source.timeline.mark(date).map_or_else(|| date.to_string(), |mark| format!("{date} ({mark})"))
    }));
    header.extend(summaries.iter().copied().map(column_name));
    let record = |line: Line| {
        let block = line.section.block;
        let mut cells = vec![
            Some(line.section.heading()),
            Some(line.row.label.clone()),
            line.row.series.as_ref().map(|series| series.address.clone()),
            Some(block.key.clone()),
            Some(line.variance.map_or_else(|| "value".to_owned(), |variance| percent_name(variance.name()))),
        ];
        cells.extend(line.values.iter().map(|value| value.as_ref().map(digits)));
        cells.extend(summaries.iter().map(|&summary| line.summary(summary).map(digits)));
        cells
    };
    csv_text(&header, &sheet.lines().map(record).collect_vec())
}

/// A JSON number with every digit, which a float would lose.
struct Exact<'a>(&'a BigDecimal);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(digits(self.0)).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

#[derive(Serialize)]
struct Document<'a> {
    report: &'a str,
    title: &'a str,
    table: &'a str,
    granularity: &'static str,
    as_of: Date,
    data_through: Date,
    built_at: Option<Timestamp>,
    filters: &'a [String],
    warnings: &'a [String],
    dates: Vec<Date>,
    /// Those among the columns and the trends, each with its days of data.
    partial_periods: IndexMap<Date, DateRange>,
    blocks: Vec<BlockData<'a>>,
}

#[derive(Serialize)]
struct BlockData<'a> {
    title: &'a str,
    metric_key: &'a str,
    filters: &'a [String],
    rows: Vec<RowData<'a>>,
}

#[derive(Serialize)]
struct RowData<'a> {
    label: &'a str,
    dim_key_grouping: Option<&'a str>,
    dim_value: Option<&'a str>,
    values: Vec<Option<Exact<'a>>>,
    variances: IndexMap<String, Vec<Option<Exact<'a>>>>,
    summaries: IndexMap<String, Option<Exact<'a>>>,
    trend: IndexMap<Date, Option<Exact<'a>>>,
    trend_days: Option<usize>,
}

impl<'a> RowData<'a> {
    fn new(row: &'a Row, summaries: &[Summary], timeline: &Timeline) -> Self {
        let exact = |value: &'a Number| value.as_ref().map(Exact);
        let variances = row.variances.iter();
        Self {
            label: &row.label,
            dim_key_grouping: row.series.as_ref().map(|series| series.address.as_str()),
            dim_value: row.series.as_ref().map(|series| series.label.as_str()),
            values: row.values.iter().map(exact).collect(),
            variances: variances
                .map(|(of, values)| (percent_name(of.name()), values.iter().map(exact).collect()))
                .collect(),
            summaries: summaries
                .iter()
                .map(|&of| (column_name(of), row.summaries.get(&of).map(Exact)))
                .collect(),
            trend: row.trend.iter().map(|(day, value)| (*day, exact(value))).collect(),
            trend_days: row.trend_days(timeline),
        }
    }
}

pub fn json(sheet: &Sheet) -> String {
    let Sheet { report, source, days, warnings, .. } = sheet;
    let summaries = sheet.numeric_summaries();
    let timeline = &source.timeline;
    let partial = timeline.dates(days.recent).into_iter().filter(|&date| timeline.is_partial(date));
    let blocks = sheet.sections.iter().map(|Section { block, scope, rows, .. }| BlockData {
        title: &block.title,
        metric_key: &block.key,
        filters: scope,
        rows: rows
            .iter()
            .map(|row| RowData::new(row, if block.chart.is_none() { &summaries } else { &[] }, timeline))
            .collect(),
    });
    let document = Document {
        report: &report.name,
        title: &report.title,
        table: &source.name,
        granularity: timeline.grain.adjective(),
        as_of: days.day(),
        data_through: timeline.range.last,
        built_at: source.built_at,
        filters: &source.filters,
        warnings,
        dates: sheet.dates(),
        partial_periods: partial.map(|date| (date, timeline.days_of(date))).collect(),
        blocks: blocks.collect(),
    };
    serde_json::to_string_pretty(&document).expect("every key is text") + "\n"
}
