//! The network as a tenant models it: parallel cables make one trunk, and a rack's host links count as one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Error, HostId, LinkId, NodeId, RackId, Result, limits};
use crate::topology::{Router, Topology};

/// A path is kept for each pair of racks.
const MAX_RACKS: u64 = 2_000;

/// Cables that are taken to have the same share available in one direction.
#[derive(Debug)]
pub struct MergedLink {
    /// A rack's hosts, or one or more routers.
    pub from: String,
    pub to: String,
    pub cables: Vec<LinkId>,
}

impl MergedLink {
    pub fn name(&self) -> String {
        format!("{}->{}", self.from, self.to)
    }

    fn both_ways(one: String, other: String) -> [Self; 2] {
        [(one.clone(), other.clone()), (other, one)].map(|(from, to)| Self { from, to, cables: Vec::new() })
    }
}

/// A merged link, as paths are stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hop(u32);

impl Hop {
    /// The position in [`Map::links`].
    pub fn link(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub struct Map {
    pub topology: Arc<Topology>,
    /// Each rack's host links, in the order of the racks, and then the trunks. Each goes up first, and then down.
    pub links: Vec<MergedLink>,
    efficiency: f64,
    /// By [`LinkId::index`].
    hop_of: Vec<Hop>,
    /// The paths between all pairs of racks, end to end; `starts` has where each begins.
    hops: Vec<Hop>,
    starts: Vec<u32>,
}

impl Map {
    /// `efficiency` is the share of a wire rate that is payload.
    pub fn new(topology: Arc<Topology>, efficiency: f64) -> Result<Self> {
        limits::check(topology.racks().len() as f64, MAX_RACKS, "racks to map")?;
        let links = topology.racks().flat_map(|rack| {
            MergedLink::both_ways(format!("rack{}", rack.index()), topology.name(topology.tor(rack)).into())
        });
        let mut map = Self {
            links: links.collect(),
            hop_of: vec![Hop::default(); topology.links().len()],
            topology,
            efficiency,
            hops: Vec::new(),
            starts: vec![0],
        };
        map.merge_cables();
        map.find_paths()?;
        Ok(map)
    }

    /// The merged link that holds `link`.
    pub fn merged(&self, link: LinkId) -> usize {
        self.hop_of[link.index()].link()
    }

    /// The payload bytes a second of a cable that nobody else uses.
    pub fn nominal(&self, link: LinkId) -> f64 {
        self.topology.link(link).rate.bytes_per_sec() * self.efficiency
    }

    /// The trunks from one rack to another.
    #[inline]
    pub fn path(&self, from: RackId, to: RackId) -> &[Hop] {
        let pair = from.index() * self.topology.racks().len() + to.index();
        &self.hops[self.starts[pair] as usize..self.starts[pair + 1] as usize]
    }

    /// Every merged link between two hosts.
    pub fn between(&self, src: HostId, dst: HostId) -> impl Iterator<Item = usize> {
        let (from, to) = (self.topology.rack_of(src), self.topology.rack_of(dst));
        let links = self.path(from, to).iter().map(|hop| hop.link()).chain([2 * from.index(), 2 * to.index() + 1]);
        links.filter(move |_| src != dst)
    }

    fn merge_cables(&mut self) {
        let topology = &*self.topology;
        let (group_of, groups) = group_routers(topology);
        let mut trunks = BTreeMap::new();
        for cable in topology.link_ids().step_by(2) {
            let ends = [topology.link(cable).from, topology.link(cable).to];
            let [from, to] = ends.map(|node| group_of[node.index()]);
            let merged = match ends.into_iter().position(|node| topology.is_host(node)) {
                Some(end) => 2 * topology.rack_of(HostId::new(ends[end].index())).index() + end,
                None => {
                    let upward = trunks.entry((from.min(to), from.max(to))).or_insert_with(|| {
                        let [lower, upper] =
                            [from.min(to), from.max(to)].map(|group| group_name(topology, &groups[group]));
                        self.links.extend(MergedLink::both_ways(lower, upper));
                        self.links.len() - 2
                    });
                    *upward + usize::from(from > to)
                }
            };
            for (cable, merged) in [(cable, merged), (cable.reverse(), merged ^ 1)] {
                self.links[merged].cables.push(cable);
                self.hop_of[cable.index()] = Hop(merged as u32);
            }
        }
    }

    fn find_paths(&mut self) -> Result<()> {
        let topology = &*self.topology;
        let mut router = Router::new(self.topology.clone(), 0);
        let first_hosts = || topology.racks().map(|rack| topology.hosts_in(rack)[0]);
        for (src, dst) in first_hosts().flat_map(|src| first_hosts().map(move |dst| (src, dst))) {
            let route = router.route(src, dst, 0).ok_or_else(|| {
                let (src, dst) = (topology.name(src.node()), topology.name(dst.node()));
                Error::input(format!("any two hosts may have to talk, but no path leads from {src} to {dst}"))
                    .with_help("add links that join them; hosts do not forward")
            })?;
            let hops = route.iter().map(|link| self.hop_of[link.index()]);
            self.hops.extend(hops.filter(|hop| hop.link() >= 2 * topology.racks().len()));
            self.starts.push(self.hops.len() as u32);
        }
        Ok(())
    }
}

/// Tier by tier from the racks up, routers that serve the same groups below make a group.
/// Returns each router's group, by node, and each group's routers. Those that no rack reaches stay in group 0.
fn group_routers(topology: &Topology) -> (Vec<usize>, Vec<Vec<NodeId>>) {
    let (mut group_of, mut groups) = (vec![0; topology.node_count()], vec![Vec::new()]);
    let mut tier: Vec<Vec<NodeId>> = topology.racks().map(|rack| vec![topology.tor(rack)]).collect();
    while !tier.is_empty() {
        let first = groups.len();
        for routers in tier {
            routers.iter().for_each(|router| group_of[router.index()] = groups.len());
            groups.push(routers);
        }
        let mut served = BTreeMap::<NodeId, Vec<usize>>::new();
        for (group, routers) in groups.iter().enumerate().skip(first) {
            let above =
                routers.iter().flat_map(|&router| topology.links_from(router)).map(|&link| topology.link(link).to);
            for router in above.filter(|&node| !topology.is_host(node) && group_of[node.index()] == 0) {
                served.entry(router).or_default().push(group);
            }
        }
        let mut alike = BTreeMap::<Vec<usize>, Vec<NodeId>>::new();
        for (router, mut below) in served {
            below.dedup();
            alike.entry(below).or_default().push(router);
        }
        tier = alike.into_values().collect();
    }
    (group_of, groups)
}

fn group_name(topology: &Topology, routers: &[NodeId]) -> String {
    match routers {
        [first, _, _, .., last] => format!("{}..{}", topology.name(*first), topology.name(*last)),
        few => few.iter().map(|&router| topology.name(router)).collect::<Vec<_>>().join("+"),
    }
}

#[cfg(test)]
impl Map {
    /// Three tiers with two routers in each group, whose every link carries one payload byte a second.
    pub fn for_test(pods: usize, racks_per_pod: usize, hosts_per_rack: usize) -> Arc<Self> {
        let shape = format!("pods = {pods}\nracks_per_pod = {racks_per_pod}\nhosts_per_rack = {hosts_per_rack}");
        let text = format!("kind = 'three-tier'\n{shape}\naggs_per_pod = 2\ncores = 2\nrate = '8bit/s'");
        Arc::new(Self::new(Arc::new(crate::topology::from_toml(&text).unwrap()), 1.0).unwrap())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::from_toml;

    fn names(map: &Map, src: usize, dst: usize) -> Vec<String> {
        map.between(HostId::new(src), HostId::new(dst)).map(|link| map.links[link].name()).collect()
    }

    #[test]
    fn parallel_routers_merge_tier_by_tier() {
        let map = Map::for_test(4, 6, 2);
        assert_eq!(map.links.len(), 2 * (24 + 24 + 4));
        assert_eq!(names(&map, 0, 2), ["tor0->agg0+agg1", "agg0+agg1->tor1", "rack0->tor0", "tor1->rack1"]);
        assert_eq!(names(&map, 0, 47)[1..3], ["agg0+agg1->core0+core1", "core0+core1->agg6+agg7"]);
        assert!(names(&map, 5, 5).is_empty());

        let tree = Map::new(Arc::new(from_toml("kind = 'fat-tree'\nk = 4\nrate = '1Gbit/s'").unwrap()), 1.0).unwrap();
        assert_eq!(names(&tree, 0, 15)[1], "agg0+agg1->core0..core3");
    }

    #[test]
    fn the_two_ways_along_a_trunk_are_told_apart() {
        let map = Map::for_test(1, 2, 1);
        assert_eq!(names(&map, 1, 0), ["tor1->agg0+agg1", "agg0+agg1->tor0", "rack1->tor1", "tor0->rack0"]);
        for link in map.links.iter().filter(|link| link.from == "tor0") {
            assert!(link.cables.iter().all(|&cable| map.topology.link_name(cable).starts_with("tor0->")));
        }
    }
}
