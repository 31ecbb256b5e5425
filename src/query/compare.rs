//! Sets the summaries of two ranges side by side.

use std::cmp::Reverse;
use std::collections::HashMap;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use itertools::Itertools;

use super::read::Reading;
use super::{
    Answer, Change, ComparedRow, Comparison, Dimensions, Metrics, Number, Question, Trace, cut, gaps,
};
use crate::expr::ROUNDED_SCALE;

pub fn compare(current: Reading, previous: Reading, question: &Question) -> Comparison {
    let members = |dimensions: &Dimensions| dimensions.values().cloned().collect_vec();
    let [now, before] = [&current, &previous].map(|reading| -> HashMap<_, &Metrics> {
        reading.answer.summary.iter().map(|row| (members(&row.dimensions), &row.metrics)).collect()
    });
    let groups = now.keys().chain(before.keys()).unique();
    let groups =
        groups.sorted_by_key(|group| group.iter().map(|member| (member.is_none(), member)).collect_vec());
    let row = |group: &Vec<_>| {
        let now = now.get(group).copied().unwrap_or(&current.blank);
        let before = before.get(group).copied().unwrap_or(&previous.blank);
        ComparedRow {
            dimensions: question.dimensions.iter().cloned().zip(group.iter().cloned()).collect(),
            metrics: now.iter().map(|(key, value)| (key.clone(), change(value, &before[key]))).collect(),
        }
    };
    let mut results = groups.map(row).collect_vec();
    if let Some(key) = question.sorted_by() {
        let value = |row: &ComparedRow| row.metrics[key].current.clone();
        match question.order_by.as_deref() == Some(key) {
            true => results.sort_by_cached_key(|row| (value(row).is_none(), value(row))),
            false => results.sort_by_cached_key(|row| Reverse(value(row))),
        }
    }
    let [current, previous] = [current.answer, previous.answer].map(noting_empty_periods);
    let mut trace = both(current.trace, previous.trace);
    let truncated = cut(&mut results, question.limit, "results", &mut trace);
    let error_rows = gaps::merged(current.error_rows.into_iter().chain(previous.error_rows));
    Comparison { results, error_rows, truncated: truncated || current.truncated || previous.truncated, trace }
}

/// A comparison has no `missing_periods` to show that a range is only partly filled.
fn noting_empty_periods(mut answer: Answer) -> Answer {
    let missing = answer.summary.iter().flat_map(|row| &row.missing_periods).counts();
    let empty =
        missing.into_iter().filter(|(_, groups)| *groups == answer.summary.len()).map(|(period, _)| period);
    if let Some(first) = empty.min() {
        answer.trace.warnings.push(format!("the {} from {first} has no facts", answer.granularity.name()));
    }
    answer
}

fn change(current: &Option<Number>, previous: &Option<Number>) -> Change {
    let both = current.as_ref().zip(previous.as_ref());
    let percent = both.filter(|(_, before)| !before.0.is_zero()).map(|(now, before)| {
        ((&now.0 - &before.0) * BigDecimal::from(100) / before.0.abs())
            .with_scale_round(ROUNDED_SCALE.into(), RoundingMode::HalfUp)
    });
    Change {
        current: current.clone(),
        previous: previous.clone(),
        change: both.map(|(now, before)| Number(&now.0 - &before.0)),
        change_pct: percent.map(Number),
    }
}

fn both(mut trace: Trace, previous: Trace) -> Trace {
    let own = previous.warnings.iter().filter(|warning| !trace.warnings.contains(warning));
    let own = own.map(|warning| format!("in the previous range, {warning}")).collect_vec();
    trace.warnings.extend(own);
    trace.sql_queries.extend(previous.sql_queries);
    previous
        .rows_scanned
        .into_iter()
        .for_each(|(table, rows)| *trace.rows_scanned.entry(table).or_default() += rows);
    Trace {
        planning_ms: trace.planning_ms + previous.planning_ms,
        sql_ms: trace.sql_ms + previous.sql_ms,
        ..trace
    }
}
