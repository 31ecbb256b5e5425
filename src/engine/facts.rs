//! Reads a cube's facts, and refuses those that would give wrong numbers.

use std::sync::Arc;

use itertools::Itertools;
use jiff::civil::Date;

use super::checks;
use super::scan::{Share, Strays, scan};
use crate::calendar::{Calendar, DateRange, MAX_DAYS, days_between};
use crate::db::Database;
use crate::db::binary::EPOCH;
use crate::diagnostic::wording::count;
use crate::diagnostic::{Result, problem};
use crate::expr::Graph;
use crate::plan::{CalendarQuery, FactsQuery};
use crate::project::{Cube, FactTable, Project};
use crate::store::{Collector, Memory, Snapshot};

/// A longer gap between facts is nearly always a mistyped year.
const MAX_GAP_DAYS: i32 = 3 * 365 + 1;

pub struct Facts {
    pub snapshot: Snapshot,
    /// Its periods, with no steps.
    pub calendar: Calendar,
    /// The days of each table.
    pub coverage: Vec<DateRange>,
    /// That of the table that ends first.
    pub last_fact: Date,
    /// The last period is not over, or the range ends inside it.
    pub partial: bool,
    pub warnings: Vec<String>,
}

pub async fn read_facts(
    cube: &Arc<Cube>,
    through: Option<Date>,
    project: &Project,
    database: &Database,
    memory: &Memory,
) -> Result<Facts> {
    let client = database.connection().await?;
    checks::columns_exist(cube, &client).await?;
    let today: Date = client.query_typed_one("select current_date", &[]).await?.get(0);
    let through = through.or(cube.through);
    let latest = if through.is_some() { i32::MAX } else { days_between(EPOCH, today) };
    let query = FactsQuery::new(cube, through, &project.templates)?;
    // The scan may as well have this connection.
    drop(client);
    let read =
        scan(&query, Share::new(Collector::new(cube, memory), cube, latest), database, &project.templates)
            .await;
    let client = database.connection().await?;
    let shares = match read {
        Ok(shares) => shares,
        Err(error) => {
            return Err(checks::blame(&query, &client).await.unwrap_or_else(|| error.at(&cube.place)));
        }
    };
    let query = FactsQuery { up_to_today: through.is_none(), ..query };
    if let Some(position) = shares.iter().find_map(|share| share.collector.not_finite) {
        return Err(checks::not_finite(&cube.parts[position], &query, &client).await?);
    }

    let (mut warnings, mut coverage) = (checks::warnings(&query, &client).await?, Vec::new());
    for (table, stream) in cube.tables.iter().zip(cube.streams_with_facts()) {
        let strays @ Strays { future, .. } = &shares.iter().map(|share| share.strays[stream]).sum();
        let dates =
            shares.iter().flat_map(|share| share.collector.dates(stream)).sorted_unstable().collect_vec();
        coverage
            .push(days_of(table, &dates, strays, cube).map_err(|mistake| mistake.at(&table.date_column.1))?);
        if *future > 0 {
            warnings.push(format!(
                "left out {} dated after today, {today}; `--through` takes them in",
                count(*future, "fact")
            ));
        }
    }
    let found = coverage.iter().copied().reduce(DateRange::spanning).ok_or_else(|| {
        problem!("no metric of this cube comes from facts").help("add one that has `sources`")
    })?;
    let range = DateRange { first: cube.start.unwrap_or(found.first), last: through.unwrap_or(found.last) };
    if range.len() > MAX_DAYS as usize {
        return Err(problem!("the cube would cover {range}, and the limit is 200 years")
            .help("set `start` and `through`"));
    }
    let calendar =
        CalendarQuery::new(cube, &Graph::default(), &[]).fetch(&client, range, &project.templates).await?;
    let (range, last_fact) =
        (calendar.range, coverage.iter().map(|days| days.last).min().unwrap_or(found.last));
    // The table that begins first also covers the days from `start`, and likewise at the end.
    for (table, days) in coverage.iter_mut().enumerate() {
        let [before, after] = query.overhangs(table);
        let (is_first, is_last) = (days.first == found.first, days.last == found.last);
        let sql = format!("select {is_first} or {before}, {is_last} or {after}");
        let reaches = client.query_typed_one(&sql, &[]).await?;
        days.first = if reaches.get(0) { range.first } else { days.first };
        days.last = if reaches.get(1) { range.last } else { days.last };
    }

    let snapshot = Snapshot::new(shares.into_iter().map(|share| share.collector).collect(), range);
    checks::cardinality(cube, &snapshot)?;
    Ok(Facts {
        snapshot,
        coverage,
        last_fact,
        partial: range.last >= today || !calendar.ends_whole,
        calendar,
        warnings,
    })
}

/// From a table's first fact to its last.
fn days_of(table: &FactTable, dates: &[Date], strays: &Strays, cube: &Cube) -> Result<DateRange> {
    let (name, column) = (table.relation.plain(), &table.origins()[0].date_column.0);
    for (facts, date) in
        [(strays.undated, "NULL"), (strays.endless, "infinite, or outside the years 1 to 9999")]
    {
        if facts > 0 {
            return Err(problem!("`{column}` is {date} in {} of {name}", count(facts, "row"))
                .help("correct these facts, or leave them out in the model that selects them"));
        }
    }
    let (Some(&first), Some(&last)) = (dates.first(), dates.last()) else {
        return Err(problem!("{name} has no facts to cube").help(format!(
            "check that it is loaded, the filters in {}, and `start` and `through`",
            cube.list.file
        )));
    };
    let gap =
        dates.iter().tuple_windows().find(|&(&before, &after)| days_between(before, after) > MAX_GAP_DAYS);
    if let Some((before, after)) = gap.filter(|_| cube.start.is_none()) {
        return Err(problem!(
            "there are no facts between {before} and {after}, which looks like a mistyped date"
        )
        .help(format!(
            "correct it, or say where the cube begins: `config(start='{after}')` or `config(start='{first}')`"
        )));
    }
    Ok(DateRange { first, last })
}
