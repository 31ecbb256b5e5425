//! Reading a catalog, and refusing a wrong one.

use super::ledger::{CATALOG, adjust, define, finals, from_table, ledger};

#[test]
fn a_catalog_in_an_ordinary_table_is_read_at_each_run() {
    let project = ledger();
    let catalog = r#"select 'NET'::varchar(20) as "KPI_ID", 'SALES - COSTS' as "Formula_Expr", true as "IS_ADJUSTABLE""#;
    adjust(from_table(&project, "catalog", catalog), "NET,1,2,1,rounding\n").ok("run");
    assert_eq!(finals(&project, "NET"), ["100", "31"]);

    project.sql(r#"update erp.catalog set "Formula_Expr" = 'SALES + COSTS'"#);
    project.ok("run");
    assert_eq!(finals(&project, "NET"), ["700", "151"]);

    project.sql(r#"update erp.catalog set "Formula_Expr" = 'SALES +'"#);
    project.cube("run").exits(1).says("NET");
    assert_eq!(finals(&project, "NET"), ["700", "151"]);
}

#[test]
fn depends_on_takes_commas_semicolons_and_bars() {
    let project = ledger();
    let catalog = "kpi_id,formula_expr,depends_on
A,SALES + COSTS,\"COSTS, SALES\"
B,A + SALES,A;SALES
C,A + B + A,A | B
D,12,
";
    project.write(CATALOG, catalog).ok("run");
    assert_eq!(finals(&project, "C"), ["2500", "540"]);
    assert_eq!(finals(&project, "D"), ["12", "12"]);
}

#[test]
fn all_mistakes_come_at_once_and_the_published_table_stays() {
    let project = ledger();
    project.ok("run");
    let catalog = "kpi_id,formula_expr,depends_on
MISSPELT,SALSE + 1,SALSE
LOWER,sales + 1,sales
CHICKEN,EGG + 1,EGG
EGG,CHICKEN + 1,CHICKEN
SELFISH,SELFISH,SELFISH
TOO_FEW,SALES - COSTS,SALES
TOO_MANY,SALES,SALES;COSTS
BROKEN,SALES +,SALES
BLANK,,
TWICE,1,
TWICE,2,
";
    let mut outcome = project.write(CATALOG, catalog).cube("run").exits(1).says("did you mean `SALES`?");
    for line in catalog.lines().skip(1) {
        outcome = outcome.says(line.split(',').next().unwrap());
    }
    for line in [2, 3, 6, 7, 8, 9, 10, 12] {
        outcome = outcome.says(&format!("catalog.csv:{line}"));
    }
    assert_eq!(finals(&project, "MARGIN"), ["100", "30"]);
    assert_eq!(project.result("flat")["status"], "skipped");
}

#[test]
fn a_formula_can_hold_nothing_but_arithmetic() {
    let formulas = [
        "'12'",
        "'12'::numeric",
        "(select max(input_value) from inputs)",
        "case when exists (select 1) then 1 end",
        "nextval('counter')",
        "random()",
        "pg_catalog.abs(SALES)",
        "sum(SALES)",
        "abs(SALES) over ()",
        "cube_total(SALES)",
        "SALES -- less costs",
        "SALES /* gross */ + 1",
        "inputs.SALES",
        "SALES::text",
        "SALES || COSTS",
        "SALES; select 1",
        "SALES, COSTS",
        "$1",
        "{{ 1 + 1 }}",
        "SALES > COSTS",
    ];
    let project = ledger();
    project.sql("create sequence counter");
    let ids = (0..formulas.len()).map(|index| format!("BAD_{index:02}"));
    let outcome = define(&project, ids.clone().zip(formulas)).cube("run").exits(1);
    for (id, formula) in ids.zip(formulas) {
        assert!(outcome.stderr.contains(&id), "{formula} was accepted:\n{}", outcome.stderr);
    }
    assert_eq!(project.value("select is_called, to_regclass('kpi_values') from counter"), "f|NULL");
}

#[test]
fn a_catalog_needs_ids_and_formulas() {
    let project = ledger();
    project.write(CATALOG, "kpi_id,formula\nA,1\n").cube("run").exits(1).says("formula_expr");
    project.write(CATALOG, "kpi_id,formula_expr\nA,1\n,2\n").cube("run").exits(1).says("catalog.csv:3");
}

#[test]
fn a_kpi_is_not_adjustable_unless_the_catalog_says_so() {
    let project = ledger();
    adjust(define(&project, [("NET", "SALES")]), "NET,1,1,5,hope\n").cube("run").exits(1).says("adjustable");
}
