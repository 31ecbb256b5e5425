//! A snapshot as a table: one row for each leaf, with an array of days and one for each part.

use std::ops::Range;

use bigdecimal::num_bigint::BigInt;
use bytes::Bytes;
use itertools::Itertools;
use num_traits::ToPrimitive;
use tokio_postgres::types::Type;

use super::{Collector, PartRows, PartValues, Snapshot};
use crate::db::binary::{self, Rows};
use crate::diagnostic::Result;
use crate::expr::decimal::Unscaled;
use crate::project::Cube;
use crate::store::{Build, Store, StoredPart};

impl PartRows {
    /// Scaled integers are far cheaper to write than `numeric`, and nearly always enough.
    fn element_type(&self) -> Type {
        match &self.values {
            PartValues::Ids { .. } => Type::INT4,
            PartValues::Numbers { values, .. } => match &values.unscaled {
                Unscaled::Small(all) if all.iter().all(|value| value.to_i64().is_some()) => Type::INT8,
                _ => Type::NUMERIC,
            },
        }
    }

    /// How many elements each row takes. A day with facts but no id takes one, which is NULL.
    fn width(&self, row: usize) -> usize {
        match &self.values {
            PartValues::Ids { starts, .. } => (starts[row + 1] - starts[row]).max(1) as usize,
            PartValues::Numbers { .. } => 1,
        }
    }

    fn write(&self, out: &mut Rows, element: &Type, rows: Range<usize>) {
        let length = rows.clone().map(|row| self.width(row)).sum();
        out.array(element, 1, length, |out| match &self.values {
            PartValues::Ids { ids, starts, .. } => {
                rows.for_each(|row| match &ids[starts[row] as usize..starts[row + 1] as usize] {
                    [] => _ = out.null(),
                    ids => ids.iter().for_each(|&id| _ = out.int4(id as i32)),
                })
            }
            PartValues::Numbers { values, present } => {
                let is_present = |row: usize| present.get(row) != Some(&false);
                match &values.unscaled {
                    Unscaled::Small(all) if *element == Type::INT8 => {
                        out.int8s(rows.map(|row| is_present(row).then_some(all[row] as i64)))
                    }
                    unscaled => rows.for_each(|row| {
                        match unscaled {
                            _ if !is_present(row) => out.null(),
                            Unscaled::Small(all) => out.numeric(&BigInt::from(all[row]), 0),
                            Unscaled::Large(all) => out.numeric(&all[row], 0),
                        };
                    }),
                }
            }
        });
    }

    pub fn summary(&self) -> StoredPart {
        match &self.values {
            PartValues::Numbers { values, .. } => StoredPart { scale: values.scale, sum: Some(values.sum()) },
            PartValues::Ids { .. } => StoredPart { scale: 0, sum: None },
        }
    }
}

impl Snapshot {
    /// The columns of its table, and the rows.
    pub(in crate::store) fn table(&self) -> (Vec<String>, impl Iterator<Item = Bytes>) {
        let elements = self.parts.iter().map(PartRows::element_type).collect_vec();
        let members = (1..=self.members.len()).map(|slot| format!("m{slot} text collate \"C\""));
        let parts = elements.iter().zip(1..).map(|(element, part)| format!("p{part} {element}[]"));
        let columns = ["stream int4".to_owned()]
            .into_iter()
            .chain(members)
            .chain(["days int4[]".to_owned()])
            .chain(parts)
            .collect_vec();
        let (width, mut leaves) = (columns.len(), 0..self.leaf_count() as u32);
        let batches = binary::batches(move |out| {
            let leaf = leaves.next()?;
            out.row(width).int4(self.streams[leaf as usize] as i32);
            for (members, leaves) in self.members.iter().zip(&self.leaves) {
                out.text(members.get(leaves[leaf as usize] as usize).and_then(Option::as_deref));
            }
            // Ids have a stream to themselves, so all the parts of a leaf are equally wide.
            let own = self.parts.iter().find_map(|part| Some((part, self.rows(part, leaf)?.start)));
            let days = self.days_of(leaf).iter().enumerate().flat_map(|(index, &day)| {
                std::iter::repeat_n(day, own.map_or(1, |(part, first)| part.width(first + index)))
            });
            out.array(&Type::INT4, 1, days.clone().count(), |out| {
                days.for_each(|day| _ = out.int4(day as i32))
            });
            for (part, element) in self.parts.iter().zip(&elements) {
                match self.rows(part, leaf) {
                    Some(rows) => part.write(out, element, rows),
                    None => _ = out.null(),
                }
            }
            Some(())
        });
        (columns, batches)
    }
}

impl Build {
    /// Reads the stored snapshot back, with the columns of the query that it came from.
    pub fn snapshot_sql(&self) -> String {
        self.snapshot_sql_of(&(0..self.parts.len()).collect_vec())
    }

    /// With only the parts at these positions.
    pub fn snapshot_sql_of(&self, positions: &[usize]) -> String {
        let members: String = (1..=self.dimensions.len()).map(|slot| format!(", m{slot}")).collect();
        let numbered = || positions.iter().map(|&position| (&self.parts[position], position + 1));
        let value = |(part, n): (&StoredPart, usize)| match part.sum {
            Some(_) => format!(", v{n} * 1e-{}::numeric as p{n}", part.scale),
            None => format!(", v{n} as p{n}"),
        };
        let values: String = numbered().map(value).collect();
        let [arrays, names] =
            ["p", "v"].map(|prefix| numbered().map(|(_, n)| format!(", {prefix}{n}")).collect::<String>());
        let (first, table) = (self.range.first, self.snapshot_table());
        format!(
            "select date '{first}' + day as date, stream{members}{values} from {table}, unnest(days{arrays}) as days (day{names})"
        )
    }
}

impl Store {
    pub async fn snapshot(&self, build: &Build, cube: &Cube) -> Result<Snapshot> {
        let mut collector = Collector::new(cube, |position| build.parts[position].scale);
        let client = self.database.connection().await?;
        binary::read(&client, &build.snapshot_sql(), |mut fields| {
            collector.push(fields.int4().expect("stored dates are not NULL"), fields)
        })
        .await?;
        Ok(collector.finish(build.range))
    }
}
