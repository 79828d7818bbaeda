//! The `flows` workload: flows listed one by one, in the scenario or in a file.

mod csv;
mod htsim;
mod inline;
mod listing;
mod ns3;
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
    /// This names a file of flows.
    path: Option<PathBuf>,
    /// The file has this format. The default is `pcap` for a capture, `htsim` for a name that ends in `.cm`, and
    /// otherwise `csv`.
    format: Option<Format>,
    /// This lists the flows, in place of a file.
    list: Option<Vec<inline::Flow>>,
    /// For a capture, this maps addresses to the hosts that they stand for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<String, String>,
    /// In a capture, a sender that is silent for this long starts a new flow. The default is 50 ms.
    pub idle_gap: Option<Time>,
    /// In an htsim matrix, `start` counts this much. The default is 1ps; the Ultra Ethernet and SPCL forks count 1us.
    time_unit: Option<Time>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "FlowFormat")]
enum Format {
    /// The file is a table with a row for each flow.
    Csv,
    /// The file is a connection matrix of htsim.
    Htsim,
    /// The file is a flow file of the HPCC, PowerTCP or ConWeave simulator, with sizes in bytes.
    Hpcc,
    /// The file is a flow file of the ns3-rdma simulator, with a count of packets, a start and a stop for each flow.
    #[serde(rename = "ns3-rdma")]
    Ns3Rdma,
    /// The file is a pcap or pcapng capture of TCP traffic.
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
        if let Some(unit) = self.time_unit {
            let is_matrix = self.path.as_ref().is_some_and(|path| matches!(self.format_of(path), Format::Htsim));
            require(is_matrix, "time_unit", "applies only to an htsim matrix")?;
            require(unit > Time::ZERO, "time_unit", "must be above zero")?;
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
            Format::Htsim => {
                htsim::open(&document()?, self.time_unit, context).map(|matrix| match matrix.has_triggers() {
                    true => Flows::Triggered(matrix),
                    false => Flows::Timed(matrix.into_arrivals()),
                })
            }
            Format::Hpcc => ns3::open_hpcc(&document()?, context).map(Flows::Timed),
            Format::Ns3Rdma => ns3::open_rdma(&document()?, context).map(Flows::Timed),
            Format::Pcap => return pcap::open(path, self, context).map(Flows::Timed),
        };
        arrivals.map_err(|error| error.in_file(path))
    }
}
