//! Where an export goes.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::diagnostic::{Context, Result};

/// Dropping it leaves the file as it was.
pub struct Output {
    file: File,
    /// With the file that it will replace.
    draft: Option<(TempPath, PathBuf)>,
    /// How a fault's message starts.
    pub failure: String,
    is_abandoned: bool,
}

impl Output {
    /// Stdout, if there is no path.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let failure = format!("cannot write {}", path.unwrap_or(Path::new("to stdout")).display());
        let opened = match path {
            None => io::stdout().as_fd().try_clone_to_owned().map(|stdout| (stdout.into(), None)),
            // A pipe or a device is written to, never replaced.
            Some(path) if path.exists() && !path.is_file() => File::create(path).map(|file| (file, None)),
            Some(path) => draft(path).map(|(file, draft, target)| (file, Some((draft, target)))),
        };
        let (file, draft) = opened.context(&failure)?;
        Ok(Self { file, draft, failure, is_abandoned: false })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn is_draft(&self) -> bool {
        self.draft.is_some()
    }

    /// A reader that has had enough, such as `head`, is no fault.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned
    }

    pub fn finish(self) -> Result<()> {
        let Some((draft, target)) = self.draft else { return Ok(()) };
        self.file.sync_all().and_then(|()| Ok(draft.persist(target)?)).context(self.failure)
    }
}

/// A link stays a link, and a file that is replaced keeps its permissions.
fn draft(path: &Path) -> io::Result<(File, TempPath, PathBuf)> {
    let target = if path.exists() { fs::canonicalize(path) } else { std::path::absolute(path) }?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".cube-export-").permissions(Permissions::from_mode(0o666));
    let (file, draft) = builder.tempfile_in(target.with_file_name(""))?.into_parts();
    if let Ok(old) = fs::metadata(&target) {
        file.set_permissions(old.permissions())?;
    }
    Ok((file, draft, target))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect_err(|error| self.is_abandoned |= error.kind() == ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
