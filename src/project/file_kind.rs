//! The kinds of YAML file in a project, each with the JSON Schema of the type that reads it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::report::Payload;
use super::schema_file::SchemaFile;
use super::settings::SettingsFile;
use crate::diagnostic::shape;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FileKind {
    /// cube.yml
    Project,
    /// The YAML files under models/ and seeds/
    Models,
    /// The files under reports/
    Report,
}

impl FileKind {
    pub fn name(self) -> &'static str {
        ["project", "models", "report"][self as usize]
    }

    pub fn schema(self) -> Schema {
        let title = format!("cube {}", self.name());
        match self {
            Self::Project => shape::of_file::<SettingsFile>(&title),
            Self::Models => shape::of_file::<SchemaFile>(&title),
            Self::Report => shape::of_file::<ReportFile>(&title),
        }
    }
}

struct ReportFile;

impl JsonSchema for ReportFile {
    fn schema_name() -> Cow<'static, str> {
        "ReportFile".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Payload::file_schema(generator)
    }
}
