//! The traffic between services as an undirected graph.

use crate::workload::cluster::Cluster;

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub peer: usize,
    /// Both ways.
    pub traffic: f64,
    /// One replica's share of the peer.
    pub peer_share: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Vertex {
    /// To other services, the heaviest first.
    pub edges: Vec<Edge>,
    /// Among its own replicas. It counts in `sends` and in `receives` too.
    pub inner: f64,
    pub sends: f64,
    pub receives: f64,
    /// One replica's share of it.
    pub share: f64,
}

impl Vertex {
    /// What one replica sends and receives.
    pub fn traffic_per_replica(&self) -> f64 {
        (self.sends + self.receives) * self.share
    }

    pub fn is_silent(&self) -> bool {
        self.sends + self.receives == 0.0
    }
}

/// A vertex for each service.
pub fn of(cluster: &Cluster) -> Vec<Vertex> {
    let share = |service: usize| 1.0 / cluster.services[service].replicas() as f64;
    let mut graph: Vec<Vertex> =
        (0..cluster.services.len()).map(|service| Vertex { share: share(service), ..Vertex::default() }).collect();
    for pair in &cluster.pairs {
        graph[pair.from].sends += pair.traffic;
        graph[pair.to].receives += pair.traffic;
        if pair.from == pair.to {
            graph[pair.from].inner += pair.traffic;
            continue;
        }
        for (end, peer) in [(pair.from, pair.to), (pair.to, pair.from)] {
            graph[end].edges.push(Edge { peer, traffic: pair.traffic, peer_share: share(peer) });
        }
    }
    for Vertex { edges, .. } in &mut graph {
        edges.sort_by_key(|edge| edge.peer);
        let merged = |same: &[Edge]| Edge { traffic: same.iter().map(|edge| edge.traffic).sum(), ..same[0] };
        *edges = edges.chunk_by(|a, b| a.peer == b.peer).map(merged).collect();
        edges.sort_by(|a, b| b.traffic.total_cmp(&a.traffic));
    }
    graph
}
