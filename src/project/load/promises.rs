//! What dbt's schema files promise of a node, as gates and hooks: contracts, freshness, comments and grants.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::Loader;
use super::gates::Test;
use super::generic::{expression, reference};
use crate::diagnostic::{Place, Result, SourceFile, problem};
use crate::project::dbt::unsupported;
use crate::project::gate::Age;
use crate::project::jinja::Derived;
use crate::project::schema_file::{Constraint, Entry};
use crate::project::{Check, Contract, Gate, Hook, Node, NodeId, Severity};

static PLAIN_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\w+$").expect("a valid pattern"));

impl Loader<'_> {
    /// Gives back the tests that stand for constraints.
    pub(super) fn keep_promises(
        &mut self,
        id: NodeId,
        entry: &Entry,
        file: &Arc<SourceFile>,
    ) -> Result<Vec<Test>> {
        let place = file.place(&entry.name);
        self.comment(id, entry, file)?;
        self.check_freshness(id, &place);
        let node = &self.nodes[id.0];
        if !node.config.dbt.is_contract_enforced {
            return Ok(Vec::new());
        }
        let mut columns = IndexMap::new();
        let mut tests: Vec<_> = (entry.constraints.iter())
            .map(|constraint| {
                constraint_test(node, &constraint.value, &constraint.value.columns, file.place(constraint))
            })
            .try_collect()?;
        for column in &entry.columns {
            let place = file.place(&column.name);
            let untyped = || {
                problem!("a column of an enforced contract needs a type").at(&place).help("set `data_type`")
            };
            let data_type = self.text(column.data_type.as_ref().ok_or_else(untyped)?, &place)?;
            let is_alias = data_type.eq_ignore_ascii_case("string");
            columns.insert(column.stored_name(), Some(if is_alias { "text".to_owned() } else { data_type }));
            for constraint in &column.constraints {
                tests.push(constraint_test(
                    node,
                    &constraint.value,
                    &[column.sql()],
                    file.place(constraint),
                )?);
            }
        }
        if columns.is_empty() {
            return Err(problem!("this contract has no columns")
                .at(&place)
                .help("list each, with its `data_type`"));
        }
        let check = Check::Contract(Contract { columns, exact: true, ..Contract::default() });
        self.nodes[id.0].gates.push(Gate {
            name: "contract".to_owned(),
            severity: Severity::Error,
            check,
            place,
        });
        Ok(tests)
    }

    fn check_freshness(&mut self, id: NodeId, place: &Place) {
        let (config, name) = (self.nodes[id.0].config.dbt.clone(), self.nodes[id.0].name.clone());
        let limits = [
            ("freshness", Severity::Error, config.error_after),
            ("freshness_warning", Severity::Warn, config.warn_after),
        ];
        for (gate, severity, threshold) in limits {
            let Some(max_age) = threshold.and_then(|threshold| threshold.duration()) else { continue };
            let mut query = |newest: String| {
                let sql = format!("select newest::timestamptz from ({newest}\n) as found (newest)");
                let template = SourceFile::new(&place.file().name, sql);
                let file = self.jinja.derive(Derived {
                    template,
                    origin: Some(place.clone()),
                    frame: Default::default(),
                });
                let condition = format!("newest >= now() - interval '{} minutes'", max_age.as_mins());
                Check::Query { file, pass_condition: Some(condition) }
            };
            let check = match (&config.loaded_at_field, &config.loaded_at_query, &config.freshness_filter) {
                (Some(field), _, None) if PLAIN_NAME.is_match(field) => {
                    Check::Freshness { column: Some(field.to_ascii_lowercase()), max_age: Age(max_age) }
                }
                (Some(field), _, filter) => query(format!(
                    "select max({field}) from {{{{ this }}}} where {}",
                    filter.as_deref().unwrap_or("true")
                )),
                (None, Some(sql), _) => query(sql.clone()),
                (None, None, _) => {
                    tracing::warn!(
                        "{place}: `{name}` has no `loaded_at_field`, so its freshness is not checked"
                    );
                    break;
                }
            };
            self.nodes[id.0].gates.push(Gate {
                name: gate.to_owned(),
                severity,
                check,
                place: place.clone(),
            });
        }
    }

    /// Every description is rendered, so that a missing docs block is found whether or not it is stored.
    fn comment(&mut self, id: NodeId, entry: &Entry, file: &Arc<SourceFile>) -> Result<()> {
        let (node, place) = (&self.nodes[id.0], file.place(&entry.name));
        let render =
            |text: &Option<String>, place: &Place| self.text(text.as_deref().unwrap_or_default(), place);
        let (description, mut columns) = (render(&entry.description, &place)?, IndexMap::new());
        for column in &entry.columns {
            columns.insert(column.stored_name(), render(&column.description, &file.place(&column.name))?);
        }
        let wanted = &node.config.dbt.persist_docs;
        let description = if wanted.relation { &*description } else { "" };
        columns.retain(|_, text| wanted.columns && !text.is_empty());
        if !description.is_empty() || !columns.is_empty() {
            let kind = if matches!(node.label(), "view" | "cube" | "slice") { "view" } else { "table" };
            self.add_hook(id, "_comment", json!([kind, description, columns]), place);
        }
        Ok(())
    }

    pub(super) fn grant(&mut self, id: NodeId) {
        let node = &self.nodes[id.0];
        if node.config.dbt.grants.values().any(|roles| !roles.is_empty()) {
            self.add_hook(id, "_grant", json!([node.config.dbt.grants]), node.place.clone());
        }
    }

    fn add_hook(&mut self, id: NodeId, call: &str, arguments: Value, place: Place) {
        if self.nodes[id.0].is_published() {
            let template = SourceFile::new(&place.file().name, format!("{{{{ {call}(*{arguments}) }}}}"));
            let file =
                self.jinja.derive(Derived { template, origin: Some(place), frame: Default::default() });
            self.nodes[id.0].config.post_hooks.push(Hook { file, in_transaction: true });
        }
    }
}

