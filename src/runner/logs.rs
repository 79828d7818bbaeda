//! The folder for programs' output.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::model::{Error, Result};
use crate::results::folder::Folder;

const NAME: &str = "logs";

pub enum Logs {
    AmongResults(PathBuf),
    /// Removed unless they are kept.
    Temporary(TempDir),
}

impl Logs {
    pub fn create(results: Option<&Folder>) -> Result<Self> {
        let Some(place) = results.map(|results| results.place(NAME)) else {
            let made = TempDir::with_prefix("rackem-logs-");
            return made.map(Self::Temporary).map_err(|cause| Error::unwritable(&std::env::temp_dir(), cause));
        };
        let made = std::fs::create_dir(&place).and_then(|()| std::path::absolute(&place));
        made.map(Self::AmongResults).map_err(|cause| Error::unwritable(&place, cause))
    }

    /// Where to write for now.
    pub fn path(&self) -> &Path {
        match self {
            Self::AmongResults(path) => path,
            Self::Temporary(folder) => folder.path(),
        }
    }

    /// Where they are, now that any results have been moved to `out`.
    pub fn keep(self, out: Option<&Path>) -> PathBuf {
        match self {
            Self::AmongResults(path) => out.map_or(path, |out| out.join(NAME)),
            Self::Temporary(folder) => folder.keep(),
        }
    }
}
