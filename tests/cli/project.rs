//! Models, seeds and the commands that work on them.

use std::process::Stdio;

use crate::harness::{Outcome, Project, eventually};

const FACTS: &str = "('2024-01-01', 'A', 1), ('2024-01-02', 'B', 2)";

#[test]
fn models_use_refs_sources_variables_and_macros() {
    let project = Project::new().started();
    project.sql("create schema erp; create table erp.\"Orders\" as select generate_series(1, 3) as id");
    project.write("cube.yml", "vars: {factor: 10}\n");
    project.write(
        "models/sources.yml",
        "sources:\n  - name: erp\n    tables: [{name: orders, identifier: Orders}]\n",
    );
    project.write(
        "macros/scale.sql",
        "{% macro scaled(column) %}{{ column }} * {{ var('factor') }}{% endmacro %}",
    );
    project.write(
        "models/live.sql",
        "select {{ scaled('id') }} + {{ var('offset', 1) }} as n from {{ source('erp', 'orders') }};",
    );
    project.write(
        "models/marts/kept.sql",
        "{{ config(materialized='table') }}
         select sum(n) as n, '{{ env_var('WHO') }}' as who, '{{ env_var('CUBE_UNSET', 'none') }}' as other from {{ ref('live') }}",
    );
    let run = |who| Outcome::of(project.command("run").env("WHO", who).env("CUBE_SCHEMA", "mart")).exits(0);
    assert!(run("me").stderr.lines().next().unwrap().contains("database postgres, schema mart"));
    project.sql("insert into erp.\"Orders\" values (4)");
    assert_eq!(project.value("select sum(n) from mart.live"), "104");
    assert_eq!(project.value("table mart.kept"), "63|me|none");

    project.sql("create view analysts as select n from mart.kept");
    run("you");
    assert_eq!(project.value("table analysts"), "104");
}

#[test]
fn seed_keeps_its_values_and_survives_a_bad_file() {
    let project = Project::new().started();
    project.write(
        "seeds/codes.csv",
        "code,note,amount,day\n007,\"\",1.50,2024-01-01\n8,,,\n9,\"a,\"\"b\"\"\\\",2,2024-02-29\n",
    );
    project
        .write("seeds/types.yml", "seeds:\n  - name: codes\n    config: {column_types: {day: date}}\n")
        .ok("run");
    let rows = ["007||1.50|2024-01-01", "8|NULL|NULL|NULL", "9|a,\"b\"\\|2|2024-02-29"];
    assert_eq!(project.sql("table codes"), rows);

    project.edit("seeds/codes.csv", "2024-02-29", "2023-02-29");
    project.cube("run").exits(1).says("seeds/codes.csv:4").says("`day`");
    assert_eq!(project.sql("table codes"), rows);
}

#[test]
fn failing_model_points_at_its_line_and_spares_the_others() {
    let project = Project::small_cube(FACTS).started();
    project.write("models/broken.sql", "select item,\n       amount\nfrom {{ ref('facts') }}");
    project.write("models/child.sql", "select * from {{ ref('broken') }}");
    project.cube("run").exits(1).says("models/broken.sql:2").says("\"amount\" does not exist");
    assert_eq!(project.statuses(), "facts=success broken=error stage1=success child=skipped stage2=success");
}

#[test]
fn independent_models_run_at_once_and_a_second_run_is_locked_out() {
    let project = Project::new().started();
    let mut holder = project.client();
    holder.batch_execute("select pg_advisory_lock(1)").unwrap();
    for name in ["a", "b"] {
        let waits = "{{ config(materialized='table') }} select 1 as n from pg_advisory_xact_lock_shared(1)";
        project.write(&format!("models/{name}.sql"), waits);
    }
    let first = project.command("run").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| project.value("select count(*) from pg_locks where not granted") == "2");
    project.cube("run").exits(3).says("another run is writing").says("server process");

    drop(holder);
    Outcome::from(first.wait_with_output().unwrap()).exits(0);
    project.ok("run");
}

#[test]
fn url_overrides_the_projects_database() {
    let (server, project) = (Project::new(), Project::small_cube(FACTS));
    Outcome::of(project.command("run").env("CUBE_DATABASE_URL", server.url())).exits(0);
    assert_eq!(server.sums(), ["A=1", "B=2", "dim_item=3"]);
    assert!(!project.dir.join(".cube").exists());

    project.write("cube.yml", "database: external\n");
    Outcome::of(project.command("run").env("CUBE_DATABASE_URL", "")).exits(2);
    Outcome::of(server.command("run --project-dir").arg(&project.dir).args(["--database-url", server.url()]))
        .exits(0);
}

