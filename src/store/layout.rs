//! The series of a cube: which leaves each one sums, and under which id its values are stored.
//!
//! When every product has one category, the sets (product) and (product, category) hold the same
//! numbers under different addresses. Such sets form one *group*, which is computed and stored once.

use foldhash::HashMap;
use itertools::Itertools;

use super::Snapshot;
use crate::diagnostic::wording::{count, number};
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::metrics::address::{SEPARATOR, encode, label, sentinel};
use crate::metrics::{CubeList, GroupingSet};

/// Their addresses alone take gigabytes.
const MAX_SERIES: u64 = 20_000_000;

/// A sparse series has rows on days near its facts too, since windows and comparisons reach there.
const ROWS_NEAR_A_FACT: u64 = 30;

pub struct Layout {
    pub groups: Vec<Group>,
}

pub struct Group {
    /// Each set with the id of its first series. Blocks are stored under the ids of the first set.
    pub sets: Vec<(GroupingSet, u32)>,
    /// Where each series starts in `leaves`, and where the last ends.
    starts: Vec<u32>,
    leaves: Vec<u32>,
    /// About how many rows one key has in one of the sets.
    pub rows_per_key: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub series: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl Group {
    /// `series_of` numbers each leaf's series, from 0.
    fn new(series_of: &[u32], snapshot: &Snapshot) -> Self {
        let leaves =
            (0..series_of.len() as u32).sorted_by_key(|&leaf| series_of[leaf as usize]).collect_vec();
        let series = leaves.chunk_by(|&a, &b| series_of[a as usize] == series_of[b as usize]);
        let (mut starts, mut rows_per_key) = (vec![0], 0);
        for leaves in series {
            starts.push(starts[starts.len() - 1] + leaves.len() as u32);
            let first_day =
                leaves.iter().map(|&leaf| snapshot.days[snapshot.rows(leaf).start]).min().unwrap_or(0);
            let facts: u64 = leaves.iter().map(|&leaf| snapshot.rows(leaf).len() as u64).sum();
            rows_per_key +=
                (snapshot.range.len() as u64 - u64::from(first_day)).min(facts * ROWS_NEAR_A_FACT);
        }
        Self { sets: Vec::new(), starts, leaves, rows_per_key }
    }

    /// The grand total alone, whether or not it is published.
    pub fn total(snapshot: &Snapshot) -> Self {
        Self::new(&vec![0; snapshot.leaf_count()], snapshot)
    }

    pub fn series_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn leaves(&self, series: usize) -> &[u32] {
        &self.leaves[self.starts[series] as usize..self.starts[series + 1] as usize]
    }

    pub fn block(&self, series: usize) -> u32 {
        self.sets[0].1 + series as u32
    }

    pub fn estimate(&self, keys: usize, stored_keys: usize) -> Estimate {
        let sets = self.sets.len() as u64;
        Estimate {
            series: self.series_count() as u64 * sets,
            rows: self.rows_per_key * keys as u64 * sets,
            // Eight for the value, and one for its share of a block's header and index entry.
            bytes: self.rows_per_key * stored_keys as u64 * 9,
        }
    }
}

impl Layout {
    /// Stops as soon as a stage with this many keys would have more than `max_rows`.
    pub fn new(snapshot: &Snapshot, list: &CubeList, keys: usize, max_rows: u64) -> Result<Self> {
        let (mut groups, mut known) = (Vec::<Group>::new(), HashMap::default());
        let (mut series, mut rows) = (0, 0);
        for set in list.sets().map_err(|refusal| blame_costliest(refusal, snapshot, list))? {
            let index = *known.entry(partition(snapshot, set)).or_insert_with_key(|series_of| {
                groups.push(Group::new(series_of, snapshot));
                groups.len() - 1
            });
            let group = &mut groups[index];
            group.sets.push((set, series as u32));
            series += group.series_count() as u64;
            rows += group.rows_per_key * keys as u64;
            if series > MAX_SERIES {
                return Err(too_large(format!("{} series", number(MAX_SERIES)), "", snapshot, list));
            }
            if rows > max_rows {
                return Err(too_large(
                    count(max_rows, "row"),
                    ", or raise `max_rows` in cube.yml",
                    snapshot,
                    list,
                ));
            }
        }
        Ok(Self { groups })
    }

    pub fn estimate(&self, keys: usize, stored_keys: usize) -> Estimate {
        self.groups.iter().map(|group| group.estimate(keys, stored_keys)).fold(Estimate::default(), |a, b| {
            Estimate { series: a.series + b.series, rows: a.rows + b.rows, bytes: a.bytes + b.bytes }
        })
    }

    pub fn series(&self) -> impl Iterator<Item = Series<'_>> {
        self.groups.iter().flat_map(|group| {
            let in_set = move |&(set, first): &(GroupingSet, u32)| {
                (0..group.series_count()).map(move |index| Series {
                    id: first + index as u32,
                    set,
                    group,
                    index,
                })
            };
            group.sets.iter().flat_map(in_set)
        })
    }
}

#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub id: u32,
    pub set: GroupingSet,
    pub group: &'a Group,
    /// Its position in the group.
    pub index: usize,
}

impl Series<'_> {
    /// `None` where the slot is rolled up.
    pub fn members(self, snapshot: &Snapshot) -> impl Iterator<Item = Option<&Option<String>>> {
        let (leaf, set) = (self.group.leaves(self.index)[0], self.set);
        (0..snapshot.members.len()).map(move |slot| set.keeps(slot).then(|| snapshot.member(leaf, slot)))
    }

    pub fn address(self, snapshot: &Snapshot, dimensions: &[String]) -> String {
        let mut slots = self
            .members(snapshot)
            .zip(dimensions)
            .map(|(member, name)| member.map_or_else(|| sentinel(name), encode));
        slots.join(SEPARATOR)
    }

    pub fn label(self, snapshot: &Snapshot) -> String {
        self.members(snapshot).flatten().map(label).join(SEPARATOR)
    }
}

/// Each leaf's series, numbered in order of first appearance, so that equal partitions are equal lists.
fn partition(snapshot: &Snapshot, set: GroupingSet) -> Vec<u32> {
    let mut series_of = vec![0; snapshot.leaf_count()];
    for slot in set.kept(snapshot.members.len()) {
        let mut numbers = HashMap::default();
        for (series, &member) in series_of.iter_mut().zip(&snapshot.leaves[slot]) {
            let next = numbers.len() as u32;
            *series = *numbers.entry((*series, member)).or_insert(next);
        }
    }
    series_of
}

fn too_large(limit: String, or_else: &str, snapshot: &Snapshot, list: &CubeList) -> Diagnostic {
    let remedy = if list.slots.is_empty() {
        "shorten its range with `start`"
    } else {
        "set its `include_in_cube` to false, filter it or give it a `parent`"
    };
    let refusal = problem!("the cube would have more than {limit}").help(format!("{remedy}{or_else}"));
    blame_costliest(refusal, snapshot, list)
}

fn blame_costliest(refusal: Diagnostic, snapshot: &Snapshot, list: &CubeList) -> Diagnostic {
    let Some((dimension, members)) =
        list.slots.iter().zip(&snapshot.members).max_by_key(|(_, members)| members.len())
    else {
        return refusal;
    };
    refusal.at(&dimension.place).note(format!(
        "`{}` costs most, with {}",
        dimension.name,
        count(members.len(), "member")
    ))
}
