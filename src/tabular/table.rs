//! A file of any format as a header and rows.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use itertools::Itertools;

use super::csv::{Csv, DELIMITERS};
use super::{Options, Record, Records, header, parquet, subheader, xlsx};
use crate::diagnostic::wording::count;
use crate::diagnostic::{Diagnostic, Place, Result, problem};

/// PostgreSQL's limits.
const MAX_COLUMNS: usize = 1600;
const MAX_NAME_BYTES: usize = 63;
/// The header is looked for among this many rows.
const FIRST_ROWS: usize = 40;

const ENDINGS: [&str; 8] = ["csv", "tsv", "psv", "csv.gz", "tsv.gz", "psv.gz", "xlsx", "parquet"];

/// A file's name without its ending, if that is of a format that can be read.
pub fn table_name(file: &str) -> Option<&str> {
    let name = Path::new(file).file_name()?.to_str()?;
    ENDINGS.into_iter().find_map(|ending| {
        let (stem, own) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        stem.strip_suffix('.').filter(|_| own.eq_ignore_ascii_case(ending))
    })
}

/// `Order Date` as `order_date`, and `Margin (%)` as `margin_pct`.
pub fn column_name(header: &str) -> String {
    let spelt = header.to_lowercase().replace('%', " pct ").replace(['\'', '’'], "");
    // Many scripts write vowels and tones as marks.
    let is_kept =
        |c: char| c.is_alphanumeric() || c == '_' || unicode_normalization::char::is_combining_mark(c);
    let name = spelt.split(|c| !is_kept(c)).filter(|word| !word.is_empty()).join("_");
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}

/// A file, and how it is to be read.
#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    /// For messages.
    pub name: String,
    pub options: Options,
    /// As dbt reads a seed: commas, the header on the first line, and every cell and name as it is.
    pub is_verbatim: bool,
}

pub struct Table {
    name: String,
    records: Box<dyn Records>,
    /// The columns' names.
    pub header: Vec<String>,
    /// As the file has them.
    pub titles: Vec<String>,
    /// `None` if the file is not text.
    pub delimiter: Option<u8>,
    /// What was assumed, and could be wrong.
    pub warnings: Vec<String>,
    /// The lines of rows to pass over, in order.
    pub skipped: Vec<u64>,
    read_ahead: VecDeque<Record>,
    record: Record,
    /// Records are read into this one, so that the last stays at hand.
    spare: Record,
}

impl Source {
    pub fn new(root: &Path, name: &str) -> Self {
        Self { path: root.join(name), name: name.to_owned(), options: Options::default(), is_verbatim: false }
    }

    /// Reads up to the first row under the header.
    pub fn open(&self) -> Result<Table> {
        let Self { path, name, options, .. } = self;
        let (mut delimiter, mut warnings) = (None, Vec::new());
        let records = match path
            .extension()
            .map(|ending| ending.to_ascii_lowercase())
            .as_ref()
            .and_then(|ending| ending.to_str())
        {
            Some("xlsx") => xlsx::open(path, name, options.sheet.as_deref())?,
            Some("parquet") => parquet::open(path, name)?,
            Some("xls" | "ods" | "xlsb" | "numbers") => {
                return Err(
                    problem!("{name} is in a format that cannot be read").help("save it as .xlsx or as CSV")
                );
            }
            _ => {
                let csv = Csv::open(path, name, options, self.is_verbatim)?;
                delimiter = Some(csv.delimiter);
                warnings.extend(csv.legacy_encoding.map(|encoding| {
                    format!("{name} is not Unicode, and is read as {encoding}; `encoding` confirms or corrects that")
                }));
                Box::new(csv)
            }
        };
        let (header, titles, skipped, read_ahead, record, spare) = Default::default();
        let mut table = Table {
            name: name.clone(),
            records,
            header,
            titles,
            delimiter,
            warnings,
            skipped,
            read_ahead,
            record,
            spare,
        };
        let is_exact = self.is_verbatim || table.types().is_some();
        let is_given = is_exact || options.skip_rows.is_some();
        let (mut above, mut first) = (None, Vec::new());
        while first.len() < if is_exact { 1 } else { FIRST_ROWS } && table.advance()? {
            if table.types().is_some() || table.record.line > options.skip_rows.unwrap_or(0) {
                first.push(table.record.clone());
            } else {
                above = Some(table.record.clone());
            }
        }
        if let Some(titles) = above.and_then(|upper| subheader::joined(&upper, &first)) {
            first[0] = titles;
        }
        let found = if is_given { Ok(0) } else { header::find(&first) };
        let found = found.map_err(|(row, mistake)| mistake.at(&table.place(first[row].line)))?;
        table.read_ahead = first.split_off(found).into();
        table.record = table
            .read_ahead
            .pop_front()
            .ok_or_else(|| problem!("{name} is empty").help("it needs a header row"))?;
        if first.iter().any(|row| row.filled().count() > 1) {
            table.warnings.push(format!(
                "{name} is read from its header on line {}; `skip_rows` confirms or corrects that",
                table.record.line
            ));
        }
        table.name_columns(self).map_err(|mistake| table.mistake(mistake))?;
        Ok(table)
    }
}

