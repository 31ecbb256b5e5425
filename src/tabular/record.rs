//! One row of a file as text, whatever the file's format.

use crate::diagnostic::Result;

/// A file's rows, the header and anything above it included.
pub trait Records: Send {
    /// Fills the record with the next row. False at the end.
    fn read(&mut self, record: &mut Record) -> Result<bool>;

    /// If the format has them, the SQL type of each column.
    ///
    /// The first row is then the header, and every cell is as PostgreSQL reads that type.
    fn types(&self) -> Option<&[String]> {
        None
    }
}

#[derive(Clone, Default)]
pub struct Record {
    text: String,
    /// Where each cell ends, and whether it is missing.
    cells: Vec<(usize, bool)>,
    /// Or its row in a sheet, from 1.
    pub line: u64,
}

impl Record {
    pub fn start(&mut self, line: u64) {
        self.text.clear();
        self.cells.clear();
        self.line = line;
    }

    #[inline]
    pub fn push(&mut self, cell: Option<&str>) {
        self.text.push_str(cell.unwrap_or_default());
        self.cells.push((self.text.len(), cell.is_none()));
    }

    /// All of its cells, with nothing between them.
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// `None` for an empty cell; `""` in a text file is the empty string.
    #[inline]
    pub fn cell(&self, column: usize) -> Option<&str> {
        let &(end, is_missing) = self.cells.get(column)?;
        let start = column.checked_sub(1).map_or(0, |before| self.cells[before].0);
        (!is_missing).then(|| &self.text[start..end])
    }

    /// The cells that hold something, with their positions.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        (0..self.len())
            .filter_map(|column| Some((column, self.cell(column).filter(|cell| !cell.is_empty())?)))
    }
}
