//! Least-delay for a job, whose ranks all send and receive. A rank by itself cannot see what its rack will keep inside,
//! so whole placements are weighed.

use super::LeastDelay;
use super::cuts::cut;
use super::forecast::Forecast;
use crate::model::{HostId, Result};
use crate::policy::View;
use crate::policy::place::affinity::{arrange, compact, pods};
use crate::policy::place::draft::Side;
use crate::policy::place::ranks::{Job, RankPlacer};

impl RankPlacer for LeastDelay {
    fn place_ranks(&mut self, view: &View, job: &Job) -> Result<Vec<HostId>> {
        let (request, topology) = (job.as_coflow(), view.topology());
        let blank = Forecast::new(view, &self.cuts, &request.outline(view), request.weight);
        // What a mean rank's bytes would cost on every cut between a host and the core.
        let typical = job.flows.iter().map(|flow| flow.bytes).sum::<f64>() / job.ranks as f64;
        let cost_at = |host: &HostId| -> f64 {
            let cuts =
                self.cuts.levels.iter().flat_map(|groups| Side::BOTH.map(|side| cut(groups[host.index()], side)));
            cuts.map(|cut| blank.cost(cut, typical)).sum()
        };
        let cheapest_first = |mut hosts: Vec<HostId>| {
            hosts.sort_by_cached_key(|host| cost_at(host).max(0.0).to_bits());
            hosts
        };
        let mut racks: Vec<Vec<HostId>> = pods(job, topology).into_iter().flatten().map(cheapest_first).collect();
        racks.sort_by_cached_key(|hosts| {
            let taken = &hosts[..hosts.len().min(job.ranks)];
            ((taken.iter().map(cost_at).sum::<f64>() / taken.len() as f64).max(0.0) as f32).to_bits()
        });
        let in_one_rack = racks.iter().find(|hosts| hosts.len() >= job.ranks).cloned();
        let choices = [compact(job, topology), racks.concat(), cheapest_first(job.hosts.clone())];
        let placements =
            choices.into_iter().chain(in_one_rack).map(|hosts| arrange(job, hosts[..job.ranks].to_vec(), topology));
        let costed = placements.map(|hosts| (self.total_with(blank.clone(), job, &hosts), hosts));
        Ok(costed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, hosts)| hosts).unwrap_or_default())
    }
}

impl LeastDelay {
    fn total_with(&self, mut forecast: Forecast, job: &Job, hosts: &[HostId]) -> f64 {
        for (flow, groups) in
            job.flows.iter().flat_map(|flow| self.cuts.levels.iter().map(move |groups| (flow, groups)))
        {
            let [from, to] = [flow.sender, flow.receiver].map(|rank| groups[hosts[rank].index()]);
            if from != to {
                forecast.add(cut(from, Side::Sending), flow.bytes);
                forecast.add(cut(to, Side::Receiving), flow.bytes);
            }
        }
        forecast.total()
    }
}
