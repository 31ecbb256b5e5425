//! `cube report`.

use clap::Args;
use jiff::civil::Date;

use super::{Global, print};
use crate::diagnostic::{Mistakes, problem};
use crate::project::report::Report;
use crate::project::{Kind, Project};
use crate::report::{self, Format, Options, catalog};
use crate::runner::Stop;
use crate::tabular::grid;

/// How many saved pages `--list` shows.
const LISTED: u32 = 100;

#[derive(Args)]
pub struct Render {
    /// The report's file under reports/, without its ending [default: every report]
    name: Option<String>,
    /// The day to report on, or one in the period [default: the last complete day, or the last period]
    #[arg(long, value_name = "DATE")]
    as_of: Option<Date>,
    /// Report on the numbers that `cube pin` has kept under this name
    #[arg(long, value_name = "PIN", conflicts_with_all = ["force", "list", "saved"])]
    at: Option<String>,
    /// What to write to target/reports/
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Render even a table that is stale, or behind a failed build, under a warning
    #[arg(long)]
    force: bool,
    /// List the latest pages in the catalog, and render nothing
    #[arg(long, conflicts_with_all = ["as_of", "format", "force"])]
    list: bool,
    /// Print a page from the catalog, and render nothing
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "as_of", "format", "force", "list"])]
    saved: Option<i64>,
}

impl Render {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        if self.list || self.saved.is_some() {
            return self.read_catalog(global).await;
        }
        let project = global.project()?;
        let reports = self.chosen(&project)?;
        reports.iter().try_for_each(|report| report.check_addresses())?;
        let session = global.open(&project.settings).await?;
        let options =
            Options { as_of: self.as_of, at: self.at.as_deref(), format: self.format, force: self.force };
        let mut outcome = Ok(());
        for report in reports {
            match report::render(&project, &session.store, report, options).await {
                Ok(rendered) => {
                    rendered.warnings.iter().for_each(|warning| tracing::warn!("{}: {warning}", report.name));
                    print(rendered.path.display());
                }
                Err(fault) => {
                    fault.log();
                    outcome = Err(Stop::Failed);
                }
            }
        }
        outcome
    }

    fn chosen<'a>(&self, project: &'a Project) -> Result<Vec<&'a Report>, Mistakes> {
        let reports = project.dag.iter().filter_map(|(_, node)| match &node.kind {
            Kind::Report(report) => Some(&**report),
            _ => None,
        });
        let reports: Vec<_> = reports.collect();
        if reports.is_empty() {
            return Err(problem!("this project has no reports").help("add one as reports/<name>.yml").into());
        }
        let Some(name) = &self.name else { return Ok(reports) };
        let unknown = || {
            problem!("no report is named `{name}`").suggest(name, reports.iter().map(|report| &report.name))
        };
        Ok(vec![*reports.iter().find(|report| report.name == *name).ok_or_else(unknown)?])
    }

    async fn read_catalog(&self, global: &Global) -> Result<(), Stop> {
        let session = global.open(&global.settings()?).await?;
        if let Some(id) = self.saved {
            let unknown =
                || problem!("the catalog has no page {id}").help("`cube report --list` shows what it has");
            print(catalog::load(&session.store, id).await?.ok_or_else(unknown)?.trim_end());
            return Ok(());
        }
        let entries = catalog::list(&session.store, self.name.as_deref(), LISTED).await?;
        if let Some(name) = self.name.as_ref().filter(|_| entries.is_empty()) {
            let saved = catalog::list(&session.store, None, 1).await?;
            return Err(problem!("the catalog has no page of `{name}`")
                .help("`cube report --list` shows what it has")
                .suggest(name, saved.iter().map(|entry| &entry.name))
                .into());
        }
        let rows = entries.into_iter().map(|entry| {
            let (as_of, rendered_at) = (entry.as_of.to_string(), format!("{:.0}", entry.rendered_at));
            [entry.id.to_string(), entry.folder, entry.name, entry.title, as_of, rendered_at]
                .map(Some)
                .to_vec()
        });
        print(grid(&["id", "folder", "name", "title", "as of", "rendered"], &rows.collect::<Vec<_>>()));
        Ok(())
    }
}
