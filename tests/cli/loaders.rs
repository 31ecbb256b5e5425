//! Sources that someone else loads, and databases that someone else administers.

use crate::harness::{Project, eventually, rows};

/// `small_cube` straight on the source `raw`, which `create` makes and which holds 1 for A and 2 for B.
fn on_source(create: &str) -> Project {
    let project = Project::small_cube("('2024-01-01', 'A', 1)").started();
    project.sql(&format!("{create}; insert into raw values ('2024-01-01', 'A', 1), ('2024-01-02', 'B', 2)"));
    project.write("models/raw.yml", "sources: [{name: public, tables: [{name: raw}]}]");
    project.model("facts", "materialized='table'", "select * from {{ source('public', 'raw') }}");
    project.edit("models/metrics.yml", "table: facts", "table: raw");
    project.edit("models/stage1.sql", "ref('facts')", "source('public', 'raw')");
    project
}

const PLAIN: &str = "create table raw (day date, item text, x integer)";
const WAITING: &str = "select count(*) from pg_locks where not granted";

#[test]
fn a_partition_that_is_being_truncated_and_reloaded_is_read_whole() {
    let project = on_source(&format!(
        "{PLAIN} partition by list (item); create table a partition of raw for values in ('A'); create table b partition of raw default"
    ));
    let mut loader = project.client();
    rows(&mut loader, "begin; truncate b; insert into b values ('2024-01-02', 'B', 5)");
    let run = project.spawn("run");
    eventually(|| project.value(WAITING) == "2");
    rows(&mut loader, "commit");
    run.outcome().exits(0);
    assert_eq!(project.sums(), ["A=1", "B=5", "dim_item=6"]);
    assert_eq!(project.value("select sum(x) from facts"), "6");
}

#[test]
fn a_loader_that_keeps_locking_a_large_table_does_not_deadlock_its_scan() {
    let project = on_source(&format!(
        "{PLAIN} with (fillfactor = 10); insert into raw select '2024-01-01', 'A', 1 from generate_series(1, 60000)"
    ));
    let (mut loader, mut run) = (project.client(), project.spawn("run --select stage1+"));
    let started = std::time::Instant::now();
    while run.is_running() {
        assert!(started.elapsed().as_secs() < 100);
        rows(&mut loader, "set lock_timeout = '60s'; begin; lock table raw; select pg_sleep(0.05); commit");
    }
    run.outcome().exits(0);
    assert_eq!(project.sums(), ["A=60001", "B=2", "dim_item=60003"]);
}

#[test]
fn a_privilege_that_was_revoked_does_not_come_back_by_default() {
    let project =
        on_source(&format!("create role bi; alter default privileges grant select on tables to bi; {PLAIN}"));
    project.ok("run");
    project.sql("revoke all on facts from bi");
    project.ok("run");
    project.ok("pin close");
    let may_read =
        |table: &str| project.value(&format!("select has_table_privilege('bi', '{table}', 'select')"));
    assert_eq!(["facts", "public__cube.pin_close__stage2", "stage2"].map(may_read), ["f", "f", "t"]);
}

#[test]
fn a_publication_of_all_tables_stops_neither_gates_nor_tidying_up() {
    let project = on_source(&format!("{PLAIN}; create publication changes for all tables"));
    let outcome = project.gates("stage1", "totals").ok("run");
    assert!(!outcome.stderr.contains("warning"), "{outcome:?}");
}

#[test]
fn a_filter_value_in_the_wrong_case_fails_rather_than_publish_what_it_should_exclude() {
    let project = on_source(PLAIN);
    project.write("dim_cube_config.csv", "dimension_name,dimension_column,exclude_values\nitem,item,b\n");
    project.cube("run").exits(1).says("no fact has `b` as its item, but some have `B`");
    project.edit("dim_cube_config.csv", "item,b", "item,b|B").ok("run").says("no fact has `b`");
    assert_eq!(project.sums(), ["A=1", "dim_item=1"]);
}

#[test]
fn stale_numbers_are_exported_or_pinned_only_by_force_and_a_query_warns_of_them() {
    let project = on_source(PLAIN);
    project.ok("run");
    project.sql("update raw set x = 9");
    project.ok("run --select stage1");
    for command in ["export stage2", "pin close"] {
        project.cube(command).exits(1).says("`stage2` is stale").says("--force");
        project.ok(&format!("{command} --force")).says("These figures are stale");
    }
    project.ok("query --metrics x --from-cube").says("These figures are stale");
}
