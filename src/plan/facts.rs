//! The one query that reads a table of facts.

use itertools::Itertools;
use jiff::civil::Date;
use serde_json::json;

use crate::db::{identifier, literal};
use crate::diagnostic::Result;
use crate::metrics::{Filter, Operand, Part, Rule};
use crate::project::Cube;
use crate::templates::Templates;

pub struct FactsQuery<'a> {
    pub cube: &'a Cube,
    pub conditions: Vec<String>,
    /// If not, there is a row for each fact.
    pub is_grouped: bool,
}

impl<'a> FactsQuery<'a> {
    /// The facts that pass the cube list's filters, and are not dated outside the range.
    ///
    /// NULL and infinite dates stay in, so that whoever reads the result can refuse them.
    pub fn new(cube: &'a Cube, through: Option<Date>) -> Self {
        let day = day(cube);
        let bounds = [("<", cube.start), (">", through)].into_iter().filter_map(|(beyond, date)| {
            Some(format!("({day} {beyond} date '{}' and isfinite({day})) is not true", date?))
        });
        Self {
            cube,
            conditions: cube.list.filters.iter().map(condition).chain(bounds).collect(),
            is_grouped: true,
        }
    }

    pub fn up_to_today(mut self) -> Self {
        self.conditions.push(format!("{} <= current_date", day(self.cube)));
        self
    }

    /// Its columns are the date, the members, the parts and the number of facts.
    pub fn sql(&self, templates: &Templates) -> Result<String> {
        let part_sql = if self.is_grouped { aggregate_sql } else { single_sql };
        let context = json!({
            "is_grouped": self.is_grouped,
            "table": self.cube.facts.to_string(),
            "date_column": self.cube.date_column,
            "dimensions": self.cube.list.slots.iter().map(|slot| &slot.column).collect_vec(),
            "parts": self.cube.parts.iter().map(|(_, part)| part_sql(part)).collect_vec(),
            "conditions": self.conditions,
        });
        templates.render("sql/facts.sql", context)
    }
}

fn day(cube: &Cube) -> String {
    format!("{}::date", identifier(&cube.date_column))
}

fn condition(filter: &Filter) -> String {
    let column = identifier(&filter.column);
    let listed = filter.members.iter().flatten().map(|member| literal(member)).join(", ");
    let null_is_listed = filter.members.contains(&None);
    let is_listed = format!("coalesce({column}::text = any(array[{listed}]::text[]), false)");
    let is_listed = if null_is_listed { format!("({is_listed} or {column} is null)") } else { is_listed };
    if filter.keep { is_listed } else { format!("not {is_listed}") }
}

/// What a part takes from each fact.
pub fn operand_sql(part: &Part) -> String {
    match &part.operand {
        Operand::Rows => "1".to_owned(),
        Operand::Column(column) => identifier(column),
        // The line break ends a comment.
        Operand::Expression(text) if text.contains("--") => format!("({text}\n)"),
        Operand::Expression(text) => format!("({text})"),
    }
}

pub fn aggregate_sql(part: &Part) -> String {
    match part.rule {
        Rule::Sum => format!("sum({}::numeric)", operand_sql(part)),
        Rule::Count => format!("count({})::numeric", operand_sql(part)),
    }
}

/// The aggregate of one fact.
fn single_sql(part: &Part) -> String {
    match part.rule {
        Rule::Sum => format!("{}::numeric", operand_sql(part)),
        Rule::Count => format!("num_nonnulls({})::numeric", operand_sql(part)),
    }
}
