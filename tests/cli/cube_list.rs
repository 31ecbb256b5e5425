//! `dim_cube_config.csv` decides what is cubed.

use itertools::Itertools;

use crate::harness::Project;

const LIST: &str = "dim_cube_config.csv";

fn shops() -> Project {
    let project = Project::small_cube("");
    project.facts(
        "item, shop, x",
        "('2024-01-01', 'A', 'N', 1), ('2024-01-01', 'B', 'N', 2), ('2024-01-01', 'C', 'S', 4), ('2024-01-01', null, 'S', 8)",
    );
    project
}

/// Lists `good` (the facts' `item`) and `shop`, each with its value for more columns.
fn list<'a>(project: &'a Project, columns: &str, good: &str, shop: &str) -> &'a Project {
    project.write(
        LIST,
        format!("dimension_name,dimension_column,{columns}\ngood,item,{good}\nshop,shop,{shop}\n"),
    )
}

#[test]
fn columns_choose_and_order_the_slots() {
    let project = shops().started();
    let dim_key = |columns, good, shop| {
        list(&project, columns, good, shop).ok("run");
        project.value("select distinct dim_key from stage2")
    };
    assert_eq!(
        dim_key("config_name,description", "main,What was sold", "main,\"Where, and by whom\""),
        "dim_good::dim_shop"
    );
    assert_eq!(project.sums().len(), 4 + 4 + 2 + 1);
    assert_eq!(dim_key("dimension_order", "20", "10"), "dim_shop::dim_good");
    assert!(project.sums().contains(&"N::B=2".to_owned()));
    assert_eq!(dim_key("include_in_cube", "false", ""), "dim_shop");
    assert_eq!(project.sums(), ["N=3", "S=12", "dim_shop=15"]);
    assert_eq!(dim_key("active,filter_values", "false,A", "true,"), "dim_shop");
    assert_eq!(project.sums(), ["N=3", "S=12", "dim_shop=15"]);
}

#[test]
fn required_dimensions_and_parents_prune_the_grouping_sets() {
    let project = shops();
    let finest = ["(null)::S=8", "A::N=1", "B::N=2", "C::S=4"];
    let shops = ["dim_good::N=3", "dim_good::S=12"];
    list(&project, "is_required", "", "true").under_both_engines("", || {
        assert_eq!(project.sums(), [&finest[..], &shops].concat());
        assert_eq!(project.cell("x_pct_of_total", "dim_good::N", "2024-01-01"), "20");
    });
    list(&project, "parent", "shop", "").under_both_engines("", || {
        assert_eq!(project.sums(), [&finest[..], &shops, &["dim_good::dim_shop=15"]].concat());
    });
}

#[test]
fn filters_apply_to_the_facts_with_or_without_a_slot() {
    let project = shops();
    let columns = "include_in_cube,filter_values,exclude_values";
    list(&project, columns, "false,A|C,", ",,").under_both_engines("", || {
        assert_eq!(project.sums(), ["N=1", "S=4", "dim_shop=5"]);
        assert_eq!(project.cell("x_pct_of_total", "S", "2024-01-01"), "80");
    });
    list(&project, columns, ",,A|C", "false,,").ok("run");
    assert_eq!(project.sums(), ["(null)=8", "B=2", "dim_good=10"]);
    list(&project, columns, ",,(null)", "false,S|Nrth,").ok("run").says("no fact has `Nrth`");
    assert_eq!(project.sums(), ["C=4", "dim_good=4"]);
}

#[test]
fn cube_model_may_name_another_list() {
    let project = shops().started();
    project.write("lists/shops.csv", "dimension_name,dimension_column\nshop,shop\n");
    project.remove(LIST).first_stage("dimensions='lists/shops.csv'", "'x'").ok("run");
    assert_eq!(project.sums(), ["N=3", "S=12", "dim_shop=15"]);
}

#[test]
fn cube_that_is_too_large_is_refused_before_it_writes() {
    let project = shops().started();
    let refused = || {
        let outcome = project.cube("run").exits(1);
        assert_eq!(project.statuses(), "facts=success stage1=error stage2=skipped");
        assert_eq!(project.build_tables(), [""; 0]);
        outcome
    };
    list(&project, "max_cardinality", "3", "2");
    refused().says("`good` has 4 members, and its `max_cardinality` is 3").says("dim_cube_config.csv:2");

    project.write(LIST, "dimension_name,dimension_column\nshop,shop\ngood,itme\n");
    refused().says("no column `itme`").says("did you mean `item`").says("dim_cube_config.csv:3");

    let copies = (1..=11).map(|n| format!("shop{n},shop\n")).join("");
    project.write(LIST, format!("dimension_name,dimension_column\nshop,shop\ngood,item\n{copies}"));
    refused().says("13 dimensions").says("`good` costs most, with 4 members");
    project.cube("plan").says("13 dimensions").says("`good` costs most");
    project.cube("compile").exits(2).says("13 dimensions");

    list(&project, "max_cardinality", "4", "2").write("cube.yml", "max_rows: 50\n");
    refused().says("more than 50 rows").says("`good` costs most, with 4 members");
    project.ok("plan").says("refused");
    project.write("cube.yml", "max_rows: 100\n").ok("run");
}

#[test]
fn mistakes_in_the_list_need_no_database() {
    let project = shops();
    let cases = [
        ("is_requried", "", "", "did you mean `is_required`"),
        ("include_in_cube", "maybe", "", "dim_cube_config.csv:2"),
        ("max_cardinality", "", "many", "dim_cube_config.csv:3"),
        ("parent", "shpo", "", "did you mean `shop`"),
        ("parent", "shop", "good", "goes in a circle"),
        ("dimension_order", "1", "1", "the same `dimension_order`"),
    ];
    for (column, good, shop, message) in cases {
        list(&project, column, good, shop).cube("run").exits(2).says(message);
    }
    project.write(LIST, "dimension_name\nitem\n").cube("run").exits(2).says("`dimension_column` is missing");
    assert!(!project.dir.join(".cube").exists());
}
