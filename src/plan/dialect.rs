//! All that differs between the SQL of PostgreSQL and that of Trino. The templates are written for both.
//!
//! Trino's decimals have 38 digits and a fixed scale. An exact value keeps its own scale there, and a quotient or
//! a root gets 18 places. What does not fit fails the query: nothing wraps or is cut in silence.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::db::{literal, standard_literal};
use crate::expr::{Precision, SETTLED_SCALE};

/// Added to a dividend, this makes PostgreSQL work the quotient out to forty places.
const FORTY_PLACES: &str = "0e-40";

const TRINO_PLACES: u32 = 18;
/// Those that count when a quotient is compared, ranked or rounded.
const TRINO_SETTLED_PLACES: u32 = 14;
/// Beyond these, the square of a value would leave too few digits before the point.
const TRINO_SQUARED_PLACES: u32 = 6;

#[derive(Clone, Default)]
pub enum Dialect {
    #[default]
    Postgres,
    Trino(Arc<Typed>),
}

/// How Trino turns a fact into a day, a member or a number depends on its type.
#[derive(Default)]
pub struct Typed {
    /// By the SQL of each of one table's terms.
    pub types: HashMap<String, String>,
    pub timezone: String,
}

/// Reading facts.
impl Dialect {
    /// `decimal` for `decimal(15, 2)`. Empty in PostgreSQL, where it makes no difference.
    fn kind(&self, term: &str) -> &str {
        let Self::Trino(typed) = self else { return "" };
        match typed.types.get(term) {
            Some(found) if found.ends_with("with time zone") => "zoned",
            found => found.and_then(|found| found.split('(').next()).unwrap_or_default(),
        }
    }

    pub fn is_trino(&self) -> bool {
        matches!(self, Self::Trino(_))
    }

    pub fn literal(&self, text: &str) -> String {
        if self.is_trino() { standard_literal(text) } else { literal(text) }
    }

    /// Trino would take a moment's date in the zone that it was stored with.
    pub fn day(&self, term: &str) -> String {
        match self {
            Self::Postgres => format!("{term}::date"),
            Self::Trino(typed) if self.kind(term) == "zoned" => {
                format!("cast(at_timezone({term}, {}) as date)", self.literal(&typed.timezone))
            }
            Self::Trino(_) => format!("cast({term} as date)"),
        }
    }

    /// True also for the days that are NULL or infinite.
    pub fn is_not_beyond(&self, day: &str, beyond: &str) -> String {
        match self {
            Self::Postgres => format!("({day} {beyond} and isfinite({day})) is not true"),
            Self::Trino(_) => format!("(not {day} {beyond} or {day} is null)"),
        }
    }

    /// Whether [`Self::text`] spells the term as PostgreSQL would.
    pub fn can_be_member(&self, term: &str) -> bool {
        !matches!(
            self.kind(term),
            "double" | "real" | "zoned" | "time" | "varbinary" | "array" | "map" | "row" | "json"
        )
    }

    pub fn text(&self, term: &str) -> String {
        match (self, self.kind(term)) {
            (Self::Postgres, _) => format!("{term}::text collate \"C\""),
            (_, "char") => format!("rtrim(cast({term} as varchar), ' ')"),
            (_, "timestamp") => {
                format!(r"regexp_replace(cast({term} as varchar), '(\.\d*[1-9])0*$|\.0*$', '$1')")
            }
            (_, "varbinary") => format!("to_hex({term})"),
            _ => format!("cast({term} as varchar)"),
        }
    }

    /// As PostgreSQL does, it takes a float to the digits that its type is sure of.
    pub fn number(&self, term: &str) -> String {
        let digits = match (self, self.kind(term)) {
            (Self::Postgres, _) => return format!("{term}::numeric"),
            (_, "decimal") => return term.to_owned(),
            (_, "tinyint" | "smallint" | "integer" | "bigint") => {
                return self.numeric(term, Precision::Exact(0));
            }
            (_, "double") => 14,
            (_, "real") => 5,
            _ => return self.numeric(term, Precision::Rounded),
        };
        self.numeric(
            &format!("case when {term} is not null then format('%.{digits}e', {term}) end"),
            Precision::Rounded,
        )
    }

    /// `None` if it never is NaN or infinite.
    pub fn is_not_finite(&self, term: &str) -> Option<String> {
        match (self, self.kind(term)) {
            (Self::Postgres, _) => Some(format!("{term}::numeric in ('NaN', 'Infinity', '-Infinity')")),
            (_, "double" | "real") => Some(format!("not is_finite({term})")),
            _ => None,
        }
    }
}

/// Evaluating a stage.
impl Dialect {
    /// What the templates call `sql`. `series` is a key that needs no sorting of all the rows on one node.
    pub fn words(&self, members: usize) -> Value {
        let members = (1..=members).map(|slot| format!(", m{slot}")).join("");
        match self {
            Self::Postgres => json!({
                "text": "text", "whole": "numeric", "bit_and": "int4and", "everywhere": ", 'g'", "materialized": "materialized ",
                "series": format!("dense_rank() over (order by grouping_set{members})"),
            }),
            Self::Trino(_) => json!({
                "text": "varchar", "whole": "decimal(38, 0)", "bit_and": "bitwise_and", "everywhere": "", "materialized": "",
                "series": format!("json_format(cast(array[cast(grouping_set as varchar){members}] as json))"),
            }),
        }
    }

