//! A project on disk, compiled into a DAG of nodes. Nothing here needs a database.

mod config;
mod dag;
mod gate;
mod jinja;
mod load;
mod node;
pub mod report;
mod schema_file;
mod select;
mod settings;
mod stage;

use std::path::PathBuf;
use std::sync::Arc;

pub use dag::Dag;
pub use gate::{Check, Gate, Severity};
pub use jinja::Bindings;
pub use node::{Kind, Materialization, Node, NodeId};
pub use select::Selection;
pub use settings::{DatabaseChoice, Overrides, Settings};
pub use stage::{Cube, Key, Stage};

use crate::db::PlacedSql;
use crate::diagnostic::{Result, SourceFile};
use crate::metrics::Registry;
use crate::templates::Templates;

pub struct Project {
    pub settings: Arc<Settings>,
    pub templates: Arc<Templates>,
    pub registry: Arc<Registry>,
    pub dag: Dag,
    jinja: jinja::Jinja,
}

impl Project {
    /// The SQL of a model or a test.
    pub fn render(&self, file: &Arc<SourceFile>, bindings: Bindings) -> Result<PlacedSql> {
        Ok(self.jinja.render(file, bindings)?.0)
    }

    /// A path under `target/`, where everything is safe to delete.
    pub fn target(&self, path: &str) -> PathBuf {
        self.settings.root.join("target").join(path)
    }
}
