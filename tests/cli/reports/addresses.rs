//! Which rows an address gives.

use itertools::Itertools;
use serde_json::json;

use super::shop::{AWKWARD, LAST, Shop, facts, sum};
use super::{assert_near, labels, rows};

#[test]
fn no_wildcard_one_and_two_give_a_row_a_list_and_pairs() {
    let shop = Shop::built();
    let payload = json!({ "data": {
        "report_title": "Three cases",
        "date_columns": 4,
        "summary_columns": ["trend", "std", "yoy", "share"],
        "query": { "table": "metrics" },
        "metric_template": [
            {
                "display_name": "Regions", "metric_key": "revenue", "cell_format": "${value:,.0f}",
                "dim_key_grouping": "dim_product::dim_category::*::dim_subregion",
            },
            {
                "display_name": "All sales", "metric_key": "revenue", "variance_rows": ["dod", "lwsd", "yoy"],
                "dim_key_grouping": "dim_product::dim_category::dim_region::dim_subregion", "dim_value": "",
            },
            {
                "display_name": "Products", "metric_key": "revenue", "variance_rows": ["dod"],
                "dim_key_grouping": "*::dim_category::dim_region::dim_subregion", "sort_order": "value", "limit": 10,
            },
            {
                "display_name": "Pairs", "metric_key": "revenue", "sort_order": "value", "limit": 10,
                "dim_key_grouping": "*::dim_category::*::dim_subregion",
            },
            {
                "metric_key": "revenue", "show_display_name": false, "dim_value": "Europe",
                "dim_key_grouping": "dim_product::dim_category::*::dim_subregion",
            },
        ],
    }});
    shop.write("reports/cases.json", format!("{payload:#}"));
    shop.ok("report cases --format json");
    let report = serde_json::from_str(&shop.read("target/reports/cases.json")).unwrap();

    assert_eq!(labels(&report, 0), ["Americas", "Asia Pacific", "Europe"]);
    assert_eq!(labels(&report, 1), ["All sales"]);
    assert_eq!(labels(&report, 4), ["Europe"]);
    let ranked = |label: fn(&super::shop::Fact) -> String| {
        let sold = facts().iter().filter(|fact| fact.day == LAST).map(|fact| (label(fact), fact.revenue));
        let totals = sold.into_grouping_map().sum().into_iter();
        totals.sorted_by(|a, b| b.1.total_cmp(&a.1)).map(|(label, _)| label).collect_vec()
    };
    // The radio was dropped long ago, and has no row.
    assert_eq!(labels(&report, 2), ranked(|fact| fact.product.to_owned()));
    let pairs = ranked(|fact| format!("{} / {}", fact.product, fact.region));
    assert_eq!(labels(&report, 3)[..10], pairs[..10]);
    assert_eq!(labels(&report, 3)[10..], ["Other"]);
    for block in 0..4 {
        let added: f64 = rows(&report, block).iter().map(|row| row["values"][3].as_f64().unwrap()).sum();
        assert_near(&added.into(), sum(&[LAST], &|_| true, |fact| fact.revenue), "a block's rows together");
    }
}

#[test]
fn addresses_by_name_survive_a_change_of_the_cube_list() {
    let shop = Shop::built();
    let payload = "
query: {table: metrics}
metric_template:
  - {metric_key: revenue, by: [region], where: {category: Audio}}
  - {metric_key: revenue, where: {region: [Europe, Americas]}, limit: 1, show_other: false, sort_order: key}
";
    let before = shop.data(payload, "");
    assert_eq!(labels(&before, 1), ["Americas"]);
    shop.write("dim_cube_config.csv", "dimension_name,dimension_column\nregion,region\ncategory,category\n");
    shop.ok("run");
    let after = shop.data(payload, "");
    assert_eq!(rows(&after, 0)[2]["dim_key_grouping"], "Europe::Audio");
    for block in 0..2 {
        let values = |report| rows(report, block).iter().map(|row| &row["values"]).collect_vec();
        assert_eq!(values(&after), values(&before));
    }
}

#[test]
fn awkward_members_are_rows_like_any_other() {
    let shop = Shop::awkward();
    let label = |member: &Option<&'static str>| match *member {
        None => "(null)",
        Some("") => "(empty)",
        Some(text) => text,
    };
    let mut blocks = vec![json!({ "metric_key": "revenue", "by": ["product"], "sort_order": "value" })];
    blocks.extend(
        AWKWARD.iter().map(|member| json!({ "metric_key": "revenue", "where": { "product": member } })),
    );
    let payload = json!({ "query": { "table": "metrics" }, "date_columns": 1, "metric_template": blocks });
    let report = shop.data(&payload.to_string(), "");
    assert_eq!(labels(&report, 0), AWKWARD.iter().rev().map(label).collect_vec());
    for (index, member) in AWKWARD.iter().enumerate() {
        assert_eq!(rows(&report, index + 1)[0]["values"], json!([index + 1]), "{member:?}");
    }

    let unquoted = "
query: {table: metrics}
metric_template:
  - {metric_key: revenue, where: {product: 007}}
  - {metric_key: revenue, where: {product: NO}}
  - {metric_key: revenue, where: {product: [NO, 007, (null)]}}
  - {metric_key: revenue, dim_key_grouping: '%2A::dim_category::dim_region::dim_subregion'}
";
    let report = shop.data(unquoted, "");
    assert_eq!([0, 1, 3].map(|block| rows(&report, block)[0]["dim_value"].clone()), ["007", "NO", "*"]);
    assert_eq!(labels(&report, 2), ["007", "(null)", "NO"]);
}

#[test]
fn a_member_that_is_long_gone_takes_no_place_under_a_limit() {
    let shop = Shop::with_facts(
        "select day::date, product, revenue from (values
         ('2024-01-01', 'a', 9), ('2024-09-01', 'b', 5), ('2024-09-01', 'c', -2), ('2024-09-01', 'd', -3))
         as facts (day, product, revenue)",
    );
    let payload = "
query: {table: metrics}
metric_template:
  - {metric_key: revenue, by: [product], limit: 2}
  - {metric_key: revenue, by: [product], limit: 1, sort_order: key}
  - {metric_key: revenue, by: [product], limit: 3}
";
    let report = shop.data(payload, "");
    assert_eq!(labels(&report, 0), ["b", "c", "Other"]);
    assert_eq!(rows(&report, 0)[2]["values"][3], -3);
    assert_eq!(labels(&report, 1), ["b", "Other"]);
    assert_eq!(labels(&report, 2), ["b", "c", "d"]);
}

#[test]
fn a_member_named_other_is_told_from_the_rest() {
    let shop = Shop::with_facts(
        "select date '2024-01-01' as day, * from (values ('Other', 2), ('a', 1)) as facts (product, revenue)",
    );
    let payload =
        "query: {table: metrics}\nmetric_template: [{metric_key: revenue, by: [product], limit: 1}]";
    assert_eq!(labels(&shop.data(payload, ""), 0), ["Other", "All the rest"]);
}
