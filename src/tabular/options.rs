//! The settings that decide how a file is read, where the file itself leaves it open.

use std::str::FromStr;

use clap::{Args, ValueEnum};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::column_name;
use crate::diagnostic::{Diagnostic, Result, problem};

#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Reading the file", about = None, long_about = None)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// What stands between cells: one character, or `tab`
    #[arg(long, value_name = "CHARACTER")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// Such as `utf-8`, `windows-1250` or `shift_jis`
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// How many lines stand above the header
    #[arg(long, value_name = "N")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_rows: Option<u64>,
    /// What to do with a row that adds up others
    #[arg(long, value_enum)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub totals_row: Option<TotalsRow>,
    /// What stands before the decimals
    #[arg(long, value_enum)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_mark: Option<Mark>,
    /// `DMY`, `MDY`, or `excel` for serial numbers. In YAML, it may also be given for each column
    #[arg(long, value_name = "ORDER")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_format: Option<DateFormats>,
}

impl Options {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn date_format(&self, column: &str) -> Option<DateFormat> {
        match self.date_format.as_ref()? {
            DateFormats::All(format) => Some(*format),
            DateFormats::Each(formats) => {
                formats.iter().find(|(name, _)| column_name(name) == column).map(|(_, format)| *format)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum TotalsRow {
    Drop,
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    #[serde(alias = ".")]
    #[value(alias = ".")]
    Point,
    #[serde(alias = ",")]
    #[value(alias = ",")]
    Comma,
}

impl Mark {
    pub const BOTH: [Self; 2] = [Self::Point, Self::Comma];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write `DMY`, `MDY` or `excel`, or one of them for each column")]
pub enum DateFormats {
    All(DateFormat),
    Each(IndexMap<String, DateFormat>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum DateFormat {
    #[serde(rename = "DMY")]
    DayFirst,
    #[serde(rename = "MDY")]
    MonthFirst,
    /// Days since 1900, as a spreadsheet counts them.
    #[serde(rename = "excel")]
    Serial,
}

/// Only the order matters, so `DD/MM/YYYY` and `%d.%m.%Y` will do too.
impl TryFrom<String> for DateFormat {
    type Error = Diagnostic;

    fn try_from(text: String) -> Result<Self> {
        let lower = text.to_lowercase();
        match (lower.find('d'), lower.find('m'), lower.find('y')) {
            _ if lower == "excel" => Ok(Self::Serial),
            (Some(day), Some(month), Some(year)) if day < month && month < year => Ok(Self::DayFirst),
            (Some(day), Some(month), Some(year)) if month < day && day < year => Ok(Self::MonthFirst),
            _ => Err(problem!("no date format `{text}`")
                .help("write `DMY`, `MDY` or `excel`; a date that begins with its year needs none")),
        }
    }
}

impl FromStr for DateFormats {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        text.to_owned().try_into().map(Self::All)
    }
}
