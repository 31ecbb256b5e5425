//! Aggregation rules, several tables and required metrics.

use super::reply::{ask, ask_both};
use super::shop::{self, SPEND};
use crate::harness::{Outcome, psql};

#[test]
fn ratio_is_recomputed_from_its_parts() {
    let project = shop::of("");
    project.facts(
        "item, x, y",
        "('2024-01-01', 'East', 1, 2), ('2024-01-02', 'West', 9, 98), ('2024-01-03', 'East', 0, 0)",
    );
    project.metric("y", "sources: [{table: facts, column: y}]").metric("ratio", "formula: x / y");
    project.first_stage("", "'ratio'").ok("run");
    let days = ask_both(&project, "ratio,ratio_ytd --granularity daily");
    assert_eq!(days.rows(), ["2024-01-01 0.5 0.5", "2024-01-02 0.091837 0.1", "2024-01-03 null 0.1"]);
    assert_eq!(days.totals(), ["0.1 0.1"]);
    assert_eq!(ask_both(&project, "ratio --dimensions item").totals(), ["East 0.5", "West 0.091837"]);
}

#[test]
fn buyer_counts_once_in_a_period_and_in_the_summary() {
    let project = shop::of(
        "('2024-01-01', 'A', 1), ('2024-01-01', 'A', 2), ('2024-01-01', 'B', 2), ('2024-01-01', 'B', 3),
         ('2024-02-01', 'A', 1), ('2024-02-02', 'A', 1), ('2024-02-03', 'A', 1), ('2024-02-29', 'B', null)",
    );
    project.metric("buyers", "sources: [{table: facts, column: x}]\n    aggregation_rule: count_distinct");
    project.first_stage("", "'buyers'").ok("run");
    let all = ask(&project, "buyers,buyers_ytd");
    assert_eq!(all.rows(), ["2024-01-01 3 3", "2024-02-01 1 3"]);
    assert_eq!(all.totals(), ["3 3"]);
    let by_item = ask(&project, "buyers,buyers_pct_of_total --dimensions item");
    assert_eq!(by_item.rows()[..2], ["2024-01-01 A 2 66.666667", "2024-01-01 B 2 66.666667"]);
    assert_eq!(by_item.totals(), ["A 2 66.666667", "B 2 66.666667"]);
}

#[test]
fn balance_is_never_summed_over_time() {
    let project = shop::of(
        "('2024-01-01', 'A', 10), ('2024-01-20', 'B', 5), ('2024-01-31', 'A', 7), ('2024-03-31', 'B', 1)",
    );
    for (key, rule) in [
        ("each", "closing_balance\n    entity: [item]"),
        ("listed", "closing_balance"),
        ("opening", "opening_balance\n    entity: [item]"),
    ] {
        project.metric(key, &format!("sources: [{{table: facts, column: x}}]\n    aggregation_rule: {rule}"));
    }
    project.first_stage("", "'each', 'listed', 'opening'").ok("run");
    let months = ask_both(&project, "each,listed,opening");
    assert_eq!(months.rows(), ["2024-01-01 12 7 10", "2024-02-01 12 7 12", "2024-03-01 8 1 12"]);
    assert_eq!(months.totals(), ["8 1 10"]);
    let later = ask_both(&project, "each,each_mom --dimensions item --from 2024-02-01");
    assert_eq!(later.totals(), ["A 7 0", "B 1 -4"]);
    assert_eq!(ask_both(&project, "each --to 2024-01-25").rows(), ["2024-01-01 15"]);
}

#[test]
fn filter_does_not_revive_a_balance_that_has_moved_to_another_member() {
    let project = shop::of("");
    project.facts("item, bin, x", "('2024-01-01', 'A', 1, 10), ('2024-02-29', 'B', 1, 8)");
    let balance = "sources: [{table: facts, column: x}]\n    aggregation_rule: closing_balance";
    project.metric("listed", balance).metric("each", &format!("{balance}\n    entity: [bin]"));
    project.first_stage("", "'listed', 'each'").ok("run");
    assert_eq!(ask_both(&project, "listed,each --dimensions item").totals(), ["A 0 0", "B 8 8"]);
    assert_eq!(ask_both(&project, "listed,each --filter item=A").totals(), ["0 0"]);
}

#[test]
fn extremes_and_means_in_the_summary_are_those_of_the_facts() {
    let project = shop::of("('2024-01-01', 'A', 10), ('2024-01-02', 'A', 20), ('2024-02-01', 'A', 60)");
    for rule in ["min", "max", "average", "count"] {
        let definition = format!("sources: [{{table: facts, column: x}}]\n    aggregation_rule: {rule}");
        project.metric(&format!("x{rule}"), &definition);
    }
    project.first_stage("", "'xmin', 'xmax', 'xaverage', 'xcount'").ok("run");
    let reply = ask_both(&project, "xmin,xmax,xaverage,xcount");
    assert_eq!(reply.rows(), ["2024-01-01 10 20 15 2", "2024-02-01 60 60 60 1"]);
    assert_eq!(reply.totals(), ["10 60 30 3"]);
}

