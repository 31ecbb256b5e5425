//! Runs as an operator meets them: queued, stopped, retried and watched.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Project, eventually};

const TABLE: &str = "materialized='table'";

fn sleeper(config: &str) -> Project {
    let project = Project::new().started();
    project.model(
        "slow",
        &format!("{TABLE}, {config}"),
        "select 1 as n from pg_sleep({{ var('seconds', 600) }})",
    );
    project.model("after", "", "select * from {{ ref('slow') }}");
    project
}

fn is_sleeping(project: &Project) -> bool {
    project.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") != "0"
}

#[test]
fn a_second_run_exits_or_waits_and_killing_the_first_frees_the_lock() {
    let project = sleeper("");
    let first = project.spawn("run");
    eventually(|| is_sleeping(&project));
    project.cube("run").exits(3).says("another run").says("--wait");
    project.ok("run --schema other --vars {\"seconds\":0}");
    let mut second = project.spawn("run --wait --vars {\"seconds\":0}");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(second.is_running());
    first.signal(Signal::SIGKILL);
    second.outcome().exits(0).says("Waiting: another run");
}

#[test]
fn a_signal_cancels_the_servers_queries() {
    let project = sleeper("");
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let run = project.spawn("run");
        eventually(|| is_sleeping(&project));
        run.signal(signal);
        run.outcome().exits(1).says(&format!("stopped by {signal}"));
        assert!(!is_sleeping(&project));
        assert_eq!(project.statuses(), "slow=error after=skipped");
    }
}

#[test]
fn a_node_is_stopped_when_its_time_is_up() {
    let project = sleeper("timeout='1 second'");
    project.cube("run").exits(1).says("timed out after 1s");
    assert!(!is_sleeping(&project));
}

#[test]
fn fail_fast_cancels_what_is_running() {
    let project = sleeper("");
    project.model("broken", TABLE, "select 1 / (random() * 0)::int as n from pg_sleep(0.3)");
    project.cube("run --fail-fast").exits(1).says("--fail-fast");
    assert_eq!(project.statuses(), "broken=error slow=error after=skipped");
    assert!(!is_sleeping(&project));
}

#[test]
fn a_passing_fault_is_retried_and_a_lasting_one_is_not() {
    let project = Project::new().started();
    project.sql("create sequence tries");
    let query = "select case when nextval('tries') = 1 then pg_terminate_backend(pg_backend_pid()) end as n from pg_sleep(0)";
    project.model("flaky", TABLE, query).ok("run").says("trying again");
    project.model("flaky", TABLE, "select 1 / (nextval('tries') * 0) as n").cube("run").exits(1);
    assert_eq!(project.value("select last_value from tries"), "3");
}

#[test]
fn retry_keeps_flags_and_variables_and_rebuilds_only_what_it_must() {
    let project = Project::small_cube("('2024-01-01', 'a', {{ var('x') }})").started();
    project
        .model("apart", "", "select 1 as one")
        .cube("retry --vars {\"x\":0}")
        .exits(2)
        .says("nothing has run");
    project.gates("stage2", "{row_count: {min: 1000}}");
    project.cube("run --select +stage2 --engine sql --through 2024-01-03 --vars {\"x\":7}").exits(1);
    project.cube("retry").exits(1);
    assert_eq!(project.statuses(), "stage2=fail");

    project.first_stage("start='2023-12-31'", "'x'").cube("retry").exits(1);
    assert_eq!(project.statuses(), "stage1=success stage2=fail");
    project.gates("stage2", "").ok("retry");
    assert_eq!(
        (project.statuses(), &project.result("stage2")["engine"]),
        ("stage2=success".to_owned(), &json!("sql"))
    );
    assert_eq!(
        (project.range(), project.sums()[0].clone()),
        ("2024-01-01|2024-01-03".to_owned(), "a=7".to_owned())
    );
    project.ok("retry").says("nothing to retry");
}

