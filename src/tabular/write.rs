//! Tables for a terminal or a spreadsheet.

use std::borrow::Cow;

use comfy_table::{CellAlignment, ContentArrangement, presets};

use super::ColumnType;

/// A value on its way out; `None` is NULL.
pub type Cell = Option<String>;

/// Columns aligned for reading, numbers to the right.
pub fn grid(header: &[impl AsRef<str>], rows: &[Vec<Cell>]) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Disabled);
    table.set_header(header.iter().map(AsRef::as_ref));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell.as_deref().unwrap_or("")))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        let mut cells = rows.iter().filter_map(|row| row[index].as_deref());
        if cells.all(|cell| ColumnType::of(&cell.replace(',', "")).is_number()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Keeps users' text from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

pub fn csv_text(header: &[impl AsRef<str>], rows: &[Vec<Cell>]) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |cells: &mut dyn Iterator<Item = &str>| {
        writer
            .write_record(cells.map(|cell| inert(cell).into_owned()))
            .expect("rows are as wide as the header");
    };
    write(&mut header.iter().map(AsRef::as_ref));
    for row in rows {
        write(&mut row.iter().map(|cell| cell.as_deref().unwrap_or("")));
    }
    String::from_utf8(writer.into_inner().expect("memory takes any write")).expect("cells are text")
}

/// Keeps a spreadsheet from running text as a formula.
fn inert(cell: &str) -> Cow<'_, str> {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && !ColumnType::of(cell).is_number() {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}
