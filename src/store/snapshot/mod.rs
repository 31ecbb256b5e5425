//! The facts at the finest grain, which are all that any stage reads.
//!
//! A *leaf* is one combination of members in one stream. Every series is made of some leaves.
//! Rows wait by quarter, in memory or on disk, and only the quarters that are being worked on are decoded.

mod collector;
mod leaves;
mod quarter;
mod stored;
mod stretch;

use std::sync::{Arc, Mutex};

pub use collector::{Collector, KEPT_PLACES};
use itertools::Itertools;
pub use leaves::Leaves;
pub use quarter::{PartRows, PartValues, Quarter};
use rayon::prelude::*;
pub use stretch::{Run, Stretch};

use self::collector::Heap;
use super::memory::Spool;
use super::{Memory, Periods};
use crate::calendar::DateRange;
use crate::diagnostic::Result;
use crate::project::Cube;

pub struct Snapshot {
    pub range: DateRange,
    pub quarters: Periods,
    pub leaves: Arc<Leaves>,
    /// For each part, the places that all its values have.
    pub scales: Vec<u32>,
    pub memory: Memory,
    spool: Arc<Spool>,
    /// For each quarter, what each collector gathered, with the position of that collector.
    heaps: Vec<Vec<(usize, Heap)>>,
    /// For each collector, the leaf that each of its own numbers stands for.
    renumbered: Vec<Vec<u32>>,
    /// Those that the last stretch left, since the next stage is likely to need them.
    decoded: Mutex<Vec<Option<Arc<Quarter>>>>,
}

impl Snapshot {
    fn rows(&self, quarter: usize) -> u64 {
        self.heaps[quarter].iter().map(|(_, heap)| heap.rows).sum()
    }

    /// The most that working on a quarter takes, if the work needs `extra` bytes for each row.
    fn bytes(&self, quarter: usize, extra: u64) -> u64 {
        let row = 8 + 17 * self.scales.len() as u64;
        // It stands twice in memory while it is sorted.
        self.rows(quarter) * (row + row.max(extra))
    }

    /// Splits work into batches whose quarters fit in memory. `needs` has the quarters of a piece of it.
    pub fn batches<'a>(
        &self,
        work: &[usize],
        needs: impl Fn(usize) -> &'a [usize],
        extra: u64,
    ) -> Result<Vec<Vec<usize>>> {
        let (room, mut batches) = (self.memory.for_working(), Vec::<Vec<usize>>::new());
        let bytes =
            |quarters: &[usize]| quarters.iter().map(|&quarter| self.bytes(quarter, extra)).sum::<u64>();
        if let Some(most) = work.iter().map(|&piece| bytes(needs(piece))).max().filter(|&most| most > room) {
            return Err(self.memory.too_little("the facts that one period is worked out from", Some(most)));
        }
        let mut loaded = Vec::new();
        for &piece in work {
            loaded = loaded.into_iter().merge(needs(piece).iter().copied()).dedup().collect();
            match batches.last_mut() {
                Some(batch) if bytes(&loaded) <= room => batch.push(piece),
                _ => {
                    batches.push(vec![piece]);
                    loaded = needs(piece).to_vec();
                }
            }
        }
        Ok(batches)
    }

    /// Decodes these quarters, of which a batch has no more than fit. `extra` is as for [`Self::batches`].
    pub fn decode(&self, wanted: &[usize], cube: &Cube, extra: u64) -> Result<Vec<Option<Arc<Quarter>>>> {
        let mut all = std::mem::take(&mut *self.decoded.lock().expect("no holder panics"));
        all.resize(self.quarters.len(), None);
        let is_wanted = |quarter: usize| wanted.binary_search(&quarter).is_ok();
        let held = (0..all.len()).filter(|&quarter| all[quarter].is_some() || is_wanted(quarter));
        if held.map(|quarter| self.bytes(quarter, extra)).sum::<u64>() > self.memory.for_working() {
            (0..all.len()).filter(|&quarter| !is_wanted(quarter)).for_each(|quarter| all[quarter] = None);
        }
        let missing =
            all.par_iter_mut().enumerate().filter(|(quarter, slot)| slot.is_none() && is_wanted(*quarter));
        missing.try_for_each(|(quarter, slot)| {
            Quarter::new(self, quarter, cube).map(|new| *slot = Some(new.into()))
        })?;
        self.decoded.lock().expect("no holder panics").clone_from(&all);
        Ok(all.into_iter().enumerate().map(|(quarter, slot)| slot.filter(|_| is_wanted(quarter))).collect())
    }
}
