//! What readers, and what they have built, see while models are replaced.

use std::time::{Duration, Instant};

use crate::harness::{Project, rows};
use crate::small_cube::TOTAL;

fn table(config: &str, query: &str) -> Project {
    let project = Project::new().started();
    project.model("orders", &format!("materialized='table', {config}"), query);
    project
}

#[test]
fn a_failed_gate_keeps_yesterdays_rows_and_the_failing_ones() {
    let project =
        table("", "select id, {{ var('amount', 5) }} * id as amount from generate_series(1, 3) as id");
    project.write("tests/positive.sql", "select * from {{ ref('orders') }} where amount < -1");
    project.model("after", "", "select * from {{ ref('orders') }}").model("apart", "", "select 1 as one");
    project.ok("run");
    project
        .cube(r#"run --vars {"amount":-1}"#)
        .exits(1)
        .says("Published: `apart`")
        .says("public__cube.failing_rows");
    assert_eq!(project.statuses(), "apart=success orders=fail after=skipped");
    assert_eq!(project.value("select sum(amount) from after"), "30");
    assert_eq!(
        project.sql("select gate, data ->> 'id' from public__cube.failing_rows"),
        ["positive|2", "positive|3"]
    );
    let rejected =
        project.value("select 'public__cube.cube_candidate_' || rejected from public__cube.failures");
    assert_eq!(project.value(&format!("select sum(amount) from {rejected}")), "-6");

    project.ok("run");
    assert_eq!(project.value("select count(*) from public__cube.failing_rows"), "0");
    assert!(!project.relations().contains(&rejected));
}

#[test]
fn an_analysts_view_survives_and_is_named_when_it_would_break() {
    for materialized in ["table", "view"] {
        let project = Project::new().started();
        let model = |query: &str| project.model("orders", &format!("materialized='{materialized}'"), query);
        model("select 1 as id, 10 as amount").ok("run");
        project.sql("create schema mine; create view mine.big as select amount from orders");
        model("select 1 as id, 20 as amount, 'new' as note").ok("run");
        assert_eq!(project.value("select amount from mine.big"), "20");
        model("select 1 as id, 'text' as amount").cube("run").exits(1).says("mine.big");
        assert_eq!(project.value("select * from orders"), "1|20|new");
    }
}

#[test]
fn the_projects_own_views_follow_a_change_of_columns() {
    let project = table("", "select 1 as a");
    project.model("reader", "", "select * from {{ ref('orders') }}").model(
        "outer",
        "",
        "select * from {{ ref('reader') }}",
    );
    project.ok("run");
    project.model("orders", "materialized='table'", "select 2 as a").ok("run --select orders");
    assert_eq!(project.value("select a from \"outer\""), "2");
    project.model("orders", "materialized='table'", "select 'x' as b");
    project.cube("run --select orders").exits(1).says("select `reader` too");
    project.ok("run");
    assert_eq!(project.value("select b from \"outer\""), "x");
    assert!(!project.relations().concat().contains("cube_retired"));
}

#[test]
fn grants_and_view_options_survive() {
    let project = table("", "select 1 as id, 2 as secret");
    project.write("seeds/codes.csv", "code\n1\n").model("shown", "", "select id from {{ ref('orders') }}");
    project.sql("create role bi; create role intern; alter default privileges in schema public grant select on tables to bi");
    project.ok("run");
    project.sql("grant select (id) on orders to intern; alter view shown set (security_barrier = true)");
    project.model("shown", "", "select id::text from {{ ref('orders') }}").ok("run");
    assert_eq!(project.value("set role bi; select * from orders, shown, codes"), "1|2|1|1");
    assert_eq!(
        project.value(
            "set role intern; select id, has_column_privilege('orders', 'secret', 'select') from orders"
        ),
        "1|f"
    );
    assert_eq!(
        project.value("select reloptions from pg_class where relname = 'shown'"),
        "{security_barrier=true}"
    );
}

#[test]
fn a_table_has_exactly_its_declared_indexes() {
    let declared =
        "indexes=[{'columns': ['id'], 'unique': true}, {'columns': ['lower(name)'], 'type': 'hash'}]";
    let project = table(declared, "select 1 as id, 'a' as name");
    let indexes = || {
        project.sql("select regexp_replace(indexdef, 'INDEX \\S+ ON ', '') from pg_indexes where tablename = 'orders' order by 1")
    };
    let both =
        ["CREATE UNIQUE public.orders USING btree (id)", "CREATE public.orders USING hash (lower(name))"];
    for rebuild in 0..4 {
        project.ok("run");
        assert_eq!(indexes(), both);
        if rebuild == 1 {
            project.sql("create view kept as select * from orders");
        }
    }
    project
        .model(
            "orders",
            "materialized='table', indexes=[{'columns': ['name']}]",
            "select 1 as id, 'a' as name",
        )
        .ok("run");
    assert_eq!(indexes(), ["CREATE public.orders USING btree (name)"]);
}

#[test]
fn publishing_backs_off_from_a_reader_and_queues_no_other() {
    let project = table("", "select {{ var('n', 1) }} as n");
    project.ok("run");
    let mut holder = project.client();
    rows(&mut holder, "begin; select * from orders");
    project.write("cube.yml", "lock_wait: 1 second").cube("run").exits(1).says("was in use for 1s");

    let mut run = project.write("cube.yml", "name: test").spawn(r#"run --vars {"n":2}"#);
    let (mut reader, started) = (project.client(), Instant::now());
    rows(&mut reader, "set lock_timeout = '2s'");
    while started.elapsed() < Duration::from_secs(3) {
        assert_eq!(rows(&mut reader, "select n from orders"), ["1"]);
    }
    assert!(run.is_running());
    rows(&mut holder, "commit");
    run.outcome().exits(0);
    assert_eq!(project.value("select n from orders"), "2");
}

#[test]
fn a_snapshot_from_before_the_build_never_sees_an_empty_table() {
    let project = Project::small_cube("('2024-01-01', 'a', 1)").started();
    project.write("seeds/codes.csv", "code\n1\n").ok("run");
    let mut reader = project.client();
    rows(&mut reader, "begin isolation level repeatable read; select 1");
    project.facts("item, x", "('2024-01-01', 'a', 2)").ok("run");
    let seen =
        "select x, code, metric_value from facts, codes, stage2 where metric_key = 'x' and dim_value = ''";
    assert_eq!(rows(&mut reader, seen), ["2|1|2"]);
}

#[test]
fn a_foreign_relation_is_replaced_only_when_adopted() {
    let project = table("", "select 1 as n");
    project.sql("create table orders as select 7 as n");
    project.cube("run").exits(2).says("cube did not create it").says("--adopt");
    assert_eq!(project.relations(), ["public.orders"]);
    project.ok("run --adopt");
    project.ok("run");
    assert_eq!(project.value("select n from orders"), "1");

    project.sql("drop table orders; create materialized view orders as select 8 as n");
    project.cube("run").exits(2);
    project.ok("run --adopt");
    assert_eq!(project.value("select n from orders"), "1");
}

#[test]
fn rollback_restores_the_build_before_with_its_slices() {
    let project = Project::small_cube("('2024-01-01', 'a', 1)").started();
    project.write("models/slices.yml", "models: [{name: stage2, slices: [{name: wide, by: [], keys: [x]}]}]");
    project.ok("run");
    project.cube("rollback stage2").exits(2).says("no build before");
    project.cube("rollback facts").exits(2).says("not a cube");
    project.facts("item, x", "('2024-01-01', 'a', 2)").ok("run");
    let published = || [project.cell("x", TOTAL, "2024-01-01"), project.value("select x from wide")];
    project.ok("rollback stage2");
    assert_eq!(published(), ["1", "1"]);
    project.ok("status").says("rolled back");
    project.ok("rollback stage2");
    assert_eq!(published(), ["2", "2"]);
}

#[test]
fn a_seed_with_a_bad_last_line_leaves_the_old_table() {
    let project = Project::new().started();
    project.write("seeds/types.yml", "seeds: [{name: codes, config: {column_types: {code: integer}}}]");
    project.write("seeds/codes.csv", "code,name\n1,\"\"\n2,\n").ok("run");
    project.write("seeds/codes.csv", "code,name\n1,\"two\nlines\"\n\nx3,c\n");
    project.cube("seed").exits(1).says("seeds/codes.csv:5").says("column `code`");
    assert_eq!(project.sql("select * from codes"), ["1|", "2|NULL"]);
}

#[test]
fn a_build_does_not_wait_for_ever_on_a_locked_source() {
    let project = table("", "select * from raw");
    project.write("cube.yml", "lock_wait: 1 second").sql("create table raw (n int)");
    let mut holder = project.client();
    rows(&mut holder, "begin; lock table raw");
    project.cube("run").exits(1).says("lock timeout");
}
