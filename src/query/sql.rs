//! The SQL of a question.

use indexmap::IndexSet;
use itertools::Itertools;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::subject::{Added, Subject};
use super::timing::{RollUp, Splitter, Timed};
use super::{Question, Statement};
use crate::calendar::{MAX_DAYS, Period, add_days};
use crate::db::identifier;
use crate::diagnostic::Result;
use crate::expr::{Node, Precision, ROUNDED_SCALE};
use crate::metrics::{GroupingSet, Rule};
use crate::plan::{
    Dialect, Enrichment, Extent, Fetch, Leaves, Narrowing, Printer, Restriction, StageQuery, facts_sql,
    grouping_set_sql, period_sql, roll_up_sql,
};
use crate::project::{Cube, Key, Shape, Stage};
use crate::templates::Templates;

/// Which rows a statement returns.
#[derive(Clone, Copy)]
pub struct Output {
    /// The summary alone, and what a group with no facts comes to.
    pub is_for_comparing: bool,
    /// Of each kind.
    pub limit: usize,
}

/// Writes one statement.
pub struct Writer<'a> {
    question: &'a Question,
    /// The range's last day, or today.
    last: Date,
    templates: &'a Templates,
    parameters: IndexSet<Vec<String>>,
}

impl<'a> Writer<'a> {
    pub fn new(question: &'a Question, today: Date, templates: &'a Templates) -> Self {
        Self { question, last: question.to.unwrap_or(today), templates, parameters: IndexSet::new() }
    }

    pub fn answer(mut self, subject: &Subject, output: Output) -> Result<Statement> {
        let sql = self.rows(subject, Some(output))?;
        Ok(self.finish(sql))
    }

    /// The members of the facts that lack a value. Each of the cube's parts counts one kind of them.
    pub fn gaps(mut self, cube: &Cube, limit: usize) -> Result<Statement> {
        let narrowing = self.narrowing(cube);
        let facts = self.facts(cube, &(0..cube.streams.len()).collect_vec(), &narrowing, false)?;
        let context = json!({ "facts": facts, "slots": cube.list.slots.len(), "parts": cube.parts.len(), "limit": limit });
        let sql = self.templates.render("sql/query_gaps.sql", context)?;
        Ok(self.finish(sql))
    }

    fn finish(self, sql: String) -> Statement {
        Statement { sql: sql.trim().to_owned(), parameters: self.parameters.into_iter().collect() }
    }

    fn narrowing(&mut self, cube: &Cube) -> Narrowing {
        let first_of_scope = cube.list.filters.len() - self.question.scope.len();
        let restrictions = cube.list.filters.iter().enumerate().map(|(index, filter)| {
            let position = self.parameters.insert_full(filter.members.iter().flatten().cloned().collect()).0;
            let (dimension, takes_null) = (filter.name.clone(), filter.members.contains(&None));
            Restriction {
                dimension,
                parameter: format!("${}", position + 1),
                takes_null,
                is_scope: index >= first_of_scope,
            }
        });
        Narrowing { restrictions: restrictions.collect(), first: self.question.from, last: Some(self.last) }
    }

    fn facts(&self, cube: &Cube, streams: &[usize], narrowing: &Narrowing, by_day: bool) -> Result<String> {
        let enrichment = Enrichment { calendar: &cube.calendar, templates: self.templates };
        let fetch = |&index: &usize| {
            let (stream, table) = (cube.streams[index], &cube.tables[cube.streams[index].table]);
            let sql = |is_scope: bool| {
                let members = narrowing.restrictions.iter().zip(&table.filtered);
                members
                    .filter(move |(own, _)| own.is_scope == is_scope)
                    .map(|(own, member)| own.sql(&member.sql))
            };
            let restrictions = sql(false).collect();
            // A level that was reported before the range still holds in it.
            let scope = narrowing.restrictions.iter().filter(|own| own.is_scope).cloned().collect();
            let of_balance = Narrowing { restrictions: scope, first: None, last: narrowing.last };
            let narrowing = if stream.shape == Shape::Changes { &of_balance } else { narrowing };
            let (source, conditions) =
                (enrichment.source(table, narrowing)?, sql(true).chain(narrowing.dates(table)).collect());
            Ok(Fetch {
                stream: index,
                source,
                dialect: Dialect::Postgres,
                conditions,
                restrictions,
                is_grouped: by_day,
            })
        };
        let fetches: Result<Vec<_>> = streams.iter().map(fetch).collect();
        facts_sql(cube, fetches?.into_iter(), narrowing.first, self.templates)
    }

