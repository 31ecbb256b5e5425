//! A report's payload.

use std::sync::Arc;

use super::{Node, NodeId};
use crate::db::Relation;
use crate::diagnostic::{Result, SourceFile, yaml};
use crate::metrics::Registry;

pub struct Report {
    pub table: Relation,
    pub input: Option<NodeId>,
}

impl Report {
    pub(super) fn read(
        _: &str,
        file: &Arc<SourceFile>,
        nodes: &[Node],
        _: &Registry,
        schema: &str,
    ) -> Result<Self> {
        let payload: serde_json::Value = yaml::parse(file)?;
        let table = Relation::parse(payload["query"]["table"].as_str().unwrap_or_default(), schema);
        Ok(Self { input: nodes.iter().position(|node| node.relation == table).map(NodeId), table })
    }
}
