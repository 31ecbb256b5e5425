//! The expression graph that both engines evaluate.
//!
//! A node has a value for each series and day, or is undefined there. Equal nodes are stored once,
//! and a node's operands come before it, so ids are in evaluation order.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use bigdecimal::BigDecimal;
use indexmap::IndexSet;

use crate::calendar::{Span, Step};
use crate::diagnostic::{Diagnostic, Result, problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Null,
    Number(BigDecimal),
    /// An aggregate of the series' facts on that day. Outside a `Measure`, it is a sum or a count.
    Part(PartId),
    /// For a distinct count, how many more ids the window that ends that day holds than the one before.
    Turnover(PartId, Span),
    /// Whether the part's table covers that day. Undefined in a grouping set that the table is not in.
    Covered(PartId),
    /// Just `of`, marked as the part over a span, so that another span can take its place.
    Measure {
        part: PartId,
        span: Span,
        of: NodeId,
        accumulation: Accumulation,
    },
    Apply(Op, Vec<NodeId>),
    Shift {
        of: NodeId,
        by: Step,
    },
    /// A fold of the defined values in a window.
    Window {
        of: NodeId,
        fold: Fold,
        span: Span,
    },
    /// The value that the grand total has that day.
    Total(NodeId),
    /// The value of the series one level up.
    Parent(NodeId),
    Rank(NodeId),
    Column(CellColumn),
    /// SQL that only the database understands: `pieces` with one operand between each two.
    Sql {
        pieces: Vec<String>,
        operands: Vec<NodeId>,
        windowed: bool,
    },
}

/// What a measure's values can be added up over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Accumulation {
    /// Series, and time.
    Flow,
    /// Series alone.
    Level,
    Neither,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Compare(Comparison),
    And,
    Or,
    Not,
    IsNull,
    /// Condition, then, else.
    If,
    Coalesce,
    Greatest,
    Least,
    Abs,
    Sign,
    Round(Rounding, i32),
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

impl Comparison {
    pub const ALL: [Self; 6] =
        [Self::Less, Self::LessOrEqual, Self::Equal, Self::NotEqual, Self::GreaterOrEqual, Self::Greater];

    pub fn symbol(self) -> &'static str {
        ["<", "<=", "=", "<>", ">=", ">"][self as usize]
    }

    pub fn holds(self, ordering: std::cmp::Ordering) -> bool {
        match self {
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::GreaterOrEqual => ordering.is_ge(),
            Self::Greater => ordering.is_gt(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Nearest,
    TowardZero,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Count,
    Min,
    Max,
    /// Of a sample; 0 for a single value.
    Variance,
    /// The value on the window's first day.
    First,
}

/// The columns of `cells()` that are not metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CellColumn {
    Date,
    DimKey,
    Address,
    Label,
    Level,
}

impl CellColumn {
    pub const ALL: [Self; 5] = [Self::Date, Self::DimKey, Self::Address, Self::Label, Self::Level];

    pub fn name(self) -> &'static str {
        ["date", "dim_key", "dim_key_grouping", "dim_value", "cube_level"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|column| column.name() == name)
    }
}

