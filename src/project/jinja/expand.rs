//! Jinja in the values of a dbt project's YAML files.

use std::collections::HashMap;

use minijinja::value::{Rest, Serde, ValueOrKwargs};
use minijinja::{Environment, Error};
use serde_json::{Map, Value};

use super::functions::variable;
use super::globals::{base_environment, env_var};
use super::{has_tags, sole_expression};
use crate::diagnostic::{Context, Result, problem};
use crate::templates::{check_chains, explain};

/// These are rendered when they run.
const LATE: [&str; 5] = ["loaded_at_query", "pre_hook", "post_hook", "pre-hook", "post-hook"];

pub struct Expander(Environment<'static>);

impl Expander {
    pub fn new(vars: &Map<String, Value>) -> Self {
        let (mut environment, vars) = (base_environment(), vars.clone());
        environment.add_function("var", move |arguments: Rest<ValueOrKwargs>| {
            variable(&vars, &arguments.into_values())
        });
        Self(environment)
    }

    pub fn with_secrets(mut self) -> Self {
        self.0.add_function("env_var", env_var);
        self
    }

    pub fn with_target(mut self, target: &Map<String, Value>) -> Self {
        self.0.add_global("target", Serde(target));
        self
    }

    pub fn with_docs(mut self, blocks: HashMap<String, String>) -> Self {
        self.0.add_function("doc", move |first: &str, second: Option<&str>| -> Result<String, Error> {
            let name = second.unwrap_or(first);
            let unknown = || problem!("no docs block is named `{name}`").suggest(name, blocks.keys());
            Ok(blocks.get(name).ok_or_else(unknown)?.clone())
        });
        self
    }

    pub fn text(&self, text: &str) -> Result<String> {
        if !has_tags(text) {
            return Ok(text.to_owned());
        }
        check_chains(text, None)?;
        self.0.render_str(text, ()).map_err(|error| explain(&error, &|_, _| None))
    }

    /// A string that is one expression takes that expression's type.
    pub fn value(&self, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) => match sole_expression(text) {
                Some(expression) => {
                    check_chains(text, None)?;
                    let value = self.0.compile_expression(expression).and_then(|compiled| compiled.eval(()));
                    let value = value.map_err(|error| explain(&error, &|_, _| None))?;
                    if value.is_undefined() {
                        return Err(
                            problem!("`{}` is undefined", expression.trim()).help("check its spelling")
                        );
                    }
                    serde_json::to_value(value).context("cannot use this value")?
                }
                None => self.text(text)?.into(),
            },
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect::<Result<_>>()?,
            Value::Object(map) => self.map(map)?.into(),
            other => other.clone(),
        })
    }

    pub fn map(&self, map: &Map<String, Value>) -> Result<Map<String, Value>> {
        let entry = |(key, value): (&String, &Value)| {
            let is_late = LATE.contains(&key.trim_start_matches('+'));
            Ok((key.clone(), if is_late { value.clone() } else { self.value(value)? }))
        };
        map.iter().map(entry).collect()
    }
}
