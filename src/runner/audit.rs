//! Runs a node's gates, and keeps the rows that fail them.

use tokio_postgres::Client;

use super::gates::Subject;
use super::results::GateResult;
use super::{NodeResult, Run, Status};
use crate::diagnostic::{Result, problem};
use crate::project::{Check, Node, Severity};
use crate::store::{Candidate, Store};

impl Run<'_> {
    pub(super) async fn audit(
        &self,
        node: &Node,
        candidate: &mut Candidate,
        client: &Client,
        store: &Store,
        result: &mut NodeResult,
    ) -> Result<()> {
        let before = self.state.borrow().published.get(&node.name).cloned();
        let (project, relation, build) = (self.project, &candidate.relation, candidate.build());
        let subject = Subject {
            project,
            client,
            store,
            node,
            version: Some(candidate.version),
            relation,
            build,
            rows: candidate.rows.into(),
            before,
        };
        check_all(&subject, self.plan.request.reopen, result).await?;
        candidate.rows = subject.rows.get();
        Ok(())
    }

    /// For a source, and for what is published already.
    pub(super) async fn audit_in_place(
        &self,
        node: &Node,
        store: &Store,
        result: &mut NodeResult,
    ) -> Result<()> {
        let (build, client) =
            (self.published_build(&node.name, store).await?, &store.database.connection().await?);
        let (project, relation, build) = (self.project, &node.relation, build.as_ref());
        let rows = build.map(|build| build.rows()).into();
        let version = self.state.borrow().published.get(&node.name).map(|published| published.version);
        check_all(
            &Subject { project, client, store, node, version, relation, build, rows, before: None },
            false,
            result,
        )
        .await
    }
}

/// Runs every gate, so that one failure does not hide another. A run that `reopens` may change closed numbers.
async fn check_all(subject: &Subject<'_>, reopens: bool, result: &mut NodeResult) -> Result<()> {
    let (node, store, mut failing) = (subject.node, subject.store, Vec::new());
    for gate in &node.gates {
        let verdict = subject.check(gate).await.map_err(|fault| fault.at(&gate.place))?;
        let severity =
            if reopens && matches!(gate.check, Check::Closed(_)) { Severity::Warn } else { gate.severity };
        let (name, message, passed) = (gate.name.clone(), verdict.message, verdict.passed);
        match (passed, severity) {
            (true, _) => {}
            (false, Severity::Warn) => result.warnings.push(format!("gate `{name}`: {message}")),
            (false, Severity::Error) => {
                let mut fault =
                    problem!("`{}` fails its gate `{name}`: {message}", node.name).at(&gate.place);
                if let Check::Closed(_) = gate.check {
                    fault =
                        fault.help(format!(
                        "`cube diff {} --rejected` shows the changes; correct the facts, or publish them with `cube run --reopen`",
                        node.name
                    ));
                }
                let kept = verdict
                    .failing_rows
                    .iter()
                    .map(|_| format!("the rows are in {}", store.relation("failing_rows").plain()));
                result.fail(Status::Fail, kept.fold(fault, |fault, note| fault.note(note)));
            }
        }
        failing.extend(verdict.failing_rows.map(|rows| (gate.name.as_str(), rows)));
        result.gates.push(GateResult { name, severity, passed, message });
    }
    if node.gates.is_empty() { Ok(()) } else { store.keep_failing_rows(&node.name, &failing).await }
}
