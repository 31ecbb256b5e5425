//! The series of a cube: which leaves each one sums, and under which id its values are stored.
//!
//! When every product has one category, the sets (product) and (product, category) hold the same
//! numbers under different addresses. Such sets form one *group*, which is computed and stored once.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Digest, Leaves, Snapshot};
use crate::calendar::DateRange;
use crate::diagnostic::wording::{count, number};
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::metrics::{CubeList, GroupingSet};
use crate::project::Cube;

/// Their addresses alone take gigabytes.
const MAX_SERIES: u64 = 20_000_000;

/// A sparse series has rows on days near its facts too, since windows and comparisons reach there.
const ROWS_NEAR_A_FACT: u64 = 30;

/// Three for the value, and one for its share of a block's header and index entry.
const BYTES_PER_VALUE: u64 = 4;

/// A leaf whose table lacks a dimension that the set keeps.
const LEFT_OUT: u32 = u32::MAX;

pub struct Layout {
    /// Coarsest first.
    pub sets: Vec<GroupedSet>,
    pub leaves: Arc<Leaves>,
    /// Of the hash that makes an address an id. It is the first under which no two series have the same.
    seed: u64,
    /// Of the ids of all the series.
    pub series_digest: Digest,
}

pub struct GroupedSet {
    pub set: GroupingSet,
    pub series: u64,
    /// About how many rows one key has.
    pub rows_per_key: u64,
    /// For each kind of [`Sharing`], the set whose blocks it reads, and how many sets read those.
    holders: [(GroupingSet, u64); 3],
    /// Unless there was no room to keep it.
    partition: Option<Arc<Partition>>,
}

/// The leaves of each series of a set.
pub struct Partition {
    /// Where each series starts in `leaves`, and where the last ends.
    starts: Vec<u32>,
    leaves: Vec<u32>,
}

/// Which series have the same values of a key, and so one block between them.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    /// Those with the same facts.
    Facts,
    /// Those whose parents have the same facts too.
    Parents,
    None,
}

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub series: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl GroupedSet {
    pub fn holder(&self, sharing: Sharing) -> GroupingSet {
        self.holders[sharing as usize].0
    }

    /// Whether the blocks of such a key are stored for this set, rather than for a twin.
    pub fn stores(&self, sharing: Sharing) -> bool {
        self.holder(sharing) == self.set
    }

    pub fn readers(&self, sharing: Sharing) -> u64 {
        self.holders[sharing as usize].1
    }
}

impl Partition {
    /// `series_of` numbers each leaf's series, from 0.
    fn new(series_of: &[u32]) -> Self {
        let leaves = (0..series_of.len() as u32).filter(|&leaf| series_of[leaf as usize] != LEFT_OUT);
        let leaves = leaves.sorted_by_key(|&leaf| series_of[leaf as usize]).collect_vec();
        let sizes =
            leaves.chunk_by(|&a, &b| series_of[a as usize] == series_of[b as usize]).map(<[u32]>::len);
        let ends = sizes.scan(0, |end, size| {
            *end += size as u32;
            Some(*end)
        });
        Self { starts: std::iter::once(0).chain(ends).collect(), leaves }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn leaves(&self, series: usize) -> &[u32] {
        &self.leaves[self.starts[series] as usize..self.starts[series + 1] as usize]
    }

    /// One leaf of each series, which is enough to tell its members.
    pub fn firsts(&self) -> impl Iterator<Item = u32> {
        (0..self.len()).map(|series| self.leaves(series)[0])
    }

    fn rows_per_key(&self, leaves: &Leaves, range: DateRange, cube: &Cube) -> u64 {
        let rows = |series| {
            let seen = self.leaves(series).iter().map(|&leaf| leaves.seen[leaf as usize]);
            let days = DateRange {
                first: seen.clone().map(|seen| seen.first()).min().unwrap_or(range.last),
                ..range
            };
            let periods = (days.len() as u64).div_ceil(cube.calendar.grain.days().into());
            periods.min(seen.map(|seen| seen.rows).sum::<u64>() * ROWS_NEAR_A_FACT)
        };
        (0..self.len()).map(rows).sum()
    }
}

/// What a cube must not exceed.
pub struct Bounds {
    /// How many the largest stage on it has.
    pub keys: usize,
    pub max_rows: u64,
}

impl Layout {
    /// Stops as soon as it is out of bounds.
    pub fn new(snapshot: &Snapshot, cube: &Cube, bounds: Bounds) -> Result<Self> {
        let (leaves, range, memory) = (snapshot.leaves.clone(), snapshot.range, &snapshot.memory);
        let mut layout = Self { sets: Vec::new(), leaves, seed: 0, series_digest: Digest::default() };
        let (list, mut room) = (&cube.list, memory.eighth());
        let (mut groups, mut positions, mut twins) =
            (HashMap::default(), HashMap::default(), HashMap::default());
        let (mut series, mut rows) = (0, 0);
        for set in list.sets().map_err(|refusal| layout.blame_costliest(refusal, list))? {
            let series_of = layout.series_of(set);
            let group = *groups.entry(Digest::of(&series_of)).or_insert(layout.sets.len());
            positions.insert(set, group);
            // Coarser sets come first, so the parents' group is known.
            let twin = *twins.entry((group, positions.get(&list.parent(set)).copied())).or_insert(set);
            let grouped = match layout.sets.get(group) {
                Some(first) => {
                    let holders = [first.set, twin, set].map(|holder| (holder, 0));
                    GroupedSet { set, holders, partition: first.partition.clone(), ..*first }
                }
                None => {
                    let partition = Partition::new(&series_of);
                    room = room.saturating_sub(4 * (partition.leaves.len() + partition.len()) as u64);
                    GroupedSet {
                        set,
                        series: partition.len() as u64,
                        rows_per_key: partition.rows_per_key(&layout.leaves, range, cube),
                        holders: [(set, 0); 3],
                        partition: (room > 0).then(|| partition.into()),
                    }
                }
            };
            (series, rows) = (series + grouped.series, rows + grouped.rows_per_key * bounds.keys as u64);
            layout.sets.push(grouped);
            if series > MAX_SERIES {
                return Err(layout.too_large(format!("{} series", number(MAX_SERIES)), "", list));
            }
            if rows > bounds.max_rows {
                return Err(layout.too_large(
                    count(bounds.max_rows, "row"),
                    ", or raise `max_rows` in cube.yml",
                    list,
                ));
            }
        }
        for sharing in 0..3 {
            let readers = layout.sets.iter().counts_by(|set| set.holders[sharing].0);
            for (holder, count) in layout.sets.iter_mut().map(|set| &mut set.holders[sharing]) {
                *count = readers[holder] as u64;
            }
        }
        if 8 * series > memory.for_working() {
            let what = format!("{} series", number(series));
            return Err(memory.too_little(&what, Some(8 * series)));
        }
        Ok(layout.with_distinct_ids())
    }

