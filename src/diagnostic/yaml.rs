//! YAML (and so JSON) read into types, with mistakes placed in the file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, Location, UserMessageFormatter};

use super::{Diagnostic, Place, Result, SourceFile, problem, shape};

const MAX_DEPTH: usize = 64;

pub fn parse<T: DeserializeOwned>(file: &Arc<SourceFile>) -> Result<T> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: false,
        coerce_quoted_scalars: true,
        // A key with nothing beneath it, as when its entries are commented out, is then an empty list or map.
        null_as_string: true,
        // Hundreds of metrics may share one anchor. What the aliases expand to is still bounded.
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(&file.text, options).map_err(|error| {
        let place = error.location().map_or_else(|| file.whole(), |location| locate(file, &location));
        let mistake = describe(error.original_error()).at(&place);
        let line = error.location().and_then(|at| file.text.lines().nth(at.line().checked_sub(1)? as usize));
        line.and_then(stray_text).into_iter().fold(mistake, Diagnostic::note)
    })
}

/// What comes along when YAML is copied from a page, and is hard to tell from the parser's complaint.
fn stray_text(line: &str) -> Option<&'static str> {
    match line.trim_start() {
        _ if line.contains('\u{a0}') => Some("this line has a no-break space, which YAML takes for a letter"),
        text if text.starts_with("```") => Some("this line is a Markdown fence, and no part of the file"),
        text if text.starts_with("//") => Some("a comment starts with `#`, and not with `//`"),
        _ => None,
    }
}

fn describe(error: &Error) -> Diagnostic {
    let too_deep = || {
        problem!("this is nested more than {MAX_DEPTH} deep").help("look for brackets that are never closed")
    };
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            problem!("unknown key `{field}`").suggest(field, expected)
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            problem!("`{variant}` is not allowed here").suggest(variant, expected)
        }
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Error::InvalidScalar { ty, .. } if ty.starts_with('u') => {
            problem!("a whole number is needed here").help("write it in digits alone, such as `10`")
        }
        other => match &*serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, other) {
            "recursion limit exceeded" => too_deep(),
            message if message.contains("expected sequence") => {
                problem!("a list is needed here").help("write it as `[a, b]`, or `[a]` for one item")
            }
            message if message.contains("expected mapping") => problem!("keys and values are needed here")
                .help("write each as `key: value`, with a space after the colon"),
            message => Diagnostic::new(message),
        },
    }
}

/// A value and its place. serde-saphyr's own cannot be given a JSON Schema.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "serde_saphyr::Spanned<T>")]
pub struct Spanned<T> {
    pub value: T,
    pub referenced: Location,
    /// Differs from `referenced` if the value is an alias.
    pub defined: Location,
}

impl<T> From<serde_saphyr::Spanned<T>> for Spanned<T> {
    fn from(read: serde_saphyr::Spanned<T>) -> Self {
        Self { value: read.value, referenced: read.referenced, defined: read.defined }
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Allowed, and has no effect.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Ignored(#[schemars(with = "Value")] IgnoredAny);

fn locate(file: &Arc<SourceFile>, location: &Location) -> Place {
    let span = location.span();
    match (span.byte_offset(), span.byte_len()) {
        (Some(start), Some(length)) => file.span(start as usize..(start + length) as usize),
        _ => Place::line(&file.name, location.line()),
    }
}

impl SourceFile {
    pub fn place<T>(self: &Arc<Self>, value: &Spanned<T>) -> Place {
        locate(self, &value.referenced)
    }

    /// A scalar as it stands in the file, before YAML gave it a type.
    pub fn written<T>(self: &Arc<Self>, value: &Spanned<T>) -> &str {
        &self.text[locate(self, &value.defined).range().unwrap_or_default()]
    }

    /// Parses a YAML string further, and places a mistake at it.
    pub fn parse<T: FromStr<Err = Diagnostic>>(self: &Arc<Self>, text: &Spanned<String>) -> Result<T> {
        text.value.parse().map_err(|mistake: Diagnostic| mistake.at(&self.place(text)))
    }
}

/// A variant of an enum, written as `name: {options}` or, with no options, as just `name`.
pub struct Named<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NamedVisitor(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema + DeserializeOwned> JsonSchema for Named<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Named{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let stands_alone = |name: &&&str| Self::deserialize(Value::from(**name)).is_ok();
        let bare: Vec<_> = shape::variants::<T>().iter().filter(stands_alone).collect();
        json_schema!({ "anyOf": [{ "enum": bare }, generator.subschema_for::<T>()] })
    }
}

struct NamedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for NamedVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a name, with or without options")
    }

    fn visit_str<E: serde::de::Error>(self, name: &str) -> Result<T, E> {
        self.visit_map(MapDeserializer::new(std::iter::once((name, BTreeMap::<&str, &str>::new()))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let value = T::deserialize(MapAccessDeserializer::new(&mut map))?;
        match map.next_key::<String>()? {
            Some(key) => Err(serde::de::Error::custom(format!(
                "indent `{key}` further, so that it is among the options"
            ))),
            None => Ok(value),
        }
    }
}
