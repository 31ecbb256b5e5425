//! Gates that are queries, and the rows that fail them.

use std::sync::Arc;

use super::{Subject, Verdict};
use crate::db::PlacedSql;
use crate::diagnostic::wording::count;
use crate::diagnostic::{Result, SourceFile};
use crate::project::Bindings;

/// How many of a gate's failing rows are kept.
pub(super) const ROWS_KEPT: usize = 1000;

pub struct Failing {
    pub count: i64,
    /// The first as a JSON object, and those that are kept as a JSON array.
    rows: Option<(String, String)>,
    /// The query returned nothing at all.
    is_empty: bool,
}

impl Failing {
    pub fn verdict(self, message: &str) -> Verdict {
        let Some((first, kept)) = self.rows else { return Verdict::new(false, message) };
        Verdict {
            passed: false,
            message: format!("{message}, such as {first:.300}"),
            failing_rows: Some(kept),
        }
    }
}

impl Subject<'_> {
    pub(super) async fn query(
        &self,
        file: &Arc<SourceFile>,
        pass_condition: Option<&str>,
    ) -> Result<Verdict> {
        let candidate = Some(self.relation.clone());
        let sql = self.project.render(file, Bindings { candidate, ..Bindings::of(&self.node.name) })?;
        let fails = pass_condition
            .map_or_else(|| "true".to_owned(), |condition| format!("({condition}\n) is not true"));
        let failing = self.failing(&sql, &fails).await?;
        let rows = count(failing.count, "failing row");
        Ok(match (pass_condition, failing.count) {
            (None, 0) => Verdict::new(true, "no rows"),
            (None, _) => failing.verdict(&rows),
            (Some(condition), _) if failing.is_empty => {
                Verdict::new(false, format!("there is no row to meet `{condition}`"))
            }
            (Some(condition), 0) => Verdict::new(true, format!("`{condition}` holds")),
            (Some(condition), _) => failing.verdict(&format!("`{condition}` does not hold for {rows}")),
        })
    }

    /// For a query that a built-in gate has written.
    pub(super) async fn failing_in(&self, text: String) -> Result<Failing> {
        self.failing(&PlacedSql { text, place: self.node.place.clone(), pieces: Vec::new() }, "true").await
    }

    async fn failing(&self, query: &PlacedSql, fails: &str) -> Result<Failing> {
        let after = format!(
            "), cube_failing as (select * from cube_result where {fails})
             select (select count(*) from cube_failing), (kept -> 0)::text, kept::text, not exists (select from cube_result)
             from (select json_agg(found.*) from (select * from cube_failing limit {ROWS_KEPT}) as found) as rows (kept)"
        );
        let sql = query.wrap("with cube_result as (\n", &after);
        let row = self.client.query_typed_one(&sql.text, &[]).await.map_err(|error| sql.blame(&error))?;
        Ok(Failing {
            count: row.get(0),
            rows: row.get::<_, Option<_>>(1).zip(row.get(2)),
            is_empty: row.get(3),
        })
    }
}
