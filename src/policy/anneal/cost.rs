//! What a placement costs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Situation;
use super::search::Settings;
use crate::model::numbers::larger;
use crate::model::{HostId, RackId};

/// What annealing lowers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cost {
    /// The cost is the longest time of any pair, which is its bytes left over its path's capacity.
    FinishTime,
    /// The cost is the sum of each VM's longest such time.
    #[default]
    VmTime,
    /// The cost is the sum over pairs of `b` × gigabytes left − `a` × Gbit/s of capacity.
    Linear,
    /// This is `vm-time` with each pair's time multiplied by its utilization to the power `a`.
    Utilization,
    /// This is `vm-time`, except that the tenant's own flows share the links that they cross. It is not in the paper.
    Shared,
}

/// Placements that cost the same are ranked by the share of VMs that move, and then by the hops of the average byte.
const PER_MOVED: f64 = 1e-3;
const PER_HOP: f64 = 1e-4;

#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub cost: f64,
    /// Rises with the cost, on a scale of logarithms, and breaks its ties.
    pub energy: f64,
}

/// A demand, in the form that is quickest to price.
struct Pair {
    src: u32,
    dst: u32,
    bytes: f64,
    /// Its time at its top rate.
    least_time: f64,
    weight: f64,
}

/// Where a VM is. Paces are in seconds a byte.
#[derive(Clone, Copy, Default)]
struct Seat {
    host: HostId,
    /// The position of its rack among those in use.
    site: usize,
    /// Of sending, and of receiving.
    paces: [f64; 2],
    /// How long it stands still to get here.
    downtime: f64,
    /// How long its host's link needs for all that the tenant sends, and for all that it receives.
    sending: f64,
    receiving: f64,
}

/// The way from one rack in use to another.
#[derive(Clone, Copy, Default)]
struct Way {
    pace: f64,
    hops: f64,
    bytes: f64,
    /// How long its busiest trunk needs for all of the tenant's bytes.
    draining: f64,
}

pub struct Scorer<'a> {
    situation: &'a Situation<'a>,
    settings: &'a Settings,
    /// Where the VMs are now, if anywhere.
    home: Option<&'a [HostId]>,
    pairs: Vec<Pair>,
    bytes: f64,
    seats: Vec<Seat>,
    sites: Vec<RackId>,
    ways: Vec<Way>,
    longest: Vec<f64>,
    /// Bytes by trunk and direction, and out of and into each host. They are all zero between uses.
    trunk_loads: Vec<f64>,
    host_loads: Vec<[f64; 2]>,
}

impl<'a> Scorer<'a> {
    pub fn new(situation: &'a Situation, settings: &'a Settings, home: Option<&'a [HostId]>) -> Self {
        let pairs = situation.demands.iter().map(|demand| Pair {
            src: demand.src as u32,
            dst: demand.dst as u32,
            bytes: demand.bytes,
            least_time: demand.bytes / demand.top_rate,
            weight: if settings.cost == Cost::Utilization { demand.utilization.powf(settings.a) } else { 1.0 },
        });
        Self {
            situation,
            settings,
            home,
            pairs: pairs.collect(),
            bytes: situation.demands.iter().map(|demand| demand.bytes).sum(),
            seats: Vec::new(),
            sites: Vec::new(),
            ways: Vec::new(),
            longest: Vec::new(),
            trunk_loads: vec![0.0; situation.map.links.len()],
            host_loads: vec![[0.0; 2]; situation.free.len()],
        }
    }

    pub fn score(&mut self, hosts: &[HostId]) -> Score {
        self.seat(hosts);
        let Settings { cost, a, b, .. } = *self.settings;
        if cost == Cost::Shared {
            self.share_links();
        }
        let (rates, byte_hops) = self.time_pairs();
        let value = match cost {
            Cost::FinishTime => self.longest.iter().copied().fold(0.0, f64::max),
            Cost::Linear => b * self.bytes / 1e9 - a * rates * 8.0 / 1e9,
            Cost::VmTime | Cost::Utilization | Cost::Shared => self.longest.iter().sum(),
        };
        let size = if cost == Cost::Linear { 1.0 / rates } else { value };
        let moved = self.home.map_or(0, |home| home.iter().zip(hosts).filter(|(old, new)| old != new).count());
        let ties = PER_MOVED * moved as f64 / hosts.len() as f64 + PER_HOP * byte_hops / self.bytes.max(1.0);
        Score { cost: value, energy: size.clamp(f64::MIN_POSITIVE, f64::MAX).ln() + ties }
    }

