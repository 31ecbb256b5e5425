//! A report's queries. Only the series, keys and days that it shows leave the database.

use std::collections::HashMap;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use jiff::civil::Date;
use minijinja::context;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Row, Transaction};
use unicode_normalization::UnicodeNormalization;

use super::source::Source;
use crate::calendar::DateRange;
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::expr::decimal::Decimal;
use crate::metrics::address::{Member, Pattern, SEPARATOR, Slot, decode, encode, label, sentinel};
use crate::project::report::{Block, SortOrder};
use crate::templates::Templates;

/// How many of a dimension's members are searched for one like a mistyped member.
const SUGGESTIONS: u32 = 10_000;

pub struct Series {
    pub address: String,
    pub label: String,
}

impl Series {
    pub fn member(&self, slot: usize) -> Member {
        self.address.split(SEPARATOR).nth(slot).and_then(decode)
    }
}

/// The published rows of one series, or the sums of several.
#[derive(Clone, Default)]
pub struct History(HashMap<String, HashMap<Date, BigDecimal>>);

impl History {
    pub fn get(&self, key: &str, date: Date) -> Option<&BigDecimal> {
        self.0.get(key)?.get(&date)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn subtract(&mut self, part: &Self) {
        for (key, days) in &part.0 {
            let own = self.0.entry(key.clone()).or_default();
            days.iter().for_each(|(date, value)| *own.entry(*date).or_default() -= value);
        }
    }

    /// Takes a fetched row, and gives back the value that it replaces.
    fn insert(&mut self, row: &Row) -> Result<Option<BigDecimal>> {
        let value = row.try_get::<_, Decimal>("value")?.into_big();
        Ok(self.0.entry(row.get("metric_key")).or_default().insert(row.get("date"), value))
    }
}

/// Keys, and the days on which they are needed.
pub type Wanted = Vec<(Vec<String>, DateRange)>;

pub struct Fetcher<'a> {
    pub client: &'a Transaction<'a>,
    pub templates: &'a Templates,
    pub source: &'a Source,
}

