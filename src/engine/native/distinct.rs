//! Distinct counts over any window, in one pass over the sightings.
//!
//! An id is counted from a sighting until the window leaves that day behind. Noting where each such
//! stretch begins and ends gives the count's change from one day to the next.

use std::sync::Mutex;

use super::column::Column;
use crate::expr::decimal::Int;
use crate::store::{PartRows, PartValues, Snapshot};

/// Arrays with an entry for each id, which are too large to make or to clear for every series.
#[derive(Default)]
pub struct Ledgers(Mutex<Vec<Ledger>>);

#[derive(Default)]
struct Ledger {
    /// The day until which each id is counted, plus `origin`. Earlier uses left smaller numbers.
    until: Vec<u32>,
    origin: u32,
}

impl Ledgers {
    /// `starts` holds the first day of each day's window.
    pub fn turnover<I: Int>(
        &self,
        snapshot: &Snapshot,
        part: &PartRows,
        leaves: &[u32],
        starts: &[usize],
    ) -> Column<I> {
        let PartValues::Ids { ids, starts: rows, count } = &part.values else {
            unreachable!("a distinct count has ids")
        };
        let days = starts.len() as u32;
        let mut ledger = self
            .0
            .lock()
            .expect("no holder panics")
            .pop()
            .filter(|used| used.origin < u32::MAX - 2 * days)
            .unwrap_or_default();
        ledger.until.resize(ledger.until.len().max(*count), 0);

        let own = leaves
            .iter()
            .filter_map(|&leaf| Some(snapshot.days_of(leaf).iter().copied().zip(snapshot.rows(part, leaf)?)));
        let mut sightings: Vec<_> = own.flatten().collect();
        sightings.sort_by_key(|&(day, _)| day);
        let (mut changes, mut expiry) = (vec![0_i64; starts.len() + 1], 0);
        for (day, row) in sightings {
            while starts.get(expiry).is_some_and(|&start| start <= day as usize) {
                expiry += 1;
            }
            let seen = &ids[rows[row] as usize..rows[row + 1] as usize];
            for &id in seen {
                let until = std::mem::replace(&mut ledger.until[id as usize], ledger.origin + expiry as u32);
                changes[until.saturating_sub(ledger.origin).max(day) as usize] += 1;
            }
            changes[expiry] -= seen.len() as i64;
        }
        ledger.origin += days;
        self.0.lock().expect("no holder panics").push(ledger);
        changes.pop();
        Column::decimals(
            changes.into_iter().map(|change| I::from(change.into())).collect(),
            0,
            vec![true; starts.len()],
        )
    }
}
