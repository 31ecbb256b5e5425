//! Streams a CSV file record by record.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use csv_core::ReadFieldResult;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::diagnostic::{Context, Diagnostic, Place, Result, problem};

/// A longer record is nearly always a quote that was never closed.
const MAX_RECORD_BYTES: usize = 64 << 20;

pub struct Table {
    name: String,
    input: BufReader<Box<dyn Read + Send>>,
    parser: csv_core::Reader,
    pub header: Vec<String>,
    /// The current record's text, and where each cell ends and whether it is an empty, unquoted one.
    text: Vec<u8>,
    cells: Vec<(usize, bool)>,
    line: u64,
}

pub struct Record<'a> {
    text: &'a str,
    cells: &'a [(usize, bool)],
    pub line: u64,
}

impl<'a> Record<'a> {
    /// `None` for an empty cell; `""` in the file is the empty string.
    pub fn cell(&self, column: usize) -> Option<&'a str> {
        let &(end, missing) = self.cells.get(column)?;
        let start = column.checked_sub(1).map_or(0, |before| self.cells[before].0);
        self.text.get(start..end).filter(|_| !missing)
    }
}

impl Table {
    /// Opens `root/name` and reads its header.
    pub fn open(root: &Path, name: &str) -> Result<Self> {
        let file = File::open(root.join(name)).context(format_args!("cannot read {name}"))?;
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut table = Self {
            name: name.to_owned(),
            input: BufReader::with_capacity(1 << 16, Box::new(decoded)),
            parser: csv_core::Reader::new(),
            header: Vec::new(),
            text: vec![0; 1 << 12],
            cells: Vec::new(),
            line: 1,
        };
        let first =
            table.next_record()?.ok_or_else(|| problem!("{name} is empty").help("it needs a header row"))?;
        let header: Vec<_> =
            (0..first.cells.len()).map(|i| first.cell(i).unwrap_or("").trim().to_owned()).collect();
        for (index, column) in header.iter().enumerate() {
            if column.is_empty() {
                return Err(
                    table.mistake(problem!("column {} has no name", index + 1).help("name it in the header"))
                );
            }
            if header[..index].contains(column) {
                return Err(table.mistake(problem!("two columns are named `{column}`").help("rename one")));
            }
        }
        table.header = header;
        Ok(table)
    }

    /// The next record that is not blank.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            if !self.read_cells()? {
                return Ok(None);
            }
            if self.cells.iter().any(|&(_, missing)| !missing) {
                break;
            }
        }
        if !self.header.is_empty() && self.cells.len() != self.header.len() {
            let (found, wanted) = (self.cells.len(), self.header.len());
            let mistake = problem!("this row has {found} cells, but the header has {wanted}");
            return Err(self.mistake(match self.header.get(found) {
                Some(column) => mistake.help(format!("it ends before column `{column}`")),
                None => mistake.help("put quotes around a value that holds a comma"),
            }));
        }
        let end = self.cells.last().map_or(0, |&(end, _)| end);
        match str::from_utf8(&self.text[..end]) {
            Ok(text) => Ok(Some(Record { text, cells: &self.cells, line: self.line })),
            Err(_) => {
                Err(self
                    .mistake(problem!("this line is not UTF-8 text").help("save the file as \"CSV UTF-8\"")))
            }
        }
    }

    fn read_cells(&mut self) -> Result<bool> {
        self.cells.clear();
        let (mut end, mut quotes, mut started) = (0, 0, false);
        loop {
            let input = self.input.fill_buf().context(format_args!("cannot read {}", self.name))?;
            if !started {
                let blank = input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
                self.line = self.parser.line() + blank.filter(|&&byte| byte == b'\n').count() as u64;
                started = true;
            }
            let at_end = input.is_empty();
            let (result, read, written) = self.parser.read_field(input, &mut self.text[end..]);
            // The parser drops quotes in silence, and they alone tell `""` from an empty cell.
            if read > written + 1
                || matches!(result, ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull)
            {
                quotes += input[..read].iter().filter(|&&byte| byte == b'"').count();
            }
            self.input.consume(read);
            end += written;
            let start = self.cells.last().map_or(0, |&(end, _)| end);
            let unclosed = || {
                problem!("a quote in this row is never closed").help("write a quote inside a value as \"\"")
            };
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull if end >= MAX_RECORD_BYTES => {
                    return Err(self.mistake(unclosed()));
                }
                ReadFieldResult::OutputFull => self.text.resize(2 * end, 0),
                ReadFieldResult::Field { .. }
                    if at_end && quotes % 2 == 1 && self.text[start..end].contains(&b'\n') =>
                {
                    return Err(self.mistake(unclosed()));
                }
                ReadFieldResult::Field { record_end } => {
                    self.cells.push((end, start == end && quotes == 0));
                    quotes = 0;
                    if record_end {
                        return Ok(true);
                    }
                }
                ReadFieldResult::End => return Ok(false),
            }
        }
    }

    /// Places a mistake at the record read last.
    pub fn mistake(&self, mistake: Diagnostic) -> Diagnostic {
        mistake.at(&Place::line(&self.name, self.line))
    }
}
