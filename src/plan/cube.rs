//! A whole stage as one query.

use itertools::Itertools;
use serde_json::json;

use super::calendar::fixed_bounds;
use super::printer::Printer;
use super::{CalendarQuery, FactsQuery};
use crate::calendar::DateRange;
use crate::db::session_settings;
use crate::diagnostic::Result;
use crate::expr::{CellColumn, Node, Precision};
use crate::metrics::GroupingSet;
use crate::metrics::address::{dim_key, sentinel};
use crate::project::{Key, Project, Stage};
use crate::templates::Templates;

pub struct StageQuery<'a> {
    pub stage: &'a Stage,
    /// A query with the columns of a [`FactsQuery`].
    pub facts: &'a str,
    pub sets: &'a [GroupingSet],
}

/// The stage's long table, straight from the facts, as a script that runs in psql.
pub fn compile(stage: &Stage, project: &Project) -> Result<String> {
    let (cube, templates) = (&stage.cube, &project.templates);
    let facts = FactsQuery::new(cube, cube.through);
    let facts = if cube.through.is_none() { facts.up_to_today() } else { facts }.sql(templates)?;
    let [first, last] = [(cube.start, "min(date)"), (cube.through, "max(date)")]
        .map(|(date, found)| date.map_or_else(|| found.to_owned(), |date| format!("date '{date}'")));
    let bounds = format!("select {first}, {last} from facts having count(*) > 0");
    let query = StageQuery { stage, facts: &facts, sets: &cube.list.sets()? };
    let sql = query.render(&stage.keys, None, &bounds, templates)?;
    Ok(format!("{}\n{};\n", session_settings(&project.settings.timezone), sql.trim_end()))
}

/// Changes whenever an edit of the project would change the stage's rows.
pub fn fingerprint(stage: &Stage, project: &Project) -> Result<String> {
    let limits = stage.cube.list.slots.iter().map(|slot| slot.max_cardinality).collect_vec();
    Ok(blake3::hash(format!("{}{limits:?}", compile(stage, project)?).as_bytes()).to_string())
}

impl StageQuery<'_> {
    /// The stage's own keys at these scales: a row for each series and day, in that order.
    pub fn wide(&self, range: DateRange, scales: &[u32], templates: &Templates) -> Result<String> {
        self.render(self.stage.own_keys(), Some(scales), &fixed_bounds(range), templates)
    }

    fn render(
        &self,
        keys: &[Key],
        scales: Option<&[u32]>,
        bounds: &str,
        templates: &Templates,
    ) -> Result<String> {
        let (graph, cube) = (&self.stage.graph, &self.stage.cube);
        let (dimensions, roots) = (cube.list.names(), keys.iter().map(|key| key.node).collect_vec());
        let nodes = graph.reach(roots.clone());
        let total = GroupingSet::total(dimensions.len());
        let needs_total = nodes.iter().any(|&id| matches!(graph[id], Node::Total(_)));
        let hidden_set = Some(total).filter(|total| needs_total && !self.sets.contains(total));
        let sets = self.sets.iter().chain(&hidden_set).collect_vec();

        let is_grouped = |slot: usize| sets.iter().any(|set| set.keeps(slot));
        let slots = dimensions.iter().enumerate();
        let slots =
            slots.map(|(slot, name)| json!({ "sentinel": sentinel(name), "is_grouped": is_grouped(slot) }));
        let bits = (0..dimensions.len()).map(|slot| match (is_grouped(slot), 1 << slot) {
            (true, 1) => "grouping(m1)".to_owned(),
            (true, bit) => format!("{bit} * grouping(m{})", slot + 1),
            (false, bit) => bit.to_string(),
        });
        let list = |set: &&GroupingSet| {
            format!("({})", set.kept(dimensions.len()).map(|slot| format!("m{}", slot + 1)).format(", "))
        };
        let parts = (1..=cube.parts.len()).map(
            |part| json!({ "roll_up": format!("sum(p{part})"), "dense": format!("coalesce(p{part}, 0)") }),
        );
        let address_columns = nodes.iter().filter_map(|&id| match graph[id] {
            Node::Column(CellColumn::Date | CellColumn::DimKey) => None,
            Node::Column(column) => Some(column.name()),
            _ => None,
        });

        let printer = Printer::new(graph, cube, &roots);
        let keys = keys.iter().enumerate().map(|(index, key)| {
            let rounded =
                Some(printer.precision(key.node)).filter(|precision| *precision == Precision::Rounded);
            let value = match scales.map(|scales| scales[index]).or(rounded.map(Precision::scale)) {
                Some(scale) => format!("round({}, {scale})", printer.numeric(key.node)),
                None => printer.numeric(key.node),
            };
            json!({ "name": key.name, "is_base": key.is_base, "value": value })
        });
        let context = json!({
            "facts": self.facts,
            "calendar": CalendarQuery::new(graph, &nodes).sql(bounds, templates)?,
            "dim_key": dim_key(&dimensions),
            "slots": slots.collect_vec(),
            "grouping_set": bits.reduce(|sum, bit| format!("{sum} + {bit}")).unwrap_or_else(|| "0".to_owned()),
            "sets": sets.iter().map(list).collect_vec(),
            "hidden_set": hidden_set,
            "parts": parts.collect_vec(),
            "address_columns": address_columns.collect_vec(),
            "layers": printer.layers(),
            "keys": keys.collect_vec(),
            "is_long": scales.is_none(),
        });
        templates.render("sql/cube.sql", context)
    }
}
