//! What is asked, and by whom.

use indexmap::IndexMap;
use jiff::civil::Date;

use crate::calendar::Period;
use crate::metrics::address::Member;

/// Some members of each of some dimensions.
pub type Members = IndexMap<String, Vec<Member>>;

#[derive(Clone, Debug, Default)]
pub struct Question {
    pub metrics: Vec<String>,
    pub dimensions: Vec<String>,
    pub filters: Members,
    /// By default monthly, or else the finest that the metrics allow.
    pub granularity: Option<Period>,
    /// By default, the day of the first fact.
    pub from: Option<Date>,
    /// By default, the day of the last fact up to today.
    pub to: Option<Date>,
    pub source: Source,
    /// One of the metrics, to sort by in place of period and members. `-key` puts the largest first.
    pub order_by: Option<String>,
    /// Cuts the results and the summary. Without it, an answer beyond the project's limit is refused.
    pub limit: Option<usize>,
    /// All that the asker may see. Empty if that is everything.
    pub scope: Members,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    Facts,
    /// The published stage of that name, or else the last one that can answer.
    Cube(Option<String>),
}