    fn fetch(&self, subject: &Subject, narrowing: &Narrowing, by_day: bool) -> Result<String> {
        let cube = &subject.cube;
        let streams =
            cube.streams.iter().positions(|stream| by_day || stream.shape != Shape::Changes).collect_vec();
        match &subject.stored {
            Some(stored) => stored.facts_sql(cube, &streams, narrowing, self.templates),
            None => self.facts(cube, &streams, narrowing, by_day),
        }
    }

    /// Selects a table's first and last day. No filter changes them.
    fn days(&self, subject: &Subject, table: usize) -> String {
        if let Some(stored) = &subject.stored {
            return stored.days_sql(&subject.cube, table);
        }
        let end = if self.question.to.is_some() { Date::MAX } else { self.last };
        let edges = subject.cube.tables[table].origins().into_iter().map(|origin| {
            let column = identifier(&origin.date_column.0);
            let within = format!("{column} >= date '0001-01-01' and {column} < date '{end}' + 1");
            format!("select min({column})::date, max({column})::date from {} where {within}", origin.relation)
        });
        format!("select min(min), max(max) from ({}) as edges", edges.unique().format(" union all "))
    }

    /// With no `output`, they are for an enricher to run on.
    fn rows(&mut self, subject: &Subject, output: Option<Output>) -> Result<String> {
        let (cube, from) = (&*subject.cube, self.question.from);
        let (slots, narrowing) = (cube.list.slots.len(), self.narrowing(cube));
        let period = |date: &str| period_sql(&cube.calendar, cube.calendar.grain, date);

        let mut splitter = Splitter::new(cube, subject.graph.clone());
        let splits = subject.keys.iter().map(|key| splitter.split(key.node)).collect_vec();
        let mut leaves = Leaves::of(cube);
        leaves.parts.extend(splitter.timed_ids());
        let roots = splits.iter().flat_map(|split| [split.by_period, split.over_range]).dedup().collect_vec();
        let printer = Printer::new(&splitter.graph, leaves, &roots);
        let precisions = subject.graph.precisions(subject.keys.iter().map(|key| key.node), |_| 0);

        let nodes = subject.graph.reach(subject.keys.iter().map(|key| key.node));
        let has_parents = nodes.iter().any(|&id| matches!(subject.graph[id], Node::Parent(_)));
        let has_total = nodes.iter().any(|&id| matches!(subject.graph[id], Node::Total(_)));
        let kept = (0..=slots)
            .rev()
            .filter(|&kept| kept == slots || has_parents || has_total && kept == 0)
            .collect_vec();
        let sets = kept.iter().map(|&kept| GroupingSet::rolling_up(kept..slots)).collect_vec();
        let (dense, last_dense) = self.dense(subject, &splitter, &sets, &narrowing)?.unzip();

        let enrichers: Vec<_> = (subject.added.iter().zip(1..))
            .map(|(added, number)| self.added(added, number, subject))
            .try_collect()?;
        let keys = subject.names.iter().enumerate().map(|(position, name)| {
            let value =
                subject.keys.iter().zip(&splits).find(|(key, _)| key.name == *name).map(|(key, split)| {
                    let [by_period, over_range] =
                        [split.by_period, split.over_range].map(|id| printer.numeric(id));
                    let value = match split.by_period == split.over_range {
                        true => by_period,
                        false => format!("case when period is null then {over_range} else {by_period} end"),
                    };
                    if precisions[&key.node] == Precision::Rounded {
                        format!("round({value}, {ROUNDED_SCALE})")
                    } else {
                        value
                    }
                });
            json!({ "name": name, "value": value.unwrap_or_else(|| format!("a{}", position + 1)) })
        });
        let is_set = splits
            .iter()
            .filter(|split| split.is_timed)
            .map(|split| format!(" or round({}, {ROUNDED_SCALE}) <> 0", printer.numeric(split.by_period)));
        let parts = cube.parts.iter().zip(1..).map(|(stored, number)| {
            let (rule, column) = (stored.part.rule, format!("p{number}"));
            json!({ "roll_up": roll_up_sql(rule, &column), "column": column, "is_id": rule == Rule::Distinct, "may_be_undefined": matches!(rule, Rule::Min | Rule::Max) })
        });
        let timed = (cube.parts.len() + 1..).take(splitter.timed.len()).map(|part| format!("p{part}"));
        let tables = cube.streams_with_facts().map(|index| {
            let stream = &cube.streams[index];
            let covers = cube.tables[stream.table].granularity;
            let is_cut = from.filter(|_| covers > Period::Day).map(|from| {
                format!("({} <> '{from}')", period_sql(&cube.calendar, covers, &format!("(date '{from}')")))
            });
            json!({ "stream": index, "days": self.days(subject, stream.table), "is_cut": is_cut })
        });
        let overlaps = [format!("first_day <= '{}'", self.last)]
            .into_iter()
            .chain(from.map(|from| format!("last_day >= '{from}'")));
        let context = json!({
            "slots": slots,
            "tables": tables.collect_vec(),
            "facts": self.fetch(subject, &narrowing, false)?,
            "period": period("date"),
            "period_of_first_day": period("first_day"),
            "first_period": from.map(|from| period(&format!("(date '{from}')"))),
            "overlaps": overlaps.format(" and ").to_string(),
            "parts": parts.collect_vec(),
            "dense": dense,
            "timed": timed.collect_vec(),
            "grouping_set": grouping_set_sql(slots, |_| true),
            "sets": kept.iter().map(|&kept| (1..=kept).map(|slot| format!("m{slot}")).collect_vec()).collect_vec(),
            "has_parents": has_parents,
            "kept": format!("case grouping_set {} end", sets.iter().zip(&kept).map(|(set, kept)| format!("when {} then {kept}", set.0)).format(" ")),
            "has_blank": output.is_some_and(|output| output.is_for_comparing),
            "layers": printer.layers(),
            "enrichers": enrichers,
            "scale": ROUNDED_SCALE,
            "keys": keys.collect_vec(),
            "is_row": format!("has_facts{}", is_set.format("")),
            "output": output.map(|output| self.output(subject, output, last_dense)),
        });
        self.templates.render("sql/query.sql", context)
    }

