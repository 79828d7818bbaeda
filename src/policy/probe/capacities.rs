//! The rates that a placer reckons with, in payload bytes a second.

use super::Map;
use crate::model::{HostId, LinkId, RackId};

/// Stands for a failed link, so that times stay finite and can be compared.
const TRICKLE: f64 = 1e-3;
/// How many times faster than the fastest host link two VMs on one host are taken to talk.
const LOOPBACK: f64 = 10.0;

#[derive(Debug)]
pub struct Capacities {
    /// What each host can send, and receive.
    hosts: Vec<[f64; 2]>,
    /// What one flow can count on at each merged link: its slowest working cable.
    pub single: Vec<f64>,
    /// What many flows get from each, when they are spread evenly over its working cables.
    pub total: Vec<f64>,
    loopback: f64,
}

impl Capacities {
    /// From the rate of each cable.
    pub fn new(map: &Map, rate: impl Fn(LinkId) -> f64) -> Self {
        let topology = &map.topology;
        let own_links = |host: HostId| topology.links_from(host.node()).iter().copied();
        let best = |host, way: fn(LinkId) -> LinkId| own_links(host).map(way).map(&rate).fold(TRICKLE, f64::max);
        let hosts = topology.hosts().map(|host| [best(host, |link| link), best(host, LinkId::reverse)]).collect();
        let fastest = topology.hosts().flat_map(own_links).map(|link| map.nominal(link)).fold(TRICKLE, f64::max);
        let merged = map.links.iter().map(|link| {
            let working = link.cables.iter().map(|&cable| rate(cable)).filter(|&rate| rate > 0.0);
            let slowest = working.clone().reduce(f64::min).unwrap_or(TRICKLE);
            (slowest, slowest * working.count().max(1) as f64)
        });
        let (single, total) = merged.unzip();
        Self { hosts, single, total, loopback: LOOPBACK * fastest }
    }

    /// What `host` can send, and what it can receive.
    pub fn host(&self, host: HostId) -> [f64; 2] {
        self.hosts[host.index()]
    }

    pub fn loopback(&self) -> f64 {
        self.loopback
    }

    /// What the trunks between two racks give one flow; infinite within a rack.
    pub fn across(&self, map: &Map, from: RackId, to: RackId) -> f64 {
        map.path(from, to).iter().map(|hop| self.single[hop.link()]).fold(f64::INFINITY, f64::min)
    }

    /// What one flow between two hosts gets.
    pub fn path(&self, map: &Map, src: HostId, dst: HostId) -> f64 {
        if src == dst {
            return self.loopback;
        }
        let (from, to) = (map.topology.rack_of(src), map.topology.rack_of(dst));
        self.across(map, from, to).min(self.host(src)[0]).min(self.host(dst)[1])
    }
}
