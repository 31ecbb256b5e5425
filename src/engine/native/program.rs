//! What is the same for every series of a stage.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::Job;
use super::column::Column;
use super::distinct::Ledgers;
use super::operators::EXACT_PLACES;
use crate::calendar::{Calendar, DateRange, Span, days_between};
use crate::expr::decimal::Int;
use crate::expr::{Fold, Node, NodeId, Op, Precision, SETTLED_SCALE};
use crate::metrics::GroupingSet;
use crate::project::Stage;
use crate::store::{Group, Layout, Snapshot};

pub struct Program<'a> {
    pub stage: &'a Stage,
    pub snapshot: &'a Snapshot,
    pub calendar: &'a Calendar,
    layout: &'a Layout,
    total: &'a Group,
    /// The days of each table, to the end of its last period.
    pub covered: Vec<Range<usize>>,
    pub window_starts: HashMap<Span, Vec<usize>>,
    pub ledgers: Ledgers,
    /// The nodes that other nodes read.
    pub consumed: HashSet<NodeId>,
    /// The approximations whose last digits could change a result: they are compared, rounded, multiplied
    /// or part of a divisor.
    pub delicate: HashSet<NodeId>,
}

impl<'a> Program<'a> {
    pub fn new(job: &Job<'a>, total: &'a Group) -> Self {
        let (stage, snapshot, calendar) = (job.stage, &job.source.snapshot, job.calendar);
        let covered = |days: &DateRange| {
            let last_cell = calendar.cells[calendar.cells.partition_point(|cell| cell.date <= days.last) - 1];
            days_between(snapshot.range.first, days.first) as usize..last_cell.last_day + 1
        };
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
        let spans = nodes.iter().filter_map(|&id| {
            if let Node::Window { span, .. } | Node::Turnover(_, span) = graph[id] {
                Some(span)
            } else {
                None
            }
        });
        let starts = |span| (span, (0..snapshot.range.len()).map(calendar.window_start(span)).collect());
        Self {
            stage,
            snapshot,
            calendar,
            layout: &job.source.layout,
            total,
            covered: job.coverage.iter().map(covered).collect(),
            ledgers: Ledgers::default(),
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

    /// The one set that may be needed without being published is the grand total.
    pub fn group(&self, set: GroupingSet) -> &'a Group {
        self.layout.group(set).unwrap_or(self.total)
    }
}