    /// The timed values as a cube's stage would work them out, and the SQL of the last day of any.
    fn dense(
        &self,
        subject: &Subject,
        splitter: &Splitter,
        sets: &[GroupingSet],
        narrowing: &Narrowing,
    ) -> Result<Option<(Value, String)>> {
        if splitter.timed.is_empty() {
            return Ok(None);
        }
        let (reach, all) = (splitter.reach(), (0..subject.cube.tables.len()).collect_vec());
        let first = narrowing
            .first
            .zip(reach)
            .map(|(from, (back, _))| add_days(from, -back))
            .filter(|first| first.year() > 0);
        let last = add_days(self.last, reach.map_or(0, |(_, ahead)| ahead));
        let facts = self.fetch(subject, &Narrowing { first, last: Some(last), ..narrowing.clone() }, true)?;
        let edge = |name: &str, table: usize| format!("(select {name} from days{})", table + 1);
        let edges = |name: &str, tables: &[usize]| tables.iter().map(|&table| edge(name, table)).join(", ");
        let first = first.map_or_else(|| "null".to_owned(), |first| format!("date '{first}'"));
        let horizons = splitter.horizons.iter().enumerate().map(|(position, horizon)| {
            let own = splitter.timed.iter().zip(subject.cube.parts.len() + 1..).filter(|(timed, _)| timed.horizon == position).collect_vec();
            let keys = own.iter().map(|(timed, _)| Key { name: String::new(), node: timed.node, is_base: false });
            let stage = Stage::of_query(subject.cube.clone(), splitter.graph.clone(), keys.collect());
            let cells = |tables: &[usize]| {
                let (earliest, latest) = (edges("first_day", &all), edges("last_day", tables));
                let extent = Extent {
                    bounds: format!("select greatest(least({earliest}), {first}), least(greatest({latest}), date '{last}')"),
                    coverage: all.iter().map(|&table| ["first_day", "last_day"].map(|name| edge(name, table))).collect(),
                };
                StageQuery { stage: &stage, facts: "select * from daily_facts", sets }.cells(&extent, self.templates)
            };
            let values = own.iter().zip(1..).map(|((timed, part), key)| timed_column(timed, key, *part, self.question.from));
            Ok(json!({
                "cells": cells(&horizon.tables)?,
                "later_cells": (horizon.tables != all).then(|| cells(&all)).transpose()?,
"has_stand_in": horizon.has_stand_in,
                "last_day": format!("greatest({})", edges("last_day", &horizon.tables)),
                "values": values.collect_vec(),
            }))
        });
        let last_day = format!("least(greatest({}), date '{}')", edges("last_day", &all), self.last);
        let dense = json!({ "facts": facts, "last_day": last_day, "horizons": horizons.collect::<Result<Vec<_>>>()? });
        Ok(Some((dense, last_day)))
    }

