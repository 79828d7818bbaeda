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
    /// The topology describes the network. Its `kind` chooses the shape.
    pub enum Settings {
        /// Every host is on one non-blocking switch, `tor0`.
        "switch" => Switch(trees::Switch),
        /// Each rack has one router, which is joined to every core router.
        "leaf-spine" => LeafSpine(trees::LeafSpine),
        /// Racks and aggregation routers form pods, which core routers join.
        "three-tier" => ThreeTier(trees::ThreeTier),
        /// This is the k-ary fat-tree of Al-Fares, Loukissas and Vahdat.
        "fat-tree" => FatTree(trees::FatTree),
        /// Each host has several network cards, and its i-th card leads to the i-th switch of its rack.
        "rail" => Rail(rail::Rail),
        /// You list the hosts, the routers and the links.
        "custom" => Custom(custom::Custom),
        /// Each cloud region is a rack, and a file of measurements gives the links between all pairs of them.
        "regions" => Regions(regions::Regions),
        /// The network comes from a topology file of the HPCC, ns3-rdma, ConWeave, PowerTCP or SimAI simulator.
        "hpcc" => Hpcc(hpcc::Hpcc),
        /// The network comes from a `.topo` file of htsim.
        "htsim" => Htsim(htsim::Htsim),
        /// The network comes from a GraphML or DOT file.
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
