//! The record of runs, and of the nodes whose last attempt failed.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_postgres::types::{Json, Type};

use super::Store;
use crate::diagnostic::Result;

pub struct RunSummary {
    pub id: i64,
    pub started_at: Timestamp,
    /// Unknown until it finishes.
    pub success: Option<bool>,
}

const SUMMARY: &str = "id, started_at, (results -> 'success')::bool";

impl RunSummary {
    fn from_row(row: &tokio_postgres::Row) -> Self {
        Self { id: row.get(0), started_at: row.get(1), success: row.get(2) }
    }
}

impl Store {
    /// The newest first.
    pub async fn runs(&self, limit: i64) -> Result<Vec<RunSummary>> {
        if !self.exists().await? {
            return Ok(Vec::new());
        }
        let sql = format!("select {SUMMARY} from {} order by id desc limit $1", self.relation("runs"));
        let rows = self.database.connection().await?.query(&sql, &[&limit]).await?;
        Ok(rows.iter().map(RunSummary::from_row).collect())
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

    /// The last run that built, with what it was asked to do.
    pub async fn last_build<T: DeserializeOwned>(&self) -> Result<Option<(RunSummary, T)>> {
        if !self.exists().await? {
            return Ok(None);
        }
        let sql = format!(
            "select {SUMMARY}, request from {} where request ->> 'action' = 'build' order by id desc limit 1",
            self.relation("runs")
        );
        let Some(row) = self.database.connection().await?.query_opt(&sql, &[]).await? else {
            return Ok(None);
        };
        Ok(Some((RunSummary::from_row(&row), row.try_get::<_, Json<T>>("request")?.0)))
    }

    /// A run that was killed stays unfinished.
    pub async fn start_run(&self, request: &impl Serialize) -> Result<i64> {
        let sql = format!("insert into {} (request) values ($1) returning id", self.relation("runs"));
        let request = serde_json::to_value(request).expect("a request is plain data");
        Ok(self.database.connection().await?.query_one(&sql, &[&request]).await?.get(0))
    }

    pub async fn finish_run(&self, id: i64, results: &impl Serialize) -> Result<()> {
        let sql =
            format!("update {} set finished_at = now(), results = $2 where id = $1", self.relation("runs"));
        let results = serde_json::to_value(results).expect("results are plain data");
        self.database.connection().await?.execute(&sql, &[&id, &results]).await?;
        Ok(())
    }

    /// The candidate of the version `rejected` is kept until the node is tried again.
    pub async fn record_failure(&self, name: &str, message: &str, rejected: Option<i64>) -> Result<()> {
        let sql = format!(
            "insert into {} values ($1, $2, $3)
             on conflict (name) do update set message = $2, rejected = $3, failed_at = now()",
            self.relation("failures")
        );
        self.database.connection().await?.execute(&sql, &[&name, &message, &rejected]).await?;
        Ok(())
    }

    /// Replaces a node's failing rows. Each gate's come as a JSON array.
    pub async fn keep_failing_rows(&self, node: &str, gates: &[(&str, String)]) -> Result<()> {
        let sql = format!(
            "with cleared as (delete from {0} where node = $1)
             insert into {0} (node, gate, data)
             select $1, gate, json_array_elements(rows::json) from unnest($2, $3) as failed (gate, rows)",
            self.relation("failing_rows")
        );
        let (names, rows): (Vec<_>, Vec<_>) = gates.iter().map(|(gate, rows)| (*gate, rows)).unzip();
        let values =
            [(&node as _, Type::TEXT), (&names as _, Type::TEXT_ARRAY), (&rows as _, Type::TEXT_ARRAY)];
        self.database.connection().await?.execute_typed(&sql, &values).await?;
        Ok(())
    }

    pub async fn clear_failure(&self, name: &str) -> Result<()> {
        let sql = format!("delete from {} where name = $1", self.relation("failures"));
        self.database.connection().await?.execute(&sql, &[&name]).await?;
        Ok(())
    }
}
