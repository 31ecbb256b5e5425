//! Reads a cube's facts.

use std::sync::Arc;

use jiff::civil::Date;

use super::checks;
use super::extent::{Extent, Reading, Strays};
use super::hosts::Hosts;
use super::scan::{Share, scan};
use crate::db::Database;
use crate::db::trino::Trino;
use crate::diagnostic::Result;
use crate::project::{Cube, Project};
use crate::store::{Collector, Memory, Snapshot};

pub struct Facts {
    pub snapshot: Snapshot,
    pub extent: Extent,
}

pub async fn read_facts(
    cube: &Arc<Cube>,
    through: Option<Date>,
    project: &Project,
    database: &Database,
    memory: &Memory,
) -> Result<Facts> {
    let trino = cube
        .reads_trino()
        .then(|| Trino::from_environment(&project.settings.timezone, database.cancellation()));
    let (trino, client) = (trino.transpose()?, database.connection().await?);
    let reading =
        Reading::new(cube, through, project, Hosts { client: &client, trino: trino.as_ref() }).await?;
    // The scan may as well have this connection.
    drop(client);
    let first = Share::new(Collector::new(cube, memory), vec![reading.strays(); cube.streams.len()]);
    let read = scan(&reading.query, first, database, trino.as_ref(), &project.templates).await;
    let hosts = Hosts { client: &*database.connection().await?, trino: trino.as_ref() };
    let shares = match read {
        Ok(shares) => shares,
        Err(error) => return Err(checks::explain(error, &reading.admitted(), hosts).await),
    };
    if let Some(position) = shares.iter().find_map(|share| share.collector.not_finite) {
        checks::finite(&cube.parts[position], &reading.admitted(), hosts).await?;
        return Err(crate::diagnostic::problem!("a fact was NaN or infinite, and no longer is").passing());
    }
    let found = |stream: usize| {
        let strays =
            shares.iter().map(|share| share.strays[stream]).reduce(Strays::and).expect("there is a share");
        (shares.iter().flat_map(|share| share.collector.dates(stream)).collect(), strays)
    };
    let extent = reading.extent(found, project, hosts).await?;
    let snapshot =
        Snapshot::new(shares.into_iter().map(|share| share.collector).collect(), extent.calendar.range);
    checks::cardinality(cube, snapshot.leaves.slots.iter().map(|slot| slot.members.len()))?;
    Ok(Facts { snapshot, extent })
}
