//! A report's file as it is written.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Summary, Variance};
use crate::diagnostic::yaml::{self, Spanned};
use crate::diagnostic::{Result, SourceFile, problem};
use crate::metrics::address::{Member, from_label};
use crate::project::config::OneOrMany;

pub type Text = Spanned<String>;

/// A report.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    /// By default, the file's name.
    pub report_title: Option<String>,
    pub query: Query,
    /// How many days, or periods, have a column. By default 4.
    pub date_columns: Option<Spanned<u32>>,
    /// How far back `trend`, `std` and line charts reach. By default 12.
    pub trend_weeks: Option<Spanned<u32>>,
    /// Columns after the days.
    #[serde(default)]
    pub summary_columns: Vec<Spanned<Summary>>,
    #[serde(default)]
    pub report_style: StyleSpec,
    /// A table that gets a row for each page.
    pub output_table: Option<Text>,
    /// The report's folder in the catalog.
    pub output_parent_laui: Option<String>,
    /// The blocks, in order.
    pub metric_template: Spanned<Vec<BlockSpec>>,
    /// For editors.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wrapped {
    data: Payload,
    /// For editors.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
}

impl Payload {
    /// Of both forms that [`Self::parse`] reads.
    pub fn file_schema(generator: &mut SchemaGenerator) -> Schema {
        let (bare, wrapped) = (generator.subschema_for::<Self>(), generator.subschema_for::<Wrapped>());
        json_schema!({ "if": { "required": ["data"] }, "then": wrapped, "else": bare })
    }

    /// Reads a payload that is bare, or inside `data`.
    pub fn parse(file: &Arc<SourceFile>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outline {
            data: Option<IgnoredAny>,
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

/// What the report reads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// A cube stage, or a plain table in the long shape.
    pub table: Text,
}

/// Colours and fonts, as in CSS.
#[derive(Default, Deserialize, JsonSchema)]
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

/// The rows, or the chart, of one key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BlockSpec {
    /// The block's title. By default, the registry's name.
    pub display_name: Option<String>,
    /// Whether to show the title.
    pub show_display_name: Option<bool>,
    /// An address by position, with `*` for each member.
    pub dim_key_grouping: Option<Text>,
    /// The member that the address is narrowed to.
    pub dim_value: Option<Text>,
    /// The dimensions to split by.
    #[serde(default)]
    pub by: Vec<Text>,
    /// The members to keep, for each dimension.
    #[serde(default, rename = "where")]
    pub pinned: IndexMap<String, Spanned<Members>>,
    /// Follow the cube list when it changes.
    #[serde(default)]
    pub fit: bool,
    /// The key to show.
    pub metric_key: Text,
    /// Of a plain table: whether its values can be added up.
    pub additive: Option<Spanned<bool>>,
    /// Python's style: `${value:,.0f}`. By default, the registry's.
    pub cell_format: Option<Text>,
    /// Comparisons under each row.
    #[serde(default)]
    pub variance_rows: Vec<Spanned<Variance>>,
    /// By label, or largest first.
    pub sort_order: Option<SortOrder>,
    /// The most rows to show.
    pub limit: Option<Spanned<u32>>,
    /// Whether an "Other" row holds what `limit` leaves out.
    pub show_other: Option<bool>,
    /// Shown in place of table rows.
    pub chart: Option<Chart>,
    /// Shows a fall in green and a rise in red.
    #[serde(default)]
    pub lower_is_better: bool,
    /// How many steps the rows are indented.
    pub indent: Option<Spanned<u32>>,
    #[serde(default)]
    pub text_bold: bool,
    #[serde(default)]
    pub text_italic: bool,
    /// As in CSS.
    pub cell_bg_color: Option<Text>,
    /// As in CSS.
    pub cell_text_color: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Theme {
    Auto,
    Light,
    Dark,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SortOrder {
    Key,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Chart {
    Line,
    Bar,
    Card,
}

/// A value under `where`.
#[derive(JsonSchema)]
#[schemars(with = "Option<OneOrMany<Option<String>>>")]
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