    fn with_distinct_ids(mut self) -> Self {
        let mut ids = Vec::with_capacity(self.estimate(0, 0).series as usize);
        for GroupedSet { set, .. } in &self.sets {
            ids.extend(self.partition(*set).firsts().map(|leaf| self.id(&self.leaves.address(leaf, *set))));
        }
        ids.sort_unstable();
        if ids.windows(2).any(|pair| pair[0] == pair[1]) {
            return Self { seed: self.seed + 1, ..self }.with_distinct_ids();
        }
        self.series_digest = Digest::of(&ids);
        self
    }

    /// It depends on the address alone, so a series keeps its blocks as others come and go.
    pub fn id(&self, address: &str) -> i64 {
        xxh3_64_with_seed(address.as_bytes(), self.seed) as i64
    }

    /// Of all that decides under which id a series' blocks are.
    pub fn sharing_digest(&self) -> Digest {
        Digest::of((self.seed, self.sets.iter().map(|set| (set.set, set.holders)).collect_vec()))
    }

    pub fn set(&self, set: GroupingSet) -> Option<&GroupedSet> {
        self.sets.iter().find(|known| known.set == set)
    }

    /// For any set, published or not.
    pub fn partition(&self, set: GroupingSet) -> Arc<Partition> {
        let kept = self.set(set).and_then(|set| set.partition.clone());
        kept.unwrap_or_else(|| Partition::new(&self.series_of(set)).into())
    }

    pub fn estimate(&self, keys: usize, stored_keys: usize) -> Estimate {
        let rows = |set: &GroupedSet| set.rows_per_key;
        let stored: u64 = self.sets.iter().filter(|set| set.stores(Sharing::Facts)).map(rows).sum();
        Estimate {
            series: self.sets.iter().map(|set| set.series).sum(),
            rows: self.sets.iter().map(rows).sum::<u64>() * keys as u64,
            bytes: stored * stored_keys as u64 * BYTES_PER_VALUE,
        }
    }

    /// Each leaf's series, numbered in order of first appearance, so that equal partitions are equal lists.
    pub fn series_of(&self, set: GroupingSet) -> Vec<u32> {
        let is_in = |stream: &u32| self.leaves.lacks[*stream as usize].0 & !set.0 == 0;
        let mut series_of =
            self.leaves.streams.iter().map(|stream| if is_in(stream) { 0 } else { LEFT_OUT }).collect_vec();
        for slot in set.kept(self.leaves.slots.len()) {
            let mut numbers = HashMap::default();
            let leaves = series_of.iter_mut().zip(&self.leaves.slots[slot].of_leaves);
            for (series, &member) in leaves.filter(|(series, _)| **series != LEFT_OUT) {
                let next = numbers.len() as u32;
                *series = *numbers.entry((*series, member)).or_insert(next);
            }
        }
        series_of
    }

    fn too_large(&self, limit: String, or_else: &str, list: &CubeList) -> Diagnostic {
        let remedy = if list.slots.is_empty() {
            "shorten its range with `start`"
        } else {
            "set its `include_in_cube` to false, filter it or give it a `parent`"
        };
        let refusal = problem!("the cube would have more than {limit}").help(format!("{remedy}{or_else}"));
        self.blame_costliest(refusal, list)
    }

    fn blame_costliest(&self, refusal: Diagnostic, list: &CubeList) -> Diagnostic {
        let sizes = list.slots.iter().zip(self.leaves.slots.iter().map(|slot| slot.members.len()));
        let Some((dimension, members)) = sizes.max_by_key(|&(_, members)| members) else { return refusal };
        refusal.at(&dimension.place).note(format!(
            "`{}` costs most, with {}",
            dimension.name,
            count(members, "member")
        ))
    }
}
