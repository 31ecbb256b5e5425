//! `examples/site_costs` on its sample.

use crate::harness::{Outcome, Project};

fn load_sample(project: &Project) -> Outcome {
    Outcome::of(project.command("sql").arg(project.read("sample.sql")))
}

#[test]
fn the_flat_table_equals_separate_sql() {
    let project = Project::copy_of("examples/site_costs");
    load_sample(&project).exits(0);
    project.ok("run");
    assert_eq!(project.value("select count(*) from fct_kpi_bi_flat"), "9");
    assert_eq!(project.sql(include_str!("../../../bench/site_costs.sql")), [""; 0]);
    project.ok("explain KPI_CONTRIBUTION --where site_id=1 --where period_month=2").says("Damaged stock");
}

#[test]
fn the_sample_leaves_real_tables_alone() {
    let project = Project::copy_of("examples/site_costs");
    project.sql("create table store_sales as select 'real' as kind");
    load_sample(&project).exits(1).says("already exists");
    assert_eq!(project.value("select kind, to_regclass('store') from store_sales"), "real|NULL");
}
