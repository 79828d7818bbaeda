//! Blender's Refine and Split: an application's containers as a sequence, cut into hot, warm and cold blocks.
//!
//! The sequence starts with the busiest pair, and goes on along the heaviest edge from either end of the last pair, or
//! with the busiest container where no edge is left. Each cut is at the largest drop in total traffic within its range.

use std::ops::Range;

use crate::policy::containers::graph::Vertex;
use crate::workload::cluster::Cluster;

/// The hot block ends within this share of the sequence, and the warm one within the next.
const HOT_WITHIN: f64 = 0.3;
const WARM_WITHIN: f64 = 0.5;

/// Replicas are alike, so a sequence is built by taking the next replica of one service after another.
pub struct Refiner<'a> {
    cluster: &'a Cluster,
    graph: &'a [Vertex],
    /// The replicas of each service that are in no sequence yet.
    left: Vec<Range<usize>>,
    /// Each service's peers in its application, with the traffic between two of their replicas; the best is last.
    peers: Vec<Vec<(f64, usize)>>,
}

impl<'a> Refiner<'a> {
    pub fn new(cluster: &'a Cluster, graph: &'a [Vertex]) -> Self {
        let left = cluster.services.iter().map(|service| service.containers.clone()).collect();
        let mut refiner = Self { cluster, graph, left, peers: Vec::new() };
        refiner.peers = (0..graph.len()).map(|service| refiner.peers_of(service)).collect();
        refiner
    }

    fn peers_of(&self, service: usize) -> Vec<(f64, usize)> {
        let (vertex, services) = (&self.graph[service], &self.cluster.services);
        let inside =
            vertex.edges.iter().filter(|edge| services[edge.peer].application == services[service].application);
        let mut peers: Vec<_> =
            inside.map(|edge| (edge.traffic * (edge.peer_share * vertex.share), edge.peer)).collect();
        if vertex.inner > 0.0 && services[service].replicas() > 1 {
            peers.push((2.0 * vertex.inner * vertex.share * vertex.share, service));
        }
        peers.sort_by(|&a, &b| self.compare(a, b));
        peers
    }

    fn total(&self, service: usize) -> f64 {
        self.graph[service].traffic_per_replica()
    }

    /// By the edge, then by total traffic, then by coming first in the input.
    fn compare(&self, a: (f64, usize), b: (f64, usize)) -> std::cmp::Ordering {
        a.0.total_cmp(&b.0).then(self.total(a.1).total_cmp(&self.total(b.1))).then(b.1.cmp(&a.1))
    }

    /// The containers of the application that has these services.
    pub fn sequence(&mut self, services: &[usize]) -> Vec<usize> {
        let mut busiest_last = services.to_vec();
        busiest_last.sort_by(|&a, &b| self.compare((0.0, a), (0.0, b)));
        // The paper's LCPDWS: the two ends of the edge that was followed last.
        let mut last_pair = self.first_pair(services).map_or(Vec::new(), Vec::from);
        let mut sequence: Vec<usize> = last_pair.iter().filter_map(|&service| self.left[service].next()).collect();
        loop {
            let edges: Vec<_> = last_pair.iter().filter_map(|&end| Some((self.best_peer(end)?, end))).collect();
            while busiest_last.pop_if(|service| self.left[*service].is_empty()).is_some() {}
            // Two services are taken in proportion to their replicas, so that every stretch has some of both.
            let heaviest = edges.into_iter().max_by(|&(a, _), &(b, _)| {
                a.0.total_cmp(&b.0).then(self.share_left(a.1).total_cmp(&self.share_left(b.1))).then(self.compare(a, b))
            });
            last_pair = match (heaviest, busiest_last.last()) {
                (Some(((_, peer), end)), _) => vec![peer, end],
                (None, Some(&busiest)) => vec![busiest],
                (None, None) => return sequence,
            };
            sequence.extend(self.left[last_pair[0]].next());
        }
    }