#[test]
fn status_tells_fresh_from_stale_and_failed() {
    let project = Project::small_cube("('2024-01-01', 'a', 1)").started();
    let status = || {
        let status: Value = serde_json::from_str(&project.ok("status --format json").stdout).unwrap();
        status["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|node| node["status"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(status(), "not built, not built, not built");
    project.ok("run");
    assert_eq!(status(), "fresh, fresh, fresh");
    project.ok("run --select facts");
    assert_eq!(status(), "fresh, stale, stale");
    project.gates("stage2", "{row_count: {max: 0}}").cube("build").exits(1);
    project.facts("item, x", "('2024-01-01', 'a', 2)");
    assert_eq!(status(), "stale, fresh, failed");
    project.ok("status").says("edited since").says("fails its gate `row_count`").says("Run 3, the last");
}

#[test]
fn a_json_log_has_one_object_on_each_line() {
    let project = Project::new().started();
    let log = project.model("broken", "", "select\nnothing").cube("run --log-format json").exits(1).stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines
            .iter()
            .any(|line| line["node"] == "broken" && line["status"] == "error" && line["seconds"].is_f64())
    );
    assert!(lines.iter().any(|line| line["level"] == "error"
        && line["message"].as_str().unwrap().starts_with("models/broken.sql:3")));
}

#[test]
fn hooks_run_in_order_and_a_failed_one_publishes_nothing() {
    let project = Project::new().started();
    project.write(
        "cube.yml",
        "on_run_start: [\"create table if not exists log (id serial, what text)\", \"insert into log (what) values ('start')\"]
on_run_end: insert into log (what) values ('end')",
    );
    let hooks = r#"pre_hook=["insert into log (what) values ('pre')", "set app.n = {{ var('n', 1) }}"],
        post_hook=["insert into log (what) select 'post ' || 6 / n from {{ this }}", {"sql": "vacuum {{ this }}", "transaction": false}]"#;
    project
        .model("orders", &format!("{TABLE}, {hooks}"), "select current_setting('app.n')::int as n")
        .ok("run");
    assert_eq!(project.sql("select what from log order by id"), ["start", "pre", "post 6", "end"]);
    project
        .cube("run --vars {\"n\":0}")
        .exits(1)
        .says("models/orders.sql (post_hook)")
        .says("division by zero");
    assert_eq!(project.value("select n from orders"), "1");

    project.write("cube.yml", "on_run_start: select nothing").cube("run").exits(1);
    assert_eq!(project.statuses(), "on_run_start=error orders=skipped");
}

#[test]
fn the_failure_command_gets_the_results_even_if_no_node_ran() {
    let project = Project::new().started();
    project
        .write("cube.yml", "on_failure: cp \"$1\" alert.json")
        .model("orders", "", "select 1 as n")
        .ok("run");
    assert!(!project.dir.join("alert.json").exists());
    let alert = || serde_json::from_str::<Value>(&project.read("alert.json")).unwrap();
    project.model("orders", "", "select \"$(touch run)\"").cube("run").exits(1);
    assert_eq!(alert()["results"][0]["status"], "error");
    project
        .cube(&format!(
            "run --database-url postgresql://cube@%2F{}/none",
            project.dir.display().to_string()[1..].replace('/', "%2F")
        ))
        .exits(1);
    assert!(alert()["error"].as_str().unwrap().contains("connect"));
}

#[test]
fn cube_test_gates_what_is_published_and_changes_nothing() {
    let project = Project::small_cube("('2024-01-01', 'a', 1)").started();
    let named = |floor: u32| {
        let sql = "select count(distinct metric_key) as metric_count from {{ this }}";
        format!("totals, {{query: {{name: enough, sql: '{sql}', pass_condition: metric_count >= {floor}}}}}")
    };
    project.gates("stage2", &named(6)).cube("test").exits(2).says("has not been built");
    project.ok("run");
    project.ok("test").says("1 passed");
    project
        .gates("stage2", &named(25))
        .cube("test")
        .exits(1)
        .says("`metric_count >= 25` does not hold")
        .says("\"metric_count\":6");
    assert!(!project.ok("status").stdout.contains("fails its gate"));
    project.gates(
        "stage2",
        "{query: {name: any, sql: select 1 as n where false, pass_condition: n > 0, severity: warn}}",
    );
    project.ok("test").says("no row to meet `n > 0`");
}

#[test]
fn a_source_that_breaks_its_contract_or_is_late_stops_its_models() {
    let project = Project::new().started();
    project.sql("create table raw as select 1 as id, 2.5::numeric(6,2) as amount, now() as loaded_at");
    project.write(
        "models/sources.yml",
        "sources:
  - name: public
    tables:
      - name: raw
        gates:
          - contract: {columns: {id: int, amount: 'decimal(6, 2)', loaded_at: }, key: [id], exact: true}
          - freshness: {column: loaded_at, max_age: 1 hour}",
    );
    project.model("orders", TABLE, "select id from {{ source('public', 'raw') }}").ok("run");
    for (change, complaint) in [
        ("insert into raw select * from raw", "the key `id` is NULL or repeated"),
        ("alter table raw alter amount type numeric(6,1)", "`amount` is numeric(6,1), not decimal(6, 2)"),
        ("alter table raw rename id to key", "there is no column `id`; "),
        ("update raw set loaded_at = now() - interval '2 hours'", "more than 1h ago"),
    ] {
        project.sql(change);
        project.cube("run").exits(1).says(complaint);
        assert_eq!(project.statuses(), "public.raw=fail orders=skipped");
    }
}
