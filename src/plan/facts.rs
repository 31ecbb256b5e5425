//! The one query that reads the tables of facts.

use itertools::Itertools;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::db::{identifier, literal};
use crate::diagnostic::Result;
use crate::metrics::{Filter, MemberSql, Operand, Part, Rule};
use crate::project::{Cube, FactTable, Shape, Stream};
use crate::templates::Templates;

#[derive(Clone)]
pub struct FactsQuery<'a> {
    pub cube: &'a Cube,
    pub through: Option<Date>,
    /// Whether the query itself leaves out the facts dated after today.
    pub up_to_today: bool,
    /// The positions of the tables whose facts are sent one by one, not grouped.
    pub ungrouped: Vec<usize>,
}

impl FactsQuery<'_> {
    /// The facts that pass the cube list's filters, and are not dated outside the range.
    ///
    /// NULL and infinite dates stay in, so that whoever reads the result can refuse them.
    pub fn conditions(&self, table: &FactTable, start: Option<Date>) -> Vec<String> {
        let day = day(table);
        let bounds = [("<", start), (">", self.through)].into_iter().filter_map(|(beyond, date)| {
            Some(format!("({day} {beyond} date '{}' and isfinite({day})) is not true", date?))
        });
        self.filters(table)
            .chain(bounds)
            .chain(self.up_to_today.then(|| format!("{day} <= current_date")))
            .collect()
    }

    fn filters(&self, table: &FactTable) -> impl Iterator<Item = String> {
        self.cube.list.filters.iter().zip(&table.filtered).map(|(filter, member)| condition(filter, member))
    }

    /// Whether the table has facts before `start`, and whether it has any after `through`.
    pub fn overhangs(&self, table: &FactTable) -> [String; 2] {
        [("<", self.cube.start), (">", self.through)].map(|(beyond, date)| {
            let Some(date) = date else { return "false".to_owned() };
            let conditions = self.filters(table).chain([format!("{} {beyond} date '{date}'", day(table))]);
            format!("exists (select from {} where {})", table.relation, conditions.format(" and "))
        })
    }

    /// Its columns are the date, the stream, the members, the parts and the number of facts.
    pub fn sql(&self, templates: &Templates) -> Result<String> {
        let streams = self.cube.streams.iter().enumerate().map(|(index, stream)| self.stream(index, stream));
        templates
            .render("sql/facts.sql", json!({ "streams": streams.collect_vec(), "start": self.cube.start }))
    }

    fn stream(&self, index: usize, stream: &Stream) -> Value {
        let (cube, table) = (self.cube, &self.cube.tables[stream.table]);
        let is_grouped = stream.shape == Shape::Aggregates && !self.ungrouped.contains(&stream.table);
        let parts = cube.parts.iter().map(|stored| match (stored.stream == index, stored.part.rule) {
            (false, Rule::Distinct) => "null::text".to_owned(),
            (false, _) => "null::numeric".to_owned(),
            (true, _) if stream.shape == Shape::Changes => "sum(change)".to_owned(),
            (true, _) if is_grouped => aggregate_sql(&stored.part),
            (true, _) => single_sql(&stored.part),
        });
        let balance = cube
            .parts
            .iter()
            .find(|stored| stored.stream == index && stream.shape == Shape::Changes)
            .map(|stored| &stored.part);
        // A level that was reported before the start still holds there.
        let mut conditions = self.conditions(table, cube.start.filter(|_| balance.is_none()));
        conditions.extend(balance.map(|part| format!("{} is not null", value_sql(part))));
        let entity = |part: &Part| {
            format!(
                "array[{}]::text[]",
                part.entity.iter().map(|name| identifier(name) + "::text").format(", ")
            )
        };
        json!({
            "table": table.relation.to_string(),
            "day": day(table),
            "members": table.members.iter().map(|member| member.as_ref().map_or("null", |member| &member.sql)).collect_vec(),
            "parts": parts.collect_vec(),
            "is_grouped": is_grouped,
            "conditions": conditions,
            "balance": balance.map(|part| json!({ "entity": entity(part), "level": format!("coalesce({}, 0)", aggregate_sql(part)) })),
        })
    }
}

fn day(table: &FactTable) -> String {
    format!("{}::date", identifier(&table.date_column.0))
}

fn condition(filter: &Filter, MemberSql { sql, .. }: &MemberSql) -> String {
    let listed = filter.members.iter().flatten().map(|member| literal(member)).join(", ");
    let is_listed = format!(
        "coalesce({sql}::text = any(array[{listed}]::text[]), {})",
        if filter.members.contains(&None) { "true" } else { "false" }
    );
    // `any` of an empty list is false even for NULL.
    let is_listed = if listed.is_empty() { format!("({sql} is null)") } else { is_listed };
    if filter.keep { is_listed } else { format!("not {is_listed}") }
}

/// A user's SQL as one term. The line break ends a comment.
pub fn enclosed(sql: &str) -> String {
    if sql.contains("--") { format!("({sql}\n)") } else { format!("({sql})") }
}

/// The fact's own value.
pub fn raw_sql(part: &Part) -> String {
    match &part.operand {
        Operand::Rows => "1".to_owned(),
        Operand::Column(column) => identifier(column),
        Operand::Expression(text) => enclosed(text),
    }
}

fn value_sql(part: &Part) -> String {
    match &part.null_fact {
        Some(stand_in) => format!("coalesce({}::numeric, {})", raw_sql(part), stand_in.to_plain_string()),
        None => raw_sql(part),
    }
}

/// What a part takes from each fact.
pub fn operand_sql(part: &Part) -> String {
    match &part.filter {
        Some(filter) => format!("(case when {} then {} end)", enclosed(filter), value_sql(part)),
        None => value_sql(part),
    }
}

fn aggregate_sql(part: &Part) -> String {
    let operand = operand_sql(part);
    match part.rule {
        Rule::Count => format!("count({operand})::numeric"),
        // NaN is larger than any number, and must not hide behind a smaller one.
        Rule::Min => format!("min({operand}::numeric) + 0 * max({operand}::numeric)"),
        Rule::Max => format!("max({operand}::numeric) + 0 * min({operand}::numeric)"),
        _ => format!("sum({operand}::numeric)"),
    }
}

/// The aggregate of one fact.
pub fn single_sql(part: &Part) -> String {
    match part.rule {
        Rule::Count => format!("num_nonnulls({})::numeric", operand_sql(part)),
        Rule::Distinct => format!("{}::text collate \"C\"", operand_sql(part)),
        _ => format!("{}::numeric", operand_sql(part)),
    }
}
