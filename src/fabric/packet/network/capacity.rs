//! Changes of capacity. Departures were worked out in advance, so those still to come are worked out again.

use std::collections::BTreeMap;

use super::node::Faults;
use super::wire::Wire;
use super::{Network, Path};
use crate::fabric::packet::event::{Event, Kind};
use crate::model::{Bytes, Rate, Time};
use crate::topology::Link;

/// The links that changed at one instant, as they were before.
pub struct Change {
    now: Time,
    before: BTreeMap<usize, Wire>,
}

impl Network {
    /// Sets the rates of some links, by index. A link that fails drops what has not yet left it.
    pub fn set_rates(&mut self, rates: BTreeMap<usize, Rate>, now: Time) -> Change {
        let change = Change { now, before: rates.keys().map(|&link| (link, self.wires[link])).collect() };
        for (link, rate) in rates {
            let (before, egress) = (self.wires[link], self.egress(link));
            egress.port.max_queue = egress.port.longest_queue(&before);
            *egress.wire = before.with_rate(rate);
            egress.wire.idle_at = moved(&before, egress.wire, now, before.idle_at);
            let last_departure = egress.port.last_arrival - before.delay;
            egress.port.last_arrival = moved(&before, egress.wire, now, last_departure) + before.delay;
            if egress.wire.is_down() {
                egress.wire.bytes = before.carried(now).count();
                self.egress(link).port.drops += self.flush(link, now);
            }
            let egress = self.egress(link);
            egress.port.adapt(egress.wire, egress.full_packet);
        }
        if change.before.values().any(|wire| wire.idle_at > now) {
            for event in self.calendar.drain() {
                self.reschedule(&change, event);
            }
        }
        change
    }

    /// Gives a link the delay, faults and buffer of `settings`, for the packets that come from now on.
    pub fn set_traits(&mut self, link: usize, settings: &Link) {
        let egress = self.egress(link);
        (egress.wire.delay, egress.port.limit) = (settings.delay, settings.port.buffer);
        egress.port.faults = Faults::of(settings);
        egress.port.adapt(egress.wire, egress.full_packet);
    }

    pub fn is_touched(&self, change: &Change, path: Path) -> bool {
        self.paths.links(path).any(|link| change.before.contains_key(&link))
    }

    fn reschedule(&mut self, change: &Change, mut event: Event) {
        let now = change.now;
        if event.kind == Kind::PortFree {
            let link = event.seq as usize;
            event.at =
                change.before.get(&link).map_or(event.at, |before| moved(before, &self.wires[link], now, event.at));
        } else if event.kind.is_arrival() {
            let link = self.paths.link_before(event.hop);
            if let Some(before) = change.before.get(&link).filter(|wire| wire.idle_at.min(event.at - wire.delay) > now)
            {
                let wire = &mut self.wires[link];
                wire.cancel_wait(wait_left(before, event, now), event.size);
                if wire.is_down() {
                    return self.egress(link).port.drops += 1;
                }
                event.at = moved(before, wire, now, event.at - before.delay) + before.delay;
                wire.count_wait(wait_left(wire, event, now), event.size);
            }
        }
        self.calendar.schedule(event);
    }

    /// Makes every link's sum of waits end at `now`, and empties the network.
    pub(super) fn close_waits(&mut self, now: Time) {
        for packet in self.calendar.drain().into_iter().filter(|event| event.kind.is_arrival()) {
            let wire = &mut self.wires[self.paths.link_before(packet.hop)];
            wire.cancel_wait(wait_left(wire, packet, now), packet.size);
        }
        for link in 0..self.wires.len() {
            self.flush(link, now);
        }
    }
}

/// When a wire that changed `now` gets as far as it would have got at `time`. What lies beyond its work is jitter,
/// which no rate changes.
fn moved(before: &Wire, after: &Wire, now: Time, time: Time) -> Time {
    let work = time.min(before.idle_at) - now;
    if work == Time::ZERO || before.is_down() { time } else { time - work + after.time_like(before, work) }
}

/// How long after `now` a packet that is due at the far end of `wire` will start to leave.
fn wait_left(wire: &Wire, arrival: Event, now: Time) -> Time {
    wire.idle_at.min(arrival.at - wire.delay) - wire.time_for(Bytes::new(arrival.size.into())) - now
}
