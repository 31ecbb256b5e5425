//! Gathers the rows of a facts query, in any order and whether or not they are grouped.

use std::sync::Arc;

use bytes::BufMut;
use foldhash::HashMap;
use itertools::Itertools;
use jiff::civil::Date;
use rayon::prelude::*;

use super::Snapshot;
use super::leaves::{Leaves, Seen, parse};
use crate::calendar::{DateRange, add_days};
use crate::db::binary::{EPOCH, Fields};
use crate::db::numeric;
use crate::diagnostic::Result;
use crate::diagnostic::wording::number;
use crate::metrics::Rule;
use crate::project::Cube;
use crate::store::memory::{Piece, Spool};
use crate::store::periods::quarter_of;
use crate::store::{Digest, Memory, Periods};

/// How many bytes of a quarter's rows are put away at once.
const PIECE_BYTES: usize = 32 << 10;

/// What a leaf takes besides its members, here and while its series are numbered.
const LEAF_BYTES: u64 = 160;

/// Trailing zeros are dropped down to this many places. A column that came from a division has twenty.
pub const KEPT_PLACES: u32 = 2;

/// Each connection that reads facts has its own.
pub struct Collector {
    cube: Arc<Cube>,
    memory: Memory,
    spool: Arc<Spool>,
    /// By the bytes of their stream and members.
    leaves: HashMap<Box<[u8]>, u32>,
    seen: Vec<Seen>,
    leaf_bytes: u64,
    /// For each stream, the position in `heaps` of each date that it has.
    dates: Vec<HashMap<i32, usize>>,
    heaps: Vec<Heap>,
    scales: Vec<u32>,
    /// The first part that is NaN or infinite somewhere.
    pub not_finite: Option<usize>,
    /// It has failed, for want of memory for its leaves.
    pub is_full: bool,
}

/// A quarter's rows as they came. Each is a leaf, a date in days since [`EPOCH`], and the fields of the parts.
#[derive(Default)]
pub(super) struct Heap {
    quarter: i32,
    pub pieces: Vec<Piece>,
    pub rest: Vec<u8>,
    pub rows: u64,
    pub digest: Digest,
}

impl Collector {
    pub fn new(cube: &Arc<Cube>, memory: &Memory) -> Self {
        Self::with(cube, memory, memory.spool().into())
    }

    /// For another share of the same facts.
    pub fn sibling(&self) -> Self {
        Self::with(&self.cube, &self.memory, self.spool.clone())
    }

    fn with(cube: &Arc<Cube>, memory: &Memory, spool: Arc<Spool>) -> Self {
        let (leaves, seen, leaf_bytes, heaps, not_finite, is_full) = Default::default();
        let (dates, scales) = (vec![HashMap::default(); cube.streams.len()], vec![0; cube.parts.len()]);
        let (cube, memory) = (cube.clone(), memory.clone());
        Self { cube, memory, spool, leaves, seen, leaf_bytes, dates, heaps, scales, not_finite, is_full }
    }

    /// Takes a row that begins with a date of the years 1 to 9999.
    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let mut fields = Fields(row);
        let (date, key) = (fields.int4().expect("a row has a date"), fields.0);
        let stream = fields.int4().expect("a row has a stream") as usize;
        self.cube.list.slots.iter().for_each(|_| _ = fields.bytes());
        let (leaf, parts) = (self.leaf(&key[..key.len() - fields.0.len()], date)?, fields.0);

