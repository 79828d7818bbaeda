//! The fabric together with the state of its links, and the choice of paths around failures.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::fabric::Fabric;
use crate::model::{Bytes, HostId, LinkId, Rate, Result, Route, Time};
use crate::topology::{Router, Topology};

/// The routes that are remembered are dropped when they reach this many, about 16 MB.
const MOST_ROUTES: usize = 200_000;

/// What decides a transfer's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Way {
    pub src: HostId,
    pub dst: HostId,
    /// What chooses among equal paths.
    pub key: u64,
    pub card: Option<u16>,
}

pub struct Network {
    pub topology: Arc<Topology>,
    pub fabric: Box<dyn Fabric>,
    pub router: Router,
    /// The share of a wire rate that is payload.
    efficiency: f64,
    /// The payload bytes a second that each link can carry now.
    capacities: Vec<f64>,
    /// By link: its nominal payload rate and its delay, side by side, since every transfer reads them.
    nominal: Vec<(Rate, Time)>,
    failed_links: usize,
    /// Of lasting connections.
    routes: FxHashMap<Way, Option<Route>>,
    /// By link: its counter and its busy seconds when its capacity last changed.
    last_change: FxHashMap<LinkId, (Bytes, f64)>,
}

impl Network {
    pub fn new(topology: Arc<Topology>, fabric: Box<dyn Fabric>, efficiency: f64, seed: u64) -> Self {
        let capacities = topology.links().iter().map(|link| link.rate.bytes_per_sec() * efficiency).collect();
        Self {
            nominal: topology.links().iter().map(|link| (link.rate * efficiency, link.delay)).collect(),
            routes: FxHashMap::default(),
            router: Router::new(topology.clone(), seed),
            topology,
            fabric,
            efficiency,
            capacities,
            failed_links: 0,
            last_change: FxHashMap::default(),
        }
    }

    pub fn capacities(&self) -> &[f64] {
        &self.capacities
    }

    /// The payload rate of a link that nothing has slowed.
    pub fn nominal(&self, link: LinkId) -> Rate {
        self.nominal[link.index()].0
    }

    /// The propagation delay along `route`, one way.
    pub fn delay(&self, route: &[LinkId]) -> Time {
        route.iter().map(|link| self.nominal[link.index()].1).sum()
    }

    /// `None` if the network is cut. A way that is `lasting` will be asked for again.
    pub fn route(&mut self, way: Way, lasting: bool) -> Option<Route> {
        let mut find = || self.router.route_by_card(way.src, way.dst, way.key, way.card);
        if !lasting {
            return find();
        }
        if self.routes.len() >= MOST_ROUTES {
            self.routes.clear();
        }
        self.routes.entry(way).or_insert_with(find).as_deref().map(Route::from_slice)
    }

    /// Leaves `share` of one link's nominal rate. Returns whether the link failed or came back.
    pub fn set_share(&mut self, link: LinkId, share: f64) -> Result<bool> {
        let so_far = (self.fabric.bytes_on(link).unwrap_or_default(), self.busy_seconds(link));
        self.last_change.insert(link, so_far);
        let (was_failed, fails) = (self.is_failed(link), share == 0.0);
        self.capacities[link.index()] = self.nominal(link).bytes_per_sec() * share;
        self.fabric.set_capacity(link, self.topology.link(link).rate * share)?;
        if was_failed != fails {
            self.failed_links = if fails { self.failed_links + 1 } else { self.failed_links - 1 };
            self.router.set_failed(link, fails);
            self.routes.clear();
        }
        Ok(was_failed != fails)
    }

    /// For how long a link has been sending, at the capacity that it had each time; zero if the fabric cannot tell.
    pub fn busy_seconds(&mut self, link: LinkId) -> f64 {
        let (counted, busy) = self.last_change.get(&link).copied().unwrap_or_default();
        let since = self.fabric.bytes_on(link).unwrap_or_default() - counted;
        if self.is_failed(link) {
            busy
        } else {
            busy + since.as_f64() * self.efficiency / self.capacities[link.index()]
        }
    }

    pub fn is_failed(&self, link: LinkId) -> bool {
        self.capacities[link.index()] == 0.0
    }

    pub fn has_failures(&self) -> bool {
        self.failed_links > 0
    }

    /// How long `size` takes as a fluid that is alone on `route`. No mode is faster.
    pub fn least_time(&self, route: &[LinkId], size: Bytes, top_rate: Option<Rate>) -> Time {
        let rates = route.iter().map(|&link| self.nominal(link)).chain(top_rate);
        let slowest = rates.reduce(|a, b| if b < a { b } else { a });
        slowest.map_or(Time::ZERO, |rate| rate.time_for(size)) + self.delay(route)
    }
}
