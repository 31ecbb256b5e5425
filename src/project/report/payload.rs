//! A report's file as it is written.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Summary, Variance};
use crate::diagnostic::yaml::{self, Spanned};
use crate::diagnostic::{Result, SourceFile, problem};
use crate::metrics::address::{Member, from_label};

pub type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    pub report_title: Option<String>,
    pub query: Query,
    pub date_columns: Option<Spanned<u32>>,
    pub trend_weeks: Option<Spanned<u32>>,
    #[serde(default)]
    pub summary_columns: Vec<Spanned<Summary>>,
    #[serde(default)]
    pub report_style: StyleSpec,
    pub output_table: Option<Text>,
    pub output_parent_laui: Option<String>,
    pub metric_template: Spanned<Vec<BlockSpec>>,
}

impl Payload {
    /// Reads a payload that is bare, or inside `data`.
    pub fn parse(file: &Arc<SourceFile>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outline {
            data: Option<IgnoredAny>,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Wrapped {
            data: Payload,
        }
        match yaml::parse(file)? {
            Some(Outline { data: Some(_) }) => Ok(yaml::parse::<Wrapped>(file)?.data),
            Some(Outline { data: None }) => yaml::parse(file),
            None => Err(problem!("this report is empty")
                .at(&file.whole())
                .help("give it a `query` with a `table`, and a `metric_template`")),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    pub table: Text,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StyleSpec {
    pub header_bg_color: Option<Text>,
    pub header_text_color: Option<Text>,
    pub row_bg_color_even: Option<Text>,
    pub row_bg_color_odd: Option<Text>,
    pub row_hover_color: Option<Text>,
    pub border_color: Option<Text>,
    pub font_family: Option<Text>,
    pub theme: Option<Theme>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlockSpec {
    pub display_name: Option<String>,
    pub show_display_name: Option<bool>,
    pub dim_key_grouping: Option<Text>,
    pub dim_value: Option<Text>,
    #[serde(default)]
    pub by: Vec<Text>,
    #[serde(default, rename = "where")]
    pub pinned: IndexMap<String, Spanned<Members>>,
    #[serde(default)]
    pub fit: bool,
    pub metric_key: Text,
    pub additive: Option<Spanned<bool>>,
    pub cell_format: Option<Text>,
    #[serde(default)]
    pub variance_rows: Vec<Spanned<Variance>>,
    pub sort_order: Option<SortOrder>,
    pub limit: Option<Spanned<u32>>,
    pub show_other: Option<bool>,
    pub chart: Option<Chart>,
    #[serde(default)]
    pub lower_is_better: bool,
    pub indent: Option<Spanned<u32>>,
    #[serde(default)]
    pub text_bold: bool,
    #[serde(default)]
    pub text_italic: bool,
    pub cell_bg_color: Option<Text>,
    pub cell_text_color: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Theme {
    Auto,
    Light,
    Dark,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SortOrder {
    Key,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Chart {
    Line,
    Bar,
    Card,
}

/// A value under `where`.
pub enum Members {
    Listed(Vec<Member>),
    /// YAML took it for a number or a flag, but a member is the text as written: `007`, `NO`.
    AsWritten,
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(MembersVisitor)
    }
}

struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member or a list of members")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Members, A::Error> {
        let mut members = Vec::new();
        while let Some(label) = list.next_element::<Option<String>>()? {
            members.push(label.and_then(|label| from_label(&label)));
        }
        Ok(Members::Listed(members))
    }

    fn visit_str<E>(self, label: &str) -> Result<Members, E> {
        Ok(Members::Listed(vec![from_label(label)]))
    }

    fn visit_unit<E>(self) -> Result<Members, E> {
        Ok(Members::Listed(vec![None]))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Members, E> {
        Ok(Members::AsWritten)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Members, E> {
        Ok(Members::AsWritten)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Members, E> {
        Ok(Members::AsWritten)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Members, E> {
        Ok(Members::AsWritten)
    }
}
