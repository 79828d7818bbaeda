//! The `flows` workload: flows listed one by one, in the scenario or in a file.

mod csv;
mod hpcc;
mod htsim;
mod inline;
mod listing;
mod pcap;
mod triggers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::triggers::Matrix;
use super::{Arrivals, Context, capture};
use crate::model::settings::require;
use crate::model::text::Document;
use crate::model::{Error, Result, Time};

/// Flows from a file or a list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Flows")]
pub struct Settings {
    /// The file of flows.
    path: Option<PathBuf>,
    /// The format of the file; if left out, `pcap` for `.pcap` and `.pcapng`, `htsim` for `.cm`, and else `csv`.
    format: Option<Format>,
    /// The flows themselves, in place of a file.
    list: Option<Vec<inline::Flow>>,
    /// In a capture, the host that an address stands for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<String, String>,
    /// In a capture, a sender that is silent for this long starts a new flow; 50 ms if left out.
    pub idle_gap: Option<Time>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "FlowFormat")]
enum Format {
    /// Columns `src`, `dst` and `bytes`, and optionally `start_s`, `stop_s`, `coflow` and `weight`.
    Csv,
    /// An htsim connection matrix.
    Htsim,
    /// A flow file of the HPCC simulator.
    Hpcc,
    /// The TCP traffic in a pcap or pcapng capture.
    Pcap,
}

pub enum Flows {
    Timed(Box<dyn Arrivals>),
    /// Some wait for others.
    Triggered(Matrix),
}

impl Settings {
    /// Checks the whole input. An error's key is relative to the workload's table.
    pub fn read(&self, context: &mut Context) -> Result<Flows> {
        if !self.path.as_ref().is_some_and(|path| matches!(self.format_of(path), Format::Pcap)) {
            require(self.addresses.is_empty(), "addresses", "applies only to a capture")?;
            require(self.idle_gap.is_none(), "idle_gap", "applies only to a capture")?;
        }
        match (&self.path, &self.list) {
            (Some(path), None) => self.open_file(path, context),
            (None, Some(list)) => {
                require(self.format.is_none(), "format", "applies to a `path`, not to a `list`")?;
                inline::open(list, context).map(Flows::Timed).map_err(|error| error.at_key("list"))
            }
            (Some(_), Some(_)) => Err(Error::input("give either `path` or `list`, not both").at_key("list")),
            (None, None) => Err(Error::input("the key `path` or `list` is missing")),
        }
    }

    fn format_of(&self, path: &Path) -> Format {
        self.format.unwrap_or_else(|| match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("cm") => Format::Htsim,
            _ if capture::is_named_as_capture(path) || capture::is_capture(path) => Format::Pcap,
            _ => Format::Csv,
        })
    }

    fn open_file(&self, path: &Path, context: &mut Context) -> Result<Flows> {
        let document = || Document::read(path).map_err(|error| error.at_key("path"));
        let arrivals = match self.format_of(path) {
            Format::Csv => csv::open(document()?, context).map(Flows::Timed),
            Format::Htsim => htsim::open(&document()?, context).map(|matrix| match matrix.has_triggers() {
                true => Flows::Triggered(matrix),
                false => Flows::Timed(matrix.into_arrivals()),
            }),
            Format::Hpcc => hpcc::open(&document()?, context).map(Flows::Timed),
            Format::Pcap => return pcap::open(path, self, context).map(Flows::Timed),
        };
        arrivals.map_err(|error| error.in_file(path))
    }
}
