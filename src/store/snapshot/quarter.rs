//! A quarter's facts, decoded: one row for each leaf and day.

use std::ops::Range;

use bytes::{Buf, Bytes};
use itertools::Itertools;

use super::Snapshot;
use crate::calendar::days_between;
use crate::db::binary::{EPOCH, Fields};
use crate::db::numeric;
use crate::diagnostic::Result;
use crate::expr::decimal::{Combine, Decimal, Decimals};
use crate::project::Cube;
use crate::store::Digest;

pub struct Quarter {
    /// Those with facts in it, in order.
    pub leaves: Vec<u32>,
    /// Where each one's rows start in `days`, and where the last ends.
    starts: Vec<u32>,
    /// Counted from the quarter's first day in the range.
    pub days: Vec<u8>,
    pub parts: Vec<PartRows>,
}

/// A part's values for the rows of its stream, which are together.
pub struct PartRows {
    pub stream: u32,
    pub first_row: usize,
    pub values: PartValues,
}

pub enum PartValues {
    Numbers {
        values: Decimals,
        /// Empty for a sum, where NULL is as good as 0.
        present: Vec<bool>,
    },
    Ids {
        /// A digest stands for each, and is the same in every quarter and build.
        ids: Vec<Digest>,
        /// Where each row's ids start, and where the last ends.
        starts: Vec<u32>,
    },
}

/// One part of a stream's rows, as they came.
enum Gathered {
    Numbers(Combine, Decimals, Vec<bool>),
    Ids(Vec<Option<Digest>>),
}

impl Quarter {
    pub(super) fn new(snapshot: &Snapshot, quarter: usize, cube: &Cube) -> Result<Self> {
        let (mut streams, parts) = gather(snapshot, quarter, cube)?;
        streams.iter_mut().for_each(|rows| rows.sort_unstable());
        let (mut leaves, mut starts, mut days, mut first_rows) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut mergings = Vec::new();
        for rows in streams {
            first_rows.push(days.len());
            let mut runs = Vec::new();
            for same_day in rows.chunk_by(|a, b| a >> 32 == b >> 32) {
                let leaf = (same_day[0] >> 40) as u32;
                if leaves.last() != Some(&leaf) {
                    leaves.push(leaf);
                    starts.push(days.len() as u32);
                }
                days.push((same_day[0] >> 32) as u8);
                runs.push(same_day.len() as u32);
            }
            mergings.push(Merging { order: rows.into_iter().map(|row| row as u32).collect(), runs });
        }
        starts.push(days.len() as u32);
        let parts = parts.into_iter().zip(&cube.parts).map(|(gathered, stored)| PartRows {
            stream: stored.stream as u32,
            first_row: first_rows[stored.stream],
            values: mergings[stored.stream].apply(gathered),
        });
        Ok(Self { leaves, starts, days, parts: parts.collect() })
    }

    /// Those of the leaf at this position in `leaves`.
    pub fn rows(&self, position: usize) -> Range<usize> {
        self.starts[position] as usize..self.starts[position + 1] as usize
    }
}

/// Gives each stream's rows, as a leaf above bit 40, a day above bit 32 and a position; and each part's values.
fn gather(snapshot: &Snapshot, quarter: usize, cube: &Cube) -> Result<(Vec<Vec<u128>>, Vec<Gathered>)> {
    let empty = cube.parts.iter().zip(&snapshot.scales).map(|(stored, &scale)| {
        let Some(combine) = stored.part.rule.combine() else { return Gathered::Ids(Vec::new()) };
        Gathered::Numbers(combine, Decimals::new(scale), Vec::new())
    });
    let (mut streams, mut parts) = (vec![Vec::new(); cube.streams.len()], empty.collect_vec());
    let first = days_between(EPOCH, snapshot.quarters.range(quarter).first);
    for (collector, heap) in &snapshot.heaps[quarter] {
        let pieces = heap.pieces.iter().map(|piece| snapshot.spool.get(piece));
        for piece in pieces.chain([Ok(Bytes::copy_from_slice(&heap.rest))]) {
            let piece = piece?;
            let mut fields = Fields(&piece);
            while !fields.0.is_empty() {
                let leaf = snapshot.renumbered[*collector][fields.0.get_u32() as usize];
                let (day, stream) =
                    (fields.0.get_i32() - first, snapshot.leaves.streams[leaf as usize] as usize);
                let rows = &mut streams[stream];
                rows.push(u128::from(leaf) << 40 | (day as u128) << 32 | rows.len() as u128);
                for (part, stored) in parts.iter_mut().zip(&cube.parts) {
                    match (fields.bytes(), part) {
                        _ if stored.stream != stream => {}
                        (bytes, Gathered::Ids(ids)) => ids.push(bytes.map(Digest::of_bytes)),
                        (bytes, Gathered::Numbers(combine, values, present)) => {
                            values.push(bytes.and_then(numeric::decode).unwrap_or(Decimal::ZERO));
                            present.extend((*combine != Combine::Add).then_some(bytes.is_some()));
                        }
                    }
                }
            }
        }
    }
    Ok((streams, parts))
}

/// How a stream's rows, as they came, become one for each leaf and day.
struct Merging {
    order: Vec<u32>,
    runs: Vec<u32>,
}

impl Merging {
    fn runs(&self) -> impl Iterator<Item = &[u32]> + Clone {
        self.runs.iter().scan(&self.order[..], |order, &run| order.split_off(..run as usize))
    }

    fn apply(&self, gathered: Gathered) -> PartValues {
        match gathered {
            Gathered::Numbers(combine, mut values, present) => {
                values.combine(self.runs(), combine, &present);
                let any = |run: &[u32]| run.iter().any(|&row| present[row as usize]);
                PartValues::Numbers { values, present: self.runs().take(present.len()).map(any).collect() }
            }
            Gathered::Ids(found) => {
                let (mut ids, mut starts, mut seen) = (Vec::new(), vec![0], Vec::new());
                for run in self.runs() {
                    seen.extend(run.iter().filter_map(|&row| found[row as usize]));
                    seen.sort_unstable();
                    ids.extend(seen.drain(..).dedup());
                    starts.push(ids.len() as u32);
                }
                PartValues::Ids { ids, starts }
            }
        }
    }
}
