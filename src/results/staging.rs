//! A place for files that are not yet whole. What a killed run left in one is cleared by the next that comes there.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use tempfile::TempDir;

pub const PREFIX: &str = ".rackem-partial-";
/// Its owner keeps this file locked, and the system unlocks it however the owner ends.
const LOCK: &str = ".rackem-partial-lock";

pub struct Staging {
    /// First, so that it is gone before it is unlocked.
    folder: TempDir,
    _lock: File,
}

impl Staging {
    /// In `parent`, which is made if need be.
    pub fn new(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        clear_abandoned(parent);
        loop {
            let folder = TempDir::with_prefix_in(PREFIX, parent)?;
            // Another run may take it for abandoned before it is locked.
            let lock = match open_lock(folder.path()) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                lock => lock?,
            };
            // Where nothing can be locked, nothing is cleared either.
            if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && folder.path().join(LOCK).exists() {
                return Ok(Self { folder, _lock: lock });
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn open_lock(folder: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(folder.join(LOCK))
}

/// What cannot be cleared, such as another user's, is no reason to fail.
fn clear_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = open_lock(&entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_nobody_holds_is_cleared() {
        let root = tempfile::tempdir().unwrap();
        let (living, abandoned) = (Staging::new(root.path()).unwrap(), root.path().join(format!("{PREFIX}left")));
        fs::create_dir_all(abandoned.join("plots")).unwrap();
        fs::create_dir(root.path().join("mine")).unwrap();
        let _later = Staging::new(root.path()).unwrap();
        assert!(living.path().exists() && root.path().join("mine").exists() && !abandoned.exists());
    }
}
