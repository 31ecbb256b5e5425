//! The numbers that differ between two builds of a stage. Only the periods that differ are read.

use std::pin::pin;

use bigdecimal::BigDecimal;
use bytes::Bytes;
use futures_util::TryStreamExt;
use itertools::Itertools;
use jiff::civil::Date;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Build, Store, block};
use crate::calendar::DateRange;
use crate::db::binary::{self, Fields};
use crate::diagnostic::Result;
use crate::templates::Templates;

/// A row that was added, removed or changed.
#[derive(Clone, Serialize)]
pub struct Change {
    /// A KPI table need not have one.
    pub date: Option<Date>,
    /// An address, or a KPI's cell.
    pub place: String,
    pub key: String,
    pub before: Option<BigDecimal>,
    pub after: Option<BigDecimal>,
}

pub struct Scope<'a> {
    pub days: DateRange,
    /// Empty for all that the older version has.
    pub keys: &'a [String],
}

/// The blocks of one key of one series, of both builds.
#[derive(Default)]
struct Blocks<'a> {
    key: usize,
    address: Vec<u8>,
    /// Each with its side: 0 for the older build, and 1 for the newer.
    unmatched: Vec<(usize, Stored<'a>)>,
}

#[derive(PartialEq)]
struct Stored<'a> {
    dates: &'a [Date],
    scale: u32,
    fields: Bytes,
}

impl<'a> Blocks<'a> {
    /// Most blocks of a period that has changed are the same on both sides, and need no decoding.
    fn add(&mut self, side: usize, block: Stored<'a>) {
        match self.unmatched.iter().position(|(_, other)| *other == block) {
            Some(twin) => drop(self.unmatched.swap_remove(twin)),
            None => self.unmatched.push((side, block)),
        }
    }

    fn report(
        &mut self,
        keys: &[&String],
        days: DateRange,
        each: &mut impl FnMut(Change) -> Result<()>,
    ) -> Result<()> {
        let values = self.unmatched.drain(..).flat_map(|(side, Stored { dates, scale, fields })| {
            let values = dates.iter().zip(block::read(&mut Fields(&fields), dates.len(), scale));
            values
                .filter_map(move |(&date, value)| Some((date, side, value.filter(|_| days.contains(date))?)))
        });
        for values in values.sorted_by_key(|&(date, ..)| date).collect_vec().chunk_by(|a, b| a.0 == b.0) {
            if matches!(values, [(.., a), (.., b)] if a == b) {
                continue;
            }
            let of = |side| {
                values.iter().find(|value| value.1 == side).map(|(.., value)| value.clone().into_big())
            };
            let (before, after) = (of(0), of(1));
            if before != after {
                let (place, key) =
                    (String::from_utf8_lossy(&self.address).into_owned(), keys[self.key].clone());
                each(Change { date: Some(values[0].0), place, key, before, after })?;
            }
        }
        Ok(())
    }
}

impl Store {
    /// Gives the changes by key, address and date.
    pub async fn compare(
        &self,
        builds @ [old, new]: [&Build; 2],
        scope: Scope<'_>,
        templates: &Templates,
        mut each: impl FnMut(Change) -> Result<()>,
    ) -> Result<()> {
        let keys = if scope.keys.is_empty() {
            old.keys.iter().map(|key| &key.name).collect_vec()
        } else {
            scope.keys.iter().collect()
        };
        let sides = [side(old, new, &keys, scope.days), side(new, old, &keys, scope.days)];
        let context = json!({ "sides": sides, "has_same_series": old.series.digest == new.series.digest });
        let (sql, client) =
            (templates.render("sql/changes.sql", context)?, self.database.connection().await?);
        let periods = builds.map(Build::stored_periods);
        let (mut rows, mut blocks) = (pin!(binary::stream(&client, &sql).await?), Blocks::default());
        while let Some(row) = rows.try_next().await? {
            let mut fields = Fields(&row);
            let [side, key, period, scale] = [(); 4].map(|()| fields.int4().unwrap_or(0) as usize);
            let address = fields.bytes().unwrap_or_default();
            if (key, address) != (blocks.key, &blocks.address) {
                blocks.report(&keys, scope.days, &mut each)?;
                (blocks.key, blocks.address) = (key, address.to_owned());
            }
            let dates = &periods[side].dates[periods[side][period].clone()];
            blocks.add(side, Stored { dates, scale: scale as u32, fields: row.slice_ref(fields.0) });
        }
        blocks.report(&keys, scope.days, &mut each)
    }
}

/// What to read of one build.
fn side(own: &Build, other: &Build, keys: &[&String], days: DateRange) -> Value {
    let (mut wanted, others) = (Vec::new(), other.placed_keys().collect_vec());
    for (stored, layer, _) in own.placed_keys() {
        let Some(position) = keys.iter().position(|key| **key == stored.name) else { continue };
        let twin = others.iter().find(|(twin, ..)| (twin.id, &twin.name) == (stored.id, &stored.name));
        for (period, chunk) in layer.chunks.iter().enumerate().filter(|(_, chunk)| chunk.dates.overlaps(days))
        {
            let mut theirs = twin.iter().flat_map(|(_, layer, _)| &layer.chunks);
            let is_same = own.granularity == other.granularity
                && theirs.any(|twin| (twin.dates, twin.output) == (chunk.dates, chunk.output));
            wanted.push(json!({
                "metric": stored.id, "chunk": chunk.id, "key": position, "period": period, "scale": stored.scale,
                "sharing": stored.sharing as u8, "is_same": is_same,
            }));
        }
    }
    json!({
        "wanted": Value::from(wanted).to_string(),
        "blocks": own.blocks_sql(&own.layers),
        "series": own.series_table().to_string(),
    })
}
