//! `cube sql` and `cube db`.

use clap::{Args, Subcommand, ValueEnum};
use itertools::Itertools;
use tokio_postgres::SimpleQueryMessage;

use super::{Global, print};
use crate::db::embedded::Embedded;
use crate::db::{PlacedSql, identifier};
use crate::diagnostic::wording::count;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::runner::Stop;
use crate::tabular::{csv_text, grid};

#[derive(Args)]
pub struct Sql {
    /// SQL, with the project's schema first on the search path
    query: String,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
}

impl Sql {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        let settings = global.settings()?;
        let session = global.open(&settings).await?;
        let client = session.store.database.connection().await?;
        let path = "select set_config('search_path', $1 || ', ' || current_setting('search_path'), false)";
        client.execute(path, &[&identifier(&settings.schema)]).await.map_err(Diagnostic::from)?;
        let (file, all) = (SourceFile::new("query", &self.query), 0..self.query.len());
        let sql =
            PlacedSql { text: self.query, place: file.whole(), pieces: vec![(all.clone(), file.span(all))] };
        let (mut header, mut rows) = (None, Vec::new());
        for message in client.simple_query(&sql.text).await.map_err(|error| sql.blame(&error))? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    header = Some(columns.iter().map(|column| column.name().to_owned()).collect_vec())
                }
                SimpleQueryMessage::Row(row) => {
                    rows.push((0..row.len()).map(|index| row.get(index).map(String::from)).collect())
                }
                SimpleQueryMessage::CommandComplete(changed) => {
                    match (header.take(), std::mem::take(&mut rows), self.format) {
                        (Some(header), rows, Format::Table) => print(grid(&header, &rows)),
                        (Some(header), rows, Format::Csv) => {
                            let text = csv_text(&header, &rows);
                            print(text.strip_suffix('\n').unwrap_or(&text))
                        }
                        (None, ..) => tracing::info!("Done, {} changed", count(changed, "row")),
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[derive(Subcommand)]
pub enum Db {
    /// Keep it running for psql and BI tools, and print its URL
    Start {
        /// Also listen on this port of 127.0.0.1, with a password
        #[arg(long)]
        port: Option<u16>,
    },
    /// Stop it
    Stop,
    /// Print its URL
    Url,
}

impl Db {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        let embedded = Embedded::of(&global.settings()?.root);
        match self {
            Self::Start { port } => embedded.keep_running(port).await?,
            Self::Stop => return Ok(embedded.stop().await?),
            Self::Url => {}
        }
        print(embedded.url()?);
        Ok(())
    }
}
