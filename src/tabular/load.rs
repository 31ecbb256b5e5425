//! A whole file as typed rows. As a rule it is read once: its first rows suggest the types, and the rest bear them out.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, Zero};
use indexmap::IndexMap;
use itertools::Itertools;

use super::options::TotalsRow;
use super::survey::Survey;
use super::{Column, DbtType, Mark, Reading, Record, Source, Table, number};
use crate::diagnostic::{Result, problem};

const FIRST_ROWS: u64 = 10_000;
const BATCH_BYTES: usize = 256 << 10;

/// How a file's rows are to be read.
#[derive(Clone)]
pub struct Plan {
    pub columns: Vec<Column>,
    /// How many there are to read. `None` while only the first have been seen.
    pub rows: Option<u64>,
    pub warnings: Vec<String>,
}

pub enum Sent {
    All {
        warnings: Vec<String>,
    },
    /// Later rows did not bear the plan out. They must all be sent again, by this one.
    Again(Plan),
}

pub struct Loader {
    pub source: Source,
    pub column_types: IndexMap<String, String>,
}

impl Loader {
    /// From the first rows, if they leave nothing open.
    pub fn first_plan(&self) -> Result<Plan> {
        if self.source.is_verbatim {
            return self.as_dbt_does();
        }
        let (mut table, mut survey) = self.survey(FIRST_ROWS)?;
        match survey.columns(&table) {
            Ok((columns, warnings)) if survey.rows == FIRST_ROWS => {
                Ok(Plan { columns, rows: None, warnings })
            }
            _ => self.finish(&mut table, &mut survey),
        }
    }

    /// From all the rows.
    pub fn plan(&self) -> Result<Plan> {
        let (mut table, mut survey) = self.survey(0)?;
        self.finish(&mut table, &mut survey)
    }

    fn survey(&self, rows: u64) -> Result<(Table, Survey<'_>)> {
        let mut table = self.source.open()?;
        let mut survey = Survey::new(&self.source, &table, &self.column_types)?;
        while survey.rows < rows
            && let Some(record) = table.next_record()?
        {
            survey.observe(record);
        }
        Ok((table, survey))
    }

    fn finish(&self, table: &mut Table, survey: &mut Survey) -> Result<Plan> {
        while let Some(record) = table.next_record()? {
            survey.observe(record);
        }
        let plan = |table: &Table, survey: &Survey| {
            let (columns, warnings) = survey.columns(table)?;
            Ok(Plan {
                columns,
                rows: Some(survey.rows),
                warnings: [table.warnings.clone(), warnings].concat(),
            })
        };
        let totals_row = self.source.options.totals_row;
        if survey.rows > 2
            && table.types().is_none()
            && totals_row != Some(TotalsRow::Keep)
            && may_be_totals(table.record(), table.header.len())
        {
            let (above, survey) = self.survey(survey.rows - 1)?;
            let without = plan(&above, &survey)?;
            match (self.adds_up(&without, table.record())?, totals_row) {
                (false, _) => {}
                (true, Some(_)) => return Ok(without),
                (true, None) => {
                    let mistake =
                        problem!("this last row adds up the rows above it, so it would count them twice");
                    return Err(
                        table.mistake(mistake.help("remove it, or set `totals_row` to `drop` or `keep`"))
                    );
                }
            }
        }
        plan(table, survey)
    }

    /// Whether a number of the row is the sum of several in its column, and none of its columns of text has more than a label.
    fn adds_up(&self, above: &Plan, last: &Record) -> Result<bool> {
        let value = |record: &Record, column: usize| match above.columns[column].reading {
            Reading::Number { mark, .. } => {
                number::parse(record.cell(column)?.trim(), mark.unwrap_or(Mark::Point))
                    .map(|number| number.value())
            }
            _ => None,
        };
        let (mut sums, mut table) =
            (vec![(BigDecimal::zero(), 0_u64); above.columns.len()], self.source.open()?);
        for _ in 0..above.rows.unwrap_or(0) {
            let Some(record) = table.next_record()? else { break };
            for (column, (sum, terms)) in sums.iter_mut().enumerate() {
                if let Some(value) = value(record, column).filter(|value| !value.is_zero()) {
                    (*sum, *terms) = (&*sum + value, *terms + 1);
                }
            }
        }
        // A total is often worked out before its terms are rounded.
        let matches = |(column, (sum, terms)): (usize, &(BigDecimal, u64))| {
            let total = value(last, column)?;
            let places = total.fractional_digit_count();
            let slack =
                if places > 0 { BigDecimal::new((*terms / 2).into(), places) } else { BigDecimal::zero() };
            Some(*terms > 1 && !total.is_zero() && (total - sum).abs() <= slack)
        };
        let matches = sums.iter().enumerate().filter_map(matches).collect_vec();
        let has_words = above.columns.iter().any(|column| !matches!(column.reading, Reading::Number { .. }));
        Ok(matches.contains(&true)
            && (last.filled().any(|(_, cell)| is_label(cell)) || has_words && !matches.contains(&false)))
    }

