//! Asks a placer where a coflow goes, checks the answer, and applies it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::access::Placing;
use crate::model::{Error, HostId, Result};
use crate::policy::{Endpoint, Placer, Request, RequestFlow};
use crate::workload::{Coflow, Payload};

pub fn place(placer: &mut dyn Placer, coflow: &mut Coflow, world: &mut impl Placing) -> Result<()> {
    let Some(request) = request(coflow, world) else { return Ok(()) };
    let placement = placer.place(&world.view()?, &request)?;
    let host_count = world.topology().host_count();
    for (side, hosts, wanted) in [
        ("senders", &placement.senders, request.senders.len()),
        ("receivers", &placement.receivers, request.receivers.len()),
    ] {
        check(hosts, wanted, host_count)
            .map_err(|fault| Error::failed(format!("the placer gave the {side} of coflow {} {fault}", coflow.label)))?;
    }
    for (transfer, flow) in coflow.transfers.iter_mut().zip(&request.flows) {
        (transfer.src, transfer.dst) = (placement.senders[flow.sender], placement.receivers[flow.receiver]);
    }
    Ok(())
}

/// `None` for cross traffic, which stays where it is.
fn request(coflow: &Coflow, world: &impl Placing) -> Option<Request> {
    let mut request = Request { weight: coflow.weight, ..Request::default() };
    let (mut senders, mut receivers) = (FxHashMap::default(), FxHashMap::default());
    for transfer in &coflow.transfers {
        let Payload::Sized(size) = transfer.payload else { return None };
        let bytes = size.as_f64() * world.misjudgement(transfer.index);
        let sender = endpoint(&mut request.senders, &mut senders, transfer.src, bytes);
        let receiver = endpoint(&mut request.receivers, &mut receivers, transfer.dst, bytes);
        request.flows.push(RequestFlow { sender, receiver, bytes });
    }
    Some(request)
}

fn endpoint(
    endpoints: &mut Vec<Endpoint>,
    positions: &mut FxHashMap<HostId, usize>,
    given: HostId,
    bytes: f64,
) -> usize {
    let position = *positions.entry(given).or_insert_with(|| {
        endpoints.push(Endpoint { given, bytes: 0.0 });
        endpoints.len() - 1
    });
    endpoints[position].bytes += bytes;
    position
}

fn check(hosts: &[HostId], wanted: usize, host_count: usize) -> Result<(), String> {
    if hosts.len() != wanted {
        return Err(format!("{} hosts, not {wanted}", hosts.len()));
    }
    let mut used = FxHashSet::default();
    hosts.iter().try_for_each(|host| match host.index() {
        index if index >= host_count => Err(format!("host {index}, but there are only {host_count}")),
        index if !used.insert(index) => Err(format!("host {index} twice")),
        _ => Ok(()),
    })
}