    /// An enricher runs on the periods' rows, and again on the summary's.
    fn added(
        &mut self,
        Added { enricher, keys, given }: &Added,
        number: usize,
        subject: &Subject,
    ) -> Result<Value> {
        let slots = subject.cube.list.names();
        let member = |name| {
            format!(
                "m{} collate \"default\"",
                1 + slots.iter().position(|slot| slot == name).expect("it was checked")
            )
        };
        let columns = (enricher.dimensions.iter().map(|name| (member(name), name)))
            .chain(given.names.iter().zip(1..).map(|(name, key)| (format!("k{key}"), name)))
            .map(|(value, name)| format!(", {value} as {}", identifier(name)))
            .join("");
        let enrichment = Enrichment { calendar: &subject.cube.calendar, templates: self.templates };
        let runs = ["is not null", "is null"].map(|test| {
            enrichment.run(
                enricher,
                &format!("select cube_key, period{columns} from given{number} where period {test}"),
            )
        });
        let keys = subject.names.iter().zip(1..).filter(|(name, _)| keys.contains(name));
        Ok(json!({
            "runs": runs.into_iter().collect::<Result<Vec<_>>>()?,
            "given": self.rows(given, None)?,
            "alias": enricher.alias(),
            "keys": keys.map(|(name, position)| json!({ "name": name, "column": format!("a{position}") })).collect_vec(),
        }))
    }

    fn output(&self, subject: &Subject, output: Output, last_dense: Option<String>) -> Value {
        let (question, cube) = (self.question, &subject.cube);
        let order = question
            .sorted_by()
            .and_then(|key| subject.names.iter().position(|name| name == key))
            .map(|position| {
                let is_descending = question.order_by.as_ref().is_some_and(|key| key.starts_with('-'));
                format!("k{} {} nulls last, ", position + 1, if is_descending { "desc" } else { "asc" })
            });
        let other = if output.is_for_comparing {
            ("blank", "grouping_set < 0")
        } else {
            ("result", "period is not null")
        };
        let edge = |date: Option<Date>, found: String| date.map_or(found, |date| format!("date '{date}'"));
        let of_facts = |edge: &str| format!("{edge} filter (where period is not null)");
        let period = |date: &str| period_sql(&cube.calendar, cube.calendar.grain, date);
        let goes_on = |day: &str| format!("{} = {}", period(day), period(&format!("({day} + 1)")));
        json!({
            "kinds": [other, ("summary", "period is null and grouping_set = 0")],
            "order": order.unwrap_or_default(),
            "limit": output.limit,
            "max_days": MAX_DAYS,
            "first_day": edge(question.from, of_facts("min(first_day)")),
            "last_day": edge(question.to, last_dense.unwrap_or_else(|| of_facts("max(last_day)"))),
            "cuts_last": goes_on("last_day"),
            "ends_early": goes_on("last_fact"),
            "gaps": subject.gaps.iter().map(|(id, _)| format!("p{}", cube.position(*id) + 1)).collect_vec(),
        })
    }
}

/// The dense rows' key as a further part.
fn timed_column(timed: &Timed, key: usize, part: usize, from: Option<Date>) -> Value {
    let (column, value) = (format!("p{part}"), format!("k{key}"));
    let roll_up = match timed.over_range {
        RollUp::Sum => format!("case when count({column}) = count(*) then sum({column}) end"),
        RollUp::Min => format!("min({column})"),
        RollUp::Max => format!("max({column})"),
        RollUp::First => format!("(array_agg({column} order by period))[1]"),
        RollUp::Last => format!("(array_agg({column} order by period desc))[1]"),
        RollUp::Only => format!("case when count(*) = 1 then max({column}) end"),
    };
    let cut = from
        .filter(|_| timed.needs_whole_period)
        .map(|from| format!("case when date >= '{from}' then {value} end"));
    json!({ "roll_up": roll_up, "cut": cut.unwrap_or(value), "column": column })
}

impl Statement {
    /// With its values, for psql.
    pub(super) fn script(&self) -> String {
        if self.parameters.is_empty() {
            return format!("{};\n", self.sql);
        }
        let list = |members: &Vec<String>| {
            format!("array[{}]::text[]", members.iter().map(|member| crate::db::literal(member)).format(", "))
        };
        let types = self.parameters.iter().map(|_| "text[]").format(", ");
        format!(
            "prepare query ({types}) as\n{};\nexecute query ({});\ndeallocate query;\n",
            self.sql,
            self.parameters.iter().map(list).format(", ")
        )
    }
}
