//! YAML (and so JSON) read into types, with mistakes placed in the file.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor};
pub use serde_saphyr::Spanned;
use serde_saphyr::{Error, Location, UserMessageFormatter};

use super::{Diagnostic, Place, Result, SourceFile, problem};

pub fn parse<T: DeserializeOwned>(file: &Arc<SourceFile>) -> Result<T> {
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: false };
    serde_saphyr::from_str_with_options(&file.text, options).map_err(|error| {
        let place = error.location().map_or_else(|| file.whole(), |location| locate(file, &location));
        describe(error.original_error()).at(&place)
    })
}

fn describe(error: &Error) -> Diagnostic {
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            problem!("unknown key `{field}`").suggest(field, expected)
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            problem!("`{variant}` is not allowed here").suggest(variant, expected)
        }
        other => match &*serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, other) {
            message if message.contains("expected sequence") => {
                problem!("a list is needed here").help("write it as `[a, b]`, or `[a]` for one item")
            }
            message => Diagnostic::new(message),
        },
    }
}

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
