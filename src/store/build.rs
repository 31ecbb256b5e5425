//! The manifest of one build of one stage.

use std::ops::Range;

use super::blocks::chunks;
use crate::templates::Templates;
use bigdecimal::BigDecimal;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_postgres::types::Json;

use super::{Sharing, Store};
use crate::calendar::{DateRange, Period};
use crate::db::Relation;
use crate::diagnostic::{Result, problem};
use crate::metrics::GroupingSet;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub id: i64,
    #[serde(skip)]
    pub schema: String,
    pub model: String,
    /// The builds whose tables this one reads: the first stage's first, its own last.
    pub lineage: Vec<i64>,
    pub fingerprint: String,
    /// The versions of the nodes that it was built from.
    pub inputs: super::state::Inputs,
    pub dimensions: Vec<String>,
    pub sets: Vec<GroupingSet>,
    pub range: DateRange,
    pub granularity: Period,
    /// The first day of each period. Empty in a daily cube.
    pub periods: Vec<Date>,
    /// The days of each table of facts.
    pub coverage: Vec<DateRange>,
    /// That of the table that ends first.
    pub last_fact: Date,
    /// The last period was not over when the facts were read, or the range ends inside it.
    pub partial: bool,
    /// In words.
    pub filters: Vec<String>,
    pub parts: Vec<StoredPart>,
    /// A key's position is its id in the blocks.
    pub keys: Vec<StoredKey>,
    /// The tables of blocks, those of earlier stages included.
    pub segments: Vec<String>,
    /// Some value does not fit in an `int8`.
    pub has_wide: bool,
    pub built_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredPart {
    pub scale: u32,
    /// Over all the facts. `None` for the ids of a distinct count.
    pub sum: Option<BigDecimal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredKey {
    pub name: String,
    pub scale: u32,
    pub is_base: bool,
    pub sharing: Sharing,
    pub rows: u64,
    pub last_date: Option<Date>,
    /// For a base key, what its grouping sets add up to, without repeats.
    pub sums: Vec<BigDecimal>,
}

impl Build {
    pub fn rows(&self) -> u64 {
        self.keys.iter().map(|key| key.rows).sum()
    }

    /// Each `date` of the long table.
    pub fn dates(&self) -> Vec<Date> {
        if self.granularity == Period::Day { self.range.dates().collect() } else { self.periods.clone() }
    }

    pub fn long_view(&self) -> Relation {
        self.table(self.id, "long")
    }

    /// Keys of the first stage, each under a column's name, on about these days. Members are `m1`, `m2` and so on.
    pub fn values_sql(
        &self,
        set: GroupingSet,
        keys: &[(&str, String)],
        days: DateRange,
        templates: &Templates,
    ) -> Result<String> {
        let keys = keys.iter().map(|(name, column)| {
            let id =
                self.keys.iter().position(|key| key.name == *name).expect("the stage is as it was built");
            json!({ "id": id, "unit": format!("1e-{}::numeric", self.keys[id].scale), "column": column })
        });
        let dates = self.dates();
        let overlaps = |(_, own): &(i32, Range<usize>)| {
            dates[own.start] <= days.last && dates[own.end - 1] >= days.first
        };
        let chunks = chunks(self).into_iter().filter(overlaps).map(|(chunk, _)| chunk).minmax().into_option();
        let own = format!("b{}_", self.lineage[0]);
        let segments = self.segments.iter().filter(|name| name.starts_with(&own));
        let context = json!({
            "set": set,
            "slots": set.kept(self.dimensions.len()).map(|slot| slot + 1).collect_vec(),
            "keys": keys.collect_vec(),
            "chunks": chunks.unwrap_or((0, -1)),
            "segments": segments.map(|name| Relation::new(&self.schema, name).to_string()).collect_vec(),
            "series": self.series_table().to_string(),
            "calendar": self.calendar_table().to_string(),
        });
        templates.render("sql/values.sql", context)
    }

    /// One grouping set in wide form. `by` are the dimensions that it keeps, in the order of their columns.
    ///
    /// It reads one build, not the published view, since the slots may move from one build to the next.
    pub fn slice_sql(
        &self,
        set: GroupingSet,
        by: &[&str],
        keys: &[&str],
        templates: &Templates,
    ) -> Result<String> {
        let members = by.iter().map(|name| {
            let slot = self.dimensions.iter().take_while(|other| *other != name).count();
            json!({ "name": name, "value": format!("members[{}]", slot + 1) })
        });
        let context = json!({
            "grain": std::iter::once(json!({ "name": "date", "value": "date" })).chain(members).collect_vec(),
            "keys": keys.iter().map(|key| json!({ "key": key, "column": key })).collect_vec(),
            "key_column": "metric_key",
            "value": "metric_value",
            "rows": format!("{} join {} on address = dim_key_grouping", self.long_view(), self.series_table()),
            "condition": format!("grouping_set = {}", set.0),
        });
        templates.render("sql/pivot.sql", context)
    }

    pub fn series_table(&self) -> Relation {
        self.table(self.lineage[0], "series")
    }

    pub(super) fn calendar_table(&self) -> Relation {
        self.table(self.lineage[0], "calendar")
    }

    pub(super) fn snapshot_table(&self) -> Relation {
        self.table(self.lineage[0], "snapshot")
    }

    pub(super) fn table(&self, id: i64, role: &str) -> Relation {
        Relation::new(&self.schema, format!("b{id}_{role}"))
    }
}

impl Store {
    pub async fn build(&self, id: i64) -> Result<Build> {
        let sql = format!("select manifest from {} where id = $1", self.relation("builds"));
        let row = self.database.connection().await?.query_opt(&sql, &[&id]).await?;
        let row = row.ok_or_else(|| {
            problem!("build {id} has been replaced and removed").passing().help("try again")
        })?;
        let Json(build) = row.try_get(0)?;
        Ok(Build { schema: self.schema.clone(), ..build })
    }

    pub fn schema(&self) -> &str {
        &self.schema
    }
}
