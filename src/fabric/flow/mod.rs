//! Flow mode: fluid models with no time step. The ideal one shares links exactly max-min.

mod agenda;
mod batch;
mod bundles;
mod dormant;
mod fluid;
mod moment;
mod network;
mod port;
mod recap;
mod sender;
mod shares;
mod sharing;
mod solve;
mod sparse;
mod split;
mod tcp;
#[cfg(test)]
mod tests;
mod unsettled;

use super::{Fabric, Setup};
use crate::model::{Error, Fluid, Protocol, Result, Stack, Time, Transport};
use crate::topology::{Link, Queue};

/// The congestion controls whose long flows tend to equal shares.
const EQUAL_SHARERS: [&str; 3] = ["reno", "cubic", "dctcp"];

/// The approximations that flow mode makes for these settings, or why it cannot run them.
pub fn review(setup: &Setup) -> Result<Vec<String>> {
    let any_link = |has: fn(&Link) -> bool| setup.topology.links().iter().any(has);
    setup.transports().try_for_each(|transport| setup.congestion.factory(transport).map(drop))?;
    let any_transport = |has: &dyn Fn(&Transport) -> bool| setup.transports().any(has);
    if !setup.captures.is_empty() {
        return Err(Error::input("flow mode has no packets for `--pcap` to capture")
            .with_help("use `--mode packet` or `--mode testbed`"));
    }
    if let Some(other) = setup.transports().find(|own| own.fluid != setup.transport.fluid) {
        let error = Error::input("must be the same for every workload").with_help("set it in `[transport]`");
        return Err(other.blame("fluid", error));
    }
    if setup.transport.fluid == Fluid::Tcp {
        setup.require_plain_tcp("`fluid = \"tcp\"`", "use packet mode, or `fluid = \"ideal\"`")?;
    }
    let jitter =
        (any_link(|link| link.jitter > Time::ZERO || link.reorder > 0.0), "`jitter` and `reorder` are left out");
    let of_tcp = [
        (true, "segments travel in trains, and flows that have long been undisturbed share links max-min"),
        jitter,
        (any_transport(&|own| own.stack != Stack::Linux || !own.sack), "every flow has the `linux` stack, with SACK"),
    ];
    let of_ideal = [
        (true, "flows take their share at once: there is no slow start, and no buffer to wait in or overflow"),
        (
            any_link(|link| link.port.queue == Queue::Fifo),
            "FIFO ports are shared max-min fairly, which TCP through a FIFO does only roughly",
        ),
        (any_link(|link| link.loss > 0.0), "random loss is left out, so flows on lossy links run too fast"),
        jitter,
        (setup.has(Protocol::Roce), "RoCE shares links ideally, and nothing is paused"),
        (
            !setup.topology.balance.is_ecmp(),
            "switches split each flow evenly among their next hops, whatever the balancer",
        ),
        (setup.has(Protocol::Ndp), "NDP shares links ideally, and nothing is trimmed"),
        (
            any_link(|link| link.port.ecn_threshold.is_some() || link.port.red.is_some()),
            "nothing is marked by ECN, since nothing queues",
        ),
        (
            any_transport(&|own| {
                own.congestion != setup.transport.congestion || !EQUAL_SHARERS.contains(&own.congestion.as_str())
            }),
            "flows share equally whatever their congestion control",
        ),
        (
            any_transport(&|own| own.efficiency() != setup.transport.efficiency()),
            "every flow has the share of payload that `mss` and `header` give in `[transport]`",
        ),
        (any_transport(&|own| own.reuse && own.handshake), "every flow pays for a handshake, in spite of `reuse`"),
    ];
    let approximations = if setup.transport.fluid == Fluid::Tcp { &of_tcp[..] } else { &of_ideal };
    Ok(approximations.iter().copied().filter(|&(applies, _)| applies).map(|(_, note)| note.to_owned()).collect())
}

pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
    Ok(match setup.transport.fluid {
        Fluid::Ideal => Box::new(fluid::IdealFluid::new(setup)),
        Fluid::Tcp => Box::new(tcp::TcpFluid::new(setup)?),
    })
}
