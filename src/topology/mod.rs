//! The network as a graph: its builders, its names and its routing.

mod graph;

pub(crate) use graph::Port;
pub use graph::{Link, Queue, Topology};
