//! Reports on weekly and coarser cubes, against values worked out from the facts.

use std::io::Cursor;

use calamine::{Reader, Xlsx};
use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde_json::{Value, json};

use super::depot::{FIRST, LAST, PRODUCTS, depot, truth};
use super::shop::change;
use super::{assert_near, assert_within, labels, rows};

const MONTHLY: &str = "
report_title: Depot
query: {table: metrics}
summary_columns: [trend, std, mom, qoq, yoy, share]
metric_template:
  - {metric_key: revenue, by: [product], limit: 1, variance_rows: [mom, yoy]}
  - {metric_key: buyers, by: [product], variance_rows: [mom, yoy]}
  - {metric_key: basket, by: [product], variance_rows: [mom, yoy]}
  - {metric_key: spend, by: [product], variance_rows: [mom, yoy]}
  - {metric_key: stock, by: [product], limit: 1, variance_rows: [mom, yoy]}
  - {metric_key: revenue, by: [product], chart: card, variance_rows: [mom]}
  - {metric_key: revenue, by: [product], chart: line}
  - {metric_key: revenue, by: [product], chart: bar}
";

fn check_months(row: &Value, key: &str, products: &[&str], last: Date) {
    let what = |cell: &str| format!("{cell} of {key} for {products:?} in {last}");
    // The month `back` months before `month`, cut to as many days as `month` has data for.
    let value = |month: Date, back: i32| {
        let first = month - back.months();
        let end = if month.last_of_month() > LAST { LAST - back.months() } else { first.last_of_month() };
        truth(key, first..=end, products).filter(|_| first >= FIRST)
    };
    let months =
        |count: i32| (0..count).rev().map(|back| last - back.months()).filter(|&month| month >= FIRST);
    for (column, month) in months(4).enumerate() {
        assert_near(&row["values"][column], value(month, 0), &what("a value"));
        for (name, back) in [("mom_pct", 1), ("yoy_pct", 12)] {
            let expected = change(value(month, 0), value(month, back));
            assert_within(1e-6, &row["variances"][name][column], expected, &what(name));
        }
    }
    assert_eq!(row["summaries"]["mom_pct"], row["variances"]["mom_pct"][3]);
    assert_near(&row["summaries"]["qoq_pct"], None, &what("a difference that is not built"));
    assert_eq!(row["trend"].as_object().unwrap().len(), months(12).count());
    months(12)
        .for_each(|month| assert_near(&row["trend"][month.to_string()], value(month, 0), &what("the trend")));

    let whole = months(12).filter(|month| month.last_of_month() <= LAST);
    let values = whole.filter_map(|month| value(month, 0)).collect_vec();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let deviation = (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt());
    assert_near(&row["summaries"]["std"], deviation, &what("std"));
}

#[track_caller]
fn assert_holds(text: &str, expected: &[&str]) {
    expected.iter().for_each(|expected| assert!(text.contains(expected), "no {expected} in {text}"));
}

#[test]
fn a_monthly_report_marks_its_partial_month_and_compares_it_like_for_like() {
    let depot = depot("granularity='monthly'", &["mom", "yoy"]).build();
    for (arguments, month) in [("", date(2024, 4, 1)), ("--as-of 2024-02-10", date(2024, 2, 1))] {
        let report = depot.data(MONTHLY, arguments);
        assert_eq!(report["as_of"], json!(month));
        assert_eq!(report["warnings"].as_array().unwrap().len(), usize::from(arguments.is_empty()));
        for (block, key) in ["revenue", "buyers", "basket", "spend", "stock"].into_iter().enumerate() {
            let shown = labels(&report, block);
            for (row, &label) in rows(&report, block).iter().zip(&shown) {
                let is_in = |product: &&str| {
                    if label == "Other" { !shown.contains(product) } else { *product == label }
                };
                check_months(row, key, &PRODUCTS.into_iter().filter(is_in).collect_vec(), month);
            }
        }
    }
    let report = depot.data(MONTHLY, "--as-of 2024-04-30");
    assert_eq!(report["partial_periods"], json!({ "2024-04-01": { "first": "2024-04-01", "last": LAST } }));
    depot.report(MONTHLY, "--as-of 2024-05-01").exits(1).says("no data for 2024-05-01");

    let page = depot.page(MONTHLY, "");
    assert_holds(
        &page,
        &[
            "Mar 2024<small></small>",
            "Apr 2024<small>partial, to 5 Apr",
            "Apr 2024 is partial: the data runs to 5 Apr 2024.",
            r#"class="change mark">partial, to 5 Apr"#,
            "(Apr 2024: partial, to 5 Apr)",
            r#"<path class="c0 partial""#,
            "monthly, 11 months",
        ],
    );
    assert!(!depot.page(MONTHLY, "--as-of 2024-03-31").contains("partial, to"));
    let csv = String::from_utf8(depot.render(MONTHLY, "csv", "")).unwrap();
    assert_holds(&csv, &["2024-03-01,\"2024-04-01 (partial, to 5 Apr)\",std,mom_pct"]);
    let mut workbook = Xlsx::new(Cursor::new(depot.render(MONTHLY, "xlsx", ""))).unwrap();
    for (sheet, mark) in [("Report", "Apr 2024\npartial, to 5 Apr"), ("Trends", "partial, to 5 Apr")] {
        assert!(workbook.worksheet_range(sheet).unwrap().cells().any(|(.., cell)| cell == mark), "{sheet}");
    }

    depot.write("models/metrics.sql", depot.read("models/metrics.sql").replace("monthly", "daily"));
    depot.report(MONTHLY, "--force").exits(1).says("the calendar of `metrics` has changed");
}

