//! `cube schema`, held against a validator and against the program.

use std::fs;
use std::path::Path;

use boon::{Compiler, Schemas};
use serde_json::Value;

use crate::harness::Project;

fn validator(kind: &str) -> impl Fn(&str) -> Result<(), String> + use<> {
    let schema = serde_json::from_str(&Project::blank().ok(&format!("schema {kind}")).stdout).unwrap();
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.add_resource("urn:cube", schema).unwrap();
    let index = compiler.compile("urn:cube", &mut schemas).unwrap();
    move |yaml| {
        // As in editors, only `true` and `false` are booleans.
        let options = serde_saphyr::options! { strict_booleans: true };
        let value: Value = serde_saphyr::from_str_with_options(yaml, options).unwrap();
        schemas.validate(&value, index).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn the_demo_and_the_examples_fit_their_schemas() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let [project, models, report] = ["project", "models", "report"].map(validator);
    let walk = ["cube.yml", "models", "seeds", "reports", "examples"].into_iter().flat_map(|start| {
        let walk = walkdir::WalkDir::new(root.join(start)).into_iter();
        walk.filter_entry(|entry| entry.file_name() != "target" && entry.file_name() != ".cube")
    });
    let mut checked = 0;
    for path in walk.map(|entry| entry.unwrap().into_path()) {
        let is_data = path
            .extension()
            .is_some_and(|ending| ["yml", "yaml", "json"].map(Into::into).contains(&ending.to_owned()));
        let check = match path.file_name().unwrap().to_str().unwrap() {
            "dbt_project.yml" | "profiles.yml" => continue,
            _ if !is_data => continue,
            "cube.yml" => &project,
            _ if path.parent().unwrap().ends_with("reports") => &report,
            _ => &models,
        };
        assert_eq!(check(&fs::read_to_string(&path).unwrap()), Ok(()), "{}", path.display());
        checked += 1;
    }
    assert!(checked >= 17, "{checked}");
}

const PROJECT: &str = "
name: 2024
threads: '2'
vars:
on-run-start: select 1
on_run_end: [select 1, {sql: vacuum, transaction: no}]
";

const MODELS: &str = "
dimensions:
metrics:
  - key: amount
    sources: [{table: facts, column: amount}]
    handle_null: {replace: 0}
    required: yes
    format: null
    supported_granularities: [daily, week]
models:
  - name: facts
    config:
      tags: nightly
      alias: null
      decimal_mark: ','
      date_format: {day: DD/MM/YYYY}
      post-hook: [select 1]
      contract: {enforced: false}
      indexes: [{columns: [amount], unique: true}]
    gates:
      - no_nulls
      - row_count: {min: 1, severity: WARN}
    columns:
      - {name: amount, tests: [not_null]}
";

const REPORT: &str = r#"{"$schema": "report.json", "data": {
  "query": {"table": "other.long"},
  "metric_template": [{"metric_key": "amount", "limit": 3, "where": {"a": 7, "b": [null, "x"], "c": null}}]
}}"#;

#[test]
fn schemas_take_the_same_spellings_as_the_program_and_refuse_the_same_slips() {
    let files = [
        ("project", "cube.yml", PROJECT, &["threads", "transaction"][..]),
        (
            "models",
            "models/m.yml",
            MODELS,
            &["replace", "tags", "enforced", "unique", "no_nulls", "severity", "tests"],
        ),
        ("report", "reports/r.json", REPORT, &["query", "limit"]),
    ];
    let project = Project::new();
    project.write("models/facts.sql", "select 1 as amount");
    for (kind, path, text, keys) in files {
        let check = validator(kind);
        for key in keys {
            let slip = text.replacen(key, &format!("{key}x"), 1);
            assert!(check(&slip).is_err(), "{key}");
            let line = 1 + text[..text.find(key).unwrap()].matches('\n').count();
            project
                .write(path, slip)
                .cube("ls")
                .exits(2)
                .says(&format!("{path}:{line}:"))
                .says(&format!("`{key}`"));
        }
        assert_eq!(check(text), Ok(()));
        project.write(path, text).ok("ls");
    }
}

#[test]
fn output_writes_every_schema() {
    let project = Project::blank();
    project.ok("schema --output a/b");
    for kind in ["project", "models", "report"] {
        assert_eq!(project.read(&format!("a/b/{kind}.json")), project.ok(&format!("schema {kind}")).stdout);
    }
    project.ok("schema").says("How many nodes are built at once.");
}
