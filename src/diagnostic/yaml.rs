//! YAML (and so JSON) read into types, with mistakes placed in the file.

use std::str::FromStr;
use std::sync::Arc;

use serde::de::DeserializeOwned;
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
        other => {
            Diagnostic::new(serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, other))
        }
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

    /// Parses a YAML string further, and places a mistake at it.
    pub fn parse<T: FromStr<Err = Diagnostic>>(self: &Arc<Self>, text: &Spanned<String>) -> Result<T> {
        text.value.parse().map_err(|mistake: Diagnostic| mistake.at(&self.place(text)))
    }
}
