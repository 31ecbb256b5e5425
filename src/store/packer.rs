//! Packs a stage's values into blocks, and counts them.

use super::layout::GroupedSet;
use super::{Outlet, Periods, StoredKey, Values};

pub struct Packer<'a> {
    /// The stage's own.
    pub keys: &'a [StoredKey],
    pub periods: &'a Periods,
    pub outlet: Outlet<'a>,
}

impl Packer<'_> {
    /// `values` has the dates of `periods`, one after another. `key` is a position among the stage's own.
    pub fn add(&mut self, (set, series): (&GroupedSet, i64), key: usize, periods: &[usize], values: &Values) {
        let (stored, mut end) = (&self.keys[key], 0);
        for &period in periods {
            let (start, length) = (end, self.periods[period].len());
            end += length;
            let Some(block) = values.block(start, length) else { continue };
            let parcel = self.outlet.row(period, 7, |out| block.write(out.int4(stored.id).int8(series)));
            let (rows, last) = &mut parcel.counts[key];
            *rows += block.rows as u64 * set.readers(stored.sharing);
            *last = block.last.max(*last);
            parcel.has_wide |= block.is_wide();
            if stored.is_base {
                *parcel.sums.entry((key, set.set)).or_default() += block.sum();
            }
        }
    }
}
