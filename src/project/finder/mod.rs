//! Follows a part to its table, and a dimension to its column, through any enrichers on the way.

mod passes;

use std::sync::Arc;

use itertools::Itertools;

use super::enricher::{Enricher, Enrichers};
use super::facts::{Carried, FactTable, Lookup, Pass, PassShape, Wanted};
use super::{Kind, Node, NodeId, Settings};
use crate::calendar::Period;
use crate::db::check_name;
use crate::diagnostic::{Place, Result, problem};
use crate::metrics::{CubeList, MemberSql, Part, Registry};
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
        let named = self.named.filter(|named| self.nodes[named.0].is_called(&part.table));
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
        let entry = self.registry.tables.values().find(|entry| node.is_called(&entry.name));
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
        let mapped = entry.mapped(|name| node.is_called(name));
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

pub(super) fn find_table(name: &str, nodes: &[Node]) -> Result<NodeId> {
    let exact = nodes.iter().position(|node| node.name == name);
    let found = exact
        .map_or_else(|| nodes.iter().positions(|node| node.is_called(name)).collect(), |exact| vec![exact]);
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
