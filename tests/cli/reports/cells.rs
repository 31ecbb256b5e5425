//! Every kind of cell, against values worked out from the facts.

use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde_json::Value;

use super::shop::{FIRST, Fact, LAST, Shop, change, days_to, sum};
use super::{assert_near, assert_within, labels, rows};
use crate::harness::Project;

/// A key's value over some days, straight from the facts.
type Truth<'a> = &'a dyn Fn(&[Date]) -> Option<f64>;

const EVERY_CELL: &str = "
query: {table: metrics}
date_columns: 5
trend_weeks: 6
summary_columns: [trend, std, dod, wow, lwsd, yoy, share]
metric_template:
  - {metric_key: profit, variance_rows: [dod, lwsd, yoy]}
  - {metric_key: profit, by: [product], limit: 2, variance_rows: [dod, lwsd, yoy]}
  - {metric_key: profit, by: [region], where: {category: Audio}, limit: 1, variance_rows: [dod, lwsd, yoy]}
  - {metric_key: margin, by: [product], limit: 2, variance_rows: [dod, lwsd, yoy]}
  - {metric_key: cost, by: [region]}
";

/// A ratio has no `total`.
fn check_row(row: &Value, day: Date, truth: Truth, total: Option<f64>) {
    let on = |day: Date| truth(&[day]);
    let shown = days_to(day, 5);
    let what = |cell: &str| format!("{cell} of {} as of {day}", row["label"]);
    assert_eq!(row["values"].as_array().unwrap().len(), shown.len());
    for (column, &shown) in shown.iter().enumerate() {
        assert_near(&row["values"][column], on(shown), &what("a value"));
    }
    // A change in percent magnifies the rounding of a published ratio.
    let tolerance = if total.is_some() { 0.0 } else { 2e-4 };
    for (name, back) in [("dod_pct", 1.day()), ("lwsd_pct", 7.days()), ("yoy_pct", 1.year())] {
        let expected = |day: Date| change(on(day), on(day - back));
        assert_within(tolerance, &row["summaries"][name], expected(day), &what(name));
        for (cell, &shown) in row["variances"][name].as_array().into_iter().flatten().zip(&shown) {
            assert_within(tolerance, cell, expected(shown), &what(name));
        }
    }
    let week = |last: Date| truth(&days_to(last, 7));
    assert_near(&row["summaries"]["wow_pct"], change(week(day), week(day - 7.days())), &what("wow"));
    assert_near(
        &row["summaries"]["share_pct"],
        total.and_then(|total| Some(100.0 * on(day)? / total)),
        &what("share"),
    );

    let daily: Vec<f64> = days_to(day, 42).into_iter().filter_map(on).collect();
    let mean = daily.iter().sum::<f64>() / daily.len() as f64;
    let squares: f64 = daily.iter().map(|value| (value - mean).powi(2)).sum();
    assert_near(&row["summaries"]["std"], Some((squares / (daily.len() - 1) as f64).sqrt()), &what("std"));
    assert_eq!(row["trend"].as_object().unwrap().len(), 6);
    for last in (0..6).map(|back| day - (7 * back).days()) {
        assert_near(&row["trend"][last.to_string()], week(last), &what("the trend"));
    }
}

fn margin(days: &[Date], keep: &dyn Fn(&Fact) -> bool) -> Option<f64> {
    let revenue = sum(days, keep, |fact| fact.revenue).filter(|&revenue| revenue != 0.0)?;
    Some(sum(days, keep, Fact::profit)? / revenue)
}

#[test]
fn every_cell_equals_what_the_facts_say() {
    let shop = Shop::built();
    // The last day, whose columns hold a leap day; a day after one without sales; one with no year before it.
    for day in [LAST, date(2024, 2, 11), date(2023, 6, 1)] {
        let report = shop.data(EVERY_CELL, &format!("--as-of {day}"));
        let profit = |row: &Value, keep: &dyn Fn(&Fact) -> bool| {
            check_row(row, day, &|days| sum(days, keep, Fact::profit), sum(&[day], &|_| true, Fact::profit));
            assert_eq!(row["variances"].as_object().unwrap().len(), 3);
        };
        profit(&rows(&report, 0)[0], &|_| true);

        let top = labels(&report, 1);
        assert_eq!((top.len(), top[2]), (3, "Other"));
        profit(&rows(&report, 1)[0], &|fact| fact.product == top[0]);
        profit(&rows(&report, 1)[1], &|fact| fact.product == top[1]);
        profit(&rows(&report, 1)[2], &|fact| !top.contains(&fact.product));

        let first = labels(&report, 2)[0];
        profit(&rows(&report, 2)[0], &|fact| fact.category == "Audio" && fact.region == first);
        profit(&rows(&report, 2)[1], &|fact| fact.category == "Audio" && fact.region != first);

        let top = labels(&report, 3);
        check_row(&rows(&report, 3)[0], day, &|days| margin(days, &|fact| fact.product == top[0]), None);
        check_row(
            &rows(&report, 3)[2],
            day,
            &|days| margin(days, &|fact| !top.contains(&fact.product)),
            None,
        );

        // No difference of `cost` is built.
        assert_eq!(labels(&report, 4), ["Americas", "Asia Pacific", "Europe"]);
        let europe = |days: &[Date]| sum(days, &|fact| fact.region == "Europe", |fact| fact.cost);
        check_row(&rows(&report, 4)[2], day, &europe, sum(&[day], &|_| true, |fact| fact.cost));
    }
}

