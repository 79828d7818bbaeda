//! Neat: flow by flow, each endpoint goes where it adds least to an estimate of the sum of completion times.

use super::draft::{Draft, Side, host_loads};
use super::{Placement, Placer, Request};
use crate::model::Result;
use crate::policy::View;

pub struct Neat;

/// One direction of a host, as the newcomer would find it.
#[derive(Clone, Copy, Default)]
struct Port {
    /// What coflows with a smaller bottleneck have left here.
    bytes_ahead: f64,
    coflows_behind: f64,
}

impl Placer for Neat {
    fn place(&mut self, view: &View, request: &Request) -> Result<Placement> {
        let (host_count, bottleneck) = (view.topology().host_count(), request.least_bottleneck(view));
        let mut ports = Side::BOTH.map(|_| vec![Port::default(); host_count]);
        for coflow in view.coflows() {
            for (side, host, left) in host_loads(view, coflow) {
                let port = &mut ports[side as usize][host];
                if coflow.bottleneck() < bottleneck {
                    port.bytes_ahead += left;
                } else {
                    port.coflows_behind += 1.0;
                }
            }
        }
        let mut flows = request.flows.clone();
        flows.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        let mut draft = Draft::new(request, host_count);
        for end in flows.iter().flat_map(|flow| [(Side::Sending, flow.sender), (Side::Receiving, flow.receiver)]) {
            let (ports, load) = (&ports[end.0 as usize], request.bytes(end));
            let cost = |host: usize| ports[host].bytes_ahead + load * ports[host].coflows_behind;
            if draft.host_of(end).is_none()
                && let Some(host) = draft.cheapest(end.0, cost)
            {
                draft.put(end, host);
            }
        }
        Ok(draft.finish())
    }
}
