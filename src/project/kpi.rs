//! KPI models, as `kpis()` and `kpi_columns()` declare them. Their formulas are data, and are read at run time.

use itertools::Itertools;
use serde::Serialize;

use crate::db::check_name;
use crate::diagnostic::{Result, problem};

/// The long table has these after its grain and labels.
const VALUE_COLUMNS: [&str; 5] =
    ["kpi_id", "engine_value", "inherited_delta", "adjustment_delta", "final_value"];

/// The long table. Other nodes go by their names.
#[derive(Serialize)]
pub struct Kpis {
    pub inputs: String,
    pub catalog: String,
    pub adjustments: Option<String>,
    /// The columns that name a cell.
    pub grain: Vec<String>,
    /// Columns that are carried along, and never joined on.
    pub labels: Vec<String>,
}

/// The flat table.
#[derive(Serialize)]
pub struct KpiColumns {
    pub of: String,
    /// Empty for all.
    pub kpis: Vec<String>,
}

impl Kpis {
    pub fn columns(&self) -> impl Iterator<Item = &String> + Clone {
        self.grain.iter().chain(&self.labels)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.columns().try_for_each(|name| check_name(name))?;
        let taken = VALUE_COLUMNS.into_iter().chain(["input_id", "input_value"]);
        match self.columns().map(String::as_str).chain(taken).duplicates().next() {
            Some(name) => Err(problem!("`{name}` cannot be in `grain` or `labels`: it has a place already")),
            None => Ok(()),
        }
    }
}
