//! A catalog's formulas in the expression graph, without the adjustments and with them.

use std::collections::HashMap;

use indexmap::IndexSet;
use sqlparser::ast::Expr;

use super::Catalog;
use crate::calendar::{Period, Span};
use crate::db::literal;
use crate::diagnostic::{Result, problem};
use crate::expr::{Graph, Node, NodeId, Op, PartId, Scope, lower, lower_term};
use crate::plan::{Leaves, Printer};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reading {
    /// From the inputs alone.
    Engine,
    /// Each KPI that it uses has its adjustments.
    Final,
}

#[derive(PartialEq, Eq, Hash)]
enum Leaf {
    Input(String),
    Adjustment(String),
}

pub struct Formulas {
    graph: Graph,
    leaves: IndexSet<Leaf>,
    values: HashMap<(String, Reading), NodeId>,
    reading: Reading,
}

/// The nodes of one KPI.
#[derive(Clone, Copy)]
pub struct KpiNodes {
    pub engine: NodeId,
    /// With the adjustments of the KPIs that it uses, but not its own.
    pub inherited: NodeId,
    pub adjustment: NodeId,
}

impl Formulas {
    fn empty() -> Self {
        Self {
            graph: Graph::default(),
            leaves: IndexSet::new(),
            values: HashMap::new(),
            reading: Reading::Engine,
        }
    }

    /// Fails unless a catalog may hold the formula.
    pub fn check(formula: &Expr) -> Result<()> {
        lower(formula, &mut Self::empty()).map(drop)
    }

    /// With the nodes of each KPI, as the catalog lists them.
    pub fn new(catalog: &Catalog) -> Result<(Self, Vec<KpiNodes>)> {
        let (mut formulas, mut nodes) = (Self::empty(), vec![None; catalog.kpis.len()]);
        for &position in &catalog.order {
            let (id, kpi) = catalog.kpis.get_index(position).expect("it is a position");
            let (engine, inherited) =
                (formulas.term(&kpi.formula, Reading::Engine)?, formulas.term(&kpi.formula, Reading::Final)?);
            let (mut adjustment, mut adjusted) = (formulas.graph.number(0), inherited);
            if kpi.is_adjustable {
                adjustment = formulas.leaf(Leaf::Adjustment(id.clone()));
                adjusted = formulas.graph.apply(Op::Add, [inherited, adjustment]);
            }
            formulas
                .values
                .extend([((id.clone(), Reading::Engine), engine), ((id.clone(), Reading::Final), adjusted)]);
            nodes[position] = Some(KpiNodes { engine, inherited, adjustment });
        }
        Ok((formulas, nodes.into_iter().flatten().collect()))
    }

    /// A formula, or any part of one.
    pub fn term(&mut self, expr: &Expr, reading: Reading) -> Result<NodeId> {
        self.reading = reading;
        lower_term(expr, self)
    }

    pub fn is_condition(&self, id: NodeId) -> bool {
        self.graph.is_condition(id) == Some(true)
    }

    fn leaf(&mut self, leaf: Leaf) -> NodeId {
        self.graph.add(Node::Part(PartId(self.leaves.insert_full(leaf).0)))
    }

    /// Over rows that have `inputs` and `deltas`, each a JSON object of numbers.
    pub fn printer(&self, roots: &[NodeId]) -> Result<Printer<'_>> {
        let sql = |leaf: &Leaf| match leaf {
            Leaf::Input(id) => format!("(inputs -> {})::numeric", literal(id)),
            Leaf::Adjustment(id) => format!("coalesce((deltas -> {})::numeric, 0)", literal(id)),
        };
        Printer::packed(&self.graph, Leaves::of_terms(self.leaves.iter().map(sql).collect()), roots)
    }
}

impl Scope for Formulas {
    fn graph(&mut self) -> &mut Graph {
        &mut self.graph
    }

    fn grain(&self) -> Period {
        Period::Day
    }

    fn name(&mut self, name: &str) -> Result<NodeId> {
        let known = self.values.get(&(name.to_owned(), self.reading)).copied();
        Ok(known.unwrap_or_else(|| self.leaf(Leaf::Input(name.to_owned()))))
    }

    fn allow_more(&self, expr: &dyn std::fmt::Display) -> Result<()> {
        Err(problem!("`{:.200}` is not allowed in a formula", expr.to_string()).help(
            "use numbers, + - * /, comparisons, `case`, and abs, ceil, coalesce, floor, greatest, least, nullif, round, sign, sqrt and trunc; places are a whole number, as in `round(x, 2)`",
        ))
    }

    fn over(&mut self, _: NodeId, _: Span) -> Result<NodeId> {
        unreachable!("windows are not allowed")
    }

    fn only_where_known(&mut self, value: NodeId, _: NodeId) -> NodeId {
        value
    }
}
