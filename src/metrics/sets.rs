//! Grouping sets, and which of them a cube list allows.

use serde::{Deserialize, Serialize};

use super::CubeList;
use crate::diagnostic::{Result, problem};

/// Twelve dimensions make 4,096 grouping sets, which is also PostgreSQL's limit.
pub const MAX_DIMENSIONS: usize = 12;

/// Bit `i` is set when slot `i` is rolled up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupingSet(pub u32);

impl GroupingSet {
    pub fn rolling_up(slots: impl IntoIterator<Item = usize>) -> Self {
        Self(slots.into_iter().fold(0, |bits, slot| bits | 1_u32.unbounded_shl(slot as u32)))
    }

    pub fn total(slots: usize) -> Self {
        Self::rolling_up(0..slots)
    }

    pub fn keeps(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 0
    }

    pub fn kept(self, slots: usize) -> impl Iterator<Item = usize> + Clone {
        (0..slots).filter(move |&slot| self.keeps(slot))
    }

    pub fn level(self) -> u32 {
        self.0.count_ones()
    }

    /// Such as `product, region`.
    pub fn describe(self, dimensions: &[String]) -> String {
        let kept: Vec<_> = self.kept(dimensions.len()).map(|slot| dimensions[slot].as_str()).collect();
        if kept.is_empty() { "(total)".to_owned() } else { kept.join(", ") }
    }
}

impl CubeList {
    /// The sets that are published, coarsest first.
    pub fn sets(&self) -> Result<Vec<GroupingSet>> {
        let slots = self.slots.len();
        if slots > MAX_DIMENSIONS {
            return Err(problem!("{slots} dimensions are in the cube, and the limit is {MAX_DIMENSIONS}")
                .at(&self.slots[MAX_DIMENSIONS].place)
                .help("set `include_in_cube` to false for some: each one doubles the grouping sets"));
        }
        let mut sets: Vec<_> =
            (0..1 << slots).map(GroupingSet).filter(|&set| self.check(set).is_ok()).collect();
        sets.sort_by_key(|set| (set.kept(slots).count(), set.kept(slots).collect::<Vec<_>>()));
        Ok(sets)
    }

    /// One level up: without the last dimension that can be rolled up, or else the grand total.
    pub fn parent(&self, set: GroupingSet) -> GroupingSet {
        let coarser = set.kept(self.slots.len()).map(|slot| GroupingSet(set.0 | 1 << slot));
        coarser
            .filter(|&coarser| self.check(coarser).is_ok())
            .last()
            .unwrap_or(GroupingSet::total(self.slots.len()))
    }

    /// Fails with the reason if the set is not published.
    pub fn check(&self, set: GroupingSet) -> Result<()> {
        for (slot, dimension) in self.slots.iter().enumerate().take(MAX_DIMENSIONS) {
            let name = &dimension.name;
            if dimension.is_required && !set.keeps(slot) {
                return Err(problem!("the cube never rolls up `{name}`")
                    .help(format!("keep `{name}` here, or unset its `is_required` in {}", self.file)));
            }
            if let Some(parent) = dimension.parent.filter(|&parent| set.keeps(slot) && !set.keeps(parent)) {
                let parent = &self.slots[parent].name;
                return Err(problem!("the cube holds `{name}` only together with its parent `{parent}`")
                    .help(format!(
                        "keep `{parent}` here too, or clear the `parent` of `{name}` in {}",
                        self.file
                    )));
            }
        }
        Ok(())
    }
}
