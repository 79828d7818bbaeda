//! Where a user's labs are found: a folder for each, which its holder keeps locked for as long as it lives.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use nix::unistd::geteuid;

use super::{Lab, enter};
use crate::testbed::error::{Context, Error, ErrorKind, Result};
use crate::testbed::identity::{self, is_plain};
use crate::testbed::plan::Plan;

const HOSTS_PREFIX: &str = "hosts-";

/// Only one process at a time has this.
pub struct Registry {
    path: PathBuf,
    _lock: File,
}

impl Registry {
    pub fn open() -> Result<Self> {
        let path = std::env::temp_dir().join(format!("rackem-labs-{}", geteuid()));
        let open = || -> io::Result<File> {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            let found = fs::symlink_metadata(&path)?;
            if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o077 != 0 {
                return Err(io::Error::other("it is not a folder that only you can use"));
            }
            let lock = File::open(&path)?;
            lock.lock().map(|()| lock)
        };
        let remedy = |error: Error| error.with_help("set TMPDIR to a folder of your own");
        Ok(Self { _lock: open().to(format_args!("keep labs in {}", path.display())).map_err(remedy)?, path })
    }

    /// Makes a new lab's folder. The lab counts as alive while the returned file is open in any process.
    pub fn claim(&self, name: &str) -> Result<(Folder, File)> {
        if !is_plain(name) || name.starts_with(['.', '-']) {
            return Err(Error::new(ErrorKind::Input, format!("a lab cannot be called `{}`", name.escape_debug()))
                .with_help("use up to 64 letters, digits, `_`, `-` and `.`, starting with a letter or a digit"));
        }
        if self.sweep()?.0.iter().any(|alive| alive.name == name) {
            return Err(Error::new(ErrorKind::Input, format!("the lab `{name}` is already up"))
                .with_help(format!("choose another with --name, or run `rackem lab down {name}`")));
        }
        let path = self.path.join(name);
        let make = || -> io::Result<_> {
            fs::create_dir(&path)?;
            let lock = File::open(&path)?;
            lock.lock()?;
            Ok((Folder::open(path.clone())?, lock))
        };
        make().to(format_args!("make {}", path.display()))
    }

    /// Returns the labs that are alive, in order, and the names of the others, which are cleared away.
    pub fn sweep(&self) -> Result<(Vec<Lab>, Vec<String>)> {
        let list = || -> io::Result<Vec<_>> { fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name())).collect() };
        let mut names = list().to(format_args!("read {}", self.path.display()))?;
        names.sort();
        let (mut alive, mut cleared) = (Vec::new(), Vec::new());
        for name in names.into_iter().filter(|name| self.path.join(name).is_dir()) {
            let folder = Folder::open(self.path.join(&name)).to("open a lab's folder")?;
            let name = name.to_string_lossy().into_owned();
            if self.clear_if_dead(&folder)? {
                cleared.push(name)
            } else {
                alive.push(Lab { name, folder, lifeline: None })
            }
        }
        Ok((alive, cleared))
    }

    /// If the holder is gone, ends the programs that still run in the lab and removes its folder.
    pub fn clear_if_dead(&self, folder: &Folder) -> Result<bool> {
        if !folder.is_released()? {
            return Ok(false);
        }
        let clear = || -> io::Result<bool> {
            if folder.file.metadata()?.nlink() > 0 {
                folder.hosts().iter().try_for_each(|hosts| enter::end_programs(hosts))?;
                fs::remove_dir_all(&folder.path)?;
            }
            Ok(true)
        };
        clear().to(format_args!("clear {}", folder.path.display()))
    }
}

pub struct Folder {
    path: PathBuf,
    file: File,
}

impl Folder {
    fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: File::open(&path)?, path })
    }

    pub fn socket(&self) -> PathBuf {
        socket_in(self.file.as_raw_fd())
    }

    /// Whether the holder is gone.
    pub fn is_released(&self) -> Result<bool> {
        match self.file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => Ok(false),
            locked => locked.map(|()| true).to("look for a lab's process"),
        }
    }

    /// Blocks until the holder is gone.
    pub fn await_release(&self) -> Result<()> {
        self.file.lock_shared().to("wait for a lab's process to end")
    }

    /// Writes the lab's /etc/hosts, under a name that no other lab has had.
    pub fn write_hosts(&self, plan: &Plan) -> Result<PathBuf> {
        let path = self.path.join(format!("{HOSTS_PREFIX}{:032x}", rand::random::<u128>()));
        let written = fs::write(&path, identity::hosts_file(&plan.names[..plan.namespace_count()]));
        written.and_then(|()| std::path::absolute(&path)).to(format_args!("write {}", path.display()))
    }

    pub fn hosts(&self) -> Option<PathBuf> {
        let mut entries = fs::read_dir(&self.path).ok()?.flatten();
        entries.find(|entry| entry.file_name().to_string_lossy().starts_with(HOSTS_PREFIX)).map(|entry| entry.path())
    }
}

/// A socket's path may have only about a hundred bytes, so it goes by way of the open folder.
pub fn socket_in(folder: RawFd) -> PathBuf {
    format!("/proc/self/fd/{folder}/socket").into()
}
