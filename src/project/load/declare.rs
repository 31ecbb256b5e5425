//! Makes a node of each source, seed and model, so that refs can be checked.

use std::sync::Arc;

use itertools::Itertools;

use super::{Loader, list_files, read_files, stem};
use crate::db::Relation;
use crate::diagnostic::{MASK, Mistakes, Place, Result, SourceFile, problem};
use crate::project::dbt::{Dbt, Quoting, unsupported};
use crate::project::schema_file::{Entry, SchemaFile, SourceSpec};
use crate::project::{Kind, Materialization, Node, Slice};
use crate::tabular::table_name;

impl Loader<'_> {
    pub(super) fn declare(
        &mut self,
        schema_files: Vec<(Arc<SourceFile>, SchemaFile)>,
    ) -> Result<(), Mistakes> {
        let (root, schema, paths) = (&self.settings.root, &self.settings.schema, &self.settings.paths);
        for path in list_files(root, &paths.seeds, &["csv", "tsv", "psv", "gz", "xlsx", "parquet"])? {
            let Some(name) = table_name(&path) else { continue };
            self.add(name, Kind::Seed, Relation::new(schema, name), SourceFile::new(&path, "").whole());
        }
        for file in read_files(root, &paths.models, &["sql"])? {
            let (name, kind) = (stem(&file.name), Kind::Model(Materialization::View, file.clone()));
            self.add(name, kind, Relation::new(schema, name), file.whole());
        }
        for (file, schema_file) in schema_files {
            let refused = [
                (schema_file.snapshots, "a snapshot"),
                (schema_file.unit_tests, "a unit test"),
                (schema_file.semantic_models, "a semantic model"),
                (schema_file.saved_queries, "a saved query"),
            ];
            for (found, what) in refused {
                found
                    .into_iter()
                    .for_each(|found| self.mistakes.push(unsupported(what).at(&file.place(&found))));
            }
            for source in schema_file.sources {
                let declared = self.declare_source(source, &file);
                self.mistakes.keep(declared);
            }
            for entry in schema_file.models.into_iter().chain(schema_file.seeds) {
                let described = self.describe(entry, &file);
                self.mistakes.keep(described);
            }
            for entry in schema_file.data_tests {
                let layer = self.layer(entry.settings(), &file.place(&entry.name));
                self.test_entries.extend(self.mistakes.keep(layer).map(|layer| (entry.name.value, layer)));
            }
        }
        self.settings.dbt.iter().for_each(|dbt| self.inherit(dbt));
        self.mistakes.check()
    }

    fn declare_source(&mut self, source: SourceSpec, file: &Arc<SourceFile>) -> Result<()> {
        let place = file.place(&source.name);
        let source_name = self.text(&source.name.value, &place)?;
        let schema = self.text(source.schema.as_ref().unwrap_or(&source_name), &place)?;
        if let Some(database) = &source.database {
            self.check_database(&self.text(database, &place)?, &place)?;
        }
        let shared = self.layer(source.settings(), &place)?;
        for table in source.tables {
            let place = file.place(&table.name);
            let table_name = self.text(&table.name.value, &place)?;
            let identifier = self.text(table.identifier.as_ref().unwrap_or(&table_name), &place)?;
            let relation = Relation::new(
                Quoting::fold(&schema, table.quoting.schema.or(source.quoting.schema)),
                Quoting::fold(&identifier, table.quoting.identifier.or(source.quoting.identifier)),
            );
            let catalog =
                source.trino_catalog.as_ref().map(|catalog| self.text(catalog, &place)).transpose()?;
            let relation = Relation { catalog, ..relation };
            let name = format!("{source_name}.{table_name}");
            self.layers.insert(name.clone(), vec![shared.clone(), self.layer(table.settings(), &place)?]);
            self.add(&name, Kind::Source, relation, place);
            self.dropped_by_dbt.extend(source.managed_by.map(|_| name.clone()));
            self.entries.insert(name, (file.clone(), table));
        }
        Ok(())
    }

    pub(super) fn check_database(&self, named: &str, place: &Place) -> Result<()> {
        match self.settings.database_name() {
            Some(own) if own != MASK && !own.eq_ignore_ascii_case(named) => {
                Err(problem!("PostgreSQL cannot reach the database `{named}` from `{own}`")
                    .at(place)
                    .help("remove `database`, or choose another target"))
            }
            _ => Ok(()),
        }
    }

    fn describe(&mut self, entry: Entry, file: &Arc<SourceFile>) -> Result<()> {
        let (name, place) = (entry.name.value.clone(), file.place(&entry.name));
        if let Some(versions) = entry.versions.as_ref().or(entry.latest_version.as_ref()) {
            return Err(unsupported("a model version").at(&file.place(versions)));
        }
        for spec in &entry.slices {
            let relation = Relation::new(&self.settings.schema, &spec.name.value);
            self.add(
                &spec.name.value,
                Kind::Slice(Slice::new(&name, spec, file)),
                relation,
                file.place(&spec.name),
            );
        }
        if !self.names.contains_key(&name) {
            let unknown = problem!("no model or seed is named `{name}`")
                .at(&place)
                .suggest(&name, self.names.keys().sorted());
            if self.settings.dbt.is_none() {
                return Err(unknown);
            }
            // dbt only warns, so its projects have such leftovers.
            tracing::warn!("{unknown}");
            return Ok(());
        }
        self.layers.insert(name.clone(), vec![self.layer(entry.settings(), &place)?]);
        match self.entries.insert(name.clone(), (file.clone(), entry)) {
            Some((first, _)) => Err(problem!("`{name}` is also described in {}", first.name)
                .at(&place)
                .help("keep one entry")),
            None => Ok(()),
        }
    }

    /// Puts the settings of each node's folders beneath its own.
    fn inherit(&mut self, dbt: &Dbt) {
        let trees = [("model", &dbt.models), ("seed", &dbt.seeds), ("source", &dbt.sources)];
        for (kind, folders) in trees {
            let nodes: Vec<&Node> = self.nodes.iter().filter(|node| node.resource_type() == kind).collect();
            for node in &nodes {
                let layers = self.layers.entry(node.name.clone()).or_default();
                layers.splice(..0, folders.layers(&node.fqn));
            }
            for path in folders.unused(nodes.iter().map(|node| &*node.fqn)) {
                tracing::warn!("dbt_project.yml: the settings under `{kind}s.{path}` apply to nothing");
            }
        }
    }
}
