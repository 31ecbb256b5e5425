//! Writes ephemeral models into the statements that read them, as common table expressions.

use indexmap::IndexMap;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{Bindings, Jinja};
use crate::db::{PlacedSql, identifier};
use crate::diagnostic::Result;
use crate::project::stage::offset;

/// dbt's name for it, which some models spell out.
pub fn name(model: &str) -> String {
    format!("__dbt__cte__{model}")
}

impl Jinja {
    pub(super) fn inline(
        &self,
        mut sql: PlacedSql,
        refs: &[String],
        bindings: &Bindings,
    ) -> Result<PlacedSql> {
        let mut models = IndexMap::new();
        self.gather(refs, &Bindings { is_incremental: false, ..bindings.clone() }, &mut models)?;
        if models.is_empty() {
            return Ok(sql);
        }
        for (at, joins_a_with) in openings(&sql.text, models.keys()).into_iter().rev() {
            // Backward, since each goes in before the last.
            for (index, (model, query)) in models.iter().enumerate().rev() {
                let before = if index == 0 && !joins_a_with { "with " } else { " " };
                let after = if index + 1 < models.len() || joins_a_with { ")," } else { ")\n" };
                insert(
                    &mut sql,
                    at,
                    query.wrap(&format!("{before}{} as (\n", identifier(&name(model))), after),
                );
            }
        }
        Ok(sql)
    }

    /// The ephemeral models behind some refs, each once and after those that it reads.
    fn gather(
        &self,
        refs: &[String],
        bindings: &Bindings,
        found: &mut IndexMap<String, PlacedSql>,
    ) -> Result<()> {
        for model in refs {
            if let Some(file) =
                self.shared.nodes[model].inlined.as_ref().filter(|_| !found.contains_key(model))
            {
                let (sql, recorded) = self.evaluate(file, None, bindings.clone(), Some(model.clone()));
                let sql = sql?;
                self.gather(&recorded.refs, bindings, found)?;
                found.insert(model.clone(), sql);
            }
        }
        Ok(())
    }
}

/// Where the query starts in each statement that reads one of the models, and whether that is inside a `with`.
fn openings<'a>(sql: &str, models: impl Iterator<Item = &'a String>) -> Vec<(usize, bool)> {
    let names: Vec<_> = models.map(|model| name(model)).collect();
    // What cannot be split into tokens is left for the server to judge.
    let mut tokens = Vec::new();
    _ = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location_into_buf(&mut tokens);
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let is =
        |token: &TokenWithSpan, keyword| matches!(&token.token, Token::Word(word) if word.keyword == keyword);
    let reads =
        |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if names.contains(&word.value));
    let statements = tokens.split(|token| token.token == Token::SemiColon);
    let opening = |statement: &[TokenWithSpan]| {
        let is_create = is(&statement[0], Keyword::CREATE);
        let start =
            statement.iter().position(|token| is_create && is(token, Keyword::AS)).map_or(0, |at| at + 1);
        let (location, joins_a_with) = match &statement[start..] {
            [with, last, ..] if is(with, Keyword::WITH) && is(last, Keyword::RECURSIVE) => {
                (last.span.end, true)
            }
            [with, ..] if is(with, Keyword::WITH) => (with.span.end, true),
            query => (query.first()?.span.start, false),
        };
        Some((offset(sql, location.line, location.column), joins_a_with))
    };
    statements.filter(|statement| statement.iter().any(reads)).filter_map(opening).collect()
}

/// Keeps the places of both, cutting in two the piece that `at` falls in.
fn insert(sql: &mut PlacedSql, at: usize, inserted: PlacedSql) {
    let (mut pieces, added) = (Vec::new(), inserted.text.len());
    for (range, place) in sql.pieces.drain(..) {
        let (length, cut) = (range.len(), at.clamp(range.start, range.end));
        let head = cut - range.start;
        if head > 0 {
            pieces.push((range.start..cut, place.narrow(length, 0, head)));
        }
        if head < length {
            pieces.push((cut + added..range.end + added, place.narrow(length, head, length)));
        }
    }
    pieces.extend(
        inserted
            .pieces
            .into_iter()
            .filter(|(range, _)| range.start < added)
            .map(|(range, place)| (range.start + at..range.end + at, place)),
    );
    pieces.sort_by_key(|(range, _)| range.start);
    sql.text.insert_str(at, &inserted.text);
    sql.pieces = pieces;
}
