//! Turns keys into graph nodes, following formulas and suffix templates.

use std::collections::HashMap;

use itertools::Itertools;
use sqlparser::ast::Expr;

use super::definition::Aggregate;
use super::registry::Metric;
use super::{Frame, Registry};
use crate::calendar::{Period, Span};
use crate::diagnostic::wording::number;
use crate::diagnostic::{Place, Result, problem};
use crate::expr::{CellColumn, Graph, Node, NodeId, Op, PartId, Scope, lower, parse_expression, size};

/// Formulas are followed by recursion, and the stack is finite.
const MAX_DEPTH: usize = 200;
/// The operations of a formula and of those that it is written in terms of, one inside another.
const MAX_HEIGHT: usize = 2000;

pub struct Resolver<'a> {
    registry: &'a Registry,
    frame: Frame,
    pub graph: Graph,
    /// The keys resolved so far, those that stages define included.
    pub known: HashMap<String, NodeId>,
    /// The keys being resolved, outermost first.
    open: Vec<String>,
    /// Of their formulas, added up.
    height: usize,
    /// Where the formula being compiled was written, and its metric's own sources by alias.
    formula: Option<(Place, HashMap<String, NodeId>)>,
    /// While the registry is checked, what stands in for a key that it cannot define by itself.
    placeholder: Option<NodeId>,
}

impl<'a> Resolver<'a> {
    pub fn new(registry: &'a Registry, frame: Frame, graph: Graph, known: HashMap<String, NodeId>) -> Self {
        Self { registry, frame, graph, known, open: Vec::new(), height: 0, formula: None, placeholder: None }
    }

    /// For keys on their own, outside any cube.
    pub fn for_checking(registry: &'a Registry) -> Self {
        let mut graph = Graph::default();
        let placeholder = Some(graph.add(Node::Null));
        Self { placeholder, ..Self::new(registry, Frame::DAILY, graph, HashMap::new()) }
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
        let Some(suffix) = name.suffixes.last() else { return self.metric(name.metric) };
        let base = &key[..key.len() - suffix.name.len() - 1];
        self.key(base)?;
        let expansion = suffix.expand(base, &self.registry.templates)?;
        let expr = parse_expression(&expansion.formula).map_err(|mistake| mistake.at(&expansion.place))?;
        // The place is left to the caller: more often than not, the pairing is what is wrong.
        let id = self.expression(&expr, &expansion.place);
        id.map_err(|mistake| mistake.note(format!("`{key}` is {} applied to `{base}`", expansion.place)))
    }

    fn metric(&mut self, metric: &Metric) -> Result<NodeId> {
        let (key, definition, grain) = (&metric.key, &metric.definition, self.frame.grain);
        if let Some(supported) = metric
            .granularities
            .as_ref()
            .filter(|supported| self.placeholder.is_none() && !supported.contains(&grain))
        {
            return Err(problem!("`{key}` cannot be {}", grain.adjective())
                .note(format!(
                    "its `supported_granularities`, at {}, are {}",
                    metric.place,
                    supported.iter().map(|period| period.adjective()).format(", ")
                ))
                .help("set the `granularity` to one of them"));
        }
        let value = match (&definition.formula, &definition.sources[..]) {
            (Some((expr, place)), sources) => {
                let mut aliases = HashMap::new();
                for source in sources {
                    let value = self.combined(std::slice::from_ref(source), definition.rule)?;
                    aliases.insert(source.alias.clone().unwrap_or_else(|| key.clone()), value);
                }
                self.lower(expr, place, aliases).map_err(|mistake| mistake.at(place))?
            }
            (None, []) => self.placeholder.ok_or_else(|| {
                problem!("`{key}` has no definition").help(format!(
                    "give it `sources` or a `formula` at {}, or select `… as {key}` first",
                    metric.place
                ))
            })?,
            (None, sources) => self.combined(sources, definition.rule)?,
        };
        // A lone part has its stand-in inside, where a window can keep it.
        let is_part =
            matches!(self.graph[value], Node::Part(_) | Node::Measure { .. }) && definition.formula.is_none();
        Ok(match metric.null_value.clone().filter(|_| !is_part) {
            Some(stand_in) => {
                let operands = [value, self.graph.number(stand_in)];
                let filled = self.graph.apply(Op::Coalesce, operands);
                definition.sources.first().map_or(filled, |source| {
                    self.registry.part(source.part).confine(filled, source.part, self.frame, &mut self.graph)
                })
            }
            None => value,
        })
    }

