//! 2D-Placement: the heaviest endpoints go to the hosts with the least left to send or receive.

use super::{Endpoint, Placement, Placer, Request};
use crate::model::{HostId, Result};
use crate::policy::View;

pub struct TwoD;

impl Placer for TwoD {
    fn place(&mut self, view: &View, request: &Request) -> Result<Placement> {
        let topology = view.topology();
        let mut to_send = vec![0.0; topology.host_count()];
        let mut to_receive = to_send.clone();
        for load in view.coflows().iter().flat_map(|coflow| coflow.loads()) {
            let link = topology.link(load.link);
            if topology.is_host(link.from) {
                to_send[link.from.index()] += load.left;
            }
            if topology.is_host(link.to) {
                to_receive[link.to.index()] += load.left;
            }
        }
        let senders = pair_off(&request.senders, &to_send);
        if request.senders.len() + request.receivers.len() <= topology.host_count() {
            senders.iter().for_each(|host| to_receive[host.index()] = f64::INFINITY);
        }
        Ok(Placement::new(senders, pair_off(&request.receivers, &to_receive)))
    }
}

fn pair_off(endpoints: &[Endpoint], backlog: &[f64]) -> Vec<HostId> {
    let mut hosts: Vec<usize> = (0..backlog.len()).collect();
    hosts.sort_by(|&a, &b| backlog[a].total_cmp(&backlog[b]));
    let mut heaviest_first: Vec<usize> = (0..endpoints.len()).collect();
    heaviest_first.sort_by(|&a, &b| endpoints[b].bytes.total_cmp(&endpoints[a].bytes));
    let mut placed = vec![HostId::default(); endpoints.len()];
    for (endpoint, host) in heaviest_first.into_iter().zip(hosts) {
        placed[endpoint] = HostId::new(host);
    }
    placed
}
