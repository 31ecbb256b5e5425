//! Reports, from the payload to the page.

mod addresses;
#[cfg(feature = "outside-tools")]
mod browser;
mod cells;
mod depot;
mod outputs;
mod periods;
mod plain;
mod refusals;
mod rules;
mod shop;

use serde_json::Value;

fn rows(report: &Value, block: usize) -> &[Value] {
    report["blocks"][block]["rows"].as_array().unwrap()
}

fn labels(report: &Value, block: usize) -> Vec<&str> {
    rows(report, block).iter().map(|row| row["label"].as_str().unwrap()).collect()
}

/// `None` expects a blank cell.
#[track_caller]
fn assert_near(cell: &Value, expected: Option<f64>, what: &str) {
    assert_within(0.0, cell, expected, what);
}

/// For a change in percent, with an error of up to `share` in either value.
#[track_caller]
fn assert_within(share: f64, cell: &Value, expected: Option<f64>, what: &str) {
    match (cell.as_f64(), expected) {
        (Some(found), Some(expected))
            if (found - expected).abs() <= 1e-5 + share * (100.0 + expected.abs()) => {}
        (None, None) if cell.is_null() => {}
        _ => panic!("{what} is {cell}, not {expected:?}"),
    }
}
