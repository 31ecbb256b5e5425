//! Rows that add up other rows, and would be counted twice.

use std::sync::LazyLock;

use bigdecimal::{BigDecimal, Zero};
use itertools::Itertools;
use regex::Regex;

use super::{Column, Mark, Reading, Record, Table, number};
use crate::diagnostic::Result;

const WORDS: &str = "total|totaal|sum|somme|gesamt|ergebnis|razem|celkem|итого|合計|合计|总计|합계";

static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i){WORDS}")).expect("a valid pattern"));
/// `Total`, `Grand total:`, `North Total`, `Summe` and `Total 2024`.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(
        r"(?i)(^|\s)(sub-?|zwischen|gesamt)?({WORDS})(s|e|t|a|me|ma)?( general| général| \d{{4}})?:?$"
    ))
    .expect("a valid pattern")
});

#[inline]
pub fn has_label(row: &Record) -> bool {
    MENTION.is_match(row.text())
        && row.filled().any(|(_, cell)| LABEL.is_match(cell))
        && row.filled().any(|(_, cell)| number::is_number(cell))
}

/// It has empty cells, and nothing but numbers or a word such as `All`.
pub fn may_be_unlabelled(row: &Record, width: usize) -> bool {
    let words = row.filled().map(|(_, cell)| cell).filter(|cell| !number::is_number(cell)).at_most_one();
    words.is_ok_and(|word| word.map_or(row.filled().count() < width, |word| word.eq_ignore_ascii_case("all")))
}

#[derive(Clone, Default)]
struct Sum {
    value: BigDecimal,
    terms: u64,
}

impl Sum {
    fn add(&mut self, value: &BigDecimal) {
        (self.value, self.terms) = (&self.value + value, self.terms + 1);
    }

    /// A labelled total may have been worked out before its terms were rounded.
    fn is(&self, total: &BigDecimal, is_labelled: bool) -> bool {
        let places = total.fractional_digit_count().max(self.value.fractional_digit_count());
        let slack = BigDecimal::new((self.terms / 2).into(), places).min(total.abs() / 10);
        match is_labelled {
            true => self.terms > 0 && (total - &self.value).abs() <= slack,
            false => self.terms > 2 && *total == self.value,
        }
    }
}

/// The lines among the suspects, which are in order, that have a sum of the other rows: of all, or of those since the last suspect.
pub fn confirm(mut table: Table, columns: &[Column], suspects: &[u64]) -> Result<Vec<u64>> {
    let numbers = |row: &Record| {
        let number = |(position, column): (usize, &Column)| match column.reading {
            Reading::Number { mark, .. } => Some((
                position,
                number::parse(row.cell(position)?.trim(), mark.unwrap_or(Mark::Point))?.value(),
            )),
            _ => None,
        };
        columns.iter().enumerate().filter_map(number).filter(|(_, value)| !value.is_zero()).collect_vec()
    };
    let has_words = columns.iter().any(|column| !matches!(column.reading, Reading::Number { .. }));
    let adds_up = |row: &Record, sums: &[Sum]| {
        let is_labelled = has_label(row);
        (is_labelled || has_words)
            && numbers(row).iter().any(|(column, total)| sums[*column].is(total, is_labelled))
    };
    let (mut all, mut recent) = (vec![Sum::default(); columns.len()], vec![Sum::default(); columns.len()]);
    let (mut confirmed, mut open) = (Vec::new(), Vec::new());
    while let Some(row) = table.next_record()? {
        if suspects.binary_search(&row.line).is_err() {
            for (column, value) in numbers(row) {
                all[column].add(&value);
                recent[column].add(&value);
            }
        } else if adds_up(row, &std::mem::replace(&mut recent, vec![Sum::default(); columns.len()])) {
            confirmed.push(row.line);
        } else {
            open.push(row.clone());
        }
    }
    Ok(confirmed
        .into_iter()
        .chain(open.iter().filter(|row| adds_up(row, &all)).map(|row| row.line))
        .sorted()
        .collect())
}
