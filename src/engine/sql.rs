//! The `sql` engine: the database evaluates the graph, and its rows are packed as they arrive.

use std::pin::pin;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::sync::mpsc::Sender;

use super::Source;
use crate::db::binary::{self, Fields};
use crate::db::{Database, numeric};
use crate::diagnostic::{Context, Result, problem};
use crate::expr::decimal::Decimal;
use crate::metrics::GroupingSet;
use crate::plan::StageQuery;
use crate::project::Stage;
use crate::store::{Build, Packing, Series, Sharing, Tally, Values};
use crate::templates::Templates;

/// The planner cannot know how many rows the snapshot unpacks to, and must not count on few.
const SETTINGS: &str = "set local enable_nestloop = off; set local jit = off";

pub struct Job<'a> {
    pub stage: &'a Stage,
    pub build: &'a Build,
    pub source: &'a Source,
    pub packing: &'a Packing,
    pub templates: &'a Templates,
}

impl Job<'_> {
    pub async fn run(&self, database: &Database, connections: usize, sender: Sender<Bytes>) -> Result<Tally> {
        let Source { snapshot, layout } = self.source;
        let by_address = layout
            .series()
            .map(|series| (series.address(snapshot, &self.build.dimensions), series))
            .collect();
        let shares = self.shares(connections);
        let tallies =
            try_join_all(shares.iter().map(|sets| self.run_sets(sets, &by_address, database, &sender))).await;
        let tallies = tallies.map_err(|error| error.at(&self.stage.place))?;
        Ok(tallies.into_iter().fold(Tally::default(), Tally::merge))
    }

    /// The grouping sets for each connection, with about as many series on each.
    fn shares(&self, connections: usize) -> Vec<Vec<GroupingSet>> {
        // Parents are in other sets, and a user's own window function may look at any.
        if self.packing.keys.iter().any(|key| key.sharing != Sharing::Facts) {
            return vec![self.build.sets.clone()];
        }
        let mut shares = vec![(0, Vec::new()); connections];
        for group in self.source.layout.groups.iter().sorted_by_key(|group| group.series_count()).rev() {
            let (series, sets) =
                shares.iter_mut().min_by_key(|(series, _)| *series).expect("there is a connection");
            *series += group.series_count();
            sets.push(group.sets[0].set);
        }
        shares.into_iter().map(|(_, sets)| sets).filter(|sets| !sets.is_empty()).collect()
    }

    async fn run_sets(
        &self,
        sets: &[GroupingSet],
        by_address: &HashMap<String, Series<'_>>,
        database: &Database,
        sender: &Sender<Bytes>,
    ) -> Result<Tally> {
        let (keys, range) = (&self.packing.keys, self.build.range);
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

        let (mut packer, mut values) = (self.packing.packer(), vec![Values::default(); keys.len()]);
        let (mut series, mut days, dates) = (None, 0, self.build.dates().len());
        while let Some(row) = rows.try_next().await? {
            let mut fields = Fields(&row);
            if let Some(address) = fields.bytes() {
                series = by_address.get(&*String::from_utf8_lossy(address)).copied();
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
            if days % dates == 0 {
                let series = series.ok_or_else(|| {
                    problem!("templates/sql/cube.sql gave an address that the facts do not have")
                })?;
                for (key, values) in values.iter_mut().enumerate() {
                    packer.add(series, key, values);
                    values.clear();
                }
                if let Some(batch) = packer.full_batch() {
                    sender.send(batch).await.context("the writers stopped")?;
                }
            }
        }
        transaction.commit().await?;
        let (rest, tally) = packer.finish();
        sender.send(rest).await.context("the writers stopped")?;
        Ok(tally)
    }
}