        for (position, (stored, scale)) in self.cube.parts.iter().zip(&mut self.scales).enumerate() {
            match fields.bytes().filter(|_| stored.part.rule != Rule::Distinct).map(numeric::places) {
                Some(Some((declared, needed))) => *scale = needed.max(declared.min(KEPT_PLACES)).max(*scale),
                Some(None) => _ = self.not_finite.get_or_insert(position),
                None => {}
            }
        }
        let heap = *self.dates[stream].entry(date).or_insert_with(|| {
            let quarter = quarter_of(add_days(EPOCH, date));
            self.heaps.iter().position(|heap| heap.quarter == quarter).unwrap_or_else(|| {
                self.heaps.push(Heap { quarter, ..Heap::default() });
                self.heaps.len() - 1
            })
        });
        let heap = &mut self.heaps[heap];
        heap.rest.put_u32(leaf);
        heap.rest.put_i32(date);
        heap.rest.extend_from_slice(&parts[..parts.len() - fields.0.len()]);
        heap.rows += 1;
        heap.digest += Digest::of_bytes(row);
        if heap.rest.len() >= PIECE_BYTES {
            heap.pieces.push(self.spool.put(&heap.rest)?);
            heap.rest.clear();
        }
        Ok(())
    }

    #[inline]
    fn leaf(&mut self, key: &[u8], date: i32) -> Result<u32> {
        let seen = Seen { first: date, rows: 1 };
        if let Some(&leaf) = self.leaves.get(key) {
            self.seen[leaf as usize] = self.seen[leaf as usize].and(seen);
            return Ok(leaf);
        }
        self.leaf_bytes += key.len() as u64 + LEAF_BYTES;
        // No quarter is decoded yet, so the collectors, each of which holds the spool, share the memory for working.
        self.is_full = self.leaf_bytes > self.memory.for_working() / Arc::strong_count(&self.spool) as u64;
        if self.is_full {
            let what = format!("over {} combinations of members", number(self.seen.len() as u64));
            return Err(self.memory.too_little(&what, None));
        }
        self.leaves.insert(key.into(), self.seen.len() as u32);
        self.seen.push(seen);
        Ok(self.seen.len() as u32 - 1)
    }

    /// The dates on which a stream has rows, in no order.
    pub fn dates(&self, stream: usize) -> impl Iterator<Item = Date> {
        self.dates[stream].keys().map(|&date| add_days(EPOCH, date))
    }
}

impl Snapshot {
    /// From at least one collector, and its siblings.
    pub fn new(collectors: Vec<Collector>, range: DateRange) -> Self {
        let all = collectors.iter().enumerate().flat_map(|(position, collector)| {
            collector.leaves.iter().map(move |(key, &leaf)| (&**key, position, leaf as usize))
        });
        let mut all = all.collect_vec();
        all.par_sort_unstable_by(|a, b| {
            let ((a, a_members), (b, b_members)) = (parse(a.0), parse(b.0));
            a.cmp(&b).then_with(|| a_members.cmp(b_members))
        });
        let mut renumbered = collectors.iter().map(|collector| vec![0; collector.seen.len()]).collect_vec();
        let (mut keys, mut seen) = (Vec::new(), Vec::new());
        for same in all.chunk_by(|a, b| a.0 == b.0) {
            same.iter().for_each(|&(_, collector, leaf)| renumbered[collector][leaf] = keys.len() as u32);
            keys.push(same[0].0);
            seen.extend(
                same.iter().map(|&(_, collector, leaf)| collectors[collector].seen[leaf]).reduce(Seen::and),
            );
        }
        let Collector { cube, memory, spool, .. } = &collectors[0];
        let (leaves, memory, spool) = (Leaves::new(&keys, seen, cube).into(), memory.clone(), spool.clone());
        let scale =
            |part: usize| collectors.iter().map(|collector| collector.scales[part]).max().unwrap_or(0);
        let (scales, quarters) = ((0..cube.parts.len()).map(scale).collect(), Periods::quarters(range));

        let mut heaps = quarters.iter().map(|_| Vec::new()).collect_vec();
        for (position, collector) in collectors.into_iter().enumerate() {
            for heap in collector.heaps {
                heaps[(heap.quarter - quarter_of(range.first)) as usize].push((position, heap));
            }
        }
        Self {
            range,
            quarters,
            leaves,
            scales,
            memory,
            spool,
            heaps,
            renumbered,
            decoded: Default::default(),
        }
    }
}