    /// The rule over the facts of all the sources.
    fn combined(&mut self, sources: &[Aggregate], rule: &str) -> Result<NodeId> {
        let op = match rule {
            "min" => Op::Least,
            "max" => Op::Greatest,
            _ => Op::Add,
        };
        let mut combine = |parts: Vec<PartId>| -> Result<_> {
            let values: Vec<_> =
                parts.into_iter().map(|part| self.measure(part, self.frame.span())).try_collect()?;
            Ok(values.into_iter().reduce(|a, b| self.graph.apply(op, [a, b])))
        };
        let value = combine(sources.iter().map(|source| source.part).collect())?.expect("there is a source");
        let count = combine(sources.iter().filter_map(|source| source.count).collect())?;
        Ok(count.map_or(value, |count| self.graph.apply(Op::Divide, [value, count])))
    }

    fn measure(&mut self, part: PartId, span: Span) -> Result<NodeId> {
        self.registry.part(part).measure(part, span, self.frame, &mut self.graph)
    }

    /// Compiles an expression that was written at `place`.
    pub fn expression(&mut self, expr: &Expr, place: &Place) -> Result<NodeId> {
        self.lower(expr, place, HashMap::new())
    }

    fn lower(&mut self, expr: &Expr, place: &Place, aliases: HashMap<String, NodeId>) -> Result<NodeId> {
        let height = size::height(expr);
        if self.height + height > MAX_HEIGHT {
            return Err(problem!("formulas chain more than {} operations", number(MAX_HEIGHT as u64))
                .help("put runs of terms in brackets, or add them up in the model of the facts"));
        }
        let outer = self.formula.replace((place.clone(), aliases));
        self.height += height;
        let id = lower(expr, self);
        self.height -= height;
        self.formula = outer;
        id
    }

    /// Takes a stage's `… as key`, which must agree with the registry if that defines the key.
    pub fn bind(&mut self, key: &str, id: NodeId) -> Result<()> {
        let name = self.registry.parse_key(key)?;
        let definition = &name.metric.definition;
        if name.suffixes.is_empty() && definition.sources.is_empty() && definition.formula.is_none() {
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

    fn grain(&self) -> Period {
        self.frame.grain
    }

    fn name(&mut self, name: &str) -> Result<NodeId> {
        if let Some(&own) = self.formula.as_ref().and_then(|(_, aliases)| aliases.get(name)) {
            return Ok(own);
        }
        if let Some(column) = CellColumn::named(name) {
            return Ok(self.graph.add(Node::Column(column)));
        }
        self.key(self.registry.aliased(name).unwrap_or(name)).map_err(|mistake| {
            match self.formula.as_ref().and_then(|(place, _)| place.search(name)) {
                Some(place) => mistake.at(&place),
                None => mistake,
            }
        })
    }

    fn over(&mut self, of: NodeId, span: Span) -> Result<NodeId> {
        let (registry, frame) = (self.registry, self.frame);
        self.graph.map_parts(of, |graph, id, part| match graph[id] {
            Node::Measure { span, .. } if span != frame.span() => Err(crate::expr::windowed_already()),
            _ => {
                let of = registry.part(part).measure(part, span, frame, graph)?;
                // A query's range may cut into a period, but not into a window of that same period.
                Ok(match graph[of] {
                    Node::Measure { accumulation, .. }
                        if span == frame.span() && frame.grain != Period::Day =>
                    {
                        graph.add(Node::Measure { part, span, of, accumulation })
                    }
                    _ => of,
                })
            }
        })
    }

    fn only_where_known(&mut self, value: NodeId, like: NodeId) -> NodeId {
        // Past a choice, an undefined part need not make the whole undefined.
        let is_end = |node: &Node| {
            matches!(
                node,
                Node::Measure { .. } | Node::Apply(Op::Coalesce | Op::If | Op::Greatest | Op::Least, _)
            )
        };
        self.graph.reach_until([like], is_end).into_iter().fold(value, |value, id| match self.graph[id] {
            Node::Measure { part, .. } if self.registry.part(part).null_value.is_none() => {
                self.frame.mask(value, part, &mut self.graph)
            }
            _ => value,
        })
    }
}
