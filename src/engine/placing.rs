//! Asks a placer where a coflow goes, checks the answer, and applies it.

use rustc_hash::FxHashMap;

use super::access::Placing;
use crate::model::{HostId, Result};
use crate::policy::{Endpoint, Placer, Request, RequestFlow};
use crate::workload::{Coflow, Payload};

pub fn place(placer: &mut dyn Placer, coflow: &mut Coflow, world: &mut impl Placing) -> Result<()> {
    let Some(request) = request(coflow, world) else { return Ok(()) };
    let placement = placer.place(&world.view()?, &request)?;
    placement.check(&request, world.topology().host_count(), format_args!("coflow {}", coflow.label))?;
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
