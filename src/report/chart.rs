//! The geometry of sparklines, line charts and bars, which `templates/report/charts.html` draws.
//!
//! Positions are percentages. The plot stretches to any width while its labels, being HTML, keep their size.

use std::fmt::Write as _;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use itertools::Itertools;
use jiff::civil::Date;
use serde::Serialize;

use super::timeline::Timeline;
use crate::calendar::days_between;
use crate::metrics::NumberFormat;

/// Values by period, oldest first and evenly spaced; `None` leaves a gap.
type Points = [(Date, Option<BigDecimal>)];

/// About how many intervals an axis has.
const INTERVALS: usize = 4;

/// Maps values onto 0 to 100.
#[derive(Clone, Copy)]
struct Scale {
    low: f64,
    high: f64,
}

impl Scale {
    fn of<'a>(values: impl IntoIterator<Item = &'a BigDecimal>) -> Option<Self> {
        let (low, high) = values.into_iter().minmax().into_option()?;
        Some(Self { low: float(low), high: float(high) })
    }

    fn with_zero(self) -> Self {
        Self { low: self.low.min(0.0), high: self.high.max(0.0) }
    }

    fn position(self, value: f64) -> f64 {
        if self.high > self.low { tenths(100.0 * (value - self.low) / (self.high - self.low)) } else { 50.0 }
    }

    /// An SVG path through some of the points, in which one between two gaps is a dot.
    fn path(self, points: &Points, is_drawn: impl Fn(usize) -> bool) -> String {
        let (mut path, mut is_joined) = (String::new(), false);
        for (index, (_, value)) in points.iter().enumerate() {
            let value = value.as_ref().filter(|_| is_drawn(index));
            if let Some(value) = value {
                let (x, y) = (across(index, points.len()), tenths(100.0 - self.position(float(value))));
                _ = if is_joined { write!(path, "L{x} {y}") } else { write!(path, "M{x} {y}h0") };
            }
            is_joined = value.is_some();
        }
        path
    }

    /// The path through whole periods, and the one that joins partial periods to it.
    fn paths(self, points: &Points, timeline: &Timeline) -> (String, String) {
        let is_partial = |index: usize| points.get(index).is_some_and(|(date, _)| timeline.is_partial(*date));
        let is_near = |index: usize| (index.saturating_sub(1)..=index + 1).any(is_partial);
        (self.path(points, |index| !is_partial(index)), self.path(points, is_near))
    }
}

fn across(index: usize, points: usize) -> f64 {
    Scale { low: 0.0, high: points.saturating_sub(1) as f64 }.position(index as f64)
}

