//! The SQL of a KPI table.

use itertools::Itertools;
use serde_json::json;

use super::Catalog;
use super::formulas::{Formulas, KpiNodes};
use crate::db::{identifier, literal, session_settings};
use crate::diagnostic::Result;
use crate::plan::Printer;
use crate::project::{Kpis, Project};

pub struct KpiQueries<'a> {
    pub kpis: &'a Kpis,
    pub project: &'a Project,
}

/// The whole table, straight from its inputs, as a script that runs in psql.
pub fn compile(kpis: &Kpis, catalog: &Catalog, project: &Project) -> Result<String> {
    let queries = KpiQueries { kpis, project };
    let [plain, adjusted] = queries.values(catalog, "cells", "adjustments")?;
    Ok(format!(
        "{}set jit = off;\n\nwith cells as (\n{}),\n\nadjustments as (\n{})\n\n({plain})\nunion all\n({adjusted});\n",
        session_settings(&project.settings.timezone),
        queries.cells()?,
        queries.adjustments(catalog, "cells")?
    ))
}

impl KpiQueries<'_> {
    fn table_sql(&self, name: &str) -> String {
        self.project.dag.named(name).relation.to_string()
    }

    /// Names a cell: its grain's values as text, spelt as the inputs' types spell them. `text` gives each as it is.
    ///
    /// The types are looked up in the query, so that writing it needs no database.
    pub fn key(&self, text: impl Fn(&str) -> String) -> Result<String> {
        let grain = self.kpis.grain.iter().map(|name| json!({ "name": name, "text": text(name) }));
        let context = json!({ "grain": grain.collect_vec(), "inputs": self.table_sql(&self.kpis.inputs) });
        self.project.templates.render("sql/kpi_key.sql", context)
    }

    /// The same, for a row that has the grain's columns.
    pub fn key_of_columns(&self) -> Result<String> {
        self.key(|name| format!("{}::text", identifier(name)))
    }

    pub fn cells(&self) -> Result<String> {
        let Kpis { inputs, grain, labels, .. } = self.kpis;
        let context = json!({ "inputs": self.table_sql(inputs), "grain": grain, "labels": labels, "key": self.key_of_columns()? });
        self.project.templates.render("sql/kpi_cells.sql", context)
    }

    pub fn adjustments(&self, catalog: &Catalog, cells: &str) -> Result<String> {
        let adjustable = catalog.kpis.iter().map(|(id, kpi)| (id.clone(), kpi.is_adjustable.into()));
        let context = json!({
            "adjustments": self.kpis.adjustments.as_ref().map(|name| self.table_sql(name)),
            "key": self.key(|name| format!("(named.fields ->> {})", literal(&name.to_lowercase())))?,
            "is_adjustable": serde_json::Value::Object(adjustable.collect()).to_string(),
            "cells": cells,
        });
        self.project.templates.render("sql/kpi_adjustments.sql", context)
    }

    /// The rows of the cells that have no adjustments, and of those that have. Only these are worked out twice.
    pub fn values(&self, catalog: &Catalog, cells: &str, adjustments: &str) -> Result<[String; 2]> {
        let (formulas, nodes) = Formulas::new(catalog)?;
        let render = |printer: Printer, is_adjusted: bool| {
            let list =
                |node: fn(&KpiNodes) -> _| nodes.iter().map(|nodes| printer.rounded(node(nodes))).join(", ");
            let context = json!({
                "cells": cells,
                "adjustments": adjustments,
                "columns": self.kpis.columns().collect_vec(),
                "layers": printer.layers(),
                "ids": catalog.kpis.keys().map(|id| literal(id)).join(", "),
                "engine": list(|nodes| nodes.engine),
                "adjusted": is_adjusted.then(|| [list(|nodes| nodes.inherited), list(|nodes| nodes.adjustment)]),
            });
            self.project.templates.render("sql/kpi_values.sql", context)
        };
        let engine = nodes.iter().map(|nodes| nodes.engine).collect_vec();
        let all =
            nodes.iter().flat_map(|nodes| [nodes.engine, nodes.inherited, nodes.adjustment]).collect_vec();
        Ok([render(formulas.printer(&engine)?, false)?, render(formulas.printer(&all)?, true)?])
    }
}
