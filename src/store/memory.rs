//! The memory that building a cube may take, and where bytes wait when there is not enough.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use bytesize::ByteSize;

use crate::diagnostic::{Context, Diagnostic, Result, problem};
use crate::project::Project;

/// One cube's share of `--memory`. Half is for working, and an eighth for each of the facts as they were read,
/// the blocks that may have to be written, the combinations of members and their grouping.
#[derive(Clone)]
pub struct Memory {
    pub limit: ByteSize,
    /// How many cubes may be built at once.
    pub shares: u64,
    /// For temporary files. The system's own may be in memory.
    pub folder: PathBuf,
}

impl Memory {
    pub fn of(project: &Project) -> Self {
        Self { limit: project.settings.memory, shares: 1, folder: project.target("") }
    }

    pub fn eighth(&self) -> u64 {
        self.limit.0 / self.shares / 8
    }

    pub fn for_working(&self) -> u64 {
        4 * self.eighth()
    }

    /// For something that does not fit the memory for working. `bytes` is what it takes, if that is known.
    pub fn too_little(&self, what: &str, bytes: Option<u64>) -> Diagnostic {
        let needed = bytes.map(|bytes| {
            format!("pass `--memory {}MB` or more", (2 * bytes * self.shares).div_ceil(1_000_000) + 1)
        });
        problem!("{} of memory is too little for {what}", self.limit.display().si()).help(format!(
            "{}, or leave a dimension out of the cube",
            needed.as_deref().unwrap_or("raise `--memory`")
        ))
    }

    pub fn spool(&self) -> Spool {
        let (kept, spilled, file) = Default::default();
        Spool { room: self.eighth(), folder: self.folder.clone(), kept, spilled, file }
    }
}

/// Keeps bytes in memory while there is room, and then in a file that has no name.
pub struct Spool {
    room: u64,
    folder: PathBuf,
    kept: AtomicU64,
    spilled: AtomicU64,
    file: OnceLock<Result<File>>,
}

pub enum Piece {
    Kept(Bytes),
    Spilled { offset: u64, length: usize },
}

impl Spool {
    pub fn put(&self, bytes: &[u8]) -> Result<Piece> {
        let length = bytes.len();
        if self.kept.fetch_add(length as u64, Ordering::Relaxed) + length as u64 <= self.room {
            return Ok(Piece::Kept(Bytes::copy_from_slice(bytes)));
        }
        let offset = self.spilled.fetch_add(length as u64, Ordering::Relaxed);
        self.file()?.write_all_at(bytes, offset).context(self.trouble())?;
        Ok(Piece::Spilled { offset, length })
    }

    pub fn get(&self, piece: &Piece) -> Result<Bytes> {
        match *piece {
            Piece::Kept(ref bytes) => Ok(bytes.clone()),
            Piece::Spilled { offset, length } => {
                let mut bytes = vec![0; length];
                self.file()?.read_exact_at(&mut bytes, offset).context(self.trouble())?;
                Ok(bytes.into())
            }
        }
    }

    fn file(&self) -> Result<&File> {
        let create =
            || std::fs::create_dir_all(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
        self.file.get_or_init(|| create().context(self.trouble())).as_ref().map_err(Clone::clone)
    }

    fn trouble(&self) -> String {
        format!("cannot keep what does not fit `--memory` in {}", self.folder.display())
    }
}
