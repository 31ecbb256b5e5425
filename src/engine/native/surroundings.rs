//! What a series needs of others: its rank among them, its parent's values and the grand total's.

use std::sync::{Arc, OnceLock};

use bigdecimal::num_bigint::BigInt;
use foldhash::HashMap;

use super::UNBOUNDED;
use super::column::Column;
use super::program::Program;
use super::rank::{Ranking, rank};
use crate::expr::decimal::Int;
use crate::expr::{Node, NodeId};
use crate::metrics::GroupingSet;
use crate::store::Group;

/// For the series of one grouping set, by the node that asks.
pub struct Surroundings<'a> {
    pub program: &'a Program<'a>,
    pub set: GroupingSet,
    pub group: &'a Group,
    pub ranks: HashMap<NodeId, Ranking>,
    /// With the position, up there, of each series' own.
    above: HashMap<NodeId, (Arc<Above<'a>>, Vec<u32>)>,
}

/// One node's values in a coarser set, each series worked out when it is first needed.
pub struct Above<'a> {
    of: NodeId,
    order: Vec<NodeId>,
    around: Surroundings<'a>,
    columns: Vec<Cached>,
}

/// `None` is an overflow.
#[derive(Default)]
pub struct Cached(OnceLock<Option<Column<i128>>>, OnceLock<Option<Column<BigInt>>>);

pub trait Tier: Int {
    fn cache(cached: &Cached) -> &OnceLock<Option<Column<Self>>>;
}

impl Tier for i128 {
    fn cache(cached: &Cached) -> &OnceLock<Option<Column<Self>>> {
        &cached.0
    }
}

impl Tier for BigInt {
    fn cache(cached: &Cached) -> &OnceLock<Option<Column<Self>>> {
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
        let columns = (0..around.group.series_count()).map(|_| Cached::default()).collect();
        Arc::new(Self { of, order: program.order(&[of]), around, columns })
    }
}

impl<'a> Surroundings<'a> {
    pub fn new(program: &'a Program<'a>, totals: &Totals<'a>, set: GroupingSet, roots: &[NodeId]) -> Self {
        let (graph, group) = (&program.stage.graph, program.group(set));
        let mut around = Self { program, set, group, ranks: HashMap::default(), above: HashMap::default() };
        for id in
            graph.reach_until(roots.iter().copied(), |node| matches!(node, Node::Total(_) | Node::Parent(_)))
        {
            let above = match graph[id] {
                Node::Total(_) => totals.0[&id].clone(),
                Node::Parent(of) => Above::new(program, totals, program.stage.cube.list.parent(set), of),
                Node::Rank(of) => {
                    let ranking = rank::<i128>(&around, of).or_else(|| rank::<BigInt>(&around, of));
                    around.ranks.insert(id, ranking.expect(UNBOUNDED));
                    continue;
                }
                _ => continue,
            };
            let mut series_of = vec![0; program.snapshot.leaf_count()];
            for series in 1..above.around.group.series_count() {
                above
                    .around
                    .group
                    .leaves(series)
                    .iter()
                    .for_each(|&leaf| series_of[leaf as usize] = series as u32);
            }
            let own =
                (0..group.series_count()).map(|series| series_of[group.leaves(series)[0] as usize]).collect();
            around.above.insert(id, (above, own));
        }
        around
    }

    /// The value of a `Total` or a `Parent` for one series.
    pub fn above<I: Tier>(&self, id: NodeId, index: usize) -> Option<&Column<I>> {
        let (above, own) = &self.above[&id];
        let series = own[index] as usize;
        let evaluate = || {
            Some(above.around.evaluate::<I>(&above.order, series)?.columns.remove(&above.of)?.into_owned())
        };
        I::cache(&above.columns[series]).get_or_init(evaluate).as_ref()
    }
}
