//! What the server's catalog says about a relation.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, GenericClient};

use super::Relation;
use crate::diagnostic::{Result, problem};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// As in DDL, such as `numeric(15,2)`.
    pub data_type: String,
}

pub async fn exists(client: &Client, relation: &Relation) -> Result<bool> {
    let name = (&relation.to_string() as _, Type::TEXT);
    Ok(client.query_typed_one("select to_regclass($1) is not null", &[name]).await?.get(0))
}

pub async fn columns(client: &impl GenericClient, relation: &Relation) -> Result<Vec<Column>> {
    let sql = "select attname::text, format_type(atttypid, atttypmod) from pg_attribute
               where attrelid = $1::text::regclass and attnum > 0 and not attisdropped order by attnum";
    let rows = client.query(sql, &[&relation.to_string()]).await.map_err(|error| match error.code() {
        Some(&SqlState::UNDEFINED_TABLE | &SqlState::INVALID_SCHEMA_NAME) => {
            problem!("no table or view {} in the database", relation.plain())
                .help("check its schema and its spelling; upper and lower case differ")
        }
        _ => error.into(),
    })?;
    Ok(rows.iter().map(|row| Column { name: row.get(0), data_type: row.get(1) }).collect())
}

pub fn find_column<'a>(columns: &'a [Column], name: &str, table: &str) -> Result<&'a Column> {
    columns.iter().find(|column| column.name == name).ok_or_else(|| {
        problem!("no column `{name}` in {table}").suggest(name, columns.iter().map(|column| &column.name))
    })
}

/// Statements that lock these relations, their partitions and what their views read, to the transaction's end.
///
/// A query takes its snapshot before it waits for a partition, and then finds one that was truncated and
/// reloaded meanwhile empty. Under READ COMMITTED, a query that follows these is safe.
pub fn holding<'a>(relations: impl IntoIterator<Item = &'a Relation>) -> String {
    relations.into_iter().map(|relation| format!("select from {relation} limit 0;")).collect()
}
