//! Holds a cube's tables against its definition, and finds the cause when they do not fit.

use itertools::Itertools;
use tokio_postgres::Client;

use crate::db::{Column, columns, describe, find_column};
use crate::diagnostic::wording::{count, quoted};
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::metrics::{Operand, Part};
use crate::plan::{FactsQuery, missing_sql, operand_sql, single_sql};
use crate::project::{Cube, FactTable, StoredAs};
use crate::store::Snapshot;
use crate::templates::Templates;

fn parts_of(cube: &Cube, table: usize) -> impl Iterator<Item = &Part> {
    cube.parts.iter().filter(move |stored| cube.table(stored.id) == table).map(|stored| &stored.part)
}

/// Text such as 01/02/2024 would be read month first, whatever its writer meant.
fn check_date(table: &FactTable, columns: &[Column]) -> Result<()> {
    let (name, place) = &table.date_column;
    let date = find_column(columns, name, &table.relation.plain()).map_err(|mistake| mistake.at(place))?;
    if ["text", "character", "integer", "bigint", "numeric"]
        .iter()
        .any(|name| date.data_type.starts_with(name))
    {
        return Err(problem!("`{}` is {}, not a date or a timestamp", date.name, date.data_type)
            .at(place)
            .help("convert it in the model of the facts, for instance with `to_date`"));
    }
    Ok(())
}

pub async fn columns_exist(cube: &Cube, client: &Client) -> Result<()> {
    let behind_enrichers = cube.tables.iter().flat_map(|table| table.with_sources().into_iter().skip(1));
    for table in behind_enrichers.filter(|table| table.pass.is_none()) {
        let found = columns(client, &table.relation).await.map_err(|error| error.at(&cube.place))?;
        check_date(table, &found)?;
        for wanted in &table.presumed {
            find_column(&found, &wanted.column, &table.relation.plain())
                .map_err(|mistake| mistake.at(&wanted.place))?;
        }
    }
    for (index, table) in cube.tables.iter().enumerate().filter(|(_, table)| table.pass.is_none()) {
        let found = columns(client, &table.relation).await.map_err(|error| error.at(&cube.place))?;
        let find = |column: &str, place| {
            find_column(&found, column, &table.relation.plain()).map_err(|mistake| mistake.at(place))
        };
        check_date(table, &found)?;
        let slots = table
            .members
            .iter()
            .zip(&cube.list.slots)
            .filter_map(|(member, slot)| Some((member.as_ref()?, &slot.name)));
        for (member, name) in
            slots.chain(table.filtered.iter().zip(cube.list.filters.iter().map(|filter| &filter.name)))
        {
            let Some(Err(missing)) = member.column.as_ref().map(|column| find(column, &member.place)) else {
                continue;
            };
            let metrics = quoted(parts_of(cube, index).map(|part| &part.metric).unique());
            let remedy = format!(
                "name its column in the `table_column_map` of `{name}` or, if it has none, give {metrics} `rolled_up: [{name}]`"
            );
            return Err(if cube.tables.len() > 1 { missing.note(remedy) } else { missing });
        }
        for part in parts_of(cube, index) {
            let own = if let Operand::Column(column) = &part.operand { Some(column) } else { None };
            own.into_iter().chain(&part.entity).try_for_each(|column| find(column, &part.place).map(drop))?;
        }
    }
    Ok(())
}

/// What the database finds wrong with the cube's tables, metrics or dimensions.
pub async fn find_fault(cube: &Cube, templates: &Templates, client: &Client) -> Option<Diagnostic> {
    match columns_exist(cube, client).await {
        Ok(()) => blame(&FactsQuery::new(cube, None, templates).ok()?, client).await,
        Err(fault) => Some(fault),
    }
}

/// The error at its place, if one of the cube's enrichers is behind it.
pub fn blame_enricher(cube: &Cube, statement: &str, error: &tokio_postgres::Error) -> Option<Diagnostic> {
    let mut passes = cube.tables.iter().flat_map(FactTable::passes);
    passes.find_map(|pass| pass.enricher.blame(cube.calendar.grain, statement, error))
}

