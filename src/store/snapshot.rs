//! The facts at the finest grain, which are all that any stage reads.
//!
//! A *leaf* is one combination of members. Every series is the sum of some leaves.

use std::ops::Range;

use bigdecimal::num_bigint::BigInt;
use foldhash::HashMap;
use itertools::Itertools;
use num_traits::ToPrimitive;
use rayon::prelude::*;
use tokio_postgres::types::Type;

use super::{Build, Store};
use crate::calendar::{DateRange, days_between};
use crate::db::binary::{self, EPOCH, Fields, Rows};
use crate::db::numeric;
use crate::diagnostic::{Result, problem};
use crate::expr::decimal::{Decimal, Decimals, Unscaled};
use crate::metrics::address::Member;

pub struct Snapshot {
    pub range: DateRange,
    /// The members of each slot, sorted.
    pub members: Vec<Vec<Member>>,
    /// For each slot, each leaf's position in `members`.
    pub leaves: Vec<Vec<u32>>,
    /// Where each leaf's rows start in `days` and `parts`, and where the last ends.
    starts: Vec<u32>,
    pub days: Vec<u32>,
    pub parts: Vec<Decimals>,
}

impl Snapshot {
    pub fn leaf_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// A leaf's rows, in order of day.
    pub fn rows(&self, leaf: u32) -> Range<usize> {
        self.starts[leaf as usize] as usize..self.starts[leaf as usize + 1] as usize
    }

    pub fn member(&self, leaf: u32, slot: usize) -> &Member {
        &self.members[slot][self.leaves[slot][leaf as usize] as usize]
    }

    /// Scaled integers are far cheaper to write than `numeric`, and nearly always enough.
    fn fits_int8(&self) -> Vec<bool> {
        let fits = |part: &Decimals| match &part.unscaled {
            Unscaled::Small(all) => all.iter().all(|value| value.to_i64().is_some()),
            Unscaled::Large(_) => false,
        };
        self.parts.iter().map(fits).collect()
    }

    /// The columns of its table, and a row for each leaf.
    pub(super) fn table(&self) -> (Vec<String>, impl Iterator<Item = bytes::Bytes>) {
        let fits = self.fits_int8();
        let members = (1..=self.members.len()).map(|slot| format!("m{slot} text collate \"C\""));
        let parts = fits
            .iter()
            .zip(1..)
            .map(|(&fits, part)| format!("p{part} {}[]", if fits { "int8" } else { "numeric" }));
        let columns = members.chain(["days int4[]".to_owned()]).chain(parts).collect_vec();
        let (width, mut leaves) = (columns.len(), 0..self.leaf_count() as u32);
        let batches = binary::batches(move |out| {
            let leaf = leaves.next()?;
            out.row(width);
            (0..self.members.len()).for_each(|slot| _ = out.text(self.member(leaf, slot).as_deref()));
            let rows = self.rows(leaf);
            out.array(&Type::INT4, 1, rows.len(), |out| {
                self.days[rows.clone()].iter().for_each(|&day| _ = out.int4(day as i32))
            });
            self.parts.iter().zip(&fits).for_each(|(part, &fits)| write_part(out, part, fits, rows.clone()));
            Some(())
        });
        (columns, batches)
    }
}

fn write_part(out: &mut Rows, part: &Decimals, fits: bool, rows: Range<usize>) {
    out.array(if fits { &Type::INT8 } else { &Type::NUMERIC }, 1, rows.len(), |out| match &part.unscaled {
        Unscaled::Small(all) if fits => out.int8s(all[rows].iter().map(|&value| Some(value as i64))),
        Unscaled::Small(all) => all[rows].iter().for_each(|&value| _ = out.numeric(&BigInt::from(value), 0)),
        Unscaled::Large(all) => all[rows].iter().for_each(|value| _ = out.numeric(value, 0)),
    });
}

/// Gathers the rows of a facts query, in any order and whether or not they are grouped.
pub struct Collector {
    slots: usize,
    /// By the bytes of their members, as they came over the wire.
    leaves: HashMap<Box<[u8]>, u32>,
    /// The leaf and the date, in days since [`EPOCH`].
    rows: Vec<(u32, i32)>,
    parts: Vec<Decimals>,
    /// The first part that is NaN or infinite somewhere.
    pub not_finite: Option<usize>,
}

impl Collector {
    pub fn new(slots: usize, scales: impl IntoIterator<Item = u32>) -> Self {
        let parts = scales.into_iter().map(Decimals::new).collect();
        Self { slots, leaves: HashMap::default(), rows: Vec::new(), parts, not_finite: None }
    }

