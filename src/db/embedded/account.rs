//! The system account that PostgreSQL's programs run as: they refuse to run as root.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::{env, io};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::unistd::{User, getegid, geteuid, setsid};
use walkdir::WalkDir;

use crate::diagnostic::{Context, Result, problem};

/// All else is withheld: `PG*` variables would override our choices, and others may hold secrets.
const INHERITED: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

pub struct Account {
    uid: u32,
    gid: u32,
}

pub fn is_root() -> bool {
    geteuid().is_root()
}

impl Account {
    /// The account for a data directory, which need not exist yet.
    pub fn for_data(data: &Path) -> Result<Self> {
        let owner = fs::metadata(data).ok().map(|data| Self { uid: data.uid(), gid: data.gid() });
        let me = Self { uid: geteuid().as_raw(), gid: getegid().as_raw() };
        match owner {
            Some(owner) if !is_root() && owner.uid != me.uid => {
                Err(problem!("{} belongs to another user", data.display())
                    .help("run cube as the user who created it, or take it over with `chown -R`"))
            }
            _ if !is_root() => Ok(me),
            Some(owner) if owner.uid != me.uid => Ok(owner),
            // A copy that root made of a project belongs to root. Only a cluster is ours to hand over.
            Some(_) if data.join("PG_VERSION").is_file() => {
                Self::unprivileged().and_then(|account| account.give(data).map(|()| account))
            }
            _ => Self::unprivileged(),
        }
    }

    fn unprivileged() -> Result<Self> {
        let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
        user.map(|user| Self { uid: user.uid.as_raw(), gid: user.gid.as_raw() }).ok_or_else(|| {
            problem!("PostgreSQL cannot run as root, and there is no `postgres` or `nobody` account")
                .help("create one with `useradd --system postgres`")
        })
    }

    pub fn uid(&self) -> u32 {
        self.uid
    }

    /// Makes the account the owner of a directory that `cube` created, and of all in it.
    pub fn give(&self, dir: &Path) -> Result<()> {
        if !is_root() {
            return Ok(());
        }
        // The directory itself goes last: its owner is the sign that the rest has been done.
        WalkDir::new(dir)
            .contents_first(true)
            .into_iter()
            .try_for_each(|entry| -> io::Result<()> { lchown(entry?.path(), Some(self.uid), Some(self.gid)) })
            .context(format_args!("cannot hand {} to the database's account", dir.display()))
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir("/").stdin(Stdio::null()).env_clear().envs([("LC_ALL", "C"), ("TZ", "UTC")]);
        command.envs(INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        if is_root() {
            command.uid(self.uid).gid(self.gid);
        }
        command
    }

    /// A command that works on a data directory, out of reach of the terminal's signals.
    ///
    /// Where it can, it names the directory by an inherited descriptor, so that the account need
    /// not be allowed through the folders above, and their path may be of any length.
    pub fn command_on(&self, program: &Path, data: &Path) -> Result<Command> {
        let cannot_open = || format!("cannot open {}", data.display());
        let handle = File::open(data).context(cannot_open())?;
        let mut name = Path::new("/proc/self/fd").join(handle.as_raw_fd().to_string());
        if !name.exists() {
            name = path::absolute(data).context(cannot_open())?;
        }
        let mut command = self.command(program);
        command.arg("-D").arg(name);
        let open = open_descriptors();
        // SAFETY: between fork and exec this only makes system calls, and neither allocates nor locks.
        // Setting the flag of a descriptor that has been closed since fails harmlessly.
        unsafe {
            command.pre_exec(move || {
                setsid()?;
                // A lock or pipe of whoever ran `cube` must not stay open for the life of the server.
                for &descriptor in &open {
                    libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                }
                fcntl(&handle, FcntlArg::F_SETFD(FdFlag::empty()))?;
                Ok(())
            });
        }
        Ok(command)
    }
}

/// This process's descriptors, other than the three standard streams.
fn open_descriptors() -> Vec<RawFd> {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|number| *number > 2)
        .collect()
}
