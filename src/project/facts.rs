//! Where facts come from: a table, or what an enricher makes of tables, and how each gives its dimensions.

use std::sync::Arc;

use itertools::Itertools;

use super::enricher::{Enricher, EnricherStage, Enrichers};
use super::{Kind, Node, NodeId};
use crate::calendar::{Period, Span};
use crate::db::{Relation, check_name, identifier};
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Place, Result, problem};
use crate::expr::{self, Graph, PartId};
use crate::metrics::{GroupingSet, MemberSql, Part, Registry, Resolver, Rule};

/// A table of facts. One whose metrics differ in the dimensions that they lack is in a cube once for each.
#[derive(Clone)]
pub struct FactTable {
    /// With a `pass`, the first of the tables behind it.
    pub relation: Relation,
    /// The enricher whose rows are the facts.
    pub pass: Option<Arc<Pass>>,
    pub lookups: Vec<Lookup>,
    pub date_column: (String, Place),
    pub granularity: Period,
    /// Where the granularity is declared.
    pub declared: Option<Place>,
    /// For each slot; `None` where its metrics exist only rolled up.
    pub members: Vec<Option<MemberSql>>,
    /// For each of the cube list's filters.
    pub filtered: Vec<MemberSql>,
    /// The dimensions that nothing declares for this table, and that it must have as columns.
    pub presumed: Vec<Wanted>,
    /// The nodes that it reads.
    pub inputs: Vec<NodeId>,
}

/// A dimension, and the column that it is in unless the registry says otherwise.
#[derive(Clone)]
pub struct Wanted {
    pub name: String,
    pub column: String,
    pub place: Place,
}

/// One run of an enricher, and the rows that it is given.
pub struct Pass {
    pub enricher: Arc<Enricher>,
    /// Those that it declares, then those that are only carried through it.
    pub dimensions: Vec<String>,
    pub sources: Vec<PassSource>,
    pub graph: Graph,
    /// For each metric that it declares.
    pub metrics: Vec<expr::NodeId>,
    pub shape: PassShape,
}

/// What a pass has one row for.
#[derive(Clone, Copy, PartialEq)]
pub enum PassShape {
    Fact,
    DateAndMembers,
    /// With the date or the period, only if the enricher declares it.
    Members,
}

pub struct PassSource {
    /// Its members are those of the pass's dimensions.
    pub table: FactTable,
    pub parts: Vec<(PartId, Part)>,
}

/// A dimension that an enricher gives, joined to a table.
#[derive(Clone)]
pub struct Lookup {
    pub dimension: String,
    pub pass: Arc<Pass>,
    /// The table's own members, for each of the pass's dimensions.
    pub keys: Vec<MemberSql>,
}

impl Pass {
    /// The column that one of its dimensions is in.
    pub fn column(&self, position: usize) -> String {
        self.enricher.dimensions.get(position).cloned().unwrap_or_else(|| format!("cube_m{}", position + 1))
    }

    /// Whether leaving out some members of a dimension beforehand changes nothing for the others.
    pub fn keeps_apart(&self, dimension: &str) -> bool {
        self.enricher.keeps_apart(dimension) && self.dimensions.iter().any(|name| name == dimension)
    }

    /// What one of its rows covers.
    pub fn granularity(&self) -> Period {
        self.sources.iter().map(|source| source.table.granularity).max().unwrap_or(Period::Day)
    }
}

impl FactTable {
    /// The grouping set that rolls up just what the table lacks.
    pub fn lacks(&self) -> GroupingSet {
        GroupingSet::rolling_up(self.members.iter().positions(Option::is_none))
    }

    pub fn is_in(&self, set: GroupingSet) -> bool {
        set.0 & self.lacks().0 == self.lacks().0
    }

    pub fn enricher(&self) -> Option<&str> {
        self.pass.as_ref().map(|pass| pass.enricher.name.as_str())
    }

    /// For messages.
    pub fn name(&self) -> String {
        self.enricher().map_or_else(|| self.relation.plain(), |name| format!("the enricher {name}"))
    }

    /// Every run of an enricher that goes into it, each after those that it needs.
    pub fn passes(&self) -> Vec<&Pass> {
        let own = self.pass.iter().chain(self.lookups.iter().map(|lookup| &lookup.pass));
        own.flat_map(|pass| pass.sources.iter().flat_map(|source| source.table.passes()).chain([&**pass]))
            .collect()
    }

    /// The real tables whose facts these are.
    pub fn origins(&self) -> Vec<&Self> {
        let behind =
            self.pass.as_ref().map(|pass| pass.sources.iter().flat_map(|source| source.table.origins()));
        behind.map_or_else(|| vec![self], Iterator::collect)
    }

    /// Itself, and every table that an enricher reads for it.
    pub fn with_sources(&self) -> Vec<&Self> {
        let sources =
            self.passes().into_iter().flat_map(|pass| pass.sources.iter().map(|source| &source.table));
        [self].into_iter().chain(sources).collect()
    }
}

#[derive(Clone, PartialEq)]
enum Origin {
    Node(NodeId),
    Enricher(String),
}

/// Finds the tables of parts.
pub struct Finder<'a> {
    pub nodes: &'a [Node],
    pub registry: &'a Registry,
    pub enrichers: &'a Enrichers,
    /// The table in `cube()`. It goes before any other of its name.
    pub named: Option<NodeId>,
    /// Date columns that go before the registry's.
    pub dates: Vec<(NodeId, (String, Place))>,
    /// The enrichers being followed, outermost first.
    pub open: Vec<String>,
}

