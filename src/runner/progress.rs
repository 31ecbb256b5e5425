//! Progress on stderr: a line for each finished node and, on a terminal, bars for the rest.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;

use super::{NodeResult, Status};
use crate::diagnostic::wording::count;
use crate::project::Node;

/// Whoever writes to stderr suspends these first. They are hidden when it is not a terminal.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub struct Progress {
    overall: ProgressBar,
}

fn bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> ");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}

impl Progress {
    pub fn new(nodes: usize) -> Self {
        Self { overall: BARS.add(bar(nodes as u64, "[{bar:30}] {pos} of {len}, {elapsed}")) }
    }

    /// The node is shown as running until the result is dropped.
    pub fn start(&self, node: &Node) -> Option<ProgressBar> {
        if !std::io::stderr().is_terminal() {
            tracing::info!(
                node = node.name,
                status = "start",
                "{:<7} {:<6} {}",
                "start",
                node.label(),
                node.name
            );
            return None;
        }
        let spinner =
            BARS.insert_before(&self.overall, bar(0, "{spinner:.cyan}       {msg}  {elapsed:.dim}"));
        spinner.set_message(format!("{:<6} {}", node.label(), node.name));
        spinner.enable_steady_tick(Duration::from_millis(100));
        Some(spinner)
    }

    pub fn finish(&self, result: &NodeResult) {
        self.overall.inc(1);
        announce(result);
    }
}

pub(super) fn announce(result: &NodeResult) {
    let NodeResult { name, kind, seconds, rows, gates, .. } = result;
    let passed = gates.iter().filter(|gate| gate.passed).count();
    let details = [
        rows.map(|rows| count(rows, "row")),
        result.unchanged.then(|| "unchanged".to_owned()),
        result.written.as_ref().filter(|_| result.published).map(ToString::to_string),
        result.engine.as_ref().map(|engine| format!("{engine} engine")),
        (!gates.is_empty()).then(|| format!("{passed} of {} passed", count(gates.len(), "gate"))),
        Some(format!("{seconds:.2} s")),
    ];
    let details = details.into_iter().flatten().join(", ");
    let (status, details) = match result.status {
        Status::Success => ("ok", details),
        Status::Error => ("error", details),
        Status::Fail => ("fail", details),
        Status::Skipped => ("skipped", result.message.clone().unwrap_or_default()),
    };
    tracing::info!(node = name, status, seconds, rows, "{status:<7} {kind:<6} {name}: {details}");
    result.warnings.iter().for_each(|warning| tracing::warn!(node = name, "{name}: {warning}"));
    result.faults.iter().for_each(crate::diagnostic::Diagnostic::log);
}
