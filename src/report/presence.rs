//! What a missing row means. A cube leaves out both undefined values, and zeros where there are no facts.

use std::collections::HashMap;

use jiff::civil::Date;

use super::source::Source;
use crate::expr::{Fold, Node, NodeId, Op, PartId};
use crate::metrics::{GroupingSet, Rule};
use crate::project::Stage;

/// One grouping set of a published stage.
#[derive(Clone, Copy)]
pub struct Presence<'a> {
    pub stage: &'a Stage,
    pub source: &'a Source,
    pub set: GroupingSet,
}

impl Presence<'_> {
    /// Whether every series has a value on a day, whatever its facts, so that a missing row means 0.
    pub fn is_defined(&self, node: NodeId, day: Date) -> bool {
        self.source.timeline.range.contains(day) && self.look(node, day, &mut HashMap::new())
    }

    /// Whether another grouping set holds facts of the same tables of a node as this one does.
    pub fn is_alike(&self, node: NodeId, other: GroupingSet) -> bool {
        let cube = &self.stage.cube;
        let mut tables =
            self.stage.graph.parts([node]).into_iter().map(|part| &cube.tables[cube.table(part)]);
        tables.all(|table| table.is_in(other) == table.is_in(self.set))
    }

    pub fn rule(&self, part: PartId) -> Rule {
        let cube = &self.stage.cube;
        cube.parts[cube.position(part)].part.rule
    }

    /// Formulas share their operands, so without `seen` the work could double with each level.
    fn look(&self, id: NodeId, day: Date, seen: &mut HashMap<(NodeId, Date), bool>) -> bool {
        if let Some(&known) = seen.get(&(id, day)) {
            return known;
        }
        let graph = &self.stage.graph;
        let mut defined = |of: &NodeId| self.look(*of, day, seen);
        let is_defined = match &graph[id] {
            Node::Number(_) | Node::Turnover(..) => true,
            Node::Covered(part) => self.stage.cube.tables[self.stage.cube.table(*part)].is_in(self.set),
            Node::Part(part) => !self.rule(*part).is_extreme(),
            Node::Measure { of, .. } | Node::Window { of, .. } | Node::Total(of) | Node::Parent(of) => {
                defined(of)
            }
            Node::Shift { of, by } => {
                self.source.timeline.step(day, *by).is_some_and(|day| self.look(*of, day, seen))
            }
            Node::Apply(Op::If, operands) => match &graph[operands[0]] {
                Node::Covered(part) => defined(&operands[if self.covers(*part, day) { 1 } else { 2 }]),
                Node::Apply(Op::IsNull, tested) if defined(&tested[0]) => defined(&operands[2]),
                _ => operands[1..].iter().all(defined),
            },
            Node::Apply(Op::Coalesce | Op::Greatest | Op::Least, operands) => operands.iter().any(defined),
            // A divisor that is made of facts may be 0.
            Node::Apply(Op::Divide, operands) => {
                let is_count = matches!(graph[operands[1]], Node::Window { fold: Fold::Count, .. });
                (is_count || graph.parts([operands[1]]).is_empty()) && operands.iter().all(defined)
            }
            Node::Null | Node::Apply(Op::Sqrt, _) | Node::Rank(_) | Node::Column(_) | Node::Sql { .. } => {
                false
            }
            Node::Apply(_, operands) => operands.iter().all(defined),
        };
        seen.insert((id, day), is_defined);
        is_defined
    }

    fn covers(&self, part: PartId, day: Date) -> bool {
        let table = self.stage.cube.table(part);
        let period = self.source.timeline.period_of(day);
        self.stage.cube.tables[table].is_in(self.set)
            && self.source.coverage.get(table).is_some_and(|days| day >= days.first && period <= days.last)
    }
}
