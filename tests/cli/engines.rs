//! The two engines, the compiled SQL and a naive reference give the same numbers.

use itertools::Itertools;

use crate::harness::{Outcome, Project, psql};
use crate::reference::{Cube, FORMULAS, load_facts};
use crate::small_cube::{SUFFIXES, TOTAL};

const RATIO_KEYS: &str = "{{ suffix(['ytd', 'rank', 'std_10d'], 'ratio') }}";
const TWO_DAYS: &str = "('2024-01-01', 'A', 1), ('2024-01-01', 'B', 4), ('2024-01-03', 'A', 2)";

/// Rows of a cube list, the dimensions that they cube, and the grouping sets that they allow.
pub const SHAPES: [(&str, &str, &[&str]); 5] = [
    ("a,a,,\nb,b,,\n", "ab", &["", "a", "b", "ab"]),
    ("a,a,,\nb,b,,a\n", "ab", &["", "a", "ab"]),
    ("a,a,,\nb,b,true,\n", "ab", &["b", "ab"]),
    ("a,a,,\nb,b,true,a\n", "ab", &["ab"]),
    ("", "", &[""]),
];

/// Every key of the reference, over the table `raw`.
fn project_on_random_facts() -> Project {
    let project = Project::small_cube("").started();
    project.facts_from("select day, a, b, x::numeric(12, 2), y from raw");
    project.metric("y", "sources: [{table: facts, column: y}]");
    project.metric("n", "sources: [{table: facts}]\n    aggregation_rule: count");
    for (key, formula) in FORMULAS {
        project.metric(key, &format!("formula: {formula}"));
    }
    let formulas = FORMULAS.iter().map(|(key, _)| format!("'{key}'")).join(", ");
    project.first_stage("", &format!("'x', 'y', 'n', {formulas}"));
    project.stage("stage2", "stage1", &format!("{{{{ suffix({SUFFIXES}, 'x') }}}}, {RATIO_KEYS}"));
    project.gates("stage2", "totals");
    project
}

pub fn cube_list(project: &Project, rows: &str) {
    project
        .write("dim_cube_config.csv", format!("dimension_name,dimension_column,is_required,parent\n{rows}"));
}

/// `RANDOM_CUBES=500` searches further.
#[test]
fn every_way_to_build_agrees_with_the_reference_on_random_facts() {
    let project = project_on_random_facts();
    let seeds = std::env::var("RANDOM_CUBES").map_or(10, |count| count.parse().unwrap());
    for (seed, (rows, dimensions, sets)) in (0..seeds).zip(SHAPES.into_iter().cycle()) {
        cube_list(&project, rows);
        load_facts(&project, seed);
        let expected = Cube::expected(&project, dimensions, sets);
        assert!(expected.key_count() >= 19 + seed as usize % 2, "seed {seed} leaves keys without rows");
        let check = || {
            let found = Cube::of(project.sql("select * from stage2"));
            assert_eq!(expected.faults_in(&found), [""; 0], "seed {seed}");
        };
        project.under_both_engines("", check);
        // With statistics, facts as sparse as these are read without grouping them first.
        project.sql("analyze facts");
        project.ok("run --select stage1+");
        check();
        let script = project.ok("compile --select stage2").stdout;
        let printed = Outcome::of(&mut psql(project.url(), &script)).exits(0).stdout;
        assert_eq!(expected.faults_in(&Cube::of(printed.lines())), [""; 0], "seed {seed}, compiled");
    }
}

#[test]
fn moving_a_key_between_stages_changes_no_number() {
    let project = project_on_random_facts();
    cube_list(&project, SHAPES[0].0);
    load_facts(&project, 100);
    project.ok("run");
    let before = Cube::of(project.sql("select * from stage2"));
    assert_eq!(before.key_count(), 19);

    project.first_stage("", "'ratio_rank', 'fallback', 'x_std_10d'");
    project.stage("middle", "stage1", "ratio_ytd, ratio_std_10d, x_dod, x_wow, x_yoy, x_avg_10d, root, n");
    project.stage(
        "stage2",
        "middle",
        "x, y, x / y as ratio, excess, rough, peak, x_ytd, x_rank, x_pct_of_total",
    );
    project.under_both_engines("", || assert!(Cube::of(project.sql("select * from stage2")) == before));
}

