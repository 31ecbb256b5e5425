//! Reads a project's files and compiles them, gathering every mistake on the way.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::config::{Config, Layer};
use super::dag::build_order;
use super::gate::keys_named;
use super::jinja::{Jinja, Recorded, StageCall};
use super::report::Report;
use super::schema_file::{Entry, SchemaFile};
use super::{
    Bindings, Check, Dag, Gate, Kind, Materialization, Node, NodeId, Project, Settings, Slice, Stage,
};
use crate::db::{PlacedSql, Relation, check_name};
use crate::diagnostic::{Mistakes, Place, Result, SourceFile, files_under, problem, yaml};
use crate::metrics::{CubeList, Registry};
use crate::templates::Templates;

const DEFAULT_CUBE_LIST: &str = "dim_cube_config.csv";

impl Project {
    pub fn load(settings: Settings) -> Result<Self, Mistakes> {
        let settings = Arc::new(settings);
        let root = &settings.root;
        let templates = Arc::new(Templates::of_project(root)?);
        let mut schema_files = read_schema_files(root)?;
        let metrics = schema_files
            .iter_mut()
            .flat_map(|(file, schema)| schema.metrics.drain(..).map(|spec| (file.clone(), spec)));
        let registry = Arc::new(Registry::new(metrics.collect(), templates.clone())?);
        let jinja = Jinja::new(settings.clone(), registry.clone(), read_files(root, "macros", &["sql"])?)?;

        let (nodes, names, entries, mistakes) = Default::default();
        let mut loader =
            Loader { settings: &settings, registry: &registry, jinja, nodes, names, entries, mistakes };
        loader.declare(schema_files)?;
        let stage_calls = loader.render_models()?;
        loader.compile_stages(stage_calls)?;
        loader.check_slices();
        loader.attach_gates();
        loader.attach_tests()?;
        loader.add_reports()?;
        loader.mistakes.check()?;
        let Loader { jinja, nodes, .. } = loader;
        Ok(Self { dag: Dag::new(nodes)?, jinja, settings, templates, registry })
    }
}

struct Loader<'a> {
    settings: &'a Settings,
    registry: &'a Registry,
    jinja: Jinja,
    nodes: Vec<Node>,
    names: HashMap<String, NodeId>,
    /// What the YAML files say of each node.
    entries: HashMap<String, (Arc<SourceFile>, Entry)>,
    mistakes: Mistakes,
}

