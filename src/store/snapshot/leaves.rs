//! The combinations of members that the facts have.

use itertools::Itertools;
use jiff::civil::Date;

use crate::calendar::add_days;
use crate::db::binary::{EPOCH, Fields};
use crate::metrics::GroupingSet;
use crate::metrics::address::{Member, SEPARATOR, encode, label, sentinel};
use crate::project::Cube;

/// Sorted by stream and members, so that the same facts give the same leaves whatever order they came in.
pub struct Leaves {
    pub slots: Vec<Slot>,
    pub streams: Vec<u32>,
    pub seen: Vec<Seen>,
    /// For each stream, the slots that its table lacks.
    pub lacks: Vec<GroupingSet>,
}

pub struct Slot {
    /// Sorted.
    pub members: Vec<Member>,
    /// Each leaf's position in `members`.
    pub of_leaves: Vec<u32>,
    /// The members as they stand in addresses.
    encoded: Vec<String>,
    sentinel: String,
}

#[derive(Clone, Copy)]
pub struct Seen {
    /// In days since [`EPOCH`].
    pub(super) first: i32,
    pub rows: u64,
}

impl Seen {
    pub fn first(self) -> Date {
        add_days(EPOCH, self.first)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), rows: self.rows + other.rows }
    }
}

/// The stream and the members, from the fields that a leaf came in.
pub(super) fn parse(key: &[u8]) -> (u32, impl Iterator<Item = Option<&[u8]>>) {
    let mut fields = Fields(key);
    let stream = fields.int4().expect("a leaf has a stream") as u32;
    (stream, std::iter::from_fn(move || (!fields.0.is_empty()).then(|| fields.bytes())))
}

impl Leaves {
    /// `keys` are sorted, and have no repeats.
    pub(super) fn new(keys: &[&[u8]], seen: Vec<Seen>, cube: &Cube) -> Self {
        let slot = |(slot, name): (usize, String)| {
            // A leaf that lacks the slot is in no set that keeps it.
            let own = keys.iter().map(|key| parse(key)).map(|(stream, mut members)| {
                let table = &cube.tables[cube.streams[stream as usize].table];
                members.nth(slot).filter(|_| table.members[slot].is_some())
            });
            let distinct = own.clone().flatten().unique().sorted_unstable().collect_vec();
            let position = |member| distinct.binary_search(&member).unwrap_or(0) as u32;
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            let members = distinct.iter().map(|member| member.map(text)).collect_vec();
            Slot {
                of_leaves: own.map(|member| member.map_or(0, position)).collect(),
                encoded: members.iter().map(encode).collect(),
                members,
                sentinel: sentinel(&name),
            }
        };
        let slots = cube.list.names().into_iter().enumerate().map(slot).collect();
        let lacks = cube.streams.iter().map(|stream| cube.tables[stream.table].lacks()).collect();
        Self { slots, streams: keys.iter().map(|key| parse(key).0).collect(), seen, lacks }
    }

    pub fn len(&self) -> usize {
        self.streams.len()
    }

    /// `None` where the set rolls the slot up, or no table has it.
    pub fn members(&self, leaf: u32, set: GroupingSet) -> impl Iterator<Item = Option<&Member>> {
        self.slots.iter().enumerate().map(move |(position, slot)| {
            slot.members.get(slot.of_leaves[leaf as usize] as usize).filter(|_| set.keeps(position))
        })
    }

    /// That of the series of this set which the leaf is in.
    pub fn address(&self, leaf: u32, set: GroupingSet) -> String {
        let mut address = String::with_capacity(64);
        for (position, slot) in self.slots.iter().enumerate() {
            address += if position > 0 { SEPARATOR } else { "" };
            let member = || &slot.encoded[slot.of_leaves[leaf as usize] as usize];
            address += if set.keeps(position) { member() } else { &slot.sentinel };
        }
        address
    }

    pub fn label(&self, leaf: u32, set: GroupingSet) -> String {
        self.members(leaf, set).flatten().map(label).join(SEPARATOR)
    }
}
