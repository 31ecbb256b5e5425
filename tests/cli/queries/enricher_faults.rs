//! Enrichers that are wrong, and uses of them that are refused.

use super::reply::ask;
use super::shop;

const BY_ITEM: &str = "dimensions=['item'], metrics=['x']";
const REPEATED: &str = "left join (values ('A', 1), ('A', 2)) as rates (item, rate) using (item)";
const INCOMPLETE: &str = "join (values ('A', 1)) as rates (item, rate) using (item)";
/// A's row comes twice and B's is lost, so that the count is as it should be.
const BALANCED: &str = "join (values ('A', 1), ('A', 2)) as rates (item, rate) using (item)";

#[test]
fn enricher_that_multiplies_or_loses_rows_fails_a_query_and_a_cube() {
    let project = shop::of("('2024-01-01', 'A', 1), ('2024-01-01', 'B', 2)");
    project.enriched("fee", BY_ITEM, "x", "").first_stage("", "'fee'").ok("run");
    for (stage, join) in itertools::iproduct!(["table", "joined"], [REPEATED, INCOMPLETE, BALANCED]) {
        project.enricher("fee", &format!("stage='{stage}', {BY_ITEM}"), "x * rate as fee", join);
        project.cube("query --metrics fee").exits(1).says("enrichers/fee.sql");
        project.cube("run --select stage1").exits(1).says("enrichers/fee.sql");
    }
    assert_eq!(project.value("select trim_scale(metric_value) from stage1 where dim_value = ''"), "3");
}

#[test]
fn lookup_with_a_repeated_or_missing_key_is_an_error() {
    let project = shop::usual();
    project.ok("run");
    project.write("dim_cube_config.csv", "dimension_name,dimension_column\nband,band\n");
    for join in [REPEATED, INCOMPLETE] {
        project.enriched_dimension("band", "dimensions=['item']", "rate", join);
        project.cube("query --metrics x --dimensions band").exits(1).says("enrichers/band.sql");
        project.cube("run --select stage1").exits(1).says("enrichers/band.sql");
    }
}

#[test]
fn result_enricher_must_keep_its_rows_too() {
    let project = shop::usual();
    project.ok("run");
    project.metric("fee", "enricher: fee");
    for join in [REPEATED, INCOMPLETE] {
        project.enricher("fee", &format!("stage='result', {BY_ITEM}"), "x * rate as fee", join);
        project.cube("query --metrics fee --dimensions item").exits(1).says("enrichers/fee.sql");
    }
}

#[test]
fn error_in_an_enrichers_sql_names_its_file() {
    let project = shop::usual();
    project.ok("run");
    project.enriched("fee", BY_ITEM, "x * tarif", "").first_stage("", "'fee'");
    for command in ["query --metrics fee", "run --select stage1"] {
        project.cube(command).exits(1).says("enrichers/fee.sql:2").says("tarif");
    }
    project.enricher("fee", BY_ITEM, "x as charge", "");
    project.cube("query --metrics fee").exits(1).says("enrichers/fee.sql").says("fee");
    assert_eq!(ask(&project, "x").totals(), ["120"]);
}

#[test]
fn mistakes_in_an_enrichers_declaration_are_found_without_running_it() {
    let project = shop::usual();
    project.enriched("fee", BY_ITEM, "x", "");
    for (config, named) in [
        ("stage='post_join', metrics=['x']", "post_join"),
        ("metrics=['spent']", "spent"),
        ("metrics=['x', 'spend']", "joined"),
        ("metrics=['fee']", "fee"),
        ("metrics=['x'], partition_by=['item']", "item"),
        ("metrics=['x'], dimension=['item']", "dimension"),
    ] {
        project.enricher("fee", config, "x as fee", "");
        project.cube("query --metrics fee").exits(2).says("enrichers/fee.sql").says(named);
    }
    project.remove("enrichers/fee.sql").cube("run").exits(2).says("models/metrics.yml").says("`fee`");
}

#[test]
fn metric_that_depends_on_the_granularity_cannot_be_cubed() {
    let project = shop::usual();
    project
        .enriched("fee", "dimensions=['period'], metrics=['x']", "x", "")
        .metric("net", "formula: x - fee");
    project.first_stage("", "'net'").cube("run").exits(2).says("`fee`").says("granularity");
    project.enricher("fee", "metrics=['x']", "{{ 2 if granularity == 'weekly' else 1 }} * x as fee", "");
    project.cube("run").exits(2).says("`fee`").says("granularity");
}

#[test]
fn key_of_a_result_enricher_takes_no_suffix_and_is_in_no_formula_or_cube() {
    let project = shop::usual();
    project
        .enricher("fee", &format!("stage='result', {BY_ITEM}"), "x as fee", "")
        .metric("fee", "enricher: fee");
    project.ok("run");
    project.cube("query --metrics fee").exits(2).says("`item`");
    project.cube("query --metrics fee_ytd --dimensions item").exits(2).says("`fee`");
    project.first_stage("", "'fee'").cube("run").exits(2).says("`fee`");
    project.first_stage("", "'x'").metric("net", "formula: x - fee");
    project.cube("query --metrics net --dimensions item").exits(2).says("`fee`");
}

#[test]
fn joined_metric_is_not_split_by_a_dimension_that_its_rows_lack() {
    let project = shop::usual();
    project.facts("item, shelf, x", "('2024-01-01', 'A', 'top', 1)");
    project.enriched("net", "stage='joined', metrics=['x', 'spend']", "x - spend", "").ok("run");
    for option in ["--dimensions shelf", "--filter shelf=top"] {
        project.cube(&format!("query --metrics net {option}")).exits(2).says("`shelf`");
    }
}
