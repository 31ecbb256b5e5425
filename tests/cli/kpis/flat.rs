//! The table with a column for each KPI.

use super::ledger::{CATALOG, adjust, columns, ledger};

const KEYS: &str = "month integer, site integer, site_name text";

#[test]
fn the_columns_are_final_values_in_the_catalogs_order() {
    let project = ledger();
    adjust(&project, "MARGIN,1,1,20,rebate\n").ok("run");
    assert_eq!(columns(&project, "flat"), format!("{KEYS}, pct numeric, margin numeric, bonus numeric"));
    assert_eq!(
        project.sql("select site_name, pct::float8, margin::float8, bonus::float8 from flat order by site"),
        ["North|30|120|12", "South|33.333333|30|3"]
    );
}

#[test]
fn a_new_kpi_goes_last_and_a_view_survives_it() {
    let project = ledger();
    project.ok("run");
    project.sql("create view chart as select * from flat");
    project
        .edit(CATALOG, "PCT,", "ALL,First,SALES,SALES,input,false\nPCT,")
        .edit(CATALOG, "0.1", "0.125")
        .ok("run");
    assert_eq!(project.sql("select trim_scale(bonus) from chart order by site"), ["12.5", "3.75"]);
    let expected = format!("{KEYS}, pct numeric, margin numeric, bonus numeric, all numeric");
    assert_eq!(columns(&project, "flat"), expected);

    project.sql("drop view chart");
    project.ok("run");
    assert_eq!(columns(&project, "flat"), expected);
    assert_eq!(project.value(r#"select trim_scale(sum("all")) from flat"#), "490");
}

#[test]
fn withdrawing_a_kpi_that_a_view_reads_names_the_view() {
    let project = ledger();
    project.ok("run");
    project.sql("create view chart as select bonus from flat");
    project.edit(CATALOG, "BONUS,", "POOL,").cube("run").exits(1).says("chart");
    assert_eq!(project.value("select trim_scale(sum(bonus)) from chart"), "13");
}

#[test]
fn a_list_chooses_the_kpis() {
    let project = ledger();
    project
        .write("models/flat.sql", "{{ kpi_columns(ref('kpi_values'), kpis=['MARGIN', 'BONUS']) }}")
        .ok("run");
    assert_eq!(columns(&project, "flat"), format!("{KEYS}, margin numeric, bonus numeric"));
    project.edit("models/flat.sql", "BONUS", "BONSU").cube("run").exits(1).says("did you mean `BONUS`?");
}

#[test]
fn two_columns_cannot_have_one_name() {
    let project = ledger();
    project.edit(CATALOG, "BONUS,", "Pct,").cube("run").exits(1).says("two columns named `pct`");
    project.edit(CATALOG, "Pct,", "SITE,").cube("run").exits(1).says("two columns named `site`");
}
