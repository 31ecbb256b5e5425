//! The quarters that are being worked on, by leaf.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::{Leaves, PartRows, PartValues, Quarter};

pub struct Stretch {
    leaves: Arc<Leaves>,
    quarters: Vec<Option<Arc<Quarter>>>,
    /// Where each leaf's entries start in `places`, and where the last ends.
    starts: Vec<u32>,
    /// A quarter, and the leaf's position among that quarter's.
    places: Vec<(u32, u32)>,
    /// For each part that counts ids: how many there are, and each quarter's as numbers from 0.
    pub ids: Vec<(usize, Vec<Vec<u32>>)>,
}

/// One leaf's rows in one quarter.
pub struct Run<'a> {
    pub quarter: usize,
    pub stream: u32,
    facts: &'a Quarter,
    rows: Range<usize>,
}

impl<'a> Run<'a> {
    pub fn days(&self) -> &'a [u8] {
        &self.facts.days[self.rows.clone()]
    }

    /// A part's values and where those of these days are, if the leaf is in its stream.
    pub fn of_part(&self, part: usize) -> Option<(&'a PartValues, Range<usize>)> {
        let PartRows { stream, first_row, values } = &self.facts.parts[part];
        (*stream == self.stream).then(|| (values, self.rows.start - first_row..self.rows.end - first_row))
    }

    pub(super) fn new(quarter: usize, facts: &'a Quarter, position: usize, leaves: &Leaves) -> Self {
        Self {
            quarter,
            stream: leaves.streams[facts.leaves[position] as usize],
            facts,
            rows: facts.rows(position),
        }
    }
}

impl Stretch {
    pub fn new(quarters: Vec<Option<Arc<Quarter>>>, leaves: &Arc<Leaves>) -> Self {
        let loaded =
            || quarters.iter().zip(0..).filter_map(|(facts, quarter)| Some((facts.as_ref()?, quarter)));
        let mut starts = vec![0; leaves.len() + 1];
        loaded().flat_map(|(facts, _)| &facts.leaves).for_each(|&leaf| starts[leaf as usize + 1] += 1);
        (0..leaves.len()).for_each(|leaf| starts[leaf + 1] += starts[leaf]);
        let (mut next, mut places) = (starts.clone(), vec![(0, 0); starts[leaves.len()] as usize]);
        for (facts, quarter) in loaded() {
            for (&leaf, position) in facts.leaves.iter().zip(0..) {
                places[next[leaf as usize] as usize] = (quarter, position);
                next[leaf as usize] += 1;
            }
        }
        let numbered = |part: usize| {
            let mut numbers = HashMap::default();
            let mut number = |id| {
                let next = numbers.len() as u32;
                *numbers.entry(id).or_insert(next)
            };
            let own =
                quarters.iter().map(|facts| match facts.as_ref().map(|facts| &facts.parts[part].values) {
                    Some(PartValues::Ids { ids, .. }) => ids.iter().copied().map(&mut number).collect(),
                    _ => Vec::new(),
                });
            let own = own.collect_vec();
            (numbers.len(), own)
        };
        let parts = loaded().next().map_or(0, |(facts, _)| facts.parts.len());
        let ids = (0..parts).map(numbered).collect();
        Self { leaves: leaves.clone(), quarters, starts, places, ids }
    }

    pub fn runs<'a>(&'a self, leaves: &'a [u32]) -> impl Iterator<Item = Run<'a>> {
        let own = |&leaf: &u32| {
            &self.places[self.starts[leaf as usize] as usize..self.starts[leaf as usize + 1] as usize]
        };
        leaves.iter().flat_map(own).map(|&(quarter, position)| {
            let facts = self.quarters[quarter as usize].as_ref().expect("a place is in a decoded quarter");
            Run::new(quarter as usize, facts, position as usize, &self.leaves)
        })
    }
}
