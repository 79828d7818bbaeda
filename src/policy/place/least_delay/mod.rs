//! Least-delay: place a coflow so that the sum of all completion times, its own included, grows least.

mod cuts;
mod forecast;
mod job;

use cuts::{Cuts, cut};
use forecast::Forecast;

use super::draft::{Draft, End, Side};
use super::{Placement, Placer, Request};
use crate::model::{HostId, Result};
use crate::policy::View;
use crate::policy::schedule::Outline;
use crate::topology::Topology;

pub struct LeastDelay {
    cuts: Cuts,
}

impl LeastDelay {
    pub fn new(topology: &Topology) -> Self {
        Self { cuts: Cuts::new(topology) }
    }
}

impl Placer for LeastDelay {
    fn place(&mut self, view: &View, request: &Request) -> Result<Placement> {
        let mut outline = request.outline(view);
        let mut peers = Side::BOTH.map(|side| vec![Vec::new(); request.side(side).len()]);
        for flow in &request.flows {
            peers[Side::Sending as usize][flow.sender].push((flow.receiver, flow.bytes));
            peers[Side::Receiving as usize][flow.receiver].push((flow.sender, flow.bytes));
        }
        let ends = request.heaviest_first(Side::BOTH.into_iter().flat_map(|side| request.ends(side)));
        let blank = |outline: &Outline| Attempt {
            request,
            cuts: &self.cuts,
            peers: &peers,
            forecast: Forecast::new(view, &self.cuts, outline, request.weight),
            draft: Draft::new(request, view.topology().host_count()),
        };
        let mut best = blank(&outline).best(&ends, view.topology());
        // Its rank may go by its bottleneck, which on uplinks is known only once it is placed.
        if best.forecast.bottleneck() > outline.bottleneck * 1.01 {
            outline.bottleneck = best.forecast.bottleneck();
            best = blank(&outline).best(&ends, view.topology());
        }
        Ok(best.draft.finish())
    }
}

#[derive(Clone)]
struct Attempt<'a> {
    request: &'a Request,
    cuts: &'a Cuts,
    /// By side and position: the position of each peer, and the bytes between them.
    peers: &'a [Vec<Vec<(usize, f64)>>; 2],
    forecast: Forecast,
    draft: Draft,
}

impl Attempt<'_> {
    /// The better of two whole placements, starting from none.
    fn best(mut self, ends: &[End], topology: &Topology) -> Self {
        let packed = self.in_one_rack(ends, topology);
        ends.iter().for_each(|&end| self.place(end, None));
        packed.filter(|packed| packed.forecast.total() < self.forecast.total()).unwrap_or(self)
    }

    /// Endpoint by endpoint, a coflow spreads out before it can see that in one rack it would need no uplink at all.
    fn in_one_rack(&self, ends: &[End], topology: &Topology) -> Option<Self> {
        let &heaviest = ends.first().filter(|_| topology.racks().len() > 1)?;
        let cost_at = |host: &HostId| {
            let cost = |side| self.forecast.cost(cut(host.index(), side), self.request.bytes(heaviest));
            cost(Side::Sending) + cost(Side::Receiving)
        };
        let roomy = topology.racks().map(|rack| topology.hosts_in(rack)).filter(|hosts| hosts.len() >= ends.len());
        let costed = roomy.map(|hosts| {
            let mut costs: Vec<f64> = hosts.iter().map(cost_at).collect();
            costs.sort_by(f64::total_cmp);
            (costs[..ends.len()].iter().sum::<f64>(), hosts)
        });
        let (_, hosts) = costed.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut attempt = self.clone();
        ends.iter().for_each(|&end| attempt.place(end, Some(hosts)));
        Some(attempt)
    }

    /// By group: the bytes between `end` and its peers there, which need not cross the group's cuts.
    fn kept_inside(&self, (side, position): End) -> Vec<f64> {
        let mut inside = vec![0.0; self.cuts.group_count];
        for &(peer, bytes) in &self.peers[side as usize][position] {
            if let Some(host) = self.draft.host_of((side.other(), peer)) {
                self.cuts.levels.iter().for_each(|groups| inside[groups[host]] += bytes);
            }
        }
        inside
    }

    /// Puts `end` on its cheapest host. Peers with no host yet count as far away, unless all are to share `rack`.
    fn place(&mut self, end: End, rack: Option<&[HostId]>) {
        let (side, bytes, inside) = (end.0, self.request.bytes(end), self.kept_inside(end));
        let levels = &self.cuts.levels[..if rack.is_some() { 1 } else { self.cuts.levels.len() }];
        let changes = |group: usize| {
            let changes = [(cut(group, side), bytes - inside[group]), (cut(group, side.other()), -inside[group])];
            changes.into_iter().filter(|&(_, bytes)| bytes != 0.0)
        };
        let cost = |group| changes(group).map(|(cut, bytes)| self.forecast.cost(cut, bytes)).sum::<f64>();
        let host_count = self.cuts.host_count;
        let above_hosts: Vec<f64> = (host_count..self.cuts.group_count).map(cost).collect();
        let cheapest = self.draft.cheapest(side, |host| match rack {
            Some(hosts) if hosts.binary_search(&HostId::new(host)).is_err() => f64::INFINITY,
            _ => levels.iter().skip(1).fold(cost(host), |sum, groups| sum + above_hosts[groups[host] - host_count]),
        });
        let Some(host) = cheapest else { return };
        for (cut, bytes) in levels.iter().flat_map(|groups| changes(groups[host])) {
            self.forecast.add(cut, bytes);
        }
        self.draft.put(end, host);
    }
}
