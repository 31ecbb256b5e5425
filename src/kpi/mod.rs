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

use crate::db::Relation;
use crate::store::Store;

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
}
