//! Per-flow ECMP over shortest working paths.
//!
//! A route follows a table of each router's distance to the routers that lead into the destination's rack. Racks with
//! the same such routers share a table, so a leaf-spine needs one and a fat-tree one for each pod.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Topology;
use crate::model::random::mix;
use crate::model::{HostId, LinkId, NodeId, Route};

const UNREACHABLE: u32 = u32::MAX;
/// The tables are dropped when they reach this many entries, 32 MB.
const MOST_CACHED: usize = 8 << 20;

type Choices<T> = SmallVec<[T; 32]>;

/// Chooses the path of every flow, in every mode.
pub struct Router {
    topology: Arc<Topology>,
    seed: u64,
    failed: Vec<bool>,
    /// For each router, its links to other routers and the positions of those among the routers.
    trunks: Vec<Vec<(LinkId, u32)>>,
    tables: Tables,
}

#[derive(Default)]
struct Tables {
    /// Each router's distance in links to the nearest of some entrances.
    distances: Vec<Vec<u32>>,
    by_entrances: FxHashMap<Vec<u32>, usize>,
    by_target: FxHashMap<NodeId, usize>,
    entries: usize,
}

impl Router {
    pub fn new(topology: Arc<Topology>, seed: u64) -> Self {
        let routers = (topology.host_count()..topology.node_count()).map(NodeId::new);
        let trunks = routers.map(|router| links_to_routers(&topology, router).collect()).collect();
        Self { failed: vec![false; topology.links().len()], topology, seed, trunks, tables: Tables::default() }
    }

    /// Takes one direction of a cable out of use, or back into it. Returns whether that is news.
    pub fn set_failed(&mut self, link: LinkId, failed: bool) -> bool {
        let is_news = std::mem::replace(&mut self.failed[link.index()], failed) != failed;
        if is_news {
            self.tables = Tables::default();
        }
        is_news
    }

    /// One of the shortest working paths, the same for the same `key`; `None` if the network is cut between the two.
    pub fn route(&mut self, src: HostId, dst: HostId, key: u64) -> Option<Route> {
        self.route_by_card(src, dst, key, None)
    }

    /// As [`Router::route`]. If all the links of `src` lead there, it leaves by number `card`, counted round.
    pub fn route_by_card(&mut self, src: HostId, dst: HostId, key: u64, card: Option<u16>) -> Option<Route> {
        let mut route = Route::new();
        if src == dst {
            return Some(route);
        }
        let hash = mix(mix(self.seed, key), u64::from(src.0) << 32 | u64::from(dst.0));
        // The first link goes by the hash's remainder, and the later ones by all of it.
        let cards = self.topology.links_from(src.node()).len() as u64;
        let hash = card.filter(|_| cards > 1).map_or(hash, |card| (hash >> 32) * cards + u64::from(card));
        let (gateway, last) = self.topology.gateway(dst);
        self.walk(src.node(), gateway, hash, &mut route)?;
        if let Some(last) = last {
            route.push(self.working(last)?);
        }
        Some(route)
    }

    /// The working links from the router `node` that lie on a shortest path to `target`, which is another node.
    pub fn next_hops(&mut self, node: NodeId, target: NodeId) -> Vec<LinkId> {
        let (table, router) = (self.table_for(target), node.index() - self.topology.host_count());
        let distances = &self.tables.distances[table];
        match distances[router] {
            0 => self.last_links(router as u32, target).collect(),
            _ => {
                self.all_nearest(self.trunks[router].iter().copied(), distances).iter().map(|&(link, _)| link).collect()
            }
        }
    }

    fn last_links(&self, router: u32, target: NodeId) -> impl Iterator<Item = LinkId> {
        self.entrances(target).filter(move |&(_, entrance)| entrance == router).map(|(link, _)| link)
    }

    fn working(&self, link: LinkId) -> Option<LinkId> {
        (!self.failed[link.index()]).then_some(link)
    }

