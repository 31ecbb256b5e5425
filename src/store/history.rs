//! The record of runs, and of the nodes whose last attempt failed.

use serde::Serialize;

use super::Store;
use crate::diagnostic::Result;

impl Store {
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
