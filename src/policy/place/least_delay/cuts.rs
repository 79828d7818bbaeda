//! The network as nested groups of hosts, each with a way out and a way in.

use crate::model::{LinkId, NodeId};
use crate::policy::place::draft::Side;
use crate::topology::Topology;

/// All the links out of a group of hosts, or all those into it. ECMP spreads flows over them, so they count as one.
pub type Cut = usize;

pub fn cut(group: usize, side: Side) -> Cut {
    2 * group + side as usize
}

/// The groups are the hosts themselves, then the racks and the pods where there are several.
pub struct Cuts {
    pub host_count: usize,
    pub group_count: usize,
    /// For each level, the group of each host.
    pub levels: Vec<Vec<usize>>,
    /// By link: the group that it leaves.
    leaves: Vec<Option<usize>>,
}

impl Cuts {
    pub fn new(topology: &Topology) -> Self {
        let mut cuts = Self {
            host_count: topology.host_count(),
            group_count: 0,
            levels: Vec::new(),
            leaves: vec![None; topology.links().len()],
        };
        let mut is_inside = vec![false; topology.node_count()];
        let hosts = topology.hosts().map(|host| (host.node(), host.index()));
        cuts.add_level(topology, hosts.collect(), (0..topology.host_count()).collect(), &mut is_inside);

        let rack_of = || topology.hosts().map(|host| topology.rack_of(host));
        let tors = topology.racks().map(|rack| (topology.tor(rack), rack.index()));
        cuts.add_level(topology, tors.collect(), rack_of().map(|rack| rack.index()).collect(), &mut is_inside);

        let aggs = topology.racks().flat_map(|rack| topology.uplinks(rack).map(move |link| (link, rack)));
        let aggs = aggs.map(|(link, rack)| (topology.link(link).to, topology.pod_of(rack)));
        cuts.add_level(topology, aggs.collect(), rack_of().map(|rack| topology.pod_of(rack)).collect(), &mut is_inside);
        cuts
    }

    /// `tops` are the highest nodes of each group. Their links to nodes of no lower level lead out of it.
    fn add_level(
        &mut self,
        topology: &Topology,
        tops: Vec<(NodeId, usize)>,
        groups: Vec<usize>,
        is_inside: &mut [bool],
    ) {
        let count = groups.iter().max().map_or(0, |last| last + 1);
        if count < 2 && !self.levels.is_empty() {
            return;
        }
        for &(node, group) in tops.iter().filter(|(node, _)| !is_inside[node.index()]) {
            for &link in topology.links_from(node).iter().filter(|&&link| !is_inside[topology.link(link).to.index()]) {
                self.leaves[link.index()] = Some(self.group_count + group);
            }
        }
        tops.iter().for_each(|(node, _)| is_inside[node.index()] = true);
        self.levels.push(groups.into_iter().map(|group| self.group_count + group).collect());
        self.group_count += count;
    }

    /// The cuts that `link` is part of.
    pub fn of(&self, link: LinkId) -> impl Iterator<Item = Cut> {
        let groups = [self.leaves[link.index()], self.leaves[link.reverse().index()]];
        groups.into_iter().zip(Side::BOTH).filter_map(|(group, side)| Some(cut(group?, side)))
    }

    /// How many seconds a byte takes on each cut. One that has failed is very slow, so that sums stay finite.
    pub fn seconds_per_byte(&self, capacities: &[f64]) -> Vec<f64> {
        let mut rates = vec![None; 2 * self.group_count];
        for (link, capacity) in capacities.iter().enumerate() {
            self.of(LinkId::new(link)).for_each(|cut| *rates[cut].get_or_insert(0.0) += capacity);
        }
        rates.into_iter().map(|rate| rate.map_or(0.0, |rate: f64| rate.max(1.0).recip())).collect()
    }
}