    /// Takes a row whose date has been read.
    pub fn push(&mut self, date: i32, mut fields: Fields) -> Result<()> {
        let rest = fields.0;
        (0..self.slots).for_each(|_| _ = fields.bytes());
        let members = &rest[..rest.len() - fields.0.len()];
        let leaf = self.leaves.get(members).copied().unwrap_or_else(|| {
            let leaf = self.leaves.len() as u32;
            self.leaves.insert(members.into(), leaf);
            leaf
        });
        if self.rows.len() == u32::MAX as usize {
            return Err(problem!("the facts have over 4 billion combinations of day and members"));
        }
        self.rows.push((leaf, date));
        for (index, part) in self.parts.iter_mut().enumerate() {
            let value = fields.bytes().map_or(Some(Decimal::ZERO), numeric::decode);
            part.push(value.unwrap_or_else(|| {
                self.not_finite.get_or_insert(index);
                Decimal::ZERO
            }));
        }
        Ok(())
    }

    /// The dates that have facts, in order and in days since [`EPOCH`].
    pub fn dates(&self) -> Vec<i32> {
        self.rows
            .iter()
            .map(|&(_, date)| date)
            .collect::<foldhash::HashSet<_>>()
            .into_iter()
            .sorted()
            .collect()
    }

    /// Sorts everything, so that the same facts give the same ids whatever order they came in.
    pub fn finish(mut self, range: DateRange) -> Snapshot {
        let members_of = |bytes| {
            let mut fields = Fields(bytes);
            (0..self.slots).map(|_| fields.bytes()).collect_vec()
        };
        let sorted = self
            .leaves
            .iter()
            .map(|(bytes, &leaf)| (members_of(bytes), leaf))
            .sorted_unstable()
            .collect_vec();
        let (mut members, mut leaves) = (Vec::new(), Vec::new());
        for slot in 0..self.slots {
            let distinct = sorted.iter().map(|(leaf, _)| leaf[slot]).sorted_unstable().dedup().collect_vec();
            let position = |member| distinct.binary_search(&member).expect("it is among them") as u32;
            leaves.push(sorted.iter().map(|(leaf, _)| position(leaf[slot])).collect());
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            members.push(distinct.iter().map(|member| member.map(text)).collect());
        }

        let mut sizes = vec![0; sorted.len()];
        self.rows.iter().for_each(|&(leaf, _)| sizes[leaf as usize] += 1);
        let (mut starts, mut next) = (vec![0], vec![0; sorted.len()]);
        for (index, &(_, leaf)) in sorted.iter().enumerate() {
            next[leaf as usize] = starts[index];
            starts.push(starts[index] + sizes[leaf as usize]);
        }
        let first = days_between(EPOCH, range.first);
        let mut placed = vec![(0, 0); self.rows.len()];
        for (row, &(leaf, date)) in self.rows.iter().enumerate() {
            placed[next[leaf as usize] as usize] = ((date - first) as u32, row as u32);
            next[leaf as usize] += 1;
        }
        let (mut days, mut runs) = (Vec::with_capacity(placed.len()), Vec::with_capacity(placed.len()));
        let mut rest = &mut placed[..];
        for (index, &(_, leaf)) in sorted.iter().enumerate() {
            let rows = rest.split_off_mut(..sizes[leaf as usize] as usize).expect("each row has a leaf");
            rows.sort_unstable();
            for same_day in rows.chunk_by(|a, b| a.0 == b.0) {
                days.push(same_day[0].0);
                runs.push(same_day.len() as u32);
            }
            starts[index + 1] = days.len() as u32;
        }
        let order = placed.into_iter().map(|(_, row)| row).collect_vec();
        self.parts.par_iter_mut().for_each(|part| part.add_up(&order, &runs));
        Snapshot { range, members, leaves, starts, days, parts: self.parts }
    }
}

impl Build {
    /// Reads the stored snapshot back, with the columns of the query that it came from.
    pub fn snapshot_sql(&self) -> String {
        let members: String = (1..=self.dimensions.len()).map(|slot| format!(", m{slot}")).collect();
        let numbered = || self.parts.iter().zip(1..);
        let values: String =
            numbered().map(|(part, n)| format!(", v{n} * 1e-{}::numeric as p{n}", part.scale)).collect();
        let arrays: String = numbered().map(|(_, n)| format!(", p{n}")).collect();
        let names: String = numbered().map(|(_, n)| format!(", v{n}")).collect();
        let (first, table) = (self.range.first, self.snapshot_table());
        format!(
            "select date '{first}' + day as date{members}{values} from {table}, unnest(days{arrays}) as days (day{names})"
        )
    }
}

impl Store {
    pub async fn snapshot(&self, build: &Build) -> Result<Snapshot> {
        let mut collector = Collector::new(build.dimensions.len(), build.parts.iter().map(|part| part.scale));
        let client = self.database.connection().await?;
        binary::read(&client, &build.snapshot_sql(), |mut fields| {
            collector.push(fields.int4().expect("stored dates are not NULL"), fields)
        })
        .await?;
        Ok(collector.finish(build.range))
    }
}
