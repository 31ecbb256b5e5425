//! Turns keys into graph nodes, following formulas and suffix templates.

use std::collections::HashMap;

use sqlparser::ast::Expr;

use super::Registry;
use super::registry::Definition;
use crate::calendar::Span;
use crate::diagnostic::{Place, Result, problem};
use crate::expr::{CellColumn, Fold, Graph, Node, NodeId, Scope, lower, parse_expression};

/// Formulas are followed by recursion, and the stack is finite.
const MAX_DEPTH: usize = 200;

pub struct Resolver<'a> {
    registry: &'a Registry,
    pub graph: Graph,
    /// The keys resolved so far, those that stages define included.
    pub known: HashMap<String, NodeId>,
    /// The keys being resolved, outermost first.
    open: Vec<String>,
    /// Where the formula being compiled was written.
    place: Option<Place>,
    /// What stands in for a key that a stage has yet to define.
    placeholder: Option<NodeId>,
}

impl<'a> Resolver<'a> {
    pub fn new(registry: &'a Registry, graph: Graph, known: HashMap<String, NodeId>) -> Self {
        Self { registry, graph, known, open: Vec::new(), place: None, placeholder: None }
    }

    pub(super) fn for_checking(registry: &'a Registry) -> Self {
        let mut graph = Graph::default();
        let placeholder = Some(graph.add(Node::Null));
        Self { placeholder, ..Self::new(registry, graph, HashMap::new()) }
    }

    pub fn key(&mut self, key: &str) -> Result<NodeId> {
        if let Some(&id) = self.known.get(key) {
            return Ok(id);
        }
        if let Some(start) = self.open.iter().position(|open| open == key) {
            return Err(problem!("formulas go in a circle: {} -> {key}", self.open[start..].join(" -> ")));
        }
        if self.open.len() == MAX_DEPTH {
            return Err(problem!("formulas are nested more than {MAX_DEPTH} deep"));
        }
        self.open.push(key.to_owned());
        let id = self.define(key);
        self.open.pop();
        self.known.insert(key.to_owned(), id.clone()?);
        id
    }

    fn define(&mut self, key: &str) -> Result<NodeId> {
        let name = self.registry.parse_key(key)?;
        if let Some(suffix) = name.suffixes.last() {
            let base = &key[..key.len() - suffix.name.len() - 1];
            self.key(base)?;
            let expansion = suffix.expand(base, &self.registry.templates)?;
            let expr =
                parse_expression(&expansion.formula).map_err(|mistake| mistake.at(&expansion.place))?;
            // The place is left to the caller: more often than not, the pairing is what is wrong.
            let id = self.expression(&expr, &expansion.place);
            return id.map_err(|mistake| {
                mistake.note(format!("`{key}` is {} applied to `{base}`", expansion.place))
            });
        }
        match &name.metric.definition {
            Definition::Aggregate(part) => Ok(self.graph.add(Node::Part(*part))),
            Definition::Formula(expr, place) => {
                self.expression(expr, place).map_err(|mistake| mistake.at(place))
            }
            Definition::ByStage => self.placeholder.ok_or_else(|| {
                problem!("`{key}` has no definition").help(format!(
                    "give it `sources` or a `formula` at {}, or select `… as {key}` first",
                    name.metric.place
                ))
            }),
        }
    }

    /// Compiles an expression that was written at `place`.
    pub fn expression(&mut self, expr: &Expr, place: &Place) -> Result<NodeId> {
        let outer = self.place.replace(place.clone());
        let id = lower(expr, self);
        self.place = outer;
        id
    }

    /// Takes a stage's `… as key`, which must agree with the registry if that defines the key.
    pub fn bind(&mut self, key: &str, id: NodeId) -> Result<()> {
        let name = self.registry.parse_key(key)?;
        if name.suffixes.is_empty() && matches!(name.metric.definition, Definition::ByStage) {
            self.known.entry(key.to_owned()).or_insert(id);
        }
        if self.key(key)? == id {
            return Ok(());
        }
        Err(problem!("`{key}` is defined differently elsewhere")
            .note(format!("`{}` is declared at {}", name.metric.key, name.metric.place))
            .help(format!("select plain `{key}` to use that definition, or give this one a key of its own")))
    }
}

impl Scope for Resolver<'_> {
    fn graph(&mut self) -> &mut Graph {
        &mut self.graph
    }

    fn name(&mut self, name: &str) -> Result<NodeId> {
        if let Some(column) = CellColumn::named(name) {
            return Ok(self.graph.add(Node::Column(column)));
        }
        self.key(name).map_err(|mistake| match self.place.as_ref().and_then(|place| place.search(name)) {
            Some(place) => mistake.at(&place),
            None => mistake,
        })
    }

    fn over(&mut self, of: NodeId, span: Span) -> Result<NodeId> {
        self.graph.map_parts(of, |graph, of, _| Ok(graph.add(Node::Window { of, fold: Fold::Sum, span })))
    }
}