    pub fn numeric(&self, term: &str, precision: Precision) -> String {
        match (self, precision) {
            (Self::Postgres, _) => format!("{term}::numeric"),
            (_, Precision::Exact(scale)) => format!("cast({term} as decimal(38, {scale}))"),
            (_, Precision::Rounded) => format!("cast({term} as decimal(38, {TRINO_PLACES}))"),
        }
    }

    pub fn constant(&self, digits: &str) -> String {
        if self.is_trino() { format!("decimal '{digits}'") } else { format!("{digits}::numeric") }
    }

    pub fn settled(&self, term: &str) -> String {
        format!("round({term}, {})", if self.is_trino() { TRINO_SETTLED_PLACES } else { SETTLED_SCALE })
    }

    /// Halves go away from zero, unless it `truncates`.
    pub fn rounded(&self, term: &str, places: i32, truncates: bool) -> String {
        let name =
            [["round", "trunc"], ["round", "truncate"]][usize::from(self.is_trino())][usize::from(truncates)];
        let call = format!("{name}({term}, {places})");
        if self.is_trino() { self.numeric(&call, Precision::Exact(places.max(0) as u32)) } else { call }
    }

    /// Whether [`Self::product`] names each factor more than once.
    pub fn splits_product(&self, factors: [Precision; 2]) -> bool {
        self.is_trino() && factors.contains(&Precision::Rounded) && !factors.contains(&Precision::Exact(0))
    }

    /// Twice 18 places would leave two digits before the point, so whole parts and fractions are multiplied apart.
    pub fn product(&self, terms @ [a, b]: [&str; 2], factors: [Precision; 2]) -> String {
        if !self.splits_product(factors) {
            return format!("({a} * {b})");
        }
        let [a, b] = terms.map(|term| self.numeric(term, Precision::Rounded));
        let fractions =
            self.numeric(&format!("({a} - truncate({a})) * ({b} - truncate({b}))"), Precision::Rounded);
        format!("(truncate({a}) * {b} + ({a} - truncate({a})) * truncate({b}) + {fractions})")
    }

    pub fn quotient(&self, dividend: &str, divisor: &str) -> String {
        match self {
            Self::Postgres => format!("(({dividend} + {FORTY_PLACES}) / {divisor})"),
            Self::Trino(_) => format!("({} / {divisor})", self.numeric(dividend, Precision::Rounded)),
        }
    }

    /// NULL unless `is_defined`.
    pub fn root(&self, term: &str, is_defined: &str) -> String {
        match self {
            Self::Postgres => format!("sqrt(case when {is_defined} then abs({term}) + {FORTY_PLACES} end)"),
            Self::Trino(_) => self.numeric(
                &format!("sqrt(case when {is_defined} then abs(cast({term} as double)) end)"),
                Precision::Rounded,
            ),
        }
    }

    /// Trino's own is in floating point, which loses a small deviation among large values.
    pub fn variance(&self, of: &str, precision: Precision, over: &str) -> String {
        let count = format!("count({of}) {over}");
        let of_several = match (self, precision) {
            (Self::Postgres, _) => format!("var_samp({of} + 0e-20) {over}"),
            (_, Precision::Exact(..=TRINO_SQUARED_PLACES)) => format!(
                "cast({count} * sum({of} * {of}) {over} - sum({of}) {over} * sum({of}) {over} as double) / ({count} * ({count} - 1))"
            ),
            _ => format!("var_samp(cast({of} as double)) {over}"),
        };
        format!("case {count} when 1 then 0 else {of_several} end")
    }

    /// Of those that are not NULL.
    pub fn extreme(&self, is_greatest: bool, terms: &str) -> String {
        let [own, of_array] = if is_greatest { ["greatest", "array_max"] } else { ["least", "array_min"] };
        if self.is_trino() {
            format!("{of_array}(filter(array[{terms}], x -> x is not null))")
        } else {
            format!("{own}({terms})")
        }
    }

    pub fn days_after(&self, date: &str, days: u32) -> String {
        if self.is_trino() { format!("date_add('day', {days}, {date})") } else { format!("{date} + {days}") }
    }

    /// A query of Trino's that is true if its arithmetic keeps the scales that all this counts on.
    pub fn trino_check() -> String {
        let [fine, coarse] = [TRINO_PLACES, 2].map(|scale| format!("cast(1 as decimal(38, {scale}))"));
        let kept = ["+", "/"].map(|sign| format!("typeof({fine} {sign} {coarse}) = typeof({fine})"));
        format!("select {} and typeof({fine} * {coarse}) like '%,{})'", kept.join(" and "), TRINO_PLACES + 2)
    }
}