    fn seat(&mut self, hosts: &[HostId]) {
        let Situation { map, capacities, migration, .. } = *self.situation;
        self.seats.clear();
        self.sites.clear();
        for (vm, &host) in hosts.iter().enumerate() {
            let rack = map.topology.rack_of(host);
            let site = self.sites.iter().position(|&site| site == rack).unwrap_or_else(|| {
                self.sites.push(rack);
                self.sites.len() - 1
            });
            let downtime = match self.home.map(|home| home[vm]) {
                Some(old) if old != host => {
                    migration.pause.secs() + migration.state.as_f64() / capacities.path(map, old, host)
                }
                _ => 0.0,
            };
            let paces = capacities.host(host).map(f64::recip);
            self.seats.push(Seat { host, site, paces, downtime, ..Seat::default() });
        }
        self.ways.clear();
        for &from in &self.sites {
            self.ways.extend(self.sites.iter().map(|&to| Way {
                pace: 1.0 / capacities.across(map, from, to),
                hops: (map.path(from, to).len() + 2) as f64,
                ..Way::default()
            }));
        }
    }

    fn share_links(&mut self) {
        let Situation { map, capacities, .. } = *self.situation;
        let sites = &self.sites;
        for pair in &self.pairs {
            let (src, dst) = (&self.seats[pair.src as usize], &self.seats[pair.dst as usize]);
            if src.host != dst.host {
                self.host_loads[src.host.index()][0] += pair.bytes;
                self.host_loads[dst.host.index()][1] += pair.bytes;
                self.ways[src.site * sites.len() + dst.site].bytes += pair.bytes;
            }
        }
        for seat in &mut self.seats {
            [seat.sending, seat.receiving] =
                [0, 1].map(|way| self.host_loads[seat.host.index()][way] * seat.paces[way]);
        }
        self.seats.iter().for_each(|seat| self.host_loads[seat.host.index()] = [0.0; 2]);

        let paths = || sites.iter().flat_map(|&from| sites.iter().map(move |&to| map.path(from, to)));
        for (path, way) in paths().zip(&self.ways) {
            path.iter().for_each(|hop| self.trunk_loads[hop.link()] += way.bytes);
        }
        for (path, way) in paths().zip(&mut self.ways) {
            let times = path.iter().map(|hop| self.trunk_loads[hop.link()] / capacities.total[hop.link()]);
            way.draining = times.fold(0.0, larger);
        }
        self.trunk_loads.fill(0.0);
    }

    /// Finds each VM's longest time. Returns the sums of the pairs' rates, and of their bytes times their hops.
    fn time_pairs(&mut self) -> (f64, f64) {
        let (mut rates, mut byte_hops) = (0.0, 0.0);
        let (loopback_pace, is_linear) =
            (1.0 / self.situation.capacities.loopback(), self.settings.cost == Cost::Linear);
        self.longest.clear();
        self.longest.resize(self.seats.len(), 0.0);
        for pair in &self.pairs {
            let (src, dst) = (&self.seats[pair.src as usize], &self.seats[pair.dst as usize]);
            let sending = if src.host == dst.host {
                pair.bytes * loopback_pace
            } else {
                let way = &self.ways[src.site * self.sites.len() + dst.site];
                byte_hops += pair.bytes * way.hops;
                let alone = pair.bytes * larger(way.pace, larger(src.paces[0], dst.paces[1]));
                larger(larger(alone, way.draining), larger(src.sending, dst.receiving))
            };
            let time = larger(sending, pair.least_time) + larger(src.downtime, dst.downtime);
            if is_linear {
                rates += pair.bytes / time;
            }
            for vm in [pair.src, pair.dst] {
                let longest = &mut self.longest[vm as usize];
                if time * pair.weight > *longest {
                    *longest = time * pair.weight;
                }
            }
        }
        (rates, byte_hops)
    }
}
