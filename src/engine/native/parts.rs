//! Rolls a series' leaves up into one value for each day.

use super::column::Column;
use super::days::Days;
use super::program::Program;
use crate::expr::decimal::{Int, Unscaled};
use crate::metrics::Rule;
use crate::store::{PartValues, Run};

impl Program<'_> {
    /// The runs of these leaves that fall on these days, each with the position of its quarter's first day.
    pub fn runs<'a>(&'a self, leaves: &'a [u32], days: &'a Days) -> impl Iterator<Item = (Run<'a>, usize)> {
        self.facts.runs(leaves).filter_map(|run| days.offsets[run.quarter].map(|offset| (run, offset)))
    }

    pub fn roll_up<I: Int>(&self, part: usize, leaves: &[u32], days: &Days) -> Option<Column<I>> {
        let (rule, scale) = (self.stage.cube.parts[part].part.rule, self.job.source.snapshot.scales[part]);
        let is_sum = !rule.is_extreme();
        let mut column = Column::constant(is_sum.then(I::zero), scale, days.len());
        for (run, offset) in self.runs(leaves, days) {
            let Some((PartValues::Numbers { values, present }, rows)) = run.of_part(part) else { continue };
            let (numerators, defined) = (&mut column.numerators[offset..], &mut column.defined[offset..]);
            let value = |row: usize| match &values.unscaled {
                Unscaled::Small(all) => Some(I::from(all[row])),
                Unscaled::Large(all) => I::from_big(&all[row]),
            };
            for (&day, row) in run.days().iter().zip(rows) {
                let (known, value) = (&mut numerators[day as usize], value(row)?);
                if is_sum {
                    *known = known.checked_add(&value)?;
                } else if present[row]
                    && (!std::mem::replace(&mut defined[day as usize], true)
                        || (value < *known) == (rule == Rule::Min))
                {
                    *known = value;
                }
            }
        }
        Some(column)
    }

    /// On that day or, in a coarser cube, so far in its period.
    pub fn has_facts(&self, leaves: &[u32], days: &Days) -> Vec<bool> {
        let mut has_facts = vec![false; days.len()];
        for (run, offset) in self.runs(leaves, days) {
            if self.stage.cube.streams[run.stream as usize].has_facts {
                run.days().iter().for_each(|&day| has_facts[offset + day as usize] = true);
            }
        }
        for cell in &days.cells {
            (cell.start + 1..cell.end).for_each(|day| has_facts[day] |= has_facts[day - 1]);
        }
        has_facts
    }
}
