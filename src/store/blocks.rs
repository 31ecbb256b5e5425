//! Packs values into blocks: one row for each key, series and quarter.

use std::ops::Range;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use bytes::Bytes;
use foldhash::HashMap;
use itertools::Itertools;
use tokio_postgres::types::Type;

use super::layout::Series;
use super::{Build, Sharing, StoredKey};
use crate::calendar::Period;
use crate::db::binary::{BATCH_BYTES, Rows};
use crate::expr::decimal::Int;
use crate::metrics::GroupingSet;

const NO_ROW: i64 = i64::MIN;
/// Stands for a value in `large`.
const LARGE: i64 = i64::MIN + 1;

/// One key of one series, day by day, as scaled integers.
#[derive(Clone, Default)]
pub struct Values {
    small: Vec<i64>,
    large: HashMap<usize, BigInt>,
}

impl Values {
    pub fn clear(&mut self) {
        self.small.clear();
        self.large.clear();
    }

    /// A row exists when its value is defined, and the series has facts that day or the value is not 0.
    #[inline]
    pub fn push<I: Int>(&mut self, value: Option<&I>, has_facts: bool) {
        let value = value.filter(|value| has_facts || !value.is_zero());
        self.small.push(match value.map(|value| (value, value.to_i64())) {
            None => NO_ROW,
            Some((_, Some(small))) if small > LARGE => small,
            Some((large, _)) => {
                self.large.insert(self.small.len(), large.clone().into());
                LARGE
            }
        });
    }
}

/// The positions among the build's dates of each block, with its number: a quarter of days, or four years of periods.
pub(super) fn chunks(build: &Build) -> Vec<(i32, Range<usize>)> {
    let months = if build.granularity == Period::Day { 3 } else { 48 };
    let numbers = build
        .dates()
        .into_iter()
        .map(|date| (i32::from(date.year()) * 12 + i32::from(date.month() - 1)) / months);
    let sizes = numbers.dedup_with_count();
    sizes.scan(0, |end, (size, chunk)| Some((chunk, std::mem::replace(end, *end + size)..*end))).collect()
}

/// What the packers of one stage share.
pub struct Packing {
    chunks: Vec<(i32, Range<usize>)>,
    /// The id of the stage's first own key.
    first_key: usize,
    pub keys: Vec<StoredKey>,
}

impl Packing {
    pub fn new(build: &Build, first_key: usize) -> Self {
        Self { chunks: chunks(build), first_key, keys: build.keys[first_key..].to_vec() }
    }

    pub fn packer(&self) -> Packer<'_> {
        Packer { packing: self, rows: Rows::default(), tally: Tally::default() }
    }
}

pub struct Packer<'a> {
    packing: &'a Packing,
    rows: Rows,
    tally: Tally,
}

/// What was written, so that gates need not read it back. Keys go by their id.
#[derive(Default)]
pub struct Tally {
    /// The number of rows, and the last day with one.
    rows: HashMap<usize, (u64, usize)>,
    sums: HashMap<(usize, GroupingSet), BigInt>,
    has_wide: bool,
}

impl Packer<'_> {
    /// `key` counts from the stage's first own key.
    pub fn add(&mut self, series: Series, key: usize, values: &Values) {
        let (stored, id) = (&self.packing.keys[key], self.packing.first_key + key);
        if !series.stores(stored.sharing) {
            return;
        }
        let (mut rows, mut last_day) = (0, 0);
        for (chunk, days) in &self.packing.chunks {
            let block = &values.small[days.clone()];
            let Some(skipped) = block.iter().position(|&value| value != NO_ROW) else { continue };
            let end = 1 + block.iter().rposition(|&value| value != NO_ROW).unwrap_or(skipped);
            let block = &block[skipped..end];
            rows += block.iter().filter(|&&value| value != NO_ROW).count() as u64;
            last_day = days.start + end - 1;
            self.rows.row(5).int4(*chunk).int4(series.id(Sharing::None) as i32).int4(id as i32);
            if values.large.is_empty() || !block.contains(&LARGE) {
                let present = block.iter().map(|&value| Some(value).filter(|&value| value != NO_ROW));
                self.rows.array(&Type::INT8, skipped + 1, block.len(), |out| out.int8s(present)).null();
                continue;
            }
            self.tally.has_wide = true;
            self.rows.null().array(&Type::NUMERIC, skipped + 1, block.len(), |out| {
                for (&value, day) in block.iter().zip(days.start + skipped..) {
                    match value {
                        NO_ROW => out.null(),
                        LARGE => out.numeric(&values.large[&day], stored.scale),
                        small => out.numeric(&small.into(), stored.scale),
                    };
                }
            });
        }
        if rows > 0 {
            self.tally.count(id, rows * series.readers(stored.sharing) as u64, last_day);
        }
        if stored.is_base && rows > 0 {
            let small: i128 =
                values.small.iter().filter(|&&value| value > LARGE).map(|&value| i128::from(value)).sum();
            *self.tally.sums.entry((id, series.set())).or_default() +=
                values.large.values().sum::<BigInt>() + small;
        }
    }

    /// The rows so far, once there are enough to be worth sending.
    pub fn full_batch(&mut self) -> Option<Bytes> {
        (self.rows.size() >= BATCH_BYTES).then(|| self.rows.take())
    }

    pub fn finish(mut self) -> (Bytes, Tally) {
        (self.rows.take(), self.tally)
    }
}

impl Tally {
    fn count(&mut self, key: usize, rows: u64, last_day: usize) {
        let known = self.rows.entry(key).or_default();
        *known = (known.0 + rows, known.1.max(last_day));
    }

    pub fn merge(mut self, other: Self) -> Self {
        other.rows.into_iter().for_each(|(key, (rows, last_day))| self.count(key, rows, last_day));
        other.sums.into_iter().for_each(|(key, sum)| *self.sums.entry(key).or_default() += sum);
        Self { has_wide: self.has_wide || other.has_wide, ..self }
    }

    pub fn record_in(self, build: &mut Build) {
        let dates = build.dates();
        build.has_wide |= self.has_wide;
        for (key, (rows, last_day)) in self.rows {
            build.keys[key].rows = rows;
            build.keys[key].last_date = Some(dates[last_day]);
        }
        for ((key, _), sum) in self.sums {
            let key = &mut build.keys[key];
            let sum = BigDecimal::new(sum, key.scale.into());
            if !key.sums.contains(&sum) {
                key.sums.push(sum);
            }
        }
    }
}
