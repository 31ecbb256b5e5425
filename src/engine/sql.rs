//! The `sql` engine: the database evaluates the graph, and its rows are packed as they arrive.

use std::pin::pin;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::sync::mpsc::Sender;

use crate::db::binary::{self, Fields};
use crate::db::{Database, numeric};
use crate::diagnostic::{Context, Result, problem};
use crate::expr::decimal::Decimal;
use crate::metrics::GroupingSet;
use crate::plan::StageQuery;
use crate::project::Stage;
use crate::store::{Build, Layout, Packer, Parcel, Revision, Sharing, StoredKey, Values};
use crate::templates::Templates;

/// Below this, a stage is done sooner than another connection has read the facts.
const BYTES_PER_CONNECTION: u64 = 4 << 20;

/// The planner cannot know how many rows the snapshot unpacks to, and must not count on few.
const SETTINGS: &str = "set local enable_nestloop = off; set local jit = off";

pub struct Job<'a> {
    pub stage: &'a Stage,
    pub build: &'a Build,
    pub layout: &'a Layout,
    /// The stage's own.
    pub keys: &'a [StoredKey],
    pub revision: &'a Revision,
    pub templates: &'a Templates,
}

impl Job<'_> {
    /// `bytes` is about how much it will make.
    pub async fn run(&self, database: &Database, bytes: u64, sender: Sender<Vec<Parcel>>) -> Result<()> {
        let shares = self.shares(((bytes / BYTES_PER_CONNECTION) as usize).clamp(1, super::connections()));
        let done = try_join_all(shares.iter().map(|sets| self.run_sets(sets, database, &sender))).await;
        done.map(drop).map_err(|error| error.at(&self.stage.place))
    }

    /// The grouping sets for each connection, with about as many series on each.
    fn shares(&self, connections: usize) -> Vec<Vec<GroupingSet>> {
        // Parents are in other sets, and a user's own window function may look at any.
        if self.keys.iter().any(|key| key.sharing != Sharing::Facts) {
            return vec![self.build.sets.clone()];
        }
        let mut shares = vec![(0, Vec::new()); connections];
        let stored = self.layout.sets.iter().filter(|set| set.stores(Sharing::Facts));
        for set in stored.sorted_by_key(|set| set.series).rev() {
            let (series, sets) =
                shares.iter_mut().min_by_key(|(series, _)| *series).expect("there is a connection");
            *series += set.series;
            sets.push(set.set);
        }
        shares.into_iter().map(|(_, sets)| sets).filter(|sets| !sets.is_empty()).collect()
    }

    async fn run_sets(
        &self,
        sets: &[GroupingSet],
        database: &Database,
        sender: &Sender<Vec<Parcel>>,
    ) -> Result<()> {
        let (keys, range) = (self.keys, self.build.range);
        let query = StageQuery { stage: self.stage, facts: &self.build.snapshot_sql(), sets };
        let sql = query.wide(
            range,
            &self.build.coverage,
            &keys.iter().map(|key| key.scale).collect_vec(),
            self.templates,
        )?;
        let mut client = database.connection().await?;
        let transaction = client.transaction().await?;
        transaction.batch_execute(SETTINGS).await?;
        let mut rows = pin!(binary::stream(transaction.client(), &sql).await?);

        let periods = &self.build.stored_periods();
        let (all, mut values) = ((0..periods.len()).collect_vec(), vec![Values::default(); keys.len()]);
        let (mut packer, mut series, mut days) =
            (Packer { keys, periods, outlet: self.revision.outlet() }, None, 0);
        while let Some(row) = rows.try_next().await? {
            let mut fields = Fields(&row);
            if let (Some(address), Some(set)) = (fields.bytes(), fields.int4()) {
                series = self
                    .layout
                    .set(GroupingSet(set as u32))
                    .zip(Some(self.layout.id(&String::from_utf8_lossy(address))));
            }
            let has_facts = fields.bytes() == Some(&[1]);
            for (values, key) in values.iter_mut().zip(keys) {
                match fields.bytes().map(numeric::decode) {
                    None => values.push(None::<&i128>, has_facts),
                    Some(Some(Decimal::Small { unscaled, .. })) => values.push(Some(&unscaled), has_facts),
                    Some(Some(Decimal::Large(large))) => {
                        values.push(Some(&large.into_bigint_and_scale().0), has_facts)
                    }
                    Some(None) => {
                        return Err(problem!("`{}` is NaN or infinite on some days", key.name)
                            .help("make it NULL there"));
                    }
                }
            }
            days += 1;
            if days % periods.dates.len() == 0 {
                let series = series
                    .ok_or_else(|| problem!("templates/sql/cube.sql gave a series that the cube lacks"))?;
                for (key, values) in values.iter_mut().enumerate() {
                    if series.0.stores(keys[key].sharing) {
                        packer.add(series, key, &all, values);
                    }
                    values.clear();
                }
                if packer.outlet.is_full() {
                    sender.send(packer.outlet.take()).await.context("the writers stopped")?;
                }
            }
        }
        transaction.commit().await?;
        sender.send(packer.outlet.take()).await.context("the writers stopped")
    }
}
