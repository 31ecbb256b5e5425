//! One node's turn: write, audit, publish.

use std::time::Instant;

use super::gates::Audit;
use super::results::GateResult;
use super::{NodeResult, Run, Status};
use crate::diagnostic::{Result, problem};
use crate::project::{Kind, Node, NodeId, Severity};
use crate::report;
use crate::store::{Candidate, Store};

impl Run<'_> {
    pub(super) async fn run_node(&self, id: NodeId) -> NodeResult {
        let (node, started) = (&self.project.dag[id], Instant::now());
        let mut result = NodeResult::started(&self.project.dag, id);
        if let Err(fault) = self.attempt(id, self.store, &mut result).await {
            result.fail(Status::Error, fault.at(&node.place));
        }
        let recorded = match &result.message {
            Some(message) => self.store.record_failure(&node.name, message).await,
            None if self.state.borrow().failures.contains_key(&node.name) => {
                self.store.clear_failure(&node.name).await
            }
            None => Ok(()),
        };
        result.warnings.extend(recorded.err().map(|error| format!("cannot record the outcome: {error}")));
        match &result.message {
            Some(message) => self.state.borrow_mut().failures.insert(node.name.clone(), message.clone()),
            None => self.state.borrow_mut().failures.remove(&node.name),
        };
        NodeResult { seconds: started.elapsed().as_secs_f64(), ..result }
    }

    async fn attempt(&self, id: NodeId, store: &Store, result: &mut NodeResult) -> Result<()> {
        let node = &self.project.dag[id];
        let candidate = match &node.kind {
            Kind::Source => return self.audit(node, None, store, result).await,
            Kind::Seed => self.load_seed(node, store).await?,
            Kind::Model(materialization, file) => self.build_model(id, *materialization, file, store).await?,
            Kind::Stage(stage) => self.build_stage(id, stage, store, result).await?,
            Kind::Slice(slice) => self.build_slice(id, slice, store).await?,
            Kind::Report(report) => {
                let rendered =
                    report::render(self.project, store, report, report::Options::default()).await?;
                result.rows = Some(rendered.rows as u64);
                result.path = Some(rendered.path.display().to_string());
                result.warnings.extend(rendered.warnings);
                return Ok(());
            }
        };
        result.rows = candidate.rows();
        self.audit(node, Some(&candidate), store, result).await?;
        if result.status == Status::Success {
            let published = store.publish(node, candidate).await?;
            self.state.borrow_mut().published.insert(node.name.clone(), published);
        }
        Ok(())
    }

    /// Runs every gate, so that one failure does not hide another.
    async fn audit(
        &self,
        node: &Node,
        candidate: Option<&Candidate>,
        store: &Store,
        result: &mut NodeResult,
    ) -> Result<()> {
        let audit = Audit {
            project: self.project,
            store,
            node,
            relation: candidate.map_or(&node.relation, |candidate| &candidate.relation),
            build: candidate.and_then(Candidate::build),
            rows: candidate.and_then(Candidate::rows),
            rows_before: self.state.borrow().published.get(&node.name).and_then(|published| published.rows),
        };
        for gate in &node.gates {
            let verdict = audit.check(gate).await.map_err(|fault| fault.at(&gate.place))?;
            let (name, message) = (&gate.name, &verdict.message);
            match (verdict.passed, gate.severity) {
                (true, _) => {}
                (false, Severity::Warn) => result.warnings.push(format!("gate `{name}`: {message}")),
                (false, Severity::Error) => {
                    result.fail(
                        Status::Fail,
                        problem!("`{}` fails its gate `{name}`: {message}", node.name).at(&gate.place),
                    );
                }
            }
            result.gates.push(GateResult {
                name: name.clone(),
                severity: gate.severity,
                passed: verdict.passed,
                message: verdict.message,
            });
        }
        Ok(())
    }
}
