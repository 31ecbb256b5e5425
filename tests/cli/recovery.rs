//! What a failure, a kill or a removed model leaves behind.

use nix::sys::signal::Signal;

use crate::harness::{Outcome, Project, eventually};

const CANDIDATES: &str = "select count(*) from pg_class where relname like 'cube_candidate%'";

#[test]
fn a_retry_after_a_kill_first_frees_what_was_half_built() {
    let project = Project::new().started();
    project.sql("create table pause as select 60 as seconds");
    project.model("first", "materialized='incremental'", "select 1 as n");
    project.model(
        "second",
        "materialized='table'",
        &format!("select ({CANDIDATES}) as n from {{{{ ref('first') }}}}"),
    );
    project.write(
        "tests/slow.sql",
        "select from {{ ref('second') }}, pause where pg_sleep(seconds)::text = 'never'",
    );
    let run = project.spawn("run");
    eventually(|| project.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1");
    run.signal(Signal::SIGKILL);
    run.outcome();
    eventually(|| project.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "0");
    project.sql("update pause set seconds = 0");
    project.ok("retry");
    assert_eq!(project.sql("select * from first, second"), ["1|0"]);
}

#[test]
fn results_that_cannot_be_written_do_not_stop_the_tidying() {
    let project = Project::new().started();
    project.write("target", "not a folder");
    project
        .model("orders", "materialized='table', post_hook='select 1 / 0'", "select 1 as n")
        .cube("run")
        .exits(1);
    assert_eq!(project.value(CANDIDATES), "0");
    assert_eq!(project.value("select results -> 'success' from public__cube.runs"), "false");
}

#[test]
fn removed_models_are_listed_and_free_their_storage_once_dropped() {
    let project = Project::small_cube("('2024-01-01', 'a', 1)").started();
    project.model("bad", "materialized='table'", "select null::int as n").gates("bad", "no_nulls");
    project.cube("run").exits(1);
    std::fs::remove_dir_all(project.dir.join("models")).unwrap();
    project.model("old", "alias='kept'", "select 1 as n").ok("run");
    project.remove("models/old.sql").model("new", "alias='kept'", "select 1 as n").ok("run");
    project.ok("status").says("until dropped: `facts`, `stage1`").says("`stage2`\n");
    project.sql("drop view stage1, stage2");
    project.ok("run");
    let left = "select relname from pg_class where relname ~ '^(b[0-9]+_|cube_candidate)'";
    assert_eq!(project.sql(left), [""; 0]);
    assert_eq!(project.value("select count(*) from public__cube.failing_rows"), "0");
}

#[test]
fn a_passing_fault_after_publishing_does_not_append_twice() {
    let project = Project::new().started();
    let hook = r#"{'sql': "do $$ begin raise deadlock_detected; end $$", 'transaction': false}"#;
    project.model("log", &format!("materialized='incremental', post_hook={hook}"), "select 1 as n");
    project.cube("run").exits(1).says("itself is published");
    assert_eq!(project.sql("table log"), ["1"]);
}

#[test]
fn the_failure_command_is_not_stored_and_outlives_broken_settings() {
    let project = Project::new().started();
    let alarmed = |command: &str| {
        let outcome = Outcome::of(project.command(command).env("CUBE_ON_FAILURE", "echo token; cat $1"));
        outcome.says("token").says(r#""success": false"#)
    };
    project.model("bad", "materialized='table'", "select 1 / 0 as n");
    alarmed("run").exits(1);
    alarmed("retry").exits(1);
    assert_eq!(project.value("select count(*) from public__cube.runs where runs::text like '%token%'"), "0");
    project.write("cube.yml", "nmae: test");
    alarmed("run").exits(2);
    alarmed("retry").exits(2);
}

#[test]
fn a_full_disk_is_not_blamed_on_a_seeds_line() {
    let project = Project::new().started();
    project.sql(
        "create function fill() returns bool language plpgsql as 'begin raise disk_full; end';
         create domain heavy as int check (fill())",
    );
    project.write("seeds/types.yml", "seeds: [{name: codes, config: {column_types: {code: heavy}}}]");
    let outcome = project.write("seeds/codes.csv", "code\n1\n").cube("run").exits(1).says("make room");
    assert!(!outcome.stderr.contains("codes.csv:2"), "{}", outcome.stderr);
}
