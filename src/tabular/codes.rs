//! Spellings that mean something in a code, and would be lost in a number.

use std::collections::HashMap;

use super::guess::{Witness, note};

/// No list of codes is longer, and the spellings are held in memory.
const MAX_CODES: usize = 20_000;
/// A float tells all values of this length apart.
const MAX_CODE_BYTES: usize = 15;

/// What a column's numbers have shown so far.
#[derive(Default)]
pub struct Spellings {
    /// Some cell has what no code has, such as a minus, a unit or thousands.
    is_amount: bool,
    /// No dialling code is 0 or has decimals.
    has_zero_or_decimals: bool,
    plus: Option<Witness>,
    /// For the bits of each value with decimals, how many it was first written with.
    places: HashMap<u64, usize>,
    /// The first that was written in another way before, and that way.
    twins: Option<(Witness, String)>,
}

impl Spellings {
    /// The cell is a number. One of only digits, above 0, may be left out.
    #[inline]
    pub fn observe(&mut self, cell: &str, line: u64) {
        if self.is_amount {
            return;
        }
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_zero = cell.bytes().all(|byte| b"+0.".contains(&byte));
        match cell.split_once('.') {
            _ if is_zero => self.has_zero_or_decimals = true,
            None if is_digits(cell) => {}
            None if cell.strip_prefix('+').is_some_and(|rest| rest.split(' ').all(is_digits)) => {
                note(&mut self.plus, line, cell);
            }
            Some((whole, decimals))
                if is_digits(whole)
                    && is_digits(decimals)
                    && cell.len() <= MAX_CODE_BYTES
                    && self.places.len() <= MAX_CODES =>
            {
                self.has_zero_or_decimals = true;
                let value: f64 = cell.parse().expect("it is plain");
                let places = *self.places.entry(value.to_bits()).or_insert(decimals.len());
                if places != decimals.len() && self.twins.is_none() {
                    self.twins = Some(((line, cell.to_owned()), format!("{value:.places$}")));
                }
            }
            _ => *self = Self { is_amount: true, ..Self::default() },
        }
    }

    /// A cell that may be a code, and what it would lose.
    pub fn loss(&self) -> Option<(&Witness, String)> {
        match (&self.twins, &self.plus) {
            (Some((cell, other)), _) => Some((cell, format!("would be the same number as `{other}`"))),
            (_, Some(cell)) if !self.has_zero_or_decimals => {
                Some((cell, "would lose its plus as a number".into()))
            }
            _ => None,
        }
    }
}
