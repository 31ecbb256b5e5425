//! What is the same for every series in a batch of a stage's periods.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::Job;
use super::column::Column;
use super::days::Days;
use super::distinct::Ledgers;
use super::operators::EXACT_PLACES;
use crate::expr::decimal::Int;
use crate::expr::{Fold, Node, NodeId, Op, Precision, SETTLED_SCALE};
use crate::project::Stage;
use crate::store::{GroupedSet, Stretch};

/// How many days the remembered lists of days may have in all.
const DAYS_KEPT: usize = 1 << 17;

/// Most series share a few lists of days.
#[derive(Default)]
struct KnownDays {
    by_periods: HashMap<Vec<usize>, Arc<Days>>,
    size: usize,
}

pub struct Program<'a> {
    pub job: &'a Job,
    pub stage: &'a Stage,
    pub facts: &'a Stretch,
    /// Those of the batch.
    periods: Vec<usize>,
    known_days: Mutex<KnownDays>,
    pub ledgers: Ledgers,
    /// The nodes that other nodes read.
    pub consumed: HashSet<NodeId>,
    /// The approximations whose last digits could change a result: they are compared, rounded, multiplied
    /// or part of a divisor.
    pub delicate: HashSet<NodeId>,
}

impl<'a> Program<'a> {
    pub fn new(job: &'a Job, facts: &'a Stretch, periods: Vec<usize>) -> Self {
        let stage = &*job.stage;
        let (graph, nodes) = (&stage.graph, stage.own_nodes());
        let precisions = graph.precisions(nodes.iter().copied(), |_| 0);
        let is_approximate = |id: &NodeId| match &graph[*id] {
            Node::Window { of, fold: Fold::Sum | Fold::Variance, .. } => precisions[of] == Precision::Rounded,
            node => matches!(node, Node::Apply(Op::Sqrt, _)),
        };
        let is_sensitive = |id: &NodeId| match &graph[*id] {
            Node::Apply(Op::Multiply, factors) => {
                !factors.iter().any(|&id| matches!(&graph[id], Node::Number(n) if n.abs() <= 1000))
            }
            node => matches!(node, Node::Rank(_) | Node::Apply(Op::Compare(_) | Op::Round(..) | Op::Sign, _)),
        };
        // A divisor that is worked out from approximations may be what is left when they cancel.
        let divisors = nodes.iter().filter_map(|&id| match &graph[id] {
            Node::Apply(Op::Divide, operands) => Some(operands[1]).filter(|id| !is_approximate(id)),
            _ => None,
        });
        Self {
            job,
            stage,
            facts,
            periods,
            known_days: Mutex::default(),
            ledgers: Ledgers::default(),
            consumed: nodes.iter().flat_map(|&id| graph[id].operands()).copied().collect(),
            delicate: graph
                .reach(nodes.iter().copied().filter(is_sensitive).chain(divisors))
                .into_iter()
                .filter(is_approximate)
                .collect(),
        }
    }

    /// For the periods of the batch in which a series of these leaves may have rows, if there are any.
    pub fn days_near(&self, leaves: &[u32]) -> Option<Arc<Days>> {
        let (reach, mut has_facts) = (&self.job.reach, vec![false; self.job.source.snapshot.quarters.len()]);
        self.facts.runs(leaves).for_each(|run| has_facts[run.quarter] = true);
        let is_near = |period: &usize| {
            !reach.is_quiet || reach.quarters[*period].iter().any(|&quarter| has_facts[quarter])
        };
        let periods = self.periods.iter().copied().filter(is_near).collect_vec();
        (!periods.is_empty()).then(|| self.days(periods))
    }

    pub fn days(&self, periods: Vec<usize>) -> Arc<Days> {
        let known = || self.known_days.lock().expect("no holder panics");
        if let Some(days) = known().by_periods.get(&periods) {
            return days.clone();
        }
        let (days, mut known) = (Arc::new(Days::new(self.job, periods.clone())), known());
        if known.size > DAYS_KEPT {
            *known = Default::default();
        }
        known.size += days.len();
        known.by_periods.insert(periods, days.clone());
        days
    }

    /// About how many of a set's series have this many values of a key in the batch.
    pub fn series_per(&self, values: usize, set: &GroupedSet) -> usize {
        let in_batch = set.rows_per_key * self.periods.len() as u64 / self.job.periods.len() as u64;
        (values as u64 * set.series).div_ceil(in_batch.max(set.series)) as usize
    }

    /// Without the last digits of an approximation, as in the SQL, so that equal values tie.
    pub fn settled<'c, I: Int>(&self, column: &'c Column<I>) -> Option<Cow<'c, Column<I>>> {
        let is_inexact = column.denominators.is_some() || column.scale >= EXACT_PLACES;
        if I::UNBOUNDED && is_inexact && !self.delicate.is_empty() {
            column.rounded(SETTLED_SCALE)
        } else {
            Some(Cow::Borrowed(column))
        }
    }

    /// With every digit, but 0 wherever it settles to 0.
    pub fn divisor<'c, I: Int>(&self, column: &'c Column<I>) -> Option<Cow<'c, Column<I>>> {
        let Cow::Owned(settled) = self.settled(column)? else { return Some(Cow::Borrowed(column)) };
        let mut divisor = column.clone();
        let values = divisor.numerators.iter_mut().zip(&settled.numerators);
        values.filter(|(_, settled)| settled.is_zero()).for_each(|(value, _)| *value = I::zero());
        Some(Cow::Owned(divisor))
    }

    /// What one series has to work out for these nodes. Its surroundings have the rest.
    pub fn order(&self, roots: &[NodeId]) -> Vec<NodeId> {
        self.stage.graph.reach_until(roots.iter().copied(), |node| {
            matches!(node, Node::Total(_) | Node::Parent(_) | Node::Rank(_))
        })
    }
}
