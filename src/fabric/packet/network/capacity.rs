//! Changes of capacity. Departures were worked out in advance, so those still to come are worked out again.

use std::collections::BTreeMap;

use super::port::Faults;
use super::wire::Wire;
use super::{Network, Path, WholeNetwork};
use crate::fabric::packet::event::{Event, Kind};
use crate::fabric::packet::target::Site;
use crate::model::{Bytes, LinkId, Rate, Time};
use crate::topology::Link;

/// The ports that changed at one instant, with their wires as they were before.
pub struct Change {
    now: Time,
    before: BTreeMap<Site, Wire>,
}

impl Network {
    /// Returns the wire as it was. A link that fails drops what has not yet left it.
    fn set_rate(&mut self, index: usize, rate: Rate, now: Time) -> Wire {
        let (before, wire, port) = (self.wires[index], &mut self.wires[index], &mut self.ports[index]);
        port.max_queue = port.longest_queue(&before);
        *wire = before.with_rate(rate);
        wire.idle_at = moved(&before, wire, now, before.idle_at);
        port.last_arrival = moved(&before, wire, now, port.last_arrival - before.delay) + before.delay;
        if wire.is_down() {
            wire.bytes = before.carried(now).count();
            self.ports[index].drops += self.flush(index, now);
        }
        self.ports[index].adapt(&mut self.wires[index], self.full_packet);
        before
    }
}

impl WholeNetwork {
    pub fn set_rates(&mut self, rates: BTreeMap<LinkId, Rate>, now: Time) -> Change {
        self.deliver_mail_at_once(now);
        let (mut change, mut routes_change) = (Change { now, before: BTreeMap::new() }, false);
        for (link, rate) in rates {
            let site = self.layout.site(link);
            change.before.insert(site, self.enter(site.part(), now).set_rate(site.index(), rate, now));
            routes_change |= self.layout.set_down(link, self.wire(site).is_down());
        }
        if routes_change {
            self.parts.iter_mut().for_each(|part| part.balancing.forget_routes());
        }
        if change.before.values().any(|wire| wire.idle_at > now) {
            for part in 0..self.parts.len() {
                for event in self.enter(part, now).calendar.drain() {
                    self.reschedule(&change, part, event);
                }
            }
        }
        change
    }

    /// Gives a link the delay, faults and buffer of `settings`, for the packets that come from now on.
    pub fn set_traits(&mut self, link: LinkId, settings: &Link) {
        let site = self.layout.site(link);
        let Network { wires, ports, full_packet, .. } = &mut *self.parts[site.part()];
        let (wire, port) = (&mut wires[site.index()], &mut ports[site.index()]);
        (wire.delay, port.limit, port.faults) = (settings.delay, settings.port.buffer, Faults::of(settings));
        port.adapt(wire, *full_packet);
    }

    pub fn is_touched(&self, change: &Change, path: Path) -> bool {
        self.table.paths.ports(path).any(|port| change.before.contains_key(&port))
    }

    fn reschedule(&mut self, change: &Change, part: usize, mut event: Event) {
        let now = change.now;
        if event.kind == Kind::PortFree {
            let site = Site::new(part, event.target.index());
            event.at =
                change.before.get(&site).map_or(event.at, |before| moved(before, self.wire(site), now, event.at));
        } else if event.kind.is_arrival() {
            let site = self.parts[part].port_before(&event);
            if let Some(before) = change.before.get(&site).filter(|wire| wire.idle_at.min(event.at - wire.delay) > now)
            {
                let Network { wires, ports, .. } = &mut *self.parts[site.part()];
                let wire = &mut wires[site.index()];
                wire.cancel_wait(wait_left(before, event, now), event.size);
                if wire.is_down() {
                    return ports[site.index()].drops += 1;
                }
                event.at = moved(before, wire, now, event.at - before.delay) + before.delay;
                wire.count_wait(wait_left(wire, event, now), event.size);
            }
        }
        self.parts[part].calendar.schedule(event);
    }

    /// Makes every link's sum of waits end at `now`, and empties the network.
    pub(super) fn close_waits(&mut self, now: Time) {
        self.deliver_mail_at_once(now);
        for part in 0..self.parts.len() {
            for packet in self.enter(part, now).calendar.drain().into_iter().filter(|event| event.kind.is_arrival()) {
                let site = self.parts[part].port_before(&packet);
                let wire = &mut self.parts[site.part()].wires[site.index()];
                wire.cancel_wait(wait_left(wire, packet, now), packet.size);
            }
        }
        for part in &mut self.parts {
            (0..part.wires.len()).for_each(|index| _ = part.flush(index, now));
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
