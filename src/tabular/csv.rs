//! Streams a file of separated text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use csv_core::ReadFieldResult;
use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use unicode_normalization::UnicodeNormalization;

use super::quotes::{self, Quoting};
use super::{Options, Record, Records};
use crate::diagnostic::{Context, Diagnostic, Place, Result, decoded, problem};

/// A longer record is nearly always a quote that was never closed.
const MAX_RECORD_BYTES: usize = 64 << 20;
const SNIFFED_BYTES: u64 = 16 << 10;
pub const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

pub struct Csv {
    name: String,
    input: BufReader<Box<dyn Read + Send>>,
    parser: csv_core::Reader,
    /// Cells keep their spaces, as dbt leaves them.
    is_verbatim: bool,
    /// Every cell is in quotes, so `""` is the only way in which it can be empty.
    quotes_all: bool,
    pub delimiter: u8,
    /// If it was guessed, and is not Unicode.
    pub legacy_encoding: Option<&'static str>,
    /// The current record's text, and where each cell ends and whether it was quoted.
    text: Vec<u8>,
    cells: Vec<(usize, bool)>,
    /// The current cell as the file has it, if it begins with a quote.
    written: Vec<u8>,
    /// So many first lines are no part of the table.
    skipped_lines: u64,
    /// Of the next byte.
    line: u64,
    is_after_return: bool,
}

impl Csv {
    pub fn open(path: &Path, name: &str, options: &Options, is_verbatim: bool) -> Result<Self> {
        let encoding = options.encoding.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes())
                .ok_or_else(|| problem!("no encoding `{label}`").help("write one like `windows-1252`"))
        });
        let open = || -> io::Result<Box<dyn Read + Send>> {
            let (file, is_packed) = (File::open(path)?, name.to_lowercase().ends_with(".gz"));
            Ok(if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
        };
        let (mut text, found) =
            decoded(open, encoding.transpose()?).context(format_args!("cannot read {name}"))?;
        let mut sample = Vec::new();
        text.by_ref()
            .take(SNIFFED_BYTES)
            .read_to_end(&mut sample)
            .context(format_args!("cannot read {name}"))?;
        let delimiter = match options.delimiter.as_deref().map(str::as_bytes) {
            Some(b"tab" | b"\\t") => b'\t',
            Some(&[byte]) => byte,
            Some(_) => return Err(problem!("a `delimiter` is one ASCII character, or `tab`")),
            None if is_verbatim => b',',
            // A file of one column has none, and a space or a slash in it is text.
            None => (csv_nose::Sniffer::new().sniff_bytes(&sample).ok().map(|found| found.dialect.delimiter))
                .filter(|&found| DELIMITERS.contains(&found.into()))
                .unwrap_or(b','),
        };
        let mut between = sample.split(|&byte| byte == b'"').step_by(2);
        let quotes_all = !is_verbatim
            && between.all(|text| text == [delimiter] || text.iter().all(|byte| b"\r\n".contains(byte)));
        Ok(Self {
            quotes_all,
            name: name.to_owned(),
            input: BufReader::with_capacity(1 << 16, Box::new(Cursor::new(sample).chain(text))),
            parser: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
            is_verbatim,
            delimiter,
            legacy_encoding: (options.encoding.is_none() && found.output_encoding() != UTF_8)
                .then(|| found.name()),
            text: vec![0; 1 << 12],
            cells: Vec::new(),
            written: Vec::new(),
            skipped_lines: options.skip_rows.unwrap_or(0),
            line: 1,
            is_after_return: false,
        })
    }

    fn mistake(&self, mistake: Diagnostic) -> Diagnostic {
        mistake.at(&Place::line(&self.name, self.line))
    }

    /// The parser would pass over empty lines without counting them.
    fn skip_line_ends(&mut self) -> io::Result<()> {
        while let Some(&byte @ (b'\r' | b'\n')) = self.input.fill_buf()?.first() {
            self.line += u64::from(byte == b'\r' || !self.is_after_return);
            self.is_after_return = byte == b'\r';
            self.input.consume(1);
        }
        Ok(())
    }

    /// The parser drops a cell's first quotes wherever they close. Gives its true end, and whether they enclose it.
    fn settle_quotes(&mut self, start: usize, end: usize) -> Result<(usize, bool)> {
        match quotes::classify(&self.written, self.delimiter) {
            Quoting::Unclosed if !self.is_verbatim || self.written.contains(&b'\n') => {
                Err(self.mistake(quotes::unclosed()))
            }
            _ if self.is_verbatim || self.line <= self.skipped_lines => Ok((end, true)),
            Quoting::Enclosed { padding } => Ok((end - padding, true)),
            Quoting::Literal => {
                let end = start + self.written.len();
                self.text.resize(self.text.len().max(end), 0);
                self.text[start..end].copy_from_slice(&self.written);
                Ok((end, false))
            }
            Quoting::Unclosed | Quoting::Doubtful => Err(self.mistake(quotes::doubtful(&self.written))),
        }
    }

    fn read_cells(&mut self) -> Result<bool> {
        self.cells.clear();
        let (mut start, mut end, mut is_begun, mut is_quoted) = (0, 0, false, false);
        loop {
            let input =
                self.input.fill_buf().map_err(|error| problem!("cannot read {}: {error}", self.name))?;
            if !is_begun {
                // A quote opens a value only as its first character.
                if !self.is_verbatim
                    && !self.cells.is_empty()
                    && input.first() == Some(&b' ')
                    && self.delimiter != b' '
                {
                    self.input.consume(1);
                    continue;
                }
                (is_begun, is_quoted) = (true, input.first() == Some(&b'"'));
                self.written.clear();
            }
            let at_end = input.is_empty();
            let (result, read, written) = self.parser.read_field(input, &mut self.text[end..]);
            if is_quoted {
                let has_separator = !at_end && matches!(result, ReadFieldResult::Field { .. });
                self.written.extend(&input[..read - usize::from(has_separator)]);
            }
            self.is_after_return = input[..read].last() == Some(&b'\r');
            self.input.consume(read);
            end += written;
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull if end >= MAX_RECORD_BYTES => {
                    return Err(self.mistake(quotes::unclosed()));
                }
                ReadFieldResult::OutputFull => self.text.resize(2 * end, 0),
                ReadFieldResult::Field { .. } if self.cells.len() == super::MAX_CELLS => {
                    return Err(self.mistake(problem!("this row has more than {} cells", super::MAX_CELLS)));
                }
                ReadFieldResult::Field { record_end } => {
                    if is_quoted {
                        (end, is_quoted) = self.settle_quotes(start, end)?;
                    }
                    self.cells.push((end, is_quoted));
                    (start, is_begun) = (end, false);
                    if record_end {
                        return Ok(true);
                    }
                }
                ReadFieldResult::End => return Ok(false),
            }
        }
    }
}

