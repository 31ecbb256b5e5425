//! `profiles.yml`. It holds passwords, so no message here shows a line of it.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Map, Value};

use super::unsupported;
use crate::diagnostic::{Diagnostic, MASK, Place, Result, SECRET_PREFIX, SourceFile, problem};
use crate::project::Overrides;
use crate::project::jinja::Expander;

const FILE: &str = "profiles.yml";

/// dbt's name for each part of a connection, and libpq's.
const CONNECTION: [(&str, &str); 12] = [
    ("host", "host"),
    ("port", "port"),
    ("user", "user"),
    ("password", "password"),
    ("pass", "password"),
    ("dbname", "dbname"),
    ("database", "dbname"),
    ("connect_timeout", "connect_timeout"),
    ("sslmode", "sslmode"),
    ("sslcert", "sslcert"),
    ("sslkey", "sslkey"),
    ("sslrootcert", "sslrootcert"),
];

/// Those that are sent as settings of the session.
const SESSION: [&str; 2] = ["search_path", "role"];
const OTHERS: [&str; 6] = ["type", "schema", "threads", "retries", "keepalives_idle", "application_name"];

pub struct Profile {
    /// What templates see as `target`. It holds no secret.
    pub target: Map<String, Value>,
    pub schema: String,
    pub threads: Option<usize>,
    /// As `key=value` pairs. Only a command that connects minds if the password is missing.
    pub connection: Result<String>,
}

impl Profile {
    pub(super) fn find(root: &Path, name: &str, overrides: &Overrides) -> Result<Option<Self>> {
        let named =
            std::env::var_os("DBT_PROFILES_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let usual = || [Some(root.to_owned()), std::env::home_dir().map(|home| home.join(".dbt"))];
        let found =
            named.or_else(|| usual().into_iter().flatten().find(|folder| folder.join(FILE).is_file()));
        let Some(folder) = found else { return Ok(None) };
        let path = folder.join(FILE);
        let shown = path.strip_prefix(root).unwrap_or(&path).to_string_lossy();
        let profiles: Value =
            serde_saphyr::from_str(&SourceFile::load(root, &shown)?.text).map_err(|error| {
                let line = error.location().map_or(1, |location| location.line());
                problem!("this is not YAML")
                    .at(&Place::line(&shown, line))
                    .help("check its quotes and its indentation")
            })?;
        let profile = Self::read(&profiles, name, overrides);
        profile.map(Some).map_err(|mistake| mistake.at(&SourceFile::new(shown, "").whole()))
    }

    fn read(profiles: &Value, name: &str, overrides: &Overrides) -> Result<Self> {
        let expander = Expander::new(&overrides.vars).with_secrets();
        let profile = entry(profiles, "profile", name)?;
        let chosen =
            overrides.target.clone().or(std::env::var("DBT_TARGET").ok().filter(|name| !name.is_empty()));
        let chosen =
            chosen.map_or_else(|| expander.text(profile["target"].as_str().unwrap_or("default")), Ok)?;
        let output = entry(&profile["outputs"], "target", &chosen)?;
        let setting = |key: &str| match &output[key] {
            Value::Null => Ok(None),
            Value::String(text) => expander.text(text).map(Some).map_err(|mistake| discreet(mistake, key)),
            other => Ok(Some(other.to_string())),
        };
        let required = |key: &str| {
            setting(key)?.ok_or_else(|| problem!("the target `{chosen}` has no `{key}`").help("add it"))
        };
        let is_secret = |key: &str| output[key].as_str().is_some_and(|text| text.contains(SECRET_PREFIX));
        let adapter = required("type")?;
        if adapter != "postgres" {
            return Err(unsupported(format_args!("the adapter `{adapter}`")));
        }
        let known = || CONNECTION.iter().map(|(key, _)| *key).chain(SESSION).chain(OTHERS);
        if let Some(key) = keys(output).find(|key| !known().contains(&key.as_str())) {
            return Err(problem!("the target `{chosen}` has an unknown key `{key}`")
                .help("remove it")
                .suggest(key, known()));
        }
        let schema = required("schema")?;
        if is_secret("schema") {
            return Err(
                problem!("`schema` is in every query, and cannot be a secret").help("use another variable")
            );
        }
        let not_a_number = |_| problem!("`threads` is not a whole number").help("write one, such as 4");
        let threads = setting("threads")?.map(|threads| threads.parse().map_err(not_a_number)).transpose()?;

        let mut target = Map::new();
        for key in ["type", "schema", "host", "port", "user", "dbname", "database"] {
            let Some(text) = setting(key)?.map(|text| if is_secret(key) { MASK.to_owned() } else { text })
            else {
                continue;
            };
            let number = text.parse::<u16>().ok().filter(|_| key == "port");
            target.insert(key.to_owned(), number.map_or_else(|| text.into(), Value::from));
        }
        let database = target.get("dbname").or(target.get("database")).cloned().unwrap_or_default();
        let more = [
            ("dbname", database.clone()),
            ("database", database),
            ("name", chosen.into()),
            ("profile_name", name.into()),
        ];
        target.extend(more.map(|(key, value)| (key.to_owned(), value)));
        Ok(Self { target, schema, threads, connection: connection(setting) })
    }
}

fn connection(setting: impl Fn(&str) -> Result<Option<String>>) -> Result<String> {
    let (mut pairs, mut options) = (Vec::new(), Vec::new());
    for (key, name) in CONNECTION {
        pairs.extend(setting(key)?.filter(|value| !value.is_empty()).map(|value| (name, value)));
    }
    for key in SESSION {
        let value = setting(key)?.filter(|value| !value.is_empty());
        options.extend(
            value.map(|value| format!("-c {key}={}", value.replace('\\', r"\\").replace(' ', r"\ "))),
        );
    }
    pairs.extend((!options.is_empty()).then(|| ("options", options.join(" "))));
    let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
    Ok(pairs.iter().map(|(name, value)| format!("{name}='{}'", quoted(value))).join(" "))
}

fn entry<'a>(map: &'a Value, kind: &str, name: &str) -> Result<&'a Value> {
    map.get(name)
        .ok_or_else(|| problem!("no {kind} is named `{name}`").help("add it").suggest(name, keys(map)))
}

fn keys(map: &Value) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(Map::keys)
}

/// Jinja's own messages quote the text, which may be a password with a `{{` in it.
fn discreet(mistake: Diagnostic, key: &str) -> Diagnostic {
    if mistake.message().starts_with("the environment variable") {
        return mistake;
    }
    problem!("cannot render `{key}` in {FILE}").help("correct its Jinja, or pass the value with `env_var()`")
}
