//! Writes the tables of a build.
//!
//! Each is created and filled with frozen rows in one transaction, and never changed. A reader
//! whose snapshot is older than the build therefore sees all of it.

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{Stream, stream};
use itertools::Itertools;
use serde_json::json;
use tokio::sync::{Mutex, mpsc};
use tokio_postgres::types::Type;

use super::blocks::chunks;
use super::{Build, Layout, Sharing, Snapshot, Store};
use crate::db::{Relation, binary};
use crate::diagnostic::Result;
use crate::metrics::address::dim_key;
use crate::templates::Templates;

/// A table, with `{table}` standing for its name in what is run before and after the rows are loaded.
struct Definition<'a> {
    table: Relation,
    columns: &'a str,
    before: &'a str,
    after: &'a str,
}

impl Store {
    async fn write_table(
        &self,
        definition: Definition<'_>,
        batches: impl Stream<Item = Bytes>,
    ) -> Result<()> {
        let Definition { table, columns, before, after } = definition;
        let [before, after] = [before, after].map(|sql| sql.replace("{table}", &table.to_string()));
        let mut client = self.database.connection().await?;
        let transaction = client.transaction().await?;
        // There is nothing to vacuum, and analysing the arrays would cost more than the build.
        let create = format!("create table {table} ({columns}) with (autovacuum_enabled = false); {before}");
        transaction.batch_execute(&create).await?;
        binary::load(&transaction, &table, batches).await?;
        transaction.batch_execute(&after).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn write_snapshot(&self, build: &Build, snapshot: &Snapshot) -> Result<()> {
        let (columns, batches) = snapshot.table();
        let arrays = columns
            .iter()
            .filter(|column| column.ends_with("[]"))
            .filter_map(|column| column.split(' ').next());
        let before = format!(
            "alter table {{table}} {}",
            arrays.map(|name| format!("alter {name} set storage external")).format(", ")
        );
        let table = build.snapshot_table();
        self.write_table(
            Definition { table, columns: &columns.join(", "), before: &before, after: "" },
            stream::iter(batches),
        )
        .await
    }

    pub async fn write_series(&self, build: &Build, snapshot: &Snapshot, layout: &Layout) -> Result<()> {
        let mut all = layout.series();
        let batches = binary::batches(|out| {
            let series = all.next()?;
            out.row(8);
            [Sharing::None, Sharing::Facts, Sharing::Parents]
                .into_iter()
                .for_each(|sharing| _ = out.int4(series.id(sharing) as i32));
            out.int4(series.set().0 as i32);
            out.text(Some(&series.address(snapshot, &build.dimensions))).text(Some(&series.label(snapshot)));
            out.int4(series.set().level() as i32).array(&Type::TEXT, 1, build.dimensions.len(), |out| {
                series.members(snapshot).for_each(|member| _ = out.text(member.and_then(Option::as_deref)));
            });
            Some(())
        });
        let definition = Definition {
            table: build.series_table(),
            columns: "id int4, block int4, parents_block int4, grouping_set int4, address text, label text, level int4, members text[]",
            // A label follows from the address. Unless told so, the planner takes a join on both to be very selective.
            before: "alter table {table} alter label set (n_distinct = 1)",
            // A hash index takes addresses of any length.
            after: "create index on {table} using hash (address); create index on {table} (grouping_set);
                    analyze {table} (id, block, parents_block, grouping_set, address, label, level)",
        };
        self.write_table(definition, stream::iter(batches)).await
    }

    pub async fn write_calendar(&self, build: &Build) -> Result<()> {
        let (mut out, dates) = (binary::Rows::default(), build.dates());
        for (chunk, days) in chunks(build) {
            for (day, subscript) in days.zip(1..) {
                out.row(3).date(dates[day]).int4(chunk).int4(subscript);
            }
        }
        let definition = Definition {
            table: build.calendar_table(),
            columns: "date date, chunk int4, day int4",
            before: "",
            after: "create unique index on {table} (date); create index on {table} (chunk); analyze {table}",
        };
        self.write_table(definition, stream::iter([out.take()])).await
    }

    /// Loads batches of blocks over several connections, each into a table of its own.
    pub async fn write_segments(
        &self,
        build: &Build,
        writers: usize,
        batches: mpsc::Receiver<Bytes>,
    ) -> Result<Vec<String>> {
        let batches = &Mutex::new(batches);
        let write = async |writer: usize| {
            let definition = Definition {
                table: build.table(build.id, &format!("blocks{writer}")),
                columns: "chunk int4, series int4, metric int4, vals int8[], wide numeric[]",
                before: "alter table {table} alter vals set storage plain",
                after: "create index on {table} (metric, series, chunk) with (fillfactor = 100);
                        set local default_statistics_target = 10; analyze {table} (chunk, series, metric)",
            };
            let name = definition.table.name.clone();
            let share = stream::unfold((), async |()| Some((batches.lock().await.recv().await?, ())));
            self.write_table(definition, share).await.map(|()| name)
        };
        try_join_all((1..=writers).map(write)).await
    }

    /// Adds the table of keys and the view, after which the build can be read.
    pub async fn complete(&self, build: &Build, templates: &Templates) -> Result<()> {
        let mut out = binary::Rows::default();
        for (id, key) in build.keys.iter().enumerate() {
            out.row(5).int4(id as i32).text(Some(&key.name)).numeric(&1.into(), key.scale);
            out.bytes(&[key.is_base.into()]).int4(key.sharing as i32);
        }
        let table = build.table(build.id, "keys");
        let context = json!({
            "view": build.long_view().to_string(),
            "dim_key": dim_key(&build.dimensions),
            "segments": build.segments.iter().map(|name| self.relation(name).to_string()).collect_vec(),
            "keys": table.to_string(),
            "series": build.series_table().to_string(),
            "calendar": build.calendar_table().to_string(),
            "has_wide": build.has_wide,
            "has_own_blocks": build.keys.iter().any(|key| key.sharing != Sharing::Facts),
        });
        let columns = "id int4, key text, unit numeric, is_base bool, sharing int4";
        self.write_table(
            Definition { table, columns, before: "", after: "analyze {table}" },
            stream::iter([out.take()]),
        )
        .await?;
        let view = templates.render("sql/long_view.sql", context)?;
        Ok(self.database.connection().await?.batch_execute(&view).await?)
    }
}
