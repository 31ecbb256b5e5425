//! What all the stages on one first stage have in common: its tables, its parts and its calendar.

use itertools::Itertools;
use jiff::civil::Date;

use super::jinja::CubeCall;
use super::{Kind, Node, NodeId, Settings};
use crate::calendar::{Period, Weekday};
use crate::db::{Relation, check_name};
use crate::diagnostic::{Mistakes, Place, Result, problem};
use crate::expr::PartId;
use crate::metrics::{CubeList, Frame, GroupingSet, MemberSql, Part, Registry, Resolver, Rule};

const DEFAULT_CUBE_LIST: &str = "dim_cube_config.csv";

pub struct Cube {
    /// The name of the first stage.
    pub name: String,
    pub list: CubeList,
    pub tables: Vec<FactTable>,
    /// What the first stage stores of the facts, and all that later stages can draw on.
    pub parts: Vec<StoredAs>,
    pub streams: Vec<Stream>,
    pub calendar: CalendarRules,
    pub start: Option<Date>,
    pub through: Option<Date>,
    /// The nodes of its tables and of its calendar.
    pub inputs: Vec<NodeId>,
    pub place: Place,
}

/// A table of facts. One whose metrics differ in the dimensions that they lack is here once for each.
pub struct FactTable {
    pub relation: Relation,
    pub date_column: (String, Place),
    pub granularity: Period,
    /// For each slot; `None` where its metrics exist only rolled up.
    pub members: Vec<Option<MemberSql>>,
    /// For each of the cube list's filters.
    pub filtered: Vec<MemberSql>,
}

pub struct StoredAs {
    pub id: PartId,
    pub part: Part,
    pub stream: usize,
}

/// Rows of one shape from one table.
#[derive(Clone, Copy, PartialEq)]
pub struct Stream {
    pub table: usize,
    pub shape: Shape,
    /// Whether a row says that its series has facts that day. Each table has one such stream.
    pub has_facts: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Sums, counts, minima and maxima.
    Aggregates,
    /// The ids of one distinct count.
    Sightings,
    /// How one balance moves.
    Changes,
}

pub struct CalendarRules {
    pub grain: Period,
    pub week_start: Weekday,
    /// A month, from 1.
    pub fiscal_year_start: u8,
    /// With each day's `week_start`, `month_start`, `quarter_start` and `year_start`. It overrules the others.
    pub table: Option<Relation>,
}

impl FactTable {
    /// The grouping set that rolls up just what the table lacks.
    pub fn lacks(&self) -> GroupingSet {
        GroupingSet::rolling_up(self.members.iter().positions(Option::is_none))
    }

    pub fn is_in(&self, set: GroupingSet) -> bool {
        set.0 & self.lacks().0 == self.lacks().0
    }
}

impl Cube {
    pub(super) fn new(
        node: &Node,
        call: &CubeCall,
        nodes: &[Node],
        registry: &Registry,
        settings: &Settings,
    ) -> Result<Self, Mistakes> {
        let (config, place, mut mistakes) = (&node.config, &node.place, Mistakes::default());
        if let Some((start, through)) =
            config.start.zip(config.through).filter(|(start, through)| start > through)
        {
            mistakes
                .push(problem!("`start` is {start}, after `through`, {through}").at(&place.find("start")));
        }
        let mut resolver = Resolver::for_checking(registry);
        let key =
            |key: &String| mistakes.keep(resolver.key(key).map_err(|mistake| mistake.at(&place.find(key))));
        let roots = call.metrics.iter().filter_map(key).collect_vec();
        let list = mistakes
            .keep(CubeList::read(&settings.root, config.dimensions.as_deref().unwrap_or(DEFAULT_CUBE_LIST)));
        let calendar = config.calendar.as_ref().and_then(|name| {
            mistakes.keep(find_table(name, nodes).map_err(|mistake| mistake.at(&place.find(name))))
        });
        mistakes.check()?;

        let named =
            nodes.iter().position(|node| node.name == call.facts).map(NodeId).expect("refs are checked");
        let mut cube = Self {
            name: node.name.clone(),
            list: list.expect("there were no mistakes"),
            tables: Vec::new(),
            parts: Vec::new(),
            streams: Vec::new(),
            calendar: CalendarRules {
                grain: config.granularity.unwrap_or(Period::Day),
                week_start: config.week_start.unwrap_or(settings.week_start),
                fiscal_year_start: config.fiscal_year_start.unwrap_or(settings.fiscal_year_start).0,
                table: calendar.map(|id| nodes[id.0].relation.clone()),
            },
            start: config.start,
            through: config.through,
            inputs: calendar.into_iter().collect(),
            place: place.clone(),
        };
        for id in resolver.graph.parts(roots) {
            let part = registry.part(id);
            let input = if is_called(&nodes[named.0], &part.table) {
                Ok(named)
            } else {
                find_table(&part.table, nodes)
            };
            let Some(input) = mistakes.keep(input.map_err(|mistake| mistake.at(&part.place))) else {
                continue;
            };
            let date =
                call.date.as_ref().filter(|_| input == named).map(|date| (date.clone(), place.find(date)));
            cube.inputs.push(input);
            if let Some(table) = mistakes.keep(cube.table_of(part, &nodes[input.0], date, registry)) {
                cube.add(id, part, table);
            }
        }
        if let Some(StoredAs { part, .. }) = cube.parts.first().filter(|_| !cube.inputs.contains(&named)) {
            let mistake = problem!(
                "`{}` comes from `{}`, but `{}` cubes `{}`",
                part.metric,
                part.table,
                node.name,
                call.facts
            );
            mistakes
                .push(mistake.at(&part.place).help("correct the metric's `table`, or the table in `cube()`"));
        }
        mistakes.check()?;
        cube.mark_facts();
        Ok(cube)
    }