    /// Appends a path from the host `src` to `target`.
    fn walk(&mut self, src: NodeId, target: NodeId, hash: u64, route: &mut Route) -> Option<()> {
        let direct = self.topology.links_from(src).iter().filter(|&&link| self.topology.link(link).to == target);
        if let Some(link) = pick(&Choices::from_iter(direct.filter_map(|&link| self.working(link))), hash) {
            route.push(link);
            return Some(());
        }
        let table = self.table_for(target);
        let (topology, distances) = (&*self.topology, &self.tables.distances[table]);
        let (mut link, mut router) = pick(&self.all_nearest(links_to_routers(topology, src), distances), hash)?;
        route.push(link);
        while distances[router as usize] > 0 {
            let onward = self.trunks[router as usize].iter().copied();
            (link, router) = pick(&self.all_nearest(onward, distances), mix(hash, router.into()))?;
            route.push(link);
        }
        route.push(pick(&Choices::from_iter(self.last_links(router, target)), mix(hash, router.into()))?);
        Some(())
    }

    /// The working `links` that end nearest to the table's entrances.
    #[inline]
    fn all_nearest(&self, links: impl Iterator<Item = (LinkId, u32)>, distances: &[u32]) -> Choices<(LinkId, u32)> {
        let (mut least, mut best) = (UNREACHABLE - 1, Choices::new());
        for (link, router) in links {
            let distance = distances[router as usize];
            if distance <= least && !self.failed[link.index()] {
                if distance < least {
                    least = distance;
                    best.clear();
                }
                best.push((link, router));
            }
        }
        best
    }

    /// The working links from routers into `node`, each with its router.
    fn entrances(&self, node: NodeId) -> impl Iterator<Item = (LinkId, u32)> {
        let router = node.index().checked_sub(self.topology.host_count());
        let of_router = router.map_or(&[][..], |router| &self.trunks[router]).iter().copied();
        let of_host = router.is_none().then(|| links_to_routers(&self.topology, node)).into_iter().flatten();
        of_router.chain(of_host).filter_map(|(out, router)| Some((self.working(out.reverse())?, router)))
    }

    fn table_for(&mut self, target: NodeId) -> usize {
        if let Some(&table) = self.tables.by_target.get(&target) {
            return table;
        }
        let mut entrances: Vec<u32> = self.entrances(target).map(|(_, router)| router).collect();
        entrances.sort_unstable();
        entrances.dedup();
        let table = self.tables.by_entrances.get(&entrances).copied().unwrap_or_else(|| self.add_table(entrances));
        self.tables.by_target.insert(target, table);
        table
    }

    /// A breadth-first search backwards from `entrances`.
    fn add_table(&mut self, entrances: Vec<u32>) -> usize {
        let mut distances = vec![UNREACHABLE; self.trunks.len()];
        entrances.iter().for_each(|&router| distances[router as usize] = 0);
        let mut queue = std::collections::VecDeque::from(entrances.clone());
        while let Some(router) = queue.pop_front() {
            for &(out, neighbour) in &self.trunks[router as usize] {
                if distances[neighbour as usize] == UNREACHABLE && !self.failed[out.reverse().index()] {
                    distances[neighbour as usize] = distances[router as usize] + 1;
                    queue.push_back(neighbour);
                }
            }
        }
        if self.tables.entries >= MOST_CACHED {
            self.tables = Tables::default();
        }
        let table = self.tables.distances.len();
        self.tables.entries += distances.len() + entrances.len();
        self.tables.distances.push(distances);
        self.tables.by_entrances.insert(entrances, table);
        table
    }
}

impl Topology {
    /// The node that paths to `host` are sought to. The usual host has one link, so that is its rack's router, and
    /// comes with the link from there.
    pub(crate) fn gateway(&self, host: HostId) -> (NodeId, Option<LinkId>) {
        match *self.links_from(host.node()) {
            [only] if !self.is_host(self.link(only).to) => (self.link(only).to, Some(only.reverse())),
            _ => (host.node(), None),
        }
    }
}

fn pick<T: Copy>(choices: &[T], hash: u64) -> Option<T> {
    match choices {
        &[only] => Some(only),
        _ => choices.get(hash.checked_rem(choices.len() as u64)? as usize).copied(),
    }
}

