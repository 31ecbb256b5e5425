//! What JSON Schemas need to know about how YAML is read, beyond what schemars derives.

use std::fmt;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};
use serde_json::Value;

/// In draft 7, which is the newest that all editors know.
pub fn of_file<T: JsonSchema>(title: &str) -> Schema {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(loosen));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.insert("title".into(), title.into());
    schema
}

/// An editor types a scalar by its looks, but the reader by what is wanted: `2024` may be a name, `yes` a flag.
fn loosen(schema: &mut Schema) {
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(one) => vec![one.clone()],
        None => return,
    };
    let has = |key: &str| schema.get(key).is_some();
    let (more, pattern): (&[&str], _) = match types[0].as_str().unwrap_or_default() {
        "string" if !has("enum") && !has("const") && !has("pattern") => (&["number", "boolean"], None),
        "boolean" => (
            &["string"],
            Some("^([Yy]([Ee][Ss])?|[Nn][Oo]?|[Oo]([Nn]|[Ff]{2})|[Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])$"),
        ),
        "integer" | "number" => (&["string"], Some("^[-+]?[0-9.][0-9_.eE+-]*$")),
        "array" | "object" if !has("required") => (&["null"], None),
        _ => return,
    };
    let more: Vec<_> =
        more.iter().map(|&name| Value::from(name)).filter(|name| !types.contains(name)).collect();
    types.extend(more);
    schema.insert("type".into(), types.into());
    if let Some(pattern) = pattern {
        schema.insert("pattern".into(), pattern.into());
    }
}

/// Gives a key its second spelling, which schemars leaves out.
pub fn alias(key: &'static str, alias: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        let keys = schema.get_mut("properties").expect("it describes a struct");
        keys[alias] = keys[key].clone();
    }
}

/// Lists an enum's aliases beside its names.
pub fn with_aliases<T: DeserializeOwned>(schema: &mut Schema) {
    schema.insert("enum".into(), variants::<T>().into());
}

/// Every spelling that serde takes for an enum. It tells them only when it refuses another.
pub fn variants<T: DeserializeOwned>() -> &'static [&'static str] {
    T::deserialize(StrDeserializer::<Expected>::new("")).err().map_or(&[], |expected| expected.0)
}

#[derive(Debug)]
struct Expected(&'static [&'static str]);

impl de::Error for Expected {
    fn custom<T>(_: T) -> Self {
        Self(&[])
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self(expected)
    }
}

impl std::error::Error for Expected {}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected one of {:?}", self.0)
    }
}
