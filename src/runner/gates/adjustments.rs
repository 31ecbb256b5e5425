//! The gate of a KPI table: no adjustment is lost in silence.

use itertools::Itertools;

use super::{Subject, Verdict};
use crate::diagnostic::Result;
use crate::diagnostic::wording::count;
use crate::kpi::Workings;

const LISTED: usize = 20;

impl Subject<'_> {
    pub(super) async fn adjustments(&self) -> Result<Verdict> {
        let workings = Workings::of(self.version.expect("it is built or published"), self.store);
        let table = &workings.adjustments;
        let rejected = format!(
            "select kpi_id, cell, adjustment_delta, adjustment_reason, adjustment_id, author, problem
             from {table} where problem is not null order by position"
        );
        let sql = format!(
            "select concat(adjustment_id || ', ', adjustment_delta || ' to ', kpi_id, ' for ', cell, ' (' || adjustment_reason || ')', ': ', problem), cell
             from ({rejected} limit {LISTED}) as rejected"
        );
        let rows = self.client.query_typed(&sql, &[]).await?;
        if rows.is_empty() {
            return Ok(Verdict::new(true, "every adjustment is applied"));
        }
        let failing = self.failing_in(rejected).await?;
        let more = if failing.count > LISTED as i64 { "\n…" } else { "" };
        let mut lines = Vec::new();
        for row in &rows {
            let unmatched = workings.unmatched(&row.get(1), &self.project.templates, self.client).await?;
            lines.push([row.get(0)].into_iter().chain(unmatched).join("; "));
        }
        let listed = lines.join("\n");
        let message = format!("{} cannot be applied:\n{listed}{more}", count(failing.count, "adjustment"));
        Ok(Verdict { message, ..failing.verdict("") })
    }
}
