//! What is wrong with a project is said before any database is opened.

use insta::assert_snapshot;

use crate::harness::Project;

fn project() -> Project {
    Project::small_cube("('2024-01-01', 'A', 1)")
}

#[track_caller]
pub fn refusal(project: &Project, arguments: &str) -> String {
    let outcome = project.cube(arguments).exits(2);
    assert!(!project.dir.join(".cube").exists() && !project.dir.join("target").exists());
    outcome.stderr
}

#[test]
fn misspelt_keys_in_a_stage_come_at_once_with_place_and_suggestion() {
    let project = project();
    project.stage("stage2", "stage1", "x_WoW,\n       x_ytdd");
    assert_snapshot!(refusal(&project, "run"), @r"
    error: no key `x_WoW` in the metric registry
     --> models/stage2.sql:3:8
      |
    3 |        x_WoW,
      |        ^^^^^
      |
      = help: did you mean `x_wow`?

    error: no key `x_ytdd` in the metric registry
     --> models/stage2.sql:4:8
      |
    4 |        x_ytdd
      |        ^^^^^^
      |
      = help: did you mean `x_ytd`?
    ");
}

#[test]
fn misspelt_key_in_a_gate_or_a_test_is_refused() {
    let project = project();
    project.gates("stage2", "key_floor: {keys: [x_WoW]}");
    project.write("tests/jump.sql", "select * from {{ ref('stage1') }}\nwhere metric_key = 'x_wow'\n");
    assert_snapshot!(refusal(&project, "run"), @r"
    error: no key `x_WoW` in the metric registry
     --> models/gates.yml:3:32
      |
    3 |     gates: [key_floor: {keys: [x_WoW]}]
      |                                ^^^^^
      |
      = help: did you mean `x_wow`?

    error: `stage1` does not build the key `x_wow`
     --> tests/jump.sql:2:21
      |
    2 | where metric_key = 'x_wow'
      |                     ^^^^^
      |
      = help: select it in models/stage1.sql
    ");
}

#[test]
fn misspelt_selector_is_refused() {
    assert_snapshot!(refusal(&project(), "run --select stage1 stgae2"), @r"
    error: `stgae2` selects nothing
     |
     = help: did you mean `stage2`?
    ");
}

#[test]
fn external_database_needs_a_url() {
    let project = project();
    project.write("cube.yml", "database: external\n");
    assert_snapshot!(refusal(&project, "run"), @r"
    error: no database is given
     |
     = help: pass --database-url, or set CUBE_DATABASE_URL, or PGHOST and PGDATABASE
    ");
}

#[test]
fn each_mistake_has_a_place_and_a_remedy() {
    let gate = |gate: &str| format!("models:\n  - name: stage1\n    gates: [{gate}]\n");
    let cases: [(&str, &str, &[&str]); 13] = [
        ("cube.yml", "name: a\ntimezon: UTC\n", &["cube.yml:2", "timezone"]),
        ("cube.yml", "timezone: Europe/Berlim\n", &["cube.yml:1", "Europe/Berlin"]),
        ("models/a.sql", "select *\nfrom {{ ref('fcts') }}", &["models/a.sql:2", "did you mean `facts`"]),
        ("models/a.sql", "select * from {{ ref('a') }}", &["models/a.sql:1", "a -> a"]),
        ("models/a.sql", "{{ config(materialised='table') }}", &["models/a.sql:1", "`materialized`"]),
        ("models/a.sql", "select\n{{ var('limit') }}", &["models/a.sql:2", "`vars:`"]),
        ("models/a.sql", "select {{ env_var('CUBE_UNSET') }}", &["models/a.sql:1", "CUBE_UNSET"]),
        ("models/a.sql", "select {{ suffix('wwo', 'x') }}", &["models/a.sql:1", "`wow`"]),
        ("models/a.yml", "metrics:\n  - key: twice\n    formula: 2 * xx\n", &["models/a.yml:3", "`xx`"]),
        ("models/a.yml", "metrics:\n  - key: loop\n    formula: loop + 1\n", &["models/a.yml:3", "circle"]),
        ("models/a.yml", &gate("key_flor"), &["models/a.yml:3", "key_floor"]),
        ("models/a.yml", &gate("freshness: {max_age: soon}"), &["models/a.yml:3", "`2 days`"]),
        (
            "models/a.yml",
            &gate("freshness: {column: loaded, max_age: 1 day}"),
            &["models/a.yml:3", "no `column`"],
        ),
    ];
    for (path, text, messages) in cases {
        let message = refusal(project().write(path, text), "run");
        assert!(messages.iter().all(|part| message.contains(part)), "{text}\n{message}");
    }
}
