//! A project's YAML and SQL, as editors save it and people type it.

use crate::harness::Project;

const FILES: [(&str, &str); 7] = [
    ("cube.yml", "name: test\nvars:\n  note: |\n    a\n    b\n"),
    ("macros/m.sql", "{% macro two() %}'c\nd'{% endmacro %}\n"),
    ("models/facts.sql", "-- Facts\nselect '{{ var('note') }}' as a, {{ two() }} as b,\n  'e\nf' as c\n"),
    ("models/m.yml", "metrics:\n  - key: n\n    sources: [{table: facts, column: a}]\n"),
    ("templates/suffixes/twice.sql", "-- Doubled\n{{ value }}\n  * 2\n"),
    ("enrichers/e.sql", "{{ config(metrics=['n']) }}\n-- None\nselect 1\n"),
    ("tests/t.sql", "-- None\nselect from {{ ref('facts') }}\nwhere a is null\n"),
];

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let project = Project::new();
    let save = |path: &str, text: &str, (mark, end): (&str, &str)| {
        project.write(path, format!("{mark}{}", text.replace('\n', end)))
    };
    let mut outputs = Vec::new();
    for form in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        FILES.iter().for_each(|(path, text)| _ = save(path, text, form));
        outputs.push(["compile", "metrics n_twice"].map(|command| project.ok(command).stdout));
        for (path, text) in FILES.iter().filter(|(path, _)| !path.starts_with("templates")) {
            let slip = if path.ends_with(".yml") { "slip: 1\n" } else { "{{ 'a\n" };
            let line = text.lines().count() + 1;
            save(path, &format!("{text}{slip}"), form).cube("ls").exits(2).says(&format!("{path}:{line}:"));
            save(path, text, form);
        }
    }
    assert!(outputs[0][0].contains("'e\nf'"));
    assert_eq!([&outputs[1], &outputs[2]], [&outputs[0]; 2]);
}

#[test]
fn slips_are_named_with_their_remedy() {
    for (path, text, remedy) in [
        ("models/a.sql", "{{ cube(ref('t'), metric=['n']) }}", "did you mean `metrics`?"),
        ("models/a.sql", "{{ config(grant={}) }} select 1", "did you mean `grants`?"),
        ("models/a.sql", "{{ config(freshness={'warn_afer': none}) }}", "did you mean `warn_after`?"),
        ("models/a.yml", "data_tests: [{name: positiv}]", "did you mean `positive`?"),
        ("cube.yml", "name:\u{a0}a\nthreads: 2\n", "no-break space"),
        ("cube.yml", "```yaml\nthreads: 2\n```\n", "Markdown fence"),
        ("models/a.yml", "models: [{name: t, gates: [query: {name: a, sql: }]}]", "indent the query"),
        ("cube.yml", "threads: 2.5\n", "a whole number is needed"),
    ] {
        let project = Project::new();
        project.write("models/t.sql", "select 1").write("tests/positive.sql", "select from {{ ref('t') }}");
        project.write(path, text).cube("ls").exits(2).says(&format!("{path}:1")).says(remedy);
    }
}

#[test]
fn a_report_finds_a_member_whose_accents_were_typed_apart() {
    let project = Project::init("day,city,n\n2024-01-01,Zürich,7\n2024-01-01,Bern,1\n", "city", "n");
    let report = "query: {table: stage1}\nmetric_template: [{metric_key: n, where: {city: Zu\u{308}rich}}]";
    project.write("reports/r.yml", report).url();
    project.ok("run");
    project.ok("report r --format csv");
    assert!(project.read("target/reports/r.csv").contains("Zürich,n,value,7"));
}

#[test]
fn variables_that_only_look_like_numbers_or_flags_stay_text() {
    let project = Project::new();
    project.write("cube.yml", "vars: {a: [01234, 12345678901234567890123, N, 0.5, 0]}");
    project.write("models/t.sql", "select {{ var('a') | join(' ') }}");
    project.ok("compile").says("select 01234 12345678901234567890123 N 0.5 0");
}
