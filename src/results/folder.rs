//! A folder of results whose files appear whole or not at all, and which never takes the place of anything else.

use std::fs;
use std::path::{Path, PathBuf};

use super::staging::{self, Staging};
use crate::model::{Error, Result};

/// Lists what we wrote, so that a later run knows that it may replace exactly that.
const MANIFEST: &str = ".rackem-results";

/// Files are written aside, and moved in by [`Folder::commit`]. Dropped before that, it leaves things as they were.
pub struct Folder {
    path: PathBuf,
    staging: Option<Staging>,
    /// Folders that we made on the way to `path`, innermost first.
    created: Vec<PathBuf>,
    replaces_all: bool,
}

impl Folder {
    /// For a new result, which replaces an earlier one at `path`.
    pub fn create(path: &Path) -> Result<Self> {
        Self::create_beside(path, &[])
    }

    /// As [`Folder::create`], where the subfolders `spared` are ours too and stay as they are.
    pub fn create_beside(path: &Path, spared: &[&str]) -> Result<Self> {
        Self::check_replaceable(path, spared)?;
        Self::stage(path, true)
    }

    /// Refuses a `path` that holds anything but an earlier result and the subfolders `spared`.
    pub fn check_replaceable(path: &Path, spared: &[&str]) -> Result<()> {
        if path.exists() { refuse_foreign(path, spared) } else { Ok(()) }
    }

    /// For files that join the result at `path`.
    pub fn extend(path: &Path) -> Result<Self> {
        Self::stage(path, false)
    }

    fn stage(path: &Path, replaces_all: bool) -> Result<Self> {
        let missing = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists());
        let mut folder =
            Self { path: path.into(), staging: None, created: missing.map(Into::into).collect(), replaces_all };
        folder.staging = Some(Staging::new(path).map_err(|cause| Error::unwritable(path, cause))?);
        Ok(folder)
    }

    /// Where to write the file or folder `name` for now.
    pub fn place(&self, name: &str) -> PathBuf {
        self.staging.as_ref().map_or(self.path.as_path(), Staging::path).join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let place = self.place(name);
        let written = place.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&place, contents));
        written.map_err(|cause| Error::unwritable(&self.path.join(name), cause))
    }

    pub fn write_json(&self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        self.write(name, serde_json::to_string_pretty(value).map_err(Error::failed)? + "\n")
    }

    pub fn commit(mut self) -> Result<()> {
        let staged = self.place("");
        let (earlier, fresh) = (manifest(&self.path), files_below(&staged)?);
        if let Some(taken) = fresh.iter().find(|name| !earlier.contains(name) && self.path.join(name).exists()) {
            return Err(foreign(&self.path, taken));
        }
        let (stale, kept): (Vec<String>, Vec<String>) =
            earlier.into_iter().filter(|name| !fresh.contains(name)).partition(|_| self.replaces_all);
        let moved = (|| {
            // Listed first, so that a crash half-way leaves nothing that looks like the user's.
            fs::write(self.path.join(MANIFEST), [&stale[..], &kept, &fresh].concat().join("\n"))?;
            for name in &stale {
                remove(&self.path, name)?;
            }
            for name in &fresh {
                let target = self.path.join(name);
                target.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::rename(staged.join(name), target)?;
            }
            fs::write(self.path.join(MANIFEST), [kept, fresh].concat().join("\n"))
        })();
        self.created.clear();
        moved.map_err(|cause| Error::unwritable(&self.path, cause))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(self.staging.take());
        // Only empty folders go, so nothing can be lost.
        self.created.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

/// Only names that are really there count, so a damaged list cannot point outside the folder.
fn manifest(path: &Path) -> Vec<String> {
    let listed = fs::read_to_string(path.join(MANIFEST)).unwrap_or_default();
    let mut present = files_below(path).unwrap_or_default();
    present.retain(|name| listed.lines().any(|line| line == name));
    present
}

fn refuse_foreign(path: &Path, spared: &[&str]) -> Result<()> {
    if !path.is_dir() {
        return Err(Error::input(format!("{} is a file, not a folder for results", path.display())));
    }
    let listed = fs::read_to_string(path.join(MANIFEST)).unwrap_or_default();
    let is_ours = |name: &str| {
        listed.lines().any(|line| Path::new(line).starts_with(name))
            || spared.iter().any(|folder| Path::new(name).starts_with(folder))
    };
    // Looking at the top level first keeps `--out ~` from walking a whole home folder.
    let stranger = match entries(path)?.into_iter().find(|name| !is_ours(name)) {
        None => files_below(path)?.into_iter().find(|name| !is_ours(name)),
        found => found,
    };
    stranger.map_or(Ok(()), |name| Err(foreign(path, &name)))
}

fn foreign(path: &Path, name: &str) -> Error {
    Error::input(format!("{} holds `{name}`, which is not part of an earlier result", path.display()))
        .with_help("choose a new or empty folder")
}

fn entries(path: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>());
    let names = names
        .map_err(|cause| Error::unreadable(path, cause))?
        .into_iter()
        .map(|name| name.to_string_lossy().into_owned());
    let mut names: Vec<String> = names.filter(|name| name != MANIFEST && !name.starts_with(staging::PREFIX)).collect();
    names.sort();
    Ok(names)
}

fn files_below(path: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for name in entries(path)? {
        let inner = path.join(&name);
        if inner.is_dir() && !inner.is_symlink() {
            files.extend(files_below(&inner)?.into_iter().map(|file| format!("{name}/{file}")));
        } else {
            files.push(name);
        }
    }
    Ok(files)
}

fn remove(folder: &Path, name: &str) -> std::io::Result<()> {
    fs::remove_file(folder.join(name))?;
    let subfolders = Path::new(name).ancestors().skip(1).filter(|subfolder| !subfolder.as_os_str().is_empty());
    subfolders.for_each(|subfolder| drop(fs::remove_dir(folder.join(subfolder))));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(folder: Result<Folder>, names: &[&str]) -> Result<()> {
        let folder = folder?;
        names.iter().try_for_each(|name| folder.write(name, name))?;
        folder.commit()
    }

    #[test]
    fn a_new_result_replaces_all_of_an_earlier_one() {
        let root = tempfile::tempdir().unwrap();
        store(Folder::create(root.path()), &["a.csv", "b.csv"]).unwrap();
        store(Folder::extend(root.path()), &["plots/a.svg"]).unwrap();
        assert_eq!(files_below(root.path()).unwrap(), ["a.csv", "b.csv", "plots/a.svg"]);
        store(Folder::create(root.path()), &["b.csv", "c.csv"]).unwrap();
        assert_eq!(entries(root.path()).unwrap(), ["b.csv", "c.csv"]);
    }

    #[test]
    fn a_users_file_is_never_written_over() {
        let root = tempfile::tempdir().unwrap();
        store(Folder::create(root.path()), &["a.csv", "plots/a.svg"]).unwrap();
        fs::write(root.path().join("plots/mine.svg"), "mine").unwrap();
        assert!(store(Folder::create(root.path()), &["a.csv"]).unwrap_err().to_string().contains("plots/mine.svg"));
        assert!(store(Folder::extend(root.path()), &["plots/mine.svg"]).is_err());
        assert_eq!(fs::read_to_string(root.path().join("plots/mine.svg")).unwrap(), "mine");
    }

    #[test]
    fn a_failed_run_leaves_nothing() {
        let root = tempfile::tempdir().unwrap();
        Folder::create(&root.path().join("deep/out")).unwrap().write("a.csv", "half").unwrap();
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }
}
