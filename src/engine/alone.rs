//! How long a flow would take with the network to itself and its window wide open, which its slowdown is measured by.

use super::network::Network;
use crate::model::numbers::larger;
use crate::model::{Bytes, LinkId, Time, Transport};

pub struct Alone {
    /// Whether a router has all of a segment before it sends any. An ideal fluid has no segments.
    pub stores_and_forwards: bool,
    /// In the order in which fabrics number them.
    pub transports: Vec<Transport>,
}

impl Alone {
    /// `at_least` is its time as a fluid.
    pub fn time(&self, network: &Network, route: &[LinkId], size: Bytes, transport: usize, at_least: Time) -> Time {
        if route.is_empty() {
            return at_least;
        }
        let Transport { mss, header, max_window, handshake, .. } = self.transports[transport];
        let paces = || route.iter().map(|&link| 1.0 / network.topology.link(link).rate.bytes_per_sec());
        let delay = network.delay(route).secs();
        let (sending, round_trip, opening) = if self.stores_and_forwards {
            let pace = paces().sum::<f64>();
            let full_segments = size.count().saturating_sub(1) / mss.count();
            let (full, last) =
                ((mss + header).as_f64(), (size.count() - full_segments * mss.count() + header.count()) as f64);
            let round_trip = 2.0 * delay + (full + header.as_f64()) * pace;
            (pipeline(paces(), full_segments, full, last), round_trip, 2.0 * (delay + header.as_f64() * pace))
        } else {
            (0.0, 2.0 * delay, 2.0 * delay)
        };
        let windows = size.as_f64() / max_window.as_f64();
        // The last window of segments waits for no ACK.
        let waits = if self.stores_and_forwards {
            (size.count().saturating_sub(1) / max_window.count()) as f64
        } else {
            windows
        };
        let time = Time::from_secs_f64(delay + larger(sending, waits * round_trip)).max(at_least);
        if handshake { time + Time::from_secs_f64(opening) } else { time }
    }
}

/// The seconds until `count` segments of `full` bytes and one of `last` have crossed links that take these seconds for
/// a byte. At each link the last one waits for its own arrival and for the one before it.
fn pipeline(paces: impl Iterator<Item = f64>, count: u64, full: f64, last: f64) -> f64 {
    let (mut first_done, mut slowest, mut last_done) = (0.0, 0.0, 0.0);
    for pace in paces {
        (first_done, slowest) = (first_done + full * pace, larger(slowest, pace));
        let others_done = if count > 0 { first_done + (count - 1) as f64 * full * slowest } else { 0.0 };
        last_done = larger(last_done, others_done) + last * pace;
    }
    last_done
}
