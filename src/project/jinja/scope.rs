//! One rendering in progress, and the names that only it can give a value.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use minijinja::value::{Enumerator, Object};
use minijinja::{Captured, Error, ErrorKind, State, Template, Value};
use serde_json::{Map, json};

use super::mutable::from_json;
use super::relation::RelationValue;
use super::{Bindings, Known, Recorded, Shared, ephemeral};
use crate::db::Relation;
use crate::diagnostic::SourceFile;
use crate::project::config::merged;
use crate::project::dbt::unsupported;

/// Each call takes far more of the machine's stack than a step inside one template does.
const MAX_DEPTH: usize = 40;
/// And far more time.
const FUEL_PER_CALL: u64 = 200;

/// The parts of dbt's context that query while compiling, or that lay its internals open.
const REFUSED: &[&str] = &[
    "run_query",
    "statement",
    "load_result",
    "load_relation",
    "load_cached_relation",
    "get_columns_in_relation",
    "set_sql_header",
    "should_full_refresh",
    "api",
    "flags",
    "graph",
    "modules",
    "results",
    "selected_resources",
];

/// Variables of one macro call.
pub type Extras = Vec<(&'static str, Value)>;

pub struct Rendering {
    pub shared: Shared,
    pub file: Arc<SourceFile>,
    pub bindings: Bindings,
    /// What `this` stands for. In an ephemeral model it is not the node that is being built.
    this: Option<String>,
    recorded: Mutex<Recorded>,
    depth: AtomicUsize,
}

impl Object for Rendering {}

impl fmt::Debug for Rendering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file.name)
    }
}

impl Rendering {
    pub fn new(
        shared: &Shared,
        file: &Arc<SourceFile>,
        bindings: Bindings,
        this: Option<String>,
    ) -> Arc<Self> {
        let (recorded, depth) = Default::default();
        Arc::new(Self { shared: shared.clone(), file: file.clone(), bindings, this, recorded, depth })
    }

    pub fn of(state: &State) -> Arc<Self> {
        state.lookup("_rendering").and_then(|value| value.downcast_object()).expect("every context holds it")
    }

    pub fn context(self: &Arc<Self>, extras: Extras) -> Value {
        Value::from_object(Scope { rendering: self.clone(), extras })
    }

    /// Runs another template, at the expense of the one that `state` belongs to.
    pub fn nested(
        self: &Arc<Self>,
        state: &State,
        template: &Template,
        extras: Extras,
        finish: impl FnOnce(&mut Captured) -> Result<String, Error>,
    ) -> Result<String, Error> {
        let run = || {
            let mut captured = template.render_captured(self.context(extras))?;
            let output = finish(&mut captured);
            let used = captured.state().fuel_levels().map_or(0, |(used, _)| used);
            state.consume_fuel(used + FUEL_PER_CALL).inspect_err(|_| self.recorded().returned = None)?;
            output
        };
        let is_too_deep = self.depth.fetch_add(1, Ordering::Relaxed) >= MAX_DEPTH;
        let output = if is_too_deep { Err(ErrorKind::OutOfFuel.into()) } else { run() };
        self.depth.fetch_sub(1, Ordering::Relaxed);
        output
    }

    pub fn is_nested(&self) -> bool {
        self.depth.load(Ordering::Relaxed) > 0
    }

    pub fn relation(&self, node: &str) -> Option<Value> {
        let known = self.shared.nodes.get(node)?;
        let candidate =
            self.bindings.candidate.as_ref().filter(|_| self.bindings.this.as_deref() == Some(node));
        let relation = match known.inlined {
            Some(_) => Relation::new(&known.relation.schema, ephemeral::name(node)),
            None => candidate.unwrap_or(&known.relation).clone(),
        };
        let database = self.shared.settings.database_name().map(String::from);
        let shows_schema = known.inlined.is_none();
        Some(Value::from_object(RelationValue { node: node.to_owned(), relation, database, shows_schema }))
    }

    fn known(&self) -> Option<&Known> {
        self.shared.nodes.get(self.this.as_ref()?)
    }

    /// The node's settings as they stand, with the `config()` calls so far.
    pub fn settings(&self) -> Map<String, serde_json::Value> {
        let is_seed = self.known().is_some_and(|known| known.resource_type == "seed");
        let materialized = if is_seed { "seed" } else { "view" };
        let usual = [
            ("materialized", materialized.into()),
            ("enabled", true.into()),
            ("tags", json!([])),
            ("meta", json!({})),
        ];
        let unset = ["schema", "alias", "database", "unique_key", "incremental_strategy"]
            .map(|key| (key, json!(null)));
        let mut settings: Map<_, _> =
            usual.into_iter().chain(unset).map(|(key, value)| (key.to_owned(), value)).collect();
        settings.extend(merged(
            self.known().into_iter().flat_map(|known| &known.layers).chain(&self.recorded().config),
        ));
        settings
    }

    fn model(&self) -> Option<Value> {
        let (known, name, config) = (self.known()?, self.this.as_ref()?, self.settings());
        let (project, kind) = (&self.shared.settings.name, known.resource_type);
        Some(from_json(&json!({
            "name": name,
            "alias": known.relation.name,
            "schema": known.relation.schema,
            "database": self.shared.settings.database_name(),
            "resource_type": kind,
            "package_name": project,
            "unique_id": format!("{kind}.{project}.{name}"),
            "fqn": known.fqn,
            "path": known.path.splitn(2, '/').last(),
            "original_file_path": known.path,
            "version": null,
            "tags": config["tags"],
            "meta": config["meta"],
            "config": config,
        })))
    }

    pub fn recorded(&self) -> MutexGuard<'_, Recorded> {
        self.recorded.lock().expect("no holder panics")
    }
}

#[derive(Debug)]
struct Scope {
    rendering: Arc<Rendering>,
    extras: Extras,
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        let rendering = &self.rendering;
        match key {
            "_rendering" => Some(Value::from_dyn_object(rendering.clone())),
            "this" => rendering.relation(rendering.this.as_ref()?),
            "model" => rendering.model(),
            "schema" => Some(rendering.known()?.relation.schema.as_str().into()),
            "granularity" => Some(rendering.bindings.granularity?.adjective().into()),
            "schemas" => Some(rendering.bindings.schemas.iter().cloned().collect()),
            _ => match REFUSED.iter().find(|name| **name == key && !rendering.shared.macros.contains(key)) {
                Some(name) => Some(Value::from_object(Refused { name, rendering: rendering.clone() })),
                None => self.extras.iter().find(|(name, _)| *name == key).map(|(_, value)| value.clone()),
            },
        }
    }
}

/// Reading an attribute cannot fail in Jinja, so any use is noted, and fails the rendering at its end.
#[derive(Debug)]
struct Refused {
    name: &'static str,
    rendering: Arc<Rendering>,
}

impl Object for Refused {
    fn get_value(self: &Arc<Self>, _: &Value) -> Option<Value> {
        self.rendering.recorded().refused = Some(self.name);
        None
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.rendering.recorded().refused = Some(self.name);
        Enumerator::Empty
    }

    fn call(self: &Arc<Self>, _: &mut State, _: &[Value]) -> Result<Value, Error> {
        Err(unsupported(format_args!("`{}`", self.name)).into())
    }

    fn call_method(self: &Arc<Self>, state: &mut State, _: &str, args: &[Value]) -> Result<Value, Error> {
        self.call(state, args)
    }
}
