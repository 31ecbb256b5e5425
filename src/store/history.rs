//! The record of runs, and of the nodes whose last attempt failed.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_postgres::types::Json;

use super::Store;
use crate::diagnostic::Result;

pub struct RunSummary {
    pub id: i64,
    pub started_at: Timestamp,
    /// Unknown until it finishes.
    pub success: Option<bool>,
}

impl Store {
    /// The newest first.
    pub async fn runs(&self, limit: i64) -> Result<Vec<RunSummary>> {
        if !self.exists().await? {
            return Ok(Vec::new());
        }
        let sql = format!(
            "select id, started_at, (results -> 'success')::bool from {} order by id desc limit $1",
            self.relation("runs")
        );
        let rows = self.database.connection().await?.query(&sql, &[&limit]).await?;
        Ok(rows
            .iter()
            .map(|row| RunSummary { id: row.get(0), started_at: row.get(1), success: row.get(2) })
            .collect())
    }

    /// The outer `None` is a run that never was, the inner one a run that has not finished.
    pub async fn run_results<T: DeserializeOwned>(&self, id: i64) -> Result<Option<Option<T>>> {
        if !self.exists().await? {
            return Ok(None);
        }
        let sql = format!("select results from {} where id = $1", self.relation("runs"));
        let row = self.database.connection().await?.query_opt(&sql, &[&id]).await?;
        let results = row.map(|row| row.try_get::<_, Option<Json<T>>>(0)).transpose()?;
        Ok(results.map(|results| results.map(|Json(results)| results)))
    }

    /// A run that was killed stays unfinished.
    pub async fn start_run(&self) -> Result<i64> {
        let sql = format!("insert into {} default values returning id", self.relation("runs"));
        Ok(self.database.connection().await?.query_typed_one(&sql, &[]).await?.get(0))
    }

    pub async fn finish_run(&self, id: i64, results: &impl Serialize) -> Result<()> {
        let sql =
            format!("update {} set finished_at = now(), results = $2 where id = $1", self.relation("runs"));
        let results = serde_json::to_value(results).expect("results are plain data");
        self.database.connection().await?.execute(&sql, &[&id, &results]).await?;
        Ok(())
    }

    pub async fn record_failure(&self, name: &str, message: &str) -> Result<()> {
        let sql = format!(
            "insert into {} values ($1, $2) on conflict (name) do update set message = $2, failed_at = now()",
            self.relation("failures")
        );
        self.database.connection().await?.execute(&sql, &[&name, &message]).await?;
        Ok(())
    }

    pub async fn clear_failure(&self, name: &str) -> Result<()> {
        let sql = format!("delete from {} where name = $1", self.relation("failures"));
        self.database.connection().await?.execute(&sql, &[&name]).await?;
        Ok(())
    }
}
