//! Streams one sheet of an Excel workbook, as text.

use std::fmt::Write;
use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bigdecimal::BigDecimal;
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use zip::ZipArchive;

use super::record::{Record, Records};
use crate::diagnostic::wording::{number, quoted};
use crate::diagnostic::{Context, Diagnostic, Place, Result, problem};

const MAX_UNZIPPED_BYTES: u64 = 4 << 30;
/// Real sheets shrink to about a tenth. A small file may shrink as much as it likes.
const MAX_RATIO: u64 = 200;
const SMALL_BYTES: u64 = 100 << 20;
/// A single column with more rows than this is a list, and no longer a few notes.
const MAX_NOTES: usize = 20;
const BATCH_CELLS: usize = 8192;

/// The rows that hold something, from the sheet's first used column.
pub fn open(path: &Path, name: &str, sheet: Option<&str>) -> Result<Box<dyn Records>> {
    let mut book = Book::open(path, name)?;
    let sheet = book.choose(sheet)?;
    let (sender, batches) = sync_channel(2);
    // calamine's stream of cells borrows its workbook, so the two stay together on a thread.
    std::thread::spawn(move || {
        if let Err(fault) = book.send_rows(&sheet, &sender) {
            _ = sender.send(Err(fault));
        }
    });
    Ok(Box::new(Rows { name: name.to_owned(), batches, batch: Batch::default() }))
}

#[derive(Default)]
struct Batch {
    rows: std::collections::VecDeque<Record>,
    is_last: bool,
}

struct Rows {
    name: String,
    batches: Receiver<Result<Batch>>,
    batch: Batch,
}

impl Records for Rows {
    fn read(&mut self, record: &mut Record) -> Result<bool> {
        while self.batch.rows.is_empty() && !self.batch.is_last {
            self.batch = self.batches.recv().context(format_args!("cannot read {}", self.name))??;
        }
        Ok(self.batch.rows.pop_front().map(|row| *record = row).is_some())
    }
}

struct Book {
    name: String,
    workbook: Xlsx<BufReader<File>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    Nothing,
    Notes,
    Table,
}

struct Sheet {
    title: String,
    content: Content,
    first_column: u32,
}

impl Book {
    fn open(path: &Path, name: &str) -> Result<Self> {
        let file = File::open(path).context(format_args!("cannot read {name}"))?;
        check_size(&file, name)?;
        let workbook = Xlsx::new(BufReader::new(file)).map_err(|error| unreadable(name, error))?;
        Ok(Self { name: name.to_owned(), workbook })
    }

    fn choose(&mut self, wanted: Option<&str>) -> Result<Sheet> {
        let sheets = self.workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let sheets = sheets.cloned().collect_vec();
        if let Some(wanted) = wanted {
            // Excel itself tells no two names apart by their case.
            let key = |title: &str| title.trim().to_lowercase().nfc().collect::<String>();
            let titles = sheets.iter().map(|sheet| &sheet.name);
            let alike = titles.clone().filter(|title| key(title) == key(wanted));
            let title = alike.min_by_key(|title| *title != wanted);
            let unknown = || problem!("{} has no sheet `{wanted}`", self.name).suggest(wanted, titles);
            return self.survey(title.ok_or_else(unknown)?);
        }
        let visible = sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
        let surveyed: Vec<_> = visible.map(|sheet| self.survey(&sheet.name)).try_collect()?;
        let used = surveyed.into_iter().filter(|sheet| sheet.content > Content::Nothing);
        let mut best = used.max_set_by_key(|sheet| sheet.content);
        match best.len() {
            1 => Ok(best.remove(0)),
            0 => Err(problem!("{} has no visible sheet with anything in it", self.name)
                .help("it needs a header row; a hidden sheet is read if the setting `sheet` names it")),
            _ => {
                let titles = quoted(best.iter().map(|sheet| &sheet.title));
                Err(problem!("several sheets of {} hold a table: {titles}", self.name)
                    .help("name one in the setting `sheet`"))
            }
        }
    }

