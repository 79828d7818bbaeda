//! 2D-Placement: the heaviest endpoints go to the hosts with the least left to send or receive.

use super::draft::{Draft, Side, host_loads};
use super::{Placement, Placer, Request};
use crate::model::Result;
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
