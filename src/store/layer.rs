//! A layer: the stored facts, or the keys that one stage adds, period by period.
//!
//! A *chunk* is one period's rows as one build wrote them. Later builds share it for as long as it is right.

use std::collections::BTreeSet;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Digest;
use crate::calendar::DateRange;

/// How many segments a layer may have besides that of its last period. Each one slows planning.
const MAX_SEGMENTS: usize = 3;

/// How much of a layer's tables may be rows that it no longer reads, in percent of those that it does.
const MAX_DEAD: u64 = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layer {
    /// One for each period, in order.
    pub chunks: Vec<Chunk>,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// Unique in the store.
    pub id: i32,
    /// The first and the last `date` in it.
    pub dates: DateRange,
    /// Of all that its rows were worked out from. `None` if that cannot be known.
    pub inputs: Option<Digest>,
    /// Of its rows.
    pub output: Digest,
    pub bytes: u64,
    /// Some value does not fit in an `int8`.
    pub has_wide: bool,
    /// For each key, or each part of the facts.
    pub tallies: Vec<Tally>,
}

/// Chunks that were written together, with a table for each connection that wrote them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub tables: Vec<String>,
    pub chunks: BTreeSet<i32>,
    pub bytes: u64,
}

/// What was written, so that gates need not read it back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    /// The position of the last date with a row.
    pub last: usize,
    /// The least and the greatest of the grouping sets' sums, where those were taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sums: Option<[BigDecimal; 2]>,
}

impl Layer {
    pub fn tables(&self) -> impl Iterator<Item = &String> {
        self.segments.iter().flat_map(|segment| &segment.tables)
    }

    pub fn has_wide(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.has_wide)
    }

    /// The ids of the chunks that have any of these days.
    pub fn chunks_within(&self, days: DateRange) -> Vec<i32> {
        self.chunks.iter().filter(|chunk| chunk.dates.overlaps(days)).map(|chunk| chunk.id).collect()
    }

    /// Equal, if the key or part adds up the same in every grouping set.
    pub fn sums(&self, position: usize) -> [BigDecimal; 2] {
        let sums = || self.chunks.iter().filter_map(|chunk| chunk.tallies[position].sums.as_ref());
        [0, 1].map(|bound| sums().map(|sums| &sums[bound]).sum())
    }

    /// The chunks to write again, right though they are, so that their segments can be dropped.
    pub(super) fn to_compact(&self) -> BTreeSet<i32> {
        let last = self.chunks.last().map(|chunk| chunk.id);
        let live = |segment: &Segment| {
            self.chunks
                .iter()
                .filter(|chunk| segment.chunks.contains(&chunk.id))
                .map(|chunk| chunk.bytes)
                .sum()
        };
        let older = self.segments.iter().filter(|segment| segment.chunks.last() != last.as_ref());
        let mut kept: Vec<(&Segment, u64)> = older.map(|segment| (segment, live(segment))).collect();
        let mut retired = Vec::new();

        let dead = |(segment, live): &(&Segment, u64)| segment.bytes - live;
        let allowed = self.chunks.iter().map(|chunk| chunk.bytes).sum::<u64>() * MAX_DEAD / 100;
        kept.sort_by_key(dead);
        while kept.iter().map(dead).sum::<u64>() > allowed {
            retired.extend(kept.pop());
        }
        // What is retired becomes one more segment.
        if kept.len() + retired.len().min(1) > MAX_SEGMENTS {
            kept.sort_by_key(|&(_, live)| std::cmp::Reverse(live));
            retired.extend(kept.drain(1..));
        }
        retired.into_iter().flat_map(|(segment, _)| &segment.chunks).copied().collect()
    }
}

/// Neighbouring periods as one range each. `is_taken` goes by position.
pub fn joined(chunks: &[Chunk], is_taken: impl Fn(usize) -> bool) -> Vec<DateRange> {
    let runs = chunks.iter().enumerate().chunk_by(|&(period, _)| is_taken(period));
    let taken = runs.into_iter().filter(|(is_taken, _)| *is_taken);
    taken.filter_map(|(_, run)| run.map(|(_, chunk)| chunk.dates).reduce(DateRange::spanning)).collect()
}
