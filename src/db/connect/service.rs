//! Service files: connection options under a name.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::options::variable;
use super::syntax::Pairs;
use crate::diagnostic::{Context, Result, problem};

/// Where Debian's and Red Hat's builds of libpq look.
const SYSTEM_FOLDERS: [&str; 3] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc"];

pub fn find(name: &str, home: Option<&Path>) -> Result<Pairs> {
    let named = variable("PGSERVICEFILE").map(PathBuf::from);
    let own = named.clone().or_else(|| Some(home?.join(".pg_service.conf")));
    let folders = variable("PGSYSCONFDIR").map_or(SYSTEM_FOLDERS.map(String::from).to_vec(), |dir| vec![dir]);
    let files = own.into_iter().chain(folders.iter().map(|dir| Path::new(dir).join("pg_service.conf")));
    for file in files.filter(|file| file.exists() || Some(file) == named.as_ref()) {
        if let Some(pairs) = section(&file, name)? {
            return Ok(pairs);
        }
    }
    Err(problem!("no service `{name}`")
        .help(format!("add [{name}] to ~/.pg_service.conf, or to the file that PGSERVICEFILE names")))
}

fn section(file: &Path, name: &str) -> Result<Option<Pairs>> {
    let text = fs::read_to_string(file).context(format_args!("cannot read {}", file.display()))?;
    let mut lines =
        text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let heading = format!("[{name}]");
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let pairs = lines.take_while(|(line, _)| !line.starts_with('[')).map(|(line, number)| {
        let pair = line.split_once('=').filter(|(key, _)| *key != "service" && !key.contains(':'));
        pair.map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or_else(|| {
            problem!("cannot read line {number} of {}", file.display())
                .help("write `key=value`; a service cannot name another, nor an LDAP server")
        })
    });
    pairs.try_collect().map(Some)
}
