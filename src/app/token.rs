//! `cube token`.

use clap::Subcommand;
use itertools::Itertools;

use super::access::{NOBODY, Token, Tokens};
use super::ask::listing;
use super::ask::members::{Choice, gather};
use super::{Global, print};
use crate::diagnostic::{Mistakes, problem};
use crate::metrics::address::label;
use crate::query::Members;
use crate::runner::Stop;
use crate::tabular::grid;

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token and print it, this once. From then on every request needs one
    #[command(
        after_help = "Examples:\n  cube token add finance\n  cube token add acme --only seller_id=A1,A2"
    )]
    Add {
        /// Whose it is
        name: String,
        /// Limit it to these members, and to the query API; written like a query's --filter
        #[arg(long, value_name = "DIMENSION=A,B")]
        only: Vec<Choice>,
    },
    /// List the tokens, and what each may see
    List,
    /// Revoke a token. Running servers refuse it at once
    Remove { name: String },
}

impl TokenCommand {
    pub fn execute(self, global: &Global) -> Result<(), Stop> {
        let root = global.settings()?.root;
        let done = match self {
            Self::Add { name, only } => {
                let scope = gather(only);
                warn_of_unknown(&scope, global);
                let (token, secret) = Token::generate(scope)?;
                let added = Tokens::change(&root, |file| match file.tokens.insert(name.clone(), token) {
                    Some(_) => Err(problem!("there is a token `{name}` already")
                        .help("remove it, or choose another name")),
                    None => Ok(()),
                });
                added.map(|()| {
                    print(secret);
                    tracing::info!("Keep it now: only its hash is stored");
                })
            }
            Self::List => Tokens::read(&root).map(|file| {
                let tokens = file.unwrap_or_default().tokens;
                let row = |(name, token): (String, Token)| vec![Some(name), Some(describe(&token.scope()))];
                print(grid(&["name", "sees"], &tokens.into_iter().map(row).collect_vec()));
            }),
            Self::Remove { name } => {
                let left = Tokens::change(&root, |file| match file.tokens.shift_remove(&name) {
                    Some(_) => Ok(file.tokens.len()),
                    None => Err(problem!("no token `{name}`").suggest(&name, file.tokens.keys())),
                });
                left.map(|left| {
                    if left == 0 {
                        tracing::warn!("{NOBODY}");
                    }
                })
            }
        };
        Ok(done.map_err(Mistakes::from)?)
    }
}

/// Not an error, since any column of the facts can serve as a dimension.
fn warn_of_unknown(scope: &Members, global: &Global) {
    let Ok(project) = global.project() else { return };
    let known = listing::dimensions(&project).dimensions.into_iter().map(|listed| listed.key).collect_vec();
    for name in scope.keys().filter(|name| !known.contains(name)) {
        let doubt = problem!(
            "`{name}` is not a declared dimension, so the token reads only tables with such a column"
        );
        tracing::warn!("{}", doubt.suggest(name, &known));
    }
}

fn describe(scope: &Members) -> String {
    if scope.is_empty() {
        return "everything".to_owned();
    }
    scope
        .iter()
        .map(|(name, members)| format!("{name} is {}", members.iter().map(label).format(" or ")))
        .join("; ")
}