impl Node {
    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Null
            | Self::Number(_)
            | Self::Part(_)
            | Self::Turnover(..)
            | Self::Covered(_)
            | Self::Column(_) => &[],
            Self::Apply(_, operands) | Self::Sql { operands, .. } => operands,
            Self::Shift { of, .. }
            | Self::Window { of, .. }
            | Self::Measure { of, .. }
            | Self::Total(of)
            | Self::Parent(of)
            | Self::Rank(of) => std::slice::from_ref(of),
        }
    }

    fn operands_mut(&mut self) -> &mut [NodeId] {
        match self {
            Self::Null
            | Self::Number(_)
            | Self::Part(_)
            | Self::Turnover(..)
            | Self::Covered(_)
            | Self::Column(_) => &mut [],
            Self::Apply(_, operands) | Self::Sql { operands, .. } => operands,
            Self::Shift { of, .. }
            | Self::Window { of, .. }
            | Self::Measure { of, .. }
            | Self::Total(of)
            | Self::Parent(of)
            | Self::Rank(of) => std::slice::from_mut(of),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: IndexSet<Node>,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Graph {
    pub fn add(&mut self, node: Node) -> NodeId {
        NodeId(self.nodes.insert_full(node).0 as u32)
    }

    pub fn apply(&mut self, op: Op, operands: impl Into<Vec<NodeId>>) -> NodeId {
        let operands = operands.into();
        // PostgreSQL takes a choice among bare NULLs for text.
        let is_null = choices(op, &operands).is_some_and(|all| all.iter().all(|&id| self[id] == Node::Null));
        self.add(if is_null { Node::Null } else { Node::Apply(op, operands) })
    }

    pub fn number(&mut self, number: impl Into<BigDecimal>) -> NodeId {
        self.add(Node::Number(number.into()))
    }

    /// The mean of the defined values in a window.
    pub fn mean(&mut self, of: NodeId, span: Span) -> NodeId {
        let folds = [Fold::Sum, Fold::Count].map(|fold| self.add(Node::Window { of, fold, span }));
        self.apply(Op::Divide, folds)
    }

    /// The roots and all that they are made from, each after its operands.
    ///
    /// The order depends on the expressions alone, not on what else the graph holds.
    pub fn reach(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        self.reach_until(roots, |_| false)
    }

    /// Like [`Self::reach`], without looking into the nodes at which `stop` holds.
    pub fn reach_until(
        &self,
        roots: impl IntoIterator<Item = NodeId>,
        stop: impl Fn(&Node) -> bool,
    ) -> Vec<NodeId> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        for root in roots {
            let mut stack = vec![(root, false)];
            while let Some((id, operands_done)) = stack.pop() {
                if operands_done {
                    order.push(id);
                } else if seen.insert(id) {
                    stack.push((id, true));
                    if !stop(&self[id]) {
                        stack.extend(self[id].operands().iter().rev().map(|&operand| (operand, false)));
                    }
                }
            }
        }
        order
    }

    pub fn parts(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<PartId> {
        let part =
            |id| if let Node::Part(part) | Node::Turnover(part, _) = self[id] { Some(part) } else { None };
        self.reach(roots).into_iter().filter_map(part).collect::<IndexSet<_>>().into_iter().collect()
    }

    /// The same node on other operands.
    pub fn with_operands(&mut self, id: NodeId, operands: &[NodeId]) -> NodeId {
        let mut node = self[id].clone();
        node.operands_mut().copy_from_slice(operands);
        self.add(node)
    }

    /// The same formula with each part replaced, which is how a ratio's window comes out right.
    pub fn map_parts(
        &mut self,
        root: NodeId,
        mut replace: impl FnMut(&mut Self, NodeId, PartId) -> Result<NodeId>,
    ) -> Result<NodeId> {
        let mut mapped = HashMap::new();
        for id in self.reach_until([root], |node| matches!(node, Node::Measure { .. })) {
            let new = match self[id].clone() {
                Node::Part(part) | Node::Measure { part, .. } => replace(self, id, part)?,
                Node::Window { .. } | Node::Sql { windowed: true, .. } => {
                    return Err(windowed_already());
                }
                Node::Rank(_) => return Err(problem!("ranks cannot be added up over a window")),
                mut node => {
                    node.operands_mut().iter_mut().for_each(|operand| *operand = mapped[&*operand]);
                    self.add(node)
                }
            };
            mapped.insert(id, new);
        }
        Ok(mapped[&root])
    }

    /// Whether the node is made of its parts by adding, subtracting and scaling alone.
    pub fn is_linear(&self, root: NodeId) -> bool {
        let is_constant = |id: &NodeId| self.parts([*id]).is_empty();
        self.reach_until([root], |node| matches!(node, Node::Measure { .. })).into_iter().all(
            |id| match &self[id] {
                Node::Apply(Op::Multiply, factors) => factors.iter().any(is_constant),
                Node::Apply(Op::Divide, operands) => is_constant(&operands[1]),
                Node::Apply(Op::Add | Op::Subtract, terms) => {
                    is_constant(&id)
                        || terms.iter().all(|term| {
                            !is_constant(term) || matches!(&self[*term], Node::Number(n) if *n == 0)
                        })
                }
                Node::Apply(Op::Coalesce, _) | Node::Part(_) | Node::Number(_) | Node::Null => true,
                node => matches!(node, Node::Measure { accumulation: Accumulation::Flow, .. }),
            },
        )
    }

    /// Whether the node is true or false rather than a number; `None` if only the database knows.
    pub fn is_condition(&self, id: NodeId) -> Option<bool> {
        match &self[id] {
            Node::Covered(_) | Node::Apply(Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::IsNull, _) => {
                Some(true)
            }
            Node::Apply(op, operands) => choices(*op, operands)
                .map_or(Some(false), |choices| choices.iter().find_map(|&id| self.is_condition(id))),
            Node::Null | Node::Sql { .. } | Node::Column(_) => None,
            _ => Some(false),
        }
    }
}

/// For an operator whose value is that of one of its operands, those operands.
fn choices(op: Op, operands: &[NodeId]) -> Option<&[NodeId]> {
    match op {
        Op::If => Some(&operands[1..]),
        Op::Coalesce | Op::Greatest | Op::Least => Some(operands),
        _ => None,
    }
}

pub fn windowed_already() -> Diagnostic {
    problem!("a value that covers a window already cannot be added up over another")
}
