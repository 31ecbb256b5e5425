//! From the database's rows to an answer.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::civil::Date;
use serde::Deserialize;
use tokio_postgres::Row;
use tokio_postgres::types::Json;

use super::published::Stored;
use super::subject::Subject;
use super::{Answer, CubeRead, Dimensions, Metrics, Number, Question, ResultRow, SummaryRow, Trace};
use crate::calendar::Period;
use crate::diagnostic::wording::{count, quoted};
use crate::diagnostic::{Result, problem};
use crate::expr::decimal::Decimal;
use crate::metrics::address::{Member, label};
use crate::project::{FactTable, Project};

/// In all of a summary's rows together.
const MAX_MISSING_PERIODS: usize = 1_000_000;
/// How many of a filter's values a warning names.
const VALUES_NAMED: usize = 20;

/// What the statement found besides the numbers.
#[derive(Deserialize)]
struct About {
    first_day: Option<Date>,
    last_day: Option<Date>,
    last_fact: Option<Date>,
    /// The range begins, or ends, inside a period.
    cuts_first: Option<bool>,
    cuts_last: Option<bool>,
    /// The last fact is not on its period's last day.
    ends_early: Option<bool>,
    undated: i64,
    /// For each table.
    facts: Vec<i64>,
    /// For each table, whether the range begins inside what one of its facts covers.
    cuts_facts: Vec<bool>,
    gaps: Vec<bool>,
    /// For each of the question's filtered dimensions, the members that have rows, before any limit.
    matched: Vec<HashSet<Member>>,
}

pub struct Reading {
    pub answer: Answer,
    /// What a group with no facts comes to, if that was asked for.
    pub blank: Metrics,
    /// For each of the subject's gaps, whether any fact has it.
    pub gaps: Vec<bool>,
}

pub fn read(rows: &[Row], subject: &Subject, question: &Question, project: &Project) -> Result<Reading> {
    let of_kind = |kind: &'static str| rows.iter().filter(move |row| row.get::<_, &str>("kind") == kind);
    let last = of_kind("about").next().expect("the statement has such a row");
    let (Json(about), periods): (Json<About>, Vec<Date>) = (last.try_get("about")?, last.try_get("periods")?);
    let dimensions = |row: &Row| -> Dimensions {
        question.dimensions.iter().cloned().zip(row.get::<_, Vec<Member>>("members")).collect()
    };
    let metrics = |row: &Row| -> Result<Metrics> {
        let values: Vec<Option<Decimal>> = row.try_get("metrics").map_err(|_| {
            problem!("a value of the answer is NaN or infinite")
                .help("correct the facts, or turn such values into NULL")
        })?;
        Ok(subject
            .names
            .iter()
            .cloned()
            .zip(values.into_iter().map(|value| value.map(|value| Number(value.into_big()))))
            .collect())
    };
    let result = |row: &Row| -> Result<_> {
        Ok(ResultRow { period: row.try_get("period")?, dimensions: dimensions(row), metrics: metrics(row)? })
    };
    let mut trace = describe(subject, &about, question, project)?;
    let (share, mut truncated) = ((MAX_MISSING_PERIODS / of_kind("summary").count().max(1)).max(1), false);
    let summary = of_kind("summary").map(|row| -> Result<_> {
        let present: HashSet<Date> =
            row.try_get::<_, Option<Vec<_>>>("periods")?.into_iter().flatten().collect();
        let mut missing = periods.iter().filter(|period| !present.contains(period)).copied();
        let missing_periods = missing.by_ref().take(share).collect();
        truncated |= missing.next().is_some();
        Ok(SummaryRow { dimensions: dimensions(row), metrics: metrics(row)?, missing_periods })
    });
    let summary = summary.try_collect()?;
    if truncated {
        trace.warnings.push(format!("`missing_periods` is cut to the first {share} of each group"));
    }
    let answer = Answer {
        granularity: subject.cube.calendar.grain,
        date_range_start: about.first_day,
        date_range_end: about.last_day,
        results: of_kind("result").map(result).try_collect()?,
        summary,
        error_rows: Vec::new(),
        truncated,
        trace,
    };
    let blank = of_kind("blank").next().map(metrics).transpose()?.unwrap_or_default();
    Ok(Reading { answer, blank, gaps: about.gaps })
}

