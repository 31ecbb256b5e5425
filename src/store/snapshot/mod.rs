//! The facts at the finest grain, which are all that any stage reads.
//!
//! A *leaf* is one combination of members in one stream. Every series is made of some leaves.

mod collector;
mod stored;

use std::ops::Range;

pub use collector::Collector;

use crate::calendar::DateRange;
use crate::expr::decimal::Decimals;
use crate::metrics::address::Member;

pub struct Snapshot {
    pub range: DateRange,
    /// The members of each slot, sorted.
    pub members: Vec<Vec<Member>>,
    /// For each slot, each leaf's position in `members`.
    pub leaves: Vec<Vec<u32>>,
    /// Each leaf's stream. Those of one stream are together.
    pub streams: Vec<u32>,
    /// Where each leaf's rows start in `days`, and where the last ends.
    starts: Vec<u32>,
    pub days: Vec<u32>,
    pub parts: Vec<PartRows>,
}

/// A part's values for the rows of its stream.
pub struct PartRows {
    stream: u32,
    first_row: usize,
    pub values: PartValues,
}

pub enum PartValues {
    Numbers {
        values: Decimals,
        /// Empty for a sum, where NULL is as good as 0.
        present: Vec<bool>,
    },
    Ids {
        /// Numbered from 0.
        ids: Vec<u32>,
        /// Where each row's ids start, and where the last ends.
        starts: Vec<u32>,
        count: usize,
    },
}

impl Snapshot {
    pub fn leaf_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The days on which a leaf has a row, in order.
    pub fn days_of(&self, leaf: u32) -> &[u32] {
        &self.days[self.starts[leaf as usize] as usize..self.starts[leaf as usize + 1] as usize]
    }

    /// Where a part has the values of those days, if the leaf is in its stream.
    pub fn rows(&self, part: &PartRows, leaf: u32) -> Option<Range<usize>> {
        let start = |leaf: u32| self.starts[leaf as usize] as usize - part.first_row;
        (self.streams[leaf as usize] == part.stream).then(|| start(leaf)..start(leaf + 1))
    }

    pub fn member(&self, leaf: u32, slot: usize) -> &Member {
        &self.members[slot][self.leaves[slot][leaf as usize] as usize]
    }
}
