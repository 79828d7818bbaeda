//! One file that appears whole or not at all, and takes the place only of an earlier one of its kind.

use std::fs;
use std::path::{Path, PathBuf};

use super::staging::Staging;
use crate::model::text::Document;
use crate::model::{Error, Result};

pub struct Output {
    path: PathBuf,
    staging: Staging,
}

impl Output {
    /// `is_earlier` tells from its text whether a file at `path` is a `kind`, and so may be replaced.
    pub fn new(path: &Path, kind: &str, is_earlier: impl Fn(&str) -> bool) -> Result<Self> {
        if path.exists() && !Document::read(path).is_ok_and(|file| file.text().is_empty() || is_earlier(file.text())) {
            return Err(Error::input(format!("{} exists already, and is not an earlier {kind}", path.display()))
                .with_help("choose another file name"));
        }
        // A link stays a link; the file behind it is replaced.
        let target = path.canonicalize().or_else(|_| std::path::absolute(path));
        let target = target.map_err(|cause| Error::unwritable(path, cause))?;
        let staging = Staging::new(target.parent().unwrap_or(&target));
        Ok(Self { staging: staging.map_err(|cause| Error::unwritable(path, cause))?, path: target })
    }

    pub fn commit(self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let staged = self.staging.path().join("file");
        write(&staged)?;
        fs::rename(staged, &self.path).map_err(|cause| Error::unwritable(&self.path, cause))
    }
}
