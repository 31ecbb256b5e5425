//! Makes the project's macros, and the built-in ones, callable from any template without an import.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use minijinja::value::{Kwargs, Object, Rest, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::dialect::{BODY, Definition, definitions};
use super::scope::{Extras, Rendering};
use crate::diagnostic::{Diagnostic, Mistakes, SourceFile, problem};
use crate::project::dbt::unsupported;
use crate::templates::{Templates, explain};

/// The prefixes that `adapter.dispatch` tries, in order.
const DISPATCH: [&str; 2] = ["postgres__", "default__"];

/// dbt builds relations through these, so a project's own would change its results.
const INTERNALS: &[&str] = &[
    "alter_column_comment",
    "alter_relation_comment",
    "apply_grants",
    "collect_freshness",
    "create_csv_table",
    "create_schema",
    "create_table_as",
    "create_view_as",
    "drop_relation",
    "generate_database_name",
    "get_create_index_sql",
    "get_create_table_as_sql",
    "get_create_view_as_sql",
    "get_delete_insert_merge_sql",
    "get_incremental_append_sql",
    "get_incremental_default_sql",
    "get_incremental_delete_insert_sql",
    "get_incremental_merge_sql",
    "get_merge_sql",
    "get_test_sql",
    "get_where_subquery",
    "load_csv_rows",
    "persist_docs",
    "rename_relation",
    "should_full_refresh",
];

struct Macro {
    definition: Definition,
    /// The name of its template in the environment.
    template: String,
    /// A mistake inside one is shown at the user's call.
    is_built_in: bool,
}

impl std::fmt::Debug for Macro {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<macro {}>", self.definition.name)
    }
}

impl Macro {
    /// Parts the arguments that the macro declares from its `varargs` and `kwargs`.
    fn bind(&self, state: &mut State, arguments: &[Value]) -> Result<(Vec<Value>, Extras), Error> {
        let Definition { name, parameters, template, .. } = &self.definition;
        let (positional, named): (&[Value], Kwargs) = from_args(arguments)?;
        let (declared, varargs) = positional.split_at(positional.len().min(parameters.len()));
        if !varargs.is_empty() && !template.text.contains("varargs") {
            let count = crate::diagnostic::wording::count(parameters.len(), "argument");
            return Err(problem!("`{name}` takes at most {count}").help("remove the others").into());
        }
        let (mut known, mut kwargs) = (Vec::new(), Vec::new());
        for key in named.args() {
            let value: Value = named.get(key)?;
            if key == "caller" {
                // A block can run only in the state that it was written in.
                let text = value.call(state, &[])?;
                known.push((key, Value::from_function(move || text.clone())));
            } else if parameters.iter().any(|parameter| parameter == key) {
                known.push((key, value));
            } else if template.text.contains("kwargs") {
                kwargs.push((key, value));
            } else {
                return Err(problem!("`{name}` has no argument `{key}`").suggest(key, parameters).into());
            }
        }
        let declared = declared.iter().cloned().chain([Kwargs::from_iter(known).into()]).collect();
        let kwargs = Value::from_pairs(kwargs);
        Ok((declared, vec![("varargs", varargs.to_vec().into()), ("kwargs", kwargs)]))
    }
}

impl Object for Macro {
    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
        let (declared, extras) = self.bind(state, arguments)?;
        let rendering = Rendering::of(state);
        let template = state.env().get_template(&self.template)?;
        let output = rendering.nested(state, &template, extras, |module| {
            module.with_state_mut(|inner| inner.call_macro(BODY, &declared))
        });
        let returned = rendering.recorded().returned.take();
        match (returned, output) {
            (Some(value), _) => Ok(value),
            (None, Ok(text)) => Ok(text.into()),
            (None, Err(error)) => {
                let is_here = |name: &str| name == self.template && !self.is_built_in;
                let mistake = explain(&error, &|name, range| {
                    is_here(name).then(|| self.definition.template.place(range))
                });
                let caller = (!self.is_built_in && !rendering.is_nested())
                    .then(|| format!("called from {}", rendering.file.name));
                Err(caller.into_iter().fold(mistake, Diagnostic::note).into())
            }
        }
    }
}