/// The enricher, metric or dimension whose SQL the database rejects, if that is why the facts could not be read.
pub async fn blame(FactsQuery { cube, sources, .. }: &FactsQuery<'_>, client: &Client) -> Option<Diagnostic> {
    for (index, table) in cube.tables.iter().enumerate() {
        // Reading one row runs the enrichers and their checks.
        let first_row = format!("select from {} limit 1", sources[index]);
        if !table.passes().is_empty()
            && let Err(error) = client.batch_execute(&first_row).await
        {
            return blame_enricher(cube, &first_row, &error);
        }
        let members = table
            .members
            .iter()
            .flatten()
            .chain(&table.filtered)
            .map(|member| (member.sql.clone(), &member.place));
        for (sql, place) in members.chain(parts_of(cube, index).map(|part| (single_sql(part), &part.place))) {
            let statement = format!("select from {} where {sql} is null", sources[index]);
            if let Err(error) = client.prepare(&statement).await {
                let own = || describe(&error).at(place).note(format!("in {}", table.name()));
                return error
                    .as_db_error()
                    .map(|_| blame_enricher(cube, &statement, &error).unwrap_or_else(own));
            }
        }
    }
    None
}

async fn count_facts(
    table: usize,
    condition: String,
    query: &FactsQuery<'_>,
    client: &Client,
) -> Result<i64> {
    let conditions = query
        .conditions(&query.cube.tables[table], query.cube.start)
        .into_iter()
        .chain([condition])
        .join(" and ");
    Ok(client
        .query_typed_one(&format!("select count(*) from {} where {conditions}", query.sources[table]), &[])
        .await?
        .get(0))
}

pub async fn not_finite(
    StoredAs { id, part, .. }: &StoredAs,
    query: &FactsQuery<'_>,
    client: &Client,
) -> Result<Diagnostic> {
    let table = query.cube.table(*id);
    let facts = count_facts(
        table,
        format!("{}::numeric in ('NaN', 'Infinity', '-Infinity')", operand_sql(part)),
        query,
        client,
    )
    .await?;
    Ok(problem!(
        "`{}` is NaN or infinite in {} of {}",
        part.metric,
        count(facts, "row"),
        query.cube.tables[table].name()
    )
    .at(&part.place)
    .help("correct these facts, or turn such values into NULL"))
}

/// What would change the totals in silence: a misspelt filter value, and a required value that is missing.
pub async fn warnings(query: &FactsQuery<'_>, client: &Client) -> Result<Vec<String>> {
    let (cube, mut warnings) = (query.cube, Vec::new());
    for (index, filter) in cube.list.filters.iter().enumerate() {
        let members = cube
            .tables
            .iter()
            .zip(&query.sources)
            .map(|(table, source)| format!("select {}::text from {source}", table.filtered[index].sql));
        let sql = format!(
            "select value from unnest($1::text[]) as listed (value)
             where not exists (select from ({}) as facts (member) where member = listed.value)",
            members.format(" union all ")
        );
        let rows = client.query(&sql, &[&filter.members.iter().flatten().collect_vec()]).await?;
        if !rows.is_empty() {
            let values = quoted(rows.iter().map(|row| row.get::<_, &str>(0)));
            warnings.push(format!("{}: no fact has {values} as its {}", filter.place, filter.name));
        }
    }
    for StoredAs { id, part, .. } in cube.parts.iter().filter(|stored| stored.part.is_required) {
        let table = &cube.tables[cube.table(*id)];
        if let facts @ 1.. = count_facts(cube.table(*id), missing_sql(part), query, client).await? {
            warnings.push(format!(
                "`{}` is required, and is NULL in {} of {}",
                part.metric,
                count(facts, "row"),
                table.relation.plain()
            ));
        }
    }
    Ok(warnings)
}

pub fn cardinality(cube: &Cube, snapshot: &Snapshot) -> Result<()> {
    for (dimension, members) in
        cube.list.slots.iter().zip(snapshot.leaves.slots.iter().map(|slot| &slot.members))
    {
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