impl Table {
    fn name_columns(&mut self, source: &Source) -> Result<()> {
        let (row, named) = (&self.record, self.record.filled().count());
        let width = row.filled().last().map_or(0, |(column, _)| column + 1);
        let titles = (0..width).map(|column| row.cell(column).unwrap_or("").trim().to_owned()).collect_vec();
        if width > MAX_COLUMNS {
            return Err(problem!("the header has {}, and PostgreSQL allows 1,600", count(width, "column")));
        }
        if titles.iter().any(|title| title.contains('\0')) {
            return Err(problem!("this is not text, or it is UTF-16 with no mark that says so")
                .help("save it as CSV, or set `encoding: utf-16le`"));
        }
        if let Some(title) = titles.iter().filter(|title| !title.is_empty()).duplicates().next() {
            return Err(problem!("two columns are named `{title}`").help("rename one"));
        }
        if let Some(column) =
            titles.iter().position(String::is_empty).filter(|_| source.is_verbatim || 2 * named < width)
        {
            return Err(problem!("column {} has no name", column + 1)
                .help("name it or, if the header is further down, set `skip_rows`"));
        }
        if let Some(own) =
            self.delimiter.filter(|_| source.options.delimiter.is_none() && !source.is_verbatim)
            && let Some(other) = DELIMITERS[1..]
                .iter()
                .find(|&&other| other != char::from(own) && titles.iter().any(|title| title.contains(other)))
        {
            return Err(problem!("the header could be split at {:?} or at {other:?}", char::from(own))
                .help("set `delimiter`"));
        }
        let mut names = IndexSet::new();
        for (title, position) in titles.iter().zip(1..) {
            let name = if source.is_verbatim { title.clone() } else { column_name(title) };
            let name = if name.is_empty() { format!("column_{position}") } else { name };
            let numbered = (2..)
                .map(|number| format!("{}_{number}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - 5)]));
            names.insert(
                std::iter::once(name.clone())
                    .chain(numbered)
                    .find(|name| !names.contains(name))
                    .expect("there is no end to them"),
            );
        }
        (self.header, self.titles) = (names.into_iter().collect(), titles);
        Ok(())
    }

    /// If the format has them.
    pub fn types(&self) -> Option<&[String]> {
        self.records.types()
    }

    /// Moves to the next row that is not blank.
    fn advance(&mut self) -> Result<bool> {
        if let Some(record) = self.read_ahead.pop_front() {
            self.record = record;
            return Ok(true);
        }
        while self.records.read(&mut self.spare)? {
            // Where a format has types, a row of NULLs was written on purpose.
            if self.spare.filled().next().is_some() || self.types().is_some() {
                std::mem::swap(&mut self.record, &mut self.spare);
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn next_record(&mut self) -> Result<Option<&Record>> {
        loop {
            if !self.advance()? {
                return Ok(None);
            }
            if self.skipped.binary_search(&self.record.line).is_err() {
                break;
            }
        }
        let (found, wanted) = (self.record.len(), self.header.len());
        let mistake = || problem!("this row has {}, but the header has {wanted}", count(found, "cell"));
        let remedy = "if the header or the separator is misread, set `skip_rows` or `delimiter`";
        match self.header.get(found) {
            Some(column) if self.delimiter.is_some() => {
                Err(self.mistake(mistake().note(format!("it ends before column `{column}`")).help(remedy)))
            }
            None if found > wanted && self.record.filled().any(|(column, _)| column >= wanted) => Err(self
                .mistake(
                    mistake()
                        .note("each column needs a name, and a value that holds the separator needs quotes")
                        .help(remedy),
                )),
            _ => Ok(Some(&self.record)),
        }
    }

    /// The row that was read last. It stays after the end.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Places a mistake at that row.
    pub fn mistake(&self, mistake: Diagnostic) -> Diagnostic {
        mistake.at(&self.place(self.record.line))
    }

    pub fn place(&self, line: u64) -> Place {
        Place::line(&self.name, line)
    }
}
