//! Renders models and tests, and records what they refer to.

mod functions;
mod macros;
mod relation;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use minijinja::value::Object;
use minijinja::{Environment, State, UndefinedBehavior, Value, context};

use self::relation::RelationValue;
use super::Settings;
use super::config::Layer;
use crate::db::{PlacedSql, Relation};
use crate::diagnostic::{Mistakes, Result, SourceFile};
use crate::metrics::Registry;
use crate::templates::{FUEL, explain};

/// What `cube()` and `cells()` render as. The stage's SQL is printed from its plan.
pub const CUBE: &str = "cube_of_facts";
pub const CELLS: &str = "cube_cells";

pub struct Jinja {
    environment: Environment<'static>,
    shared: Shared,
    macro_files: HashMap<String, Arc<SourceFile>>,
}

/// What every rendering can look up.
#[derive(Clone)]
struct Shared {
    settings: Arc<Settings>,
    registry: Arc<Registry>,
    /// By node name.
    relations: Arc<HashMap<String, Relation>>,
}

/// What differs from one rendering of a file to the next.
#[derive(Clone, Default)]
pub struct Bindings {
    /// The node that is being built.
    pub this: Option<String>,
    /// While gates run, refs to that node lead to its candidate.
    pub candidate: Option<Relation>,
    /// The node's table exists, and is being added to.
    pub is_incremental: bool,
}

#[derive(Default)]
pub struct Recorded {
    /// Node names.
    pub refs: Vec<String>,
    pub config: Vec<Layer>,
    pub stage: Option<StageCall>,
}

pub enum StageCall {
    First(CubeCall),
    Later { parent: String },
}

pub struct CubeCall {
    pub facts: String,
    pub date: String,
    pub metrics: Vec<String>,
}

/// One rendering in progress, which functions find in the template's context.
struct Rendering {
    shared: Shared,
    file: Arc<SourceFile>,
    bindings: Bindings,
    recorded: Mutex<Recorded>,
}

impl Object for Rendering {}

impl std::fmt::Debug for Rendering {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.file.name)
    }
}

impl Rendering {
    fn of(state: &State) -> Arc<Self> {
        state.lookup("_rendering").and_then(|value| value.downcast_object()).expect("every context holds it")
    }

    fn context(self: &Arc<Self>) -> Value {
        let this = self.bindings.this.as_deref().and_then(|name| self.relation(name));
        context! { _rendering => Value::from_dyn_object(self.clone()), this => this.unwrap_or_default() }
    }

    fn relation(&self, node: &str) -> Option<Value> {
        let candidate =
            self.bindings.candidate.as_ref().filter(|_| self.bindings.this.as_deref() == Some(node));
        let relation = candidate.or(self.shared.relations.get(node))?.clone();
        Some(Value::from_object(RelationValue { node: node.to_owned(), relation }))
    }

    fn recorded(&self) -> MutexGuard<'_, Recorded> {
        self.recorded.lock().expect("no holder panics")
    }
}

impl Jinja {
    pub fn new(
        settings: Arc<Settings>,
        registry: Arc<Registry>,
        macro_files: Vec<Arc<SourceFile>>,
    ) -> Result<Self, Mistakes> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        functions::register(&mut environment);
        macros::register(&mut environment, &macro_files)?;
        let macro_files = macro_files.into_iter().map(|file| (file.name.clone(), file)).collect();
        Ok(Self {
            environment,
            shared: Shared { settings, registry, relations: Arc::default() },
            macro_files,
        })
    }

    pub fn set_relations(&mut self, relations: HashMap<String, Relation>) {
        self.shared.relations = Arc::new(relations);
    }

    pub fn render(&self, file: &Arc<SourceFile>, bindings: Bindings) -> Result<(PlacedSql, Recorded)> {
        let (shared, recorded) = (self.shared.clone(), Mutex::default());
        let rendering = Arc::new(Rendering { shared, file: file.clone(), bindings, recorded });
        let find = |name: &str| {
            if name == file.name { Some(file.clone()) } else { self.macro_files.get(name).cloned() }
        };
        let template = self.environment.template_from_named_str(&file.name, &file.text);
        let (text, spans) = template
            .and_then(|template| template.render_with_spans(rendering.context()))
            .map_err(|error| explain(&error, &find).at(&file.whole()))?;
        let own = spans.iter().filter(|span| span.name() == file.name);
        let pieces = own.map(|span| (span.output_range(), file.span(span.source_range()))).collect();
        let recorded = std::mem::take(&mut *rendering.recorded());
        Ok((PlacedSql { text, place: file.whole(), pieces }, recorded))
    }
}
