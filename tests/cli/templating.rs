//! dbt's habits in any project: its Jinja, ephemeral models, generic tests and selectors.

use crate::harness::Project;

#[test]
fn macros_return_values_and_change_lists_in_place() {
    let project = Project::new();
    project.write(
        "macros/m.sql",
        "{% macro add(list, item=[1, 2]) %}{% do list.extend(item) %}{% endmacro %}
         {% macro first_big(list) %}{% for n in list %}{% if n > 1 %}{{ return(n) }}{% endif %}{% endfor %}{% endmacro %}
         {% macro twice(list) %}{{ return(first_big(list) * 2) }}{% endmacro %}
         {% macro framed() %}<{{ caller() }}|{{ varargs | join }}|{{ kwargs.x }}>{% endmacro %}",
    );
    project.write(
        "models/m.sql",
        "{% set list = 'a,b'.split(',') %}{% set counts = {'k': []} %}{% set a, b = 1, 2 -%}
         {% do add(counts['k']) %}{% do list.append(list.pop(0)) %}{% do counts.update(n=twice(counts.k)) -%}
         {{ list }} {{ counts }} {{ b in [2] }} {% call framed(7, 8, x=9) %}in{% endcall %}",
    );
    project.ok("compile").says("['b', 'a'] {'k': [1, 2], 'n': 4} True <in|78|9>");
}

#[test]
fn a_mistake_in_a_macro_is_shown_at_its_own_column() {
    let project = Project::new();
    project.write(
        "macros/m.sql",
        "{% macro a() %}{% endmacro %}\n{% test b(x=[1]) %}\n{% set y = [[1], ref('nope')] %}{% endtest %}",
    );
    project
        .write("models/m.sql", "{{ test_b() }}")
        .cube("ls")
        .exits(2)
        .says("macros/m.sql:3:18")
        .says("called from models/m.sql");
    project
        .write("models/m.sql", "\n{{ dbt.datediff('a', 'b', 'age') }}")
        .cube("ls")
        .exits(2)
        .says("models/m.sql:2");
}

#[test]
fn a_template_without_an_end_is_stopped() {
    let project = Project::new();
    project.write("macros/m.sql", "{% macro again() %}{{ return(again()) }}{% endmacro %}");
    for text in [
        "{{ again() }}",
        "{% macro own() %}{{ own() }}{% endmacro %}{{ own() }}",
        "{% set text = '{{ render(var(\"text\")) }}' %}{{ render(text) }}",
        "{% set list = [1] %}{% for i in range(99) %}{% do list.extend(list) %}{% endfor %}",
        "{% set list = [] %}{% do list.append([list]) %}{{ list }}",
    ] {
        project.write("cube.yml", "vars: {text: '{{ render(var(\"text\")) }}'}").write("models/m.sql", text);
        project.cube("ls").exits(2).says(" end");
    }
}

#[test]
fn ephemeral_models_work_in_models_tests_and_hooks() {
    let project = Project::new();
    let hook = "create table copied as select * from {{ ref('two') }}; insert into copied select * from {{ ref('one') }}";
    project
        .model("one", "materialized='ephemeral'", "select 1 as n -- the first")
        .model("two", "materialized='ephemeral'", "select n + 1 as n from {{ ref('one') }};")
        .model("hooked", &format!("post_hook=\"{hook}\""), "select 1")
        .model("counted", "", "with recursive up as (select n from {{ ref('two') }} union select n + 1 from up where n < 3)\ntable up")
        .write("tests/t.sql", "select * from {{ ref('counted') }} join {{ ref('one') }} using (n)");
    project.ok("run");
    assert_eq!(project.sql("table counted"), ["2", "3"]);
    assert_eq!(project.sql("table copied"), ["2", "1"]);
    assert_eq!(project.value("select to_regclass('one')"), "NULL");

    project.edit("models/counted.sql", "table up", "table down");
    project.cube("run -s counted").exits(1).says("models/counted.sql:3:7");
    project.edit("models/counted.sql", "down", "up").edit("models/two.sql", "n + 1", "m + 1");
    project.cube("run -s counted").exits(1).says("models/two.sql:2:8");
}

