//! Whether the quotes that begin a cell enclose its value or belong to it.

use crate::diagnostic::{Diagnostic, problem};

pub enum Quoting {
    /// `"Big TV"`, and so many spaces after it.
    Enclosed {
        padding: usize,
    },
    /// `"Big" TV`, from a program that does not quote.
    Literal,
    Unclosed,
    /// `"The "Big" TV"` or `"Big, red" TV`, where the two readings give other values or other cells.
    Doubtful,
}

/// The cell is as the file has it, from its opening quote.
pub fn classify(cell: &[u8], delimiter: u8) -> Quoting {
    let mut rest = &cell[1..];
    let after = loop {
        let Some(quote) = rest.iter().position(|&byte| byte == b'"') else { return Quoting::Unclosed };
        match &rest[quote + 1..] {
            [b'"', more @ ..] => rest = more,
            after => break after,
        }
    };
    match after.trim_ascii_end() {
        [] => Quoting::Enclosed { padding: after.len() },
        [.., b'"'] => Quoting::Doubtful,
        _ if cell.iter().any(|byte| [delimiter, b'\r', b'\n'].contains(byte)) => Quoting::Doubtful,
        _ => Quoting::Literal,
    }
}

const REMEDY: &str = r#"put the whole value in quotes, and write each quote inside it as """#;

pub fn unclosed() -> Diagnostic {
    problem!("a quote in this row is never closed").help(REMEDY)
}

pub fn doubtful(cell: &[u8]) -> Diagnostic {
    let cell = String::from_utf8_lossy(cell);
    let first_line = cell.split(['\r', '\n']).next().unwrap_or_default();
    problem!("the quote that begins `{first_line:.80}` could enclose the value or be part of it")
        .help(format!("{REMEDY}; or, if the separator is misread, set `delimiter`"))
}
