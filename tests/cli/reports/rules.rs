//! Each aggregation rule and several tables of facts, in a daily report.

use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::{Date, date};

use super::depot::{CLOSED, LAST, PRODUCTS, depot, truth};
use super::shop::{change, days_to};
use super::{assert_near, assert_within, labels, rows};

const KEYS: [&str; 9] = ["revenue", "mean", "basket", "least", "most", "buyers", "spend", "spend0", "stock"];

#[test]
fn each_rule_is_added_up_only_as_far_as_it_can_be() {
    let depot = depot("", &["mom"]).build();
    let blocks = KEYS.map(|key| format!("{{metric_key: {key}, by: [product], limit: 1}}")).join(", ");
    let payload = format!(
        "query: {{table: metrics}}\nsummary_columns: [wow, mom, qoq, share]\nmetric_template: [{blocks}]"
    );
    // The columns hold a day without facts, then the end of the ads, then neither.
    for day in [LAST, date(2024, 3, 2), date(2024, 1, 31)] {
        let report = depot.data(&payload, &format!("--as-of {day}"));
        for (block, key) in KEYS.into_iter().enumerate() {
            let top = labels(&report, block)[0];
            let rest = PRODUCTS.into_iter().filter(|&product| product != top).collect_vec();
            let adds_series = !["least", "most", "buyers", "mean"].contains(&key);
            let adds_days = adds_series && key != "stock";
            let has_share = !["least", "most", "mean", "basket"].contains(&key);
            let [first, other] = rows(&report, block) else { panic!("{report}") };
            for (row, products, is_known) in [(first, vec![top], true), (other, rest, adds_series)] {
                let what = |cell: &str| format!("{cell} of {key} for {products:?} as of {day}");
                let on = |day: Date| truth(key, day..=day, &products).filter(|_| is_known);
                for (column, day) in days_to(day, 4).into_iter().enumerate() {
                    assert_near(&row["values"][column], on(day), &what("a value"));
                }
                let week = |last: Date| {
                    let is_covered = key != "spend" || on(last).is_some();
                    truth(key, last - 6.days()..=last, &products).filter(|_| adds_days && is_covered)
                };
                let summaries = &row["summaries"];
                assert_near(&summaries["wow_pct"], change(week(day), week(day - 7.days())), &what("wow"));
                for (name, back) in [("mom_pct", 1.month()), ("qoq_pct", 3.months())] {
                    assert_within(1e-6, &summaries[name], change(on(day), on(day - back)), &what(name));
                }
                let total = truth(key, day..=day, &PRODUCTS).filter(|&total| has_share && total != 0.0);
                let share = on(day).zip(total).map(|(value, total)| 100.0 * value / total);
                assert_near(&summaries["share_pct"], share, &what("share"));
            }
        }
    }
    assert_eq!(truth("buyers", CLOSED..=CLOSED, &PRODUCTS), Some(0.0));

    let by_region = "
query: {table: metrics}
date_columns: 1
metric_template: [{metric_key: spend, by: [region], limit: 1}, {metric_key: spend0, by: [region], limit: 1}]";
    let report = depot.data(by_region, "--as-of 2024-01-31");
    for block in 0..2 {
        assert_eq!(labels(&report, block), ["R0", "Other"]);
        for row in rows(&report, block) {
            assert_near(&row["values"][0], None, "spend by a dimension that ads lack");
        }
    }
}
