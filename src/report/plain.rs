//! A plain table in the long shape, which another tool may have built.
//!
//! It may have no index, so it is read twice at most: once to learn what it holds, and once to copy
//! the report's keys and days into temporary tables shaped like those of a cube.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::civil::Date;
use minijinja::context;
use tokio_postgres::Transaction;

use super::measure::Surveyed;
use super::source::{Days, Source, comparisons};
use super::timeline::Timeline;
use crate::calendar::DateRange;
use crate::db::{Relation, columns, find_column};
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Result, problem};
use crate::metrics::GroupingSet;
use crate::metrics::address::{SEPARATOR, dim_key, sentinel};
use crate::project::report::Report;
use crate::templates::Templates;

const NEEDED: [&str; 6] = ["date", "dim_key", "dim_key_grouping", "dim_value", "metric_key", "metric_value"];

/// Opens the report's table, and says of each key how it behaves. The copies last as long as the transaction.
pub async fn open(
    client: &Transaction<'_>,
    templates: &Templates,
    report: &Report,
    as_of: Option<Date>,
) -> Result<(Source, HashMap<String, Surveyed>)> {
    let (mut source, mut keys) = survey(client, templates, &report.table).await?;
    let days = Days::new(report, source.report_day(as_of)?, &source.timeline);
    let wanted = report.blocks.iter().flat_map(|block| {
        let changes = comparisons(report, block).into_iter().map(|variance| variance.key(&block.key));
        changes.chain([block.key.clone()])
    });
    let is_compared =
        |variance| report.blocks.iter().any(|block| comparisons(report, block).contains(&variance));
    let ranges = [days.recent].into_iter().chain(days.earlier(is_compared));
    let context = context! {
        table => report.table.to_string(),
        keys => wanted.unique().collect_vec(),
        ranges => ranges.map(|range| vec![range.first.to_string(), range.last.to_string()]).collect_vec(),
        sentinels => source.dimensions.iter().map(|name| sentinel(name)).collect_vec(),
        values => source.values.to_string(),
        series => source.series.to_string(),
    };
    client.batch_execute(&templates.render("sql/report_copy.sql", context.clone())?).await?;
    check_slots(client, &source).await?;

    // A key is additive if each grouping set has the same sum, as that of a ratio does not.
    let mut sums: HashMap<String, Vec<f64>> = HashMap::new();
    for row in client.query(&templates.render("sql/report_sums.sql", context)?, &[]).await? {
        sums.entry(row.get("key")).or_default().push(row.get("sum"));
        let surveyed = keys.get_mut(row.get::<_, &str>("key")).expect("the copy is of surveyed rows");
        surveyed.sets.push(GroupingSet(row.get::<_, i32>("grouping_set") as u32));
        surveyed.days.extend(row.get::<_, Vec<Date>>("days"));
    }
    source.sets = keys.values().flat_map(|key| &key.sets).copied().sorted().dedup().collect();
    for (key, surveyed) in &mut keys {
        let agree = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-6 * a.abs().max(b.abs());
        surveyed.sums_agree = sums.get(key).is_some_and(|sums| sums.iter().tuple_windows().all(agree));
    }
    if source.sets.is_empty() {
        // The likelier cause is a key that the table lacks altogether.
        report.blocks.iter().try_for_each(|block| source.check_keys(block))?;
        return Err(problem!("{} has no rows of this report's keys from {}", source.name, days.recent)
            .help("choose an earlier day with --as-of"));
    }
    Ok((source, keys))
}

/// A member with a bare `::` in it would shift the slots after it, and be shown as another member.
async fn check_slots(client: &Transaction<'_>, source: &Source) -> Result<()> {
    let sql = format!(
        "select min(address) from {} where cardinality(string_to_array(address, '{SEPARATOR}')) <> {}",
        source.series,
        source.dimensions.len()
    );
    match client.query_one(&sql, &[]).await?.get::<_, Option<&str>>(0) {
        None => Ok(()),
        Some(address) => Err(problem!("{} has the address `{address}`", source.name)
            .note(format!("its slots are not those of `{}`", dim_key(&source.dimensions)))
            .help("give each address one slot for each dimension, and write a member's `:` as `%3A`")),
    }
}

async fn survey(
    client: &Transaction<'_>,
    templates: &Templates,
    table: &Relation,
) -> Result<(Source, HashMap<String, Surveyed>)> {
    let name = table.plain();
    let found =
        client.query_one("select to_regclass($1) is not null, current_date", &[&table.to_string()]).await?;
    if !found.get::<_, bool>(0) {
        return Err(problem!("there is no table {name}")
            .help("name a cube stage of this project, or a table in the long shape"));
    }
    let columns = columns(client, table).await?;
    for needed in NEEDED {
        find_column(&columns, needed, &name)
            .map_err(|mistake| mistake.note(format!("a report reads the columns {}", quoted(NEEDED))))?;
    }
    let has_levels = find_column(&columns, "cube_level", &name).is_ok();
    let sql =
        templates.render("sql/report_survey.sql", context! { table => table.to_string(), has_levels })?;
    let rows = client.query(&sql, &[]).await?;

    let dim_keys = rows.iter().map(|row| row.get::<_, &str>("dim_key")).unique().collect_vec();
    let dim_key = match dim_keys[..] {
        [one] => one,
        [] => return Err(problem!("{name} has no rows").help("fill it before rendering the report")),
        _ => {
            return Err(problem!("{name} mixes cubes: its `dim_key` is {}", quoted(&dim_keys))
                .help("read a view that keeps one of them"));
        }
    };
    let slots = dim_key.split(SEPARATOR).filter(|_| !dim_key.is_empty());
    let dimensions = slots.map(|slot| Some(slot.strip_prefix("dim_")?.to_owned())).collect::<Option<_>>();
    let dimensions = dimensions.ok_or_else(|| {
        problem!("the `dim_key` of {name} is `{dim_key}`")
            .help("it must name each dimension, as `dim_product::dim_region` does")
    })?;

    let range_of = |row: &tokio_postgres::Row| DateRange { first: row.get("first"), last: row.get("last") };
    let whole =
        |a: DateRange, b: DateRange| DateRange { first: a.first.min(b.first), last: a.last.max(b.last) };
    let range = rows.iter().map(range_of).reduce(whole).expect("there is a dim_key");
    let any_level = rows.iter().any(|row| row.get("has_level"));
    let key = |row: &tokio_postgres::Row| {
        let is_suffixed = any_level && !row.get::<_, bool>("has_level");
        let range = if is_suffixed { range_of(row) } else { range };
        (
            row.get("key"),
            Surveyed { range, is_suffixed, sums_agree: false, sets: Vec::new(), days: HashSet::new() },
        )
    };
    let source = Source {
        name,
        values: Relation::new("pg_temp", "report_values"),
        series: Relation::new("pg_temp", "report_series"),
        dimensions,
        sets: Vec::new(),
        keys: rows.iter().map(|row| row.get("key")).collect(),
        timeline: Timeline::daily(range, range.last == found.get::<_, Date>(1)),
        coverage: Vec::new(),
        filters: Vec::new(),
        built_at: None,
    };
    Ok((source, rows.iter().map(key).collect()))
}