    fn share_left(&self, service: usize) -> f64 {
        self.left[service].len() as f64 * self.graph[service].share
    }

    fn best_peer(&mut self, service: usize) -> Option<(f64, usize)> {
        while self.peers[service].pop_if(|(_, peer)| self.left[*peer].is_empty()).is_some() {}
        self.peers[service].last().copied()
    }

    /// The pair with the most traffic. The end for which that is the larger share of its own comes first.
    fn first_pair(&self, services: &[usize]) -> Option<[usize; 2]> {
        let pairs =
            services.iter().flat_map(|&one| self.peers[one].iter().map(move |&(edge, other)| (edge, [one, other])));
        let ordered = pairs.filter(|(_, [one, other])| self.total(*one) <= self.total(*other));
        ordered.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, ends)| ends)
    }

    /// The hot, warm and cold blocks of a sequence. Any may be empty.
    pub fn split<'s>(&self, sequence: &'s [usize]) -> [&'s [usize]; 3] {
        let total = |position: usize| self.total(self.cluster.containers[sequence[position]].service);
        let drop_before = |cut: usize| total(cut - 1) - total(cut);
        // A cut after one container would part the very pair that the sequence starts with.
        let cut = |after: usize, within: f64| {
            let cuts = (after + 1).max(2)..=(sequence.len() as f64 * within) as usize;
            cuts.max_by(|&a, &b| drop_before(a).total_cmp(&drop_before(b)))
        };
        let hot = cut(0, HOT_WITHIN).unwrap_or(sequence.len().min(2));
        let warm = cut(hot, WARM_WITHIN).unwrap_or(hot);
        [&sequence[..hot], &sequence[hot..warm], &sequence[warm..]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::containers::graph;
    use crate::policy::containers::tests::cluster_of;

    #[test]
    fn follows_the_heaviest_edge_and_cuts_at_the_largest_drops() {
        // Totals: 0 has 100, 1 has 130, 2 has 70, 3 has 25, 4 has 22, 5 has 5, and the rest 1 or 0.
        let traffic = [(0, 1, 100.0), (1, 2, 30.0), (2, 3, 20.0), (2, 4, 20.0), (3, 5, 5.0), (4, 6, 1.0), (4, 7, 1.0)];
        let cluster = cluster_of(&[100.0], &[1; 10], &traffic, "");
        let graph = graph::of(&cluster);
        let mut refiner = Refiner::new(&cluster, &graph);
        let sequence = refiner.sequence(&cluster.applications[0]);
        assert_eq!(sequence, [0, 1, 2, 3, 4, 6, 7, 5, 8, 9]);
        assert_eq!(refiner.split(&sequence), [&[0, 1][..], &[2], &[3, 4, 6, 7, 5, 8, 9]]);
    }

    #[test]
    fn takes_the_replicas_of_a_pair_in_turn() {
        let cluster = cluster_of(&[100.0], &[2, 2, 1], &[(0, 1, 40.0), (1, 2, 1.0)], "");
        let graph = graph::of(&cluster);
        let sequence = Refiner::new(&cluster, &graph).sequence(&cluster.applications[0]);
        assert_eq!(sequence, [0, 2, 3, 1, 4]);
    }

    #[test]
    fn starts_at_the_heaviest_pair_and_stays_with_a_hub() {
        // The pair of 5 and 6 is all of its ends' traffic, but little of the application's.
        let traffic = [(0, 1, 50.0), (0, 2, 40.0), (0, 3, 30.0), (0, 4, 20.0), (3, 7, 1.0), (5, 6, 2.0)];
        let cluster = cluster_of(&[100.0], &[1; 8], &traffic, "");
        let graph = graph::of(&cluster);
        assert_eq!(Refiner::new(&cluster, &graph).sequence(&cluster.applications[0]), [1, 0, 2, 3, 4, 5, 6, 7]);
    }
}
