//! `cube ls` and `cube compile`. They need no database, unless a catalog of KPIs is in one.

use std::collections::{HashMap, HashSet};

use clap::Args;
use itertools::Itertools;
use rayon::prelude::*;

use super::{Global, Selectors, print};
use crate::diagnostic::wording::branch;
use crate::diagnostic::{Mistakes, Result};
use crate::kpi::Catalog;
use crate::project::{Bindings, Kind, Node, NodeId, Project, Selection};
use crate::runner::Stop;
use crate::tabular::grid;

fn selected<'a>(selectors: &Selectors, project: &'a Project) -> Result<Vec<&'a Node>, Mistakes> {
    let selection = selectors.of(project)?;
    Ok(project.dag.iter().filter(|(id, _)| selection.contains(id)).map(|(_, node)| node).collect())
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    selectors: Selectors,
    /// Draw the DAG, with each node beneath those that it reads
    #[arg(long)]
    graph: bool,
}

impl List {
    pub fn execute(self, global: &Global) -> Result<(), Stop> {
        let project = global.project()?;
        if self.graph {
            print(tree(&project, &self.selectors.of(&project)?));
            return Ok(());
        }
        table(&self.selectors, &project)
    }
}

/// A node's readers are drawn only where it first appears, so the drawing has one line for each edge.
fn tree(project: &Project, selection: &Selection) -> String {
    let (dag, mut lines, mut drawn) = (&project.dag, Vec::new(), HashSet::new());
    let roots = dag.iter().filter(|(id, node)| {
        selection.contains(id) && !node.parents.iter().any(|parent| selection.contains(parent))
    });
    let mut waiting: Vec<(NodeId, String, String)> =
        roots.map(|(id, _)| (id, String::new(), String::new())).collect();
    waiting.reverse();
    while let Some((id, lead, trunk)) = waiting.pop() {
        if !drawn.insert(id) {
            lines.push(format!("{lead}{} (see above)", dag[id].name));
            continue;
        }
        lines.push(format!("{lead}{} ({})", dag[id].name, dag[id].label()));
        for (index, &child) in
            dag.children(id).iter().filter(|child| selection.contains(child)).rev().enumerate()
        {
            let (fork, bar) = branch(index == 0);
            waiting.push((child, format!("{trunk}{fork}"), format!("{trunk}{bar}")));
        }
    }
    lines.join("\n")
}

fn table(selectors: &Selectors, project: &Project) -> Result<(), Stop> {
    let row = |node: &Node| {
        let parents = node.parents.iter().map(|&parent| &project.dag[parent].name).join(", ");
        let gates = node.gates.iter().map(|gate| &gate.name).join(", ");
        [node.name.clone(), node.label().to_owned(), parents, gates].map(Some).to_vec()
    };
    print(grid(
        &["name", "kind", "reads", "gates"],
        &selected(selectors, project)?.into_iter().map(row).collect_vec(),
    ));
    Ok(())
}

pub async fn compile(selectors: &Selectors, global: &Global) -> Result<(), Stop> {
    let project = global.project()?;
    let (nodes, mut catalogs) = (selected(selectors, &project)?, HashMap::new());
    for node in &nodes {
        let Kind::Kpis(kpis) = &node.kind else { continue };
        let source = project.dag.named(&kpis.catalog);
        let catalog = match Catalog::of_seed(source, &project) {
            Some(catalog) => catalog.map_err(Mistakes::from)?,
            None => {
                let session = global.open(&project.settings).await?;
                Catalog::of_table(source, &project, &*session.store.database.connection().await?).await?
            }
        };
        catalogs.insert(&node.name, catalog);
    }
    let compile = |node: &Node| -> Result<Option<String>> {
        let sql = match &node.kind {
            Kind::Stage(stage) if stage.cube.reads_trino() => format!(
                "-- Its facts are in Trino, out of psql's reach. `cube export --to trino:…` keeps the SQL that it runs there.\n{}",
                crate::plan::compile(stage, &project)?
            ),
            Kind::Stage(stage) => crate::plan::compile(stage, &project)?,
            Kind::Model(_, file) => {
                let sql = project.render(file, Bindings::of(&node.name))?;
                sql.wrap("", ";\n").text.trim_start().to_owned()
            }
            Kind::Kpis(kpis) => crate::kpi::compile(kpis, &catalogs[&node.name], &project)?,
            _ => return Ok(None),
        };
        project.write_target(&format!("compiled/{}", node.path()), sql.as_bytes())?;
        Ok(Some(format!("-- {}\n{sql}", node.path())))
    };
    let scripts: Result<Vec<_>> = nodes.par_iter().copied().map(compile).collect();
    print(scripts.map_err(Mistakes::from)?.into_iter().flatten().join("\n"));
    Ok(())
}
