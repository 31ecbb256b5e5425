//! The entries under `data_tests`, each turned into a template that calls its `test` block.

use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value};

use super::Loader;
use super::gates::Test;
use crate::diagnostic::yaml::Spanned;
use crate::diagnostic::{Data, Place, Result, SourceFile, problem};
use crate::project::config::merged;
use crate::project::dbt::unsupported;
use crate::project::jinja::{has_tags, sole_expression};
use crate::project::schema_file::{Column, Entry};
use crate::project::{Kind, Node};

/// Settings that may stand among a test's arguments.
const SETTINGS: [&str; 14] = [
    "severity",
    "tags",
    "enabled",
    "where",
    "limit",
    "warn_if",
    "error_if",
    "fail_calc",
    "store_failures",
    "store_failures_as",
    "meta",
    "database",
    "schema",
    "alias",
];

/// dbt evaluates these in an argument even without braces.
static CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\s*(ref|source|var|env_var)\s*\(.+\)\s*$").expect("a valid pattern"));

impl Loader<'_> {
    pub(super) fn generic_tests(
        &self,
        node: &Node,
        entry: &Entry,
        file: &Arc<SourceFile>,
    ) -> Vec<Result<Test>> {
        let of_columns = entry
            .columns
            .iter()
            .flat_map(|column| column.data_tests.iter().map(move |spec| (Some(column), spec)));
        let specs = entry.data_tests.iter().map(|spec| (None, spec)).chain(of_columns);
        let test = |(column, spec): (Option<&Column>, &Spanned<Data>)| {
            let place = file.place(spec);
            self.generic_test(node, column, &file.value(spec), &place).map_err(|mistake| mistake.at(&place))
        };
        specs.map(test).collect()
    }

    fn generic_test(
        &self,
        node: &Node,
        column: Option<&Column>,
        spec: &Value,
        place: &Place,
    ) -> Result<Test> {
        let (kind, mut arguments) = name_and_options(spec).ok_or_else(|| {
            problem!("cannot read this test")
                .help("write its name, with any options indented further beneath it")
        })?;
        let kind = match kind.split_once('.') {
            Some((package, kind)) if package == self.settings.name || package == "dbt" => kind,
            Some((package, _)) => return Err(unsupported(format_args!("the package `{package}`"))),
            None => &kind,
        };
        if !self.jinja.macros().contains(&format!("test_{kind}")) {
            let known = self.jinja.macros().iter().filter_map(|name| name.strip_prefix("test_")).sorted();
            return Err(problem!("no generic test is named `{kind}`").suggest(kind, known));
        }
        let mut take_map = |key: &str| match arguments.shift_remove(key) {
            Some(Value::Object(map)) => Ok(map),
            None | Some(Value::Null) => Ok(Map::new()),
            Some(other) => {
                Err(problem!("`{key}` cannot be {other}").help("write `name: value` pairs beneath it"))
            }
        };
        let (mut settings, nested) = (take_map("config")?, take_map("arguments")?);
        settings.extend(SETTINGS.iter().filter_map(|key| arguments.shift_remove_entry(*key)));
        arguments.shift_remove("description");
        let own_name = arguments.shift_remove("name").and_then(|name| name.as_str().map(String::from));
        arguments.extend(nested);
        let tested =
            column.map(|column| &*column.name.value).or(arguments.get("column_name").and_then(Value::as_str));
        let name = own_name.unwrap_or_else(|| [kind].into_iter().chain(tested).join("_"));
        arguments.extend(column.map(|column| ("column_name".to_owned(), column.sql().into())));

        let (inherited, given) = (self.test_layers(&place.file().name, &name), self.layer(settings, place)?);
        let model =
            match merged(inherited.iter().chain([&given])).get("where").filter(|filter| filter.is_string()) {
                Some(filter) => format!(
                    "'(select * from ' ~ {} ~ ' where ' ~ {filter} ~ '\\n) dbt_subquery'",
                    reference(node)
                ),
                None => reference(node),
            };
        let text = format!("{{{{ test_{kind}(model={model}, **{}) }}}}", expression(&arguments.into()));
        let template = SourceFile::new(&place.file().name, text);
        Ok(Test { name, template, origin: Some(place.clone()), inherited, given: Some(given) })
    }
}

fn name_and_options(spec: &Value) -> Option<(String, Map<String, Value>)> {
    if let Some(name) = spec.as_str() {
        return Some((name.to_owned(), Map::new()));
    }
    let mut map = spec.as_object()?.clone();
    if let Some(name) = map.shift_remove("test_name") {
        return Some((name.as_str()?.to_owned(), map));
    }
    match map.into_iter().exactly_one().ok()? {
        (name, Value::Object(options)) => Some((name, options)),
        (name, Value::Null) => Some((name, Map::new())),
        _ => None,
    }
}

/// The Jinja that names a node.
pub fn reference(node: &Node) -> String {
    match (&node.kind, node.name.split_once('.')) {
        (Kind::Source, Some((source, table))) => {
            format!("source({}, {})", Value::from(source), Value::from(table))
        }
        _ => format!("ref({})", Value::from(&*node.name)),
    }
}

/// An argument as Jinja, which reads JSON's scalars as they are.
pub fn expression(value: &Value) -> String {
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) if CALL.is_match(text) => text.clone(),
        Value::String(text) if has_tags(text) => {
            sole_expression(text).map_or_else(|| format!("render({value})"), |inside| format!("({inside})"))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(expression).format(", ")),
        Value::Object(map) => {
            let entries =
                map.iter().map(|(key, value)| format!("{}: {}", Value::from(&**key), expression(value)));
            format!("{{ {} }}", entries.format(", "))
        }
        scalar => scalar.to_string(),
    }
}
