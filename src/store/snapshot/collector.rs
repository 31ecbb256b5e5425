//! Gathers the rows of a facts query, in any order and whether or not they are grouped.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;

use super::{PartRows, PartValues, Snapshot};
use crate::calendar::{DateRange, days_between};
use crate::db::binary::{EPOCH, Fields};
use crate::db::numeric;
use crate::diagnostic::{Result, problem};
use crate::expr::decimal::{Combine, Decimal, Decimals};
use crate::metrics::Rule;
use crate::project::Cube;

const NO_ID: u32 = u32::MAX;

pub struct Collector<'a> {
    cube: &'a Cube,
    /// By the bytes of their stream and members.
    leaves: Numbering,
    /// For each stream, the leaf and the date of each row, in days since [`EPOCH`].
    rows: Vec<Vec<(u32, i32)>>,
    row_count: u32,
    parts: Vec<Gathered>,
    /// The first part that is NaN or infinite somewhere.
    pub not_finite: Option<usize>,
}

enum Gathered {
    Numbers(Combine, Decimals, Vec<bool>),
    Ids(Numbering, Vec<u32>),
}

#[derive(Default)]
struct Numbering(HashMap<Box<[u8]>, u32>);

impl Numbering {
    #[inline]
    fn of(&mut self, bytes: &[u8]) -> u32 {
        self.0.get(bytes).copied().unwrap_or_else(|| {
            let number = self.0.len() as u32;
            self.0.insert(bytes.into(), number);
            number
        })
    }
}

impl<'a> Collector<'a> {
    /// Each part gets at least the scale that `scale` gives for its position.
    pub fn new(cube: &'a Cube, scale: impl Fn(usize) -> u32) -> Self {
        let parts = cube.parts.iter().enumerate().map(|(position, stored)| {
            let combine = match stored.part.rule {
                Rule::Distinct => return Gathered::Ids(Numbering::default(), Vec::new()),
                Rule::Min => Combine::Least,
                Rule::Max => Combine::Greatest,
                _ => Combine::Add,
            };
            Gathered::Numbers(combine, Decimals::new(scale(position)), Vec::new())
        });
        let rows = vec![Vec::new(); cube.streams.len()];
        Self {
            cube,
            leaves: Numbering::default(),
            rows,
            row_count: 0,
            parts: parts.collect(),
            not_finite: None,
        }
    }

    /// Takes a row whose date has been read.
    pub fn push(&mut self, date: i32, mut fields: Fields) -> Result<()> {
        let rest = fields.0;
        let stream = fields.int4().expect("a row has a stream") as usize;
        self.cube.list.slots.iter().for_each(|_| _ = fields.bytes());
        self.rows[stream].push((self.leaves.of(&rest[..rest.len() - fields.0.len()]), date));
        self.row_count = self
            .row_count
            .checked_add(1)
            .ok_or_else(|| problem!("the facts have over 4 billion combinations of day and members"))?;
        for (position, (part, stored)) in self.parts.iter_mut().zip(&self.cube.parts).enumerate() {
            match (fields.bytes(), part) {
                _ if stored.stream != stream => {}
                (bytes, Gathered::Ids(numbers, ids)) => {
                    ids.push(bytes.map_or(NO_ID, |bytes| numbers.of(bytes)))
                }
                (bytes, Gathered::Numbers(combine, values, present)) => {
                    values.push(bytes.map_or(Some(Decimal::ZERO), numeric::decode).unwrap_or_else(|| {
                        self.not_finite.get_or_insert(position);
                        Decimal::ZERO
                    }));
                    present.extend((*combine != Combine::Add).then_some(bytes.is_some()));
                }
            }
        }
        Ok(())
    }

    /// The dates on which a stream has rows, in order and in days since [`EPOCH`].
    pub fn dates(&self, stream: usize) -> Vec<i32> {
        self.rows[stream].iter().map(|&(_, date)| date).collect::<HashSet<_>>().into_iter().sorted().collect()
    }