#[test]
fn native_refuses_what_auto_hands_to_the_database() {
    let project = Project::small_cube(TWO_DAYS).started();
    project.metric("extra", "description: Defined by its stage.");
    let cases = [
        ("ln(nullif(x, 0))", "ln(", "01-01=0 01-03=0.693147"),
        ("case when dim_value = 'A' then x end", "`extra` uses", "01-01=1 01-03=2"),
        (
            "max(x) over (partition by dim_key_grouping order by date)",
            "max(…) OVER",
            "01-01=1 01-02=1 01-03=2",
        ),
        ("x * extract(day from date)", "EXTRACT(DAY", "01-01=1 01-03=6"),
    ];
    for (formula, named, values) in cases {
        project.stage("stage2", "stage1", &format!("{formula} as extra"));
        let before = project.relations();
        project.cube("run --engine native").exits(2).says("the native engine cannot compute");
        assert_eq!(project.relations(), before);

        project.ok("run").says("stage2 runs in the database").says(named);
        assert_eq!(
            ["stage1", "stage2"].map(|stage| project.result(stage)["engine"].clone()),
            ["native", "sql"]
        );
        assert_eq!(project.days("extra", "A"), values, "{formula}");
    }
}

#[test]
fn null_in_a_branch_works_under_both_engines() {
    let project = Project::small_cube(TWO_DAYS);
    project.metric("whole", "formula: nullif(x / 3, 0)::integer");
    project.metric("blank", "formula: coalesce(case when x > 0 then null end + 1, greatest(null, null), x)");
    project.stage("stage2", "stage1", "whole, blank").under_both_engines("", || {
        assert_eq!(project.days("whole", "A"), "01-01=0 01-03=1");
        assert_eq!(project.days("blank", "A"), "01-01=1 01-03=2");
    });
}

#[test]
fn quotients_and_roots_that_cancel_are_zero_under_both_engines() {
    let project = Project::small_cube(TWO_DAYS);
    project.metric("nought", "formula: x / 3 * 3 - x");
    project.metric("inverse", "formula: 1 / nought").metric("root", "formula: sqrt(nought)");
    project.metric("inverse_too", "formula: 1 / (sqrt(x) * sqrt(x) - x)");
    project.stage("stage2", "stage1", "inverse, inverse_too, root").under_both_engines("", || {
        assert_eq!(["inverse", "inverse_too"].map(|key| project.days(key, "A")), ["", ""]);
        assert_eq!(project.days("root", "A"), "01-01=0 01-03=0");
    });
}

#[test]
fn own_window_sees_only_the_published_series() {
    let project = Project::small_cube(TWO_DAYS).started();
    project.write("dim_cube_config.csv", "dimension_name,dimension_column,is_required\nitem,item,true\n");
    project
        .metric("pool", "formula: sum(x) over (partition by date)")
        .metric("rows", "formula: count(*) over ()");
    project.stage("stage2", "stage1", "pool, \"rows\", x_pct_of_total").ok("run");
    assert_eq!(project.days("pool", "A"), "01-01=5 01-03=2");
    assert_eq!(project.cell("rows", "A", "2024-01-01"), "6");
    assert_eq!(project.days("x_pct_of_total", "A"), "01-01=20 01-03=100");
}

#[test]
fn suffix_in_one_file_runs_natively() {
    let project = Project::small_cube(TWO_DAYS);
    project.write("templates/suffixes/growth.sql", "100 * ({{ value }} / {{ at('-2 days') }} - 1)\n");
    project.write("templates/suffixes/dod.sql", "{{ at('-1 day') }} - {{ value }}\n");
    project.stage("stage2", "stage1", "{{ suffix(['growth', 'dod'], 'x') }}");
    project.under_both_engines("", || {
        assert_eq!(
            ["A", "B", TOTAL].map(|item| project.days("x_growth", item)),
            ["01-03=100", "01-03=-100", "01-03=-60"]
        );
        assert_eq!(project.days("x_dod", "B"), "01-02=4");
    });
}
