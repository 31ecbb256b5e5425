//! What a dbt project may hold, and what is refused.

use crate::harness::{Outcome, Project};

const PROFILE: &str = "shop:\n  target: dev\n  outputs:\n    dev: {type: postgres, host: localhost, schema: dev, dbname: shop, password: hunter2}\n";

fn dbt_project() -> Project {
    let project = Project::blank();
    project
        .write("dbt_project.yml", "name: shop\nprofile: shop\n")
        .write("profiles.yml", PROFILE)
        .write("models/base.sql", "select 1 as id");
    project
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let model = "models/m.sql";
    let cases = [
        ("packages.yml", "packages:\n  - package: some/utils\n", "the package `some/utils`"),
        ("snapshots/s.sql", "{% snapshot s %}select 1{% endsnapshot %}", "a snapshot"),
        ("models/m.py", "def model(dbt, session): ...", "a Python model"),
        ("models/m.yml", "unit_tests:\n  - name: u\n", "a unit test"),
        ("models/m.yml", "models:\n  - name: base\n    versions: [{v: 1}]\n", "a model version"),
        ("models/m.yml", "models:\n  - name: base\n    tests: [utils.recent]\n", "the package `utils`"),
        (
            "macros/m.sql",
            "{% materialization own, default %}{% endmaterialization %}",
            "a custom materialization",
        ),
        (
            "macros/m.sql",
            "{% macro postgres__create_table_as() %}{% endmacro %}",
            "replacing dbt's own `postgres__create_table_as`",
        ),
        ("selectors.yml", "selectors:\n  - {name: n, default: true}\n", "a default selector"),
        (
            model,
            "{{ config(materialized='materialized_view') }}",
            "the materialization \"materialized_view\"",
        ),
        (model, "{{ config(incremental_strategy='microbatch') }}", "the strategy `microbatch`"),
        (model, "{{ config(unlogged=true) }}", "the setting `unlogged`"),
        (model, "{% if execute %}{% set found = run_query('select 1') %}{% endif %}", "`run_query`"),
        (model, "{% call statement('s') %}select 1{% endcall %}", "`statement`"),
        (model, "{{ adapter.get_columns_in_relation(this) }}", "`adapter.get_columns_in_relation`"),
        (model, "{% for node in graph.nodes %}{% endfor %}", "`graph`"),
        (model, "{{ ref('base', v=2) }}", "a model version"),
        ("dbt_project.yml", "name: shop\nfunction-paths: [f]\n", "the key `function-paths`"),
    ];
    for (path, text, what) in cases {
        dbt_project()
            .write(path, text)
            .cube("ls")
            .exits(2)
            .says(&format!("{what} is not supported"))
            .says(path);
    }
}

#[test]
fn settings_come_from_folders_then_yaml_then_the_model() {
    let project = dbt_project();
    project
        .write("dbt_project.yml", "name: shop\nmodels:\n  +materialized: table\n  shop:\n    deep: {schema: far}\n    gone: {+tags: x}\n")
        .write("models/deep/a.sql", "{{ config(alias='own', flavour='mint') }}select '{{ this }} {{ config.get('flavour') }}'")
        .write("models/deep/a.yml", "models:\n  - name: a\n    config: {alias: yaml, materialized: view}\n")
        .write("models/off.sql", "{{ config(enabled=false) }}{{ ref('missing') }}")
        .write("tests/of_off.sql", "select * from {{ ref('off') }}");
    let compiled = project.ok("compile").says(r#"'"dev_far"."own" mint'"#);
    compiled.says("`models.shop.gone` apply to nothing").says("`flavour` has no effect");
    project.ok("ls --graph").says("a (view)").says("base (table)");
    project.write("cube.yml", "schema: mine\n").ok("compile").says("mine_far");
}

#[test]
fn the_profile_is_looked_for_where_dbt_looks() {
    let project = dbt_project();
    project.write("models/base.sql", "select '{{ target.schema }}{{ target.password }}'");
    project.write("../named/profiles.yml", PROFILE.replace("schema: dev", "schema: named"));
    project.write("../.dbt/profiles.yml", PROFILE.replace("schema: dev", "schema: home"));
    let compile = |name: &str, folder: &str| {
        Outcome::of(project.command("compile").env(name, project.dir.join(folder)))
    };
    compile("HOME", "..").says("'dev'");
    compile("DBT_PROFILES_DIR", "../named").says("'named'");
    project.cube("ls --target prod").exits(2).says("no target is named `prod`");
    project.remove("profiles.yml");
    compile("HOME", "..").says("'home'");
    compile("HOME", ".").exits(2).says("needs a profiles.yml");
}

#[test]
fn a_mistake_never_shows_a_secret() {
    for password in ["\"hunter2", "'{{ hunter2 ! }}'", "hunter2, port: 1, port: 2", "hunter2, colour: red"] {
        let project = dbt_project();
        let outcome =
            project.write("profiles.yml", PROFILE.replace("hunter2", password)).cube("run").exits(2);
        assert!(!outcome.says("profiles.yml").stderr.contains("hunter2"));
    }
    let project = dbt_project();
    project.write("models/m.sql", "select '{{ env_var('DBT_ENV_SECRET_KEY') }}'");
    project.cube("compile").exits(2).says("only profiles.yml may read");
}

#[test]
fn contracts_constraints_and_freshness_are_gates() {
    let project = dbt_project();
    project.write("cube.yml", "database: embedded\n").write(
        "models/schema.yml",
        "sources:
  - name: public
    loaded_at_field: seen::date
    freshness: {error_after: {count: 3, period: day}}
    tables: [{name: visits}]
models:
  - name: base
    config: {contract: {enforced: true}}
    columns:
      - {name: id, data_type: int, constraints: [{type: primary_key}, {type: check, expression: id > 0}]}
",
    );
    project.sql("create table visits as select now() - interval '5 days' as seen");
    project.cube("run").exits(1).says("`public.visits` fails its gate `freshness`");
    project.sql("insert into visits values (now())");
    project.ok("run");
    for (query, gate) in [
        ("select 'a' as id, 2 as more", "`more` is not in the contract"),
        ("select 1 as id union all select 1", "constraint_primary_key_id"),
        ("select 0 as id", "constraint_check_id"),
    ] {
        project.write("models/base.sql", query).cube("run").exits(1).says(gate);
    }
    assert_eq!(project.sql("table dev.base"), ["1"]);
}

#[test]
fn a_table_takes_the_sizes_of_its_contract() {
    let project = dbt_project();
    project.write("cube.yml", "database: embedded\n").write(
        "models/schema.yml",
        "models:
  - name: base
    config: {materialized: incremental, on_schema_change: fail, contract: {enforced: true}}
    columns: [{name: amount, data_type: 'numeric(10,2)'}, {name: code, data_type: varchar(2)}]
",
    );
    project.url();
    project.write("models/base.sql", "select 1.239 as amount, 'ab' as code").ok("run");
    project.ok("run");
    project
        .write("models/base.sql", "select 1.0 as amount, 'abc' as code")
        .cube("run")
        .exits(1)
        .says("too long");
    assert_eq!(project.sql("table dev.base"), ["1.24|ab", "1.24|ab"]);
}
