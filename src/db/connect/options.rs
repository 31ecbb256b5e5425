//! libpq's keywords, and where their values come from.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;
use std::str::FromStr;

use Takes::{Anything, Nothing, OneOf};

use super::service;
use super::syntax::{self, Pairs};
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Diagnostic, Result, problem};

enum Takes {
    Anything,
    OneOf(&'static [&'static str]),
    /// libpq has it and `cube` does not. To ignore it might weaken a connection.
    Nothing,
}

/// Each keyword, its variable if it has one, and its values.
const KEYWORDS: &[(&str, &str, Takes)] = &[
    ("host", "PGHOST", Anything),
    ("hostaddr", "PGHOSTADDR", Anything),
    ("port", "PGPORT", Anything),
    ("dbname", "PGDATABASE", Anything),
    ("user", "PGUSER", Anything),
    ("password", "PGPASSWORD", Anything),
    ("passfile", "PGPASSFILE", Anything),
    ("service", "PGSERVICE", Anything),
    ("options", "PGOPTIONS", Anything),
    ("application_name", "PGAPPNAME", Anything),
    ("fallback_application_name", "", Anything),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Anything),
    ("keepalives", "", Anything),
    ("keepalives_idle", "", Anything),
    ("keepalives_interval", "", Anything),
    ("keepalives_count", "", Anything),
    ("tcp_user_timeout", "", Anything),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", OneOf(&["any", "read-write", "read-only", "primary"])),
    ("channel_binding", "PGCHANNELBINDING", OneOf(&["disable", "prefer", "require"])),
    ("sslmode", "PGSSLMODE", OneOf(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"])),
    ("sslrootcert", "PGSSLROOTCERT", Anything),
    ("sslcrl", "PGSSLCRL", Anything),
    ("sslcert", "PGSSLCERT", Anything),
    ("sslkey", "PGSSLKEY", Anything),
    ("sslcertmode", "PGSSLCERTMODE", OneOf(&["disable", "allow"])),
    ("sslsni", "PGSSLSNI", OneOf(&["0", "1"])),
    ("sslnegotiation", "PGSSLNEGOTIATION", OneOf(&["postgres", "direct"])),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", OneOf(&["TLSv1.2", "TLSv1.3"])),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", OneOf(&["TLSv1.3"])),
    ("sslcompression", "PGSSLCOMPRESSION", OneOf(&["0"])),
    ("client_encoding", "", OneOf(&["UTF8", "utf8", "UTF-8", "utf-8", "auto"])),
    ("gssencmode", "PGGSSENCMODE", OneOf(&["disable", "prefer"])),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", OneOf(&["disable"])),
    ("requiressl", "PGREQUIRESSL", OneOf(&["0"])),
    ("require_auth", "PGREQUIREAUTH", Nothing),
    ("requirepeer", "PGREQUIREPEER", Nothing),
    ("sslcrldir", "PGSSLCRLDIR", Nothing),
    ("sslpassword", "", Nothing),
    ("krbsrvname", "", Nothing),
    ("gsslib", "", Nothing),
    ("gssdelegation", "", Nothing),
    ("replication", "", Nothing),
];

pub fn is_keyword(key: &str) -> bool {
    KEYWORDS.iter().any(|(keyword, ..)| *keyword == key)
}

/// Whether text looks like a connection string, or the part of one that must not be shown.
pub fn may_hold_secret(text: &str) -> bool {
    text.contains("://") || text.to_lowercase().contains("password=")
}

/// An empty variable counts as none.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Default)]
pub struct Options {
    /// Each value, with the name that the user gave it by: its keyword or its variable.
    values: HashMap<&'static str, (String, &'static str)>,
    /// Where the default files are, if they may be read.
    home: Option<PathBuf>,
}

impl Options {
    pub fn parse(text: &str) -> Result<Self> {
        Self::of(syntax::parse(text)?)
    }

    fn of(pairs: Pairs) -> Result<Self> {
        let (mut options, mut follows_password) = (Self::default(), false);
        for (key, value) in pairs {
            let keywords = KEYWORDS.iter().map(|(keyword, ..)| *keyword);
            let Some(keyword) = keywords.clone().find(|keyword| *keyword == key) else {
                return Err(if follows_password {
                    problem!("the connection option after the password is unknown")
                        .help("correct it or, if it is part of the password, quote or percent-encode that")
                } else {
                    problem!("unknown connection option `{key}`").help("remove it").suggest(&key, keywords)
                });
            };
            follows_password = keyword.ends_with("password");
            options.values.insert(keyword, (value, keyword));
        }
        Ok(options)
    }

    /// Fills the gaps from the service, and then from the variables.
    pub fn with_environment(mut self) -> Result<Self> {
        self.home = env::home_dir();
        let named = KEYWORDS.iter().filter(|(_, name, _)| !name.is_empty());
        let mut values: HashMap<_, _> =
            named.filter_map(|(keyword, name, _)| Some((*keyword, (variable(name)?, *name)))).collect();
        let service = self.values.get("service").or(values.get("service"));
        if let Some((name, _)) = service.filter(|(name, _)| !name.is_empty() && !may_hold_secret(name)) {
            let service = Self::of(service::find(name, self.home.as_deref())?);
            values.extend(
                service.map_err(|mistake| mistake.note(format!("it is in service `{name}`")))?.values,
            );
        }
        values.extend(self.values);
        Ok(Self { values, home: self.home })
    }

    pub fn check(&self) -> Result<()> {
        for (keyword, _, takes) in KEYWORDS {
            let Some(value) = self.get(keyword) else { continue };
            match takes {
                Nothing => {
                    return Err(problem!("`{}` is not supported", self.values[keyword].1).help("remove it"));
                }
                OneOf(values) if !values.contains(&value) => {
                    return Err(self.invalid(keyword, &format!("choose from {}", quoted(*values))));
                }
                // The server would quote it in an error.
                _ if !["password", "options"].contains(keyword) && may_hold_secret(value) => {
                    let help = "it has swallowed other options: put spaces between pairs, and write an empty value as ''";
                    return Err(self.invalid(keyword, help));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An empty value asks for the default.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        debug_assert!(is_keyword(keyword));
        self.values.get(keyword).map(|(value, _)| value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn list(&self, keyword: &str) -> Vec<&str> {
        self.get(keyword).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect()
    }

    pub fn number<T: FromStr>(&self, keyword: &str) -> Result<Option<T>> {
        let parse =
            |text: &str| text.trim().parse().map_err(|_| self.invalid(keyword, "give a whole number"));
        self.get(keyword).map(parse).transpose()
    }

    /// The file that the keyword names, or else the one in the home folder.
    pub fn file(&self, keyword: &str, in_home: &str) -> Option<PathBuf> {
        self.get(keyword).map(PathBuf::from).or_else(|| Some(self.home.as_ref()?.join(in_home)))
    }

    /// Leaves the value out, since it may be a stray piece of the password.
    pub fn invalid(&self, keyword: &str, help: &str) -> Diagnostic {
        let name = self.values.get(keyword).map_or(keyword, |(_, name)| name);
        problem!("cannot use the value of the connection option `{name}`").help(help)
    }
}