#[test]
fn a_week_is_compared_with_that_of_the_same_number_but_never_with_a_partial_first_one() {
    let depot = depot("granularity='weekly'", &["wow", "yoy"]).build();
    let payload = "
query: {table: metrics}
date_columns: 3
trend_weeks: 2
summary_columns: [trend]
metric_template: [{metric_key: revenue, variance_rows: [lwsd, yoy]}]";
    let days = |first: Date, count: i32| truth("revenue", first..=first + (count - 1).days(), &PRODUCTS);
    let report = depot.data(payload, "");
    let (row, now) = (&rows(&report, 0)[0], days(date(2024, 4, 1), 5));
    assert_near(&row["variances"]["lwsd_pct"][2], change(now, days(date(2024, 3, 25), 5)), "week on week");
    assert_near(&row["variances"]["yoy_pct"][2], change(now, days(date(2023, 4, 3), 5)), "week 14");
    assert_eq!(row["trend"].as_object().unwrap().len(), 12);

    // The data begins on a Sunday.
    let report = depot.data(payload, "--as-of 2023-01-15");
    let changes = &rows(&report, 0)[0]["variances"]["lwsd_pct"];
    assert_near(&changes[1], None, "seven days against one");
    assert_near(&changes[2], change(days(date(2023, 1, 9), 7), days(date(2023, 1, 2), 7)), "two whole weeks");
    assert_holds(
        &depot.page(payload, "--as-of 2023-01-15"),
        &["Week of 26 Dec<small>partial, from 1 Jan", "Week of 9 Jan<small>2023", "WoW <span>vs prior week"],
    );
}

#[test]
fn quarters_and_years_have_names_unless_they_are_fiscal() {
    let payload = "query: {table: metrics}\nsummary_columns: [yoy]\nmetric_template: [{metric_key: revenue}]";
    let calendar = "
select day as date, date '2022-12-26' + n / 7 * 7 as week_start,
       date '2022-12-26' + n / 91 * 91 + least(n % 91 / 28, 2) * 28 as month_start,
       date '2022-12-26' + n / 91 * 91 as quarter_start, date '2022-12-26' + n / 364 * 364 as year_start
from generate_series(0, 727) as n, lateral (select date '2022-12-26' + n as day) as days";
    let april = (date(2024, 4, 1), date(2023, 4, 1)..=date(2023, 4, 5));
    for (settings, heading, (first, earlier)) in [
        ("granularity='quarterly'", "Q2 2024", april.clone()),
        ("granularity='yearly'", "2024", (date(2024, 1, 1), FIRST..=date(2023, 4, 5))),
        ("granularity='yearly', fiscal_year_start=4", "Year from 1 Apr 2024", april),
        (
            "granularity='monthly', calendar='retail'",
            "Month from 25 Mar 2024",
            (date(2024, 3, 25), date(2023, 3, 27)..=date(2023, 4, 7)),
        ),
    ] {
        let depot = depot(settings, &["yoy"]);
        depot.write("models/retail.sql", calendar);
        let depot = depot.build();
        assert_holds(&depot.page(payload, ""), &[&format!(">{heading}<small>partial, to 5 Apr")]);
        let expected =
            change(truth("revenue", first..=LAST, &PRODUCTS), truth("revenue", earlier, &PRODUCTS));
        assert_near(&rows(&depot.data(payload, ""), 0)[0]["summaries"]["yoy_pct"], expected, settings);
    }
}

#[test]
fn a_comparison_that_means_nothing_is_refused_unless_the_block_fits() {
    let depot = depot("granularity='monthly'", &["mom"]).build();
    let payload = "
query: {table: metrics}
summary_columns: [wow, mom]
metric_template: [{metric_key: revenue, variance_rows: [dod, lwsd, mom], fit: false}]";
    depot
        .report(payload, "")
        .exits(2)
        .says("the summary column `wow` means nothing in `metrics`, which is monthly")
        .says("the variance row `dod`")
        .says("the variance row `lwsd`")
        .says("reports/test.yml:3")
        .says("choose from `mom`");
    let report = depot.data(&payload.replace("false", "true"), "");
    for cells in ["variances", "summaries"] {
        assert_eq!(rows(&report, 0)[0][cells].as_object().unwrap().keys().collect_vec(), ["mom_pct"]);
    }
}
