//! Walks the graph for one series.

use std::borrow::Cow;

use foldhash::HashMap;

use super::column::Column;
use super::program::Program;
use super::surroundings::{Surroundings, Tier};
use super::{operators, parts, window};
use crate::calendar::Period;
use crate::expr::{Node, NodeId, Op};

pub struct Evaluated<'a, I: Tier> {
    pub columns: HashMap<NodeId, Cow<'a, Column<I>>>,
    /// On that day or, in a coarser cube, so far in its period.
    pub has_facts: Vec<bool>,
}

impl Surroundings<'_> {
    /// `None` if `I` is too small.
    pub fn evaluate<I: Tier>(&self, order: &[NodeId], index: usize) -> Option<Evaluated<'_, I>> {
        let program @ Program { stage, snapshot, calendar, window_starts, .. } = self.program;
        let (cube, days, leaves) = (&stage.cube, program.days(), self.group.leaves(index));
        let mut columns: HashMap<NodeId, Cow<Column<I>>> = HashMap::default();
        for &id in order {
            if !I::UNBOUNDED && program.delicate.contains(&id) {
                return None;
            }
            let column = match &stage.graph[id] {
                Node::Total(_) | Node::Parent(_) => {
                    columns.insert(id, Cow::Borrowed(self.above(id, index)?));
                    continue;
                }
                Node::Null => Column::constant(None, 0, days),
                Node::Number(number) => {
                    let scale = number.fractional_digit_count().max(0);
                    let (unscaled, _) = number.with_scale(scale).into_bigint_and_scale();
                    Column::constant(Some(I::from_big(&unscaled)?), scale as u32, days)
                }
                Node::Part(part) => {
                    let position = cube.position(*part);
                    parts::roll_up(
                        snapshot,
                        &snapshot.parts[position],
                        cube.parts[position].part.rule,
                        leaves,
                    )?
                }
                Node::Turnover(part, span) => program.ledgers.turnover(
                    snapshot,
                    &snapshot.parts[cube.position(*part)],
                    leaves,
                    &window_starts[span],
                ),
                Node::Covered(part) => {
                    let table = cube.table(*part);
                    let (is_in_set, covered) = (cube.tables[table].is_in(self.set), &program.covered[table]);
                    Column::flags((0..days).map(|day| is_in_set.then(|| covered.contains(&day))))
                }
                Node::Measure { of, .. } => Column::clone(&columns[of]),
                Node::Apply(op, operands) => {
                    let operand = |(position, id)| match (op, position) {
                        (Op::Compare(_) | Op::Round(..) | Op::Sign, _) => program.settled(&columns[id]),
                        (Op::Divide, 1) => program.divisor(&columns[id]),
                        _ => Some(Cow::Borrowed(&*columns[id])),
                    };
                    let operands: Vec<_> = operands.iter().enumerate().map(operand).collect::<Option<_>>()?;
                    let operands: Vec<_> = operands.iter().map(|operand| &**operand).collect();
                    operators::apply(*op, &operands, !program.consumed.contains(&id))?
                }
                Node::Shift { of, by } => {
                    let in_range = |&day: &i32| usize::try_from(day).ok().filter(|&day| day < days);
                    columns[of].moved(calendar.steps[by].iter().map(in_range))
                }
                Node::Window { of, fold, span } => window::fold(&columns[of], *fold, &window_starts[span])?,
                Node::Rank(_) => {
                    let mut column = Column::constant(None, 0, days);
                    for &(day, rank) in &self.ranks[&id][index] {
                        (column.numerators[day as usize], column.defined[day as usize]) =
                            (I::from(rank.into()), true);
                    }
                    column
                }
                Node::Column(_) | Node::Sql { .. } => unreachable!("such a stage runs in the database"),
            };
            columns.insert(id, Cow::Owned(column));
        }
        Some(Evaluated { columns, has_facts: program.has_facts(leaves) })
    }
}

impl Program<'_> {
    fn has_facts(&self, leaves: &[u32]) -> Vec<bool> {
        let (snapshot, cube) = (self.snapshot, &self.stage.cube);
        let mut has_facts = vec![false; self.days()];
        for &leaf in
            leaves.iter().filter(|&&leaf| cube.streams[snapshot.streams[leaf as usize] as usize].has_facts)
        {
            snapshot.days_of(leaf).iter().for_each(|&day| has_facts[day as usize] = true);
        }
        if cube.calendar.grain != Period::Day {
            let mut first_day = 0;
            for cell in &self.calendar.cells {
                (first_day..cell.last_day).for_each(|day| has_facts[day + 1] |= has_facts[day]);
                first_day = cell.last_day + 1;
            }
        }
        has_facts
    }
}
