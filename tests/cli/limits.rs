//! Huge and deeply nested project files: those within the limits work, and the others are refused.

use crate::harness::Project;

fn with_formula(formula: &str) -> Project {
    let project = Project::new();
    let metrics = format!(
        "metrics:\n  - {{key: a, sources: [{{table: t, column: x}}]}}\n  - key: b\n    formula: {formula}\n"
    );
    project.write("models/t.sql", "select 1").write("models/m.yml", metrics);
    project
}

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn formulas_are_bounded() {
    for formula in [
        nested("", "a", " + a", 1990),
        nested("", "a", " % 2", 1990),
        nested("(", "a", ")", 40),
        format!("case when a in ({}) then 1 end", nested("", "1", ", 2", 20_000)),
        nested("", "a", "_wow", 8),
    ] {
        with_formula(&formula).ok("ls");
    }
    for (formula, refusal) in [
        (nested("", "a", " + a", 50_000), "more than 10,000 names and signs"),
        (nested("", "1", "+1", 9990), "more than 2,000 operations"),
        (nested("(", "a", ")", 5000), "nested too deeply"),
        (nested("", "a", "_wow", 9), "more than 8 suffixes"),
        (nested("", "x", "_ytd_yoy", 30), "more than 8 suffixes"),
        (nested("", "a", "_wow", 5000), "longer than 255 bytes"),
    ] {
        with_formula(&formula).cube("ls").exits(2).says(refusal).says("models/m.yml:4");
    }
}

#[test]
fn long_formulas_cannot_be_stacked_without_end() {
    let project = with_formula("c0");
    let link = |n| format!("  - {{key: c{n}, formula: c{}{}}}\n", n + 1, " + 1".repeat(900));
    let links: String = (0..20).map(link).collect();
    project.write("models/n.yml", format!("metrics:\n{links}  - {{key: c20, formula: a}}\n"));
    project.cube("ls").exits(2).says("more than 2,000 operations");
}

#[test]
fn a_stage_builds_the_longest_formula_and_refuses_a_longer_one() {
    let project = Project::init("day,city,n\n2024-01-01,Bern,2\n", "city", "n");
    let stage = |terms| {
        format!("select {} as many from {{{{ cells(ref('stage1')) }}}}", nested("", "n", " + n", terms))
    };
    project.write("models/many.yml", "metrics: [{key: many}]").write("models/many.sql", stage(1989)).url();
    project.ok("run --select +many");
    assert_eq!(project.value("select max(metric_value)::int from many where metric_key = 'many'"), "3980");
    project.write("models/many.sql", stage(50_000)).cube("ls").exits(2).says("10,000 names and signs");
}

#[test]
fn templates_are_bounded() {
    let chain = |link: &str, links| format!("{{{{ 1{} }}}}", link.repeat(links));
    let branches = |count| format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(count));
    let project = Project::new();
    for model in [
        chain(" + 1", 9990),
        chain("|abs", 4990),
        branches(10_000),
        format!("{{{{ {}1 }}}}", "not ".repeat(9990)),
    ] {
        project.write("models/t.sql", model).ok("ls");
    }
    for (path, text, refusal) in [
        ("models/a.sql", chain(" + 1", 50_000), "more than 10,000 names and signs"),
        ("macros/a.sql", branches(10_001), "more than 10,000 `elif`s"),
        ("templates/suffixes/a.sql", chain("|abs", 50_000), "more than 10,000 names and signs"),
        (
            "models/a.sql",
            "{{ render('{{ 1' ~ '+1' * 50000 ~ ' }}') }}".into(),
            "more than 10,000 names and signs",
        ),
        ("models/a.sql", nested("{% if 1 %}", "", "{% endif %}", 5000), "recursion limits"),
        ("models/a.sql", " ".repeat((16 << 20) + 1), "larger than 16 MB"),
    ] {
        project.write(path, text).cube("ls").exits(2).says(refusal).says(path);
        project.remove(path);
    }
}

#[test]
fn yaml_reports_and_selectors_are_bounded() {
    let project = with_formula("a");
    let shared: String = (0..500).map(|n| format!("  b{n}: *a\n")).collect();
    project.write("cube.yml", format!("vars:\n  a: &a {}\n{shared}", nested("[", "", "]", 50))).ok("ls");
    project.cube(&format!("ls --select {}", "t".repeat(1001))).exits(2).says("longer than 1000 bytes");
    project.cube(&format!("ls --select {}", nested("{a,", "t", "}", 200))).exits(2);
    project
        .cube(&format!("ls --select {}", nested("{", "t", "}", 400)))
        .exits(2)
        .says("cannot read the selector");

    let report =
        |blocks| format!("query: {{table: t}}\nmetric_template:\n{}", "- metric_key: a\n".repeat(blocks));
    project.write("reports/r.yml", report(1000)).ok("ls");
    project.write("reports/r.yml", report(1001)).cube("ls").exits(2).says("more than 1000 blocks");

    let doubling: String = (1..40).map(|n| format!("  a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (vars, refusal) in [
        (format!("  a: {}", nested("[", "", "]", 70)), "more than 64 deep"),
        (format!("  a: {}", nested("[", "", "]", 5000)), "more than 64 deep"),
        (format!("  a0: &a0 x\n{doubling}"), "too large or too complex"),
    ] {
        project
            .write("cube.yml", format!("vars:\n{vars}"))
            .cube("ls")
            .exits(2)
            .says(refusal)
            .says("cube.yml:");
    }
}
