//! Distinct counts over any window, in one pass over the sightings.
//!
//! An id is counted from a sighting until the window leaves that day behind. Noting where each such
//! stretch begins and ends gives the count's change from one day to the next.

use std::sync::Mutex;

use super::column::Column;
use super::days::Days;
use super::program::Program;
use crate::calendar::Span;
use crate::expr::decimal::Int;
use crate::store::PartValues;

/// Arrays with an entry for each id, which are too large to make or to clear for every series.
#[derive(Default)]
pub struct Ledgers(Mutex<Vec<Ledger>>);

#[derive(Default)]
struct Ledger {
    /// The day until which each id is counted, plus `origin`. Earlier uses left smaller numbers.
    until: Vec<u32>,
    origin: u32,
}

impl Program<'_> {
    pub fn turnover<I: Int>(&self, part: usize, span: Span, leaves: &[u32], days: &Days) -> Column<I> {
        let (starts, (count, ids)) = (&days.window_starts[&span], &self.facts.ids[part]);
        let ledgers = || self.ledgers.0.lock().expect("no holder panics");
        let mut ledger =
            ledgers().pop().filter(|used| used.origin < u32::MAX - 2 * days.len() as u32).unwrap_or_default();
        ledger.until.resize(ledger.until.len().max(*count), 0);

        let mut sightings = Vec::new();
        for (run, offset) in self.runs(leaves, days) {
            let Some((PartValues::Ids { starts, .. }, rows)) = run.of_part(part) else { continue };
            let seen = |row: usize| &ids[run.quarter][starts[row] as usize..starts[row + 1] as usize];
            sightings.extend(
                run.days().iter().zip(rows).map(|(&day, row)| (offset as u32 + u32::from(day), seen(row))),
            );
        }
        sightings.sort_by_key(|&(day, _)| day);
        let (mut changes, mut expiry) = (vec![0_i64; starts.len() + 1], 0);
        for (day, seen) in sightings {
            while starts.get(expiry).is_some_and(|&start| start <= day as usize) {
                expiry += 1;
            }
            for &id in seen {
                let until = std::mem::replace(&mut ledger.until[id as usize], ledger.origin + expiry as u32);
                changes[until.saturating_sub(ledger.origin).max(day) as usize] += 1;
            }
            changes[expiry] -= seen.len() as i64;
        }
        ledger.origin += days.len() as u32;
        ledgers().push(ledger);
        changes.pop();
        Column::decimals(
            changes.into_iter().map(|change| I::from(change.into())).collect(),
            0,
            vec![true; starts.len()],
        )
    }
}
