//! Cuts a network into parts that can run side by side. It looks at the topology alone, so that no result depends on
//! how many threads there are.

use std::cmp::Reverse;

use super::ORDINARY_PACKET;
use crate::fabric::packet::target::MOST_PARTS;
use crate::model::{NodeId, Time};
use crate::topology::{Link, Topology};

/// The engine hears of a flow's end when its window is over, so a window is short however long the cables are.
const LONGEST_WINDOW: Time = Time::from_micros(5);
const SHORTEST_WINDOW: Time = Time::from_picos(1000);
/// A network whose links together cannot send this many packets in a window has too little work to share.
const FEWEST_PACKETS: f64 = 4096.0;
/// Every part sends to every other, and mail is cheap only in batches. So there are as many parts as leave this many of a
/// window's packets for each pair of them. It was chosen on fat-trees of k = 16 and 32.
const PACKETS_A_PAIR: f64 = 80.0;
const FEWEST_LINKS_A_PART: usize = 128;
/// With fewer pods than this, the parts are made of racks.
const FEWEST_PODS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Place {
    part: u8,
    /// Each of its ports belongs to the part that it leads to, so a packet that crosses it is mailed once and not twice.
    /// That needs ports which share nothing: no buffer, and no balancer.
    is_split: bool,
}

pub struct Partition {
    /// By node.
    nodes: Vec<Place>,
    pub count: usize,
    /// Nothing that one part does can reach another sooner. `None` if there is one part.
    pub window: Option<Time>,
}

impl Partition {
    pub fn whole(topology: &Topology) -> Self {
        Self { nodes: vec![Place::default(); topology.node_count()], count: 1, window: None }
    }

    pub fn of(topology: &Topology) -> Self {
        let rate: f64 = topology.links().iter().map(|link| link.rate.bytes_per_sec()).sum();
        let packets = |window: Option<Time>| rate * window.unwrap_or_default().secs() / ORDINARY_PACKET.as_f64();
        let most = topology.links().len() / FEWEST_LINKS_A_PART;
        let finest = packets(Self::into_at_most(topology, most).window);
        if finest < FEWEST_PACKETS {
            return Self::whole(topology);
        }
        Self::into_at_most(topology, most.min((finest / PACKETS_A_PAIR).sqrt().round() as usize))
    }

    /// The part that has the port of `link`.
    pub fn part_of(&self, link: &Link) -> usize {
        let from = self.nodes[link.from.index()];
        if from.is_split { self.nodes[link.to.index()].part } else { from.part }.into()
    }

    /// Each part has a run of whole pods or racks, and its share of the routers above them.
    pub fn into_at_most(topology: &Topology, most: usize) -> Self {
        let pods = topology.racks().map(|rack| topology.pod_of(rack) + 1).max().unwrap_or(0);
        let groups = if pods >= FEWEST_PODS { pods } else { topology.racks().len() };
        let groups_a_part = groups.div_ceil(most.clamp(1, MOST_PARTS));
        if groups <= groups_a_part {
            return Self::whole(topology);
        }
        let mut dealer = Dealer { topology, places: vec![None; topology.node_count()], ports: [0; MOST_PARTS] };
        for rack in topology.racks() {
            let part = if pods >= FEWEST_PODS { topology.pod_of(rack) } else { rack.index() } / groups_a_part;
            let nodes = topology.hosts_in(rack).iter().map(|host| host.node()).chain([topology.tor(rack)]);
            nodes.for_each(|node| dealer.give(node, part, false));
        }
        dealer.deal_upwards();
        let nodes = dealer.places.into_iter().map(Option::unwrap_or_default).collect();
        let cut = Self { nodes, count: groups.div_ceil(groups_a_part), window: None };
        let is_cut = |link: &&Link| {
            let to = cut.nodes[link.to.index()];
            to.is_split || cut.part_of(link) != usize::from(to.part)
        };
        match topology.links().iter().filter(is_cut).map(|link| link.delay).fold(LONGEST_WINDOW, Time::min) {
            window if window < SHORTEST_WINDOW => Self::whole(topology),
            window => Self { window: Some(window), ..cut },
        }
    }
}

struct Dealer<'a> {
    topology: &'a Topology,
    /// By node.
    places: Vec<Option<Place>>,
    /// By part.
    ports: [usize; MOST_PARTS],
}

impl Dealer<'_> {
    fn give(&mut self, node: NodeId, part: usize, is_split: bool) {
        if self.places[node.index()].is_none() {
            self.places[node.index()] = Some(Place { part: part as u8, is_split });
            self.ports[part] += self.topology.links_from(node).len();
        }
    }

    /// Tier by tier, each router joins the part that it has the most cables to, and of those the smallest.
    fn deal_upwards(&mut self) {
        let topology = self.topology;
        let links = |node| topology.links_from(node).iter().map(|&link| topology.link(link));
        let mut tier = Vec::from_iter((0..topology.node_count()).map(NodeId::new));
        tier.retain(|node| self.places[node.index()].is_some());
        while !tier.is_empty() {
            tier = tier
                .into_iter()
                .flat_map(links)
                .map(|link| link.to)
                .filter(|node| self.places[node.index()].is_none())
                .collect();
            tier.sort_unstable();
            tier.dedup();
            for &node in &tier {
                let mut cables = [0; MOST_PARTS];
                links(node)
                    .filter_map(|link| self.places[link.to.index()])
                    .for_each(|other| cables[usize::from(other.part)] += 1);
                let best =
                    (0..MOST_PARTS).min_by_key(|&part| (Reverse(cables[part]), self.ports[part])).unwrap_or_default();
                let shares_nothing = topology.balance.is_ecmp() && links(node).all(|link| link.port.sharing.is_none());
                self.give(node, best, shares_nothing && cables[best] < cables.iter().sum());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::from_toml;

    fn fat_tree(keys: &str) -> Topology {
        from_toml(&format!("kind = 'fat-tree'\nrate = '10Gbit/s'\n{keys}")).unwrap()
    }

    #[test]
    fn a_large_fat_tree_is_cut_into_pods_with_equal_shares_of_the_cores() {
        for keys in ["", "shared_buffer = '1MB'"] {
            let tree = fat_tree(&format!("k = 16\ndelay = '1us'\n{keys}"));
            let cut = Partition::of(&tree);
            assert_eq!((cut.count, cut.window), (8, Some(Time::from_micros(1))));
            assert!(
                (0..8).all(|part| tree.links().iter().filter(|link| cut.part_of(link) == part).count() == 6144 / 8)
            );
        }
        assert_eq!(Partition::of(&fat_tree("k = 16\ndelay = '1ms'")).window, Some(LONGEST_WINDOW));
    }

    #[test]
    fn a_small_network_or_one_with_no_delay_stays_whole() {
        for keys in ["k = 8", "k = 16\ndelay = '0s'", "k = 16\ntier.agg.delay = '0s'"] {
            assert_eq!(Partition::of(&fat_tree(keys)).count, 1, "{keys}");
        }
    }
}
