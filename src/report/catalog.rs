//! Every page that was rendered, kept in the internal schema and in the report's `output_table`.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use tokio_postgres::Transaction;
use tokio_postgres::types::ToSql;

use crate::db::{Relation, columns};
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Result, problem};
use crate::project::report::Report;
use crate::store::{Store, create_schema};
use crate::templates::Templates;

/// Those of the catalog, which has an `id` too, and of an `output_table`.
const COLUMNS: [(&str, &str); 6] = [
    ("name", "text"),
    ("title", "text"),
    ("folder", "text"),
    ("as_of", "date"),
    ("rendered_at", "timestamp with time zone"),
    ("html", "text"),
];

#[derive(Debug, Serialize)]
pub struct Entry {
    pub id: i64,
    pub name: String,
    pub title: String,
    pub folder: String,
    pub as_of: Date,
    pub rendered_at: Timestamp,
}

/// The newest pages first, of one report or of all, and at most `limit` of each.
pub async fn list(store: &Store, name: Option<&str>, limit: u32) -> Result<Vec<Entry>> {
    if !store.exists().await? {
        return Ok(Vec::new());
    }
    let sql = format!(
        "select * from (select id, name, title, folder, as_of, rendered_at,
                               row_number() over (partition by name order by id desc) as age
                        from {} where name = coalesce($1, name)) as pages
         where age <= {limit} order by id desc",
        store.relation("reports")
    );
    let rows = store.database.connection().await?.query(&sql, &[&name]).await?;
    let entry = |row: &tokio_postgres::Row| Entry {
        id: row.get("id"),
        name: row.get("name"),
        title: row.get("title"),
        folder: row.get("folder"),
        as_of: row.get("as_of"),
        rendered_at: row.get("rendered_at"),
    };
    Ok(rows.iter().map(entry).collect())
}

/// The page of an entry.
pub async fn load(store: &Store, id: i64) -> Result<Option<String>> {
    if !store.exists().await? {
        return Ok(None);
    }
    let sql = format!("select html from {} where id = $1", store.relation("reports"));
    Ok(store.database.connection().await?.query_opt(&sql, &[&id]).await?.map(|row| row.get(0)))
}

pub(super) async fn save(
    store: &Store,
    templates: &Templates,
    report: &Report,
    as_of: Date,
    html: &str,
) -> Result<()> {
    store.prepare(templates).await?;
    let mut connection = store.database.connection().await?;
    let client = connection.transaction().await?;
    let values: [&(dyn ToSql + Sync); 5] = [&report.name, &report.title, &report.folder, &as_of, &html];
    let insert = |table: &Relation| {
        let names = COLUMNS.iter().map(|(name, _)| name).join(", ");
        format!("insert into {table} ({names}) values ($1, $2, $3, $4, now(), $5)")
    };
    client.execute(&insert(&store.relation("reports")), &values).await?;
    if let Some((table, place)) = &report.output_table {
        let saved = async {
            prepare_output(&client, table).await?;
            Result::<_>::Ok(client.execute(&insert(table), &values).await?)
        };
        saved.await.map_err(|mistake| mistake.at(place))?;
    }
    Ok(client.commit().await?)
}

/// Creates the table if there is none. One that is there is someone's, and is never altered.
async fn prepare_output(client: &Transaction<'_>, table: &Relation) -> Result<()> {
    // Reports that are rendered side by side may share a table, or a schema, that is yet to be made.
    client
        .execute("select pg_advisory_xact_lock(hashtext('cube report'), hashtext($1))", &[&table.schema])
        .await?;
    let exists = "select from pg_class join pg_namespace on pg_namespace.oid = relnamespace
                  where nspname = $1 and relname = $2";
    if client.query_opt(exists, &[&table.schema, &table.name]).await?.is_none() {
        create_schema(client.client(), &table.schema).await?;
        let definitions =
            COLUMNS.iter().map(|(name, data_type)| format!("{name} {data_type} not null")).join(", ");
        return Ok(client.batch_execute(&format!("create table {table} ({definitions})")).await?);
    }
    let found = columns(client, table).await?;
    let is_there = |(name, data_type): &&(&str, &str)| {
        found.iter().any(|column| column.name == *name && column.data_type == *data_type)
    };
    let missing = COLUMNS.iter().filter(|column| !is_there(column)).map(|(name, of)| format!("{name} {of}"));
    match missing.collect_vec() {
        missing if missing.is_empty() => Ok(()),
        missing => Err(problem!("{} is not a table of reports, so it was left as it is", table.plain())
            .note(format!("it lacks {}", quoted(missing)))
            .help("give `output_table` a name that is free")),
    }
}
