//! The values of the variables that dbt's users mark as secret.

use std::sync::LazyLock;

pub const SECRET_PREFIX: &str = "DBT_ENV_SECRET_";
pub const MASK: &str = "*****";

static SECRETS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let marked = std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(SECRET_PREFIX));
    let mut values: Vec<_> = marked.filter_map(|(_, value)| value.into_string().ok()).collect();
    values.retain(|value| !value.trim().is_empty());
    // Longest first, since one may be part of another.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values
});

pub fn without_secrets(text: &str) -> String {
    SECRETS.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
}
