//! Follows a part to its table, and a dimension to its column, through any enrichers on the way.

use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;

use super::enricher::{Enricher, EnricherStage, Enrichers};
use super::facts::{Carried, FactTable, Lookup, Pass, PassShape, PassSource, Wanted};
use super::{Kind, Node, NodeId, Settings};
use crate::calendar::{Period, Span};
use crate::db::{check_name, identifier};
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Place, Result, problem};
use crate::expr::{self, Graph};
use crate::metrics::{CubeList, MemberSql, Operand, Part, Registry, Resolver, Rule};
use crate::tabular::column_name;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Origin {
    Node(NodeId),
    Enricher(String),
}

/// Finds the tables of parts.
pub struct Finder<'a> {
    pub nodes: &'a [Node],
    pub registry: &'a Registry,
    pub enrichers: &'a Enrichers,
    pub settings: &'a Settings,
    /// The table in `cube()`. It goes before any other of its name.
    pub named: Option<NodeId>,
    /// Date columns that go before the registry's.
    pub dates: Vec<(NodeId, (String, Place))>,
    /// The cube lists that name columns, each with the tables that it is for. With none, it is for any.
    pub lists: Vec<(&'a CubeList, Vec<NodeId>)>,
    /// The enrichers being followed, outermost first.
    pub open: Vec<String>,
}

