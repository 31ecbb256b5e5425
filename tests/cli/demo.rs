//! The sales demo at the root of the repository.

use itertools::{Itertools, iproduct};

use crate::harness::{Outcome, Project};

#[test]
fn demo_builds_its_31_keys_and_takes_a_fifth_slot() {
    let project = Project::copy_of(".").started();
    // A year and a week are enough for every key to have rows.
    let run = "run --through 2021-01-07";
    project.ok(run).says("Report: ");

    let suffixes = ["", "_dod", "_wow", "_yoy", "_avg_10d", "_std_10d", "_ytd", "_rank", "_pct_of_total"];
    let headline = iproduct!(["revenue", "units_sold", "profit"], suffixes)
        .map(|(key, suffix)| format!("{key}{suffix}"));
    let expected = headline.chain(["cost", "cost_dod", "cost_yoy", "discount"].map(String::from)).sorted();
    let total = "from fact_product_agg_daily where dim_value = ''";
    assert_eq!(
        project.sql(&format!("select distinct metric_key collate \"C\" {total} order by 1")),
        expected.collect_vec()
    );
    let dim_key = || project.value(&format!("select distinct dim_key {total}"));
    assert_eq!(dim_key(), "dim_product::dim_category::dim_region::dim_subregion");

    project.edit("dim_cube_config.csv", "store_name,5,false", "store_name,5,true");
    project.ok(&format!("{run} --select stage1+")).says("addresses changed").says("Report: ");
    assert_eq!(dim_key(), "dim_product::dim_category::dim_region::dim_subregion::dim_store");
}

/// The demo shares `tests/` and `templates/` with the program, and takes any `.sql` file there for its own.
#[test]
fn the_repository_itself_loads_as_the_demo() {
    let mut list = Project::blank().command("ls");
    Outcome::of(list.current_dir(env!("CARGO_MANIFEST_DIR"))).exits(0).says("fact_product_agg_daily");
}
