//! Seeds: CSV files, streamed into tables through COPY.

use std::borrow::Cow;
use std::path::Path;
use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use itertools::{Itertools, izip};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::Run;
use super::standing::fingerprint;
use crate::db::binary::BATCH_BYTES;
use crate::db::{describe, identifier};
use crate::diagnostic::{Context, Diagnostic, Result, problem};
use crate::project::{Node, Quoting};
use crate::store::{Candidate, Contents, Inputs, Store};
use crate::tabular::{ColumnType, DbtType, Table, infer_types};

impl Run<'_> {
    pub(super) async fn load_seed(&self, node: &Node, store: &Store) -> Result<Candidate> {
        let fingerprint = fingerprint(node, self.project)?;
        let (root, path) = (&self.project.settings.root, node.path());
        let (mut table, declared) = (Table::open(root, path)?, &node.config.column_types);
        let header = table.header.clone();
        if let Some(name) = declared.keys().find(|name| !header.contains(name)) {
            return Err(
                problem!("`column_types` names `{name}`, which {path} does not have").suggest(name, &header)
            );
        }
        let is_dbt = self.project.settings.dbt.is_some();
        let infer = move || -> Result<Vec<_>> {
            Ok(match is_dbt {
                true => {
                    DbtType::infer(&mut table)?.into_iter().map(|kind| (kind.sql(), Some(kind))).collect()
                }
                false => infer_types(&mut table)?.into_iter().map(|kind| (kind.sql(), None)).collect(),
            })
        };
        let inferred = spawn_blocking(infer).await.context("cannot read the seed")??;
        let columns = header.iter().zip(&inferred).map(|(name, (inferred, _))| {
            let data_type = declared.get(name).map_or(*inferred, String::as_str);
            format!("{} {data_type}", identifier(&Quoting::fold(name, node.config.dbt.quote_columns)))
        });

        let version = store.next_version().await?;
        let relation = store.candidate_relation(version);
        let mut client = store.database.connection().await?;
        let transaction = client.transaction().await?;
        transaction
            .execute_typed(&format!("create table {relation} ({})", columns.format(", ")), &[])
            .await?;
        let stored = crate::db::columns(&transaction, &relation).await?;
        let readings = izip!(&header, &inferred, stored)
            .map(|(name, (_, dbt_type), column)| match dbt_type {
                Some(kind) => Reading::Dbt(if declared.contains_key(name) { DbtType::Text } else { *kind }),
                None if column.data_type == "text" || column.data_type.starts_with("character") => {
                    Reading::Text
                }
                None => Reading::Typed,
            })
            .collect_vec();

        let (table, (sender, mut batches)) = (Table::open(root, path)?, mpsc::channel(4));
        let reading = spawn_blocking(move || copy_text(table, &readings, &sender));
        let copy = async {
            let mut sink = pin!(transaction.copy_in(&format!("copy {relation} from stdin (freeze)")).await?);
            while let Some(batch) = batches.recv().await {
                sink.feed(batch).await?;
            }
            sink.finish().await
        };
        let rows = copy.await.map_err(|error| blame(&error, root, path))?;
        reading.await.context("cannot read the seed")??;
        transaction.commit().await?;
        Ok(Candidate {
            version,
            relation,
            contents: Contents::Table,
            inputs: Inputs::new(),
            fingerprint,
            rows: Some(rows),
            records: None,
        })
    }
}

/// How a column's cells become values.
enum Reading {
    Text,
    Typed,
    Dbt(DbtType),
}

impl Reading {
    fn value<'a>(&self, cell: &'a str) -> Option<Cow<'a, str>> {
        match self {
            Self::Typed if ColumnType::is_missing(cell) => None,
            Self::Text | Self::Typed => Some(cell.into()),
            Self::Dbt(kind) => kind.value(cell),
        }
    }
}

/// Sends the records in COPY's text format.
fn copy_text(mut table: Table, readings: &[Reading], sender: &mpsc::Sender<Bytes>) -> Result<()> {
    let mut batch = Vec::new();
    let send =
        |batch: &mut Vec<u8>| sender.blocking_send(std::mem::take(batch).into()).context("the load stopped");
    while let Some(record) = table.next_record()? {
        for (column, reading) in readings.iter().enumerate() {
            match record.cell(column).and_then(|cell| reading.value(cell)) {
                None => batch.extend(b"\\N"),
                Some(cell) => cell.bytes().for_each(|byte| match byte {
                    b'\\' => batch.extend(b"\\\\"),
                    b'\t' => batch.extend(b"\\t"),
                    b'\n' => batch.extend(b"\\n"),
                    b'\r' => batch.extend(b"\\r"),
                    _ => batch.push(byte),
                }),
            }
            batch.push(b'\t');
        }
        batch.pop();
        batch.push(b'\n');
        if batch.len() >= BATCH_BYTES {
            send(&mut batch)?;
        }
    }
    send(&mut batch)
}

/// The server counts records, and users count lines.
fn blame(error: &tokio_postgres::Error, root: &Path, path: &str) -> Diagnostic {
    let placed = || {
        // A full disk or a cancel has a line too, which is not at fault.
        let server =
            error.as_db_error().filter(|server| !matches!(&server.code().code()[..2], "53" | "57" | "58"))?;
        let (_, rest) = server.where_()?.split_once(", line ")?;
        let records: u64 = rest.split([',', ':']).next()?.parse().ok()?;
        let mut table = Table::open(root, path).ok()?;
        (0..records).try_for_each(|_| table.next_record().ok()?.map(drop))?;
        let column = table.header.iter().find(|name| rest.contains(&format!(", column {name}: ")));
        let mistake = column
            .into_iter()
            .fold(describe(error), |mistake, name| mistake.note(format!("in the column `{name}`")));
        Some(table.mistake(mistake.help("correct the value, or the column's type under `column_types`")))
    };
    placed().unwrap_or_else(|| describe(error))
}