    fn table_of(
        &self,
        part: &Part,
        node: &Node,
        date: Option<(String, Place)>,
        registry: &Registry,
    ) -> Result<FactTable> {
        let (name, grain) = (&node.name, self.calendar.grain);
        let entry = registry.tables.values().find(|entry| is_called(node, &entry.name));
        let date_column = date.or(entry.map(|entry| entry.date_column.clone())).ok_or_else(|| {
            problem!("`{}` comes from `{name}`, whose date column is not known", part.metric)
                .at(&part.place)
                .help(format!("declare it under `tables:`, as `- {{name: {}, date_column: …}}`", part.table))
        })?;
        check_name(&date_column.0).map_err(|mistake| mistake.at(&date_column.1))?;
        if let Some(entry) = entry.filter(|entry| entry.granularity > grain) {
            return Err(problem!(
                "the facts of `{name}` are {}, so `{}` cannot be {}",
                entry.granularity.adjective(),
                self.name,
                grain.adjective()
            )
            .at(&entry.place)
            .help(format!(
                "set `granularity='{}'` in {}",
                entry.granularity.adjective(),
                self.place
            )));
        }
        let lacks = |dimension: &str| part.rolled_up.iter().find(|(lacked, _)| lacked == dimension);
        let member = |dimension: &str, column: &str, place: &Place| {
            let usual = MemberSql::of_column(column, place);
            registry
                .dimensions
                .get(dimension)
                .map_or(Ok(usual.clone()), |entry| entry.member(|table| is_called(node, table), usual))
        };
        let members = self.list.slots.iter().map(|slot| {
            lacks(&slot.name).is_none().then(|| member(&slot.name, &slot.column, &slot.place)).transpose()
        });
        let filtered = self.list.filters.iter().map(|filter| match lacks(&filter.name) {
            Some((_, place)) => {
                Err(problem!("the cube list filters by `{}`, which `{}` lacks", filter.name, part.metric)
                    .at(place)
                    .help("it would cover more than the other metrics do, so cube it in another model"))
            }
            None => member(&filter.name, &filter.column, &filter.place),
        });
        let granularity = entry.map_or(Period::Day, |entry| entry.granularity);
        Ok(FactTable {
            relation: node.relation.clone(),
            date_column,
            granularity,
            members: members.try_collect()?,
            filtered: filtered.try_collect()?,
        })
    }

    fn add(&mut self, id: PartId, part: &Part, table: FactTable) {
        let known = self
            .tables
            .iter()
            .position(|known| known.relation == table.relation && known.lacks() == table.lacks());
        let table = known.unwrap_or_else(|| {
            self.tables.push(table);
            self.tables.len() - 1
        });
        let shape = match part.rule {
            Rule::Distinct => Shape::Sightings,
            Rule::Opening | Rule::Closing => Shape::Changes,
            _ => Shape::Aggregates,
        };
        let wanted = Stream { table, shape, has_facts: false };
        let shared = self.streams.iter().position(|stream| *stream == wanted && shape == Shape::Aggregates);
        self.parts.push(StoredAs { id, part: part.clone(), stream: shared.unwrap_or(self.streams.len()) });
        self.streams.extend(shared.is_none().then_some(wanted));
    }

    fn mark_facts(&mut self) {
        for table in 0..self.tables.len() {
            let find =
                |shape| self.streams.iter().position(|stream| stream.table == table && stream.shape == shape);
            match find(Shape::Aggregates).or(find(Shape::Sightings)) {
                Some(stream) => self.streams[stream].has_facts = true,
                None => self.streams.push(Stream { table, shape: Shape::Aggregates, has_facts: true }),
            }
        }
    }

    /// The position of a part among those stored.
    pub fn position(&self, part: PartId) -> usize {
        self.parts
            .iter()
            .position(|stored| stored.id == part)
            .expect("stages are checked against the stored parts")
    }

    /// The position of the table that a part comes from.
    pub fn table(&self, part: PartId) -> usize {
        self.streams[self.parts[self.position(part)].stream].table
    }

    pub fn frame(&self) -> Frame {
        let has_gaps = self.tables.len() > 1 || self.tables.iter().any(|table| table.lacks().0 != 0);
        Frame { grain: self.calendar.grain, has_gaps }
    }

    /// The names of its tables, for messages.
    pub fn facts(&self) -> String {
        self.tables.iter().map(|table| table.relation.plain()).unique().join(" and ")
    }
}

/// A source goes by `source.table`, or by its table's name alone.
fn is_called(node: &Node, name: &str) -> bool {
    let is_source = matches!(node.kind, Kind::Source)
        && node.name.split_once('.').is_some_and(|(_, table)| table == name);
    node.name == name || node.relation.name == name || is_source
}

fn find_table(name: &str, nodes: &[Node]) -> Result<NodeId> {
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
