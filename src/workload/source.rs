//! What turns a workload's settings into traffic.

use std::fmt::Display;

use rand::SeedableRng;

use super::distribution::whole_bytes;
use super::graph::JobGraph;
use super::{Arrivals, Layout};
use crate::model::limits::{self, MAX_FLOWS};
use crate::model::random::Stream;
use crate::model::settings::require;
use crate::model::text::{Document, Field};
use crate::model::{Bytes, HostId, Rate, Result, Time, Transport};
use crate::topology::{Selector, Topology};

/// A coflow is in memory as a whole, unlike a workload.
pub(super) const MAX_WIDTH: u64 = 10_000_000;

/// The settings of one kind of workload.
pub trait Source {
    /// Checks the whole input, and returns its coflows. An error's key is relative to the workload's table.
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>>;
}

/// The settings of a kind of workload whose transfers wait for one another.
pub trait GraphSource {
    type Graph: JobGraph;

    /// As [`Source::open`].
    fn open(&self, context: &mut Context) -> Result<(Self::Graph, Layout)>;
}

/// What a workload may know of its scenario.
pub struct Context<'a> {
    pub topology: &'a Topology,
    pub transport: &'a Transport,
    /// The workload's own stream.
    pub random: Stream,
    pub duration: Option<Time>,
    /// What the input says that the run cannot honour.
    pub notes: &'a mut Vec<String>,
}

impl Context<'_> {
    pub(super) fn note(&mut self, document: &Document, remark: impl Display) {
        self.notes.push(document.remark(remark));
    }

    /// A stream of its own for one aspect of a workload, so that changing the others leaves it as it was.
    pub(super) fn fork(&mut self) -> Stream {
        Stream::from_rng(&mut self.random)
    }

    /// The hosts that the key `hosts` selects, which must be enough to send to each other.
    pub(super) fn peers(&self, selector: &Selector) -> Result<Vec<HostId>> {
        let hosts = selector.hosts(self.topology).map_err(|error| error.at_key("hosts"))?;
        require(hosts.len() >= 2, "hosts", "must select at least two hosts")?;
        Ok(hosts)
    }

    /// The payload that `hosts` together can put on their own links.
    pub(super) fn capacity(&self, hosts: &[HostId]) -> Rate {
        let links = hosts.iter().flat_map(|host| self.topology.links_from(host.node()));
        let wire = links.map(|&link| self.topology.link(link).rate.bytes_per_sec()).sum();
        Rate::from_bytes_per_sec(wire) * self.transport.efficiency()
    }

    /// A size that a flow from `src` cannot reach from `start` until it stops, or else until the run does.
    pub(super) fn endless_size(&self, src: HostId, start: Time, stop: Option<Time>) -> Option<Bytes> {
        let span = stop.or(self.duration)? - start;
        Some(whole_bytes(2.0 * self.capacity(&[src]).bytes_in(span).as_f64()))
    }

    /// The host that a file names, by its name or its index.
    pub(super) fn host(&self, field: Field) -> Result<HostId> {
        field.parse(|name| self.topology.find_host(name)).or_else(|unknown| match field.whole() {
            Ok(index) => field.parse(|_| self.topology.find_host(&index.to_string())),
            Err(_) => Err(unknown),
        })
    }
}

/// Refuses a workload with more flows than a run may have.
pub(super) fn check_flows(count: f64) -> Result<()> {
    limits::check(count, MAX_FLOWS, "flows")
}

/// Refuses a coflow with more flows than one may have.
pub(super) fn check_width(count: f64) -> Result<()> {
    limits::check(count, MAX_WIDTH, "flows in one coflow")
}

/// Refuses the key `size` if it is zero.
pub(super) fn check_size(size: Bytes) -> Result<()> {
    require(size > Bytes::ZERO, "size", "must be at least 1B")
}

/// The default of keys that scale or repeat something.
pub(super) fn one<T: From<u8>>() -> T {
    1.into()
}
