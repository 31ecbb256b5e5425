//! The one query that reads the tables of facts.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::{Enrichment, Narrowing};
use crate::db::{identifier, literal};
use crate::diagnostic::Result;
use crate::metrics::{Filter, MemberSql, Operand, Part, Rule};
use crate::project::{Cube, FactTable, Shape};
use crate::templates::Templates;

#[derive(Clone)]
pub struct FactsQuery<'a> {
    pub cube: &'a Cube,
    /// What stands after `from`, for each table.
    pub sources: Vec<String>,
    pub through: Option<Date>,
    /// Whether the query itself leaves out the facts dated after today.
    pub up_to_today: bool,
}

/// How a table is read.
#[derive(Clone, Copy)]
pub struct Scan {
    /// Otherwise its facts are sent one by one.
    pub is_grouped: bool,
    pub pages: i64,
    /// Each takes a range of the pages.
    pub connections: i64,
}

impl Scan {
    pub const WHOLE: Self = Self { is_grouped: true, pages: 0, connections: 1 };

    /// The last share takes what has been added since the pages were counted.
    fn conditions(self, share: i64) -> impl Iterator<Item = String> {
        let bounds = [(">=", share), ("<", share + 1)]
            .into_iter()
            .filter(move |&(_, bound)| bound % self.connections != 0);
        bounds
            .map(move |(sign, bound)| format!("ctid {sign} '({},0)'", self.pages * bound / self.connections))
    }
}

/// One stream, as it is to be read.
pub struct Fetch {
    pub stream: usize,
    pub source: String,
    pub conditions: Vec<String>,
    /// Conditions that must not hide a fact from a balance: it ends the level before it, whatever its members.
    pub restrictions: Vec<String>,
    /// Whether it may be grouped by day and members.
    pub is_grouped: bool,
}

impl<'a> FactsQuery<'a> {
    pub fn new(cube: &'a Cube, through: Option<Date>, templates: &Templates) -> Result<Self> {
        let enrichment = Enrichment { calendar: &cube.calendar, templates };
        let sources = cube.tables.iter().map(|table| enrichment.source(table, &Narrowing::default()));
        Ok(Self { cube, sources: sources.try_collect()?, through, up_to_today: false })
    }

    /// The facts that pass the cube list's filters, and are not dated outside the range.
    ///
    /// NULL and infinite dates stay in, so that whoever reads the result can refuse them.
    pub fn conditions(&self, table: &FactTable, start: Option<Date>) -> Vec<String> {
        let day = day_sql(table);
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
    pub fn overhangs(&self, position: usize) -> [String; 2] {
        let table = &self.cube.tables[position];
        [("<", self.cube.start), (">", self.through)].map(|(beyond, date)| {
            let Some(date) = date else { return "false".to_owned() };
            let conditions =
                self.filters(table).chain([format!("{} {beyond} date '{date}'", day_sql(table))]);
            format!("exists (select from {} where {})", self.sources[position], conditions.format(" and "))
        })
    }

    pub fn sql(&self, templates: &Templates) -> Result<String> {
        facts_sql(
            self.cube,
            (0..self.cube.streams.len()).map(|stream| self.fetch(stream)),
            self.cube.start,
            templates,
        )
    }

    /// Queries that give its rows between them, each with whether it reads ranges of pages.
    pub fn shares(&self, scans: &[Scan], templates: &Templates) -> Result<Vec<(String, bool)>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for (index, stream) in self.cube.streams.iter().enumerate() {
            // A balance's changes follow from all of its entity's facts.
            let scan = if stream.shape == Shape::Changes { Scan::WHOLE } else { scans[stream.table] };
            for share in 0..scan.connections {
                let mut fetch = Fetch { is_grouped: scan.is_grouped, ..self.fetch(index) };
                fetch.conditions.extend(scan.conditions(share));
                shares.entry((scan.connections > 1, share)).or_default().push(fetch);
            }
        }
        let sql = |fetches: Vec<Fetch>| facts_sql(self.cube, fetches.into_iter(), self.cube.start, templates);
        shares.into_iter().map(|((is_split, _), fetches)| Ok((sql(fetches)?, is_split))).collect()
    }

