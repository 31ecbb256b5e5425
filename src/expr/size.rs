//! Bounds on a formula's size. A chain such as `a + b + …` is a tree as deep as it is long, and trees are
//! followed, printed and dropped by recursion.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Visit, Visitor};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::diagnostic::wording::number;
use crate::diagnostic::{Diagnostic, Result, problem};

const MAX_TOKENS: u64 = 10_000;

/// Of a formula, or of each in a list. Constants are not counted, so that a long `in (…)` is no fault.
pub fn check_length(sql: &str) -> Result<()> {
    if sql.len() as u64 <= MAX_TOKENS {
        return Ok(());
    }
    let (mut count, mut depth) = (0, 0_u32);
    // The parser reports what cannot be split into tokens.
    for token in Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().unwrap_or_default() {
        match token {
            Token::Comma if depth == 0 => count = 0,
            Token::Comma | Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::LParen | Token::LBracket => (count, depth) = (count + 1, depth + 1),
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            _ => count += 1,
        }
        if count > MAX_TOKENS {
            return Err(problem!("a formula has more than {} names and signs", number(MAX_TOKENS))
                .help("split it into several, or look the values up in a table"));
        }
    }
    Ok(())
}

/// The mistake, if the parser gave up for the depth of the brackets.
pub fn too_deep(error: &ParserError) -> Option<Diagnostic> {
    (*error == ParserError::RecursionLimitExceeded).then(|| {
        problem!("a formula's brackets and calls are nested too deeply")
            .help("give the inner parts keys of their own")
    })
}

/// The longest way from an expression to one of its names or constants.
pub fn height(expr: &Expr) -> usize {
    let mut depths = Depths::default();
    _ = expr.visit(&mut depths);
    depths.most
}

#[derive(Default)]
struct Depths {
    now: usize,
    most: usize,
}

impl Visitor for Depths {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.now += 1;
        self.most = self.most.max(self.now);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.now -= 1;
        ControlFlow::Continue(())
    }
}
