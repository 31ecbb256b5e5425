//! The explorer. Each view of it is a report whose payload is made from the URL.

use axum::http::StatusCode;
use itertools::Itertools;
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Refusal, Site};
use crate::calendar::Period;
use crate::diagnostic::{Mistakes, Result, SourceFile, problem};
use crate::metrics::address::{Pattern, Slot, dim_key, label};
use crate::project::report::Summary;
use crate::project::report::Variance;
use crate::project::{Node, Project};
use crate::report;

const ROWS: u32 = 50;
const WEEKS: [u32; 4] = [4, 12, 52, 260];

/// What is not given, or is left empty in a form, has a default.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    cube: String,
    key: String,
    /// The address that has been drilled down to.
    at: String,
    /// The dimension to split it by.
    by: String,
    weeks: Option<u32>,
    as_of: String,
}

fn refused(mistakes: impl Into<Mistakes>) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, mistakes.into())
}

/// Payloads are read as YAML, which refuses some characters that JSON leaves bare.
fn as_yaml(payload: &Value) -> String {
    let escape = |c: char| if c < '\x7f' { c.to_string() } else { format!("\\U{:08x}", c as u32) };
    payload.to_string().chars().map(escape).collect()
}

impl Site {
    pub(super) async fn explore(&self, view: View) -> Result<String, Refusal> {
        let project = self.holder.desk().await?.project.clone();
        let state = self.store.state().await?;
        let is_cube = |node: &&Node| node.stage().is_some() && state.published.contains_key(&node.name);
        let cubes = project.dag.iter().map(|(_, node)| node).filter(is_cube).collect_vec();
        let chosen = cubes.iter().rfind(|node| view.cube.is_empty() || node.name == view.cube);
        let node = chosen.ok_or_else(|| {
            refused(problem!("no such cube is published").help("build one with `cube run`"))
        })?;
        let names = cubes.iter().map(|node| node.name.as_str()).collect_vec();
        self.view(&project, node, &names, &view).await.map_err(refused)
    }

    async fn view(
        &self,
        project: &Project,
        node: &Node,
        cubes: &[&str],
        view: &View,
    ) -> Result<String, Mistakes> {
        let stage = node.stage().expect("a cube");
        let dimensions = stage.cube.list.names();
        let key =
            if view.key.is_empty() { &stage.keys[0] } else { stage.key(&view.key, &project.registry)? };
        let title = |key: &str| project.registry.describe(key).map(|described| described.title);
        let at = Pattern::parse(
            &if view.at.is_empty() { dim_key(&dimensions) } else { view.at.clone() },
            &dimensions,
        )?;
        let with = |slot: usize, value: Slot| {
            let mut changed = at.clone();
            changed.0[slot] = value;
            changed.to_text(&dimensions)
        };
        if !view.by.is_empty() {
            Pattern::by_name([(view.by.as_str(), Slot::Any)], &dimensions)?;
        }
        let open = at.0.iter().positions(|slot| *slot == Slot::RolledUp).collect_vec();
        let by = open.iter().find(|&&slot| dimensions[slot] == view.by).or(open.first()).copied();

        let (here, name) = (at.to_text(&dimensions), title(&key.name)?);
        let split = by.map_or_else(|| here.clone(), |slot| with(slot, Slot::Any));
        let heading = by.map_or_else(|| name.clone(), |slot| format!("{name} by {}", dimensions[slot]));
        let block = |address: &str, title: &str| json!({ "metric_key": key.name, "dim_key_grouping": address, "display_name": title, "fit": true, "limit": ROWS });
        let mut chart = block(&split, &heading);
        (chart["chart"], chart["limit"], chart["show_other"]) = ("line".into(), 7.into(), false.into());
        let weeks = view.weeks.unwrap_or(WEEKS[1]);
        let grain = stage.cube.calendar.grain;
        let recent =
            if grain == Period::Day { Summary::Wow.name() } else { Variance::of_neighbours(grain).name() };
        let payload = json!({
            "report_title": name,
            "query": { "table": node.name },
            "trend_weeks": weeks,
            "summary_columns": [Summary::Trend.name(), recent, Summary::Yoy.name(), Summary::Share.name()],
            "metric_template": ([chart, block(&here, &name)].into_iter().chain(by.map(|_| block(&split, &heading))).collect_vec()),
        });
        let report = project.report("explore", &SourceFile::new("explorer", as_yaml(&payload)))?;

        let pins = at.0.iter().enumerate().filter_map(|(slot, value)| match value {
            Slot::Members(members) => Some(json!({ "dimension": dimensions[slot], "member": label(&members[0]), "without": with(slot, Slot::RolledUp) })),
            _ => None,
        });
        let keys = stage.keys.iter().map(|key| Ok(json!({ "name": key.name, "title": title(&key.name)? })));
        let explorer = json!({
            "project": project.settings.name,
            "cubes": cubes,
            "keys": keys.collect::<Result<Vec<_>>>()?,
            "open": open.iter().map(|&slot| &dimensions[slot]).collect_vec(),
            "pins": pins.collect_vec(),
            "weeks": WEEKS,
            "view": { "cube": node.name, "key": key.name, "weeks": weeks, "as_of": view.as_of },
            "at": here,
            "by": by.map(|slot| &dimensions[slot]),
        });
        let as_of = Some(&view.as_of).filter(|text| !text.is_empty()).map(|text| {
            text.parse::<Date>().map_err(|_| {
                problem!("`as_of` is `{text}`, which is not a date").help("write one like 2024-06-30")
            })
        });
        Ok(report::preview(
            project,
            &self.store,
            &report,
            as_of.transpose()?,
            ("serve/explore.html", explorer),
        )
        .await?)
    }
}
