//! Rewrites dbt's Jinja into what minijinja takes, and remembers where each byte came from.

use std::ops::Range;
use std::sync::Arc;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use crate::diagnostic::{Place, Result, SourceFile, problem};
use crate::project::dbt::unsupported;
use crate::templates::{check_chains, explain};

/// What every macro is called inside its own template, so that all calls pass through [`super::macros`].
pub const BODY: &str = "_body";

/// After one of these, a bracket opens a list and not a subscript.
const KEYWORDS: [&str; 8] = ["in", "and", "or", "not", "if", "elif", "else", "do"];

type Tokens<'a> = [(Token<'a>, Range<usize>)];

#[derive(Debug)]
pub struct Rewritten {
    pub text: String,
    file: Arc<SourceFile>,
    /// For each stretch that was copied: its start in `text`, and its range in the file.
    copies: Vec<(usize, Range<usize>)>,
}

/// A `macro` or `test` block.
pub struct Definition {
    pub name: String,
    pub parameters: Vec<String>,
    pub template: Rewritten,
    pub place: Place,
}

impl Rewritten {
    pub fn of(file: &Arc<SourceFile>) -> Result<Self> {
        Ok(Self::edited(file, 0..file.text.len(), mutable_edits(&tokens(file)?)))
    }

    fn edited(file: &Arc<SourceFile>, part: Range<usize>, mut edits: Vec<(Range<usize>, &str)>) -> Self {
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        edits.push((part.end..part.end, ""));
        let (mut text, mut copies, mut from) = (String::new(), Vec::new(), part.start);
        for (range, replacement) in edits {
            copies.push((text.len(), from..range.start));
            text.extend([&file.text[from..range.start], replacement]);
            from = range.end;
        }
        Self { text, file: file.clone(), copies }
    }

    pub fn place(&self, range: Option<Range<usize>>) -> Place {
        let original = |offset: usize| {
            let (start, copied) =
                &self.copies[self.copies.partition_point(|(start, _)| *start <= offset) - 1];
            (copied.start + offset - start).min(copied.end)
        };
        range.map_or_else(
            || self.file.whole(),
            |range| self.file.span(original(range.start)..original(range.end)),
        )
    }
}

/// Cuts a file into one template for each block, so that a call costs the same however long the file is.
pub fn definitions(file: &Arc<SourceFile>) -> Result<Vec<Definition>> {
    let tokens = tokens(file)?;
    let (mut found, mut open) = (Vec::new(), Vec::new());
    for (index, pair) in tokens.windows(2).enumerate() {
        let [(Token::BlockStart, _), (Token::Ident(tag), at)] = pair else { continue };
        match *tag {
            "macro" | "test" | "data_test" => open.push(index),
            "endmacro" | "endtest" | "enddata_test" => {
                let stray =
                    || problem!("`{tag}` closes nothing").at(&file.span(at.clone())).help("remove it");
                let start = open.pop().ok_or_else(stray)?;
                if open.is_empty() {
                    found.push(definition(
                        file,
                        &tokens[start..tokens.len().min(index + 3)],
                        index + 1 - start,
                    )?);
                }
            }
            "materialization" => {
                return Err(unsupported("a custom materialization").at(&file.span(at.clone())));
            }
            "snapshot" => return Err(unsupported("a snapshot").at(&file.span(at.clone()))),
            _ => {}
        }
    }
    match open.first() {
        Some(&start) => Err(problem!("this block is never closed")
            .at(&file.span(tokens[start + 1].1.clone()))
            .help("end it with `endmacro` or `endtest`")),
        None => Ok(found),
    }
}

/// `closing` is the position of the tag that ends the block.
fn definition(file: &Arc<SourceFile>, tokens: &Tokens, closing: usize) -> Result<Definition> {
    let [(_, first), (Token::Ident(tag), opening), (Token::Ident(name), named), signature @ ..] = tokens
    else {
        return Err(problem!("this block has no name").at(&file.span(tokens[1].1.clone())).help("name it"));
    };
    let (mut parameters, mut depth) = (Vec::new(), 0);
    for pair in signature.windows(2).take_while(|pair| !matches!(pair[0].0, Token::BlockEnd)) {
        match pair[0].0 {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
            _ => {}
        }
        if let (1, Token::ParenOpen | Token::Comma, Token::Ident(parameter)) = (depth, &pair[0].0, &pair[1].0)
        {
            parameters.push((*parameter).to_owned());
        }
    }
    let mut edits = mutable_edits(tokens);
    edits.extend([
        (opening.clone(), "macro"),
        (named.clone(), BODY),
        (tokens[closing].1.clone(), "endmacro"),
    ]);
    Ok(Definition {
        name: if *tag == "macro" { (*name).to_owned() } else { format!("test_{name}") },
        parameters,
        template: Rewritten::edited(file, first.start..tokens[tokens.len() - 1].1.end, edits),
        place: file.span(named.clone()),
    })
}

fn tokens(file: &Arc<SourceFile>) -> Result<Vec<(Token<'_>, Range<usize>)>> {
    check_chains(&file.text, Some(file))?;
    let mut tokens: Vec<(Token, Range<usize>)> = Vec::new();
    for token in tokenize(&file.text, false, SyntaxConfig::default()) {
        let (token, span) = token.map_err(|error| {
            let reached = tokens.last().map_or(0, |(_, range)| range.end);
            explain(&error, &|_, _| None).at(&file.span(error.range().unwrap_or(reached..reached)))
        })?;
        tokens.push((token, span.start_offset as usize..span.end_offset as usize));
    }
    Ok(tokens)
}

/// Passes each literal list and dict, and each assigned value, through [`super::mutable`].
fn mutable_edits(tokens: &Tokens) -> Vec<(Range<usize>, &'static str)> {
    let (mut edits, mut brackets) = (Vec::new(), Vec::new());
    let (mut is_set, mut is_assigned) = (false, false);
    for pair in tokens.windows(2) {
        let (before, (token, range)) = (&pair[0].0, &pair[1]);
        let (start, end) = (range.start..range.start, range.end..range.end);
        match token {
            Token::Ident("set") if matches!(before, Token::BlockStart) => is_set = true,
            // A filter after the name makes it a block, whose `=` belongs to an argument.
            Token::Pipe => is_set = false,
            Token::Assign if is_set => {
                (is_set, is_assigned) = (false, true);
                edits.push((end, " _assigned(("));
            }
            Token::BlockEnd => {
                is_set = false;
                edits.extend(std::mem::take(&mut is_assigned).then_some((start, ")) ")));
            }
            Token::BracketOpen | Token::BraceOpen => {
                let is_literal = match before {
                    Token::Ident(word) => KEYWORDS.contains(word),
                    Token::Str(_) | Token::String(_) => false,
                    Token::ParenClose | Token::BracketClose | Token::BraceClose => false,
                    _ => true,
                };
                brackets.push(is_literal);
                edits.extend(is_literal.then_some((start, " _literal(")));
            }
            Token::BracketClose | Token::BraceClose if brackets.pop() == Some(true) => edits.push((end, ")")),
            _ => {}
        }
    }
    edits
}
