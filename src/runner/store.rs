//! The finished runs of a sweep, each in a file named by a hash of all that decides its result.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use toml::{Table, Value};

use super::sweep::Sweep;
use crate::engine::Progress;
use crate::model::settings::FOLDER_KEY;
use crate::model::{Error, Result};
use crate::results::compare::{Comparison, Kept, Trial};
use crate::results::folder::Folder;
use crate::results::staging::Staging;

const RUNS: &str = "runs";
/// How deep TOML files may name further files.
const DEEPEST: u32 = 3;

pub struct Store {
    path: PathBuf,
    /// For each row of the sweep: the hash of the program, the row's settings and its input files.
    rows: Vec<Sha256>,
    keep: Vec<Kept>,
    staging: Staging,
}

impl Store {
    pub fn open(path: &Path, sweep: &Sweep, keep: Vec<Kept>) -> Result<Self> {
        Folder::check_replaceable(path, &[RUNS])?;
        // The program itself stands for its version, since a user's own policies change with no new version number.
        let mut program = Sha256::new();
        hash_file(&mut program, &std::env::current_exe().map_err(Error::failed)?)?;
        let rows = sweep.rows.iter().map(|row| {
            let mut hash = program.clone();
            let settings = row.scenario.clone().with_seed(0).to_toml()?;
            hash.update(&settings);
            hash_named_files(&mut hash, &settings, row.scenario.folder(), DEEPEST)?;
            Ok(hash)
        });
        let rows = rows.collect::<Result<_>>()?;
        let staging = Staging::new(&path.join(RUNS)).map_err(|cause| Error::unwritable(path, cause))?;
        Ok(Self { path: path.into(), rows, keep, staging })
    }

    /// The folder for a run's kept files, within the sweep's.
    fn folder(&self, sweep: &Sweep, run: usize) -> String {
        let hash = self.rows[sweep.row_of(run)].clone().chain_update(sweep.seed_of(run).to_le_bytes()).finalize();
        format!("{RUNS}/{}", hex::encode(&hash[..16]))
    }

    fn file(&self, sweep: &Sweep, run: usize) -> PathBuf {
        self.path.join(self.folder(sweep, run) + ".json")
    }

    /// A file that cannot be read counts as missing, and is made again. So does a run that says more of its machine
    /// than of its scenario.
    pub fn load(&self, sweep: &Sweep, run: usize) -> Option<Trial> {
        let trial: Trial = serde_json::from_slice(&fs::read(self.file(sweep, run)).ok()?).ok()?;
        let has_files = trial.folder.as_ref().is_none_or(|folder| self.path.join(folder).is_dir());
        let is_whole = has_files && self.keep.iter().all(|kind| trial.kept.contains(kind));
        (is_whole && trial.summary.fidelity.as_ref().is_none_or(|fidelity| fidelity.ok)).then_some(trial)
    }

    /// Does a run and stores it; `None` if `watch` stopped it.
    pub fn execute(&self, sweep: &Sweep, run: usize, watch: impl FnMut(Progress) -> bool) -> Result<Option<Trial>> {
        let folder = (!self.keep.is_empty()).then(|| self.folder(sweep, run));
        let out = folder.as_ref().map(|folder| self.path.join(folder));
        // What an earlier command kept of this run is kept again.
        let earlier = fs::read(self.file(sweep, run)).ok().and_then(|text| serde_json::from_slice::<Trial>(&text).ok());
        let mut kept = earlier.filter(|_| out.is_some()).map(|trial| trial.kept).unwrap_or_default();
        kept.retain(|kind| !self.keep.contains(kind));
        kept.extend(&self.keep);
        let Some(trial) = sweep.execute(run, out.as_deref(), kept.contains(&Kept::Trace), watch)? else {
            return Ok(None);
        };
        out.iter().try_for_each(|out| prune(out, &kept).map_err(|cause| Error::unwritable(out, cause)))?;
        let trial = Trial { kept, folder, ..trial };
        self.save(sweep, run, &trial).map(|()| Some(trial))
    }

    /// Atomic, so that shards can share the folder and a killed one leaves no half of a run.
    fn save(&self, sweep: &Sweep, run: usize, trial: &Trial) -> Result<()> {
        let path = self.file(sweep, run);
        let saved = (|| -> std::io::Result<()> {
            let staged = self.staging.path().join(run.to_string());
            let mut file = fs::File::create(&staged)?;
            file.write_all(&serde_json::to_vec(trial)?)?;
            file.sync_all()?;
            fs::rename(staged, &path)
        })();
        saved.map_err(|cause| Error::unwritable(&path, cause))
    }

    pub fn publish(&self, comparison: &Comparison) -> Result<()> {
        write_tables(Folder::create_beside(&self.path, &[RUNS])?, comparison)
    }
}

pub fn write_tables(folder: Folder, comparison: &Comparison) -> Result<()> {
    folder.write_json("comparison.json", comparison)?;
    folder.write("comparison.csv", comparison.to_csv()?)?;
    folder.write("comparison.md", comparison.to_markdown())?;
    folder.commit()
}

/// Removes the tables of a run that are not to be kept.
fn prune(folder: &Path, kept: &[Kept]) -> std::io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| {
        let path = entry?.path();
        let table = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".csv"));
        if table.is_some_and(|name| !kept.contains(&Kept::of(name))) { fs::remove_file(&path) } else { Ok(()) }
    })
}

fn hash_file(hash: &mut Sha256, path: &Path) -> Result<Vec<u8>> {
    let contents = fs::read(path).map_err(|cause| Error::unreadable(path, cause))?;
    hash.update(Sha256::digest(&contents));
    Ok(contents)
}

/// Any string that names a file counts as an input: a trace, a policy's script, or a cluster with files of its own.
fn hash_named_files(hash: &mut Sha256, toml: &str, folder: &Path, depth: u32) -> Result<()> {
    let mut values = vec![(Value::Table(toml.parse::<Table>().unwrap_or_default()), folder.to_owned())];
    while let Some((value, folder)) = values.pop() {
        match value {
            Value::Table(table) => {
                let folder = table.get(FOLDER_KEY).and_then(Value::as_str).map_or(folder, PathBuf::from);
                values.extend(table.into_iter().map(|(_, inner)| (inner, folder.clone())));
            }
            Value::Array(items) => values.extend(items.into_iter().map(|item| (item, folder.clone()))),
            Value::String(name) if folder.join(&name).is_file() => {
                let path = folder.join(&name);
                let contents = hash_file(hash, &path)?;
                if name.ends_with(".toml") && depth > 0 {
                    hash_named_files(
                        hash,
                        &String::from_utf8_lossy(&contents),
                        path.parent().unwrap_or(&folder),
                        depth - 1,
                    )?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}