/// The links from `node` to routers, each with that router's position among the routers.
fn links_to_routers(topology: &Topology, node: NodeId) -> impl Iterator<Item = (LinkId, u32)> {
    let router = |link| topology.link(link).to.0.checked_sub(topology.host_count() as u32);
    topology.links_from(node).iter().filter_map(move |&link| Some((link, router(link)?)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::topology::builder::Builder;
    use crate::topology::from_toml;
    use crate::topology::link_keys::LinkKeys;

    #[test]
    fn spreads_flows_evenly_over_the_cores_and_repeats_itself() {
        let tree = Arc::new(from_toml("kind = 'fat-tree'\nk = 8\nrate = '1Gbit/s'").unwrap());
        let (mut router, mut twin) = (Router::new(tree.clone(), 1), Router::new(tree.clone(), 1));
        let (src, dst, mut uses) = (HostId::new(0), HostId::new(127), BTreeMap::new());
        for key in 0..16_000 {
            let route = router.route(src, dst, key).unwrap();
            assert_eq!((route.len(), Some(&route)), (6, twin.route(src, dst, key).as_ref()));
            *uses.entry(tree.link(route[2]).to).or_insert(0) += 1;
        }
        assert!(uses.len() == 16 && uses.values().all(|count| (880..1120).contains(count)), "{uses:?}");
    }

    #[test]
    fn spreads_flows_over_every_one_of_parallel_cables() {
        let racks = "kind = 'leaf-spine'\nracks = 2\nhosts_per_rack = 1\ncores = 2\nrate = '1Gbit/s'";
        let racks = Arc::new(from_toml(&format!("{racks}\nparallel = 3\ntier.host.parallel = 2")).unwrap());
        let (mut router, mut uses) = (Router::new(racks.clone(), 1), BTreeMap::new());
        for link in (0..6000).flat_map(|key| router.route(HostId::new(0), HostId::new(1), key).unwrap()) {
            *uses.entry(link).or_insert(0) += 1;
        }
        let is_even = |(&link, count): (&LinkId, &i32)| {
            let is_trunk = !racks.is_host(racks.link(link).from.min(racks.link(link).to));
            count.abs_diff(if is_trunk { 1000 } else { 3000 }) < 150
        };
        assert!(uses.len() == 2 + 6 + 6 + 2 && uses.iter().all(is_even), "{uses:?}");
    }

    #[test]
    fn the_racks_of_a_pod_share_one_table() {
        let tree = Arc::new(from_toml("kind = 'fat-tree'\nk = 8\nrate = '1Gbit/s'").unwrap());
        let mut router = Router::new(tree.clone(), 1);
        assert!(tree.hosts().all(|dst| router.route(HostId::new(0), dst, 0).is_some()));
        assert_eq!(router.tables.distances.len(), 8);
    }

    /// The fewest working links from `src` to `dst`, by Bellman-Ford.
    fn fewest_links(graph: &Topology, failed: &[bool], src: NodeId, dst: NodeId) -> Option<usize> {
        let mut distances = vec![None; graph.node_count()];
        distances[src.index()] = Some(0);
        for distance in 0..graph.node_count() {
            for (link, _) in graph.links().iter().zip(failed).filter(|(_, failed)| !**failed) {
                if distances[link.from.index()] == Some(distance) && (link.from == src || !graph.is_host(link.from)) {
                    distances[link.to.index()].get_or_insert(distance + 1);
                }
            }
        }
        distances[dst.index()]
    }

    proptest! {
        #[test]
        fn finds_a_shortest_working_path_in_any_graph(
            cables in prop::collection::vec((0..11usize, 0..11usize), 0..28),
            changes in prop::collection::vec((any::<prop::sample::Index>(), prop::bool::weighted(0.8)), 1..8),
        ) {
            let mut builder = Builder::new(4.0, 28.0).unwrap();
            builder.tier("n", 11);
            let keys = LinkKeys { rate: "1Gbit/s".parse().ok(), ..LinkKeys::default() };
            for (a, b) in cables.into_iter().chain([(4, 5)]) {
                builder.join_listed(NodeId::new(a), NodeId::new(b), &keys).ok();
            }
            let graph = Arc::new(builder.finish(|_| 0));
            let mut router = Router::new(graph.clone(), 7);
            for (link, failed) in changes {
                router.set_failed(LinkId::new(link.index(graph.links().len())), failed);
                for (src, dst) in graph.hosts().flat_map(|src| graph.hosts().map(move |dst| (src, dst))) {
                    let route = router.route(src, dst, 3);
                    let expected = fewest_links(&graph, &router.failed, src.node(), dst.node());
                    prop_assert_eq!(route.as_ref().map(Route::len), expected);
                    let mut at = src.node();
                    for &link in route.iter().flatten() {
                        prop_assert!(graph.link(link).from == at && !router.failed[link.index()]);
                        prop_assert!(at == src.node() || !graph.is_host(at));
                        at = graph.link(link).to;
                    }
                    prop_assert!(route.is_none() || at == dst.node());
                }
            }
        }
    }
}
