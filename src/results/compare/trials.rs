//! The finished runs of a sweep, in little memory: summaries are kept as text, and coflows in a scratch file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Finished, Trial};
use crate::model::{Error, Result};
use crate::results::Summary;

/// JSON that is kept as text, in a tenth of the room that its tree takes.
#[derive(Clone, Debug, Default)]
pub struct Packed(Box<str>);

impl Packed {
    /// What a run printed, without `wall_s`, so that a comparison repeats exactly.
    pub fn of_run(run: &impl Serialize) -> Result<Self> {
        let mut run = serde_json::to_value(run).map_err(Error::failed)?;
        run.as_object_mut().map(|fields| fields.shift_remove("wall_s"));
        Ok(Self(run.to_string().into()))
    }

    pub fn value(&self) -> Value {
        self.unpack().unwrap_or_default()
    }

    fn unpack<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self(value.to_string().into()))
    }
}

pub struct Trials {
    /// By run.
    held: Vec<Held>,
    scratch: File,
}

#[derive(Clone, Default)]
struct Held {
    summary: Packed,
    folder: Option<String>,
    /// Where its coflows start in the scratch file, and how many bytes they take.
    coflows: (u64, usize),
}

impl Trials {
    pub fn new(runs: usize) -> Result<Self> {
        Ok(Self { held: vec![Held::default(); runs], scratch: tempfile::tempfile().map_err(no_scratch)? })
    }

    pub fn insert(&mut self, run: usize, trial: Trial) -> Result<()> {
        let words = trial.coflows.iter().flat_map(|&Finished(key, time, alone)| [key, time.to_bits(), alone.to_bits()]);
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        let start = self.scratch.seek(SeekFrom::End(0)).map_err(no_scratch)?;
        self.scratch.write_all(&bytes).map_err(no_scratch)?;
        let summary = Packed::of_run(&trial.summary)?;
        self.held[run] = Held { summary, folder: trial.folder, coflows: (start, bytes.len()) };
        Ok(())
    }

    pub(super) fn summary(&self, run: usize) -> Result<Summary> {
        self.held[run].summary.unpack().map_err(Error::failed)
    }

    pub(super) fn folder(&self, run: usize) -> Option<String> {
        self.held[run].folder.clone()
    }

    pub(super) fn coflows(&self, run: usize) -> Result<Vec<Finished>> {
        let ((start, length), mut scratch) = (self.held[run].coflows, &self.scratch);
        let mut bytes = vec![0; length];
        scratch.seek(SeekFrom::Start(start)).and_then(|_| scratch.read_exact(&mut bytes)).map_err(no_scratch)?;
        let records = bytes.as_chunks::<8>().0.as_chunks::<3>().0.iter().map(|words| words.map(u64::from_le_bytes));
        Ok(records.map(|[key, time, alone]| Finished(key, f64::from_bits(time), f64::from_bits(alone))).collect())
    }

    pub(super) fn into_summaries(self) -> impl Iterator<Item = Packed> {
        self.held.into_iter().map(|held| held.summary)
    }
}

fn no_scratch(cause: io::Error) -> Error {
    Error::unwritable(&std::env::temp_dir(), cause)
}
