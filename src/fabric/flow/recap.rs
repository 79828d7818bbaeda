//! New caps for flows that run at their caps, which schedulers set by the million.

use super::moment::{Moment, finish_time, moment};
use super::network::Network;
use super::port::{PortId, TIE};
use super::sender::Sender;
use crate::model::rows::Sums;
use crate::model::{FlowId, Time};

/// How a flow is to be treated.
#[derive(Clone, Copy)]
pub struct Change {
    pub flow: FlowId,
    pub tier: u8,
    pub limit: f64,
}

impl Network {
    /// Makes changes of nothing but the limit, to one under `least_window` that a link could carry, and touches each
    /// port once. Stops at the first change that is anything more, and returns how many it made.
    pub fn recap(&mut self, changes: impl Iterator<Item = Change> + Clone, least_window: f64) -> usize {
        let (now, most) = (self.now, least_window.min(self.top_capacity * (1.0 + TIE)));
        self.rises.resize(self.ports.len(), 0.0);
        let (senders, rises, crossed) = (&mut self.senders[..], &mut self.rises[..], &self.crossed);
        let ends = self.unheld_ends.times_mut(senders.len());
        let made = match crossed.as_pairs() {
            Some(pairs) => set_caps(changes.clone(), now, most, senders, ends, rises, |flow| &pairs[flow]),
            None => set_caps(changes.clone(), now, most, senders, ends, rises, |flow| crossed.get(flow)),
        };
        let (flows, port_count) = (changes.take(made).map(|change| change.flow.index()), self.ports.len());
        self.unheld_ends.note_changes(made, flows.clone());
        let mut load = |id: PortId| {
            let port = self.unsettled.touch(&mut self.ports, id, now);
            port.load += std::mem::take(&mut rises[id as usize]);
            port.note_other(most);
        };
        if made < port_count {
            flows.flat_map(|flow| crossed.get(flow)).for_each(|&id| load(id));
        } else {
            (0..port_count as PortId).for_each(load);
        }
        made
    }
}

/// Apart and with no calls in it, so that the compiler keeps everything in registers.
#[inline(never)]
fn set_caps<'a>(
    changes: impl Iterator<Item = Change>,
    now: Time,
    most: f64,
    senders: &mut [Sender],
    ends: &mut [Moment],
    rises: &mut [f64],
    ports_of: impl Fn(usize) -> &'a [PortId],
) -> usize {
    let (ends, now, mut made) = (&mut ends[..senders.len()], moment(now), 0);
    let mut rises = Sums::new(rises);
    for Change { flow, tier, limit } in changes {
        let sender = &mut senders[flow.index()];
        if !(limit < most && sender.runs_at_cap_in(tier)) {
            break;
        }
        let (left, rise) = (sender.left_unheld(now), limit - sender.cap);
        (sender.left, sender.since, sender.cap) = (left, now, limit);
        ends[flow.index()] = finish_time(now, left, limit);
        rises.add(ports_of(flow.index()).iter().map(|&port| port as usize), rise);
        made += 1;
    }
    rises.finish();
    made
}
