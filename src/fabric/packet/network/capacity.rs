//! Changes of capacity. Departures were worked out in advance, so those still to come are worked out again.

use std::collections::BTreeMap;

use super::wire::Wire;
use super::{Network, Path};
use crate::fabric::packet::event::{Event, Kind};
use crate::model::{Bytes, Rate, Time};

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
            let before = self.wires[link];
            self.ports[link].max_queue = self.ports[link].longest_queue(&before);
            self.wires[link] = self.ports[link].instruct(before.with_rate(rate), self.full_packet);
            self.wires[link].idle_at = self.moved(&change, link, before.idle_at);
            if self.wires[link].is_down() {
                self.wires[link].bytes = before.carried(now).count();
                while let Some(packet) = self.take_queued(link, now) {
                    self.discard(link, packet.hop);
                }
            }
        }
        if change.before.values().any(|wire| wire.idle_at > now) {
            for event in self.calendar.drain() {
                self.reschedule(&change, event);
            }
        }
        change
    }

    /// When `link` gets as far as it would have got at `time` without the change.
    fn moved(&self, change: &Change, link: usize, time: Time) -> Time {
        match change.before.get(&link) {
            Some(before) if time > change.now && !before.is_down() => {
                change.now + self.wires[link].time_like(before, time - change.now)
            }
            _ => time,
        }
    }

    /// As `moved`, for the first link of `path`.
    pub fn moved_at_outlet(&self, change: &Change, path: Path, time: Time) -> Time {
        self.moved(change, self.paths.target(path.out()) as usize, time)
    }

    pub fn is_touched(&self, change: &Change, path: Path) -> bool {
        self.paths.links(path).any(|link| change.before.contains_key(&link))
    }

    fn reschedule(&mut self, change: &Change, mut event: Event) {
        if event.kind == Kind::LinkFree {
            event.at = self.moved(change, event.seq as usize, event.at);
        } else if event.kind.is_arrival() {
            let link = self.paths.link_before(event.hop);
            if let Some(before) = change.before.get(&link).filter(|wire| event.at - wire.delay > change.now) {
                self.wires[link].cancel_wait(wait_left(before, event, change.now), event.size);
                if self.wires[link].is_down() {
                    return self.discard(link, event.hop);
                }
                event.at = self.moved(change, link, event.at - before.delay) + before.delay;
                let wire = &mut self.wires[link];
                wire.count_wait(wait_left(wire, event, change.now), event.size);
            }
        }
        self.calendar.schedule(event);
    }

    fn take_queued(&mut self, link: usize, now: Time) -> Option<Event> {
        let packet = self.ports[link].queue.as_mut()?.pop(&mut self.store)?;
        self.wires[link].count_wait(now - packet.at, packet.size);
        Some(packet)
    }

    /// Makes every link's sum of waits end at `now`, and empties the network.
    pub(super) fn close_waits(&mut self, now: Time) {
        for packet in self.calendar.drain().into_iter().filter(|event| event.kind.is_arrival()) {
            let wire = &mut self.wires[self.paths.link_before(packet.hop)];
            wire.cancel_wait(wait_left(wire, packet, now), packet.size);
        }
        for link in 0..self.ports.len() {
            while self.take_queued(link, now).is_some() {}
        }
    }
}

/// How long after `now` a packet that is due at the far end of `wire` will start to leave.
fn wait_left(wire: &Wire, arrival: Event, now: Time) -> Time {
    arrival.at - wire.delay - wire.time_for(Bytes::new(arrival.size.into())) - now
}
