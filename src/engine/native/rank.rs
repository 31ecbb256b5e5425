//! Ranks, which need every series of a grouping set at once.

use rayon::prelude::*;

use super::column::compare;
use super::surroundings::{Surroundings, Tier};
use crate::expr::NodeId;

/// For each series, the days on which it is ranked, with its rank.
pub type Ranking = Vec<Vec<(u32, u32)>>;

pub fn rank<I: Tier>(around: &Surroundings, of: NodeId) -> Option<Ranking> {
    let order = around.program.order(&[of]);
    let contenders = |index: usize| {
        let evaluated = around.evaluate::<I>(&order, index)?;
        let column = around.program.settled(&evaluated.columns[&of])?;
        let days = (0..column.days()).filter(|&day| evaluated.has_facts[day] && column.defined[day]);
        Some(
            days.map(|day| (day as u32, column.numerators[day].clone(), column.denominator(day)))
                .collect::<Vec<_>>(),
        )
    };
    let values: Vec<_> =
        (0..around.group.series_count()).into_par_iter().map(contenders).collect::<Option<_>>()?;

    // Each entry is a series, a position among its values and, in the end, a rank.
    let mut by_day = vec![Vec::new(); around.program.days()];
    for (series, values) in values.iter().enumerate() {
        for (position, (day, ..)) in values.iter().enumerate() {
            by_day[*day as usize].push((series as u32, position as u32, 0));
        }
    }
    by_day.par_iter_mut().for_each(|entries| {
        let value = |&(series, position, _): &(u32, u32, u32)| {
            let (_, over, under) = &values[series as usize][position as usize];
            (over.clone(), under.clone())
        };
        let mut sorted: Vec<_> = entries.iter().map(value).zip(0..).collect();
        let descending = |((a, a_under), _): &((I, I), u32), ((b, b_under), _): &((I, I), u32)| {
            compare((b, b_under), (a, a_under))
        };
        sorted.sort_unstable_by(descending);
        let mut rank = 1;
        for ties in sorted.chunk_by(|a, b| descending(a, b).is_eq()) {
            ties.iter().for_each(|&(_, entry)| entries[entry as usize].2 = rank);
            rank += ties.len() as u32;
        }
    });
    let mut ranking: Ranking = values.into_iter().map(|values| Vec::with_capacity(values.len())).collect();
    for (day, entries) in by_day.into_iter().enumerate() {
        entries.into_iter().for_each(|(series, _, rank)| ranking[series as usize].push((day as u32, rank)));
    }
    Some(ranking)
}