#[test]
fn ls_and_compile_need_no_database() {
    let project = Project::small_cube(FACTS);
    project.gates("stage1", "totals");
    insta::assert_snapshot!(project.ok("ls").stdout, @r"
    name    kind   reads   gates
    facts   table
    stage1  cube   facts   totals
    stage2  cube   stage1
    ");
    assert!(!project.ok("ls --select stage1+ --exclude stage2").stdout.contains("stage2"));
    let printed = project.ok("compile").says("-- models/facts.sql").stdout;
    let stage = project.read("target/compiled/models/stage1.sql");
    assert!(stage.contains("grouping sets") && printed.contains(&stage));
    project.ok("plan").says("sizes are unknown");
    assert!(!project.dir.join(".cube").exists());
}

#[test]
fn plan_estimates_and_writes_nothing() {
    let project = Project::small_cube(FACTS).started();
    project.ok("plan");
    assert_eq!(project.relations(), [""; 0]);
    assert!(!project.dir.join("target").exists());

    project.metric("log", "formula: ln(x + 1)").stage("stage3", "stage2", "log").ok("run --select facts");
    let before = project.relations();
    insta::assert_snapshot!(project.ok("plan").stdout, @r"
    Cube of public.facts, with the addresses `dim_item`
    3 series over 2 days, from 2024-01-01 to 2024-01-02

    grouping set  level  series
    (total)           1       1
    item              0       2

    stage   keys  rows (estimate)  adds (estimate)  engine
    stage1     1                5  20 B             native
    stage2     9               45  160 B            native
    stage3    10               50  20 B             sql: `log` uses `ln(…)`
    ");
    assert_eq!(project.relations(), before);
}

#[test]
fn sql_prints_a_result_or_points_at_the_fault() {
    let project = Project::new().started();
    let sql = |query, format| Outcome::of(project.command("sql --format").args([format, query]));
    assert_eq!(sql("select 'a,b' as t, '' as e, null as n", "csv").exits(0).stdout, "t,e,n\n\"a,b\",\"\",\n");
    sql("select 6 * 7 as answer", "table").exits(0).says("answer").says("42");
    sql("select nope", "table").exits(1).says("\"nope\" does not exist");
}

#[test]
fn stage_has_exactly_the_long_tables_columns() {
    let project = Project::small_cube(FACTS).started();
    project.ok("run");
    let columns = "select string_agg(column_name || ' ' || data_type, ', ' order by ordinal_position)
                   from information_schema.columns where table_name = 'stage2'";
    assert_eq!(
        project.value(columns),
        "date date, dim_key text, dim_key_grouping text, dim_value text, metric_key text, metric_value numeric, cube_level integer"
    );
}

#[test]
fn selected_stage_is_rebuilt_alone_and_names_what_became_stale() {
    let project = Project::small_cube(FACTS).started();
    project.stage("stage3", "stage2", "x_avg_2d").gates("stage2", "key_floor: {at_least: 2}");
    project.cube("run --select stage2").exits(2).says("`stage1`, which has not been built");
    assert_eq!(project.relations(), [""; 0]);
    project.ok("run");
    let last = project.sql("select * from stage3 order by 1, 3, 5");

    project.sql("update facts set x = 100");
    project.stage("stage2", "stage1", "x_ytd").ok("run --select stage2").says("Stale").says("`stage3`");
    assert_eq!(project.statuses(), "stage2=success");
    assert_eq!(project.result("stage2")["gates"][0]["passed"], true);
    assert_eq!(project.days("x_ytd", "A"), "01-01=1 01-02=1");
    assert_eq!(project.days("x_dod", "A"), "");
    assert_eq!(project.sql("select * from stage3 order by 1, 3, 5"), last);

    project.ok("run --select stage3");
    assert_eq!(project.results()["stale"], serde_json::json!([]));

    project.write("dim_cube_config.csv", "dimension_name,dimension_column,exclude_values\nitem,item,B\n");
    let before = project.relations();
    project.cube("run --select stage2").exits(2).says("`stage1` has changed");
    assert_eq!(project.relations(), before);
}

#[test]
fn builds_before_the_last_two_are_removed() {
    let project = Project::small_cube(FACTS).started();
    let counts = [4, 3, 2, 1].map(|a| {
        project.edit("models/facts.sql", "item, x from", &format!("item, x * {a} as x from"));
        project.ok("run --full-refresh");
        project.edit("models/facts.sql", &format!("x * {a} as x"), "x");
        project.build_tables().len()
    });
    assert!(counts[0] > 0);
    assert_eq!(counts[1..], [2 * counts[0]; 3]);
    assert_eq!(project.sums(), ["A=1", "B=2", "dim_item=3"]);
}
