//! Reads a cube's facts, and refuses those that would give wrong numbers.

use itertools::Itertools;
use jiff::civil::Date;
use tokio_postgres::Client;

use crate::calendar::{DateRange, MAX_DAYS, add_days, days_between};
use crate::db::binary::{self, EPOCH};
use crate::db::{Database, columns, describe, find_column, identifier};
use crate::diagnostic::wording::{count, quoted};
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::metrics::{Operand, Part};
use crate::plan::{FactsQuery, aggregate_sql, operand_sql};
use crate::project::{Cube, Project};
use crate::store::{Collector, Snapshot};

/// A longer gap between facts is nearly always a mistyped year.
const MAX_GAP_DAYS: i32 = 3 * 365 + 1;

/// Dates are checked against this before they are converted, since PostgreSQL's go far beyond.
const YEARS_1_TO_9999: std::ops::RangeInclusive<i32> = -730_119..=2_921_939;

pub struct Facts {
    pub snapshot: Snapshot,
    pub last_fact: Date,
    /// The last day of the range is not over.
    pub partial: bool,
    pub warnings: Vec<String>,
}

pub async fn read_facts(
    cube: &Cube,
    through: Option<Date>,
    project: &Project,
    database: &Database,
) -> Result<Facts> {
    let client = database.connection().await?;
    check_columns(cube, &client).await?;
    let today: Date = client.query_typed_one("select current_date", &[]).await?.get(0);
    let through = through.or(cube.through);
    let latest = if through.is_some() { i32::MAX } else { days_between(EPOCH, today) };
    let query =
        FactsQuery { is_grouped: !is_fine_grained(cube, &client).await?, ..FactsQuery::new(cube, through) };

    let mut collector = Collector::new(cube.list.slots.len(), cube.parts.iter().map(|_| 0));
    let (mut undated, mut endless, mut future) = (0, 0, 0);
    let sql = query.sql(&project.templates)?;
    let read = binary::read(&client, &sql, |mut fields| {
        let facts = i64::from_be_bytes(*fields.0.last_chunk().expect("the count comes last"));
        match fields.int4() {
            None => undated += facts,
            Some(i32::MIN | i32::MAX) => endless += facts,
            Some(date) if date > latest => future += facts,
            Some(date) if !YEARS_1_TO_9999.contains(&date) => endless += facts,
            Some(date) => collector.push(date, fields)?,
        }
        Ok(())
    });
    if let Err(error) = read.await {
        return Err(blame_part(cube, &client).await.unwrap_or_else(|| error.at(&cube.place)));
    }
    let (table, column) = (cube.facts.plain(), &cube.date_column);
    for (facts, date) in [(undated, "NULL"), (endless, "infinite, or outside the years 1 to 9999")] {
        if facts > 0 {
            return Err(problem!("`{column}` is {date} in {} of {table}", count(facts, "row"))
                .at(&cube.place.find(column))
                .help("correct these facts, or leave them out in the model that selects them"));
        }
    }
    if let Some(part) = collector.not_finite {
        let query = if through.is_none() { query.up_to_today() } else { query };
        return Err(not_finite(&cube.parts[part].1, &query, &client).await?);
    }

    let mut warnings = unmatched_filters(cube, &client).await?;
    if future > 0 {
        warnings.push(format!(
            "left out {} dated after today, {today}; `--through` takes them in",
            count(future, "fact")
        ));
    }
    let dates = collector.dates().into_iter().map(|date| add_days(EPOCH, date)).collect_vec();
    let range = range(cube, &dates, through).map_err(|mistake| mistake.at(&cube.place.find(column)))?;
    let mut snapshot = collector.finish(range);
    snapshot.parts.iter_mut().for_each(|part| part.trim(2));
    check_cardinality(cube, &snapshot)?;
    Ok(Facts { snapshot, last_fact: dates[dates.len() - 1], partial: range.last >= today, warnings })
}

/// Sending a fact costs the server a fifth of what making a group does, so grouping must shrink them to pay.
async fn is_fine_grained(cube: &Cube, client: &Client) -> Result<bool> {
    let columns = cube.list.slots.iter().map(|slot| &slot.column).chain([&cube.date_column]).collect_vec();
    Ok(client
        .query_one(include_str!("is_fine_grained.sql"), &[&cube.facts.to_string(), &columns])
        .await?
        .get(0))
}

