//! Formulas: exact decimals, the expression graph, and the parser that fills it.

pub mod decimal;
mod graph;
mod parse;
mod precision;
mod python;
pub mod size;

pub use graph::{
    Accumulation, CellColumn, Comparison, Fold, Graph, Node, NodeId, Op, PartId, Rounding, windowed_already,
};
pub use parse::{Scope, lower, lower_term, parse_expression, primitive, word};
pub use precision::{Precision, ROUNDED_SCALE, SETTLED_SCALE};
pub use python::refuse_python;
