//! The project's own SQL around a node, and around a run.

use std::time::Instant;

use tokio_postgres::Client;

use super::node::supervise;
use super::progress::announce;
use super::{Action, NodeResult, Run, Status};
use crate::db::PlacedSql;
use crate::diagnostic::Result;
use crate::project::{Bindings, Hook, Node, Project};

/// A node's hooks, rendered, in the order in which they run.
pub struct Hooks {
    pub before: Vec<PlacedSql>,
    /// In the transaction that builds a model.
    pub building: Vec<PlacedSql>,
    /// In the transaction that publishes it.
    pub publishing: Vec<PlacedSql>,
    pub after: Vec<PlacedSql>,
}

impl Hooks {
    pub fn of(node: &Node, is_incremental: bool, project: &Project) -> Result<Self> {
        let bindings = Bindings { is_incremental, ..Bindings::of(&node.name) };
        let render = |hooks: &[Hook], in_transaction: bool| -> Result<_> {
            let hooks = hooks.iter().filter(|hook| hook.in_transaction == in_transaction);
            hooks.map(|hook| project.render(&hook.file, bindings.clone())).collect()
        };
        let (pre, post) = (&node.config.pre_hooks, &node.config.post_hooks);
        Ok(Self {
            before: render(pre, false)?,
            building: render(pre, true)?,
            publishing: render(post, true)?,
            after: render(post, false)?,
        })
    }

    /// A connection that has run one is not used again, since it may have changed any setting.
    pub fn is_empty(&self) -> bool {
        [&self.before, &self.building, &self.publishing, &self.after].iter().all(|hooks| hooks.is_empty())
    }

    pub async fn run(hooks: &[PlacedSql], client: &Client) -> Result<()> {
        for hook in hooks {
            client.batch_execute(&hook.text).await.map_err(|error| hook.blame(&error))?;
        }
        Ok(())
    }
}

impl Run<'_> {
    /// If they fail, no node starts after them.
    pub(super) async fn run_hooks(&self, name: &str, hooks: &[Hook]) -> Option<NodeResult> {
        if hooks.is_empty()
            || self.plan.request.action == Action::Rollback
            || self.interrupted.reason().is_some()
        {
            return None;
        }
        let (mut result, started, database) =
            (NodeResult::new(name, "hook"), Instant::now(), self.store.database.for_work());
        let work = async {
            let client = database.connection().await?.unpooled();
            let bindings =
                Bindings { schemas: self.plan.schemas().cloned().collect(), ..Bindings::default() };
            for hook in hooks {
                Hooks::run(&[self.project.render(&hook.file, bindings.clone())?], &client).await?;
            }
            Ok(())
        };
        let timeout = self.project.settings.timeout.map(|age| age.0);
        if let Err(fault) = supervise(&database, timeout, self.interrupted.called(), work).await {
            result.fail(Status::Error, fault);
            self.abandoned.call(format!("`{name}` failed"));
        }
        result.seconds = started.elapsed().as_secs_f64();
        announce(&result);
        Some(result)
    }
}