async fn check_columns(cube: &Cube, client: &Client) -> Result<()> {
    let (table, at_date) = (cube.facts.plain(), cube.place.find(&cube.date_column));
    let found = columns(client, &cube.facts).await.map_err(|error| error.at(&cube.place))?;
    let date = find_column(&found, &cube.date_column, &table).map_err(|mistake| mistake.at(&at_date))?;
    // Text such as 01/02/2024 would be read month first, whatever its writer meant.
    if ["text", "character", "integer", "bigint", "numeric"]
        .iter()
        .any(|name| date.data_type.starts_with(name))
    {
        return Err(problem!("`{}` is {}, not a date or a timestamp", date.name, date.data_type)
            .at(&at_date)
            .help("convert it in the model of the facts, for instance with `to_date`"));
    }
    let dimensions = cube.list.slots.iter().map(|slot| (&slot.column, &slot.place));
    let filters = cube.list.filters.iter().map(|filter| (&filter.column, &filter.place));
    let measures = cube.parts.iter().filter_map(|(_, part)| match &part.operand {
        Operand::Column(column) => Some((column, &part.place)),
        _ => None,
    });
    dimensions.chain(filters).chain(measures).try_for_each(|(column, place)| {
        find_column(&found, column, &table).map(drop).map_err(|mistake| mistake.at(place))
    })
}

/// The metric whose expression the database rejects, if that is why the facts could not be read.
async fn blame_part(cube: &Cube, client: &Client) -> Option<Diagnostic> {
    for (_, part) in &cube.parts {
        let probe = format!("select {} from {}", aggregate_sql(part), cube.facts);
        if let Err(error) = client.prepare(&probe).await {
            return error.as_db_error().map(|_| describe(&error).at(&part.place));
        }
    }
    None
}

async fn not_finite(part: &Part, query: &FactsQuery<'_>, client: &Client) -> Result<Diagnostic> {
    let is_bad = format!("{}::numeric in ('NaN', 'Infinity', '-Infinity')", operand_sql(part));
    let conditions = query.conditions.iter().chain([&is_bad]).join(" and ");
    let sql = format!("select count(*) from {} where {conditions}", query.cube.facts);
    let facts: i64 = client.query_typed_one(&sql, &[]).await?.get(0);
    Ok(problem!(
        "`{}` is NaN or infinite in {} of {}",
        part.metric,
        count(facts, "row"),
        query.cube.facts.plain()
    )
    .at(&part.place)
    .help("correct these facts, or turn such values into NULL"))
}

/// A misspelt filter value would change the totals in silence.
async fn unmatched_filters(cube: &Cube, client: &Client) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for filter in &cube.list.filters {
        let sql = format!(
            "select value from unnest($1::text[]) as listed (value)
             where not exists (select from {} as facts where facts.{}::text = listed.value)",
            cube.facts,
            identifier(&filter.column)
        );
        let rows = client.query(&sql, &[&filter.members.iter().flatten().collect_vec()]).await?;
        if !rows.is_empty() {
            let values = quoted(rows.iter().map(|row| row.get::<_, &str>(0)));
            warnings.push(format!("{}: no fact has {values} as its {}", filter.place, filter.name));
        }
    }
    Ok(warnings)
}

fn range(cube: &Cube, dates: &[Date], through: Option<Date>) -> Result<DateRange> {
    let (Some(&first), Some(&last)) = (dates.first(), dates.last()) else {
        return Err(problem!("{} has no facts to cube", cube.facts.plain()).help(format!(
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
    let range = DateRange { first: cube.start.unwrap_or(first), last: through.unwrap_or(last) };
    if range.len() > MAX_DAYS as usize {
        return Err(problem!("the cube would cover {range}, and the limit is 200 years")
            .help("set `start` and `through`"));
    }
    Ok(range)
}

fn check_cardinality(cube: &Cube, snapshot: &Snapshot) -> Result<()> {
    for (dimension, members) in cube.list.slots.iter().zip(&snapshot.members) {
        if let Some(limit) = dimension.max_cardinality.filter(|&limit| members.len() > limit) {
            return Err(problem!(
                "`{}` has {}, and its `max_cardinality` is {limit}",
                dimension.name,
                count(members.len(), "member")
            )
            .at(&dimension.place)
            .help("look for stray values in the facts, or raise the limit"));
        }
    }
    Ok(())
}
