//! What has changed in the adjustments and the formulas since they were last published.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_postgres::types::{Json, Type};

use super::{Builder, Catalog, Workings};
use crate::db::{exists, identifier, literal};
use crate::diagnostic::Result;
use crate::project::{Kind, Project};
use crate::store::Store;

const COLUMNS: &str = "subject, event, entry, kpi_id, cell, adjustment_id, adjustment_delta, previous_delta, \
                       adjustment_reason, author, formula_expr, previous_formula";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Adjustment {
    pub kpi_id: String,
    cell: Value,
    pub adjustment_id: Option<String>,
    pub adjustment_delta: BigDecimal,
    pub adjustment_reason: Option<String>,
    pub author: Option<String>,
}

/// Selects an [`Adjustment`] from the audit table or from a build's own. As text, the amount keeps its digits.
pub const ADJUSTMENT: &str =
    "jsonb_build_object('kpi_id', kpi_id, 'cell', cell, 'adjustment_id', adjustment_id,
    'adjustment_delta', adjustment_delta::text, 'adjustment_reason', adjustment_reason, 'author', author)";

/// Creates the audit table, once a project has KPIs. It must be called under the run lock.
pub async fn prepare_audit(project: &Project, store: &Store) -> Result<()> {
    if !project.dag.iter().any(|(_, node)| matches!(node.kind, Kind::Kpis(_))) {
        return Ok(());
    }
    let client = store.database.connection().await?;
    if !exists(&client, &store.relation("kpi_audit")).await? {
        let sql =
            project.templates.render("sql/kpi_audit.sql", json!({ "schema": identifier(store.schema()) }))?;
        client.batch_execute(&sql).await?;
    }
    Ok(())
}

pub async fn statement(
    builder: &Builder<'_>,
    catalog: &Catalog,
    workings: &Workings,
) -> Result<Option<String>> {
    let Builder { node, store, client, version, .. } = *builder;
    let (audit, model) = (store.relation("kpi_audit"), [(&node.name as _, Type::TEXT)]);
    let latest = |subject: &str, identity: &str, columns: &str| {
        format!(
            "select distinct on ({identity}) {identity}, event <> 'withdrawn', {columns} from {audit}
             where model = $1 and subject = '{subject}' order by {identity}, id desc"
        )
    };
    let formulas = client.query_typed(&latest("formula", "kpi_id", "formula_expr"), &model).await?;
    let formulas = formulas.iter().filter(|row| row.get(1)).map(|row| (row.get(0), row.get(2))).collect();

    let recorded = client.query_typed(&latest("adjustment", "entry", ADJUSTMENT), &model).await?;
    let next_entry = recorded.last().map_or(0, |row| row.get::<_, i64>(0)) + 1;
    let before = recorded.iter().filter(|row| row.get(1)).map(|row| (row.get(0), row.get::<_, Json<_>>(2).0));
    let applied =
        format!("select {ADJUSTMENT} from {} where problem is null order by position", workings.adjustments);
    let now = client.query_typed(&applied, &[]).await?.into_iter().map(|row| row.get::<_, Json<_>>(0).0);

    let mut events = formula_events(formulas, catalog);
    events.extend(adjustment_events(&before.collect_vec(), &now.collect_vec(), next_entry));
    Ok((!events.is_empty()).then(|| {
        format!(
            "insert into {audit} (model, version, {COLUMNS}) select {}, {version}, {COLUMNS} from jsonb_populate_recordset(null::{audit}, {})",
            literal(&node.name),
            literal(&Value::Array(events).to_string())
        )
    }))
}

fn formula_events(mut before: HashMap<String, String>, catalog: &Catalog) -> Vec<Value> {
    let event = |event: &str, id: &str, now: Option<&str>, previous: Option<String>| json!({ "subject": "formula", "event": event, "kpi_id": id, "formula_expr": now, "previous_formula": previous });
    let listed = catalog.kpis.iter().filter_map(|(id, kpi)| match before.remove(id) {
        None => Some(event("defined", id, Some(&kpi.text), None)),
        Some(previous) => {
            (previous != kpi.text).then(|| event("changed", id, Some(&kpi.text), Some(previous)))
        }
    });
    let mut events = listed.collect_vec();
    events.extend(
        before.into_iter().sorted().map(|(id, previous)| event("withdrawn", &id, None, Some(previous))),
    );
    events
}

fn adjustment_events(before: &[(i64, Adjustment)], now: &[Adjustment], next_entry: i64) -> Vec<Value> {
    let mut pairs =
        Pairs { before, now, earlier: vec![None; now.len()], is_paired: vec![false; before.len()] };
    let place = |own: &Adjustment| (own.kpi_id.clone(), own.cell.to_string());
    // One that moves is withdrawn where it was, so that the trail of each cell is whole.
    pairs.by(|own| Some((place(own), own.adjustment_id.clone()?)));
    pairs.by(|own| {
        Some((place(own), own.adjustment_reason.clone(), own.adjustment_delta.clone(), own.author.clone()))
    });
    pairs.by(|own| Some((place(own), own.adjustment_reason.clone())));
    pairs.by(|own| Some((place(own), own.adjustment_delta.clone())));

    let event = |event: &str, entry: i64, own: &Adjustment, previous: Option<&Adjustment>| {
        let mut row = json!(own);
        (row["subject"], row["event"], row["entry"]) = ("adjustment".into(), event.into(), entry.into());
        row["previous_delta"] = json!(previous.map(|previous| &previous.adjustment_delta));
        row
    };
    let mut entries = next_entry..;
    let listed = now.iter().zip(&pairs.earlier).filter_map(|(own, earlier)| {
        match earlier.map(|earlier| &before[earlier]) {
            None => Some(event("applied", entries.next()?, own, None)),
            Some((entry, previous)) => {
                (previous != own).then(|| event("changed", *entry, own, Some(previous)))
            }
        }
    });
    let gone = before.iter().zip(&pairs.is_paired).filter(|(_, is_paired)| !**is_paired);
    listed
        .chain(gone.map(|((entry, previous), _)| event("withdrawn", *entry, previous, Some(previous))))
        .collect()
}

/// Which of the adjustments now is which of those before.
struct Pairs<'a> {
    before: &'a [(i64, Adjustment)],
    now: &'a [Adjustment],
    earlier: Vec<Option<usize>>,
    is_paired: Vec<bool>,
}

impl Pairs<'_> {
    /// Pairs those that are left and have the same mark, unless their ids say that they differ.
    fn by<K: Eq + Hash>(&mut self, mark: impl Fn(&Adjustment) -> Option<K>) {
        let mut left: HashMap<K, VecDeque<usize>> = HashMap::new();
        for (position, (_, own)) in
            self.before.iter().enumerate().filter(|(position, _)| !self.is_paired[*position])
        {
            mark(own).into_iter().for_each(|mark| left.entry(mark).or_default().push_back(position));
        }
        for (own, earlier) in self.now.iter().zip(&mut self.earlier).filter(|(_, earlier)| earlier.is_none())
        {
            let Some(alike) = mark(own).and_then(|mark| left.get_mut(&mark)) else { continue };
            let agrees = |&other: &usize| {
                self.before[other]
                    .1
                    .adjustment_id
                    .as_ref()
                    .zip(own.adjustment_id.as_ref())
                    .is_none_or(|(a, b)| a == b)
            };
            *earlier = alike.iter().position(agrees).and_then(|found| alike.remove(found));
            earlier.iter().for_each(|&position| self.is_paired[position] = true);
        }
    }
}
