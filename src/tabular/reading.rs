//! How a column's cells become values.

use std::borrow::Cow;

use super::{DateFormat, DbtType, Mark, date, number};
use crate::diagnostic::{Result, problem};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// As they are.
    Text,
    /// Of a type that only PostgreSQL knows.
    Other,
    Flag,
    /// With no mark, none of its cells needs one.
    Number {
        mark: Option<Mark>,
        is_whole: bool,
    },
    /// With no format, none of its cells needs one.
    Moment {
        format: Option<DateFormat>,
        has_zone: bool,
    },
    Dbt(DbtType),
}

/// Whether a cell of a column of any type but text says "no value".
#[inline]
pub fn is_missing(cell: &str) -> bool {
    !cell.starts_with(|c: char| c.is_ascii_digit())
        && matches!(
            cell,
            "" | "-"
                | "–"
                | "—"
                | "--"
                | "NaN"
                | "nan"
                | "NA"
                | "N/A"
                | "n/a"
                | "n.a."
                | "#N/A"
                | "#NV"
                | "NULL"
                | "null"
                | "None"
                | "\\N"
        )
}

/// TRUE and FALSE, in the languages that a spreadsheet writes them in.
pub(super) fn parse_boolean(cell: &str) -> Option<bool> {
    let is_among = |words: &str| words.split(' ').any(|word| word.eq_ignore_ascii_case(cell));
    (is_among("true wahr vrai verdadero verdadeiro vero waar").then_some(true))
        .or_else(|| is_among("false falsch faux falso onwaar").then_some(false))
}

pub fn parse_flag(cell: &str) -> Option<bool> {
    match cell.trim().to_lowercase().as_str() {
        "t" | "yes" | "y" | "1" | "1.0" | "on" | "ja" | "oui" | "sí" | "si" => Some(true),
        "f" | "no" | "n" | "0" | "0.0" | "off" | "nein" | "non" => Some(false),
        other => parse_boolean(other),
    }
}

impl Reading {
    /// The reading that a declared type asks for, before anything is known of marks and formats.
    pub fn of_type(data_type: &str) -> Self {
        let lower = data_type.to_lowercase();
        match lower.split(['(', ' ']).next().unwrap_or_default() {
            _ if lower.ends_with(']') => Self::Other,
            "text" | "varchar" | "char" | "character" | "bpchar" | "citext" => Self::Text,
            "tinyint" | "smallint" | "integer" | "int" | "bigint" | "int2" | "int4" | "int8" => {
                Self::Number { mark: None, is_whole: true }
            }
            "numeric" | "decimal" | "real" | "float" | "float4" | "float8" | "double" | "money" => {
                Self::Number { mark: None, is_whole: false }
            }
            "boolean" | "bool" => Self::Flag,
            "date" | "timestamp" | "timestamptz" => Self::Moment {
                format: None,
                has_zone: lower.starts_with("timestamptz") || lower.ends_with("with time zone"),
            },
            _ => Self::Other,
        }
    }

    /// The cell as PostgreSQL reads it. `None` is NULL.
    #[inline]
    pub fn value(self, cell: &str) -> Result<Option<Cow<'_, str>>> {
        let bare = match self {
            Self::Text => return Ok(Some(cell.into())),
            Self::Dbt(kind) => return Ok(kind.value(cell)),
            _ => cell.trim(),
        };
        let wrong = |what: &str| {
            problem!("`{cell:.80}` is not {what}")
                .help("correct it, or set the column's type under `column_types`")
        };
        let is_endless =
            || ["inf", "infinity"].contains(&bare.trim_start_matches(['+', '-']).to_lowercase().as_str());
        Ok(Some(match self {
            _ if is_missing(bare) => return Ok(None),
            Self::Flag => {
                if parse_flag(bare).ok_or_else(|| wrong("true or false"))? { "t" } else { "f" }.into()
            }
            Self::Number { mark, is_whole } => match number::parse(bare, mark.unwrap_or(Mark::Point)) {
                Some(number) if number.is_whole || !is_whole => number.plain,
                Some(number) if number.value().is_integer() => {
                    number.value().with_scale(0).to_plain_string().into()
                }
                Some(_) => return Err(wrong("a whole number")),
                None if is_endless() => bare.into(),
                None if mark == Some(Mark::Comma) => {
                    return Err(
                        wrong("a number with a decimal comma").note("`decimal_mark` says which it has")
                    );
                }
                None => return Err(wrong("a number")),
            },
            Self::Moment { format, has_zone } => {
                let serial = || {
                    Mark::BOTH
                        .into_iter()
                        .find_map(|mark| date::from_serial(number::parse(bare, mark)?.plain.parse().ok()?))
                };
                let moment = date::parse(bare).or_else(|| date::parse_declared(bare));
                let Some(moment) = moment.or_else(|| serial().filter(|_| format == Some(DateFormat::Serial)))
                else {
                    return match serial() {
                        _ if is_endless() => Ok(Some(bare.into())),
                        Some(_) => Err(wrong("a date")
                            .help("if it is a spreadsheet's count of days, set `date_format: excel`")),
                        None => Err(wrong("a date")),
                    };
                };
                let day = match (format, moment.dates) {
                    (Some(DateFormat::DayFirst), [day, _]) => day.ok_or_else(|| {
                        wrong("a date with the day first").help("correct it, or `date_format`")
                    })?,
                    (Some(DateFormat::MonthFirst), [_, day]) => day.ok_or_else(|| {
                        wrong("a date with the month first").help("correct it, or `date_format`")
                    })?,
                    (_, [Some(day), other]) if other == Some(day) => day,
                    _ => {
                        return Err(wrong("a date that begins with its year")
                            .help("set `date_format` to `DMY` or `MDY`"));
                    }
                };
                match moment.time {
                    // PostgreSQL would drop the zone.
                    Some(_) if !has_zone && !moment.zone.is_empty() => {
                        return Err(
                            wrong("a time without a zone").help("give the column the type `timestamptz`")
                        );
                    }
                    Some(time) => format!("{day} {time}{}", moment.zone).into(),
                    None if bare.len() == 10 && bare.as_bytes()[4] == b'-' && bare.as_bytes()[7] == b'-' => {
                        bare.into()
                    }
                    None => day.to_string().into(),
                }
            }
            _ => bare.into(),
        }))
    }
}
