//! What the registry accepts, what it refuses before any database is opened, and `cube metrics`.

use crate::harness::Project;
use crate::mistakes::refusal;

fn project() -> Project {
    Project::small_cube("('2024-01-01', 'A', 1)")
}

#[track_caller]
fn refused(project: &Project, place: &str, messages: &[&str]) {
    let said = refusal(project, "run");
    for message in messages.iter().chain([&format!("--> models/{place}").as_str()]) {
        assert!(said.contains(message), "no {message:?} in:\n{said}");
    }
}

#[test]
fn every_field_may_be_given_or_null() {
    let project = project();
    project.write(
        "models/finance/registry.yaml",
        "metrics:
- key: takings
  display_name: 'Shop: Takings'
  description: What the tills took.
  sources:
  - alias: taken
    table: facts
    column: x
  metric_refs: null
  formula: null
  supported_granularities: [daily, weekly]
  aggregation_rule: SUM
  required: true
  format: $
  category: Shop
  hierarchy_level: L1
- key: fees
  sources: null
  metric_refs: [takings]
  formula: null
  enricher: fee_table
  aggregation_rule: SUM
  handle_null: {replace: 0}
- key: margin
  sources: null
  metric_refs: [takings, fees]
  formula: takings - fees
  aggregation_rule: Recalculate
  format: '%'
- {key: doubled, formula: 2 * taken, metric_refs: [takings], display_name: null, description: null, enricher: null,
   aggregation_rule: null, filter: null, entity: null, rolled_up: null, required: null, handle_null: null,
   supported_granularities: null, format: int, category: null, hierarchy_level: null}
dimensions:
- key: item
  display_name: Item
  description: Its column differs between tables.
  table_column_map:
  - {table: facts, column: item}
  - {table: in_another_project, column: sku}
  data_type: string
  classification_formula: null
  category: Product
- {key: family, table_column_map: null, data_type: null, enricher: family_lookup}
",
    );
    refused(&project, "finance/registry.yaml", &["no enricher `fee_table`", "no enricher `family_lookup`"]);
    project.enricher("fee_table", "metrics=['x']", "x / 10.0 as fees", "");
    project.enricher("family_lookup", "dimensions=['item']", "'all' as family", "");
    project.first_stage("", "'x', 'doubled'");
    project.under_both_engines("", || assert_eq!(project.days("doubled", "A"), "01-01=2"));
}

#[test]
fn python_conditional_is_shown_as_sql() {
    let formulas = [
        ("1 if x > 0 else None", "case when x > 0 then 1 else null end"),
        ("1 if x == 1 else 2 if x == 2 else 3", "case when x = 1 then 1 when x = 2 then 2 else 3 end"),
        ("(x + 1) if x > 0 else (x - 1)", "case when x > 0 then (x + 1) else (x - 1) end"),
        ("100 * round(1 / x if x > 0 else 0, 2)", "100 * round(case when x > 0 then 1 / x else 0 end, 2)"),
    ];
    for (python, sql) in formulas {
        let project = project();
        project.metric("y", &format!("formula: {python}"));
        refused(&project, "metrics.yml:5", &["this is a Python conditional", &format!("write `{sql}`")]);
    }
    let project = project();
    project.metric("y", "sources: [{table: facts, expr: x if item == 'None' else 0}]");
    project.write(
        "models/dimensions.yml",
        "dimensions:\n- key: kind\n  classification_formula: \"'Auto' if item in ('a','if') else 'Manual'\"",
    );
    refused(&project, "metrics.yml:5", &["write `case when item = 'None' then x else 0 end`"]);
    refused(
        &project,
        "dimensions.yml:3",
        &["write `case when item in ('a','if') then 'Auto' else 'Manual' end`"],
    );
}

#[test]
fn sql_that_only_mentions_if_and_else_is_accepted() {
    let project = project();
    project.metric(
        "y",
        "sources: [{table: facts, expr: \"case when item = 'a if b else c' then 0 /* if so */ else x end\"}]",
    );
    project.ok("metrics y").says("sum(case when");
}

#[test]
fn unsound_metric_is_refused_at_its_place() {
    let source = "sources: [{table: facts, column: x}]\n    ";
    let cases: [(&str, &str, &[&str]); 13] = [
        ("", "formula: x + z\n    metric_refs: [x]", &["uses `z`, which `metric_refs` lacks"]),
        ("", "formula: x\n    metric_refs: [x, z]", &["`y` does not use `z`", "remove it"]),
        ("", "formula: x\n    metric_refs: [x, zz]", &["no key `zz`"]),
        (
            "",
            "formula: w\n  - key: w\n    formula: x + y_ytd",
            &["formulas go in a circle: y -> w -> y_ytd -> y"],
        ),
        (
            "",
            "formula: x / z\n    aggregation_rule: sum",
            &["is not that formula of their sums", "`recalculate`"],
        ),
        ("", "formula: x\n    aggregation_rule: max", &["`y` has no `sources`"]),
        ("", "formula: x\n    filter: x > 0", &["are about facts"]),
        ("", "formulla: x", &["formulla"]),
        ("", "sources: [{table: facts, colum: x}]", &["colum"]),
        (source, "aggregation_rule: avrage", &["did you mean `average`?"]),
        (source, "entity: [item]", &["only a balance has an `entity`"]),
        (source, "handle_null: {replace: none}", &["with a number"]),
        (source, "supported_granularities: [hourly]", &["hourly"]),
    ];
    for (source, fields, messages) in cases {
        let project = project();
        project.metric("y", &format!("{source}{fields}")).metric("z", "formula: x");
        refused(&project, "metrics.yml", messages);
    }
}