impl Finder<'_> {
    /// The facts of a part, with a member for each dimension.
    pub fn table_of(&mut self, part: &Part, wanted: &[Wanted]) -> Result<FactTable> {
        let origin = self.origin(part)?;
        self.table(&origin, part, wanted)
    }

    fn origin(&self, part: &Part) -> Result<Origin> {
        if part.is_enriched {
            return Ok(Origin::Enricher(part.table.clone()));
        }
        let named = self.named.filter(|named| is_called(&self.nodes[named.0], &part.table));
        let found = named.map_or_else(|| find_table(&part.table, self.nodes), Ok);
        found.map(Origin::Node).map_err(|mistake| mistake.at(&part.place))
    }

    fn table(&mut self, origin: &Origin, part: &Part, wanted: &[Wanted]) -> Result<FactTable> {
        match origin {
            Origin::Node(id) => self.plain(*id, part, wanted),
            Origin::Enricher(name) => {
                self.inside(name, |finder, enricher| finder.enriched(enricher, part, wanted))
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
        let date_column = given.or(entry.map(|entry| &entry.date_column)).cloned().ok_or_else(|| {
            problem!("`{}` comes from `{}`, whose date column is not known", part.metric, node.name)
                .at(&part.place)
                .help(format!("declare it under `tables:`, as `- {{name: {}, date_column: …}}`", part.table))
        })?;
        check_name(&date_column.0).map_err(|mistake| mistake.at(&date_column.1))?;
        let mut table = FactTable {
            relation: node.relation.clone(),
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
        let (node, usual) = (&self.nodes[id.0], MemberSql::of_column(&dimension.column, &dimension.place));
        let Some(entry) = self.registry.dimensions.get(&dimension.name) else {
            table.presumed.push(dimension.clone());
            return Ok(usual);
        };
        let mapped = entry.mapped(|name| is_called(node, name));
        let Some((name, place)) = entry.enricher().filter(|_| mapped.is_none()) else {
            if mapped.is_none() && entry.needs_column() {
                table.presumed.push(dimension.clone());
            }
            return Ok(entry.member(mapped.unwrap_or(usual)));
        };
        if table.lookups.iter().all(|lookup| lookup.dimension != dimension.name) {
            let lookup = self.inside(name, |finder, enricher| {
                let declared = declared(enricher, wanted);
                let keys =
                    declared.iter().map(|key| finder.member(table, id, part, key, wanted)).try_collect()?;
                let own = Some((Origin::Node(id), part.clone()));
                let pass = finder.pass(enricher, PassShape::Members, own, |_, _| Ok(declared))?;
                Ok(Lookup { dimension: dimension.name.clone(), pass: Arc::new(pass), keys })
            })?;
            table.inputs.extend(inputs(&lookup.pass));
            table.lookups.push(lookup);
        }
        let position = table.lookups.iter().position(|lookup| lookup.dimension == dimension.name);
        let found = MemberSql::of_column(&format!("cube_d{}", position.expect("just added") + 1), &place);
        Ok(MemberSql { column: None, ..entry.member(found) })
    }

    fn enriched(&mut self, enricher: &Arc<Enricher>, part: &Part, wanted: &[Wanted]) -> Result<FactTable> {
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
        let pass = self.pass(enricher, shape, None, |finder, origins| {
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
        dimensions: impl FnOnce(&Self, &[Origin]) -> Result<Vec<Wanted>>,
    ) -> Result<Pass> {
        let (graph, metrics) = self.metrics(enricher)?;
        let parts = graph.parts(metrics.clone()).into_iter().map(|id| (id, self.registry.part(id).clone()));
        let parts: Vec<_> =
            parts.map(|(id, part)| self.origin(&part).map(|origin| (origin, id, part))).try_collect()?;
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
            let own =
                parts.iter().filter(|(other, ..)| other == origin).map(|(_, id, part)| (*id, part.clone()));
            sources.push(PassSource { table: self.table(origin, first, &dimensions)?, parts: own.collect() });
        }
        if shape == PassShape::Fact && sources.len() > 1 {
            let tables = sources.iter().map(|source| source.table.name()).join(" and ");
            return Err(problem!("the metrics of the enricher `{}` come from {tables}", enricher.name)
                .at(&enricher.place.find("metrics"))
                .help("only one table has rows of its own to run on; use `stage='joined'`"));
        }
        let dimensions = dimensions.into_iter().map(|dimension| dimension.name).collect();
        Ok(Pass { enricher: enricher.clone(), dimensions, sources, graph, metrics, shape })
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

    /// Whether the registry maps the dimension to every table behind these.
    fn is_shared(&self, dimension: &str, origins: &[Origin]) -> bool {
        let (entry, mut pending, mut seen) =
            (&self.registry.dimensions[dimension], origins.to_vec(), Vec::new());
        while let Some(origin) = pending.pop() {
            match &origin {
                _ if seen.contains(&origin) => continue,
                Origin::Node(id) if entry.mapped(|name| is_called(&self.nodes[id.0], name)).is_none() => {
                    return false;
                }
                Origin::Node(_) => {}
                Origin::Enricher(name) => {
                    // A mistake in it is reported when it is followed.
                    let Ok((graph, roots)) = self.metrics(&self.enrichers[name]) else { continue };
                    pending.extend(
                        graph.parts(roots).into_iter().flat_map(|id| self.origin(self.registry.part(id))),
                    );
                }
            }
            seen.push(origin);
        }
        true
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
