//! 2D-Placement: the heaviest endpoints go to the hosts with the least left to send or receive.

use super::draft::{Draft, Side, host_loads};
use super::{Job, Placement, Placer, RankPlacer, Request};
use crate::model::{HostId, Result};
use crate::policy::View;

pub struct TwoD;

impl Placer for TwoD {
    fn place(&mut self, view: &View, request: &Request) -> Result<Placement> {
        let host_count = view.topology().host_count();
        let mut backlogs = Side::BOTH.map(|_| vec![0.0; host_count]);
        for (side, host, left) in view.coflows().iter().flat_map(|coflow| host_loads(view, coflow)) {
            backlogs[side as usize][host] += left;
        }
        let mut draft = Draft::new(request, host_count);
        for (side, backlog) in Side::BOTH.into_iter().zip(backlogs) {
            let mut hosts: Vec<usize> = draft.vacant(side).collect();
            hosts.sort_by(|&a, &b| backlog[a].total_cmp(&backlog[b]));
            request
                .heaviest_first(request.ends(side))
                .into_iter()
                .zip(hosts)
                .for_each(|(end, host)| draft.put(end, host));
        }
        Ok(draft.finish())
    }
}

/// A rank's load and a host's are both ways together.
impl RankPlacer for TwoD {
    fn place_ranks(&mut self, view: &View, job: &Job) -> Result<Vec<HostId>> {
        let mut backlog = vec![0.0; view.topology().host_count()];
        view.coflows()
            .iter()
            .flat_map(|coflow| host_loads(view, coflow))
            .for_each(|(_, host, left)| backlog[host] += left);
        let (mut hosts, mut ranks, [sent, received]) = (job.hosts.clone(), Vec::from_iter(0..job.ranks), job.bytes());
        hosts.sort_by(|&a, &b| backlog[a.index()].total_cmp(&backlog[b.index()]).then(a.cmp(&b)));
        ranks.sort_by(|&a, &b| (sent[b] + received[b]).total_cmp(&(sent[a] + received[a])));
        let (mut chosen, mut ranks) = (vec![HostId::default(); job.ranks], ranks.into_iter());
        for equal in hosts.chunk_by(|a, b| backlog[a.index()] == backlog[b.index()]) {
            // Where the load does not decide, neighbouring ranks stay neighbours.
            let mut here: Vec<usize> = ranks.by_ref().take(equal.len()).collect();
            here.sort_unstable();
            here.into_iter().zip(equal).for_each(|(rank, &host)| chosen[rank] = host);
        }
        Ok(chosen)
    }
}
