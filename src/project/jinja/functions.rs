//! The functions that models call.

use std::sync::Arc;

use itertools::Itertools;
use minijinja::value::{Kwargs, Object, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::globals::default_in;
use super::mutable::from_json;
use super::relation::RelationValue;
use super::scope::Rendering;
use super::{CELLS, CUBE, CubeCall, KPIS, StageCall, has_tags};
use crate::db::identifier;
use crate::diagnostic::{Context, Diagnostic, problem};
use crate::project::config::Layer;
use crate::project::dbt::unsupported;
use crate::project::{Kind, KpiColumns, Kpis};

pub fn register(environment: &mut Environment) {
    let source =
        |state: &State, source: &str, table: &str| refer(state, "source", &format!("{source}.{table}"));
    let replaceable = [
        ("ref", Value::from_function(model)),
        ("source", Value::from_function(source)),
        ("config", Value::from_object(Configure)),
        ("var", Value::from_object(Variables)),
    ];
    environment.add_global("builtins", Value::from_pairs(replaceable.clone()));
    replaceable.into_iter().for_each(|(name, function)| environment.add_global(name, function));
    environment.add_function("is_incremental", |state: &State| Rendering::of(state).bindings.is_incremental);
    environment.add_function("render", render);
    environment.add_function("cube", cube);
    environment.add_function("cells", cells);
    environment.add_function("cell_keys", || "date, dim_key_grouping");
    environment.add_function("suffix", suffix);
    environment.add_function("kpis", kpis);
    environment.add_function("kpi_columns", kpi_columns);
}

fn model(state: &State, first: &str, second: Option<&str>, options: Kwargs) -> Result<Value, Error> {
    only(&options, "ref", &["v", "version"])?;
    for key in ["v", "version"] {
        if options.get::<Option<Value>>(key)?.is_some() {
            return Err(unsupported("a model version").into());
        }
    }
    if second.is_some() && first != Rendering::of(state).shared.settings.name {
        return Err(unsupported(format_args!("the package `{first}`")).into());
    }
    refer(state, "model or seed", second.unwrap_or(first))
}

fn refer(state: &State, kind: &str, name: &str) -> Result<Value, Error> {
    let rendering = Rendering::of(state);
    let relation = rendering.relation(name).ok_or_else(|| {
        if rendering.shared.disabled.contains(name) {
            rendering.recorded().reads_disabled = true;
            return problem!("`{name}` is disabled").help("enable it, or remove this ref");
        }
        problem!("no {kind} is named `{name}`").suggest(name, rendering.shared.nodes.keys().sorted())
    })?;
    rendering.recorded().refs.push(name.to_owned());
    Ok(relation)
}

/// `config(…)`, and `config.get(…)`.
#[derive(Debug)]
struct Configure;

impl Object for Configure {
    fn call(self: &Arc<Self>, state: &mut State, arguments: &[Value]) -> Result<Value, Error> {
        let rendering = Rendering::of(state);
        let mut values = serde_json::Map::new();
        for settings in arguments {
            match serde_json::to_value(settings).context("cannot read these settings")? {
                serde_json::Value::Object(settings) => values.extend(settings),
                other => return Err(problem!("{other} is not a setting").help("write `name=value`").into()),
            }
        }
        rendering.recorded().config.push(Layer { values, place: rendering.file.whole() });
        Ok("".into())
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        let (key, default, named): (&str, Option<Value>, Kwargs) = from_args(args)?;
        let settings = Rendering::of(state).settings();
        let value = match method {
            "get" | "require" => settings.get(key),
            "meta_get" | "meta_require" => settings.get("meta").and_then(|meta| meta.get(key)),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        };
        match value.filter(|value| !value.is_null()) {
            Some(value) => Ok(from_json(value)),
            None if method.ends_with("get") => Ok(default.or(named.get("default")?).unwrap_or(().into())),
            None => Err(problem!("the setting `{key}` is required").help("set it in `config()`").into()),
        }
    }
}

/// `var(…)`, and `var.has_var(…)`.
#[derive(Debug)]
struct Variables;

impl Object for Variables {
    fn call(self: &Arc<Self>, state: &mut State, arguments: &[Value]) -> Result<Value, Error> {
        let settings = Rendering::of(state).shared.settings.clone();
        let value = variable(&settings.vars, arguments)?;
        match value.as_str() {
            Some(text) if settings.dbt.is_some() && has_tags(text) => render(state, text).map(Value::from),
            _ => Ok(value),
        }
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        if method != "has_var" {
            return Err(ErrorKind::UnknownMethod.into());
        }
        let (name,): (&str,) = from_args(args)?;
        Ok(Rendering::of(state).shared.settings.vars.contains_key(name).into())
    }
}

pub fn variable(vars: &serde_json::Map<String, serde_json::Value>, args: &[Value]) -> Result<Value, Error> {
    let name = args.first().and_then(Value::as_str).ok_or(ErrorKind::MissingArgument)?;
    let default = default_in(&args[1..])?;
    let unset = || {
        problem!("the variable `{name}` is not set")
            .help("set it under `vars:` or with --vars, or give a default")
    };
    Ok(vars.get(name).map(from_json).or(default).ok_or_else(unset)?)
}

fn render(state: &State, text: &str) -> Result<String, Error> {
    crate::templates::check_chains(text, None)?;
    let template = state.env().template_from_str(text);
    let output = template.and_then(|template| {
        Rendering::of(state).nested(state, &template, Vec::new(), |done| Ok(done.output().to_owned()))
    });
    Ok(output.map_err(|error| crate::templates::explain(&error, &|_, _| None))?)
}

fn cube(state: &State, facts: Value, options: Kwargs) -> Result<&'static str, Error> {
    only(&options, "cube", &["date", "metrics"])?;
    let call = CubeCall {
        facts: node_name(&facts)?,
        date: options.get("date")?,
        metrics: names(&options.get("metrics")?)?,
    };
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

fn kpis(state: &State, inputs: Value, options: Kwargs) -> Result<&'static str, Error> {
    only(&options, "kpis", &["catalog", "adjustments", "grain", "labels"])?;
    let kpis = Kpis {
        inputs: node_name(&inputs)?,
        catalog: node_name(&options.get("catalog")?)?,
        adjustments: options.get::<Option<Value>>("adjustments")?.as_ref().map(node_name).transpose()?,
        grain: names(&options.get("grain")?)?,
        labels: optional_names(&options, "labels")?,
    };
    kpis.check()?;
    Rendering::of(state).recorded().kpi = Some(Kind::Kpis(kpis));
    Ok(KPIS)
}

fn kpi_columns(state: &State, of: Value, options: Kwargs) -> Result<&'static str, Error> {
    only(&options, "kpi_columns", &["kpis"])?;
    let columns = KpiColumns { of: node_name(&of)?, kpis: optional_names(&options, "kpis")? };
    Rendering::of(state).recorded().kpi = Some(Kind::KpiColumns(columns));
    Ok(KPIS)
}

/// Comes before any is read, or a misspelt argument would be reported as a missing one.
fn only(options: &Kwargs, function: &str, known: &[&str]) -> Result<(), Diagnostic> {
    match options.args().find(|key| !known.contains(key)) {
        Some(key) => Err(problem!("`{function}` has no argument `{key}`").suggest(key, known)),
        None => Ok(()),
    }
}

fn optional_names(options: &Kwargs, key: &str) -> Result<Vec<String>, Error> {
    options
        .get::<Option<Value>>(key)?
        .filter(|list| list.len() != Some(0))
        .as_ref()
        .map_or(Ok(Vec::new()), names)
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
        Err(problem!("this list is empty").help("name at least one").into())
    } else {
        Ok(names)
    }
}
