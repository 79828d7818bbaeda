//! The least dilation at which this machine keeps up with a scenario.

use super::checkup;
use crate::fabric::{Dilation, NetworkKind, Setup};
use crate::model::{Rate, Result, Time};
use crate::topology::Link;

/// The share of its flat-out rate at which a machine still keeps its times. Dozens of hosts, with losses and short flows,
/// cost twice as much a packet as the trial's four flows. Fitted on the web-search case.
const HEADROOM: f64 = 0.3;
/// The kernels at both ends and the thread between them add some tens of microseconds to a round trip.
const SHORTEST_ROUND_TRIP: Time = Time::from_micros(250);

/// `peak` is the most payload that moves at once; without it, every host may send at its link's rate.
pub fn least_dilation(setup: &Setup, peak: Option<Rate>) -> Result<f64> {
    let (topology, transport) = (&setup.topology, &setup.transport);
    let host_links = || topology.links().iter().filter(|link| topology.is_host(link.from));
    let most = host_links().map(|link| link.rate.bytes_per_sec()).sum::<f64>() * transport.efficiency();
    let peak = peak.map_or(most, |peak| peak.bytes_per_sec().min(most));

    let for_rates = peak / (checkup::flat_out(setup.testbed.network, transport.mss)?.bytes_per_sec() * HEADROOM);
    // To a neighbour and back. The kernel's network has no short delays at any rate.
    let round_trip = |link: &Link| link.rate.time_for(transport.mss + transport.header) * 2.0 + link.delay * 4.0;
    let shortest = host_links().map(round_trip).min().filter(|_| setup.testbed.network == NetworkKind::Emulated);
    let for_delays = shortest.map_or(1.0, |shortest| SHORTEST_ROUND_TRIP.secs() / shortest.secs());
    Ok(for_rates.max(for_delays).ceil().clamp(1.0, Dilation::MOST))
}
