//! The flat table: a column of final values for each KPI.

use itertools::Itertools;
use serde_json::json;
use tokio_postgres::error::SqlState;

use super::{Builder, Catalog, Workings};
use crate::db::{Relation, check_name, columns, exists, identifier};
use crate::diagnostic::wording::{count, quoted};
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::project::KpiColumns;

const MAX_COLUMNS: usize = 1600;

/// The builder is that of the published long table, but for its node.
pub async fn build_flat(flat: &KpiColumns, long: &Builder<'_>, table: &Relation) -> Result<u64> {
    let Builder { node, kpis, project, store, client, version } = *long;
    let (rows, source) = (&project.dag.named(&flat.of).relation, project.dag.named(&kpis.catalog));
    let catalog =
        Catalog::read(&Workings::of(version, store).catalog.to_string(), None, source, project, client)
            .await?;
    if let Some(id) = flat.kpis.iter().find(|id| !catalog.kpis.contains_key(*id)) {
        return Err(problem!("`{}` has no KPI `{id}`", flat.of)
            .at(&node.place.find(id))
            .suggest(id, catalog.kpis.keys()));
    }
    let ids =
        if flat.kpis.is_empty() { catalog.kpis.keys().collect_vec() } else { flat.kpis.iter().collect() };
    let too_wide = |why: String| -> Diagnostic {
        problem!("{} do not fit in one flat table: {why}", count(ids.len(), "KPI"))
            .help(format!("make several, each with `kpi_columns(…, kpis=[…])`; `{}` holds them all", flat.of))
    };
    if kpis.columns().count() + ids.len() > MAX_COLUMNS {
        return Err(too_wide("PostgreSQL allows 1,600 columns".to_owned()));
    }
    let mut keys = ids.iter().map(|id| (id.to_lowercase(), id)).collect_vec();
    keys.iter().try_for_each(|(column, _)| check_name(column))?;
    if let Some(column) = kpis.columns().chain(keys.iter().map(|(column, _)| column)).duplicates().next() {
        return Err(problem!("the flat table would have two columns named `{column}`")
            .note(format!(
                "it is the column of {}",
                quoted(keys.iter().filter(|(own, _)| own == column).map(|(_, id)| id))
            ))
            .help("give a KPI an id that differs in more than case"));
    }
    // Those that are there keep their places, for whatever reads the table by position.
    if exists(client, &node.relation).await? {
        let present = columns(client, &node.relation).await?;
        keys.sort_by_cached_key(|(name, _)| {
            present.iter().position(|column| column.name == *name).unwrap_or(usize::MAX)
        });
    }
    let context = json!({
        "grain": kpis.columns().map(|name| json!({ "name": name, "value": identifier(name) })).collect_vec(),
        "keys": keys.iter().map(|(column, id)| json!({ "key": id, "column": column })).collect_vec(),
        "key_column": "kpi_id",
        "value": "final_value",
        "rows": rows.to_string(),
        "condition": "true",
    });
    let (pivot, order) =
        (project.templates.render("sql/pivot.sql", context)?, (1..=kpis.grain.len()).join(", "));
    client.batch_execute("set local jit = off").await?;
    let created =
        client.execute_typed(&format!("create table {table} as {pivot} order by {order}"), &[]).await;
    let rows = created.map_err(|error| match error.as_db_error() {
        Some(server) if *server.code() == SqlState::PROGRAM_LIMIT_EXCEEDED => {
            too_wide(server.message().to_owned())
        }
        _ => error.into(),
    })?;
    // Analysing hundreds of columns would take longer than filling them, and queries pick rows by the grain.
    let unanalysed = keys.iter().map(|(column, _)| format!("alter {} set statistics 0", identifier(column)));
    client.batch_execute(&format!("alter table {table} {}", unanalysed.format(", "))).await?;
    Ok(rows)
}
