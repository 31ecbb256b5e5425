//! Number formats in Python's style, such as `${value:,.0f}`, applied to exact decimals.

use std::str::FromStr;
use std::sync::LazyLock;

use bigdecimal::{BigDecimal, RoundingMode, Signed};
use itertools::Itertools;
use regex::Regex;

use crate::diagnostic::{Diagnostic, Result, problem};

static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([^{}]*)\{(?:value|0)?(?::(\+)?(,)?(?:\.([0-9]{1,2}))?([fd%])?)?\}([^{}]*)$")
        .expect("a valid pattern")
});

#[derive(Clone, Debug, PartialEq)]
pub struct NumberFormat {
    pub prefix: String,
    pub suffix: String,
    pub plus: bool,
    pub thousands: bool,
    /// `None` shows as many as the value has.
    pub places: Option<u8>,
    pub percent: bool,
}

impl FromStr for NumberFormat {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let python = match text {
            "$" | "€" | "£" | "¥" => &format!("{text}{{value:,.0f}}"),
            "%" => "{value:.1%}",
            "int" => "{value:,.0f}",
            _ => text,
        };
        let parts = FORMAT.captures(python).ok_or_else(|| {
            problem!("`{text}` is not a number format")
                .help("write one like `${value:,.0f}`, `{value:+,.2f} kg` or `{value:.1%}`, or just `$`, `%` or `int`")
        })?;
        let kind = parts.get(5).map(|kind| kind.as_str());
        let places = parts.get(4).and_then(|places| places.as_str().parse().ok());
        Ok(Self {
            prefix: parts[1].to_owned(),
            suffix: parts[6].to_owned(),
            plus: parts.get(2).is_some(),
            thousands: parts.get(3).is_some(),
            places: places.or(kind.map(|kind| if kind == "d" { 0 } else { 6 })),
            percent: kind == Some("%"),
        })
    }
}

impl NumberFormat {
    /// Thousands separated, with this many places.
    pub fn plain(places: u8) -> Self {
        let (prefix, suffix) = Default::default();
        Self { prefix, suffix, plus: false, thousands: true, places: Some(places), percent: false }
    }

    /// Halves round away from zero, as in a spreadsheet. The sign leads: `-$5`.
    pub fn show(&self, value: &BigDecimal) -> String {
        let value = if self.percent { value * 100 } else { value.clone() };
        let value = match self.places {
            Some(places) => value.with_scale_round(places.into(), RoundingMode::HalfUp),
            None => value.normalized(),
        };
        let digits = value.abs().to_plain_string();
        let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
        let mut groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
        let whole = groups.join(if self.thousands { "," } else { "" });
        let sign = match (value.is_negative(), self.plus && value.is_positive()) {
            (true, _) => "-",
            (_, true) => "+",
            _ => "",
        };
        let percent = if self.percent { "%" } else { "" };
        format!("{sign}{}{whole}{fraction}{percent}{}", self.prefix, self.suffix)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn formats_read_as_in_python() {
        for (format, value, shown) in [
            ("${value:,.0f}", "1234567.5", "$1,234,568"),
            ("$", "-1234.4", "-$1,234"),
            ("{value:.1%}", "0.12345", "12.3%"),
            ("{value:+.1%}", "0.5", "+50.0%"),
            ("{value:,.1f}%", "-0.01", "0.0%"),
            ("{value} kg", "1200.50", "1200.5 kg"),
            ("{value:,d}", "1000", "1,000"),
        ] {
            assert_eq!(format.parse::<NumberFormat>().unwrap().show(&value.parse().unwrap()), shown);
        }
        assert!("{price:.2f}".parse::<NumberFormat>().is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_refused_or_frames_a_number(text in r"\PC{0,2}(\{(value)?:?[+,.0-9fd%é]{0,4}\})?\PC{0,2}") {
            match text.parse::<NumberFormat>() {
                Ok(format) => {
                    let shown = format.show(&1234.into());
                    prop_assert!(shown.contains(&format.prefix) && shown.ends_with(&format.suffix));
                }
                Err(mistake) => prop_assert!(mistake.message().ends_with("is not a number format")),
            }
        }

        #[test]
        fn a_number_shown_with_enough_places_reads_back(
            digits: i64, scale in -3..6_i64, flags in r"\+?,?", places in 6..99_u8, kind in "[f%]"
        ) {
            let value = BigDecimal::new(digits.into(), scale);
            let shown = format!("€{{value:{flags}.{places}{kind}}}").parse::<NumberFormat>().unwrap().show(&value);
            let read: BigDecimal = shown.replace(['€', ',', '%'], "").parse().unwrap();
            prop_assert_eq!(read, if kind == "%" { value * 100 } else { value });
        }
    }
}
