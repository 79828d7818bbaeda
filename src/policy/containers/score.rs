//! What a placement costs: the links that its traffic crosses, and how it loads machines.

use serde::{Deserialize, Serialize};

use super::constraints;
use crate::workload::cluster::{Cluster, Level, Placement, Resources};

/// Traffic is in the cluster's unit, and shares are fractions of 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scores {
    /// Traffic times the links that it crosses.
    pub cost: f64,
    pub total_traffic: f64,
    /// The cost of each unit of traffic.
    pub mean_links: Option<f64>,
    pub on_machine: Option<f64>,
    /// What stays on a machine included.
    pub in_rack: Option<f64>,
    pub busiest_host_link: Option<LinkUse>,
    pub busiest_uplink: Option<LinkUse>,
    /// Each direction counts; `None` where no rate is known.
    pub overloaded_links: Option<usize>,
    /// The most services that are wholly in one rack.
    pub services_lost_with_a_rack: Option<usize>,
    /// Over the machines in use.
    pub cpu: Spread,
    pub memory: Spread,
    pub machines_used: usize,
    pub violations: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkUse {
    /// Of the machine or the rack.
    pub name: String,
    /// `out` or `in`.
    pub direction: String,
    pub traffic: f64,
    pub utilization: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub mean: f64,
    pub variance: f64,
    pub max: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count;
        let variance = values.clone().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        Self { mean, variance, max: values.fold(0.0, f64::max) }
    }
}

/// What crosses the link of a machine, a rack or a pod.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub sent: f64,
    pub received: f64,
    pub rate: Option<f64>,
}

impl Load {
    /// Of its busier direction.
    pub fn utilization(self) -> Option<f64> {
        Some(self.sent.max(self.received) / self.rate?)
    }
}

/// For each service, the places that hold it, in rising order, each with its share of the replicas.
pub fn shares(cluster: &Cluster, placement: &Placement, level: Level) -> Vec<Vec<(usize, f64)>> {
    let place_of = |container: usize| cluster.place_of(cluster.nodes[placement[container]].machine, level);
    let each = cluster.services.iter().map(|service| {
        let mut places: Vec<usize> = service.containers.clone().map(place_of).collect();
        places.sort_unstable();
        places.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as f64 / places.len() as f64)).collect()
    });
    each.collect()
}

/// The traffic at one level.
pub struct Tier {
    pub loads: Vec<Load>,
    /// The share of each pair's traffic that leaves its place.
    pub leaving: Vec<f64>,
}

impl Tier {
    fn new(cluster: &Cluster, placement: &Placement, level: Level) -> Self {
        let shares = shares(cluster, placement, level);
        let mut loads: Vec<Load> =
            cluster.rates(level).into_iter().map(|rate| Load { rate, ..Load::default() }).collect();
        // What of `service`'s end of a pair has to cross the link of each place.
        let crossing = |service: usize, peer: usize| {
            let theirs: &[(usize, f64)] = &shares[peer];
            shares[service].iter().map(move |&(place, share)| {
                let found = theirs.binary_search_by_key(&place, |&(place, _)| place);
                (place, share - found.map_or(0.0, |position| cluster.balancing.kept(share, theirs[position].1)))
            })
        };
        let leaving = cluster.pairs.iter().map(|pair| {
            crossing(pair.from, pair.to).for_each(|(place, share)| loads[place].sent += share * pair.traffic);
            crossing(pair.to, pair.from).for_each(|(place, share)| loads[place].received += share * pair.traffic);
            crossing(pair.from, pair.to).map(|(_, share)| share).sum::<f64>().min(1.0)
        });
        Self { leaving: leaving.collect(), loads }
    }

    fn busiest<'a>(&self, name_of: impl Fn(usize) -> &'a str) -> Option<LinkUse> {
        let height = |load: &Load| load.utilization().unwrap_or(load.sent.max(load.received));
        let (place, load) = self.loads.iter().enumerate().rev().max_by(|a, b| height(a.1).total_cmp(&height(b.1)))?;
        let (direction, traffic) = if load.sent >= load.received { ("out", load.sent) } else { ("in", load.received) };
        let (name, direction) = (name_of(place).into(), direction.into());
        Some(LinkUse { name, direction, traffic, utilization: load.utilization() })
    }
}

/// A placement, machine by machine and pair by pair.
pub struct Assessment<'a> {
    cluster: &'a Cluster,
    placement: &'a Placement,
    pub machines: Tier,
    pub racks: Tier,
    pods: Tier,
    /// For each machine, its containers and the share of it that they take.
    pub uses: Vec<(usize, Resources)>,
}

impl<'a> Assessment<'a> {
    pub fn new(cluster: &'a Cluster, placement: &'a Placement) -> Self {
        let [machines, racks, pods] = Level::ALL.map(|level| Tier::new(cluster, placement, level));
        let mut uses = vec![(0, Resources::ZERO); cluster.machines.len()];
        for (container, &node) in placement.0.iter().enumerate() {
            let (count, used) = &mut uses[cluster.nodes[node].machine];
            *count += 1;
            *used += cluster.service_of(container).demand.share_of(cluster.machine_of(node).capacity);
        }
        Self { cluster, placement, machines, racks, pods, uses }
    }

    /// The cost of one pair.
    pub fn cost(&self, pair: usize) -> f64 {
        let levels_left: f64 = [&self.machines, &self.racks, &self.pods].iter().map(|tier| tier.leaving[pair]).sum();
        2.0 * levels_left * self.cluster.pairs[pair].traffic
    }

    pub fn scores(&self) -> Scores {
        let cluster = self.cluster;
        let total_traffic = cluster.total_traffic();
        let cost = (0..cluster.pairs.len()).fold(0.0, |sum, pair| sum + self.cost(pair));
        let per_traffic = |amount: f64| (total_traffic > 0.0).then(|| amount / total_traffic);
        let kept = |tier: &Tier| {
            per_traffic(cluster.pairs.iter().zip(&tier.leaving).map(|(pair, left)| pair.traffic * (1.0 - left)).sum())
        };
        let used = self.uses.iter().filter(|(containers, _)| *containers > 0).map(|&(_, used)| used);
        Scores {
            cost,
            total_traffic,
            mean_links: per_traffic(cost),
            on_machine: kept(&self.machines),
            in_rack: kept(&self.racks).filter(|_| cluster.has_racks),
            busiest_host_link: self.machines.busiest(|machine| &cluster.machines[machine].name),
            busiest_uplink: self.racks.busiest(|rack| &cluster.racks[rack].name).filter(|_| cluster.has_racks),
            overloaded_links: self.overloaded_links(),
            services_lost_with_a_rack: cluster.has_racks.then(|| self.most_services_in_one_rack()),
            cpu: Spread::of(used.clone().map(|used| used.cpu)),
            memory: Spread::of(used.clone().map(|used| used.memory)),
            machines_used: used.count(),
            violations: constraints::violations(cluster, self.placement),
        }
    }

    fn overloaded_links(&self) -> Option<usize> {
        let loads = self.machines.loads.iter().chain(&self.racks.loads);
        let over =
            |load: &Load| load.rate.map(|rate| usize::from(load.sent > rate) + usize::from(load.received > rate));
        loads.filter_map(over).reduce(|sum, count| sum + count)
    }

    fn most_services_in_one_rack(&self) -> usize {
        let mut wholly_in = vec![0; self.cluster.racks.len()];
        for racks in shares(self.cluster, self.placement, Level::Rack) {
            if let [(rack, _)] = racks[..] {
                wholly_in[rack] += 1;
            }
        }
        wholly_in.into_iter().max().unwrap_or(0)
    }
}
