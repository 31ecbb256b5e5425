//! One try at a node: write, audit, publish.

use tokio_postgres::Client;

use super::hooks::Hooks;
use super::{Action, NodeResult, Run, Status};
use crate::diagnostic::Result;
use crate::project::{Kind, Materialization, Node, NodeId};
use crate::report;
use crate::store::{Contents, Store, Terms};

impl Run<'_> {
    pub(super) async fn attempt(&self, id: NodeId, store: &Store, result: &mut NodeResult) -> Result<()> {
        let (node, request) = (&self.project.dag[id], &self.plan.request);
        if let Kind::Report(report) = &node.kind {
            let rendered = report::render(self.project, store, report, report::Options::default()).await?;
            result.rows = Some(rendered.rows as u64);
            result.path = Some(rendered.path.display().to_string());
            result.warnings.extend(rendered.warnings);
            return Ok(());
        }
        if request.action == Action::Test || !node.is_published() {
            return self.audit_in_place(node, store, result).await;
        }

        if self.keep_unchanged_seed(node, store, result).await? {
            return Ok(());
        }
        let mut client = store.database.connection().await?;
        let is_incremental = self.is_incremental(node, &client).await?;
        let hooks = Hooks::of(node, is_incremental, self.project)?;
        if !hooks.is_empty() {
            client = client.unpooled();
        }
        let terms = Terms {
            adopt: request.adopt,
            is_rollback: request.action == Action::Rollback,
            is_selected: &|name| {
                self.project.dag.find(name).is_ok_and(|id| self.plan.selection.contains(&id))
            },
            post_hooks: &hooks.publishing,
        };
        Hooks::run(&hooks.before, &client).await?;
        let published = if is_incremental {
            // The table is changed in place, so nothing is committed until the gates have passed.
            let transaction = client.transaction().await?;
            Hooks::run(&hooks.building, transaction.client()).await?;
            let mut candidate = self.build_model(id, true, transaction.client(), store, result).await?;
            result.rows = candidate.rows.take();
            result
                .warnings
                .extend(store.merge(&transaction, node, &candidate.relation, candidate.version).await?);
            candidate.relation = node.relation.clone();
            self.audit(node, &mut candidate, transaction.client(), store, result).await?;
            if result.status != Status::Success {
                return Ok(());
            }
            self.keep_lock().await?;
            store.conclude(transaction, node, &candidate, terms).await?
        } else {
            let mut candidate = if let Kind::Model(..) | Kind::Kpis(_) | Kind::KpiColumns(_) = node.kind {
                let transaction = client.transaction().await?;
                // Publishing waits for the disk, and a candidate that is lost before then is of no account.
                transaction.batch_execute("set local synchronous_commit = off").await?;
                Hooks::run(&hooks.building, transaction.client()).await?;
                let candidate = self.build_model(id, false, transaction.client(), store, result).await?;
                transaction.commit().await?;
                if matches!(candidate.contents, Contents::Table) {
                    store.show_to_older_readers(&client, &candidate).await?;
                }
                candidate
            } else {
                Hooks::run(&hooks.building, &client).await?;
                match &node.kind {
                    Kind::Stage(_) if terms.is_rollback => self.previous_build(node, store).await?,
                    Kind::Stage(stage) => self.build_stage(id, stage, store, result).await?,
                    Kind::Slice(slice) => self.build_slice(id, slice, store).await?,
                    _ => self.load_seed(node, store, result).await?,
                }
            };
            if matches!(candidate.contents, Contents::Table) {
                store.index_and_analyze(&client, node, &candidate).await?;
            }
            // What is rolled back to has passed its gates before.
            if !terms.is_rollback {
                self.audit(node, &mut candidate, &client, store, result).await?;
            }
            result.rows = candidate.rows;
            if result.status != Status::Success {
                if let Some(build) = candidate.build() {
                    store.record_build(&client, build).await?;
                }
                result.reject(&candidate);
                return Ok(());
            }
            self.keep_lock().await?;
            store.publish(node, candidate, terms).await?
        };
        result.published = true;
        self.state.borrow_mut().published.insert(node.name.clone(), published);
        Hooks::run(&hooks.after, &client)
            .await
            .map_err(|fault| fault.note(format!("`{}` itself is published", node.name)))
    }

    pub(super) fn starts_afresh(&self, node: &Node) -> bool {
        node.config.full_refresh.unwrap_or(self.plan.request.full_refresh)
    }

    /// Whether the node is an incremental model with a table to add to.
    async fn is_incremental(&self, node: &Node, client: &Client) -> Result<bool> {
        if self.starts_afresh(node) || !matches!(node.kind, Kind::Model(Materialization::Incremental, _)) {
            return Ok(false);
        }
        let sql = "select from pg_class where oid = to_regclass($1) and relkind in ('r', 'p')";
        Ok(client.query_opt(sql, &[&node.relation.to_string()]).await?.is_some())
    }
}
