use super::{assert_as_if_rebuilt, assert_same_rows, shop};

/// 20,000 facts of 25 items over four years, in a table of 4,000 pages.
const LARGE: &str = "drop table raw; create table raw (day date, item text, x numeric, padding char(1500));
                     alter table raw alter padding set storage plain;
                     insert into raw select date '2020-01-01' + n % 1459, 'item ' || n % 25, n % 97, '' from generate_series(1, 20000) as n;
                     analyze raw";

#[test]
fn little_memory_gives_the_same_rows_and_too_little_is_refused() {
    let shop = shop();
    shop.sql(LARGE);
    shop.stage("stage2", "stage1", "x_yoy, x_rank, x_avg_10d").ok("run --memory 2MB");
    assert_as_if_rebuilt(&shop, "stage2");

    shop.sql("update raw set day = date '2020-01-01' + (day - date '2020-01-01') / 10");
    let refusal =
        shop.cube("run --memory 1MB").exits(1).says("1.0 MB of memory is too little for the facts").stderr;
    let enough = refusal.split_once("pass `").unwrap().1.split_once('`').unwrap().0;
    shop.cube("run --memory 500").exits(2).says("with its unit");
    shop.stage("stage2", "stage1", "x_dod").ok(&format!("run --select stage1 {enough}"));
}

#[test]
fn members_that_fit_in_memory_once_are_read_however_many_cores_there_are() {
    let shop = shop();
    shop.sql(&LARGE.replace("n % 25", "n").replace("n % 1459", "n % 9"));
    shop.stage("stage2", "stage1", "x_dod").ok("run --memory 9MB");
    assert_eq!(shop.value("select count(*) from stage1"), "20009");
    shop.cube("run --memory 5MB").exits(1).says("combinations of members").says("raise `--memory`");
}

#[test]
fn a_table_read_over_several_connections_gives_the_rows_of_a_view_on_it() {
    let shop = shop();
    shop.sql(LARGE);
    shop.stage("stage2", "stage1", "x_dod")
        .write("models/raw.yml", "sources: [{name: public, tables: [{name: raw}]}]");
    shop.model("facts", "materialized='view'", "select * from raw").ok("run --schema whole");
    shop.edit("models/metrics.yml", "table: facts", "table: raw");
    shop.edit("models/stage1.sql", "ref('facts')", "source('public', 'raw')").ok("run");
    assert_same_rows(&shop, "stage2", "whole.stage2");
}

#[test]
fn a_sparse_series_has_blocks_only_near_its_facts_and_stores_a_run_once() {
    let shop = shop();
    shop.sql(
        "truncate raw; insert into raw values ('2000-01-01', 'A', 1), ('2024-02-10', 'B', 1234567.89), ('2024-02-20', 'B', 1e9)",
    );
    shop.first_stage("start='2000-01-01'", "'x'").stage("stage2", "stage1", "x_ytd").ok("run");
    assert_eq!(
        shop.days("x_ytd", "B"),
        format!(
            "{} 02-20=1001234567.89",
            (10..20).map(|day| format!("02-{day}=1234567.89")).collect::<Vec<_>>().join(" ")
        )
    );
    // Two items and their total, each in a few blocks of about 100 bytes.
    assert!(shop.result("stage2")["written"]["bytes"].as_u64().unwrap() < 1500, "{}", shop.result("stage2"));
}
