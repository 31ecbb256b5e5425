//! Who may see what: `tokens.yml`, which holds the hash of each token and its scope.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Context, Result, SourceFile, problem, yaml};
use crate::query::Members;

const FILE: &str = "tokens.yml";

pub const NOBODY: &str = "tokens.yml has no tokens, so every request is refused; \
                          to serve on loopback without them, delete it and restart `cube serve`";

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Tokens {
    pub tokens: IndexMap<String, Token>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// A fast hash will do, since a secret is 256 random bits.
    blake3: Hex,
    /// It must be said, so that no line lost from the file can widen a token.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    everything: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    only: Option<Members>,
}

/// blake3 compares its hashes in constant time.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
struct Hex(blake3::Hash);

impl Hex {
    fn of(secret: &str) -> Self {
        Self(blake3::hash(secret.as_bytes()))
    }
}

impl TryFrom<String> for Hex {
    type Error = blake3::HexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Hex> for String {
    fn from(hex: Hex) -> Self {
        hex.0.to_string()
    }
}

impl Token {
    /// With its secret. An empty scope is everything.
    pub fn generate(scope: Members) -> Result<(Self, String)> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| problem!("cannot make a secret: {error}"))?;
        let secret = format!("cube_{}", BASE64_URL_SAFE_NO_PAD.encode(random));
        let everything = scope.is_empty();
        Ok((Self { blake3: Hex::of(&secret), everything, only: (!everything).then_some(scope) }, secret))
    }

    pub fn scope(&self) -> Members {
        self.only.clone().unwrap_or_default()
    }

    fn is_clear(&self) -> bool {
        match &self.only {
            Some(only) => {
                !self.everything && !only.is_empty() && only.values().all(|members| !members.is_empty())
            }
            None => self.everything,
        }
    }
}

/// `None` only if there is certainly no such file: a link that leads nowhere is an error.
fn read_file(root: &Path) -> Result<Option<Arc<SourceFile>>> {
    match fs::symlink_metadata(root.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        _ => SourceFile::load(root, FILE).map(Some),
    }
}

impl Tokens {
    pub fn read(root: &Path) -> Result<Option<Self>> {
        read_file(root)?.as_ref().map(Self::parse).transpose()
    }

    fn parse(file: &Arc<SourceFile>) -> Result<Self> {
        let parsed: Self = yaml::parse(file)?;
        match parsed.tokens.iter().find(|(_, token)| !token.is_clear()) {
            Some((name, _)) => Err(problem!("it is not clear what the token `{name}` may see")
                .at(&file.whole().find(name))
                .help("give it either `everything: true`, or `only:` with at least one member of each dimension")),
            None => Ok(parsed),
        }
    }

    /// Replaces the file in one step. Two changes take turns, or one could undo the other's revoking.
    pub fn change<T>(root: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let folder = File::open(root).and_then(|folder| folder.lock().map(|()| folder));
        let _turn = folder.context(format_args!("cannot lock {}", root.display()))?;
        let mut tokens = Self::read(root)?.unwrap_or_default();
        let outcome = change(&mut tokens)?;
        let text = serde_saphyr::to_string(&tokens).context("cannot write the tokens")?;
        let write = || {
            let path = fs::canonicalize(root.join(FILE)).unwrap_or_else(|_| root.join(FILE));
            // The server may run as another user.
            let mode = fs::metadata(&path).map_or(Permissions::from_mode(0o644), |old| old.permissions());
            let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
            write!(draft, "# Written by `cube token`. It holds no secrets.\n{text}")?;
            draft.as_file().set_permissions(mode)?;
            draft.as_file().sync_all()?;
            draft.persist(path).map_err(std::io::Error::from)
        };
        write().context(format_args!("cannot write {FILE}"))?;
        Ok(outcome)
    }

    fn find(&self, secret: &str) -> Option<&Token> {
        let hash = Hex::of(secret);
        self.tokens.values().find(|token| token.blake3 == hash)
    }
}

/// Checks secrets against the file as it is now.
pub struct Doorkeeper {
    root: PathBuf,
    seen: Mutex<Seen>,
}

struct Seen {
    file: Result<Option<Arc<SourceFile>>>,
    /// `None` until a token is first needed, and never again: losing the file must not open the door.
    tokens: Option<Result<Tokens>>,
}

#[derive(Debug)]
pub enum Denial {
    Unknown,
    /// Why goes to the log alone: the asker has proved nothing yet.
    Unreadable,
}

impl Denial {
    pub fn message(&self) -> &'static str {
        match self {
            Self::Unknown => "a valid token is needed",
            Self::Unreadable => "the server cannot read its tokens; its log says why",
        }
    }
}

impl Doorkeeper {
    /// Unless a token `is_needed`, everyone sees everything for as long as the project has no token file.
    pub fn new(root: &Path, is_needed: bool) -> Self {
        let seen = Seen { file: Ok(None), tokens: is_needed.then(|| Ok(Tokens::default())) };
        Self { root: root.to_owned(), seen: Mutex::new(seen) }
    }

    /// All that the holder of the secret may see. Empty if that is everything.
    pub fn admit(&self, secret: Option<&str>) -> Result<Members, Denial> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let file = read_file(&self.root);
        if file != seen.file {
            let tokens =
                file.clone().and_then(|file| file.as_ref().map_or(Ok(Tokens::default()), Tokens::parse));
            *seen = Seen { file, tokens: Some(tokens.inspect_err(|fault| fault.log())) };
        }
        match &seen.tokens {
            None => Ok(Members::new()),
            Some(Err(_)) => Err(Denial::Unreadable),
            Some(Ok(tokens)) => {
                secret.and_then(|secret| tokens.find(secret)).map(Token::scope).ok_or(Denial::Unknown)
            }
        }
    }
}
