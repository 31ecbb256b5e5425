//! Tables in the long shape that `cube` did not build.

use serde_json::json;

use super::shop::Shop;
use super::{labels, rows};

#[test]
fn a_copy_of_a_cube_gives_the_same_report() {
    let shop = Shop::built();
    shop.sql("create table theirs as select * from metrics");
    let payload = "
query: {table: metrics}
summary_columns: [trend, std, dod, wow, lwsd, yoy, share]
metric_template:
  - {metric_key: revenue, variance_rows: [dod, lwsd, yoy]}
  - {metric_key: cost, by: [product], where: {region: Europe}, limit: 2}
  - {metric_key: revenue_ytd, dim_key_grouping: '*::dim_category::*::dim_subregion', limit: 3}
  - {metric_key: margin, by: [region], limit: 1}
";
    let (ours, theirs) = (shop.data(payload, ""), shop.data(&payload.replace("metrics", "theirs"), ""));
    for block in 0..3 {
        assert_eq!(rows(&theirs, block), rows(&ours, block));
    }
    // Nothing says how their ratio is made, but its rows show that it does not add up.
    assert_eq!(rows(&theirs, 3)[0]["values"], rows(&ours, 3)[0]["values"]);
    assert_eq!(rows(&theirs, 3)[1]["values"], json!([null, null, null, null]));
}

#[test]
fn another_tools_table_needs_no_model_and_no_registry() {
    let shop = Shop::new();
    let table = "\"Their Table\"";
    shop.sql(&format!(
        "create table {table} as
         select day::timestamp as date, 'dim_shift'::varchar(40) as dim_key, shift::varchar(40) as dim_key_grouping,
                shift as dim_value, 'calls' as metric_key, calls::float8 as metric_value
         from (values ('2024-05-01', '9:00', 4), ('2024-05-02', '9:00', 6.5), ('2024-05-01', 'night', 2),
                      ('2024-05-02', 'night', null)) as calls (day, shift, calls)"
    ));
    let payload = |block: &str| {
        format!(
            "query: {{table: Their Table}}\nsummary_columns: [dod, share]\nmetric_template: [{{{block}}}]"
        )
    };
    let report = shop.data(&payload("metric_key: calls, by: [shift]"), "");
    assert_eq!(labels(&report, 0), ["9:00", "night"]);
    assert_eq!(rows(&report, 0)[0]["summaries"], json!({ "dod_pct": 62.5, "share_pct": 100 }));
    assert_eq!(rows(&report, 0)[1]["values"], json!([2, 0]));
    let report =
        shop.data(&payload("metric_key: calls, where: {shift: ['9:00', night]}, additive: false"), "");
    assert_eq!(rows(&report, 0)[1]["values"], json!([2, null]));
    assert!(shop.page(&payload("metric_key: calls, by: [shift]"), "").contains(">6.50<"));

    let refuses = |block: &str, expected: &str| {
        shop.report(&payload(block), "").exits(1).says(expected).says("reports/test.yml:");
    };
    refuses("metric_key: call, by: [shift]", "did you mean `calls`?");
    refuses("metric_key: calls, by: [shift], variance_rows: [dod]", "no key `calls_dod`");
    refuses("metric_key: calls, dim_key_grouping: '*::*'", "2 slots, but the cube has 1");
    refuses("metric_key: calls", "no series by `(total)`");
    for (damage, expected) in [
        ("insert into {} select * from {}", "has two rows of `calls`"),
        ("update {} set dim_key = 'dim_team' where dim_value = 'night'", "mixes cubes"),
        ("delete from {}", "has no rows"),
        ("alter table {} drop metric_key", "no column `metric_key`"),
        ("drop table {}", "there is no table"),
    ] {
        shop.sql(&damage.replace("{}", table));
        refuses("metric_key: calls, by: [shift]", expected);
    }
}

#[test]
fn keys_need_not_fill_every_grouping_set_or_day() {
    let shop = Shop::new();
    shop.sql(
        "create table theirs as
         select date '2024-05-01' + day as date, 'dim_dish' as dim_key, dish as dim_key_grouping, dish as dim_value,
                metric_key, metric_value, cube_level
         from (values (2, 'soup', 'orders', 6, 0), (2, 'dim_sum', 'orders', 3, 0), (2, 'tea', 'orders', 1, 0),
                      (0, 'dim_dish', 'guests', 4, 1), (2, 'dim_dish', 'guests', 5, 1),
                      (0, 'dim_dish', 'guests_ytd', 4, null), (2, 'dim_dish', 'guests_ytd', 9, null))
              as facts (day, dish, metric_key, metric_value, cube_level)",
    );
    let payload = "
query: {table: theirs}
summary_columns: [share]
metric_template: [{metric_key: orders, by: [dish], limit: 2}, {metric_key: guests}, {metric_key: guests_ytd}]
";
    let report = shop.data(payload, "");
    assert_eq!(labels(&report, 0), ["soup", "dim_sum", "Other"]);
    assert_eq!(rows(&report, 0)[2]["values"], json!([0, 0, 1]));
    assert_eq!(rows(&report, 0)[0]["summaries"]["share_pct"], 60);
    assert_eq!(rows(&report, 1)[0]["values"], json!([4, 0, 5]));
    assert_eq!(rows(&report, 2)[0]["values"], json!([4, null, 9]));

    shop.sql("update theirs set dim_key_grouping = 'soup::cold' where dim_value = 'tea'");
    shop.report(payload, "").exits(1).says("the address `soup::cold`").says("%3A");
}
