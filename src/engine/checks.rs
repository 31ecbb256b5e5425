//! Holds a cube's tables against its definition, and finds the cause when they do not fit.

use itertools::Itertools;
use tokio_postgres::Client;

use crate::db::{columns, describe, find_column};
use crate::diagnostic::wording::{count, quoted};
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::metrics::{Operand, Part};
use crate::plan::{FactsQuery, enclosed, operand_sql, raw_sql, single_sql};
use crate::project::{Cube, FactTable, StoredAs};
use crate::store::Snapshot;

fn parts_of(cube: &Cube, table: usize) -> impl Iterator<Item = &Part> {
    cube.parts.iter().filter(move |stored| cube.table(stored.id) == table).map(|stored| &stored.part)
}

pub async fn columns_exist(cube: &Cube, client: &Client) -> Result<()> {
    for (index, table) in cube.tables.iter().enumerate() {
        let found = columns(client, &table.relation).await.map_err(|error| error.at(&cube.place))?;
        let find = |column: &str, place| {
            find_column(&found, column, &table.relation.plain()).map_err(|mistake| mistake.at(place))
        };
        let date = find(&table.date_column.0, &table.date_column.1)?;
        // Text such as 01/02/2024 would be read month first, whatever its writer meant.
        if ["text", "character", "integer", "bigint", "numeric"]
            .iter()
            .any(|name| date.data_type.starts_with(name))
        {
            return Err(problem!("`{}` is {}, not a date or a timestamp", date.name, date.data_type)
                .at(&table.date_column.1)
                .help("convert it in the model of the facts, for instance with `to_date`"));
        }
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

/// The metric or dimension whose expression the database rejects, if that is why the facts could not be read.
pub async fn blame(cube: &Cube, client: &Client) -> Option<Diagnostic> {
    for (index, table) in cube.tables.iter().enumerate() {
        let members = table
            .members
            .iter()
            .flatten()
            .chain(&table.filtered)
            .map(|member| (member.sql.clone(), &member.place));
        for (sql, place) in members.chain(parts_of(cube, index).map(|part| (single_sql(part), &part.place))) {
            if let Err(error) =
                client.prepare(&format!("select from {} where {sql} is null", table.relation)).await
            {
                return error
                    .as_db_error()
                    .map(|_| describe(&error).at(place).note(format!("in {}", table.relation.plain())));
            }
        }
    }
    None
}

async fn count_facts(
    table: &FactTable,
    condition: String,
    query: &FactsQuery<'_>,
    client: &Client,
) -> Result<i64> {
    let conditions = query.conditions(table, query.cube.start).into_iter().chain([condition]).join(" and ");
    Ok(client
        .query_typed_one(&format!("select count(*) from {} where {conditions}", table.relation), &[])
        .await?
        .get(0))
}

pub async fn not_finite(
    StoredAs { id, part, .. }: &StoredAs,
    query: &FactsQuery<'_>,
    client: &Client,
) -> Result<Diagnostic> {
    let table = &query.cube.tables[query.cube.table(*id)];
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
        table.relation.plain()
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
            .map(|table| format!("select {}::text from {}", table.filtered[index].sql, table.relation));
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
        let is_missing = part
            .filter
            .iter()
            .map(|filter| enclosed(filter))
            .chain([format!("{} is null", raw_sql(part))])
            .join(" and ");
        if let facts @ 1.. = count_facts(table, is_missing, query, client).await? {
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
