//! Recognizes a Python conditional where SQL is expected, and shows it as SQL.

use std::sync::LazyLock;

use regex::Regex;

use crate::diagnostic::{Result, problem};

/// Comments and quoted text are single tokens, so that nothing in them is taken for a keyword.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\w+|==|."#).expect("a valid pattern")
});

/// Fails on `a if condition else b`, however deep in brackets.
pub fn refuse_python(text: &str) -> Result<()> {
    let (tokens, mut found) = (TOKEN.find_iter(text).map(|token| token.as_str()), false);
    let sql = translate(tokens, &mut found);
    if !found {
        return Ok(());
    }
    Err(problem!("this is a Python conditional, and formulas are SQL")
        .help(format!("write `{}`", sql.trim())))
}

/// Each open bracket has its finished arguments, and the terms of the current one.
fn translate<'a>(tokens: impl Iterator<Item = &'a str>, found: &mut bool) -> String {
    let (mut levels, mut sql) = (vec![(String::new(), Vec::<String>::new())], String::new());
    for token in tokens {
        let (done, terms) = levels.last_mut().expect("the outermost level stays");
        match token {
            "(" => levels.push(Default::default()),
            "," => *done += &(as_case(&std::mem::take(terms), found) + ","),
            ")" => {
                let closed = format!("({done}{})", as_case(terms, found));
                if levels.len() > 1 {
                    levels.pop();
                    levels.last_mut().expect("there were two").1.push(closed);
                }
            }
            "==" => terms.push("=".to_owned()),
            "None" => terms.push("null".to_owned()),
            _ => terms.push(token.to_owned()),
        }
    }
    for (depth, (done, terms)) in levels.iter().enumerate() {
        sql += &format!("{}{done}{}", if depth > 0 { "(" } else { "" }, as_case(terms, found));
    }
    sql
}

fn as_case(terms: &[String], found: &mut bool) -> String {
    let split = |terms: &[String], word: &str| {
        let at = terms.iter().position(|term| term == word)?;
        Some((terms[..at].concat().trim().to_owned(), terms[at + 1..].to_vec()))
    };
    let (mut rest, mut branches) = (terms.to_vec(), String::new());
    while let Some((value, after)) = split(&rest, "if")
        && let Some((condition, otherwise)) = split(&after, "else")
    {
        branches += &format!("when {condition} then {value} ");
        rest = otherwise;
    }
    if branches.is_empty() {
        return terms.concat();
    }
    *found = true;
    let indent: String = terms.iter().take_while(|term| term.trim().is_empty()).cloned().collect();
    format!("{indent}case {branches}else {} end", rest.concat().trim())
}