/// Macros under one name, as in `dbt.dateadd`.
#[derive(Debug)]
struct Namespace {
    name: String,
    macros: BTreeMap<String, Value>,
}

impl Object for Namespace {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.macros.get(key.as_str()?).cloned()
    }

    fn call_method(self: &Arc<Self>, state: &mut State, name: &str, args: &[Value]) -> Result<Value, Error> {
        let known = self.macros.keys().filter(|name| !name.starts_with('_'));
        let unknown = || {
            problem!("there is no macro `{}.{name}`", self.name)
                .help("write it in the project")
                .suggest(name, known)
        };
        self.macros.get(name).ok_or_else(unknown)?.call(state, args)
    }
}

/// The macro that `adapter.dispatch(name)` stands for.
pub fn dispatch(state: &State, name: &str) -> Result<Value, Error> {
    let missing =
        || problem!("no macro implements `{name}`").help(format!("define `default__{name}`")).into();
    DISPATCH.iter().find_map(|prefix| state.lookup(&format!("{prefix}{name}"))).ok_or_else(missing)
}

pub fn register(
    environment: &mut Environment,
    project: &str,
    templates: &Templates,
    files: &[Arc<SourceFile>],
) -> Result<(), Mistakes> {
    let built_in: Vec<_> =
        templates.names_in("dbt/").map(|name| templates.file(&format!("dbt/{name}")).clone()).collect();
    let (mut built_in, own) = (define(environment, &built_in, true)?, define(environment, files, false)?);
    for (name, value) in &mut built_in {
        environment.add_global(format!("default__{name}"), value.clone());
        if let Some(replacement) = DISPATCH.iter().find_map(|prefix| own.get(&format!("{prefix}{name}"))) {
            *value = replacement.clone();
        }
    }
    for (name, macros) in [("dbt", &built_in), (project, &own)] {
        // A project that is named `cube` or `target` must not hide the function.
        if environment.globals().all(|(global, _)| global != name) {
            let namespace = Namespace { name: name.to_owned(), macros: macros.clone() };
            environment.add_global(name.to_owned(), Value::from_object(namespace));
        }
    }
    built_in.into_iter().chain(own).for_each(|(name, value)| environment.add_global(name, value));
    environment.add_function("return", |state: &State, value: Rest<Value>| -> Result<Value, Error> {
        Rendering::of(state).recorded().returned = Some(value.first().cloned().unwrap_or_default());
        // The error unwinds the template as far as the macro's call, which finds the value.
        Err(Error::new(ErrorKind::InvalidOperation, "`return()` works only in the files of macros"))
    });
    Ok(())
}

fn define(
    environment: &mut Environment,
    files: &[Arc<SourceFile>],
    is_built_in: bool,
) -> Result<BTreeMap<String, Value>, Mistakes> {
    let (mut macros, mut homes, mut mistakes) = (BTreeMap::new(), HashMap::new(), Mistakes::default());
    for file in files {
        for definition in mistakes.keep(definitions(file)).unwrap_or_default() {
            let (name, place) = (definition.name.clone(), &definition.place);
            if let Some(first) = homes.insert(name.clone(), &file.name) {
                mistakes.push(problem!("the macro `{name}` is also in {first}").at(place).help("rename one"));
            }
            if INTERNALS
                .contains(&DISPATCH.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name))
            {
                mistakes.push(unsupported(format_args!("replacing dbt's own `{name}`")).at(place));
            }
            let template = format!("{}#{name}", file.name);
            let added = environment.add_template_owned(template.clone(), definition.template.text.clone());
            mistakes.keep(
                added.map_err(|error| explain(&error, &|_, range| Some(definition.template.place(range)))),
            );
            macros.insert(name, Value::from_object(Macro { definition, template, is_built_in }));
        }
    }
    mistakes.check().map(|()| macros)
}
