//! Random sequences of changes, after each of which the default run equals a full rebuild.

use itertools::Itertools;

use super::{assert_as_if_rebuilt, assert_same_rows};
use crate::harness::Project;
use crate::reference::{Cube, Dice};

const METRICS: &str = "metrics:
  - {key: x, sources: [{table: facts, column: x}]}
  - {key: y, sources: [{table: facts, column: y}]}
  - {key: low, sources: [{table: facts, column: x}], aggregation_rule: RULE}
  - {key: buyers, sources: [{table: facts, column: y}], aggregation_rule: count_distinct}
  - {key: stock, sources: [{table: facts, column: y}], aggregation_rule: closing_balance, entity: [a]}
  - {key: ratio, formula: x / y}
  - {key: odd, formula: FORMULA}
";
const FORMULAS: [&str; 4] = ["x * y", "x + 1", "x - y", "case when y > 1 then x end"];
const STEPS: [&str; 4] = ["-2 years", "-1 year", "1 year", "-3 years"];
const LISTS: [&str; 5] =
    ["a,a,,\nb,b,,", "b,b,,\na,a,,", "a,a,,\nb,b,a,", "a,a,,\nb,b,,q", "a,a,,\nb,b,,\nc,c,,"];
/// Each granularity, with the keys of the three stages.
const CUBES: [(&str, [&str; 3]); 4] = [
    ("day", ["'x', 'y'", "x_wow, x_std_10d, x_own", "x_ytd, x_yoy, x_rank, ratio_pct_of_total, odd"]),
    (
        "day",
        [
            "'x', 'y', 'low', 'buyers'",
            "buyers_mtd, low_qtd, odd_own",
            "x_pct_of_parent, buyers_wow, x_rank_wow",
        ],
    ),
    ("week", ["'x', 'y', 'stock', 'buyers'", "stock_yoy, buyers_ytd", "x_own, odd, x_rank"]),
    ("month", ["'x', 'y', 'odd'", "x_mom, ratio_ytd", "x_own, x_pct_of_parent"]),
];

fn fact(dice: &mut Dice, day: &str) -> String {
    let (a, b) = (dice.pick(&["'k'", "'k'", "'l'", "null", "'rare'"]), dice.pick(&["'p'", "'q'", "'p'"]));
    let x = dice.pick(&["1", "2.5", "-4", "0", "null", "1234567.89", "7"]);
    format!("({day}, {a}, {b}, upper({a}), {x}, {})", dice.pick(&["1", "2", "3", "null"]))
}

fn any_day(dice: &mut Dice) -> String {
    format!("date '2021-11-20' + {}", dice.below(800))
}

/// Makes one change, and says which.
fn change(project: &Project, dice: &mut Dice) -> String {
    let some =
        format!("ctid in (select ctid from raw order by md5(raw::text || '{}') limit 2)", dice.below(999));
    let day = any_day(dice);
    let next = format!("(select max(day) + {} from raw)", dice.pick(&[1, 1, 2, 45]));
    let sql = match dice.below(14) {
        0 | 1 => format!("insert into raw values {}", fact(dice, &next)),
        2 | 3 => format!("insert into raw values {}", fact(dice, &day)),
        4 => {
            format!("update raw set x = {} where {some}", dice.pick(&["3", "0.125", "9e17", "4e30", "null"]))
        }
        5 => format!("delete from raw where {some}"),
        6 => format!("update raw set day = {day} where {some}"),
        7 => format!("insert into raw values ({day}, 'new{0}', 'p', 'NEW{0}', 5, 9)", dice.below(3)),
        8 => format!("delete from raw where a = '{}'", dice.pick(&["rare", "l", "new0", "new1"])),
        9 => format!("delete from raw where day = (select {}(day) from raw)", dice.pick(&["min", "max"])),
        10 => "update raw set c = c || '!' where a = 'k'".to_owned(),
        edited => {
            let (path, text) = edit(edited - 11, dice);
            project.write(path, &text);
            return format!("{path}: {text}");
        }
    };
    project.sql(&sql);
    sql
}

