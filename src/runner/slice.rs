//! A slice's part in a run.

use itertools::Itertools;
use serde_json::json;

use super::Run;
use super::standing::fingerprint;
use crate::diagnostic::{Result, problem};
use crate::project::{NodeId, Slice};
use crate::store::{Build, Candidate, Contents, Store};
use crate::templates::Templates;

impl Run<'_> {
    pub(super) async fn build_slice(&self, id: NodeId, slice: &Slice, store: &Store) -> Result<Candidate> {
        let build = self.published_build(&slice.cube, store).await?;
        let build = build.ok_or_else(|| problem!("`{}` is not published", slice.cube))?;
        let sql = slice_sql(slice, &build, &self.project.templates)?;
        let inputs = self.state.borrow().inputs(&self.project.dag, id);
        let version = store.next_version().await?;
        let relation = store.candidate_relation(version);
        store.database.connection().await?.batch_execute(&format!("create view {relation} as {sql}")).await?;
        let fingerprint = fingerprint(&self.project.dag[id], self.project)?;
        Ok(Candidate {
            version,
            relation,
            contents: Contents::View { sql },
            inputs,
            fingerprint,
            rows: None,
            records: None,
        })
    }
}

/// It reads one build, not the published view, since the slots may move from one build to the next.
fn slice_sql(slice: &Slice, build: &Build, templates: &Templates) -> Result<String> {
    let (set, keys) = (slice.set(&build.dimensions)?, slice.keys(build.keys.iter().map(|key| &*key.name)));
    if !build.sets.contains(&set) || keys.iter().any(|&name| build.keys.iter().all(|key| key.name != name)) {
        return Err(problem!("the published `{}` was built without what this slice shows", slice.cube)
            .help(format!("rebuild it: `cube run --select +{}`", slice.cube)));
    }
    let members = slice.dimensions().map(|name| {
        let slot = build.dimensions.iter().take_while(|other| *other != name).count();
        json!({ "name": name, "value": format!("members[{}]", slot + 1) })
    });
    let context = json!({
        "grain": std::iter::once(json!({ "name": "date", "value": "date" })).chain(members).collect_vec(),
        "keys": keys.iter().map(|key| json!({ "key": key, "column": key })).collect_vec(),
        "key_column": "metric_key",
        "value": "metric_value",
        "rows": format!("{} join {} on address = dim_key_grouping", build.long_view(), build.series_table()),
        "condition": format!("grouping_set = {}", set.0),
    });
    templates.render("sql/pivot.sql", context)
}
