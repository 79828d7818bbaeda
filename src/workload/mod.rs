//! What is sent: generators and readers of traces.

pub(crate) mod all_to_all;
mod arrivals;
pub(crate) mod capture;
pub(crate) mod cluster;
pub(crate) mod coflows;
pub(crate) mod collective;
pub(crate) mod constant_rate;
#[cfg(test)]
mod damaged;
mod distribution;
mod drift;
mod empirical;
mod exchange;
pub(crate) mod flows;
pub(crate) mod goal;
pub(crate) mod graph;
pub(crate) mod incast;
pub(crate) mod jobs;
mod layout;
mod pattern;
pub(crate) mod permutation;
pub(crate) mod poisson;
mod process;
pub(crate) mod programs;
pub(crate) mod ring_allreduce;
pub(crate) mod series;
pub(crate) mod services;
mod source;
#[cfg(test)]
mod testing;
pub(crate) mod trace;
pub(crate) mod training;
pub(crate) mod vms;

pub use arrivals::{Arrivals, Coflow, Connection, Extent, Payload, Transfer};
pub use layout::Layout;
pub use source::{Context, GraphSource, Source};