fn edit(which: usize, dice: &mut Dice) -> (&'static str, String) {
    match which {
        0 => (
            "models/metrics.yml",
            METRICS
                .replace("FORMULA", dice.pick(&FORMULAS))
                .replace("RULE", dice.pick(&["min", "max", "sum"])),
        ),
        1 => {
            ("templates/suffixes/own.sql", format!("{{{{ value }}}} - {{{{ at('{}') }}}}", dice.pick(&STEPS)))
        }
        _ => (
            "dim_cube_config.csv",
            format!("dimension_name,dimension_column,parent,exclude_values\n{}\n", dice.pick(&LISTS)),
        ),
    }
}

/// `cube diff` against what SQL finds between the published rows and those of `yesterday`.
fn check_diff(project: &Project) {
    let expected = project.sql(
        "select concat_ws(',', date, dim_key_grouping, metric_key, coalesce(old.metric_value::text, ''), coalesce(new.metric_value::text, ''))
         from public__cube.pin_yesterday__stage3 as old full join stage3 as new using (date, dim_key_grouping, metric_key)
         where old.metric_value is distinct from new.metric_value",
    );
    let found = project.ok("diff stage3 --against yesterday --to 2100-01-01 --format csv").stdout;
    let found = found.lines().skip(1).map(|line| line.rsplit_once(',').unwrap().0).sorted().collect_vec();
    let expected = expected.iter().sorted().collect_vec();
    assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != *expected), None);
    assert_eq!(found.len(), expected.len());
}

fn survives_changes(seed: u64) {
    let (project, mut dice) = (Project::small_cube("('2024-01-01', 'A', 1)").started(), Dice(seed));
    let (granularity, [first, second, third]) = CUBES[seed as usize % CUBES.len()];
    project.facts_from("select * from raw").first_stage(&format!("granularity='{granularity}'"), first);
    project.stage("stage2", "stage1", second).stage("stage3", "stage2", third).gates("stage1", "totals");
    for (path, text) in [0, 1, 2].map(|which| edit(which, &mut dice)) {
        project.write(path, text);
    }
    let days = (0..40).map(|_| any_day(&mut dice)).collect_vec();
    project.sql(&format!(
        "create table raw (day date, a text, b text, c text, x numeric, y integer); insert into raw values {}",
        days.iter().map(|day| fact(&mut dice, day)).format(", ")
    ));
    project.ok("run");
    for night in 0..12 {
        let is_compared = night % 4 == 0;
        if is_compared {
            project.ok("pin yesterday --select stage3");
        }
        (0..=dice.below(2)).for_each(|_| println!("night {night}: {}", change(&project, &mut dice)));
        match dice.below(6) {
            0 => ["facts", "stage1", "stage2", "stage3"]
                .iter()
                .for_each(|stage| _ = project.ok(&format!("run --select {stage}"))),
            1 => _ = (project.cube("rollback stage3"), project.ok("run")),
            _ => _ = project.ok("run"),
        }
        assert_as_if_rebuilt(&project, "stage3");
        if is_compared {
            check_diff(&project);
            project.ok("unpin yesterday");
        }
    }
    // The database evaluates every day of every series, so it does not share a mistake in what may be skipped.
    project.ok("run --engine sql --schema afresh");
    let [native, sql] =
        ["stage3", "afresh.stage3"].map(|stage| Cube::of(project.sql(&format!("select * from {stage}"))));
    assert_eq!(
        sql.faults_given(&native, |key| key.contains("std") || key.contains("pct") || key.contains("ratio")),
        [""; 0]
    );
    assert_same_rows(&project, "stage1", "afresh.stage1");
}

#[test]
fn a_daily_cube_of_sums_equals_a_full_rebuild_after_any_changes() {
    [0, 4].into_iter().for_each(survives_changes);
}

#[test]
fn a_daily_cube_of_distinct_counts_and_shares_equals_a_full_rebuild_after_any_changes() {
    [1, 5].into_iter().for_each(survives_changes);
}

#[test]
fn coarser_cubes_equal_a_full_rebuild_after_any_changes() {
    [2, 3, 6].into_iter().for_each(survives_changes);
}
