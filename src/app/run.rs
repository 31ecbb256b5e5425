//! `cube run`.

use clap::Args;
use itertools::Itertools;
use jiff::civil::Date;

use super::{Global, Selectors, print};
use crate::diagnostic::wording::quoted;
use crate::engine::EngineChoice;
use crate::runner::{Options, Plan, RunResults, Status, Stop};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    selectors: Selectors,
    /// What evaluates cube stages
    #[arg(long, value_enum, default_value_t, env = "CUBE_ENGINE")]
    engine: EngineChoice,
    /// Rebuild everything that is selected from scratch
    #[arg(long)]
    full_refresh: bool,
    /// The last day of every cube [default: its last fact, up to today]
    #[arg(long, value_name = "DATE")]
    through: Option<Date>,
}

impl Run {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        let project = global.project()?;
        let options = Options { engine: self.engine, through: self.through };
        let plan = Plan::new(&project, self.selectors.of(&project)?, options)?;
        let session = global.open(&project.settings).await?;
        session.announce(&project.settings);
        let results = plan.run(&session.store).await?;
        summarize(&results);
        if results.success { Ok(()) } else { Err(Stop::Failed) }
    }
}

fn summarize(run: &RunResults) {
    let named = |statuses: &[Status]| {
        run.results.iter().filter(|node| statuses.contains(&node.status)).map(|node| &node.name).collect_vec()
    };
    let (built, failed, skipped) =
        (named(&[Status::Success]), named(&[Status::Error, Status::Fail]), named(&[Status::Skipped]));
    let warnings: usize = run.results.iter().map(|node| node.warnings.len()).sum();
    let counts = [
        (failed.len(), "failed"),
        (skipped.len(), "skipped"),
        (warnings, if warnings == 1 { "warning" } else { "warnings" }),
    ];
    let counts: String = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    print(format_args!("{} built{counts} in {:.1} s", built.len(), run.seconds));
    if !run.success {
        for (heading, names) in
            [("Published", built), ("Failed, and as they were", failed), ("Skipped", skipped)]
        {
            if !names.is_empty() {
                print(format_args!("{heading}: {}", quoted(names)));
            }
        }
    }
    if !run.stale.is_empty() {
        print(format_args!("Stale, being older than what they are built from: {}", quoted(&run.stale)));
    }
    for path in run.results.iter().filter_map(|node| node.path.as_ref()) {
        print(format_args!("Report: {path}"));
    }
}
