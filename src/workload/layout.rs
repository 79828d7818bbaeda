//! How many ranks a job has, and where they may go.

use std::fmt::Display;

use super::Context;
use super::graph::Rank;
use crate::model::limits::{self, MAX_HOSTS};
use crate::model::settings::require;
use crate::model::{Error, HostId, RackId, Rate, Result, Time};
use crate::topology::{Selector, Topology};

#[derive(Clone, Debug)]
pub struct Layout {
    pub ranks: usize,
    /// Ranks that share a host have consecutive numbers.
    pub ranks_per_host: usize,
    /// Between ranks that share a host.
    pub local_rate: Option<Rate>,
    /// At least as many as the job needs, in the order in which ranks take them if no placer chooses.
    pub hosts: Vec<HostId>,
    /// Whether a placer may also choose hosts that are not among those.
    pub may_stray: bool,
    pub start: Time,
}

/// The keys that say where ranks go.
pub struct Seating<'a> {
    pub hosts: &'a Selector,
    pub ranks_per_host: u32,
    pub local_rate: Rate,
    pub start: Time,
}

/// One way between two GPUs on NVLink 4.
pub fn usual_local_rate() -> Rate {
    Rate::from_bytes_per_sec(450e9)
}

impl Seating<'_> {
    /// With as many ranks as the hosts hold.
    pub fn fill(&self, context: &Context) -> Result<Layout> {
        let hosts = self.hosts.hosts(context.topology).map_err(|error| error.at_key("hosts"))?;
        require((1..=1024).contains(&self.ranks_per_host), "ranks_per_host", "must be from 1 to 1024")?;
        require(self.local_rate > Rate::ZERO, "local_rate", "must be above zero")?;
        let (ranks_per_host, local_rate) = (self.ranks_per_host as usize, Some(self.local_rate));
        let ranks = hosts.len() * ranks_per_host;
        Ok(Layout { ranks, ranks_per_host, local_rate, hosts, may_stray: false, start: self.start })
    }

    /// With `ranks`, a number that `origin` explains and the key `key` sets.
    pub fn fit(&self, ranks: f64, origin: impl Display, key: &str, context: &Context) -> Result<Layout> {
        let full = self.fill(context)?;
        if ranks > full.ranks as f64 {
            let (each, selected) = (full.ranks_per_host, full.hosts.len());
            let needed = (ranks / each as f64).ceil();
            let holder = if selected < context.topology.host_count() { "`hosts` selects" } else { "the topology has" };
            let problem = format!("{origin} {ranks} ranks, which need {needed} hosts at {each} to a host");
            return Err(Error::input(format!("{problem}, but {holder} {selected}"))
                .with_help("give the job more hosts or fewer ranks, or raise `ranks_per_host`")
                .at_key(key));
        }
        limits::check(ranks, MAX_HOSTS, "ranks").map_err(|error| error.at_key(key))?;
        Ok(Layout { ranks: ranks as usize, ..full })
    }
}

impl Layout {
    /// A rank on each of `hosts`, unless a placer chooses any others.
    pub fn one_on_each(hosts: Vec<HostId>, start: Time) -> Self {
        Self { ranks: hosts.len(), ranks_per_host: 1, local_rate: None, hosts, may_stray: true, start }
    }

    pub fn hosts_needed(&self) -> usize {
        self.ranks.div_ceil(self.ranks_per_host)
    }

    /// Which of the job's hosts holds `rank`.
    #[inline]
    pub fn seat_of(&self, rank: Rank) -> usize {
        (rank / self.ranks_per_host as u32) as usize
    }

    /// The rack of each rank, if the job has `hosts`.
    pub fn racks(&self, hosts: &[HostId], topology: &Topology) -> Vec<RackId> {
        (0..self.ranks as Rank).map(|rank| topology.rack_of(hosts[self.seat_of(rank)])).collect()
    }
}
