//! The two forms of a connection string.
//!
//! No error here quotes the text: in a malformed string, any part may be a piece of the password.

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::options::is_keyword;
use crate::diagnostic::{Diagnostic, Result, problem};

pub type Pairs = Vec<(String, String)>;

pub fn parse(text: &str) -> Result<Pairs> {
    let text = text.trim();
    match text.strip_prefix("postgresql://").or_else(|| text.strip_prefix("postgres://")) {
        Some(rest) => url(rest),
        None => keywords(text),
    }
}

fn url(text: &str) -> Result<Pairs> {
    let login_end = text.find(['@', '/']).filter(|&at| text[at..].starts_with('@'));
    let (login, rest) = login_end.map_or(("", text), |at| (&text[..at], &text[at + 1..]));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let query = query.split('&').filter(|pair| !pair.is_empty()).collect_vec();
    let is_option = |pair: &str| pair.split_once('=').is_some_and(|(key, _)| is_keyword(key));
    // Each of these would move a piece of the password into a name that messages show.
    if place.contains('@')
        || query.iter().any(|pair| pair.contains('@') && !is_option(pair))
        || login.split(['?', '&']).skip(1).any(is_option)
    {
        return Err(bad_url("it has an `@` that does not end the user name and password"));
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (addresses, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = addresses.split(',').map(host_and_port).try_collect()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts =
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let parts = parts.into_iter().filter(|(_, value)| !value.is_empty()).map(Ok);
    let options = query.iter().map(|&pair| match pair {
        "ssl=true" => Ok(("sslmode", "require")),
        _ => pair.split_once('=').ok_or_else(|| bad_url("an option after `?` has no `=`")),
    });
    parts
        .chain(options)
        .map(|pair| pair.and_then(|(key, value)| Ok((decode(key)?, decode(value)?))))
        .collect()
}

fn host_and_port(address: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = address.strip_prefix('[') else {
        return Ok(address.split_once(':').unwrap_or((address, "")));
    };
    let parts = bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, "")));
    parts.ok_or_else(|| bad_url("an IPv6 address lacks its `]`"))
}

fn decode(text: &str) -> Result<String> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let decoded = percent_decode_str(text).decode_utf8().ok();
    let decoded = decoded.filter(|decoded| !decoded.contains('\0') && text.split('%').skip(1).all(is_escape));
    decoded.map(String::from).ok_or_else(|| bad_url("it has a `%` that does not encode a character"))
}

fn bad_url(why: &str) -> Diagnostic {
    problem!("cannot read the database URL: {why}")
        .help("in names and passwords, write `@` as %40, `/` as %2F, `?` as %3F, `&` as %26 and `%` as %25")
}

fn keywords(mut rest: &str) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    let is_word = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    while !rest.is_empty() {
        let pair = rest.split_once('=').filter(|(key, _)| is_word(key.trim_end()));
        let (key, after) = pair.ok_or_else(|| {
            problem!("the database is given neither as a URL nor as `key=value` pairs").help(
                "write postgresql://user@host:5432/name, or `host=… dbname=…` with single quotes around values that have spaces",
            )
        })?;
        let (value, after) = value(after.trim_start())?;
        pairs.push((key.trim_end().to_owned(), value));
        rest = after.trim_start();
    }
    Ok(pairs)
}

/// The value at the start of `text`, and what follows it.
fn value(text: &str) -> Result<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let (mut value, mut chars) = (String::new(), text[usize::from(is_quoted)..].chars());
    loop {
        match chars.next() {
            Some('\\') => value.extend(chars.next()),
            Some('\'') if is_quoted => break,
            Some(c) if is_quoted || !c.is_whitespace() => value.push(c),
            None if is_quoted => {
                return Err(problem!("a quote in the connection string is never closed")
                    .help("close it, and write a quote inside a value as \\'"));
            }
            _ => break,
        }
    }
    Ok((value, chars.as_str()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> String {
        parse(text).unwrap().iter().map(|(key, value)| format!("{key}={value}")).join("|")
    }

    #[test]
    fn urls_give_only_the_parts_that_they_have() {
        assert_eq!(read("postgresql://"), "");
        assert_eq!(read("postgres:///shop?host=%2Ftmp&user=a@b"), "dbname=shop|host=/tmp|user=a@b");
        assert_eq!(
            read("postgresql://me:p%40:s?s@[::1]:5433,two/d%20b?ssl=true"),
            "user=me|password=p@:s?s|host=::1,two|port=5433,|dbname=d b|sslmode=require"
        );
    }

    #[test]
    fn values_may_be_quoted_and_escaped() {
        assert_eq!(
            read(r"host = a  password='it\'s \\ é' user='' x=a\ b"),
            r"host=a|password=it's \ é|user=|x=a b"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_values_come_back_from_both_forms(
            values in prop::array::uniform3(r"([@:/?&=%'\\ ]|\PC){1,6}")
        ) {
            let pairs: Pairs = ["user", "password", "dbname"].map(String::from).into_iter().zip(values.clone()).collect();
            let quoted = |(key, value): &(String, String)| format!("{key}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
            prop_assert_eq!(&parse(&pairs.iter().map(quoted).join(" ")).unwrap(), &pairs);
            let [user, password, name] = values.map(|value| percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC).to_string());
            prop_assert_eq!(parse(&format!("postgresql://{user}:{password}@/{name}")).unwrap(), pairs);
        }

        #[test]
        fn no_refusal_quotes_the_text(text in r"(postgres://|host=)?([@:/?&=%'\\ \[\],]|hunter2|\PC){0,10}") {
            if let Err(mistake) = parse(&text) {
                prop_assert!(!mistake.to_string().contains("hunter2"));
            }
        }
    }
}
