//! The command that tells someone that a run has failed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use serde_json::json;
use tokio::process::Command;

use super::Global;
use crate::diagnostic::{Context, Result, problem};
use crate::project::Settings;
use crate::runner::{RESULTS_FILE, Stop};

const LIMIT: Duration = Duration::from_secs(120);

/// Runs the command that was `given`, or else the project's, if `work` fails.
pub async fn watch(
    given: Option<String>,
    global: &Global,
    work: impl Future<Output = Result<(), Stop>>,
) -> Result<(), Stop> {
    // Settings that cannot be read fail the work, which is worth telling too.
    let settings = global.settings().ok();
    let command = given.or_else(|| settings.as_ref()?.on_failure.clone());
    let outcome = work.await;
    if let Some((command, stop)) = command.zip(outcome.as_ref().err()) {
        let folder = settings.as_ref().map(|settings| &settings.root).or(global.project_dir.as_ref());
        let folder = folder.filter(|folder| folder.is_dir()).map_or(Path::new("."), PathBuf::as_path);
        run(&command, stop, settings.as_ref(), folder).await.unwrap_or_else(|fault| fault.log());
    }
    outcome
}

/// The results are passed as a file, so that nothing in them is ever read by the shell.
async fn run(command: &str, stop: &Stop, settings: Option<&Settings>, folder: &Path) -> Result<()> {
    // A run that never started has no results, and must not touch those of the run that holds the lock.
    let error = match stop {
        Stop::Failed => None,
        Stop::Fault(fault) | Stop::Locked(fault) => Some(fault.to_string()),
        Stop::Mistakes(mistakes) => Some(mistakes.iter().join("\n")),
    };
    let write = |error| {
        let (project, schema) = settings.map(|settings| (&settings.name, &settings.schema)).unzip();
        let results =
            json!({ "project": project, "schema": schema, "success": false, "error": error, "results": [] });
        let mut file = tempfile::NamedTempFile::with_suffix(".json")?;
        writeln!(file, "{results:#}").map(|()| file)
    };
    let unstarted = error.map(write).transpose().context("cannot write the results for `on_failure`")?;
    let results = unstarted
        .as_ref()
        .map_or_else(|| folder.join("target").join(RESULTS_FILE), |file| file.path().to_owned());

    let mut shell = Command::new("sh");
    shell
        .args(["-c", command, "on_failure"])
        .arg(&results)
        .env("CUBE_RUN_RESULTS", &results)
        .current_dir(folder);
    shell.stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true);
    let ended = tokio::time::timeout(LIMIT, shell.status()).await;
    let status = ended
        .map_err(|_| problem!("`on_failure` was stopped after {} s", LIMIT.as_secs()))?
        .context("cannot start `on_failure`")?;
    if status.success() { Ok(()) } else { Err(problem!("`on_failure` ended with {status}")) }
}
