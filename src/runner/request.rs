//! What a run was asked to do. The run history keeps it, for `cube retry`.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::engine::EngineChoice;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[default]
    Build,
    /// Run the gates on what is published.
    Test,
    /// Publish a cube's build before.
    Rollback,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub action: Action,
    pub select: Vec<String>,
    pub exclude: Vec<String>,
    /// Of what is selected.
    pub seeds_only: bool,
    pub engine: EngineChoice,
    pub full_refresh: bool,
    pub through: Option<Date>,
    pub reopen: bool,
    pub adopt: bool,
    pub fail_fast: bool,
    pub wait: bool,
    /// As they were typed.
    pub vars: Option<String>,
    pub threads: Option<usize>,
    /// It may hold a token, and what the database says must never reach a shell.
    #[serde(skip)]
    pub on_failure: Option<String>,
    /// When the first of the runs that this one retries began.
    pub retries_since: Option<Timestamp>,
}