fn describe(subject: &Subject, about: &About, question: &Question, project: &Project) -> Result<Trace> {
    let (cube, mut trace) = (&subject.cube, Trace::default());
    let subjects = subject.with_given();
    let tables = || subjects.iter().flat_map(|subject| &subject.cube.tables);
    if let Some(stored) = &subject.stored {
        let build = &stored.build;
        trace.cube = Some(CubeRead { model: build.model.clone(), build: build.id, built_at: build.built_at });
        trace.tables_queried.push(build.model.clone());
        trace.rows_scanned.insert(build.model.clone(), about.facts.iter().sum());
    } else {
        trace.tables_queried = tables()
            .flat_map(|table| &table.inputs)
            .unique()
            .map(|&id| project.dag[id].relation.plain())
            .collect();
        trace.rows_scanned =
            cube.tables.iter().map(FactTable::name).zip(about.facts.iter().copied()).collect();
        trace.enrichers =
            tables().flat_map(FactTable::passes).map(|pass| pass.enricher.name.clone()).unique().collect();
    }
    trace.enrichers.extend(
        subjects.iter().flat_map(|subject| &subject.added).map(|added| added.enricher.name.clone()).unique(),
    );
    for key in project.registry.with_refs(&subject.names) {
        let described = project.registry.describe(&key)?;
        let definition = &described.metric.definition;
        if key == described.metric.key
            && subjects.iter().flat_map(|subject| &subject.added).all(|added| !added.keys.contains(&key))
        {
            trace.aggregation_rules.insert(key.clone(), definition.rule.to_owned());
        }
        if key != described.metric.key || definition.formula.is_some() {
            trace.formulas_applied.extend(described.formula.map(|formula| (key, formula)));
        }
    }
    trace.warnings = warnings(subject, about, question, project);
    Ok(trace)
}

fn warnings(subject: &Subject, about: &About, question: &Question, project: &Project) -> Vec<String> {
    let (cube, period) = (&subject.cube, subject.cube.calendar.grain.name());
    let stored = subject.with_given().into_iter().filter_map(|subject| subject.stored.as_ref());
    let mut warnings = stored.flat_map(|stored| &stored.doubts).unique().cloned().collect_vec();
    if about.last_fact.is_none() {
        let hint = if question.filters.is_empty() { "" } else { "; case and spaces count" };
        warnings.push(format!("no fact passes the filters in this range of dates{hint}"));
    }
    warnings.extend(unmatched(about, question));
    if about.undated > 0 {
        warnings.push(format!("left out {} with no date", count(about.undated, "fact")));
    }
    if let Some(from) = question.from.filter(|_| about.cuts_first == Some(true)) {
        warnings.push(format!(
            "the first {period} is partial: the range begins on {from}, and comparisons with other periods have no value in it"
        ));
    }
    for (table, _) in cube.tables.iter().zip(&about.cuts_facts).filter(|(_, is_cut)| **is_cut) {
        let (name, covers) = (table.name(), table.granularity.name());
        warnings.push(format!(
            "a fact of {name} is for a whole {covers}, and counts only if its date is in the range"
        ));
    }
    let has_daily_facts = cube.tables.iter().any(|table| table.granularity == Period::Day);
    match (about.last_fact, question.to) {
        (_, Some(to)) if about.cuts_last == Some(true) => {
            warnings.push(format!("the last {period} is partial: the range ends on {to}"));
        }
        (Some(last), _) if about.ends_early == Some(true) && has_daily_facts => {
            warnings.push(format!("the {period} of the last fact may be partial: that fact is of {last}"));
        }
        _ => {}
    }
    if let Some(stored @ Stored { build, .. }) = &subject.stored {
        if stored.has_own_calendar(&project.settings) {
            warnings.push(format!(
                "weeks, months and years are those of the calendar of `{}`, not the project's",
                build.model
            ));
        }
        if question.from.into_iter().chain(question.to).any(|date| !build.range.contains(date)) {
            warnings.push(format!("the cube covers only {}", build.range));
        }
        if !build.filters.is_empty() {
            // The filters name members, which may be outside the scope.
            let which = if question.scope.is_empty() {
                build.filters.join(" and ")
            } else {
                "its own filters hold".to_owned()
            };
            warnings.push(format!("the cube has only the facts in which {which}"));
        }
        if cube.parts.iter().any(|stored| stored.part.is_required) {
            let remedy = if stored.reads_trino() { "" } else { "; ask the facts for them" };
            warnings.push(format!("a cube does not keep `error_rows`{remedy}"));
        }
    }
    warnings
}

/// It repeats only the asker's own values, and one outside the scope reads as one that does not exist.
fn unmatched(about: &About, question: &Question) -> impl Iterator<Item = String> {
    question.filtered_dimensions().zip(&about.matched).filter_map(|((_, name, values), matched)| {
        let mut values = values.iter().filter(|value| !matched.contains(*value)).unique().peekable();
        values.peek()?;
        let named = quoted(values.by_ref().take(VALUES_NAMED).map(label));
        let more = match values.count() {
            0 => String::new(),
            more => format!(" and {}", count(more, "other value")),
        };
        Some(format!("the filter on `{name}` matches nothing for {named}{more} in this range of dates"))
    })
}