impl Loader<'_> {
    /// Makes a node of each source, seed and model, so that refs can be checked.
    fn declare(&mut self, schema_files: Vec<(Arc<SourceFile>, SchemaFile)>) -> Result<(), Mistakes> {
        let (root, schema) = (&self.settings.root, &self.settings.schema);
        for path in files_under(root, "seeds", &["csv"])? {
            let name = stem(&path);
            self.add(name, Kind::Seed, Relation::new(schema, name), SourceFile::new(&path, "").whole());
        }
        for file in read_files(root, "models", &["sql"])? {
            let (name, kind) = (stem(&file.name), Kind::Model(Materialization::View, file.clone()));
            self.add(name, kind, Relation::new(schema, name), file.whole());
        }
        for (file, schema_file) in schema_files {
            for source in schema_file.sources {
                for table in source.tables {
                    let name = format!("{}.{}", source.name, table.name.value);
                    let identifier = table.identifier.as_ref().unwrap_or(&table.name.value);
                    let relation = Relation::new(source.schema.as_ref().unwrap_or(&source.name), identifier);
                    self.add(&name, Kind::Source, relation, file.place(&table.name));
                    self.entries.insert(name, (file.clone(), table));
                }
            }
            for entry in schema_file.models.into_iter().chain(schema_file.seeds) {
                let (name, place) = (entry.name.value.clone(), file.place(&entry.name));
                for spec in &entry.slices {
                    let (kind, relation) = (
                        Kind::Slice(Slice::new(&name, spec, &file)),
                        Relation::new(schema, &spec.name.value),
                    );
                    self.add(&spec.name.value, kind, relation, file.place(&spec.name));
                }
                if !self.names.contains_key(&name) {
                    let known = self.names.keys().sorted();
                    self.mistakes.push(
                        problem!("no model or seed is named `{name}`").at(&place).suggest(&name, known),
                    );
                } else if let Some((first, _)) = self.entries.insert(name.clone(), (file.clone(), entry)) {
                    self.mistakes.push(
                        problem!("`{name}` is also described in {}", first.name)
                            .at(&place)
                            .help("keep one entry"),
                    );
                }
            }
        }
        self.mistakes.check()
    }

    fn add(&mut self, name: &str, kind: Kind, relation: Relation, place: Place) {
        if let Some(first) = self.names.insert(name.to_owned(), NodeId(self.nodes.len())) {
            let first = &self.nodes[first.0].place;
            self.mistakes
                .push(problem!("`{name}` is the name of {first} already").at(&place).help("rename one"));
        }
        self.nodes.push(Node::new(name.to_owned(), kind, relation, Config::default(), place));
    }

    /// Renders each model once, for its configuration and its refs.
    fn render_models(&mut self) -> Result<HashMap<String, (PlacedSql, StageCall)>, Mistakes> {
        self.share_relations();
        let render = |node: &Node| match &node.kind {
            Kind::Model(_, file) => self
                .jinja
                .render(file, Bindings { this: Some(node.name.clone()), ..Bindings::default() })
                .map(Some),
            _ => Ok(None),
        };
        let rendered: Vec<_> = self.nodes.par_iter().map(render).collect();
        let (mut stage_calls, mut refs) = (HashMap::new(), HashMap::new());
        for (node, rendered) in self.nodes.iter_mut().zip(rendered) {
            let Some((sql, recorded)) = self.mistakes.keep(rendered).map(Option::unzip) else { continue };
            let mut recorded = recorded.unwrap_or_default();
            if let Kind::Slice(slice) = &node.kind {
                recorded.refs.push(slice.cube.clone());
            }
            let configured = configure(node, self.entries.get(&node.name), &recorded);
            self.mistakes.keep(configured.map_err(|mistake| mistake.at(&node.place)));
            stage_calls.extend(sql.zip(recorded.stage).map(|call| (node.name.clone(), call)));
            refs.insert(node.name.clone(), recorded.refs);
        }
        self.nodes.retain(|node| node.config.enabled != Some(false));
        self.names =
            self.nodes.iter().enumerate().map(|(index, node)| (node.name.clone(), NodeId(index))).collect();
        let mut owners = HashMap::new();
        for node in &mut self.nodes {
            for name in refs.remove(&node.name).unwrap_or_default().into_iter().unique() {
                let disabled = || {
                    problem!("`{name}` is disabled")
                        .at(&node.place.find(&name))
                        .help("enable it, or remove this ref")
                };
                node.parents.extend(self.mistakes.keep(self.names.get(&name).ok_or_else(disabled)));
            }
            if !matches!(node.kind, Kind::Source)
                && let Some(first) = owners.insert(node.relation.clone(), node.name.clone())
            {
                self.mistakes
                    .push(problem!("`{first}` builds {} already", node.relation.plain()).at(&node.place));
            }
        }
        self.share_relations();
        self.mistakes.check().map(|()| stage_calls)
    }

    fn share_relations(&mut self) {
        self.jinja.set_relations(
            self.nodes.iter().map(|node| (node.name.clone(), node.relation.clone())).collect(),
        );
    }

    fn compile_stages(&mut self, calls: HashMap<String, (PlacedSql, StageCall)>) -> Result<(), Mistakes> {
        for id in build_order(&self.nodes)? {
            let node = &self.nodes[id.0];
            let Some((sql, call)) = calls.get(&node.name) else { continue };
            let stage = match call {
                StageCall::First(call) => {
                    let list = node.config.dimensions.as_deref().unwrap_or(DEFAULT_CUBE_LIST);
                    let facts = &self.nodes[self.names[&call.facts].0];
                    CubeList::read(&self.settings.root, list).and_then(|list| {
                        Stage::first(&node.name, sql, call, (facts, list, &node.config), self.registry)
                    })
                }
                StageCall::Later { parent } => match self.nodes[self.names[parent].0].stage() {
                    Some(parent) => Stage::later(&node.name, sql, parent, self.registry),
                    // The parent's own mistakes have been noted.
                    None if calls.contains_key(parent) => continue,
                    None => Err(problem!("`cells()` reads a cube stage, and `{parent}` is not one")
                        .at(&node.place.find(parent))
                        .help("use `cube()` on a table of facts")
                        .into()),
                },
            };
            if let Some(stage) = self.mistakes.keep(stage) {
                self.nodes[id.0].kind = Kind::Stage(Arc::new(stage));
            }
        }
        self.mistakes.check()
    }

    fn check_slices(&mut self) {
        for node in &self.nodes {
            if let Kind::Slice(slice) = &node.kind {
                let checked = slice.check(self.nodes[node.parents[0].0].stage(), self.registry);
                self.mistakes.keep(checked.map_err(|mistake| mistake.at(&node.place)));
            }
        }
    }

    fn attach_gates(&mut self) {
        for node in &mut self.nodes {
            let Some((file, entry)) = self.entries.remove(&node.name) else { continue };
            let gates = entry.gates.into_iter().map(|spec| Gate::declared(spec, &file, node, self.registry));
            node.gates = gates.filter_map(|gate| self.mistakes.keep(gate)).collect();
        }
    }

    /// A test gates the last-built node that it refers to, which waits for the others.
    fn attach_tests(&mut self) -> Result<()> {
        let position: HashMap<_, _> = build_order(&self.nodes)?.into_iter().zip(0..).collect();
        for file in read_files(&self.settings.root, "tests", &["sql"])? {
            let Some(Some((gate, mut inputs))) = self.mistakes.keep(self.test(&file)) else { continue };
            inputs.sort_by_key(|id| position[id]);
            let node = &mut self.nodes[inputs.pop().expect("a test has a ref").0];
            node.gate_inputs.extend(inputs);
            node.gates.push(gate);
        }
        Ok(())
    }

    fn test(&self, file: &Arc<SourceFile>) -> Result<Option<(Gate, Vec<NodeId>)>> {
        let (sql, recorded) = self.jinja.render(file, Bindings::default())?;
        let config = Config::from_layers(&recorded.config)?;
        if config.enabled == Some(false) {
            return Ok(None);
        }
        let inputs: Vec<_> = recorded.refs.iter().unique().map(|name| self.names[name]).collect();
        if inputs.is_empty() {
            return Err(problem!("this test gates nothing")
                .at(&file.whole())
                .help("name its table with `ref()` or `source()`"));
        }
        let stages: Vec<_> = inputs.iter().filter_map(|id| self.nodes[id.0].stage()).collect();
        for key in keys_named(&sql.text) {
            if let Some(Err(mistake)) =
                stages.iter().map(|stage| stage.key(&key, self.registry)).find_or_last(Result::is_ok)
            {
                return Err(mistake.at(&file.whole().find(&key)));
            }
        }
        let (name, severity) = (stem(&file.name).to_owned(), config.severity.unwrap_or_default());
        Ok(Some((
            Gate {
                name,
                severity,
                check: Check::Query { file: file.clone(), pass_condition: None },
                place: file.whole(),
            },
            inputs,
        )))
    }

    fn add_reports(&mut self) -> Result<()> {
        for file in read_files(&self.settings.root, "reports", &["yml", "yaml", "json"])? {
            let name = stem(&file.name);
            let report = Report::read(name, &file, &self.nodes, self.registry, &self.settings.schema);
            let Some(report) = self.mistakes.keep(report) else { continue };
            let (table, input) = (report.table.clone(), report.input);
            self.add(name, Kind::Report(Arc::new(report)), table, file.whole());
            self.nodes.last_mut().expect("just added").parents.extend(input);
        }
        Ok(())
    }
}