#[test]
fn refs_in_hooks_gates_and_incremental_branches_are_edges() {
    let project = Project::new();
    for name in ["x", "y", "z"] {
        project.model(name, "", "select 1 as n");
    }
    project
        .model("a", "materialized='incremental', post_hook=\"select * from {{ ref('x') }}, {{ ref('a') }}\"", "select 1 as n {% if is_incremental() %}from {{ ref('y') }}{% endif %}")
        .write("models/a.yml", "models:\n  - name: a\n    gates:\n      - query: {name: q, sql: \"table {{ this }} except table {{ ref('z') }}\"}\n");
    project.ok("ls --graph -s +a").says("x (view)\n└─ a (incremental)\ny (view)\n└─ a (see above)");
    project.cube("run -s +a").exits(2).says("`a` needs `z`");
    project.ok("run");
    project.edit("models/x.sql", "1 as n", "* from {{ ref('a') }}").cube("ls").exits(2).says("x -> a");
}

#[test]
fn a_query_gate_cannot_name_an_unknown_key() {
    let project = Project::init("day,shop,sales\n2024-01-01,a,1\n", "shop", "sales");
    let gate = "- query: {name: q, sql: \"select * from {{ this }} where metric_key = 'sails'\"}";
    project.edit("models/schema.yml", "- totals", gate).cube("ls").exits(2).says("did you mean `sales`?");
}

#[test]
fn generic_tests_gate_publishing() {
    let project = Project::new();
    project.model("parents", "", "select 1 as id").write(
        "models/schema.yml",
        "models:
  - name: rows
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: parent
        data_tests:
          - relationships: {to: ref('parents'), field: id}
      - name: flag
        data_tests:
          - accepted_values:
              arguments: {values: [Y, N, it's]}
              config: {where: id < 9, warn_if: '> 0', error_if: '> 1'}
",
    );
    let build = |values: &str| {
        let query =
            format!("select v.* from (values {values}) as v (id, parent, flag), {{{{ ref('parents') }}}}");
        project.model("rows", "materialized='table'", &query).cube("run")
    };
    assert!(!build("(1, 1, 'Y'), (2, null, 'it''s'), (9, 1, '?')").exits(0).stderr.contains("warning"));
    build("(1, 1, '?')").exits(0).says("warning");
    build("(1, 1, '?'), (2, 1, '!')").exits(1).says("gate `accepted_values_flag`");
    build("(1, 1, 'Y'), (1, 1, 'N')").exits(1).says("gate `unique_id`").says("models/schema.yml:5");
    build("(null::int, 1, 'Y')").exits(1).says("gate `not_null_id`");
    build("(1, 2, 'Y')").exits(1).says("gate `relationships_parent`");
    assert_eq!(project.sql("table rows"), ["1|1|?"]);

    project.edit("models/schema.yml", "field: id", "field: nope");
    build("(1, 1, 'Y')").exits(1).says("\"nope\" does not exist").says("models/schema.yml:8");
    project.edit("models/schema.yml", "unique", "uniqe").cube("ls").exits(2).says("did you mean `unique`?");
}

#[test]
fn selectors_follow_dbt() {
    let project = Project::new();
    project
        .write("seeds/s.csv", "n\n1\n")
        .model("early/a", "tags='x'", "{{ ref('s') }}")
        .model("early/deep/b", "tags=['x', 'y']", "{{ ref('a') }}")
        .model("late/c", "materialized='table'", "{{ ref('b') }} {{ ref('d') }}")
        .model("late/d", "", "select 1");
    for (selector, expected) in [
        ("+b", "abs"),
        ("b+", "bc"),
        ("2+c", "abcd"),
        ("s+1", "as"),
        ("@b", "abcds"),
        ("tag:x", "ab"),
        ("tag:x,tag:y d", "bd"),
        ("path:models/late", "cd"),
        ("models/early/*.sql", "ab"),
        ("resource_type:seed", "s"),
        ("config.materialized:table", "c"),
        ("test", "abcds"),
        ("early", "ab"),
        ("early.deep", "b"),
        ("test.late.*", "cd"),
        ("fqn:test.early.a", "a"),
        ("d.sql", "d"),
        ("+c --exclude early+", "ds"),
    ] {
        let drawn = project.ok(&format!("ls --graph -s {selector}")).stdout;
        let names = drawn.lines().filter_map(|line| line.chars().find(char::is_ascii_alphabetic));
        let names: std::collections::BTreeSet<_> = names.collect();
        assert_eq!(String::from_iter(names), expected, "{selector}");
    }
}
