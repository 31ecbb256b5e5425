//! A header's second line, which gives a period to the names above it.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::header::period;
use super::reading::is_missing;
use super::{Record, column_name, date, number};

const YEAR_WORDS: &str = "year fy period jahr année año ano anno jaar";

/// `FY24`, `Q1`, `H1 2024`, `2024-Q1` and `2023/24`.
static FISCAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^([fc]y ?\d{2,4}|[qh][1-4]([ -]\d{2,4})?|\d{4}[ -]?[qh][1-4]|\d{4}[/-]\d\d)$")
        .expect("a valid pattern")
});

fn is_period(cell: &str) -> bool {
    period(cell).is_some()
        || FISCAL.is_match(cell)
        || !number::is_number(cell) && date::parse_declared(cell).is_some()
}

fn says_year(title: &str) -> bool {
    column_name(title).split('_').any(|word| YEAR_WORDS.split(' ').contains(&word))
}

fn text(row: &Record, column: usize) -> &str {
    row.cell(column).unwrap_or("").trim()
}

/// The column of its first period, if `lower` reads as the second line of the header `upper`.
fn first_period(upper: &Record, lower: &Record, data: &[Record]) -> Option<usize> {
    let periods = lower.filled().filter(|(_, cell)| is_period(cell)).map(|(column, _)| column).collect_vec();
    let first = *periods.first()?;
    let cells = |column: usize| data.iter().map(move |row| text(row, column));
    let has_amounts = |column: usize| cells(column).any(|cell| number::is_number(cell) && !is_period(cell));
    let lacks_label = first > 0 && [text(upper, 0), ""].contains(&text(lower, 0));
    let is_title = |(column, cell): (usize, &str)| match text(upper, column) {
        // A workbook repeats a name that is merged down both lines.
        above if above == cell => true,
        above if column < first => !number::is_number(cell) && (above.is_empty() || says_year(cell)),
        _ if !is_period(cell) => !number::is_number(cell) && has_amounts(column),
        _ if has_amounts(column) || cells(column).all(is_missing) => true,
        // Amounts may all be near 2000.
        above => lacks_label && !says_year(above) && cells(column).any(number::is_number),
    };
    // A title above a header of years leaves them without a name, or has a date, or is short and stands apart.
    let are_named = !text(upper, first).is_empty()
        && upper.filled().all(|(_, cell)| !number::is_number(cell) && period(cell).is_none())
        && (lower.line == upper.line + 1 || upper.filled().count() > periods.len());
    // One year beside a label is as likely an amount, and over a column of years it is one of them.
    let are_telling = (periods.len() > 1 || lacks_label) && periods.iter().any(|&column| has_amounts(column));
    (are_named && are_telling && lower.filled().all(is_title)).then_some(first)
}

/// The columns' titles from both lines, if the first of the rows reads as the second line of `upper`.
pub fn joined(upper: &Record, rows: &[Record]) -> Option<Record> {
    let (lower, data) = rows.split_first()?;
    let first = first_period(upper, lower, data)?;
    let mut titles = Record::default();
    titles.start(lower.line);
    for column in 0..upper.len().max(lower.len()) {
        let below = text(lower, column);
        // A name that is merged across several periods stands over the first of them.
        let from = if is_period(below) { first } else { column };
        let above = (from..=column).map(|column| text(upper, column)).rfind(|name| !name.is_empty());
        let below = Some(below).filter(|below| !below.is_empty() && (column >= first || above.is_none()));
        titles.push(Some(&above.into_iter().chain(below).dedup().join(" ")));
    }
    Some(titles)
}