/// The query for the rows that the server would have turned away.
fn constraint_test(node: &Node, constraint: &Constraint, columns: &[String], place: Place) -> Result<Test> {
    let Constraint { kind, name, expression: condition, to, to_columns, .. } = constraint;
    let (table, listed) = (format!("{{{{ {} }}}}", reference(node)), columns.join(", "));
    let repeated = format!("select {listed} from {table} group by {listed} having");
    let sql = match (&**kind, condition, to) {
        ("check", Some(condition), _) => format!("select * from {table} where not ({condition})"),
        ("not_null" | "unique" | "primary_key" | "foreign_key", ..) if columns.is_empty() => {
            return Err(problem!("this constraint names no columns")
                .at(&place)
                .help("list them under `columns`"));
        }
        ("not_null", ..) => format!("select * from {table} where num_nulls({listed}) > 0"),
        ("unique", ..) => format!("{repeated} count(*) > 1 and num_nulls({listed}) = 0"),
        ("primary_key", ..) => format!("{repeated} count(*) > 1 or num_nulls({listed}) > 0"),
        ("foreign_key", _, Some(to)) if !to_columns.is_empty() => format!(
            "{repeated} num_nulls({listed}) = 0 except select {} from {{{{ {} }}}}",
            to_columns.join(", "),
            expression(&to.as_str().into())
        ),
        _ => return Err(unsupported(format_args!("this form of the constraint `{kind}`")).at(&place)),
    };
    let name = name.clone().unwrap_or_else(|| {
        ["constraint", kind].into_iter().chain(columns.iter().map(String::as_str)).join("_")
    });
    let template = SourceFile::new(&place.file().name, sql);
    Ok(Test { name, template, origin: Some(place), inherited: Vec::new(), given: None })
}