impl Finder<'_> {
    /// The facts of a part, with a member for each dimension.
    pub fn table_of(&mut self, part: &Part, wanted: &[Wanted]) -> Result<FactTable> {
        let origin = self.origin(part)?;
        self.table(&origin, part, wanted, Carried::default())
    }

    fn origin(&self, part: &Part) -> Result<Origin> {
        if part.is_enriched {
            return Ok(Origin::Enricher(part.table.clone()));
        }
        let named = self.named.filter(|named| is_called(&self.nodes[named.0], &part.table));
        let found = named.map_or_else(|| find_table(&part.table, self.nodes), Ok);
        found.map(Origin::Node).map_err(|mistake| mistake.at(&part.place))
    }

    fn table(
        &mut self,
        origin: &Origin,
        part: &Part,
        wanted: &[Wanted],
        carried: Carried,
    ) -> Result<FactTable> {
        match origin {
            Origin::Node(id) => self.plain(*id, part, wanted),
            Origin::Enricher(name) => {
                self.inside(name, |finder, enricher| finder.enriched(enricher, part, wanted, carried))
            }
        }
    }

    fn inside<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self, &Arc<Enricher>) -> Result<T>,
    ) -> Result<T> {
        let enricher = &self.enrichers[name];
        if let Some(start) = self.open.iter().position(|open| open == name) {
            let circle = self.open[start..].join(" -> ");
            return Err(
                problem!("enrichers need one another in a circle: {circle} -> {name}").at(&enricher.place)
            );
        }
        self.open.push(name.to_owned());
        let outcome = work(self, enricher);
        self.open.pop();
        outcome
    }

    fn plain(&mut self, id: NodeId, part: &Part, wanted: &[Wanted]) -> Result<FactTable> {
        let node = &self.nodes[id.0];
        let entry = self.registry.tables.values().find(|entry| is_called(node, &entry.name));
        let given = self.dates.iter().find(|(table, _)| *table == id).map(|(_, date)| date);
        let (date, date_place) =
            given.or(entry.map(|entry| &entry.date_column)).cloned().ok_or_else(|| {
                problem!("`{}` comes from `{}`, whose date column is not known", part.metric, node.name)
                    .at(&part.place)
                    .help(format!(
                        "declare it under `tables:`, as `- {{name: {}, date_column: …}}`",
                        part.table
                    ))
            })?;
        check_name(&date).map_err(|mistake| mistake.at(&date_place))?;
        let is_from_file = matches!(node.kind, Kind::Seed) && !self.settings.reads_as_dbt(node.path());
        let date_column = (if is_from_file { column_name(&date) } else { date }, date_place);
        let mut table = FactTable {
            relation: node.relation.clone(),
            is_from_file,
            pass: None,
            lookups: Vec::new(),
            date_column,
            granularity: entry.map_or(Period::Day, |entry| entry.granularity),
            declared: entry.map(|entry| entry.place.clone()),
            members: Vec::new(),
            filtered: Vec::new(),
            presumed: Vec::new(),
            inputs: vec![id],
        };
        for dimension in wanted {
            let member = self.member(&mut table, id, part, dimension, wanted)?;
            table.members.push(Some(member));
        }
        Ok(table)
    }

    /// By the column map, or else by an enricher, or else by a column of that name.
    fn member(
        &mut self,
        table: &mut FactTable,
        id: NodeId,
        part: &Part,
        dimension: &Wanted,
        wanted: &[Wanted],
    ) -> Result<MemberSql> {
        let lists = self.lists.iter().filter(|(_, tables)| tables.is_empty() || tables.contains(&id));
        let listed = lists.flat_map(|(list, _)| &list.columns).find(|(name, _)| *name == dimension.name);
        let column = listed.map_or(&dimension.column, |(_, column)| column);
        let dimension = &Wanted { column: table.column(column), ..dimension.clone() };
        let (node, usual) = (&self.nodes[id.0], MemberSql::of_column(&dimension.column, &dimension.place));
        let Some(entry) = self.registry.dimensions.get(&dimension.name) else {
            table.presumed.push(dimension.clone());
            return Ok(usual);
        };
        let mapped = entry.mapped(|name| is_called(node, name));
        let mapped =
            mapped.and_then(|own| Some(MemberSql::of_column(&table.column(&own.column?), &own.place)));
        let Some((name, place)) = entry.enricher().filter(|_| mapped.is_none()) else {
            if mapped.is_none() && entry.needs_column() {
                table.presumed.push(dimension.clone());
            }
            return Ok(entry.member(mapped.unwrap_or(usual), table.is_in_trino()));
        };
        if table.lookups.iter().all(|lookup| lookup.dimension != dimension.name) {
            let lookup = self.inside(name, |finder, enricher| {
                let declared = declared(enricher, wanted);
                let keys =
                    declared.iter().map(|key| finder.member(table, id, part, key, wanted)).try_collect()?;
                let own = Some((Origin::Node(id), part.clone()));
                let pass = finder
                    .pass(enricher, PassShape::Members, own, Carried::default(), |_, _| Ok(declared))?;
                Ok(Lookup { dimension: dimension.name.clone(), pass: Arc::new(pass), keys })
            })?;
            table.inputs.extend(inputs(&lookup.pass));
            table.lookups.push(lookup);
        }
        let position = table.lookups.iter().position(|lookup| lookup.dimension == dimension.name);
        let found = MemberSql::of_column(&format!("cube_d{}", position.expect("just added") + 1), &place);
        Ok(MemberSql { column: None, ..entry.member(found, false) })
    }

    fn enriched(
        &mut self,
        enricher: &Arc<Enricher>,
        part: &Part,
        wanted: &[Wanted],
        carried: Carried,
    ) -> Result<FactTable> {
        let (name, key) = (&enricher.name, &part.metric);
        let shape = match enricher.stage {
            EnricherStage::Table => PassShape::Fact,
            EnricherStage::Joined => PassShape::DateAndMembers,
            EnricherStage::Result => {
                return Err(problem!("`{key}` is added to a finished result, by the enricher `{name}`")
                    .at(&part.place)
                    .help("a query can ask for it as it is; it cannot be cubed, take a suffix or be in a formula"));
            }
        };
        let pass = self.pass(enricher, shape, None, carried, |finder, origins| {
            let mut dimensions = declared(enricher, wanted);
            if shape == PassShape::DateAndMembers {
                let shared = finder.registry.dimensions.keys().filter(|key| finder.is_shared(key, origins));
                dimensions.extend(shared.map(|key| find_wanted(key, wanted, &enricher.place)));
                if let Some(stray) = wanted.iter().find(|other| !finder.follows(&other.name, &dimensions, 0))
                {
                    return Err(problem!("`{key}` cannot be split or filtered by `{}`", stray.name)
                        .at(&enricher.place)
                        .note(format!(
                            "the rows of its enricher have {}",
                            quoted(dimensions.iter().map(|own| &own.name).unique())
                        ))
                        .help(format!("add `{}` to the `dimensions` of `{name}`", stray.name)));
                }
            }
            Ok(dimensions
                .into_iter()
                .chain(wanted.iter().cloned())
                .unique_by(|own| own.name.clone())
                .collect())
        })?;
        let member = |dimension: &Wanted| {
            let position =
                pass.dimensions.iter().position(|name| *name == dimension.name).expect("it was added");
            Some(MemberSql {
                sql: identifier(&pass.column(position)),
                column: None,
                place: dimension.place.clone(),
            })
        };
        let coarsest = pass.sources.iter().map(|source| &source.table).max_by_key(|table| table.granularity);
        Ok(FactTable {
            relation: pass.sources[0].table.relation.clone(),
            is_from_file: false,
            lookups: Vec::new(),
            date_column: ("cube_date".to_owned(), pass.sources[0].table.date_column.1.clone()),
            granularity: pass.granularity(),
            declared: coarsest.and_then(|table| table.declared.clone()),
            members: wanted.iter().map(member).collect(),
            filtered: Vec::new(),
            presumed: Vec::new(),
            inputs: inputs(&pass).collect(),
            pass: Some(Arc::new(pass)),
        })
    }

    /// `own` is a table whose rows must be among those of the pass, whether or not it has a metric for it.
    fn pass(
        &mut self,
        enricher: &Arc<Enricher>,
        shape: PassShape,
        own: Option<(Origin, Part)>,
        carried: Carried,
        dimensions: impl FnOnce(&Self, &[Origin]) -> Result<Vec<Wanted>>,
    ) -> Result<Pass> {
        let (graph, metrics) = self.metrics(enricher)?;
        let parts = graph.parts(metrics.clone()).into_iter().map(|id| (id, self.registry.part(id).clone()));
        let parts = parts.chain(carried.parts.clone()).unique_by(|(id, _)| *id);
        let mut parts: Vec<_> =
            parts.map(|(id, part)| self.origin(&part).map(|origin| (origin, id, part))).try_collect()?;
        let mut handed_on = Carried::default();
        if let Some(last) =
            self.last_on_facts(parts.iter().map(|(origin, ..)| origin)).filter(|_| shape == PassShape::Fact)
        {
            handed_on.columns = enricher.columns.iter().chain(&carried.columns).cloned().collect();
            let through = Origin::Enricher(last.clone());
            for (origin, id, part) in parts.iter_mut().filter(|(origin, ..)| *origin != through) {
                handed_on.parts.push((*id, part.clone()));
                let (rule, operand) = (
                    if part.rule == Rule::Count { Rule::Sum } else { part.rule },
                    Operand::Column(Carried::column(*id)),
                );
                *part = Part {
                    table: last.clone(),
                    is_enriched: true,
                    rule,
                    operand,
                    filter: None,
                    null_fact: None,
                    ..part.clone()
                };
                *origin = through.clone();
            }
        }
        let mut firsts = Vec::from_iter(own);
        for (origin, _, part) in &parts {
            if firsts.iter().all(|(known, _)| known != origin) {
                firsts.push((origin.clone(), part.clone()));
            }
        }
        if firsts.is_empty() {
            return Err(problem!("no metric of the enricher `{}` comes from facts", enricher.name)
                .at(&enricher.place));
        }
        let dimensions = dimensions(self, &firsts.iter().map(|(origin, _)| origin.clone()).collect_vec())?;
        let mut sources = Vec::new();
        for (origin, first) in &firsts {
            let table = self.table(origin, first, &dimensions, handed_on.clone())?;
            let own = parts
                .iter()
                .filter(|(other, ..)| other == origin)
                .map(|(_, id, part)| (*id, table.part(part)));
            sources.push(PassSource { parts: own.collect(), table });
        }
        if shape == PassShape::Fact && sources.len() > 1 {
            let tables = sources.iter().map(|source| source.table.name()).join(" and ");
            return Err(problem!("the metrics of the enricher `{}` come from {tables}", enricher.name)
                .at(&enricher.place.find("metrics"))
                .help("only one table has rows of its own to run on; use `stage='joined'`"));
        }
        let dimensions = dimensions.into_iter().map(|dimension| dimension.name).collect();
        Ok(Pass { enricher: enricher.clone(), dimensions, sources, graph, metrics, shape, carried })
    }

    /// The enricher's metrics, which must have a value for one row by itself.
    fn metrics(&self, enricher: &Enricher) -> Result<(Graph, Vec<expr::NodeId>)> {
        let mut resolver = Resolver::for_checking(self.registry);
        let resolve = |key: &String| {
            let (root, place) = (resolver.key(key)?, enricher.place.find(key));
            let is_of_one_row = |id| match &resolver.graph[id] {
                expr::Node::Measure { part, span, .. } => {
                    *span == Span::Days(1) && self.registry.part(*part).rule != Rule::Distinct
                }
                expr::Node::Sql { windowed, .. } => !windowed,
                node => matches!(
                    node,
                    expr::Node::Null | expr::Node::Number(_) | expr::Node::Part(_) | expr::Node::Apply(..)
                ),
            };
            if resolver.graph.reach([root]).into_iter().all(is_of_one_row) {
                return Ok(root);
            }
            Err(problem!("`{key}` has no value for one row by itself")
                .at(&place)
                .help("distinct counts, balances and suffixes are there only for `stage='result'`"))
        };
        let roots = enricher.metrics.iter().map(resolve).try_collect()?;
        Ok((resolver.graph, roots))
    }

    /// The origins, and all that their enrichers read.
    fn behind(&self, origins: &[Origin]) -> IndexSet<Origin> {
        let (mut found, mut next): (IndexSet<_>, _) = (origins.iter().cloned().collect(), 0);
        while let Some(origin) = found.get_index(next) {
            // A mistake in an enricher is reported when it is followed.
            if let Origin::Enricher(name) = origin
                && let Ok((graph, roots)) = self.metrics(&self.enrichers[name])
            {
                found.extend(
                    graph.parts(roots).into_iter().flat_map(|id| self.origin(self.registry.part(id))),
                );
            }
            next += 1;
        }
        found
    }

    /// Of the enrichers among these that keep one row for each fact, one that none of the others needs.
    fn last_on_facts<'o>(&self, origins: impl Iterator<Item = &'o Origin>) -> Option<String> {
        let on_facts = origins.unique().filter_map(|origin| match origin {
            Origin::Enricher(name) if self.enrichers[name].stage == EnricherStage::Table => {
                Some((name, origin))
            }
            _ => None,
        });
        on_facts
            .max_by_key(|(_, origin)| self.behind(std::slice::from_ref(origin)).len())
            .map(|(name, _)| name.clone())
    }

    /// Whether the registry maps the dimension to every table behind these.
    fn is_shared(&self, dimension: &str, origins: &[Origin]) -> bool {
        self.behind(origins).iter().all(|origin| match origin {
            Origin::Node(id) => self.registry.dimensions[dimension]
                .mapped(|name| is_called(&self.nodes[id.0], name))
                .is_some(),
            Origin::Enricher(_) => true,
        })
    }

    /// Whether the dimension is among these, or is looked up by them, so that it splits none of their rows.
    fn follows(&self, dimension: &str, known: &[Wanted], depth: usize) -> bool {
        let lookup = self.registry.dimensions.get(dimension).and_then(|entry| entry.enricher());
        known.iter().any(|own| own.name == dimension)
            || lookup.filter(|_| depth < self.enrichers.len()).is_some_and(|(name, _)| {
                self.enrichers[name].dimensions.iter().all(|key| self.follows(key, known, depth + 1))
            })
    }
}