/// Values beyond any float are drawn as large as can be.
fn float(value: &BigDecimal) -> f64 {
    value.to_f64().unwrap_or_default().clamp(-1e300, 1e300)
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

fn defined(points: &Points) -> impl Iterator<Item = &BigDecimal> {
    points.iter().filter_map(|(_, value)| value.as_ref())
}

#[derive(Serialize)]
pub struct Sparkline {
    path: String,
    partial_path: String,
    /// Whether the line has no gap, so that the area under it can be shaded.
    is_whole: bool,
    /// The height of the last point, from the top.
    end: Option<f64>,
    description: String,
}

impl Sparkline {
    /// `None` unless there are two values to join.
    pub fn new(points: &Points, format: &NumberFormat, timeline: &Timeline) -> Option<Self> {
        let first = defined(points).next()?;
        let last = defined(points).skip(1).last()?;
        let scale = Scale::of(defined(points))?;
        let (path, partial_path) = scale.paths(points, timeline);
        Some(Self {
            is_whole: defined(points).count() == points.len() && partial_path.is_empty(),
            path,
            partial_path,
            end: points.last()?.1.as_ref().map(|value| tenths(100.0 - scale.position(float(value)))),
            description: format!("from {} to {}", format.show(first), format.show(last)),
        })
    }
}

#[derive(Serialize)]
pub struct LineChart {
    lines: Vec<Line>,
    levels: Vec<Tick>,
    days: Vec<Tick>,
}

#[derive(Serialize)]
struct Line {
    label: String,
    path: String,
    partial_path: String,
    latest: Option<String>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    text: String,
}

impl LineChart {
    /// Lines with a label each, all over the same days. `None` if there is no value to draw.
    pub fn new(lines: &[(&str, &Points)], format: &NumberFormat, timeline: &Timeline) -> Option<Self> {
        let mut scale = Scale::of(lines.iter().flat_map(|(_, points)| defined(points)))?;
        // An axis that starts just above zero only exaggerates.
        if scale.low == scale.high || scale.low.abs().min(scale.high.abs()) < scale.high - scale.low {
            scale = scale.with_zero();
        }
        let step = round_step((scale.high - scale.low) / INTERVALS as f64);
        let (bottom, top) = ((scale.low / float(&step)).floor(), (scale.high / float(&step)).ceil());
        let top = top.max(bottom + 1.0);
        let scale = Scale { low: bottom * float(&step), high: top * float(&step) };
        let level = |multiple: i64| {
            let value = &step * multiple;
            Tick { at: scale.position(float(&value)), text: short(&value, &step, format) }
        };
        let line = |(label, points): &(&str, &Points)| {
            let (path, partial_path) = scale.paths(points, timeline);
            let latest = points.last().and_then(|(_, value)| Some(format.show(value.as_ref()?)));
            Line { label: (*label).to_owned(), path, partial_path, latest }
        };
        Some(Self {
            lines: lines.iter().map(line).collect(),
            levels: (bottom as i64..=top as i64).map(level).collect(),
            days: day_ticks(lines[0].1, timeline),
        })
    }
}

/// The smallest of 1, 2, 5, 10, 20 and so on that is at least `rough`.
fn round_step(rough: f64) -> BigDecimal {
    let power = if rough > 0.0 { rough.log10().floor() as i64 } else { 0 };
    let steps = [1, 2, 5, 10].map(|digit| BigDecimal::new(digit.into(), -power));
    steps.into_iter().find_or_last(|step| float(step) >= rough).expect("there are steps")
}

/// A level of the axis, such as `$1.5M`, with the places that tell it from the next.
fn short(value: &BigDecimal, step: &BigDecimal, format: &NumberFormat) -> String {
    let units = [(12, "T"), (9, "B"), (6, "M"), (3, "k")]
        .map(|(power, unit)| (BigDecimal::new(1.into(), -power), unit));
    let fitting =
        units.into_iter().find(|(size, _)| !format.percent && value.abs() >= *size && step * 100 >= *size);
    let (size, unit) = fitting.unwrap_or((1.into(), ""));
    let format = NumberFormat {
        places: None,
        plus: false,
        suffix: format!("{unit}{}", format.suffix),
        ..format.clone()
    };
    format.show(&(value / size).with_precision_round(15.try_into().expect("not 0"), RoundingMode::HalfUp))
}

/// Evenly spaced periods, counted back from the last.
fn day_ticks(points: &Points, timeline: &Timeline) -> Vec<Tick> {
    let every = points.len().div_ceil(INTERVALS).max(1);
    let is_long = matches!(points, [(first, _), .., (last, _)] if days_between(*first, *last) >= 366);
    let ticks = points.iter().enumerate().rev().step_by(every).rev();
    ticks
        .map(|(index, (day, _))| Tick {
            at: across(index, points.len()),
            text: timeline.short_name(*day, is_long),
        })
        .collect()
}

#[derive(Serialize)]
pub struct Bar {
    start: f64,
    length: f64,
}

/// One bar for each value, all from a common zero.
pub fn bars(values: &[Option<&BigDecimal>]) -> Vec<Option<Bar>> {
    let scale = Scale::of(values.iter().copied().flatten()).map(Scale::with_zero);
    let bar = |value: Option<&BigDecimal>| {
        let (zero, end) = (scale?.position(0.0), scale?.position(float(value?)));
        Some(Bar { start: zero.min(end), length: tenths((end - zero).abs()) })
    };
    values.iter().copied().map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::{DateRange, add_days};

    fn daily() -> Timeline {
        Timeline::daily(DateRange { first: Date::MIN, last: Date::MAX }, false)
    }

    fn points(values: &[&str]) -> Vec<(Date, Option<BigDecimal>)> {
        let first = jiff::civil::date(2024, 2, 27);
        values.iter().zip(0..).map(|(value, day)| (add_days(first, day), value.parse().ok())).collect()
    }

    fn levels(values: &[&str], format: &str) -> Vec<String> {
        let chart = LineChart::new(&[("a", &points(values))], &format.parse().unwrap(), &daily()).unwrap();
        chart.levels.into_iter().map(|tick| tick.text).collect()
    }

    #[test]
    fn an_axis_has_round_levels_that_cover_the_values() {
        assert_eq!(levels(&["120000", "1730000"], "$"), ["$0", "$500k", "$1M", "$1.5M", "$2M"]);
        assert_eq!(levels(&["0.312", "0.347"], "%"), ["31%", "32%", "33%", "34%", "35%"]);
        assert_eq!(levels(&["-3", "4"], "int"), ["-4", "-2", "0", "2", "4"]);
        assert_eq!(levels(&["1000001", "1000003"], "int")[1], "1,000,001.5");
        assert_eq!(levels(&["0"], "int"), ["0", "1"]);
    }

    #[test]
    fn an_undefined_value_breaks_the_line() {
        let line =
            Sparkline::new(&points(&["0", "10", "", "5", ""]), &NumberFormat::plain(0), &daily()).unwrap();
        assert_eq!((line.path.as_str(), line.is_whole, line.end), ("M0 100h0L25 0M75 50h0", false, None));
        assert!(Sparkline::new(&points(&["", "1"]), &NumberFormat::plain(0), &daily()).is_none());
    }

    #[test]
    fn bars_grow_both_ways_from_zero() {
        let (gain, loss) = (BigDecimal::from(30), BigDecimal::from(-10));
        let drawn = bars(&[Some(&gain), None, Some(&loss)]);
        let drawn = drawn.iter().map(|bar| bar.as_ref().map(|bar| (bar.start, bar.length))).collect_vec();
        assert_eq!(drawn, [Some((25.0, 75.0)), None, Some((0.0, 25.0))]);
    }
}
