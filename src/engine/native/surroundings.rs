//! What a series needs of others: its rank among them, its parent's values and the grand total's.

use std::sync::{Arc, Mutex, OnceLock};

use bigdecimal::num_bigint::BigInt;
use foldhash::HashMap;
use itertools::Itertools;

use super::UNBOUNDED;
use super::column::Column;
use super::days::Days;
use super::program::Program;
use super::rank::Ranking;
use crate::expr::decimal::Int;
use crate::expr::{Node, NodeId};
use crate::metrics::GroupingSet;
use crate::store::Partition;

/// How many parents' values are kept for each thread. Their children are worked out one after another.
const PARENTS_KEPT: usize = 8;

/// For the series of one grouping set, by the node that asks.
pub struct Surroundings<'a> {
    pub program: &'a Program<'a>,
    pub set: GroupingSet,
    pub partition: Arc<Partition>,
    pub ranks: HashMap<NodeId, Ranking>,
    above: HashMap<NodeId, Arc<Above<'a>>>,
    /// The position of each series' parent in its own set. Empty if no node asks.
    parents: Vec<u32>,
}

/// One node's values in a coarser set, each series worked out when it is first needed.
pub struct Above<'a> {
    of: NodeId,
    order: Vec<NodeId>,
    around: Surroundings<'a>,
    columns: Mutex<HashMap<u32, Arc<Cached>>>,
}

/// `None` is an overflow.
type Slot<I> = OnceLock<Option<(Arc<Column<I>>, Arc<Days>)>>;

#[derive(Default)]
pub struct Cached(Slot<i128>, Slot<BigInt>);

pub trait Tier: Int {
    fn cache(cached: &Cached) -> &Slot<Self>;
}

impl Tier for i128 {
    fn cache(cached: &Cached) -> &Slot<Self> {
        &cached.0
    }
}

impl Tier for BigInt {
    fn cache(cached: &Cached) -> &Slot<Self> {
        &cached.1
    }
}

/// The grand total's values, which every set shares.
#[derive(Default)]
pub struct Totals<'a>(HashMap<NodeId, Arc<Above<'a>>>);

impl<'a> Totals<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let (mut totals, set) = (Self::default(), GroupingSet::total(program.stage.cube.list.slots.len()));
        for id in program.stage.own_nodes() {
            if let Node::Total(of) = program.stage.graph[id] {
                let above = Above::new(program, &totals, set, of);
                totals.0.insert(id, above);
            }
        }
        totals
    }
}

impl<'a> Above<'a> {
    fn new(program: &'a Program<'a>, totals: &Totals<'a>, set: GroupingSet, of: NodeId) -> Arc<Self> {
        let around = Surroundings::new(program, totals, set, &[of]);
        Arc::new(Self { of, order: program.order(&[of]), around, columns: Mutex::default() })
    }

    fn cached(&self, series: u32) -> Arc<Cached> {
        let mut columns = self.columns.lock().expect("no holder panics");
        if columns.len() >= PARENTS_KEPT * rayon::current_num_threads() && !columns.contains_key(&series) {
            columns.clear();
        }
        columns.entry(series).or_default().clone()
    }
}

impl<'a> Surroundings<'a> {
    pub fn new(program: &'a Program<'a>, totals: &Totals<'a>, set: GroupingSet, roots: &[NodeId]) -> Self {
        let (graph, layout) = (&program.stage.graph, &program.job.source.layout);
        let (partition, (ranks, above, parents)) = (layout.partition(set), Default::default());
        let mut around = Self { program, set, partition, ranks, above, parents };
        for id in
            graph.reach_until(roots.iter().copied(), |node| matches!(node, Node::Total(_) | Node::Parent(_)))
        {
            match graph[id] {
                Node::Total(_) => _ = around.above.insert(id, totals.0[&id].clone()),
                Node::Parent(of) => {
                    let coarser = program.stage.cube.list.parent(set);
                    if around.parents.is_empty() {
                        let series_of = layout.series_of(coarser);
                        around.parents =
                            around.partition.firsts().map(|leaf| series_of[leaf as usize]).collect();
                    }
                    around.above.insert(id, Above::new(program, totals, coarser, of));
                }
                Node::Rank(of) => {
                    let ranking =
                        Ranking::new::<i128>(&around, of).or_else(|| Ranking::new::<BigInt>(&around, of));
                    around.ranks.insert(id, ranking.expect(UNBOUNDED));
                }
                _ => {}
            }
        }
        around
    }

    /// The set's series, with those of one parent together.
    pub fn by_family(&self) -> Vec<u32> {
        (0..self.partition.len() as u32).sorted_by_key(|&series| self.parents.get(series as usize)).collect()
    }

    /// The value of a `Total` or a `Parent` for one series.
    pub fn above<I: Tier>(&self, id: NodeId, index: usize, days: &Arc<Days>) -> Option<Arc<Column<I>>> {
        let Above { of, order, around, .. } = &*self.above[&id];
        let series = if let Node::Parent(_) = self.program.stage.graph[id] { self.parents[index] } else { 0 };
        let evaluate = || {
            // It has all the facts of the series that asks, and so all of its days.
            let days = self.program.days_near(around.partition.leaves(series as usize))?;
            Some((around.evaluate::<I>(order, series as usize, &days)?.columns.remove(of)?, days))
        };
        let (column, its_days) = I::cache(&self.above[&id].cached(series)).get_or_init(evaluate).clone()?;
        let quarters = &self.program.job.source.snapshot.quarters;
        Some(if days.offsets == its_days.offsets {
            column
        } else {
            column.moved(days.among(&its_days, quarters)).into()
        })
    }
}
