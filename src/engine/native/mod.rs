//! The `native` engine: evaluates the graph over one series' days at a time, on every core.
//!
//! Values are exact fractions, rounded once when they are packed. A series is tried with `i128`,
//! and done again with `BigInt` if that overflows or would lose precision that matters.

mod column;
mod evaluate;
mod operators;
mod rank;
mod window;

use bigdecimal::num_bigint::BigInt;
use bytes::Bytes;
use rayon::prelude::*;
use tokio::sync::mpsc::Sender;

use self::evaluate::{Evaluator, Program, Ranks};
use super::Source;
use crate::calendar::Calendar;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::expr::decimal::Int;
use crate::expr::{Node, NodeId};
use crate::project::Stage;
use crate::store::{Group, Packing, Series, StoredKey, Tally, Values};

/// How many days' values of one key a thread takes on at a time.
const DAYS_PER_TASK: usize = 32_768;

pub fn run(
    stage: &Stage,
    source: &Source,
    calendar: &Calendar,
    packing: &Packing,
    sender: &Sender<Bytes>,
) -> Result<Tally> {
    let program = Program::new(stage, &source.snapshot, calendar);
    let tiers = Tiers::new(&program, stage, &Group::total(&source.snapshot));
    let roots: Vec<_> = stage.own_keys().iter().map(|key| key.node).collect();
    let order = program.order(&roots);
    let send = |batch| sender.blocking_send(batch).context("the writers stopped");
    let series_per_task = DAYS_PER_TASK.div_ceil(source.snapshot.range.len());

    let tallies = source.layout.groups.par_iter().map(|group| {
        let ranks = tiers.ranks(stage, group);
        let tasks = (0..group.series_count()).into_par_iter().chunks(series_per_task).map(|indices| {
            let (mut packer, mut values) = (packing.packer(), vec![Values::default(); roots.len()]);
            for index in indices {
                let series = Series { id: group.block(index), set: group.sets[0].0, group, index };
                let job =
                    Publishing { order: &order, roots: &roots, keys: &packing.keys, series, ranks: &ranks };
                job.with(&tiers.fast, &mut values)
                    .or_else(|| job.with(&tiers.exact, &mut values))
                    .expect(UNBOUNDED);
                values.iter().enumerate().for_each(|(key, values)| packer.add(series, key, values));
                packer.full_batch().map_or(Ok(()), send)?;
            }
            let (rest, tally) = packer.finish();
            send(rest).map(|()| tally)
        });
        tasks.try_reduce(Tally::default, |a, b| Ok::<_, Diagnostic>(a.merge(b)))
    });
    tallies.try_reduce(Tally::default, |a, b| Ok(a.merge(b)))
}

const UNBOUNDED: &str = "big integers do not overflow";

struct Tiers<'a> {
    fast: Evaluator<'a, i128>,
    exact: Evaluator<'a, BigInt>,
}

impl<'a> Tiers<'a> {
    /// Works out the values of the grand total that other series refer to.
    fn new(program: &'a Program<'a>, stage: &Stage, total: &Group) -> Self {
        let mut tiers = Self { fast: Evaluator::new(program), exact: Evaluator::new(program) };
        let mut ranks = Ranks::default();
        for id in stage.own_nodes() {
            match stage.graph[id] {
                Node::Total(of) => {
                    tiers.fast.remember_total(id, of, total, &ranks);
                    tiers.exact.remember_total(id, of, total, &ranks);
                }
                Node::Rank(of) => tiers.add_rank(id, of, total, &mut ranks),
                _ => {}
            }
        }
        tiers
    }

    fn ranks(&self, stage: &Stage, group: &Group) -> Ranks {
        let mut ranks = Ranks::default();
        for id in stage.own_nodes() {
            if let Node::Rank(of) = stage.graph[id] {
                self.add_rank(id, of, group, &mut ranks);
            }
        }
        ranks
    }

    fn add_rank(&self, id: NodeId, of: NodeId, group: &Group, ranks: &mut Ranks) {
        let ranked =
            rank::rank(&self.fast, of, group, ranks).or_else(|| rank::rank(&self.exact, of, group, ranks));
        ranks.insert(id, ranked.expect(UNBOUNDED));
    }
}

/// One series' keys, on their way to the packer.
struct Publishing<'a> {
    order: &'a [NodeId],
    roots: &'a [NodeId],
    keys: &'a [StoredKey],
    series: Series<'a>,
    ranks: &'a Ranks,
}

impl Publishing<'_> {
    fn with<I: Int>(&self, evaluator: &Evaluator<I>, out: &mut [Values]) -> Option<()> {
        let evaluated = evaluator.series(self.order, self.series.group, self.series.index, self.ranks)?;
        for ((root, key), values) in self.roots.iter().zip(self.keys).zip(out) {
            let column = evaluated.columns[root].rounded(key.scale)?;
            values.clear();
            for ((value, &is_defined), &has_facts) in
                column.numerators.iter().zip(&column.defined).zip(&evaluated.has_facts)
            {
                values.push(is_defined.then_some(value), has_facts);
            }
        }
        Some(())
    }
}
