//! The things that a run builds.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::report::Report;
use super::{Gate, KpiColumns, Kpis, Slice, Stage};
use crate::db::Relation;
use crate::diagnostic::{Place, SourceFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

pub struct Node {
    /// A source is `source.table`.
    pub name: String,
    /// dbt's name for it: the project, the folders and then its own.
    pub fqn: Vec<String>,
    pub kind: Kind,
    pub relation: Relation,
    pub config: Config,
    /// What the node reads.
    pub parents: Vec<NodeId>,
    /// What only its gates read.
    pub gate_inputs: Vec<NodeId>,
    pub gates: Vec<Gate>,
    pub place: Place,
}

pub enum Kind {
    Source,
    Seed,
    Model(Materialization, Arc<SourceFile>),
    Stage(Arc<Stage>),
    Slice(Slice),
    Kpis(Kpis),
    KpiColumns(KpiColumns),
    Report(Arc<Report>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Materialization {
    Table,
    View,
    Cube,
    Incremental,
    /// Not built, but written into the models that read it.
    Ephemeral,
}

impl Node {
    pub fn new(name: String, kind: Kind, relation: Relation, config: Config, place: Place) -> Self {
        let (fqn, parents, gate_inputs, gates) = Default::default();
        Self { name, fqn, kind, relation, config, parents, gate_inputs, gates, place }
    }

    pub fn path(&self) -> &str {
        &self.place.file().name
    }

    /// A source goes by `source.table`, or by its table's name alone.
    pub(super) fn is_called(&self, name: &str) -> bool {
        let is_source = matches!(self.kind, Kind::Source)
            && self.name.split_once('.').is_some_and(|(_, table)| table == name);
        self.name == name || self.relation.name == name || is_source
    }

    /// Whether a run gives it a table or a view.
    pub fn is_published(&self) -> bool {
        !matches!(self.kind, Kind::Source | Kind::Report(_) | Kind::Model(Materialization::Ephemeral, _))
    }

    /// Whether reading it reads its own inputs.
    pub fn is_view(&self) -> bool {
        matches!(self.kind, Kind::Model(Materialization::View | Materialization::Ephemeral, _))
    }

    pub fn stage(&self) -> Option<&Arc<Stage>> {
        if let Kind::Stage(stage) = &self.kind { Some(stage) } else { None }
    }

    /// As dbt names it.
    pub fn resource_type(&self) -> &'static str {
        match self.kind {
            Kind::Source => "source",
            Kind::Seed => "seed",
            Kind::Model(..) | Kind::Stage(_) | Kind::Kpis(_) | Kind::KpiColumns(_) => "model",
            Kind::Slice(_) => "slice",
            Kind::Report(_) => "report",
        }
    }

    /// The resource type or, for a model, how it is materialized.
    pub fn label(&self) -> &'static str {
        match self.kind {
            Kind::Model(Materialization::Table, _) | Kind::Kpis(_) | Kind::KpiColumns(_) => "table",
            Kind::Model(Materialization::View, _) => "view",
            Kind::Model(Materialization::Incremental, _) => "incremental",
            Kind::Model(Materialization::Ephemeral, _) => "ephemeral",
            Kind::Model(Materialization::Cube, _) | Kind::Stage(_) => "cube",
            _ => self.resource_type(),
        }
    }
}
