//! The type of a column, from all of its values.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

use super::Table;
use crate::diagnostic::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ColumnType {
    /// No value has been seen.
    Unknown,
    Integer,
    BigInt,
    Numeric,
    Boolean,
    Date,
    Timestamp,
    TimestampTz,
    Text,
}

impl ColumnType {
    pub fn sql(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::BigInt => "bigint",
            Self::Numeric => "numeric",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampTz => "timestamptz",
            Self::Unknown | Self::Text => "text",
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::BigInt | Self::Numeric)
    }

    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampTz)
    }

    /// Whether a cell of a column of any type but text says "no value".
    pub fn is_missing(cell: &str) -> bool {
        matches!(cell.trim(), "" | "NA" | "N/A" | "n/a" | "#N/A" | "NULL" | "null")
    }

    pub fn of(cell: &str) -> Self {
        let cell = cell.trim();
        if Self::is_missing(cell) {
            Self::Unknown
        } else if let Some(number) = number_type(cell) {
            number
        } else if cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false") {
            Self::Boolean
        } else if cell.len() < 10 || cell.as_bytes()[4] != b'-' {
            Self::Text
        } else if cell.len() == 10 && cell.parse::<Date>().is_ok() {
            Self::Date
        } else if cell.parse::<Timestamp>().is_ok() {
            Self::TimestampTz
        } else if cell.parse::<DateTime>().is_ok() {
            Self::Timestamp
        } else {
            Self::Text
        }
    }

    /// The narrowest type that holds both.
    fn widen(self, other: Self) -> Self {
        let (narrow, wide) = (self.min(other), self.max(other));
        let fits = narrow == wide || narrow == Self::Unknown || wide.is_number() || narrow.has_date();
        if fits { wide } else { Self::Text }
    }
}

fn number_type(cell: &str) -> Option<ColumnType> {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let size = cell.strip_prefix('-').unwrap_or(cell);
    let (mantissa, exponent) = size.split_once(['e', 'E']).unwrap_or((size, "+0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    // `007` and `12E4` are codes, and must come back as they were typed.
    let is_code =
        whole.len() > 1 && whole.starts_with('0') || fraction.is_empty() && !exponent.starts_with(['+', '-']);
    if is_code || whole.len() + fraction.len() == 0 || !digits(whole) || !digits(fraction) {
        return None;
    }
    exponent.parse::<i16>().ok()?;
    Some(match cell.parse::<i64>() {
        Ok(value) if i32::try_from(value).is_ok() => ColumnType::Integer,
        Ok(_) => ColumnType::BigInt,
        Err(_) => ColumnType::Numeric,
    })
}

/// Reads the rest of the table.
pub fn infer_types(table: &mut Table) -> Result<Vec<ColumnType>> {
    let mut types = vec![ColumnType::Unknown; table.header.len()];
    while let Some(record) = table.next_record()? {
        for (column, known) in types.iter_mut().enumerate().filter(|(_, known)| **known != ColumnType::Text) {
            *known = known.widen(ColumnType::of(record.cell(column).unwrap_or("")));
        }
    }
    Ok(types)
}

pub fn parse_flag(cell: &str) -> Option<bool> {
    match cell.trim().to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}
