//! Placers choose the hosts of a coflow's senders and receivers when it arrives, or of a job's ranks.

mod affinity;
mod draft;
mod least_delay;
mod neat;
mod random;
mod ranks;
mod two_d;

use rustc_hash::FxHashSet;

pub(crate) use self::ranks::{AsCoflow, Job, RankPlacer};
use super::{NoSettings, Registry, Slot, View};
use crate::model::{Error, HostId, Result};

/// Chooses a host for each sender and receiver of an arriving coflow.
pub trait Placer {
    /// Senders must go on distinct hosts, and so must receivers.
    fn place(&mut self, view: &View, request: &Request) -> Result<Placement>;

    /// Whether it keeps the workload's hosts, so that it need never run.
    fn is_passive(&self) -> bool {
        false
    }
}

impl Slot for dyn Placer {
    const KEY: &str = "placer";
    const ROLE: &str = "placer of coflows";
}

/// An arriving coflow.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// In the order in which its flows first name them.
    pub senders: Vec<Endpoint>,
    /// In the order in which its flows first name them.
    pub receivers: Vec<Endpoint>,
    /// In input order.
    pub flows: Vec<RequestFlow>,
    /// How much its completion time counts.
    pub weight: f64,
}

/// A sender or a receiver.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Endpoint {
    /// The host that the workload names.
    pub given: HostId,
    /// The bytes that it sends or receives.
    pub bytes: f64,
}

/// A flow of an arriving coflow.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RequestFlow {
    /// The position in [`Request::senders`].
    pub sender: usize,
    /// The position in [`Request::receivers`].
    pub receiver: usize,
    /// The size.
    pub bytes: f64,
}

/// A host for each sender and each receiver, in the request's order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub(crate) senders: Vec<HostId>,
    pub(crate) receivers: Vec<HostId>,
}

impl Placement {
    /// The hosts of the senders, and those of the receivers.
    pub fn new(senders: Vec<HostId>, receivers: Vec<HostId>) -> Self {
        Self { senders, receivers }
    }

    /// Refuses it unless it answers `request`, which is for `what`, with distinct hosts that exist.
    pub(crate) fn check(&self, request: &Request, host_count: usize, what: impl std::fmt::Display) -> Result<()> {
        let sides = [("senders", &self.senders, &request.senders), ("receivers", &self.receivers, &request.receivers)];
        sides.into_iter().try_for_each(|(side, hosts, endpoints)| {
            check(hosts, endpoints.len(), host_count)
                .map_err(|fault| Error::failed(format!("the placer gave the {side} of {what} {fault}")))
        })
    }
}

fn check(hosts: &[HostId], wanted: usize, host_count: usize) -> Result<(), String> {
    if hosts.len() != wanted {
        return Err(format!("{} hosts, not {wanted}", hosts.len()));
    }
    let mut used = FxHashSet::default();
    hosts.iter().try_for_each(|host| match host.index() {
        index if index >= host_count => Err(format!("host {index}, but there are only {host_count}")),
        index if !used.insert(index) => Err(format!("host {index} twice")),
        _ => Ok(()),
    })
}

struct Given;

impl Placer for Given {
    fn place(&mut self, _: &View, request: &Request) -> Result<Placement> {
        let given = |endpoints: &[Endpoint]| endpoints.iter().map(|endpoint| endpoint.given).collect();
        Ok(Placement::new(given(&request.senders), given(&request.receivers)))
    }

    fn is_passive(&self) -> bool {
        true
    }
}

pub fn register(registry: &mut Registry) {
    registry.add_placer("given", "keeps the workload's hosts", |_: NoSettings, _| Ok(Given));
    registry.add_placer("random", "any distinct hosts", |_: NoSettings, context| {
        Ok(random::Random(context.random("random")))
    });
    registry
        .add_placer("neat", "largest flows first, by estimated completion times", |_: NoSettings, _| Ok(neat::Neat));
    registry.add_placer("least-delay", "where all coflows together are delayed least", |_: NoSettings, context| {
        Ok(least_delay::LeastDelay::new(context.topology()))
    });
    registry.add_placer("2d", "heaviest endpoints on the least loaded hosts", |_: NoSettings, _| Ok(two_d::TwoD));

    // These know more of jobs than they would from a coflow.
    registry.add::<dyn RankPlacer, NoSettings>("random", "any distinct hosts", |_, context| {
        Ok(Box::new(random::Random(context.random("random"))))
    });
    registry.add::<dyn RankPlacer, NoSettings>(
        "least-delay",
        "where all traffic together is delayed least",
        |_, context| Ok(Box::new(least_delay::LeastDelay::new(context.topology()))),
    );
    registry.add::<dyn RankPlacer, NoSettings>("2d", "heaviest ranks on the least loaded hosts", |_, _| {
        Ok(Box::new(two_d::TwoD))
    });
    registry.add::<dyn RankPlacer, NoSettings>("affinity", "ranks that exchange most in the same racks", |_, _| {
        Ok(Box::new(affinity::Affinity))
    });
}
