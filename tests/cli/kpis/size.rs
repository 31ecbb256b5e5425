//! Catalogs that are wide, deep or long-winded.

use std::iter::once;

use itertools::Itertools;

use super::ledger::{define, finals, ledger};

fn side_by_side(count: usize, operation: &str) -> impl Iterator<Item = (String, String)> {
    (0..count).map(move |index| (format!("K{index}"), format!("SALES {operation} {index}")))
}

/// `L1` is SALES, and each later level is made from the one before, for which `#` stands.
fn chain(levels: usize, formula: &str) -> impl Iterator<Item = (String, String)> {
    let later =
        (2..=levels).map(|level| (format!("L{level}"), formula.replace('#', &format!("L{}", level - 1))));
    once(("L1".into(), "SALES".into())).chain(later)
}

#[test]
fn more_kpis_than_columns_fit_the_long_table_but_not_the_flat() {
    let project = ledger();
    define(&project, side_by_side(1700, "+")).cube("run").exits(1).says("1,600").says("kpis=");
    assert_eq!(
        project.value("select count(*), trim_scale(sum(final_value)), to_regclass('flat') from kpi_values"),
        format!("3400|{}|NULL", 1700 * (400 + 90) + 1699 * 1700)
    );
}

#[test]
fn a_flat_row_that_is_too_wide_is_explained() {
    let project = ledger();
    define(&project, side_by_side(1200, "* 1234567.891 +")).cube("run").exits(1).says("kpis=");
    assert_eq!(project.value("select count(*), to_regclass('flat') from kpi_values"), "2400|NULL");
}

#[test]
fn the_sql_grows_linearly_when_each_level_uses_the_last_twice() {
    let project = ledger();
    let [shallow, deep] = [15, 30].map(|levels| {
        define(&project, chain(levels, "# + #")).ok("compile --select kpi_values").stdout.len()
    });
    assert!(shallow < deep && deep < shallow * 5 / 2, "{shallow} and {deep} bytes");
    project.ok("run");
    assert_eq!(finals(&project, "L30"), [400_u64, 90].map(|sales| (sales << 29).to_string()));
    let tree = project.ok("explain L30 --where site=1").stdout;
    assert!(tree.lines().count() < 200, "{tree}");
}

#[test]
fn a_formula_can_have_900_terms() {
    let project = ledger();
    define(&project, [("LONG", ["SALES", "COSTS"].iter().cycle().take(900).join(" + "))]).ok("run");
    assert_eq!(finals(&project, "LONG"), ["315000", "67500"]);
}

#[test]
fn a_catalog_can_be_200_levels_deep_and_no_more() {
    let project = ledger();
    define(&project, chain(100, "# + 1")).ok("run");
    assert_eq!(finals(&project, "L100"), ["499", "189"]);
    define(&project, chain(101, "# + 1")).cube("run").exits(1).says("L101").says("100");
}

#[test]
fn too_many_kpis_or_tokens_are_refused() {
    let project = ledger();
    define(&project, side_by_side(5001, "+")).cube("run").exits(1).says("5,000");
    define(&project, [("WORDY", ["SALES"; 1001].join(" + "))])
        .cube("run")
        .exits(1)
        .says("WORDY")
        .says("2,000");
    let nested = format!("{}1{}", "(".repeat(900), ")".repeat(900));
    define(&project, [("NESTED", nested)]).cube("run").exits(1).says("NESTED");
}

#[test]
fn typographic_signs_are_arithmetic() {
    let project = ledger();
    define(&project, [("HALF", "(SALES – COSTS) × 2 ÷ 4")]).ok("run");
    assert_eq!(finals(&project, "HALF"), ["50", "15"]);
}

#[test]
fn an_operand_that_is_used_twice_is_compiled_once() {
    let project = ledger();
    let nested = format!("{}SALES{}", "nullif(".repeat(40), ", 0)".repeat(40));
    define(&project, [("NESTED", nested)]).ok("run");
    assert_eq!(finals(&project, "NESTED"), ["400", "90"]);
}