    /// Sorts everything, so that the same facts give the same series whatever order they came in.
    pub fn finish(self, range: DateRange) -> Snapshot {
        let slots = self.cube.list.slots.len();
        let key_of = |bytes| {
            let mut fields = Fields(bytes);
            (
                fields.int4().expect("a leaf has a stream") as u32,
                (0..slots).map(|_| fields.bytes()).collect_vec(),
            )
        };
        let sorted =
            self.leaves.0.iter().map(|(bytes, &leaf)| (key_of(bytes), leaf)).sorted_unstable().collect_vec();
        let (mut members, mut leaves) = (Vec::new(), Vec::new());
        for slot in 0..slots {
            let has_slot = |stream: u32| {
                self.cube.tables[self.cube.streams[stream as usize].table].members[slot].is_some()
            };
            let found =
                sorted.iter().filter(|((stream, _), _)| has_slot(*stream)).map(|((_, leaf), _)| leaf[slot]);
            let distinct = found.sorted_unstable().dedup().collect_vec();
            // A leaf that lacks the slot is in no set that keeps it.
            leaves.push(
                sorted
                    .iter()
                    .map(|((_, leaf), _)| distinct.binary_search(&leaf[slot]).unwrap_or(0) as u32)
                    .collect(),
            );
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            members.push(distinct.iter().map(|member| member.map(text)).collect());
        }

        let (mut sizes, mut next, mut end) = (vec![0; sorted.len()], vec![0; sorted.len()], 0);
        self.rows.iter().flatten().for_each(|&(leaf, _)| sizes[leaf as usize] += 1);
        for &(_, leaf) in &sorted {
            (next[leaf as usize], end) = (end, end + sizes[leaf as usize]);
        }
        let (first, mut placed) = (days_between(EPOCH, range.first), vec![(0, 0); end]);
        for (row, (leaf, date)) in self.rows.into_iter().flat_map(|rows| rows.into_iter().enumerate()) {
            placed[next[leaf as usize]] = ((date - first) as u32, row as u32);
            next[leaf as usize] += 1;
        }
        let mut rest = &mut placed[..];
        let mut by_leaf =
            sorted.iter().filter_map(|&(_, leaf)| rest.split_off_mut(..sizes[leaf as usize])).collect_vec();
        by_leaf.par_iter_mut().for_each(|rows| rows.sort_unstable());

        let (mut starts, mut days) = (vec![0], Vec::new());
        let mut streams: Vec<Merging> = self.cube.streams.iter().map(|_| Merging::default()).collect();
        for (rows, ((stream, _), _)) in by_leaf.iter().zip(&sorted) {
            let merging = &mut streams[*stream as usize];
            merging.first_row.get_or_insert(days.len());
            merging.order.extend(rows.iter().map(|&(_, row)| row));
            for same_day in rows.chunk_by(|a, b| a.0 == b.0) {
                days.push(same_day[0].0);
                merging.runs.push(same_day.len() as u32);
            }
            starts.push(days.len() as u32);
        }
        drop(placed);
        let parts = self.parts.into_par_iter().zip(&self.cube.parts).map(|(gathered, stored)| {
            let merging = &streams[stored.stream];
            PartRows {
                stream: stored.stream as u32,
                first_row: merging.first_row.unwrap_or(0),
                values: merging.apply(gathered),
            }
        });
        let (parts, streams) = (parts.collect(), sorted.iter().map(|((stream, _), _)| *stream).collect());
        Snapshot { range, members, leaves, streams, starts, days, parts }
    }
}

/// How a stream's rows, as they came, become one for each leaf and day.
#[derive(Default)]
struct Merging {
    first_row: Option<usize>,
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
            Gathered::Ids(numbers, found) => {
                let (mut ids, mut starts, mut seen) = (Vec::new(), vec![0], Vec::new());
                for run in self.runs() {
                    seen.extend(run.iter().map(|&row| found[row as usize]).filter(|&id| id != NO_ID));
                    seen.sort_unstable();
                    ids.extend(seen.drain(..).dedup());
                    starts.push(ids.len() as u32);
                }
                PartValues::Ids { ids, starts, count: numbers.0.len() }
            }
        }
    }
}
