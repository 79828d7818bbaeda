//! The file of `--save` and `--restore`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::model::text::Document;
use crate::model::{Error, Result};
use crate::results::output::Output;

/// What a forecaster has learned of each series.
#[derive(Clone, Serialize, Deserialize)]
pub struct States {
    model: String,
    /// Of `series`. A model trusts the sizes of its own tables, so a damaged file must not reach it.
    checksum: String,
    series: BTreeMap<String, Value>,
}

impl States {
    pub fn new(model: &str) -> Self {
        Self { model: model.into(), checksum: String::new(), series: BTreeMap::new() }
    }

    pub fn read(path: &Path, model: &str) -> Result<Self> {
        let document = Document::read(path)?;
        let states: Self = serde_json::from_str(document.text())
            .map_err(|cause| document.error(format_args!("`--save` did not write this file: {cause}")))?;
        let refuse = |why: String| Err(Error::input(why).in_file(path));
        if states.checksum != states.checksum()? {
            return refuse("the file has changed since `--save` wrote it".into());
        }
        if states.model == model {
            Ok(states)
        } else {
            refuse(format!("it holds the state of `{}`, not of `{model}`", states.model))
        }
    }

    /// A file for [`States::write`], which may replace an earlier state.
    pub fn output(path: &Path) -> Result<Output> {
        Output::new(path, "state", |text| serde_json::from_str::<Self>(text).is_ok())
    }

    /// The state of the series `name`; a file with one state serves any series.
    pub fn of(&self, name: &str) -> Result<Value> {
        let only = self.series.values().next().filter(|_| self.series.len() == 1);
        let unknown = || Error::unknown("series", name, self.series.keys().map(String::as_str)).at_key("--restore");
        self.series.get(name).or(only).cloned().ok_or_else(unknown)
    }

    pub fn insert(&mut self, name: String, state: Value) {
        self.series.insert(name, state);
    }

    pub fn write(mut self, path: &Path) -> Result<()> {
        self.checksum = self.checksum()?;
        let text = serde_json::to_vec(&self).map_err(Error::failed)?;
        std::fs::write(path, text).map_err(|cause| Error::unwritable(path, cause))
    }

    fn checksum(&self) -> Result<String> {
        Ok(hex::encode(Sha256::digest(serde_json::to_vec(&self.series).map_err(Error::failed)?)))
    }
}
