//! The `native` engine: evaluates the graph over one series' days at a time, on every core.
//!
//! Values are exact fractions, rounded once when they are packed. A series is tried with `i128`,
//! and done again with `BigInt` if that overflows or would lose precision that matters.

mod column;
mod distinct;
mod evaluate;
mod operators;
mod parts;
mod program;
mod rank;
mod surroundings;
mod window;

use bigdecimal::num_bigint::BigInt;
use bytes::Bytes;
use itertools::Itertools;
use rayon::prelude::*;
use tokio::sync::mpsc::Sender;

use self::program::Program;
use self::surroundings::{Surroundings, Tier, Totals};
use super::Source;
use crate::calendar::{Calendar, DateRange};
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::expr::NodeId;
use crate::project::Stage;
use crate::store::{Group, Packing, Series, Tally, Values};

/// How many days' values of one key a thread takes on at a time.
const DAYS_PER_TASK: usize = 32_768;

const UNBOUNDED: &str = "big integers do not overflow";

pub struct Job<'a> {
    pub stage: &'a Stage,
    pub source: &'a Source,
    pub calendar: &'a Calendar,
    pub coverage: &'a [DateRange],
    pub packing: &'a Packing,
    pub sender: &'a Sender<Bytes>,
}

impl Job<'_> {
    /// Its threads wait for the writers, which share a thread with the other nodes. Any of those may be
    /// waiting for rayon's global pool, so that pool must stay free.
    pub fn run(&self) -> Result<Tally> {
        let pool = rayon::ThreadPoolBuilder::new().build().context("cannot start the engine's threads")?;
        pool.install(|| self.run_sets())
    }

    fn run_sets(&self) -> Result<Tally> {
        let total = Group::total(&self.source.snapshot, &self.stage.cube);
        let program = Program::new(self, &total);
        let totals = Totals::new(&program);
        let groups = self.source.layout.groups.iter().filter(|group| group.series_count() > 0);
        let sets =
            groups.flat_map(|group| (0..group.sets.len()).map(move |set| group.series(set, 0))).collect_vec();
        let tallies = sets.into_par_iter().map(|first| self.run_set(&program, &totals, first));
        tallies.try_reduce(Tally::default, |a, b| Ok(a.merge(b)))
    }

    /// Works out the keys whose blocks the set of this series does not share with an earlier one.
    fn run_set(&self, program: &Program, totals: &Totals, first: Series) -> Result<Tally> {
        let keys = self.packing.keys.iter().positions(|key| first.stores(key.sharing));
        let keys = keys.map(|key| (key, self.stage.own_keys()[key].node)).collect_vec();
        if keys.is_empty() {
            return Ok(Tally::default());
        }
        let roots = keys.iter().map(|&(_, node)| node).collect_vec();
        let (order, around) =
            (program.order(&roots), Surroundings::new(program, totals, first.set(), &roots));
        let send = |batch| self.sender.blocking_send(batch).context("the writers stopped");
        let series_per_task = DAYS_PER_TASK
            .div_ceil(program.days())
            .min(first.group.series_count().div_ceil(rayon::current_num_threads()));
        let tasks = (0..first.group.series_count()).into_par_iter().chunks(series_per_task).map(|indices| {
            let (mut packer, mut values) = (self.packing.packer(), vec![Values::default(); keys.len()]);
            for index in indices {
                self.publish::<i128>(&order, &around, index, &keys, &mut values)
                    .or_else(|| self.publish::<BigInt>(&order, &around, index, &keys, &mut values))
                    .expect(UNBOUNDED);
                keys.iter()
                    .zip(&values)
                    .for_each(|(&(key, _), values)| packer.add(Series { index, ..first }, key, values));
                packer.full_batch().map_or(Ok(()), send)?;
            }
            let (rest, tally) = packer.finish();
            send(rest).map(|()| tally)
        });
        tasks.try_reduce(Tally::default, |a, b| Ok::<_, Diagnostic>(a.merge(b)))
    }

    /// One series' keys, ready for the packer. `None` if `I` is too small.
    fn publish<I: Tier>(
        &self,
        order: &[NodeId],
        around: &Surroundings,
        index: usize,
        keys: &[(usize, NodeId)],
        out: &mut [Values],
    ) -> Option<()> {
        let evaluated = around.evaluate::<I>(order, index)?;
        for (&(key, root), values) in keys.iter().zip(out) {
            let column = evaluated.columns[&root].rounded(self.packing.keys[key].scale)?;
            values.clear();
            for day in self.calendar.cells.iter().map(|cell| cell.last_day) {
                values.push(column.defined[day].then_some(&column.numerators[day]), evaluated.has_facts[day]);
            }
        }
        Some(())
    }
}
