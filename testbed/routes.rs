//! The routes that programs use: every shortest working path, of which the kernel's hash picks one for each connection.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;

use crate::testbed::address;
use crate::testbed::netlink::route::Prefix;
use crate::testbed::plan::Plan;

/// The links over which one node reaches each prefix.
pub type Table = BTreeMap<Prefix, Vec<usize>>;

const EVERYTHING: Prefix = Prefix { start: Ipv4Addr::UNSPECIFIED, length: 0 };

/// Consecutive nodes that are all reached over the same links.
struct Stretch {
    nodes: std::ops::Range<usize>,
    links: Vec<usize>,
}

/// The table of each namespace. Hosts relay nothing.
pub fn tables(plan: &Plan, down: &[bool]) -> Vec<Table> {
    let leaving = plan.links_by_node();
    let mut stretches: Vec<Vec<Stretch>> = (0..plan.namespace_count()).map(|_| Vec::new()).collect();
    let is_stub = |node: usize| node < plan.host_count && leaving[node].len() == 1;
    let mut links = Vec::new();
    for target in 0..stretches.len() {
        let hops = distances(plan, &leaving, down, target);
        for node in (0..stretches.len()).filter(|&node| !is_stub(node)) {
            links.clear();
            links.extend(leaving[node].iter().filter(|&&link| {
                let next = plan.links[link].to;
                !down[link] && hops[next] < hops[node] && (next == target || next >= plan.host_count)
            }));
            match stretches[node].last_mut() {
                Some(last) if last.links == links => last.nodes.end += 1,
                _ => stretches[node].push(Stretch { nodes: target..target + 1, links: links.clone() }),
            }
        }
    }
    let table = |(node, stretches): (usize, Vec<Stretch>)| {
        if is_stub(node) {
            return Table::from([(EVERYTHING, leaving[node].clone())]);
        }
        let reached = stretches.iter().filter(|stretch| !stretch.links.is_empty());
        reached.flat_map(|stretch| prefixes(&stretch.nodes).map(|prefix| (prefix, stretch.links.clone()))).collect()
    };
    stretches.into_iter().enumerate().map(table).collect()
}

/// How many links each node is from `target`.
fn distances(plan: &Plan, leaving: &[Vec<usize>], down: &[bool], target: usize) -> Vec<u32> {
    let mut hops = vec![u32::MAX; leaving.len()];
    hops[target] = 0;
    let mut frontier = VecDeque::from([target]);
    while let Some(node) = frontier.pop_front() {
        for &link in leaving[node].iter().filter(|&&link| !down[link ^ 1]) {
            let before = plan.links[link].to;
            if hops[before] == u32::MAX {
                hops[before] = hops[node] + 1;
                frontier.extend((before >= plan.host_count).then_some(before));
            }
        }
    }
    hops
}

/// The fewest prefixes that hold exactly these nodes' addresses.
fn prefixes(nodes: &std::ops::Range<usize>) -> impl Iterator<Item = Prefix> + use<> {
    let (mut start, end) = (address::of_node(nodes.start).to_bits(), address::of_node(nodes.end).to_bits());
    std::iter::from_fn(move || {
        let free_bits = start.trailing_zeros().min((end - start).checked_ilog2()?);
        let prefix = Prefix { start: start.into(), length: 32 - free_bits as u8 };
        start += 1 << free_bits;
        Some(prefix)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_cover_a_range_exactly() {
        for range in [0..0, 0..1, 0..32, 31..63, 254..1025] {
            let addresses =
                |prefix: Prefix| (0..1_u32 << (32 - prefix.length)).map(move |n| prefix.start.to_bits() + n);
            let covered: Vec<u32> = prefixes(&range).flat_map(addresses).collect();
            assert_eq!(covered, range.map(|node| address::of_node(node).to_bits()).collect::<Vec<_>>());
        }
        assert_eq!(prefixes(&(31..63)).count(), 1);
    }
}
