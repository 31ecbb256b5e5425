//! The page of one run: its DAG, timings and gates, beside the list of the last runs.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Refusal, Site, not_found};
use crate::diagnostic::wording::number;
use crate::runner::{NodeResult, RunResults};

const RUNS_LISTED: i64 = 30;

impl Site {
    /// With no id, the last run.
    pub(super) async fn run(&self, id: Option<i64>) -> Result<String, Refusal> {
        let runs = self.store.runs(RUNS_LISTED).await?;
        let shown = id.or(runs.first().map(|run| run.id));
        let results: Option<RunResults> = match shown {
            Some(id) => self.store.run_results(id).await?.ok_or_else(|| not_found("run"))?,
            None => None,
        };
        let runs = runs.iter().map(
            |run| json!({ "id": run.id, "started": self.moment(run.started_at), "success": run.success }),
        );
        let run = results.as_ref().map(|run| {
            json!({
                "started": self.moment(run.started_at),
                "seconds": format!("{:.1}", run.seconds),
                "success": run.success,
                "stale": run.stale,
                "nodes": nodes(run),
            })
        });
        Ok(self.page("runs", json!({ "runs": runs.collect_vec(), "id": shown, "run": run }))?)
    }
}

/// Each node with its cell in the drawing of the DAG, and its bar in the timeline.
fn nodes(run: &RunResults) -> Vec<Value> {
    let (mut cells, mut heights) = (HashMap::<&str, (usize, usize)>::new(), HashMap::<usize, usize>::new());
    let percent = |seconds: f64| format!("{:.1}", (100.0 * seconds / run.seconds).clamp(0.0, 100.0));
    let mut nodes = Vec::new();
    for result in &run.results {
        let NodeResult { name, parents, seconds, rows, .. } = result;
        let parents = parents.iter().filter_map(|parent| cells.get(parent.as_str()).copied()).collect_vec();
        let column = parents.iter().map(|(column, _)| column + 1).max().unwrap_or(0);
        let row = *heights.entry(column).and_modify(|row| *row += 1).or_default();
        cells.insert(name, (column, row));
        nodes.push(json!({
            "result": result,
            "column": column,
            "row": row,
            "parents": parents,
            "rows": rows.map(number),
            "seconds": format!("{seconds:.2}"),
            "start": percent(result.started_at.duration_since(run.started_at).as_secs_f64()),
            "length": percent(*seconds),
        }));
    }
    nodes
}
