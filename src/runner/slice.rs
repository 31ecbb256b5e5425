//! A slice's part in a run.

use itertools::Itertools;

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

fn slice_sql(slice: &Slice, build: &Build, templates: &Templates) -> Result<String> {
    let (set, keys) = (slice.set(&build.dimensions)?, slice.keys(build.keys.iter().map(|key| &*key.name)));
    if !build.sets.contains(&set) || keys.iter().any(|&name| build.keys.iter().all(|key| key.name != name)) {
        return Err(problem!("the published `{}` was built without what this slice shows", slice.cube)
            .help(format!("rebuild it: `cube run --select +{}`", slice.cube)));
    }
    build.slice_sql(set, &slice.dimensions().collect_vec(), &keys, templates)
}
