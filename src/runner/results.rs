//! What a run did, as `target/run_results.json` and the run history hold it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::project::{Dag, NodeId, Severity};
use crate::store::{Candidate, Written};

#[derive(Serialize, Deserialize)]
pub struct RunResults {
    pub id: i64,
    pub project: String,
    pub host: String,
    pub database: String,
    pub schema: String,
    pub started_at: Timestamp,
    pub seconds: f64,
    pub success: bool,
    /// The published nodes that are now older than something upstream.
    pub stale: Vec<String>,
    pub results: Vec<NodeResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Success,
    /// It could not be built or published.
    Error,
    /// It was built, and a gate kept it from being published.
    Fail,
    Skipped,
}

#[derive(Serialize, Deserialize)]
pub struct NodeResult {
    pub name: String,
    pub kind: String,
    pub parents: Vec<String>,
    pub status: Status,
    /// Whether what readers see has moved.
    pub published: bool,
    /// A seed that was not loaded again.
    #[serde(default)]
    pub unchanged: bool,
    /// The version of a candidate that failed a gate, and is kept to look at.
    #[serde(skip)]
    pub rejected: Option<i64>,
    pub message: Option<String>,
    pub started_at: Timestamp,
    pub seconds: f64,
    pub rows: Option<u64>,
    pub engine: Option<String>,
    /// What a cube stage had to write.
    pub written: Option<Written>,
    /// The file that it wrote.
    pub path: Option<String>,
    pub warnings: Vec<String>,
    pub gates: Vec<GateResult>,
    /// The full form of `message`.
    #[serde(skip)]
    pub faults: Vec<Diagnostic>,
}

#[derive(Serialize, Deserialize)]
pub struct GateResult {
    pub name: String,
    pub severity: Severity,
    pub passed: bool,
    pub message: String,
}

impl NodeResult {
    pub(super) fn started(dag: &Dag, id: NodeId) -> Self {
        let parents = dag[id].parents.iter().map(|&parent| dag[parent].name.clone()).collect();
        Self { parents, ..Self::new(&dag[id].name, dag[id].label()) }
    }

    pub(super) fn new(name: &str, kind: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.to_owned(),
            parents: Vec::new(),
            published: false,
            unchanged: false,
            rejected: None,
            status: Status::Success,
            message: None,
            started_at: Timestamp::now(),
            seconds: 0.0,
            rows: None,
            engine: None,
            written: None,
            path: None,
            warnings: Vec::new(),
            gates: Vec::new(),
            faults: Vec::new(),
        }
    }

    pub(super) fn skipped(dag: &Dag, id: NodeId, reason: String) -> Self {
        Self { status: Status::Skipped, message: Some(reason), ..Self::started(dag, id) }
    }

    pub(super) fn reject(&mut self, candidate: &Candidate) {
        self.rejected = Some(candidate.version);
        let note = format!(
            "`{}` stays as it was; the rejected build can be read as {}",
            self.name,
            candidate.relation.plain()
        );
        let last = self.faults.pop();
        self.faults.extend(last.map(|fault| fault.note(note)));
    }

    pub(super) fn fail(&mut self, status: Status, fault: Diagnostic) {
        self.status = status;
        self.message = Some(
            self.message.iter().map(|earlier| format!("{earlier}\n")).chain([fault.to_string()]).collect(),
        );
        self.faults.push(fault);
    }
}
