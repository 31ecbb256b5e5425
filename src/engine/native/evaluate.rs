//! Walks the graph for one series.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::column::Column;
use super::operators::EXACT_PLACES;
use super::rank::Ranking;
use super::{operators, window};
use crate::calendar::{Calendar, Span};
use crate::expr::decimal::{Int, Unscaled};
use crate::expr::{Fold, Node, NodeId, Op, Precision, SETTLED_SCALE};
use crate::project::Stage;
use crate::store::{Group, Snapshot};

/// Within one group, by the id of the rank's node.
pub type Ranks = HashMap<NodeId, Ranking>;

/// What is the same for every series of a stage.
pub struct Program<'a> {
    stage: &'a Stage,
    snapshot: &'a Snapshot,
    calendar: &'a Calendar,
    window_starts: HashMap<Span, Vec<usize>>,
    /// The nodes that other nodes read.
    consumed: HashSet<NodeId>,
    /// The approximations whose last digits could change a result: they are compared, rounded, multiplied
    /// or part of a divisor.
    delicate: HashSet<NodeId>,
}

impl<'a> Program<'a> {
    pub fn new(stage: &'a Stage, snapshot: &'a Snapshot, calendar: &'a Calendar) -> Self {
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
        let spans = nodes
            .iter()
            .filter_map(|&id| if let Node::Window { span, .. } = graph[id] { Some(span) } else { None });
        let starts = |span| (span, (0..snapshot.range.len()).map(calendar.window_start(span)).collect());
        Self {
            stage,
            snapshot,
            calendar,
            window_starts: spans.map(starts).collect(),
            consumed: nodes.iter().flat_map(|&id| graph[id].operands()).copied().collect(),
            delicate: graph
                .reach(nodes.iter().copied().filter(is_sensitive).chain(divisors))
                .into_iter()
                .filter(is_approximate)
                .collect(),
        }
    }

    pub fn days(&self) -> usize {
        self.snapshot.range.len()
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
    fn divisor<'c, I: Int>(&self, column: &'c Column<I>) -> Option<Cow<'c, Column<I>>> {
        let Cow::Owned(settled) = self.settled(column)? else { return Some(Cow::Borrowed(column)) };
        let mut divisor = column.clone();
        let values = divisor.numerators.iter_mut().zip(&settled.numerators);
        values.filter(|(_, settled)| settled.is_zero()).for_each(|(value, _)| *value = I::zero());
        Some(Cow::Owned(divisor))
    }

    /// What one series has to work out for these nodes. Totals and ranks are known beforehand.
    pub fn order(&self, roots: &[NodeId]) -> Vec<NodeId> {
        self.stage
            .graph
            .reach_until(roots.iter().copied(), |node| matches!(node, Node::Total(_) | Node::Rank(_)))
    }
}

pub struct Evaluator<'a, I> {
    pub program: &'a Program<'a>,
    /// One that is missing has overflowed.
    totals: HashMap<NodeId, Column<I>>,
}

pub struct Evaluated<'a, I: Int> {
    pub columns: HashMap<NodeId, Cow<'a, Column<I>>>,
    pub has_facts: Vec<bool>,
}

impl<'a, I: Int> Evaluator<'a, I> {
    pub fn new(program: &'a Program<'a>) -> Self {
        Self { program, totals: HashMap::default() }
    }

    pub fn remember_total(&mut self, id: NodeId, of: NodeId, total: &Group, ranks: &Ranks) {
        let evaluated = self.series(&self.program.order(&[of]), total, 0, ranks);
        if let Some(column) = evaluated.map(|evaluated| evaluated.columns[&of].clone().into_owned()) {
            self.totals.insert(id, column);
        }
    }

    /// `None` if `I` is too small.
    pub fn series(
        &self,
        order: &[NodeId],
        group: &Group,
        index: usize,
        ranks: &Ranks,
    ) -> Option<Evaluated<'_, I>> {
        let Program { stage, snapshot, calendar, window_starts, consumed, delicate } = self.program;
        let (days, leaves) = (self.program.days(), group.leaves(index));
        let mut columns: HashMap<NodeId, Cow<Column<I>>> = HashMap::default();
        for &id in order {
            if !I::UNBOUNDED && delicate.contains(&id) {
                return None;
            }
            let column = match &stage.graph[id] {
                Node::Total(_) => {
                    columns.insert(id, Cow::Borrowed(self.totals.get(&id)?));
                    continue;
                }
                Node::Null => Column::constant(None, 0, days),
                Node::Number(number) => {
                    let scale = number.fractional_digit_count().max(0);
                    let (unscaled, _) = number.with_scale(scale).into_bigint_and_scale();
                    Column::constant(Some(I::from_big(&unscaled)?), scale as u32, days)
                }
                Node::Part(part) => self.part(stage.cube.position(*part), leaves)?,
                Node::Apply(op, operands) => {
                    let operand = |(position, id)| match (op, position) {
                        (Op::Compare(_) | Op::Round(..) | Op::Sign, _) => self.program.settled(&columns[id]),
                        (Op::Divide, 1) => self.program.divisor(&columns[id]),
                        _ => Some(Cow::Borrowed(&*columns[id])),
                    };
                    let operands: Vec<_> = operands.iter().enumerate().map(operand).collect::<Option<_>>()?;
                    let operands: Vec<_> = operands.iter().map(|operand| &**operand).collect();
                    operators::apply(*op, &operands, !consumed.contains(&id))?
                }
                Node::Shift { of, by } => {
                    let in_range = |&day: &i32| usize::try_from(day).ok().filter(|&day| day < days);
                    columns[of].moved(calendar.steps[by].iter().map(in_range))
                }
                Node::Window { of, fold, span } => window::fold(&columns[of], *fold, &window_starts[span])?,
                Node::Rank(_) => {
                    let mut column = Column::constant(None, 0, days);
                    for &(day, rank) in &ranks[&id][index] {
                        (column.numerators[day as usize], column.defined[day as usize]) =
                            (I::from(rank.into()), true);
                    }
                    column
                }
                Node::Column(_) | Node::Sql { .. } => unreachable!("such a stage runs in the database"),
            };
            columns.insert(id, Cow::Owned(column));
        }
        let mut has_facts = vec![false; days];
        for &leaf in leaves {
            snapshot.days[snapshot.rows(leaf)].iter().for_each(|&day| has_facts[day as usize] = true);
        }
        Some(Evaluated { columns, has_facts })
    }

    fn part(&self, position: usize, leaves: &[u32]) -> Option<Column<I>> {
        let snapshot = self.program.snapshot;
        let part = &snapshot.parts[position];
        let mut column = Column::constant(Some(I::zero()), part.scale, self.program.days());
        for &leaf in leaves {
            let mut add = |day: u32, value: I| {
                let sum = &mut column.numerators[day as usize];
                sum.checked_add(&value).map(|new| *sum = new)
            };
            let (rows, days) = (snapshot.rows(leaf), snapshot.days[snapshot.rows(leaf)].iter());
            match &part.unscaled {
                Unscaled::Small(all) => {
                    days.zip(&all[rows]).try_for_each(|(&day, &value)| add(day, value.into()))?
                }
                Unscaled::Large(all) => {
                    days.zip(&all[rows]).try_for_each(|(&day, value)| add(day, I::from_big(value)?))?
                }
            }
        }
        Some(column)
    }
}
