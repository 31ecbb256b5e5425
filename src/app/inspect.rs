//! `cube ls` and `cube compile`, which need no database.

use itertools::Itertools;
use rayon::prelude::*;

use super::{Global, Selectors, print};
use crate::diagnostic::{Mistakes, Result};
use crate::project::{Bindings, Kind, Node, Project};
use crate::runner::Stop;
use crate::tabular::grid;

fn selected<'a>(selectors: &Selectors, project: &'a Project) -> Result<Vec<&'a Node>, Mistakes> {
    let selection = selectors.of(project)?;
    Ok(project.dag.iter().filter(|(id, _)| selection.contains(id)).map(|(_, node)| node).collect())
}

pub fn list(selectors: &Selectors, global: &Global) -> Result<(), Stop> {
    let project = global.project()?;
    let row = |node: &Node| {
        let parents = node.parents.iter().map(|&parent| &project.dag[parent].name).join(", ");
        let gates = node.gates.iter().map(|gate| &gate.name).join(", ");
        [node.name.clone(), node.label().to_owned(), parents, gates].map(Some).to_vec()
    };
    print(grid(
        &["name", "kind", "reads", "gates"],
        &selected(selectors, &project)?.into_iter().map(row).collect_vec(),
    ));
    Ok(())
}

pub fn compile(selectors: &Selectors, global: &Global) -> Result<(), Stop> {
    let project = global.project()?;
    let compile = |node: &Node| -> Result<Option<String>> {
        let sql = match &node.kind {
            Kind::Stage(stage) => crate::plan::compile(stage, &project)?,
            Kind::Model(_, file) => {
                let sql = project
                    .render(file, Bindings { this: Some(node.name.clone()), ..Bindings::default() })?;
                sql.wrap("", ";\n").text.trim_start().to_owned()
            }
            _ => return Ok(None),
        };
        project.write_target(&format!("compiled/{}", node.path()), sql.as_bytes())?;
        Ok(Some(format!("-- {}\n{sql}", node.path())))
    };
    let scripts: Result<Vec<_>> = selected(selectors, &project)?.into_par_iter().map(compile).collect();
    print(scripts.map_err(Mistakes::from)?.into_iter().flatten().join("\n"));
    Ok(())
}