#[test]
fn unsound_dimension_or_table_is_refused_at_its_place() {
    for (yaml, message) in [
        ("dimensions: [{key: item, data_type: strng}]", "did you mean `string`?"),
        ("dimensions: [{key: item, table_map: []}]", "table_map"),
        ("dimensions: [{key: item}, {key: item}]", "`item` is defined twice"),
        ("dimensions: [{key: item, enricher: lookup}]", "lookup"),
        ("tables: [{name: facts, date_col: day}]", "`date_column`"),
        (
            "tables: [{name: facts, date_column: day, granularity: monthly}]",
            "are monthly, so `stage1` cannot be daily",
        ),
    ] {
        refused(project().write("models/more.yml", yaml), "more.yml:1", &[message]);
    }
}

#[test]
fn second_table_must_exist_and_declare_its_date() {
    let project = project();
    project.metric("spend", "sources: [{table: ads, column: x}]").first_stage("", "'x', 'spend'");
    refused(&project, "metrics.yml:5", &["no model, seed or source is named `ads`"]);
    project.model("ads", "materialized='table'", "select 1 as x");
    refused(&project, "metrics.yml:5", &["whose date column is not known", "{name: ads, date_column: …}"]);
}

#[test]
fn meaningless_pairing_is_refused_with_the_reason() {
    let cases = [
        (
            "daily",
            "stock_ytd",
            "`stock` is a balance, and adding up the levels of several days means nothing",
        ),
        ("daily", "cover_sum_7d", "`stock` is a balance"),
        ("monthly", "stock_qtd", "`stock` is a balance"),
        ("daily", "x_rank_ytd", "ranks cannot be added up"),
        ("daily", "x_mtd_ytd", "covers a window already"),
        ("weekly", "x_dod", "a step of 1 day does not lead from one week to another"),
        ("weekly", "x_mom", "a step of 1 month does not lead from one week"),
        ("weekly", "x_qoq", "a step of 1 quarter does not lead from one week"),
        ("monthly", "x_wow", "a step of 7 days does not lead from one month"),
        ("monthly", "x_avg_10d", "build this key in a daily cube"),
        ("monthly", "x_wtd", "a monthly cube has no window of a week"),
        ("yearly", "x_zscore", "from one year to another"),
    ];
    let project = project();
    project.metric("stock", "sources: [{table: facts, column: x}]\n    aggregation_rule: closing_balance");
    project.metric("cover", "formula: stock / x");
    for (granularity, key, reason) in cases {
        project
            .first_stage(&format!("granularity='{granularity}'"), "'x', 'stock'")
            .stage("stage2", "stage1", key);
        refused(&project, "stage2.sql:3", &[reason]);
    }
}

#[test]
fn unsupported_granularity_is_refused_through_formulas_too() {
    let project = project();
    project
        .metric("y", "formula: x\n    supported_granularities: [weekly, monthly]")
        .metric("z", "formula: 2 * y");
    project.stage("stage2", "stage1", "z_ytd");
    refused(&project, "", &["`y` cannot be daily", "are weekly, monthly", "set the `granularity`"]);
    project.first_stage("granularity='weekly'", "'x'").ok("compile --select stage2").says("z_ytd");
}

#[test]
fn metrics_command_gives_each_key_with_its_meaning_and_formula() {
    let project = project();
    project.metric(
        "stock",
        "display_name: Stock\n    description: Units on hand.\n    sources: [{table: facts, column: x}]
    aggregation_rule: closing_balance\n    entity: [item]\n    filter: x > 0",
    );
    project.metric("cover", "formula: stock / x").stage("stage2", "stage1", "x_wow");
    let listed = |flags: &str| -> Vec<String> {
        let json: serde_json::Value =
            serde_json::from_str(&project.ok(&format!("metrics --format json {flags}")).stdout).unwrap();
        let line = |key: &serde_json::Value| {
            ["key", "meaning", "formula"].map(|field| key[field].as_str().unwrap()).join(" | ")
        };
        json["metrics"].as_array().unwrap().iter().map(line).collect()
    };
    assert_eq!(
        listed(""),
        [
            "x | x | sum(x) of facts",
            "x_wow | x, change from the same weekday a week before | x - at(x, '-7 days')",
            "stock | Stock | closing_balance(x) of facts for each item where x > 0",
            "cover | cover | stock / x",
        ]
    );
    assert_eq!(
        listed("stock_max_45d"),
        ["stock_max_45d | Stock, highest daily value of the last 45 days | daily(stock, 'max', '45 days')"]
    );
    let all = listed("--all");
    let has = |key: &str| all.iter().any(|line| line.starts_with(&format!("{key} |")));
    assert_eq!(["x_ytd", "stock_yoy", "stock_ytd", "cover_ytd"].map(has), [true, true, false, false]);
    project.ok("metrics").says("Stock: Units on hand.").says("stage2");
    project.cube("metrics stock_ytd").exits(2).says("is a balance");
    project.cube("metrics stok").exits(2).says("did you mean `stock`?");
}
