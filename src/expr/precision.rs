//! How many decimal places a node is published with.

use std::collections::HashMap;

use super::{Fold, Graph, Node, NodeId, Op, PartId};

/// The places kept of a quotient or a root.
pub const ROUNDED_SCALE: u32 = 6;

/// The places of a quotient or a root that count when it is compared, ranked or rounded.
pub const SETTLED_SCALE: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    /// Every value is a decimal with at most this many places.
    Exact(u32),
    Rounded,
}

impl Precision {
    pub fn scale(self) -> u32 {
        match self {
            Self::Exact(scale) => scale,
            Self::Rounded => ROUNDED_SCALE,
        }
    }

    fn combine(self, other: Self, scales: fn(u32, u32) -> u32) -> Self {
        match (self, other) {
            (Self::Exact(a), Self::Exact(b)) => Self::Exact(scales(a, b)),
            _ => Self::Rounded,
        }
    }
}

impl Graph {
    /// The precision of the roots and of all that they are made from.
    pub fn precisions(
        &self,
        roots: impl IntoIterator<Item = NodeId>,
        part_scale: impl Fn(PartId) -> u32,
    ) -> HashMap<NodeId, Precision> {
        use Precision::{Exact, Rounded};
        let mut known = HashMap::new();
        for id in self.reach(roots) {
            let node = &self[id];
            let operands = node.operands().iter().map(|operand| known[operand]);
            let precision = match node {
                Node::Number(number) => Exact(number.fractional_digit_count().max(0) as u32),
                Node::Part(part) => Exact(part_scale(*part)),
                Node::Apply(Op::Round(_, places), _) => Exact((*places).max(0) as u32),
                Node::Apply(Op::Multiply, _) => {
                    operands.fold(Exact(0), |a, b| a.combine(b, u32::saturating_add))
                }
                Node::Apply(Op::Divide | Op::Sqrt, _) | Node::Window { fold: Fold::Variance, .. } => Rounded,
                Node::Sql { .. } => Rounded,
                Node::Apply(Op::Sign, _) | Node::Rank(_) | Node::Window { fold: Fold::Count, .. } => Exact(0),
                _ if self.is_condition(id) == Some(true) => Exact(0),
                _ => operands.fold(Exact(0), |a, b| a.combine(b, u32::max)),
            };
            known.insert(id, precision);
        }
        known
    }
}
