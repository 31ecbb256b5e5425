//! The gates that only cubes have. They work from what the writers counted, and read few rows.

use bigdecimal::BigDecimal;
use itertools::Itertools;
use jiff::civil::Date;

use super::{Subject, Verdict};
use crate::diagnostic::Result;
use crate::diagnostic::wording::{count, quoted};
use crate::expr::decimal::Decimal;
use crate::expr::{Accumulation, Node, NodeId, Op};
use crate::project::{Key, Stage};
use crate::store::Build;

/// `keys` has the last date of each. With `latest`, only the rows of that date count.
pub fn key_floor(
    keys: &[(&String, Option<Date>)],
    latest: Option<Date>,
    at_least: usize,
    required: &[String],
) -> Verdict {
    let has_rows = |(_, last): &&(_, Option<Date>)| last.is_some() && (latest.is_none() || *last == latest);
    let (present, missing): (Vec<_>, Vec<_>) = keys.iter().partition(has_rows);
    let passed = present.len() >= at_least && missing.iter().all(|(key, _)| !required.contains(key));
    let mut message = format!("{} with rows", count(present.len(), "key"));
    if let Some(latest) = latest {
        message += &format!(" on {latest}");
    }
    if present.len() < at_least {
        message += &format!(", fewer than {at_least}");
    }
    if !missing.is_empty() {
        message += &format!("; none for {}", quoted(missing.iter().map(|(key, _)| key)));
    }
    Verdict::new(passed, message)
}

impl Subject<'_> {
    /// Every grouping set as it was written, and the coarsest as it reads back, must add up to the facts.
    pub(super) async fn totals(&self, build: &Build) -> Result<Verdict> {
        let stage = self.node.stage().expect("a build is of a stage");
        let is_in_coarsest = |key: &&Key| {
            stage
                .graph
                .parts([key.node])
                .into_iter()
                .all(|part| stage.cube.tables[stage.cube.table(part)].is_in(build.sets[0]))
        };
        let built = stage.keys.iter().filter(|key| key.is_base).filter(is_in_coarsest).filter_map(|key| {
            let (stored, layer, position) =
                build.placed_keys().find(|(stored, ..)| stored.name == key.name)?;
            Some((stored, layer.sums(position), total_of(key.node, stage, build)?))
        });
        let expected = built.collect_vec();
        let sql = format!(
            "select metric_key, sum(metric_value) from {} where metric_key = any($1)
               and dim_key_grouping in (select address from {} where grouping_set = $2) group by 1",
            build.long_view(),
            build.series_table()
        );
        let names = expected.iter().map(|(key, ..)| &key.name).collect_vec();
        let rows = self.client.query(&sql, &[&names, &(build.sets[0].0 as i32)]).await?;
        let wrong = expected.iter().filter_map(|(key, sums, total)| {
            let read = rows
                .iter()
                .find(|row| row.get::<_, &str>(0) == key.name)
                .map_or(Decimal::ZERO, |row| row.get(1));
            let found = sums.iter().cloned().chain([read.into_big()]).find(|sum| sum != total)?;
            Some(format!("`{}` adds up to {found}, and the facts to {total}", key.name))
        });
        let wrong = wrong.collect_vec();
        Ok(match (&wrong[..], &names[..]) {
            (_, []) => {
                Verdict::new(false, "no key of this cube is a sum or a count, so nothing can be compared")
            }
            ([], _) => {
                Verdict::new(true, format!("the totals of {} equal those of the facts", quoted(names)))
            }
            _ => Verdict::new(false, wrong.join("; ")),
        })
    }
}

/// The value over all the facts, for a formula that adds up across days and series.
fn total_of(id: NodeId, stage: &Stage, build: &Build) -> Option<BigDecimal> {
    let mut totals = std::collections::HashMap::<_, BigDecimal>::new();
    // Tables may cover different days, on which a formula over both is undefined.
    stage.graph.parts([id]).into_iter().map(|part| stage.cube.table(part)).all_equal().then_some(())?;
    for id in stage.graph.reach_until([id], |node| matches!(node, Node::Measure { .. })) {
        let operand = |index: usize| totals.get(&stage.graph[id].operands()[index]);
        let constant = |index: usize| {
            if let Node::Number(n) = &stage.graph[stage.graph[id].operands()[index]] { Some(n) } else { None }
        };
        let both = || operand(0).zip(operand(1));
        let total = match &stage.graph[id] {
            Node::Part(part) | Node::Measure { part, accumulation: Accumulation::Flow, .. } => {
                build.parts.get(stage.cube.position(*part)).and_then(|part| part.sum.clone())
            }
            Node::Number(number) => Some(number.clone()).filter(|number| *number == 0),
            Node::Apply(Op::Add, _) => both().map(|(a, b)| a + b),
            Node::Apply(Op::Subtract, _) => both().map(|(a, b)| a - b),
            Node::Apply(Op::Multiply, _) => {
                constant(0).zip(operand(1)).or(constant(1).zip(operand(0))).map(|(a, b)| a * b)
            }
            _ => None,
        };
        totals.extend(total.map(|total| (id, total)));
    }
    totals.remove(&id)
}