fn declared(enricher: &Enricher, wanted: &[Wanted]) -> Vec<Wanted> {
    enricher.dimensions.iter().map(|name| find_wanted(name, wanted, &enricher.place.find(name))).collect()
}

fn find_wanted(name: &str, wanted: &[Wanted], place: &Place) -> Wanted {
    let known = wanted.iter().find(|known| known.name == name).cloned();
    known.unwrap_or_else(|| Wanted { name: name.to_owned(), column: name.to_owned(), place: place.clone() })
}

fn inputs(pass: &Pass) -> impl Iterator<Item = NodeId> {
    pass.sources.iter().flat_map(|source| &source.table.inputs).chain(&pass.enricher.inputs).copied()
}

/// A source goes by `source.table`, or by its table's name alone.
pub(super) fn is_called(node: &Node, name: &str) -> bool {
    let is_source = matches!(node.kind, Kind::Source)
        && node.name.split_once('.').is_some_and(|(_, table)| table == name);
    node.name == name || node.relation.name == name || is_source
}

pub(super) fn find_table(name: &str, nodes: &[Node]) -> Result<NodeId> {
    let exact = nodes.iter().position(|node| node.name == name);
    let found = exact
        .map_or_else(|| nodes.iter().positions(|node| is_called(node, name)).collect(), |exact| vec![exact]);
    match found[..] {
        [only] if nodes[only].is_published() || matches!(nodes[only].kind, Kind::Source) => Ok(NodeId(only)),
        [_] => Err(problem!("`{name}` has no table that a cube could read")
            .help("materialize it as a view or a table")),
        [] => Err(problem!("no model, seed or source is named `{name}`")
            .suggest(name, nodes.iter().map(|node| &node.name))),
        _ => Err(problem!("several tables are called `{name}`")
            .help(format!("write {}", found.iter().map(|&index| &nodes[index].name).format(" or ")))),
    }
}
