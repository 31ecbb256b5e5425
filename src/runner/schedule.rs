//! Starts each node once all that it waits for has succeeded, a few at a time.

use std::collections::{BTreeSet, HashMap};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::progress::Progress;
use super::{Action, NodeResult, Run, Status};
use crate::project::NodeId;

impl Run<'_> {
    /// The results are in the order of the DAG.
    pub(super) async fn schedule(&self) -> Vec<NodeResult> {
        let dag = &self.project.dag;
        let order: Vec<NodeId> = dag.iter().map(|(id, _)| id).collect();
        let inputs = |id: NodeId| dag[id].parents.iter().chain(&dag[id].gate_inputs);
        let mut waiting: Vec<usize> = order.iter().map(|&id| inputs(id).count()).collect();
        let mut followers: HashMap<NodeId, Vec<usize>> = HashMap::new();
        for (position, &id) in order.iter().enumerate() {
            inputs(id).for_each(|&input| followers.entry(input).or_default().push(position));
        }
        // Nodes with nothing to do still pass on the order, and failures, between those around them.
        let has_work = |id: &NodeId| self.plan.selection.contains(id);
        let request = &self.plan.request;

        let progress = Progress::new(order.iter().filter(|id| has_work(id)).count());
        let mut ready: BTreeSet<usize> =
            (0..order.len()).filter(|&position| waiting[position] == 0).collect();
        let (mut running, mut results) = (FuturesUnordered::new(), HashMap::new());
        // For each node that did not succeed, the one that is to blame.
        let mut blame: HashMap<NodeId, NodeId> = HashMap::new();
        loop {
            let next = if running.len() < self.project.settings.threads { ready.pop_first() } else { None };
            let (id, result) = if let Some(id) = next.map(|position| order[position]) {
                let culprit = inputs(id).find_map(|input| blame.get(input)).copied();
                let obstacle = culprit
                    .map(|culprit| format!("`{}` failed", dag[culprit].name))
                    .or_else(|| self.halt_reason());
                if has_work(&id) && obstacle.is_none() {
                    let shown = progress.start(&dag[id]);
                    running.push(async move { (id, self.run_node(id).await, shown) });
                    continue;
                }
                blame.extend(culprit.map(|culprit| (id, culprit)));
                (id, obstacle.filter(|_| has_work(&id)).map(|reason| NodeResult::skipped(dag, id, reason)))
            } else if let Some((id, result, _)) = running.next().await {
                // A test publishes nothing, so what follows it is worth testing all the same.
                if result.status != Status::Success && request.action != Action::Test {
                    blame.insert(id, id);
                    if request.fail_fast {
                        self.abandoned.call(format!("`{}` failed, and --fail-fast is set", result.name));
                    }
                }
                (id, Some(result))
            } else {
                return order.iter().filter_map(|id| results.remove(id)).collect();
            };
            results.extend(result.inspect(|result| progress.finish(result)).map(|result| (id, result)));
            for &position in followers.get(&id).into_iter().flatten() {
                waiting[position] -= 1;
                if waiting[position] == 0 {
                    ready.insert(position);
                }
            }
        }
    }
}