impl Fetcher<'_> {
    /// The series that a block shows, in order, and whether its limit left any out.
    ///
    /// Given `live`, it passes over those with none of these rows, and so may find none.
    pub async fn pick(
        &self,
        block: &Block,
        pattern: &Pattern,
        days: DateRange,
        missing_is_zero: bool,
        live: Option<&Wanted>,
    ) -> Result<(Vec<Series>, bool)> {
        let mut bound = Bound::default();
        let mut condition = self.condition(pattern, &mut bound);
        if let Some(label) = &block.label {
            condition += &format!(" and label = {}", bound.add(label.clone(), Type::TEXT));
        }
        if let Some(wanted) = live {
            let rows = self.rows(&self.addresses(&condition), wanted, &mut bound);
            condition +=
                &format!(" and address = any(array(select distinct dim_key_grouping from ({rows}) as live))");
        }
        let ranking = (block.sort_order == SortOrder::Value).then(|| {
            context! {
                key => bound.add(block.key.clone(), Type::TEXT),
                first => bound.add(days.first, Type::DATE),
                last => bound.add(days.last, Type::DATE),
                missing => if missing_is_zero { "0" } else { "null" },
            }
        });
        let context = context! {
            series => self.source.series.to_string(), values => self.source.values.to_string(),
            condition, ranking, limit => bound.add(block.limit.map(i64::from), Type::INT8),
        };
        let rows = bound.query(self.client, &self.templates.render("sql/report_pick.sql", context)?).await?;
        let matched = rows.first().map_or(0, |row| row.get::<_, i64>("matched"));
        let series = rows.iter().map(|row| Series { address: row.get("address"), label: row.get("label") });
        Ok((series.collect(), matched as usize > rows.len()))
    }

    /// Fails, with the cause, if a block found no series or names a member that the table lacks.
    pub async fn check_found(&self, block: &Block, pattern: &Pattern, found: &[Series]) -> Result<()> {
        // One listed member that matches would hide another that is mistyped.
        let has_list = pattern.0.iter().any(|slot| matches!(slot, Slot::Members(list) if list.len() > 1));
        if found.is_empty() || has_list {
            self.check_members(pattern).await.map_err(|mistake| mistake.at(&block.address_place))?;
        }
        if found.is_empty() { Err(self.no_series(block)) } else { Ok(()) }
    }

    /// One history for each of the series.
    pub async fn histories(&self, series: &[Series], wanted: &Wanted) -> Result<Vec<History>> {
        let addresses = series.iter().map(|series| series.address.clone()).collect_vec();
        let mut bound = Bound::default();
        let among = bound.add(addresses, Type::TEXT_ARRAY);
        let sql = format!(
            "select dim_key_grouping, metric_key, date, metric_value as value from ({}) as wanted",
            self.rows(&among, wanted, &mut bound)
        );
        let mut histories: HashMap<&str, History> = HashMap::new();
        let rows = bound.query(self.client, &sql).await?;
        for row in &rows {
            let address = row.get("dim_key_grouping");
            if histories.entry(address).or_default().insert(row)?.is_some() {
                let (key, date): (&str, Date) = (row.get("metric_key"), row.get("date"));
                return Err(problem!(
                    "{} has two rows of `{key}` at `{address}` on {date}",
                    self.source.name
                )
                .help("`date`, `dim_key_grouping` and `metric_key` must be unique together"));
            }
        }
        Ok(series.iter().map(|series| histories.remove(&*series.address).unwrap_or_default()).collect())
    }

    /// All the series of a pattern, added up by the database.
    pub async fn sum(&self, pattern: &Pattern, wanted: &Wanted) -> Result<History> {
        let mut bound = Bound::default();
        let condition = self.condition(pattern, &mut bound);
        let among = self.addresses(&condition);
        let sql = format!(
            "select metric_key, date, sum(metric_value) as value from ({}) as wanted group by 1, 2",
            self.rows(&among, wanted, &mut bound)
        );
        let mut history = History::default();
        for row in bound.query(self.client, &sql).await? {
            history.insert(&row)?;
        }
        Ok(history)
    }

    fn addresses(&self, condition: &str) -> String {
        format!("array(select address from {} where {condition})", self.source.series)
    }

    /// Each branch has a list of addresses, a list of keys and a range, which the indexes serve.
    fn rows(&self, addresses: &str, wanted: &Wanted, bound: &mut Bound) -> String {
        let mut branches = wanted.iter().map(|(keys, days)| {
            format!(
                "select dim_key_grouping, metric_key, date, metric_value from {}
                 where dim_key_grouping = any({addresses}) and metric_key = any({}) and date between {} and {}",
                self.source.values,
                bound.add(keys.clone(), Type::TEXT_ARRAY),
                bound.add(days.first, Type::DATE),
                bound.add(days.last, Type::DATE),
            )
        });
        branches.join(" union all ")
    }

    /// A condition on the table of series. A set holds real members only, so `*` needs no test.
    fn condition(&self, pattern: &Pattern, bound: &mut Bound) -> String {
        let slots = pattern.0.iter().zip(&self.source.dimensions).map(|(slot, dimension)| match slot {
            Slot::RolledUp => Some(vec![sentinel(dimension)]),
            Slot::Any => None,
            Slot::Members(members) => Some(members.iter().flat_map(|member| self.spell(member)).collect()),
        });
        let slots = slots.collect_vec();
        if slots.iter().all(|slot| slot.as_ref().is_some_and(|spellings| spellings.len() == 1)) {
            let address = slots.into_iter().flatten().flatten().join(SEPARATOR);
            return format!("address = {}", bound.add(address, Type::TEXT));
        }
        let mut condition = format!("grouping_set = {}", pattern.set().0);
        for slot in pattern.set().kept(slots.len()) {
            if let Some(spellings) = slots[slot].clone() {
                condition +=
                    &format!(" and {} = any({})", slot_of(slot), bound.add(spellings, Type::TEXT_ARRAY));
            }
        }
        condition
    }

    /// How a member may stand in an address: another tool need not have encoded it, and text that was
    /// copied on a Mac may have its accents apart from their letters.
    fn spell(&self, member: &Member) -> Vec<String> {
        let bare = self.source.built_at.is_none().then(|| label(member).to_owned());
        let composed = member.as_ref().map(|text| text.nfc().collect());
        [encode(member), encode(&composed)].into_iter().chain(bare).unique().collect()
    }

    async fn check_members(&self, pattern: &Pattern) -> Result<()> {
        let Source { name, series, dimensions, .. } = self.source;
        for (index, slot) in pattern.0.iter().enumerate() {
            let Slot::Members(members) = slot else { continue };
            let (slot, set) = (slot_of(index), pattern.set().0);
            let all = format!("select distinct {slot} from {series} where grouping_set = {set}");
            let spellings = members.iter().flat_map(|member| self.spell(member)).collect_vec();
            let held = self.client.query(&format!("{all} and {slot} = any($1)"), &[&spellings]).await?;
            let held = held.iter().map(|row| row.get::<_, String>(0)).collect_vec();
            let is_held =
                |member: &&Member| self.spell(member).iter().any(|spelling| held.contains(spelling));
            if let Some(missing) = members.iter().find(|member| !is_held(member)).map(label) {
                let known = self.client.query(&format!("{all} order by 1 limit {SUGGESTIONS}"), &[]).await?;
                return Err(problem!("{name} has no {} `{missing}`", dimensions[index])
                    .help("check the spelling, and the filters of the cube list")
                    .suggest(missing, known.iter().map(|row| label(&decode(row.get(0))).to_owned())));
            }
        }
        Ok(())
    }

    fn no_series(&self, block: &Block) -> Diagnostic {
        let labelled = block.label.as_ref().map(|label| format!(" with the `dim_value` \"{label}\""));
        problem!("{} has no series at this address{}", self.source.name, labelled.unwrap_or_default())
            .at(&block.address_place)
            .help("no fact has these members together; put `*` or `by` in place of one to see which do")
    }
}

fn slot_of(index: usize) -> String {
    format!("split_part(address, '{SEPARATOR}', {})", index + 1)
}

/// The values of a statement. With their types given, it takes one round trip.
#[derive(Default)]
struct Bound(Vec<(Box<dyn ToSql + Send + Sync>, Type)>);

impl Bound {
    /// Gives the placeholder.
    fn add(&mut self, value: impl ToSql + Send + Sync + 'static, data_type: Type) -> String {
        self.0.push((Box::new(value), data_type));
        format!("${}", self.0.len())
    }

    async fn query(&self, client: &Transaction<'_>, sql: &str) -> Result<Vec<Row>> {
        let mut values: Vec<(&(dyn ToSql + Sync), Type)> = Vec::new();
        for (value, data_type) in &self.0 {
            values.push((&**value, data_type.clone()));
        }
        Ok(client.query_typed(sql, &values).await?)
    }
}
