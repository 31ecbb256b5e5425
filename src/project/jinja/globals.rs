//! The names that dbt gives every template, and the Python that its Jinja lets through.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use minijinja::value::{Kwargs, Object, ObjectRepr, Rest, Serde, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::scope::Rendering;
use super::{macros, mutable};
use crate::db::{identifier, literal};
use crate::diagnostic::{Context, Diagnostic, SECRET_PREFIX, problem};
use crate::project::Settings;
use crate::project::dbt::unsupported;
use crate::templates::FUEL;

/// The release whose behaviour is followed.
const DBT_VERSION: &str = "1.10.0";

/// What templates in YAML have, too.
pub fn base_environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(200);
    mutable::register(&mut environment);
    environment.add_function("env_var", |name: &str, rest: Rest<ValueOrKwargs>| {
        if name.starts_with(SECRET_PREFIX) {
            let mistake = problem!("`{name}` is a secret, which only profiles.yml may read");
            return Err(mistake.help(format!("if it is not one, name it without `{SECRET_PREFIX}`")).into());
        }
        env_var(name, rest)
    });
    environment.add_filter("as_text", |value: Value| value.to_string());
    for name in ["as_bool", "as_number", "as_native"] {
        environment.add_filter(name, |value: Value| match value.as_str() {
            Some("True") => true.into(),
            Some("False") => false.into(),
            Some(text) => fromjson(text).unwrap_or_else(|_| value.clone()),
            None => value,
        });
    }
    environment
}

pub fn env_var(name: &str, rest: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let default = default_in(&rest.into_values())?;
    let unset = || problem!("the environment variable `{name}` is not set").help("set it, or give a default");
    Ok(std::env::var(name).ok().map(Value::from).or(default).ok_or_else(unset)?)
}

/// A default, given by position or by name. `none` is one too.
pub fn default_in(arguments: &[Value]) -> Result<Option<Value>, Error> {
    let (positional, named): (&[Value], Kwargs) = from_args(arguments)?;
    Ok(positional.first().cloned().or(named.has("default").then(|| named.get("default")).transpose()?))
}

fn fromjson(text: &str) -> Result<Value, Error> {
    Ok(mutable::from_json(&serde_json::from_str(text).context("cannot read this as JSON")?))
}

pub fn register(environment: &mut Environment, settings: &Settings) {
    if settings.dbt.is_some() {
        environment.set_undefined_behavior(UndefinedBehavior::Lenient);
    }
    environment.add_global("target", Serde(&settings.target));
    environment.add_global("project_name", settings.name.as_str());
    environment.add_global("dbt_version", DBT_VERSION);
    environment.add_global("execute", true);
    environment.add_global("invocation_id", uuid::Uuid::new_v4().to_string());
    environment.add_global("run_started_at", Value::from_object(Moment(Timestamp::now())));
    environment.add_global("adapter", Value::from_object(Adapter));
    let fail = |message: String| Err::<Value, Error>(Diagnostic::new(message).into());
    let warn = |state: &State, message: String| say(state, || tracing::warn!("{message}"));
    let exceptions =
        [("raise_compiler_error", Value::from_function(fail)), ("warn", Value::from_function(warn))];
    environment.add_global("exceptions", Value::from_pairs(exceptions));
    environment.add_function(
        "log",
        |state: &State, message: Option<String>, info: Option<bool>, named: Kwargs| {
            let message = message.or(named.get("msg")?).unwrap_or_default();
            let is_shown = info.or(named.get("info")?) == Some(true);
            Ok::<_, Error>(if is_shown { say(state, || tracing::info!("{message}")) } else { "" })
        },
    );
    environment
        .add_function("print", |state: &State, message: String| say(state, || tracing::info!("{message}")));
    environment.add_function("fromjson", fromjson);
    environment.add_function("tojson", |state: &mut State, value: Value| {
        // The filter has Python's spacing, but also escapes what is unsafe in HTML.
        let json = state.apply_filter("tojson", &[value])?.to_string();
        let plain = |json: String, c: char| json.replace(&format!("\\u{:04x}", u32::from(c)), &c.to_string());
        Ok::<_, Error>("<>&'".chars().fold(json, plain))
    });
    environment
        .add_function("zip", |state: &mut State, lists: Rest<Value>| state.apply_filter("zip", &lists));
    environment.add_function("set", |items: Vec<Value>| items.into_iter().unique().collect_vec());
    environment.add_filter("_identifier", identifier);
    environment.add_filter("_quoted", |text: String| literal(&text));
}

/// Every template is also rendered while the project loads, and must not speak twice.
fn say(state: &State, speak: impl FnOnce()) -> &'static str {
    if Rendering::of(state).shared.is_loaded {
        speak();
    }
    ""
}

#[derive(Debug)]
struct Adapter;

impl Object for Adapter {
    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        let first = args.first().map(|first| match first.is_kwargs() {
            true => first.get_attr("macro_name").unwrap_or_default().to_string(),
            false => first.to_string(),
        });
        match (method, first) {
            ("dispatch", Some(name)) => macros::dispatch(state, &name),
            ("quote", Some(name)) => Ok(identifier(&name).into()),
            ("type", None) => Ok("postgres".into()),
            _ => Err(unsupported(format_args!("`adapter.{method}`")).into()),
        }
    }
}

/// `run_started_at`, which is a `datetime` in UTC.
#[derive(Debug)]
struct Moment(Timestamp);

impl Moment {
    fn format(&self, pattern: &str) -> Result<String, Error> {
        // Python's `%f` always has six digits.
        let pattern = pattern.replace("%f", "%6f");
        Ok(jiff::fmt::strtime::format(pattern, self.0).context("cannot format the time")?)
    }
}

impl Object for Moment {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let time = jiff::tz::Offset::UTC.to_datetime(self.0);
        Some(match key.as_str()? {
            "year" => time.year().into(),
            "month" => time.month().into(),
            "day" => time.day().into(),
            "hour" => time.hour().into(),
            "minute" => time.minute().into(),
            "second" => time.second().into(),
            _ => return None,
        })
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, args: &[Value]) -> Result<Value, Error> {
        match (method, args) {
            ("strftime", [pattern]) => self.format(&pattern.to_string()),
            ("isoformat", []) => self.format("%FT%T.%f+00:00"),
            ("date", []) => self.format("%F"),
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
        .map(Value::from)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.strftime("%F %T.%6f+00:00"))
    }
}
