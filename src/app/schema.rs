//! `cube schema`.

use std::fs;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::print;
use crate::diagnostic::Context;
use crate::project::FileKind;
use crate::runner::Stop;

#[derive(Args)]
pub struct Schema {
    /// The files that it describes [default: project, or all with --output]
    kind: Option<FileKind>,
    /// Write each as DIR/<kind>.json, and print the paths
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Schema {
    pub fn execute(self) -> Result<(), Stop> {
        let text = |kind: FileKind| format!("{:#}", kind.schema().as_value());
        let Some(folder) = self.output else {
            print(text(self.kind.unwrap_or(FileKind::Project)));
            return Ok(());
        };
        for &kind in self.kind.as_ref().map_or(FileKind::value_variants(), std::slice::from_ref) {
            let path = folder.join(format!("{}.json", kind.name()));
            fs::create_dir_all(&folder)
                .and_then(|()| fs::write(&path, text(kind) + "\n"))
                .context(format_args!("cannot write {}", path.display()))?;
            print(path.display());
        }
        Ok(())
    }
}
