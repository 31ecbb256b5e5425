//! The functions that models call.

use itertools::Itertools;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, Error, State, Value};

use super::relation::RelationValue;
use super::{CELLS, CUBE, CubeCall, Rendering, StageCall};
use crate::db::identifier;
use crate::diagnostic::{Context, Diagnostic, problem};
use crate::project::config::Layer;

pub fn register(environment: &mut Environment) {
    environment.add_function("ref", |state: &State, name: &str| refer(state, "model or seed", name));
    environment.add_function("source", |state: &State, source: &str, table: &str| {
        refer(state, "source", &format!("{source}.{table}"))
    });
    environment.add_function("config", config);
    environment.add_function("var", var);
    environment.add_function("env_var", env_var);
    environment.add_function("is_incremental", |state: &State| Rendering::of(state).bindings.is_incremental);
    environment.add_function("cube", cube);
    environment.add_function("cells", cells);
    environment.add_function("cell_keys", || "date, dim_key_grouping");
    environment.add_function("suffix", suffix);
}

fn refer(state: &State, kind: &str, name: &str) -> Result<Value, Error> {
    let rendering = Rendering::of(state);
    let relation = rendering.relation(name).ok_or_else(|| {
        problem!("no {kind} is named `{name}`").suggest(name, rendering.shared.relations.keys().sorted())
    })?;
    rendering.recorded().refs.push(name.to_owned());
    Ok(relation)
}

fn config(state: &State, settings: Kwargs) -> Result<&'static str, Error> {
    let rendering = Rendering::of(state);
    let mut values = serde_json::Map::new();
    for key in settings.args() {
        let value =
            serde_json::to_value(settings.get::<Value>(key)?).context(format_args!("cannot read `{key}`"))?;
        values.insert(key.to_owned(), value);
    }
    rendering.recorded().config.push(Layer { values, place: rendering.file.whole() });
    Ok("")
}

fn var(state: &State, name: &str, default: minijinja::value::Rest<Value>) -> Result<Value, Error> {
    let settings = &Rendering::of(state).shared.settings;
    let value = settings.vars.get(name).map(|value| Serde(value).into()).or(default.first().cloned());
    let unset = || {
        problem!("the variable `{name}` is not set")
            .help("set it under `vars:` in cube.yml, or give a default")
    };
    Ok(value.ok_or_else(unset)?)
}

fn env_var(name: &str, default: Option<Value>) -> Result<Value, Error> {
    let unset = || problem!("the environment variable `{name}` is not set").help("set it, or give a default");
    Ok(std::env::var(name).ok().map(Value::from).or(default).ok_or_else(unset)?)
}

fn cube(state: &State, facts: Value, options: Kwargs) -> Result<&'static str, Error> {
    let call = CubeCall {
        facts: node_name(&facts)?,
        date: options.get("date")?,
        metrics: names(&options.get("metrics")?)?,
    };
    options.assert_all_used()?;
    record_stage(state, StageCall::First(call)).map(|()| CUBE)
}

fn cells(state: &State, parent: Value) -> Result<&'static str, Error> {
    record_stage(state, StageCall::Later { parent: node_name(&parent)? }).map(|()| CELLS)
}

/// The suffixed keys, as a select list. The registry knows what each one means.
fn suffix(state: &State, suffixes: Value, keys: Value) -> Result<String, Error> {
    let rendering = Rendering::of(state);
    let pairs = names(&suffixes)?.into_iter().cartesian_product(names(&keys)?);
    let suffixed = pairs.map(|(suffix, key)| rendering.shared.registry.suffixed(&key, &suffix));
    Ok(suffixed.process_results(|keys| keys.map(|key| identifier(&key)).join(", "))?)
}

fn record_stage(state: &State, call: StageCall) -> Result<(), Error> {
    match Rendering::of(state).recorded().stage.replace(call) {
        Some(_) => Err(problem!("a model can call `cube()` or `cells()` only once").into()),
        None => Ok(()),
    }
}

fn node_name(value: &Value) -> Result<String, Diagnostic> {
    let relation = value.downcast_object_ref::<RelationValue>();
    let not_a_ref = || problem!("`{value}` is not a model").help("pass `ref('…')` or `source('…', '…')`");
    relation.map(|relation| relation.node.clone()).ok_or_else(not_a_ref)
}

/// One name, or a list of them.
fn names(value: &Value) -> Result<Vec<String>, Error> {
    let names = match value.as_str() {
        Some(name) => vec![name.to_owned()],
        None => value.try_iter()?.map(|name| name.to_string()).collect(),
    };
    if names.is_empty() {
        Err(problem!("this list is empty").help("name at least one key").into())
    } else {
        Ok(names)
    }
}
