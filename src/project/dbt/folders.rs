//! The settings that `dbt_project.yml` gives to whole folders.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::diagnostic::SourceFile;
use crate::project::config::Layer;

/// By the path to each: the project's name, then folders, then perhaps a node.
pub struct Folders(Vec<(Vec<String>, Layer)>);

impl Folders {
    pub(super) fn new(tree: Map<String, Value>, file: &Arc<SourceFile>) -> Self {
        let mut levels = Vec::new();
        let mut waiting = std::collections::VecDeque::from([(Vec::new(), tree, 0)]);
        while let Some((path, tree, start)) = waiting.pop_front() {
            // A level's keys come after its name, which is as near as plain values can be placed.
            let (place, mut values) = (file.span(start..file.text.len()), Map::new());
            for (key, value) in tree {
                match (key.strip_prefix('+'), value) {
                    (None, Value::Object(inner)) => {
                        let found = file.text[start..].find(&format!("{key}:")).unwrap_or(0);
                        waiting.push_back(([path.clone(), vec![key]].concat(), inner, start + found));
                    }
                    // A folder with nothing under it.
                    (None, Value::Null) => {}
                    (plain, value) => _ = values.insert(plain.unwrap_or(&key).trim().to_owned(), value),
                }
            }
            levels.push((path, Layer { values, place }));
        }
        Self(levels.into_iter().filter(|(_, layer)| !layer.values.is_empty()).collect())
    }

    /// From the outermost folder inward.
    pub fn layers(&self, fqn: &[String]) -> Vec<Layer> {
        self.0.iter().filter(|(path, _)| fqn.starts_with(path)).map(|(_, layer)| layer.clone()).collect()
    }

    /// The paths that lead to none of the nodes, which are nearly always typos.
    pub fn unused<'a>(&self, fqns: impl Iterator<Item = &'a [String]>) -> Vec<String> {
        let used: HashSet<_> = fqns.flat_map(|fqn| (1..=fqn.len()).map(|end| &fqn[..end])).collect();
        let paths = self.0.iter().map(|(path, _)| path);
        paths.filter(|path| path.len() > 1 && !used.contains(&path[..])).map(|path| path.join(".")).collect()
    }
}