#[test]
fn keys_that_do_not_add_up_are_never_added() {
    let shop = Shop::built();
    let payload = "
query: {table: metrics}
date_columns: 1
summary_columns: [wow, share]
metric_template:
  - {metric_key: revenue_rank, by: [product], limit: 1}
  - {metric_key: revenue_ytd, by: [product], limit: 1}
  - {metric_key: price, by: [product], limit: 1}
  - {metric_key: revenue_pct_of_total, by: [region], limit: 1}
  - {metric_key: revenue_yoy}
";
    let day = date(2023, 6, 1);
    let report = shop.data(payload, &format!("--as-of {day}"));
    let other = |block| &rows(&report, block)[1];
    assert_near(&other(0)["values"][0], None, "a sum of ranks");

    let (year, top) = (days_to(day, day.day_of_year().into()), labels(&report, 1)[0]);
    assert_near(&other(1)["values"][0], sum(&year, &|fact| fact.product != top, |fact| fact.revenue), "ytd");
    assert_near(&other(1)["summaries"]["wow_pct"], None, "a week of years to date");

    // `price` divides by `units`, which is stored but not published.
    assert!(rows(&report, 2)[0]["values"][0].is_number());
    assert_near(&other(2)["values"][0], None, "a ratio without its parts");
    assert_near(&rows(&report, 2)[0]["summaries"]["wow_pct"], None, "a week of a ratio without its parts");

    let largest = rows(&report, 3)[0]["values"][0].as_f64().unwrap();
    assert_near(&other(3)["values"][0], Some(100.0 - largest), "the other percentages");
    assert_near(&rows(&report, 4)[0]["values"][0], None, "a difference from before the first day");
}

#[test]
fn the_first_day_has_blank_cells_for_want_of_history() {
    let shop = Shop::built();
    let as_of = format!("--as-of {FIRST}");
    let report = shop.data(EVERY_CELL, &as_of);
    assert_eq!(report["dates"], serde_json::json!([FIRST]));
    let total = &rows(&report, 0)[0];
    assert_near(&total["values"][0], sum(&[FIRST], &|_| true, Fact::profit), "the first day");
    for name in ["std", "dod_pct", "wow_pct", "lwsd_pct", "yoy_pct"] {
        assert_near(&total["summaries"][name], None, name);
    }
    let charts = "  - {metric_key: revenue, chart: line}\n  - {metric_key: revenue_yoy, chart: line}\n  \
                  - {metric_key: revenue_yoy, chart: bar}\n  - {metric_key: revenue_yoy, chart: card}\n";
    let page = shop.page(&format!("{EVERY_CELL}{charts}"), &as_of);
    assert!(page.contains(r#"d="M50 "#) && page.contains("No values on these days"), "{page}");
}

#[test]
fn the_overview_of_a_new_project_renders_from_one_day_of_facts() {
    let project = Project::init("day,shop,sales\n2024-05-01,North,-3\n2024-05-01,,3\n", "shop", "sales");
    project.ok("run").says("target/reports/overview.html");
    let page = project.read("target/reports/overview.html");
    assert!(page.contains("<bdi>(null)</bdi>") && page.contains(">-3<"), "{page}");
}

#[test]
fn a_share_is_of_all_facts_when_the_total_is_not_published() {
    let shop = Shop::new();
    shop.write(
        "dim_cube_config.csv",
        "dimension_name,dimension_column,is_required,exclude_values\nproduct,product,,Lamp\nregion,region,true,\n",
    );
    let shop = shop.build();
    let payload = "
query: {table: metrics}
date_columns: 1
summary_columns: [share]
metric_template: [{metric_key: revenue, by: [product, region], limit: 1}]
";
    let report = shop.data(payload, "");
    let total = sum(&[LAST], &|fact| fact.product != "Lamp", |fact| fact.revenue).unwrap();
    let [top, other] = rows(&report, 0) else { panic!("{report}") };
    let largest = top["values"][0].as_f64().unwrap();
    assert_near(&top["summaries"]["share_pct"], Some(100.0 * largest / total), "the share");
    assert_near(&other["values"][0], Some(total - largest), "the rest");
    assert!(shop.page(payload, "").contains("<dd>product is not Lamp</dd>"));

    shop.report("query: {table: metrics}\nmetric_template: [{metric_key: revenue}]", "")
        .exits(2)
        .says("never rolls up `region`");
}

#[test]
fn the_page_formats_cells_as_the_block_or_the_registry_says() {
    let shop = Shop::built();
    let payload = "
query: {table: metrics}
date_columns: 1
summary_columns: [wow]
metric_template:
  - {metric_key: revenue, variance_rows: [dod]}
  - {metric_key: cost, cell_format: '{value:.2f} EUR', lower_is_better: true}
  - {metric_key: margin}
  - {metric_key: revenue_pct_of_total}
";
    let page = shop.page(payload, "");
    let revenue = |day| sum(&[day], &|_| true, |fact| fact.revenue);
    let today = revenue(LAST).unwrap().round() as i64;
    let rise = change(revenue(LAST), revenue(LAST - 1.day())).unwrap();
    let costs = |last| sum(&days_to(last, 7), &|_| true, |fact| fact.cost);
    let dearer = change(costs(LAST), costs(LAST - 7.days())).unwrap();
    for expected in [
        format!(">${},{:03}<", today / 1000, today % 1000),
        format!("{}\">{rise:+.1}%<", if rise > 0.0 { "good" } else { "bad" }),
        format!("{}\">{dearer:+.1}%<", if dearer > 0.0 { "bad" } else { "good" }),
        format!(">{:.2} EUR<", sum(&[LAST], &|_| true, |fact| fact.cost).unwrap()),
        format!(">{:.1}%<", 100.0 * margin(&[LAST], &|_| true).unwrap()),
        ">100.0%<".to_owned(),
        "Last 7 days<small>vs prior 7 days".to_owned(),
    ] {
        assert!(page.contains(&expected), "no {expected} in {page}");
    }
}
