//! The types that dbt gives a seed's columns, and the values that it loads into them.

use std::borrow::Cow;
use std::str::FromStr;

use bigdecimal::BigDecimal;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use num_traits::ToPrimitive;

use super::Table;
use crate::diagnostic::Result;

const CURRENCIES: [char; 8] = ['$', '€', '£', '¥', '¢', '₹', '₩', '₪'];

/// In the order in which they are tried. A column has the first that takes all of its cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DbtType {
    Integer,
    /// dbt fails on these.
    BigInt,
    Float,
    Date,
    Timestamp,
    IsoTimestamp,
    Boolean,
    Text,
}

impl DbtType {
    /// Reads the rest of the table.
    pub fn infer(table: &mut Table) -> Result<Vec<Self>> {
        use DbtType::*;
        let mut possible = vec![
            vec![Integer, BigInt, Float, Date, Timestamp, IsoTimestamp, Boolean, Text];
            table.header.len()
        ];
        while let Some(record) = table.next_record()? {
            for (column, types) in possible.iter_mut().enumerate() {
                if let Some(cell) = record.cell(column).filter(|cell| !is_null(cell)) {
                    types.retain(|kind| kind.value(cell).is_some());
                }
            }
        }
        Ok(possible.into_iter().map(|types| types[0]).collect())
    }

    pub fn sql(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::BigInt => "bigint",
            Self::Float => "double precision",
            Self::Date => "date",
            Self::Timestamp | Self::IsoTimestamp => "timestamp",
            Self::Boolean => "boolean",
            Self::Text => "text",
        }
    }

    /// The cell as PostgreSQL reads it. `None` is NULL, or a cell of another type.
    pub fn value(self, cell: &str) -> Option<Cow<'_, str>> {
        let trimmed = Some(cell.trim()).filter(|cell| !is_null(cell))?;
        let whole = || number(trimmed).filter(BigDecimal::is_integer);
        Some(match self {
            Self::Integer => whole()?.to_i32()?.to_string().into(),
            Self::BigInt => whole()?.to_i64()?.to_string().into(),
            Self::Float => number(trimmed)?.to_string().into(),
            Self::Date => {
                Date::strptime("%Y-%m-%d", trimmed).ok().filter(|_| has_year(trimmed))?.to_string().into()
            }
            Self::Timestamp => DateTime::strptime("%Y-%m-%d %H:%M:%S", trimmed).ok()?.to_string().into(),
            Self::IsoTimestamp if !trimmed.contains('T') => return None,
            Self::IsoTimestamp => match trimmed.parse::<Timestamp>() {
                Ok(moment) => moment.to_string().into(),
                Err(_) => trimmed.parse::<DateTime>().ok()?.to_string().into(),
            },
            Self::Boolean => {
                ["true", "false"].into_iter().find(|word| trimmed.eq_ignore_ascii_case(word))?.into()
            }
            Self::Text => cell.into(),
        })
    }
}

fn is_null(cell: &str) -> bool {
    cell.trim().is_empty() || cell.trim().eq_ignore_ascii_case("null")
}

fn has_year(date: &str) -> bool {
    date.find('-') == Some(4)
}

/// dbt reads `007`, `1,200`, `$5` and `5%` as numbers.
fn number(cell: &str) -> Option<BigDecimal> {
    let cell = cell.trim_matches('%');
    let (sign, size) = cell.strip_prefix('-').map_or(("", cell), |size| ("-", size));
    let number =
        BigDecimal::from_str(&format!("{sign}{}", size.trim_matches(CURRENCIES).replace(',', ""))).ok()?;
    // Beyond this, no float holds it.
    (number.fractional_digit_count().abs() < 400).then_some(number)
}