    /// The size that a sheet declares counts formatted empty cells, and some programs declare none.
    fn survey(&mut self, title: &str) -> Result<Sheet> {
        let mut sheet = Sheet { title: title.to_owned(), content: Content::Nothing, first_column: u32::MAX };
        let (mut count, mut last_row) = (0, None);
        self.cells(title, |(row, column), _| {
            count += 1;
            let is_table = last_row.replace(row) == Some(row) || count > MAX_NOTES;
            sheet.content = sheet.content.max(if is_table { Content::Table } else { Content::Notes });
            sheet.first_column = sheet.first_column.min(column);
            let is_settled = sheet.content == Content::Table && sheet.first_column == 0;
            Ok(if is_settled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(sheet)
    }

    fn send_rows(&mut self, sheet: &Sheet, sender: &SyncSender<Result<Batch>>) -> Result<()> {
        let (mut batch, mut size, name) = (Batch::default(), 0, self.name.clone());
        let mut last = None;
        self.cells(&sheet.title, |(row, column), text| {
            let line = u64::from(row) + 1;
            let mistake = |mistake: Diagnostic| mistake.at(&Place::line(&name, line));
            if last.replace((row, column)) >= Some((row, column)) {
                return Err(mistake(unreadable(&name, XlsxError::Unexpected("its cells are out of order"))));
            }
            let text = text.ok_or_else(|| {
                mistake(problem!("a formula in this row was saved without its result"))
                    .help("open the workbook in a spreadsheet program, and save it")
            })?;
            if batch.rows.back().is_none_or(|record| record.line != line) {
                size += batch.rows.back().map_or(0, Record::len);
                if size >= BATCH_CELLS {
                    size = 0;
                    if sender.send(Ok(std::mem::take(&mut batch))).is_err() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                batch.rows.push_back_mut(Record::default()).start(line);
            }
            let record = batch.rows.back_mut().expect("the row was started");
            (record.len()..(column - sheet.first_column) as usize).for_each(|_| record.push(None));
            record.push(Some(text));
            Ok(ControlFlow::Continue(()))
        })?;
        _ = sender.send(Ok(Batch { is_last: true, ..batch }));
        Ok(())
    }

    /// Visits the cells that hold something. A formula that was never calculated has no text.
    fn cells(
        &mut self,
        title: &str,
        mut visit: impl FnMut((u32, u32), Option<&str>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let fault = |error| unreadable(&self.name, error);
        let mut cells = self.workbook.worksheet_cells_reader(title).map_err(fault)?;
        let mut text = String::new();
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(fault)? {
            text.clear();
            write_cell(&cell.value, &mut text).expect("a string takes any text");
            let is_uncalculated = cell.formula.is_some() && cell.value == DataRef::Empty;
            if (is_uncalculated || !text.is_empty())
                && visit(cell.pos, (!is_uncalculated).then_some(&text))?.is_break()
            {
                break;
            }
        }
        Ok(())
    }
}

fn check_size(file: &File, name: &str) -> Result<()> {
    // Of a file that is no archive, calamine can say more.
    let Ok(mut archive) = ZipArchive::new(BufReader::new(file)) else { return Ok(()) };
    let sizes = (0..archive.len()).filter_map(|index| Some(archive.by_index_raw(index).ok()?.size()));
    let unzipped = sizes.fold(0, u64::saturating_add);
    let zipped = file.metadata().context(format_args!("cannot read {name}"))?.len();
    let limit = zipped.saturating_mul(MAX_RATIO).clamp(SMALL_BYTES, MAX_UNZIPPED_BYTES);
    if unzipped > limit {
        let [unzipped, limit] = [unzipped, limit].map(|bytes| number(bytes >> 20));
        return Err(problem!(
            "{name} unzips to {unzipped} MB, and a workbook of its size may take {limit} MB"
        )
        .help("save the table as CSV or Parquet"));
    }
    Ok(())
}

fn unreadable(name: &str, error: XlsxError) -> Diagnostic {
    match error {
        XlsxError::Password => problem!("{name} is encrypted").help("save a copy without a password"),
        _ => problem!("{name} is damaged, or is not an .xlsx workbook")
            .note(error.to_string())
            .help("open it and save it as \"Excel Workbook (.xlsx)\"; the old .xls format is not read"),
    }
}

fn write_cell(value: &DataRef, out: &mut String) -> std::fmt::Result {
    let mut text = |text: &str| match text.trim() {
        text if text.is_ascii() => out.write_str(text),
        text => write!(out, "{}", text.nfc()),
    };
    match value {
        DataRef::Empty => Ok(()),
        DataRef::SharedString(value) => text(value),
        DataRef::String(value) | DataRef::DurationIso(value) => text(value),
        DataRef::DateTimeIso(value) => {
            text(&value.strip_suffix("T00:00:00").unwrap_or(value).replace('T', " "))
        }
        DataRef::Int(value) => write!(out, "{value}"),
        DataRef::Float(value) => write_number(*value, out),
        DataRef::Bool(value) => write!(out, "{value}"),
        DataRef::Error(error) => write!(out, "{error}"),
        DataRef::DateTime(moment) => write_moment(moment, out),
    }
}

/// Excel shows 15 digits. What lies beyond them is the noise of binary arithmetic.
fn write_number(value: f64, out: &mut String) -> std::fmt::Result {
    // Adding zero turns -0 into 0.
    let (start, shortest) = (out.len(), value + 0.0);
    write!(out, "{shortest}")?;
    if out.len() - start <= 15 {
        return Ok(());
    }
    out.truncate(start);
    let rounded: BigDecimal = format!("{value:.14e}").parse().expect("a long number is finite");
    rounded.normalized().write_plain_string(out)
}

fn write_moment(moment: &ExcelDateTime, out: &mut String) -> std::fmt::Result {
    const DAY_MILLIS: f64 = 86_400_000.0;
    const YEAR_10000: f64 = 2_958_466.0;
    let days = moment.as_f64();
    if moment.is_duration() || (0.0..1.0).contains(&days) {
        out.push_str(if days < 0.0 { "-" } else { "" });
        return write_clock((days.abs() * DAY_MILLIS).round() as u64, out);
    }
    // calamine would give the nearest date that there is, which nobody typed.
    if !(0.0..YEAR_10000).contains(&days) {
        return write_number(days, out);
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    write!(out, "{year:04}-{month:02}-{day:02}")?;
    match ((u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second)) * 1000 + u64::from(milli) {
        0 => Ok(()),
        millis => {
            out.push(' ');
            write_clock(millis, out)
        }
    }
}

fn write_clock(millis: u64, out: &mut String) -> std::fmt::Result {
    let seconds = millis / 1000;
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if millis.is_multiple_of(1000) { Ok(()) } else { write!(out, ".{:03}", millis % 1000) }
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType::{DateTime, TimeDelta};

    use super::*;

    fn text(value: DataRef) -> String {
        let mut text = String::new();
        write_cell(&value, &mut text).unwrap();
        text
    }

    #[test]
    fn numbers_are_as_excel_shows_them() {
        let shown = [0.1 + 0.2, -0.0, 1e21, 1.5e-17, -1.0 / 3.0, 999_999_999_999_999.0].map(DataRef::Float);
        assert_eq!(
            shown.map(text).join(" "),
            "0.3 0 1000000000000000000000 0.000000000000000015 -0.333333333333333 999999999999999"
        );
    }

    #[test]
    fn dates_follow_the_workbooks_epoch() {
        let moment = |days, kind, is_1904| text(DataRef::DateTime(ExcelDateTime::new(days, kind, is_1904)));
        assert_eq!(moment(45292.0, DateTime, false), "2024-01-01");
        assert_eq!(moment(43830.5, DateTime, true), "2024-01-01 12:00:00");
        assert_eq!(moment(45_292.999_999_999_9, DateTime, false), "2024-01-02");
        assert_eq!(moment(0.75, DateTime, false), "18:00:00");
        assert_eq!(moment(-1.5, TimeDelta, true), "-36:00:00");
        assert_eq!(moment(20_240_101.0, DateTime, false), "20240101");
    }
}