    fn as_dbt_does(&self) -> Result<Plan> {
        let mut table = self.source.open()?;
        if let Some(name) = self.column_types.keys().find(|name| !table.header.contains(name)) {
            return Err(problem!("`column_types` names `{name}`, which {} does not have", self.source.name)
                .suggest(name, &table.header));
        }
        let types = DbtType::infer(&mut table)?;
        let columns = table.header.iter().zip(types).map(|(name, kind)| match self.column_types.get(name) {
            Some(own) => {
                Column { name: name.clone(), data_type: own.clone(), reading: Reading::Dbt(DbtType::Text) }
            }
            None => {
                Column { name: name.clone(), data_type: kind.sql().to_owned(), reading: Reading::Dbt(kind) }
            }
        });
        Ok(Plan { columns: columns.collect(), rows: Some(u64::MAX), warnings: table.warnings.clone() })
    }

    /// Each row's values as PostgreSQL reads them, by a plan from all the rows.
    pub fn each_row(
        &self,
        plan: &Plan,
        mut take: impl FnMut(&[Option<Cow<str>>]) -> Result<()>,
    ) -> Result<()> {
        let mut table = self.source.open()?;
        for _ in 0..plan.rows.unwrap_or(u64::MAX) {
            let Some(record) = table.next_record()? else { break };
            let taken = values(record, &plan.columns).collect::<Result<Vec<_>>>().and_then(|row| take(&row));
            taken.map_err(|mistake| table.mistake(mistake))?;
        }
        Ok(())
    }

    /// Sends the rows in COPY's text format.
    pub fn send(&self, plan: &Plan, mut send: impl FnMut(Vec<u8>) -> Result<()>) -> Result<Sent> {
        let mut table = self.source.open()?;
        let mut survey =
            plan.rows.is_none().then(|| Survey::new(&self.source, &table, &self.column_types)).transpose()?;
        let (mut batch, mut rows) = (Vec::new(), 0);
        while rows < plan.rows.unwrap_or(u64::MAX)
            && let Some(record) = table.next_record()?
        {
            rows += 1;
            survey.iter_mut().for_each(|survey| survey.observe(record));
            let written =
                write_row(record, &plan.columns, &mut batch).map_err(|mistake| table.mistake(mistake));
            if written.is_ok() && batch.len() < BATCH_BYTES {
                continue;
            }
            if let Some(survey) =
                survey.as_mut().filter(|survey| survey.rows >= FIRST_ROWS || written.is_err())
                && (written.is_err()
                    || !survey.columns(&table).is_ok_and(|(columns, _)| columns == plan.columns))
            {
                return self.finish(&mut table, survey).map(Sent::Again);
            }
            written?;
            send(std::mem::replace(&mut batch, Vec::with_capacity(BATCH_BYTES + (4 << 10))))?;
        }
        let whole =
            survey.map_or_else(|| Ok(plan.clone()), |mut survey| self.finish(&mut table, &mut survey))?;
        if whole.columns != plan.columns || plan.rows.is_none() && whole.rows != Some(rows) {
            return Ok(Sent::Again(whole));
        }
        send(batch).map(|()| Sent::All { warnings: whole.warnings })
    }
}

fn values<'a>(
    record: &'a Record,
    columns: &'a [Column],
) -> impl Iterator<Item = Result<Option<Cow<'a, str>>>> {
    columns.iter().enumerate().map(|(position, column)| {
        let value = record.cell(position).map_or(Ok(None), |cell| column.reading.value(cell));
        value.map_err(|mistake| mistake.note(format!("in the column `{}`", column.name)))
    })
}

fn write_row(record: &Record, columns: &[Column], out: &mut Vec<u8>) -> Result<()> {
    for (position, value) in values(record, columns).enumerate() {
        match value? {
            None => out.extend(b"\\N"),
            Some(cell) if !cell.bytes().any(|byte| byte == b'\\' || byte < b' ') => {
                out.extend(cell.as_bytes())
            }
            Some(cell) => cell.bytes().for_each(|byte| match byte {
                b'\\' => out.extend(b"\\\\"),
                b'\t' => out.extend(b"\\t"),
                b'\n' => out.extend(b"\\n"),
                b'\r' => out.extend(b"\\r"),
                _ => out.push(byte),
            }),
        }
        out.push(if position + 1 == columns.len() { b'\n' } else { b'\t' });
    }
    Ok(())
}

fn is_label(cell: &str) -> bool {
    const WORDS: &str = "total totals totale totaal totalt sum summe summa somme suma gesamt gesamtergebnis ergebnis итого 合計 合计 总计";
    cell.to_lowercase()
        .split(|c: char| !c.is_alphabetic())
        .any(|word| WORDS.split(' ').any(|known| known == word))
}

/// It has a label such as `Total`, or else empty cells and nothing but numbers.
fn may_be_totals(row: &Record, width: usize) -> bool {
    let words = row.filled().filter(|(_, cell)| {
        [Mark::Point, Mark::Comma].iter().all(|&mark| number::parse(cell.trim(), mark).is_none())
    });
    words
        .at_most_one()
        .is_ok_and(|word| word.map_or(row.filled().count() < width, |(_, cell)| is_label(cell)))
}