fn configure(node: &mut Node, entry: Option<&(Arc<SourceFile>, Entry)>, recorded: &Recorded) -> Result<()> {
    let described = entry.map(|(file, entry)| Layer { values: entry.config.clone(), place: file.whole() });
    node.config = Config::from_layers(described.iter().chain(&recorded.config))?;
    if let Some(alias) = &node.config.alias {
        node.relation.name.clone_from(alias);
    }
    check_name(&node.relation.name)?;
    let config = &node.config;
    let shapes_a_cube = config.dimensions.is_some() || config.start.is_some() || config.through.is_some();
    if shapes_a_cube && !matches!(recorded.stage, Some(StageCall::First(_))) {
        return Err(problem!("`dimensions`, `start` and `through` have no effect here")
            .help("set them on the stage that calls `cube()`; later stages follow it"));
    }
    if let Kind::Model(materialization, _) = &mut node.kind {
        let usual = if recorded.stage.is_some() { Materialization::Cube } else { Materialization::View };
        *materialization = config.materialized.unwrap_or(usual);
        if (*materialization == Materialization::Cube) != recorded.stage.is_some() {
            return Err(problem!("`materialized='cube'` and a call of `cube()` or `cells()` go together")
                .at(&node.place.find("materialized")));
        }
    }
    Ok(())
}

fn read_schema_files(root: &Path) -> Result<Vec<(Arc<SourceFile>, SchemaFile)>, Mistakes> {
    let mut mistakes = Mistakes::default();
    let files = [read_files(root, "models", &["yml", "yaml"])?, read_files(root, "seeds", &["yml", "yaml"])?]
        .concat();
    let parsed: Vec<_> = files
        .into_par_iter()
        .map(|file| Ok((file.clone(), yaml::parse::<Option<_>>(&file)?.unwrap_or_default())))
        .collect();
    let parsed = parsed.into_iter().filter_map(|parsed: Result<_>| mistakes.keep(parsed)).collect();
    mistakes.check().map(|()| parsed)
}

fn read_files(root: &Path, folder: &str, endings: &[&str]) -> Result<Vec<Arc<SourceFile>>> {
    files_under(root, folder, endings)?.iter().map(|name| SourceFile::read(root, name)).collect()
}

fn stem(path: &str) -> &str {
    Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or(path)
}
