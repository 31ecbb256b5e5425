//! The indexes that a node declares.

use itertools::Itertools;
use tokio_postgres::Client;

use super::replace::Failure;
use crate::db::Relation;
use crate::project::{Index, Node};

/// An index is named for its definition, so that it can be recognised, and for the build that made it.
fn prefix(index: &Index, node: &Node) -> String {
    format!("cube_{:.16}_", blake3::hash(format!("{} {index:?}", node.relation).as_bytes()).to_hex())
}

/// Makes the declared indexes that a table lacks, and drops those that are no longer declared.
pub async fn sync_indexes(
    client: &Client,
    node: &Node,
    table: &Relation,
    version: i64,
) -> Result<(), Failure> {
    let sql = "select relname::text from pg_index join pg_class on pg_class.oid = indexrelid
               where indrelid = $1::text::regclass and relname ~ '^cube_[0-9a-f]{16}_[0-9]+$'";
    let existing: Vec<String> =
        client.query(sql, &[&table.to_string()]).await?.iter().map(|row| row.get(0)).collect();
    let declared = node
        .config
        .indexes
        .iter()
        .map(|index| (prefix(index, node), index))
        .unique_by(|(prefix, _)| prefix.clone())
        .collect_vec();
    for name in existing.iter().filter(|name| !declared.iter().any(|(prefix, _)| name.starts_with(prefix))) {
        client.batch_execute(&format!("drop index {}", Relation::new(&table.schema, name))).await?;
    }
    for (prefix, index) in
        declared.iter().filter(|(prefix, _)| !existing.iter().any(|name| name.starts_with(prefix)))
    {
        let (unique, method) =
            (if index.unique { "unique " } else { "" }, index.method.as_deref().unwrap_or("btree"));
        let create = format!(
            "create {unique}index {prefix}{version} on {table} using {method} ({})",
            index.columns.join(", ")
        );
        client.execute_typed(&create, &[]).await?;
    }
    Ok(())
}
