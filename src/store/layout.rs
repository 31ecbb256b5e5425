//! The series of a cube: which leaves each one sums, and under which id its values are stored.
//!
//! When every product has one category, the sets (product) and (product, category) hold the same
//! numbers under different addresses. Such sets form one *group*, which is computed and stored once.

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::diagnostic::wording::{count, number};
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::metrics::address::{SEPARATOR, encode, label, sentinel};
use crate::metrics::{CubeList, GroupingSet};
use crate::project::Cube;

/// Their addresses alone take gigabytes.
const MAX_SERIES: u64 = 20_000_000;

/// A sparse series has rows on days near its facts too, since windows and comparisons reach there.
const ROWS_NEAR_A_FACT: u64 = 30;

/// In a partition, a leaf whose table lacks a dimension that the set keeps.
const LEFT_OUT: u32 = u32::MAX;

pub struct Layout {
    pub groups: Vec<Group>,
    /// The position of each set's group.
    positions: HashMap<GroupingSet, usize>,
}

pub struct Group {
    pub sets: Vec<SetIds>,
    /// Where each series starts in `leaves`, and where the last ends.
    starts: Vec<u32>,
    leaves: Vec<u32>,
    /// About how many rows one key has in one of the sets.
    pub rows_per_key: u64,
}

pub struct SetIds {
    pub set: GroupingSet,
    /// The id of its first series.
    first: u32,
    /// That of the group's first set whose parents are the same as this one's.
    first_with_same_parents: u32,
}

/// Which series have the same values of a key, and so one block between them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

impl SetIds {
    fn first_id(&self, group: &Group, sharing: Sharing) -> u32 {
        match sharing {
            Sharing::Facts => group.sets[0].first,
            Sharing::Parents => self.first_with_same_parents,
            Sharing::None => self.first,
        }
    }
}

impl Group {
    /// `series_of` numbers each leaf's series, from 0.
    fn new(series_of: &[u32], snapshot: &Snapshot, cube: &Cube) -> Self {
        let leaves = (0..series_of.len() as u32).filter(|&leaf| series_of[leaf as usize] != LEFT_OUT);
        let leaves = leaves.sorted_by_key(|&leaf| series_of[leaf as usize]).collect_vec();
        let (mut starts, mut rows_per_key) = (vec![0], 0);
        for leaves in leaves.chunk_by(|&a, &b| series_of[a as usize] == series_of[b as usize]) {
            starts.push(starts[starts.len() - 1] + leaves.len() as u32);
            let first_day = leaves.iter().map(|&leaf| snapshot.days_of(leaf)[0]).min().unwrap_or(0);
            let facts: u64 = leaves.iter().map(|&leaf| snapshot.days_of(leaf).len() as u64).sum();
            let periods = (snapshot.range.len() as u64 - u64::from(first_day))
                .div_ceil(cube.calendar.grain.days().into());
            rows_per_key += periods.min(facts * ROWS_NEAR_A_FACT);
        }
        Self { sets: Vec::new(), starts, leaves, rows_per_key }
    }

    /// The grand total alone, whether or not it is published.
    pub fn total(snapshot: &Snapshot, cube: &Cube) -> Self {
        Self::new(&vec![0; snapshot.leaf_count()], snapshot, cube)
    }

    pub fn series_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn leaves(&self, series: usize) -> &[u32] {
        &self.leaves[self.starts[series] as usize..self.starts[series + 1] as usize]
    }

    /// `set` is a position among the group's.
    pub fn series(&self, set: usize, index: usize) -> Series<'_> {
        Series { group: self, ids: &self.sets[set], index }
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
    pub fn new(snapshot: &Snapshot, cube: &Cube, keys: usize, max_rows: u64) -> Result<Self> {
        let (list, mut positions) = (&cube.list, HashMap::default());
        let (mut groups, mut known) = (Vec::<Group>::new(), HashMap::default());
        let (mut series, mut rows) = (0, 0);
        for set in list.sets().map_err(|refusal| blame_costliest(refusal, snapshot, list))? {
            let index = *known.entry(partition(snapshot, cube, set)).or_insert_with_key(|series_of| {
                groups.push(Group::new(series_of, snapshot, cube));
                groups.len() - 1
            });
            let group = &mut groups[index];
            positions.insert(set, index);
            // Coarser sets come first, so the parents' group is known.
            let parents = |set| positions.get(&list.parent(set));
            let twin = group.sets.iter().find(|twin| parents(twin.set) == parents(set));
            let first_with_same_parents = twin.map_or(series as u32, |twin| twin.first);
            group.sets.push(SetIds { set, first: series as u32, first_with_same_parents });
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
        Ok(Self { groups, positions })
    }

    pub fn group(&self, set: GroupingSet) -> Option<&Group> {
        self.positions.get(&set).map(|&position| &self.groups[position])
    }

    pub fn estimate(&self, keys: usize, stored_keys: usize) -> Estimate {
        self.groups.iter().map(|group| group.estimate(keys, stored_keys)).fold(Estimate::default(), |a, b| {
            Estimate { series: a.series + b.series, rows: a.rows + b.rows, bytes: a.bytes + b.bytes }
        })
    }

    pub fn series(&self) -> impl Iterator<Item = Series<'_>> {
        self.groups.iter().flat_map(|group| {
            (0..group.sets.len())
                .cartesian_product(0..group.series_count())
                .map(|(set, index)| group.series(set, index))
        })
    }
}

#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub group: &'a Group,
    pub ids: &'a SetIds,
    /// Its position in the group.
    pub index: usize,
}

impl Series<'_> {
    pub fn set(self) -> GroupingSet {
        self.ids.set
    }

    /// The id under which the blocks of such a key are stored. With no sharing, that is its own.
    pub fn id(self, sharing: Sharing) -> u32 {
        self.ids.first_id(self.group, sharing) + self.index as u32
    }

    /// Whether the blocks are stored for this series, rather than for a twin.
    pub fn stores(self, sharing: Sharing) -> bool {
        self.id(sharing) == self.id(Sharing::None)
    }

    /// How many series read its blocks.
    pub fn readers(self, sharing: Sharing) -> usize {
        self.group.sets.iter().filter(|twin| twin.first_id(self.group, sharing) == self.ids.first).count()
    }

    /// `None` where the slot is rolled up.
    pub fn members(self, snapshot: &Snapshot) -> impl Iterator<Item = Option<&Option<String>>> {
        let (leaf, set) = (self.group.leaves(self.index)[0], self.set());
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
fn partition(snapshot: &Snapshot, cube: &Cube, set: GroupingSet) -> Vec<u32> {
    let is_in = cube.streams.iter().map(|stream| cube.tables[stream.table].is_in(set)).collect_vec();
    let mut series_of = snapshot
        .streams
        .iter()
        .map(|&stream| if is_in[stream as usize] { 0 } else { LEFT_OUT })
        .collect_vec();
    for slot in set.kept(snapshot.members.len()) {
        let mut numbers = HashMap::default();
        for (series, &member) in
            series_of.iter_mut().zip(&snapshot.leaves[slot]).filter(|(series, _)| **series != LEFT_OUT)
        {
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