#[test]
fn shares_and_ranks_are_among_the_facts_that_pass_the_filters() {
    let project = shop::of(
        "('2024-01-01', 'A', 10), ('2024-01-01', 'B', 30), ('2024-01-01', 'C', 60), ('2024-02-01', 'A', 40)",
    );
    project.ok("run");
    let reply = ask_both(&project, "x_pct_of_total,x_rank --dimensions item --filter item=A,B");
    assert_eq!(reply.rows(), ["2024-01-01 A 25 2", "2024-01-01 B 75 1", "2024-02-01 A 100 1"]);
    assert_eq!(reply.totals(), ["A 62.5 1", "B 37.5 2"]);
}

#[test]
fn tables_meet_with_no_row_dropped_or_multiplied() {
    let project = shop::with_ads(
        "('2024-01-01', 'A', 100), ('2024-01-01', null, 100), ('2024-01-01', '', 8)",
        "('2024-01-01', 'A', 1), ('2024-01-01', 'A', 2), ('2024-01-01', 'A', 3), ('2024-01-01', null, 20), ('2024-01-01', 'B', 4)",
    );
    project.metric("ratio", "formula: spend / x").ok("run");
    let reply = ask_both(&project, "x,spend,ratio --dimensions item");
    assert_eq!(reply.totals(), ["'' 8 0 0", "A 100 6 0.06", "B 0 4 null", "null 100 20 0.2"]);
    assert_eq!(ask_both(&project, "x,spend --filter item=(null),B").totals(), ["100 24"]);
    let alone = ask_both(&project, "spend --dimensions item");
    assert_eq!(alone.totals(), ["A 6", "B 4", "null 20"]);
    assert!(alone.results[0].dimensions.keys().eq(["item"]));
}

#[test]
fn metric_is_undefined_outside_its_tables_range_unless_null_is_handled() {
    let project =
        shop::with_ads("('2024-01-01', 'A', 10), ('2024-03-31', 'A', 10)", "('2024-02-10', 'A', 1)");
    project.metric("net", "formula: x - spend").ok("run");
    let rows = ask_both(&project, "x,spend,net").rows();
    assert_eq!(rows, ["2024-01-01 10 null null", "2024-02-01 0 1 -1", "2024-03-01 10 null null"]);
    project.edit("models/metrics.yml", SPEND, &format!("{SPEND}\n    handle_null: {{replace: 0}}")).ok("run");
    let reply = ask_both(&project, "x,spend,net");
    assert_eq!(reply.rows(), ["2024-01-01 10 0 10", "2024-02-01 0 1 -1", "2024-03-01 10 0 10"]);
    assert_eq!(reply.totals(), ["20 1 19"]);
}

#[test]
fn dimension_falls_back_on_a_column_and_a_mismatch_names_the_tables() {
    let project = shop::usual();
    project.facts("item, shelf, x", "('2024-01-01', 'A', 'top', 1), ('2024-01-01', 'A', 'low', 2)").ok("run");
    assert_eq!(ask(&project, "x --dimensions shelf").totals(), ["low 2", "top 1"]);
    for option in ["--dimensions shelf", "--filter shelf=top"] {
        project.cube(&format!("query --metrics x,spend {option}")).exits(2).says("`shelf`").says("ads");
    }
    project.cube("query --metrics x,spend --dimensions aisle").exits(2).says("facts").says("ads");
}

#[test]
fn required_metric_is_reported_only_where_its_table_had_a_row() {
    let project = shop::with_ads(
        "('2024-01-01', 'A', 1), ('2024-01-02', 'A', null), ('2024-01-09', 'A', null), ('2024-02-01', 'B', null)",
        "('2024-01-01', 'C', 4), ('2024-02-01', 'A', 2)",
    );
    project.metric(
        "cost",
        "sources: [{table: facts, column: x}]\n    required: true\n    handle_null: {replace: 0.5}",
    );
    project.metric("outlay", "formula: cost + spend").ok("run");
    let [a, b] = [
        "item=A lacks cost in 2 from 2024-01-02 to 2024-01-09",
        "item=B lacks cost in 1 from 2024-02-01 to 2024-02-01",
    ];
    let by_item = ask(&project, "outlay --dimensions item");
    assert_eq!(by_item.totals(), ["A 4", "B 0.5", "C 4"]);
    assert_eq!(by_item.errors(), [a, b]);
    assert_eq!(ask(&project, "outlay").errors(), [a, b]);
    assert_eq!(ask(&project, "outlay --filter item=A,C").errors(), [a]);
    assert_eq!(ask(&project, "cost_ytd --from 2024-02-01").errors().last().unwrap(), b);
    assert_eq!(ask(&project, "outlay --from 2024-01-10").errors(), [b]);
    assert_eq!(ask(&project, "x,spend").errors(), [""; 0]);
}

#[test]
fn explained_query_runs_in_psql() {
    let project = shop::usual();
    project.facts("item, x", "('2024-01-01', 'it''s', 4321), ('2024-01-01', 'B', 8765)");
    project.enriched("doubled", "metrics=['x']", "2 * x", "").ok("run");
    let script =
        project.ok("query --metrics doubled,spend --dimensions item --filter item=it's --explain").stdout;
    let printed = Outcome::of(&mut psql(project.url(), &script)).exits(0).says("it's").says("8642").stdout;
    assert!(!printed.contains("17530"), "{printed}");
}
