//! Where a table of facts is.

use tokio_postgres::Client;

use super::trino::{Row, Trino};
use super::{Column, Relation, columns};
use crate::diagnostic::Result;

#[derive(Clone, Copy)]
pub enum Host<'a> {
    Postgres(&'a Client),
    Trino(&'a Trino),
}

impl Host<'_> {
    pub async fn columns(self, relation: &Relation) -> Result<Vec<Column>> {
        match self {
            Self::Postgres(client) => columns(client, relation).await,
            Self::Trino(trino) => trino.columns("*", &relation.to_string()).await,
        }
    }

    /// Every column of the query must be `varchar` or `text`.
    pub async fn rows(self, sql: &str) -> Result<Vec<Row>> {
        let client = match self {
            Self::Postgres(client) => client,
            Self::Trino(trino) => return trino.rows(sql).await,
        };
        let rows = client.query_typed(sql, &[]).await?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|column| row.get(column)).collect()).collect())
    }

    /// `count` is a term that gives a whole number, and `rest` what follows it in the query.
    pub async fn count(self, count: &str, rest: &str) -> Result<u64> {
        let rows = self.rows(&format!("select cast({count} as varchar) {rest}")).await?;
        Ok(rows.into_iter().flatten().flatten().next().and_then(|text| text.parse().ok()).unwrap_or(0))
    }
}