    fn fetch(&self, index: usize) -> Fetch {
        let stream = &self.cube.streams[index];
        // A level that was reported before the start still holds there.
        let start = self.cube.start.filter(|_| stream.shape != Shape::Changes);
        Fetch {
            stream: index,
            source: self.sources[stream.table].clone(),
            conditions: self.conditions(&self.cube.tables[stream.table], start),
            restrictions: Vec::new(),
            is_grouped: true,
        }
    }
}

/// Its columns are the date, the stream, the members, the parts and the number of facts.
///
/// Changes of a balance before `start` are dated on it.
pub fn facts_sql(
    cube: &Cube,
    fetches: impl Iterator<Item = Fetch>,
    start: Option<Date>,
    templates: &Templates,
) -> Result<String> {
    let streams = fetches.map(|fetch| fetch.describe(cube)).collect_vec();
    templates.render("sql/facts.sql", json!({ "streams": streams, "start": start }))
}

impl Fetch {
    fn describe(self, cube: &Cube) -> Value {
        let Self { stream: index, source, mut conditions, restrictions, is_grouped } = self;
        let stream = &cube.streams[index];
        let (table, is_grouped) =
            (&cube.tables[stream.table], is_grouped && stream.shape == Shape::Aggregates);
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
        let kept = Some(restrictions.join(" and ")).filter(|kept| !kept.is_empty());
        conditions
            .extend(balance.map_or(kept.clone(), |part| Some(format!("{} is not null", value_sql(part)))));
        let only_kept = kept.as_ref().map(|kept| format!(" filter (where {kept})")).unwrap_or_default();
        let entity = |part: &Part| {
            format!(
                "array[{}]::text[]",
                part.entity.iter().map(|name| identifier(name) + "::text").format(", ")
            )
        };
        json!({
            "number": index,
        "table": source,
            "day": day_sql(table),
            "members": table.members.iter().map(|member| member.as_ref().map_or("null", |member| &member.sql)).collect_vec(),
            "parts": parts.collect_vec(),
            "is_grouped": is_grouped,
            "conditions": conditions,
            "balance": balance.map(|part| json!({ "entity": entity(part), "kept": kept, "level": format!("coalesce({}{only_kept}, 0)", aggregate_sql(part)) })),
        })
    }
}

pub fn day_sql(table: &FactTable) -> String {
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
fn enclosed(sql: &str) -> String {
    if sql.contains("--") { format!("({sql}\n)") } else { format!("({sql})") }
}

/// The fact's own value.
fn raw_sql(part: &Part) -> String {
    match &part.operand {
        Operand::Rows => "1".to_owned(),
        Operand::Column(column) if part.is_enriched => {
            format!("{}.{}", identifier(&part.table), identifier(column))
        }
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
        rule => roll_up_sql(rule, &format!("{operand}::numeric")),
    }
}

/// Puts the values of a part together.
pub fn roll_up_sql(rule: Rule, values: &str) -> String {
    match rule {
        // NaN is larger than any number, and must not hide behind a smaller one.
        Rule::Min => format!("min({values}) + 0 * max({values})"),
        Rule::Max => format!("max({values}) + 0 * min({values})"),
        Rule::Distinct => format!("count(distinct {values})::numeric"),
        _ => format!("sum({values})"),
    }
}

/// Whether a fact lacks a value that it should have.
pub fn missing_sql(part: &Part) -> String {
    part.filter
        .iter()
        .map(|filter| enclosed(filter))
        .chain([format!("{} is null", raw_sql(part))])
        .join(" and ")
}

/// The aggregate of one fact.
pub fn single_sql(part: &Part) -> String {
    match part.rule {
        Rule::Count => format!("num_nonnulls({})::numeric", operand_sql(part)),
        Rule::Distinct => format!("{}::text collate \"C\"", operand_sql(part)),
        _ => format!("{}::numeric", operand_sql(part)),
    }
}
