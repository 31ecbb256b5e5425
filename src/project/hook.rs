//! SQL that runs before or after a node, or a whole run.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::diagnostic::SourceFile;

#[derive(Clone, Debug)]
pub struct Hook {
    /// A template, which is rendered when the hook runs.
    pub file: Arc<SourceFile>,
    /// If not, it runs on its own, as `vacuum` must.
    pub in_transaction: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookSpec {
    /// A template.
    sql: String,
    /// If false, it runs on its own, as `vacuum` must.
    transaction: Option<bool>,
}

/// SQL, SQL with options, or a list of those.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Hooks {
    Sql(String),
    Full(HookSpec),
    Many(Vec<Hooks>),
}

// An untagged enum would lose the name and the place of a misspelt key.
impl<'de> Deserialize<'de> for Hooks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(HooksVisitor)
    }
}

struct HooksVisitor;

impl<'de> Visitor<'de> for HooksVisitor {
    type Value = Hooks;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("SQL, `{sql: …, transaction: false}`, or a list of those")
    }

    fn visit_str<E>(self, sql: &str) -> Result<Hooks, E> {
        Ok(Hooks::Sql(sql.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Hooks, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(map)).map(Hooks::Full)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Hooks, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(list)).map(Hooks::Many)
    }
}

/// `origin` is what errors call them, such as `models/orders.sql (post_hook)`.
pub fn hooks(written: Option<Hooks>, origin: &str) -> Vec<Hook> {
    let hook = |sql, in_transaction| vec![Hook { file: SourceFile::new(origin, sql), in_transaction }];
    match written {
        None => Vec::new(),
        Some(Hooks::Sql(sql)) => hook(sql, true),
        Some(Hooks::Full(spec)) => hook(spec.sql, spec.transaction.unwrap_or(true)),
        Some(Hooks::Many(many)) => many.into_iter().flat_map(|one| hooks(Some(one), origin)).collect(),
    }
}
