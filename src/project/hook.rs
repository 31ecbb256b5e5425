//! SQL that runs before or after a node, or a whole run.

use std::sync::Arc;

use serde::Deserialize;

use super::config::OneOrMany;
use crate::diagnostic::SourceFile;

#[derive(Clone, Debug)]
pub struct Hook {
    /// A template, which is rendered when the hook runs.
    pub file: Arc<SourceFile>,
    /// If not, it runs on its own, as `vacuum` must.
    pub in_transaction: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum HookSpec {
    Sql(String),
    Full { sql: String, transaction: Option<bool> },
}

/// `origin` is what errors call them, such as `models/orders.sql (post_hook)`.
pub fn hooks(specs: Option<OneOrMany<HookSpec>>, origin: &str) -> Vec<Hook> {
    let hook = |spec| {
        let (sql, transaction) = match spec {
            HookSpec::Sql(sql) => (sql, None),
            HookSpec::Full { sql, transaction } => (sql, transaction),
        };
        Hook { file: SourceFile::new(origin, sql), in_transaction: transaction.unwrap_or(true) }
    };
    specs.into_iter().flat_map(OneOrMany::into_vec).map(hook).collect()
}
