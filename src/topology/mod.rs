//! The network as a graph: its builders, its names and its routing.

mod builder;
mod custom;
mod drawn;
mod export;
mod graph;
mod hpcc;
mod htsim;
mod link_keys;
mod names;
mod port;
mod rail;
mod regions;
mod routing;
mod selector;
mod tiers;
mod trees;

pub use graph::{Link, Topology};
pub(crate) use names::Name;
pub use port::Queue;
pub(crate) use port::{Port, Red};
pub(crate) use routing::Router;
pub(crate) use selector::Selector;

use crate::model::Result;
use crate::model::settings::kinds;

kinds! {
    /// The `[topology]` table.
    pub enum Settings {
        /// Every host on one non-blocking switch.
        "switch" => Switch(trees::Switch),
        /// Racks, each joined to every core.
        "leaf-spine" => LeafSpine(trees::LeafSpine),
        /// Pods of racks and aggregation routers, joined by cores.
        "three-tier" => ThreeTier(trees::ThreeTier),
        /// The k-ary fat-tree of Al-Fares, Loukissas and Vahdat.
        "fat-tree" => FatTree(trees::FatTree),
        /// Hosts with several cards, the i-th of which leads to the i-th switch.
        "rail" => Rail(rail::Rail),
        /// Any graph, link by link.
        "custom" => Custom(custom::Custom),
        /// A rack in each region and a full mesh between them, from a file of measurements.
        "regions" => Regions(regions::Regions),
        /// A topology file of the HPCC simulator.
        "hpcc" => Hpcc(hpcc::Hpcc),
        /// A `.topo` file of htsim.
        "htsim" => Htsim(htsim::Htsim),
        /// A GraphML or DOT file.
        "graph" => Graph(drawn::Drawn),
    }
}

impl Settings {
    /// Builds the network. An error's key is relative to the `[topology]` table.
    pub fn build(&self) -> Result<Topology> {
        match self {
            Self::Switch(settings) => settings.build(),
            Self::LeafSpine(settings) => settings.build(),
            Self::ThreeTier(settings) => settings.build(),
            Self::FatTree(settings) => settings.build(),
            Self::Rail(settings) => settings.build(),
            Self::Custom(settings) => settings.build(),
            Self::Regions(settings) => settings.build(),
            Self::Hpcc(settings) => settings.build(),
            Self::Htsim(settings) => settings.build(),
            Self::Graph(settings) => settings.build(),
        }
    }

    /// How far the rates of the links between routers wander during a run, from 0 to 1.
    pub fn variation(&self) -> f64 {
        if let Self::Regions(settings) = self { settings.variation } else { 0.0 }
    }
}

/// Builds the text of a `[topology]` table.
#[cfg(test)]
pub(crate) fn from_toml(text: &str) -> Result<Topology> {
    crate::model::settings::read::<Settings>(text.parse::<toml::Table>().unwrap())?.build()
}

/// As [`from_toml`], with `path` set to a file that holds `text`.
#[cfg(test)]
pub(crate) fn from_file(text: impl AsRef<[u8]>, keys: &str) -> Result<Topology> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    from_toml(&format!("path = '{}'\n{keys}", file.path().display()))
}
