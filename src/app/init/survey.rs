//! A look at the facts, to check the columns and to set a key floor that they meet.

use std::path::Path;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::Init;
use crate::calendar::DateRange;
use crate::db::{Column, Database, Relation, columns, find_column, identifier};
use crate::diagnostic::{Result, problem};
use crate::tabular::{ColumnType, Table, infer_types};

pub struct Survey {
    /// Of the facts up to today.
    range: DateRange,
    /// For each measure, whether it adds up to anything but 0.
    has_total: Vec<bool>,
}

impl Survey {
    pub fn of_file(init: &Init) -> Result<Self> {
        let open = || Table::open(Path::new(""), &init.from);
        let mut table = open()?;
        let types = infer_types(&mut table)?;
        let column = |(name, found): (&String, &ColumnType)| Column {
            name: name.clone(),
            data_type: found.sql().to_owned(),
        };
        check(init, &table.header.iter().zip(&types).map(column).collect_vec())?;

        let position =
            |name: &String| table.header.iter().position(|known| known == name).expect("just checked");
        let (date, measures) = (position(&init.date), init.measures.iter().map(position).collect_vec());
        let day_of = |moment: Timestamp| TimeZone::UTC.to_datetime(moment).date();
        let (mut table, today) = (open()?, day_of(Timestamp::now()));
        let (mut range, mut totals) = (None, vec![BigDecimal::from(0); measures.len()]);
        while let Some(record) = table.next_record()? {
            let cell = record.cell(date).unwrap_or_default().trim();
            let Ok(day) = cell.parse().map(day_of).or_else(|_| cell.parse::<Date>()) else {
                return Err(table.mistake(
                    problem!("this row has no `{}`", init.date).help("give it a date, or remove it"),
                ));
            };
            if day <= today {
                range = Some(
                    range.map_or((day, day), |(first, last): (Date, Date)| (first.min(day), last.max(day))),
                );
                for (total, &column) in totals.iter_mut().zip(&measures) {
                    *total += record
                        .cell(column)
                        .and_then(|cell| cell.trim().parse::<BigDecimal>().ok())
                        .unwrap_or_default();
                }
            }
        }
        Self::new(init, range, totals.iter().map(|total| *total != 0).collect())
    }

    pub async fn of_table(init: &Init, table: &Relation, database: &Database) -> Result<Self> {
        let client = database.connection().await?;
        check(init, &columns(&*client, table).await?)?;
        let day = format!("{}::date", identifier(&init.date));
        let totals = init
            .measures
            .iter()
            .map(|name| format!("coalesce(sum({}::numeric) <> 0, false)", identifier(name)))
            .join(", ");
        let sql = format!(
            "select min({day}), max({day}), array[{totals}] from {table} where {day} between '0001-01-01' and current_date"
        );
        let row = client.query_typed_one(&sql, &[]).await?;
        Self::new(init, row.get::<_, Option<Date>>(0).zip(row.get(1)), row.get(2))
    }

    fn new(init: &Init, range: Option<(Date, Date)>, has_total: Vec<bool>) -> Result<Self> {
        let (first, last) = range.ok_or_else(|| problem!("{} has no facts dated up to today", init.from))?;
        Ok(Self { range: DateRange { first, last }, has_total })
    }

    /// A comparison needs its earlier day, and a share needs a total. The other five keys always have rows.
    pub fn keys_with_rows(&self) -> usize {
        let reaches = |span: &jiff::Span| self.range.contains(self.range.last.saturating_sub(*span));
        let comparisons = [1.day(), 7.days(), 1.year()].into_iter().filter(reaches).count();
        self.has_total.iter().map(|&has_total| 5 + comparisons + usize::from(has_total)).sum()
    }
}

fn check(init: &Init, columns: &[Column]) -> Result<()> {
    let expect = |name: &str, types: &[&str], wanted: &str, remedy: &str| {
        let found = &find_column(columns, name, &init.from)?.data_type;
        if types.iter().any(|start| found.starts_with(start)) {
            return Ok(());
        }
        Err(problem!("`{name}` in {} holds {found}, not {wanted}", init.from).help(remedy))
    };
    expect(
        &init.date,
        &["date", "timestamp"],
        "dates",
        "every value must be a date such as 2024-06-15, or a timestamp",
    )?;
    for name in &init.dimensions {
        find_column(columns, name, &init.from)?;
        if name.contains(':') {
            return Err(
                problem!("a dimension's name cannot hold `:`, and `{name}` does").help("rename the column")
            );
        }
    }
    let numbers = ["smallint", "integer", "bigint", "numeric", "real", "double", "money"];
    init.measures.iter().try_for_each(|name| {
        expect(name, &numbers, "numbers", "every value must be a number such as -1234.5, or empty")
    })
}
