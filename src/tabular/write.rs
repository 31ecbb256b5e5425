//! Tables for a terminal or a spreadsheet.

use comfy_table::{CellAlignment, ContentArrangement, presets};
use itertools::Itertools;

use super::is_plain_number;

/// A value on its way out; `None` is NULL.
pub type Cell = Option<String>;

/// Columns aligned for reading, numbers to the right.
pub fn grid(header: &[impl AsRef<str>], rows: &[Vec<Cell>]) -> String {
    grid_aligned(header, rows, |column| {
        let mut cells = rows.iter().filter_map(|row| row[column].as_deref());
        cells.all(|cell| is_plain_number(&cell.replace(',', "")))
    })
}

/// A grid whose caller knows which columns hold numbers, whatever their format.
pub fn grid_aligned(
    header: &[impl AsRef<str>],
    rows: &[Vec<Cell>],
    is_number: impl Fn(usize) -> bool,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Disabled);
    table.set_header(header.iter().map(AsRef::as_ref));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell.as_deref().unwrap_or("")))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if is_number(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Keeps users' text from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// As in a seed, an empty cell is NULL and `""` is the empty string.
pub fn csv_text(header: &[impl AsRef<str>], rows: &[Vec<Cell>]) -> String {
    let lines = rows.iter().map(|row| csv_line(row.iter().map(Option::as_deref)));
    [csv_line(header.iter().map(|name| Some(name.as_ref())))].into_iter().chain(lines).collect()
}

pub fn csv_line<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> String {
    let mut line = String::new();
    for (position, cell) in cells.enumerate() {
        line.extend((position > 0).then_some(','));
        cell.inspect(|text| push_inert_csv_cell(text, &mut line));
    }
    line + "\n"
}

pub fn csv_cell(text: &str) -> String {
    let mut cell = String::new();
    push_csv_cell(text, &mut cell);
    cell
}

pub fn push_csv_cell(text: &str, out: &mut String) {
    push_cell("", text, out);
}

/// Keeps a spreadsheet from running text as a formula.
pub fn push_inert_csv_cell(text: &str, out: &mut String) {
    let is_negative_number = || text.starts_with('-') && text.parse().is_ok_and(f64::is_finite);
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_negative_number();
    push_cell(if is_formula { "'" } else { "" }, text, out);
}

/// Quotes whatever a reader might take for the separator, and spaces that it would trim.
fn push_cell(prefix: &str, text: &str, out: &mut String) {
    let is_special = |byte| matches!(byte, b',' | b';' | b'\t' | b'|' | b'"' | b'\n' | b'\r');
    if text.is_empty() || text.bytes().any(is_special) || text.trim().len() < text.len() {
        out.extend(["\"", prefix]);
        out.extend(Itertools::intersperse(text.split('"'), "\"\""));
        out.push('"');
    } else {
        out.extend([prefix, text]);
    }
}
