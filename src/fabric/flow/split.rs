//! A flow that switches balance, as a fluid: each splits what comes to it evenly among its next hops.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{HostId, LinkId, NodeId};
use crate::topology::{Router, Topology};

/// Shares are whole numbers of this, so that adding and removing them leaves no rounding behind.
const GRAIN: f64 = 1.0 / (1u64 << 36) as f64;
/// The splits are forgotten when they have this many links in all.
const MOST_CACHED: usize = 4 << 20;

pub struct Splitter {
    topology: Arc<Topology>,
    router: Router,
    /// By first router and gateway; empty if no path joins them.
    splits: FxHashMap<(NodeId, NodeId), Vec<(LinkId, f64)>>,
    cached: usize,
}

impl Splitter {
    /// `None` under ECMP.
    pub fn new(topology: &Arc<Topology>) -> Option<Self> {
        let router = (!topology.balance.is_ecmp()).then(|| Router::new(topology.clone(), 0))?;
        Some(Self { topology: topology.clone(), router, splits: FxHashMap::default(), cached: 0 })
    }

    /// Returns whether that is news.
    pub fn set_failed(&mut self, link: LinkId, failed: bool) -> bool {
        let is_news = self.router.set_failed(link, failed);
        if is_news {
            (self.splits, self.cached) = Default::default();
        }
        is_news
    }

    /// The links of a flow that leaves its host as `route` does, each with its share of the flow.
    pub fn split(&mut self, route: &[LinkId]) -> (Vec<LinkId>, Vec<f64>) {
        let start = self.topology.link(route[0]).to;
        let (gateway, last) = self.topology.gateway(HostId(self.topology.link(route[route.len() - 1]).to.0));
        if self.cached >= MOST_CACHED {
            (self.splits, self.cached) = Default::default();
        }
        let middle = self.splits.entry((start, gateway)).or_insert_with(|| {
            let middle = spread(&self.topology, &mut self.router, start, gateway);
            self.cached += middle.len() + 1;
            middle
        });
        let whole = |&link: &LinkId| (link, 1.0);
        match middle.is_empty() {
            true => route.iter().map(whole).unzip(),
            false => route[..1].iter().map(whole).chain(middle.iter().copied()).chain(last.iter().map(whole)).unzip(),
        }
    }
}

fn spread(topology: &Topology, router: &mut Router, start: NodeId, gateway: NodeId) -> Vec<(LinkId, f64)> {
    let (mut links, mut tier) = (Vec::new(), BTreeMap::from([(start, 1.0)]));
    while !tier.is_empty() && !tier.contains_key(&gateway) {
        for (node, share) in std::mem::take(&mut tier) {
            let next_hops = router.next_hops(node, gateway);
            for &link in &next_hops {
                let share = share / next_hops.len() as f64;
                links.push((link, (share / GRAIN).round().max(1.0) * GRAIN));
                *tier.entry(topology.link(link).to).or_insert(0.0) += share;
            }
        }
    }
    links
}
