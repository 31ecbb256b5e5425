//! `cube init --from-dbt`: a project beside a dbt project, which reads what that one builds.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::word;
use crate::diagnostic::{Result, SourceFile, problem};

#[derive(Deserialize)]
struct Manifest {
    metadata: Metadata,
    nodes: IndexMap<String, Entry>,
    sources: IndexMap<String, Entry>,
}

#[derive(Deserialize)]
struct Metadata {
    project_name: Option<String>,
    adapter_type: String,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    resource_type: String,
    schema: String,
    /// Of a model or a seed.
    alias: Option<String>,
    /// Of a source.
    identifier: Option<String>,
    source_name: Option<String>,
    /// As dbt writes it in SQL. An ephemeral model has none.
    relation_name: Option<String>,
}

impl Entry {
    /// The server folds a part that dbt does not quote.
    fn stored(&self, part: &str) -> String {
        let is_quoted = self.relation_name.as_ref().is_some_and(|name| name.contains(&format!("\"{part}\"")));
        if is_quoted { part.to_owned() } else { part.to_ascii_lowercase() }
    }
}

/// What the templates of the new project are rendered with.
pub fn context(manifest: &Path, schema: Option<&str>) -> Result<Value> {
    let file = SourceFile::read(Path::new(""), &manifest.to_string_lossy())?;
    let Manifest { metadata, nodes, sources } = serde_json::from_str(&file.text).map_err(|error| {
        problem!("{} is not a dbt manifest: {error}", file.name)
            .help("`dbt parse` writes one, as target/manifest.json")
    })?;
    if metadata.adapter_type != "postgres" {
        return Err(problem!("this project is for `{}`", metadata.adapter_type)
            .help("use a manifest of dbt-postgres"));
    }
    let mut groups: BTreeMap<(String, String, bool), BTreeMap<String, String>> = BTreeMap::new();
    for entry in nodes.values().chain(sources.values()).filter(|entry| entry.relation_name.is_some()) {
        let Some(identifier) = entry.alias.as_ref().or(entry.identifier.as_ref()) else { continue };
        let schema = entry.stored(&entry.schema);
        let group = match (&*entry.resource_type, &entry.source_name) {
            ("source", Some(name)) => (name.clone(), schema, false),
            ("model" | "seed" | "snapshot", _) => (schema.clone(), schema, true),
            _ => continue,
        };
        let tables = groups.entry(group).or_default();
        // The versions of a model share its name.
        let name = if tables.contains_key(&entry.name) { identifier } else { &entry.name };
        tables.insert(name.clone(), entry.stored(identifier));
    }
    let name = format!("{}_cubes", word(&metadata.project_name.unwrap_or_default(), "dbt", |_| false));
    let schema = schema.unwrap_or(&name);
    if groups.keys().any(|(_, theirs, _)| theirs == schema) {
        return Err(
            problem!("the dbt project uses the schema `{schema}`").help("choose another, with --schema")
        );
    }
    let source = |((name, schema, is_built), tables): (&(String, String, bool), _)| {
        let is_taken = !is_built && groups.contains_key(&(name.clone(), name.clone(), true));
        let name = if is_taken { format!("{name}_sources") } else { name.clone() };
        json!({ "name": name, "schema": schema, "is_built": is_built, "tables": tables })
    };
    Ok(json!({ "name": name, "schema": schema, "sources": groups.iter().map(source).collect::<Vec<_>>() }))
}
