//! Users' files, and places in them.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use walkdir::{DirEntry, WalkDir};

use super::{Context, Diagnostic, Result};

const MAX_MEGABYTES: u64 = 16;

/// The files under a folder that have one of the endings, sorted and relative to `root`.
///
/// Hidden files are left out, and so are the lock files that Excel keeps beside an open one.
pub fn files_under(root: &Path, folder: &str, endings: &[&str]) -> Result<Vec<String>> {
    if !root.join(folder).is_dir() {
        return Ok(Vec::new());
    }
    let hidden =
        |entry: &DirEntry| entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with(['.', '~']);
    let mut names = Vec::new();
    let walk = WalkDir::new(root.join(folder)).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !hidden(entry)) {
        let entry = entry.context(format_args!("cannot list {folder}"))?;
        let ending = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file() && endings.iter().any(|wanted| ending.eq_ignore_ascii_case(wanted)) {
            names
                .push(entry.path().strip_prefix(root).unwrap_or(entry.path()).to_string_lossy().into_owned());
        }
    }
    Ok(names)
}

/// A stream's text as UTF-8, and the encoding that it had: the one given, or else the one that it shows.
pub fn decoded<R: Read>(
    open: impl Fn() -> io::Result<R>,
    given: Option<&'static Encoding>,
) -> io::Result<(DecodeReaderBytes<R, Vec<u8>>, &'static Encoding)> {
    const CHUNK: u64 = 64 << 10;
    let (mut input, mut detector, mut chunk) =
        (open()?, EncodingDetector::new(Iso2022JpDetection::Deny), Vec::new());
    input.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
    let mut encoding = Encoding::for_bom(&chunk).map(|(marked, _)| marked).or(given);
    while encoding.is_none() {
        // ASCII tells nothing, and the first accent may be on the last line.
        let is_last = (chunk.len() as u64) < CHUNK;
        if detector.feed(&chunk, is_last) || is_last {
            encoding = Some(detector.guess(None, Utf8Detection::Allow));
        }
        chunk.clear();
        input.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
    }
    // Bytes that are not UTF-8 after all must be an error, not question marks.
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding.filter(|&encoding| encoding != UTF_8)).utf8_passthru(true).strip_bom(true);
    Ok((decoder.build(open()?), encoding.unwrap_or(UTF_8)))
}

#[derive(Debug, PartialEq)]
pub struct SourceFile {
    /// The path as users know it: relative to the project.
    pub name: String,
    pub text: String,
}

impl SourceFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into() })
    }

    pub fn read(root: &Path, name: &str) -> Result<Arc<Self>> {
        let mut text = String::new();
        decoded(|| File::open(root.join(name)), None)
            .and_then(|(mut file, _)| file.read_to_string(&mut text))
            .context(format_args!("cannot read {name}"))?;
        Ok(Self::new(name, text))
    }

    /// A file that declares part of a project. Its lines end in LF however it was saved, so that neither a
    /// fingerprint nor a string that spans lines depends on the system that checked it out.
    pub fn load(root: &Path, name: &str) -> Result<Arc<Self>> {
        if root.join(name).metadata().is_ok_and(|file| file.len() > MAX_MEGABYTES << 20) {
            return Err(Diagnostic::new(format!("this file is larger than {MAX_MEGABYTES} MB"))
                .at(&Place::named(name))
                .help("split it, or keep its data in a seed"));
        }
        let file = Self::read(root, name)?;
        Ok(if file.text.contains('\r') {
            Self::new(name, file.text.replace("\r\n", "\n").replace('\r', "\n"))
        } else {
            file
        })
    }

    pub fn whole(self: &Arc<Self>) -> Place {
        Place { file: self.clone(), spot: Spot::File }
    }

    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Place {
        let range = self.text.floor_char_boundary(range.start)..self.text.ceil_char_boundary(range.end);
        Place { file: self.clone(), spot: Spot::Bytes(range) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    file: Arc<SourceFile>,
    spot: Spot,
}

#[derive(Clone, Debug, PartialEq)]
enum Spot {
    File,
    Line(u64),
    Bytes(Range<usize>),
}

impl Place {
    /// A line of a file that is streamed rather than held in memory.
    pub fn line(name: &str, line: u64) -> Self {
        Self { file: SourceFile::new(name, ""), spot: Spot::Line(line) }
    }

    /// Of something that is in no file, such as a request.
    pub fn named(name: &str) -> Self {
        SourceFile::new(name, "").whole()
    }

    pub fn file(&self) -> &Arc<SourceFile> {
        &self.file
    }

    pub(super) fn range(&self) -> Option<Range<usize>> {
        match &self.spot {
            Spot::Bytes(range) => Some(range.clone()),
            Spot::File | Spot::Line(_) => None,
        }
    }

    /// Narrows to a word of this place's output, if the `length` of that shows it to be a plain copy.
    pub fn narrow(&self, length: usize, offset: usize, word: usize) -> Self {
        match self.range() {
            Some(range) if range.len() == length => {
                let start = (range.start + offset).min(range.end.saturating_sub(1));
                self.file.span(start..(start + word).min(range.end))
            }
            _ => self.clone(),
        }
    }

    /// From here to the end of the file, as a place to search in.
    pub fn onward(&self) -> Self {
        self.range().map_or_else(|| self.clone(), |range| self.file.span(range.start..self.file.text.len()))
    }

    /// Narrows the place to the first whole `word` in it, if there is one.
    pub fn find(&self, word: &str) -> Self {
        self.search(word).unwrap_or_else(|| self.clone())
    }

    pub fn search(&self, word: &str) -> Option<Self> {
        let text = &self.file.text;
        let within = self.range().unwrap_or(0..text.len());
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        text[within.clone()]
            .match_indices(word)
            .map(|(offset, _)| within.start + offset..within.start + offset + word.len())
            .find(|found| !text[..found.start].ends_with(in_word) && !text[found.end..].starts_with(in_word))
            .map(|found| self.file.span(found))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file.name)?;
        match &self.spot {
            Spot::File => Ok(()),
            Spot::Line(line) => write!(f, ":{line}"),
            Spot::Bytes(range) => write!(f, ":{}", 1 + self.file.text[..range.start].matches('\n').count()),
        }
    }
}