impl Records for Csv {
    fn read(&mut self, record: &mut Record) -> Result<bool> {
        self.skip_line_ends().map_err(|error| problem!("cannot read {}: {error}", self.name))?;
        if !self.read_cells()? {
            return Ok(false);
        }
        let wrong = |what: &str| {
            self.mistake(
                problem!("this line is not {what}")
                    .help("save the file as \"CSV UTF-8\", or set its `encoding`"),
            )
        };
        let bytes = &self.text[..self.cells.last().map_or(0, |&(end, _)| end)];
        let text = str::from_utf8(bytes).map_err(|_| wrong("UTF-8 text, as the lines before it are"))?;
        let (is_plain, mut start, mut breaks) = (self.is_verbatim || text.is_ascii(), 0, 0);
        record.start(self.line);
        for &(end, is_quoted) in &self.cells {
            let mut cell =
                text.get(std::mem::replace(&mut start, end)..end).ok_or_else(|| wrong("UTF-8 text"))?;
            let mut tidied = None;
            if is_quoted {
                breaks += cell.bytes().filter(|&byte| byte == b'\n').count() as u64;
                tidied = (!self.is_verbatim && cell.contains('\r')).then(|| cell.replace("\r\n", "\n"));
            } else if !self.is_verbatim && !is_trimmed(cell) {
                cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\0');
            }
            let cell = tidied.as_deref().unwrap_or(cell);
            // An accent may be stored apart from its letter, and would make another member.
            let cell = if is_plain || cell.is_ascii() || unicode_normalization::is_nfc(cell) {
                Cow::from(cell)
            } else {
                cell.nfc().collect()
            };
            record.push(Some(&*cell).filter(|cell| is_quoted && !self.quotes_all || !cell.is_empty()));
        }
        self.line += 1 + breaks;
        Ok(true)
    }
}

/// As nearly every cell is, which is quicker to tell than to trim it.
fn is_trimmed(cell: &str) -> bool {
    [cell.as_bytes().first(), cell.as_bytes().last()]
        .iter()
        .all(|byte| byte.is_some_and(u8::is_ascii_graphic))
}
