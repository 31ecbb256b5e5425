//! Finance's KPIs: a catalog of formulas over long inputs, with audited adjustments.

mod audit;
mod build;
mod catalog;
mod changes;
mod explain;
mod flat;
mod formulas;
mod sql;

pub use audit::prepare_audit;
pub use build::Builder;
pub use catalog::Catalog;
pub use changes::Versions;
pub use explain::{Explanation, explain};
pub use flat::build_flat;
pub use sql::compile;

use serde_json::{Value, json};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use crate::db::Relation;
use crate::diagnostic::Result;
use crate::metrics::address::label;
use crate::store::Store;
use crate::templates::Templates;

/// What one version of a KPI table was worked out from. It is kept for as long as that version is published.
pub struct Workings {
    pub catalog: Relation,
    /// A row for each, with its inputs.
    pub cells: Relation,
    /// Each with the `problem` that kept it from being applied, if there is one.
    pub adjustments: Relation,
}

impl Workings {
    pub fn of(version: i64, store: &Store) -> Self {
        let [catalog, cells, adjustments] =
            ["catalog", "cells", "adjustments"].map(|role| store.relation(format!("k{version}_{role}")));
        Self { catalog, cells, adjustments }
    }

    /// A sentence for each of the grain's columns whose value in `cell` no cell has.
    pub async fn unmatched(
        &self,
        cell: &Value,
        templates: &Templates,
        client: &Client,
    ) -> Result<Vec<String>> {
        let sql = templates.render("sql/kpi_unmatched.sql", json!({ "cells": self.cells.to_string() }))?;
        let rows = client.query_typed(&sql, &[(cell, Type::JSONB)]).await?;
        let sentences = rows.iter().map(|row| {
            let (column, wanted, known): (&str, _, _) = (row.get(0), row.get(1), row.get(2));
            format!("no cell has `{}` as its `{column}`, but some have `{}`", label(&wanted), label(&known))
        });
        Ok(sentences.collect())
    }
}
