//! Packet mode: every segment and every ACK crosses every link of its path, in virtual time.
//!
//! `emulator` takes events from the `calendar`, and gives each to the `network` or to the `hosts`, which run `tcp`.

mod calendar;
mod capture;
mod emulator;
mod event;
mod hosts;
mod network;
mod tcp;
#[cfg(test)]
mod tests;

use emulator::Emulator;
use tcp::{Congestion, Cubic, Dctcp, Reno};

use super::{Fabric, Setup};
use crate::model::settings::require;
use crate::model::{Error, LinkId, Result, Transport};

/// A congestion control. The emulator is compiled once for each, so no packet pays for the choice.
struct Control {
    name: &'static str,
    uses_ecn: bool,
    open: fn(&Setup) -> Result<Box<dyn Fabric>>,
}

const CONTROLS: [Control; 3] = [control::<Reno>("reno"), control::<Cubic>("cubic"), control::<Dctcp>("dctcp")];

const fn control<C: Congestion>(name: &'static str) -> Control {
    Control { name, uses_ecn: C::USES_ECN, open: Emulator::<C>::open }
}

fn chosen_control(setup: &Setup) -> Result<&'static Control> {
    let name = &setup.transport.congestion;
    CONTROLS.iter().find(|control| control.name == name).ok_or_else(|| {
        Error::unknown("congestion control", name, CONTROLS.map(|control| control.name)).at_key("transport.congestion")
    })
}

/// The approximations that packet mode makes for these settings, or its refusal of them.
pub fn review(setup: &Setup) -> Result<Vec<String>> {
    let Control { name, uses_ecn, .. } = chosen_control(setup)?;
    require(
        setup.transport.header >= Transport::SMALLEST_REAL_HEADER,
        "transport.header",
        format_args!("must be at least {} in packet mode, for the IP and TCP headers", Transport::SMALLEST_REAL_HEADER),
    )?;
    setup.topology.link_ids().try_for_each(|link| review_buffer(setup, link))?;
    let marks = setup.topology.links().iter().any(|link| link.port.ecn_threshold.is_some());
    Ok(match (uses_ecn, marks) {
        (true, false) => vec![format!("no port has an `ecn_threshold`, so {name} sees no marks and acts as reno")],
        (false, true) => vec![format!("`ecn_threshold` marks nothing, since {name} does not use ECN; dctcp does")],
        _ => Vec::new(),
    })
}

fn review_buffer(setup: &Setup, id: LinkId) -> Result<()> {
    let (topology, packet) = (&setup.topology, setup.transport.mss + setup.transport.header);
    let link = topology.link(id);
    let Some(buffer) = link.port.buffer.filter(|&buffer| buffer < packet) else { return Ok(()) };
    Err(Error::input(format!("the buffer of {}, {buffer}, cannot hold one packet", topology.link_name(id)))
        .with_help(format!("make it at least {packet}, which is `mss` and `header` together"))
        .at_key(if topology.is_host(link.from) { "topology.host_buffer" } else { "topology.buffer" }))
}

pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
    review(setup)?;
    (chosen_control(setup)?.open)(setup)
}
