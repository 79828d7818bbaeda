//! Packet mode: every segment and every ACK crosses every link of its path, in virtual time.
//!
//! `emulator` takes events from the `calendar`, and gives each to the `network` or to the `hosts`, which run `tcp`.

mod calendar;
mod capture;
mod emulator;
mod event;
mod hosts;
#[cfg(target_os = "linux")]
mod live;
mod network;
mod tcp;
#[cfg(test)]
mod tests;

use emulator::Emulator;
#[cfg(target_os = "linux")]
pub use live::{LiveEvent, LiveNetwork, LivePacket, PathId};

use super::{Fabric, Setup};
use crate::model::{Error, LinkId, Result, Stack, Transport};
use crate::transport::Connection;

/// The approximations that packet mode makes for these settings, or its refusal of them.
pub fn review(setup: &Setup) -> Result<Vec<String>> {
    let marks = setup.topology.links().iter().any(|link| link.port.ecn_threshold.is_some());
    let (mut notes, mut any_markable) = (Vec::new(), false);
    for transport in setup.transports() {
        let (name, least) = (&transport.congestion, Transport::SMALLEST_REAL_HEADER);
        let algorithm = setup.congestion.factory(transport)?(&Connection::like(transport))?;
        if transport.header < least {
            let error = Error::input(format!("must be at least {least} in packet mode, for the IP and TCP headers"));
            return Err(transport.blame("header", error));
        }
        review_ports(setup, transport)?;
        let is_markable = algorithm.counts_marks() || transport.ecn;
        any_markable |= is_markable;
        if is_markable && !marks {
            notes.push(format!("no port has an `ecn_threshold`, so {name} sees no marks"));
        }
        if transport.stack == Stack::Linux && transport.min_rto < transport.tick * 5.0 {
            let tick = transport.tick;
            notes.push(format!(
                "as in Linux, `min_rto` is rounded up to ticks of {tick}; `transport.tick` changes that"
            ));
        }
    }
    if marks && !any_markable {
        notes
            .push("`ecn_threshold` marks nothing without `transport.ecn = true`, or an algorithm such as dctcp".into());
    }
    Ok(notes)
}

pub fn review_ports(setup: &Setup, transport: &Transport) -> Result<()> {
    setup.topology.link_ids().try_for_each(|link| review_buffer(setup, transport, link))
}

fn review_buffer(setup: &Setup, transport: &Transport, id: LinkId) -> Result<()> {
    let (topology, packet) = (&setup.topology, transport.mss + transport.header);
    let link = topology.link(id);
    let Some(buffer) = link.port.buffer.filter(|&buffer| buffer < packet) else { return Ok(()) };
    Err(Error::input(format!("the buffer of {}, {buffer}, cannot hold one packet", topology.link_name(id)))
        .with_help(format!("make it at least {packet}, which is `mss` and `header` together"))
        .at_key(if topology.is_host(link.from) { "topology.host_buffer" } else { "topology.buffer" }))
}

pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
    review(setup)?;
    Emulator::open(setup)
}
