//! The `flows` workload: flows listed one by one, in the scenario or in a file.

mod csv;
mod hpcc;
mod htsim;
mod inline;
mod listing;
mod triggers;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Arrivals, Context, Source};
use crate::model::settings::require;
use crate::model::text::Document;
use crate::model::{Error, Result};

/// Flows from a file or a list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Flows")]
pub struct Settings {
    /// The file of flows.
    path: Option<PathBuf>,
    /// The format of the file; if left out, `htsim` for a name that ends in `.cm` and `csv` for any other.
    format: Option<Format>,
    /// The flows themselves, in place of a file.
    list: Option<Vec<inline::Flow>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "FlowFormat")]
enum Format {
    /// Columns `src`, `dst` and `bytes`, and optionally `start_s`, `coflow` and `weight`.
    Csv,
    /// An htsim connection matrix.
    Htsim,
    /// A flow file of the HPCC simulator.
    Hpcc,
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        match (&self.path, &self.list) {
            (Some(path), None) => self.open_file(path, context),
            (None, Some(list)) => {
                require(self.format.is_none(), "format", "applies to a `path`, not to a `list`")?;
                inline::open(list, context).map_err(|error| error.at_key("list"))
            }
            (Some(_), Some(_)) => Err(Error::input("give either `path` or `list`, not both").at_key("list")),
            (None, None) => Err(Error::input("the key `path` or `list` is missing")),
        }
    }
}

impl Settings {
    fn open_file(&self, path: &Path, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        let document = Document::read(path).map_err(|error| error.at_key("path"))?;
        let is_matrix = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cm"));
        let arrivals = match self.format.unwrap_or(if is_matrix { Format::Htsim } else { Format::Csv }) {
            Format::Csv => csv::open(document, context),
            Format::Htsim => htsim::open(&document, context),
            Format::Hpcc => hpcc::open(&document, context),
        };
        arrivals.map_err(|error| error.in_file(path))
    }
}
