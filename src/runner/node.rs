//! Gives a node its time and its tries, and records how it ended.

use std::pin::pin;
use std::time::{Duration, Instant};

use jiff::SignedDuration;

use super::{Action, NodeResult, Run, Status};
use crate::db::Database;
use crate::diagnostic::{Diagnostic, Result, problem};
use crate::project::{Node, NodeId};

/// A cancel request that arrives between two statements is lost, so a few are sent.
const CANCEL_REQUESTS: usize = 4;
const CANCEL_PAUSE: Duration = Duration::from_millis(250);
const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Run<'_> {
    pub(super) async fn run_node(&self, id: NodeId) -> NodeResult {
        let (node, started) = (&self.project.dag[id], Instant::now());
        let retries = node.config.retries.unwrap_or(self.project.settings.retries);
        let mut result = NodeResult::started(&self.project.dag, id);
        for tries in 0..=retries {
            let Err(fault) = self.try_node(id, tries > 0, &mut result).await else { break };
            let pause = FIRST_RETRY_PAUSE * 2_u32.pow(tries.min(6));
            // Another try at what is published would append its rows again, or undo a rollback.
            if fault.is_passing() && !result.published && tries < retries {
                tracing::warn!(
                    node = node.name,
                    "{}: {fault}; trying again in {} s",
                    node.name,
                    pause.as_secs()
                );
                if tokio::time::timeout(pause, self.halted()).await.is_err() {
                    result = NodeResult {
                        started_at: result.started_at,
                        ..NodeResult::started(&self.project.dag, id)
                    };
                    continue;
                }
            }
            result.fail(Status::Error, fault.at(&node.place));
            break;
        }
        if self.plan.request.action != Action::Test {
            let unrecorded = self.record_outcome(node, &result).await.err();
            result.warnings.extend(unrecorded.map(|error| format!("cannot record the outcome: {error}")));
        }
        NodeResult { seconds: started.elapsed().as_secs_f64(), ..result }
    }

    async fn try_node(&self, id: NodeId, is_retry: bool, result: &mut NodeResult) -> Result<()> {
        let node = &self.project.dag[id];
        self.keep_lock().await?;
        if is_retry && self.plan.request.action != Action::Test && self.was_published_unheard(node).await? {
            result.published = true;
            if node.config.post_hooks.iter().any(|hook| !hook.in_transaction) {
                return Err(problem!(
                    "`{}` is published, but the connection was lost before its last hooks",
                    node.name
                )
                .help("run it again"));
            }
            return Ok(());
        }
        let (store, timeout) = (self.store.for_work(), node.config.timeout.or(self.project.settings.timeout));
        let attempt = self.attempt(id, &store, result);
        supervise(&store.database, timeout.map(|age| age.0), self.halted(), attempt).await
    }

    /// A connection can be lost between a commit and its answer, and rows must not be appended twice.
    async fn was_published_unheard(&self, node: &Node) -> Result<bool> {
        let Some(now) = self.store.state().await?.published.remove(&node.name) else { return Ok(false) };
        let published_at = now.published_at;
        let before = self.state.borrow_mut().published.insert(node.name.clone(), now);
        Ok(before.is_none_or(|before| before.published_at != published_at))
    }

    async fn record_outcome(&self, node: &Node, result: &NodeResult) -> Result<()> {
        if let Some(message) = &result.message {
            self.state.borrow_mut().failures.insert(node.name.clone(), message.clone());
            return self.store.record_failure(&node.name, message, result.rejected).await;
        }
        let had_failed = self.state.borrow_mut().failures.remove(&node.name).is_some();
        if had_failed { self.store.clear_failure(&node.name).await } else { Ok(()) }
    }
}

/// Runs `work` until it ends, its time is up or it is halted, and then stops its queries too.
pub(super) async fn supervise(
    database: &Database,
    timeout: Option<SignedDuration>,
    halted: impl Future<Output = String>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (mut work, limit) = (pin!(work), timeout.unwrap_or_default());
    let cause = tokio::select! {
        outcome = &mut work => return outcome,
        reason = halted => Diagnostic::new(format!("cancelled: {reason}")),
        () = tokio::time::sleep(limit.unsigned_abs()), if timeout.is_some() => {
            problem!("timed out after {limit:#}").help("make it faster, or raise its `timeout`")
        }
    };
    for _ in 0..CANCEL_REQUESTS {
        _ = tokio::time::timeout(CANCEL_PAUSE, database.cancel()).await;
        // It may have been about to commit.
        if let Ok(outcome) = tokio::time::timeout(CANCEL_PAUSE, &mut work).await {
            return outcome.map_err(|_| cause);
        }
    }
    Err(cause)
}
