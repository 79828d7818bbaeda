//! The flows that are sending and the ports that they cross. Changes are only noted here; `solve` shares the links.

use std::cmp::Reverse;

use super::agenda::Agenda;
use super::bundles::Bundles;
use super::port::{Port, PortId, TIE, UNHELD};
use super::sender::{Sender, finish_time, seconds};
use super::solve::Unsettled;
use crate::model::{FlowId, LinkId, Time};

struct LinkState {
    capacity: f64,
    /// The first of its ports, which are chained in order of tier and made when first used.
    top: Option<PortId>,
}

#[derive(Default)]
pub struct Network {
    pub now: Time,
    pub senders: Vec<Sender>,
    pub ports: Vec<Port>,
    pub bundles: Bundles,
    pub unsettled: Unsettled,
    links: Vec<LinkState>,
    /// The highest capacity that any link has had.
    top_capacity: f64,
    /// Space for `recap`: each port's change of load, and the ports that have one.
    pending: Vec<Option<f64>>,
    recapped: Vec<PortId>,
    /// By flow, for those that run at their caps.
    unheld_ends: Agenda,
    /// By port, for the first of its held flows.
    held_ends: Agenda,
}

impl Network {
    pub fn new(capacities: impl Iterator<Item = f64>) -> Self {
        let links: Vec<_> = capacities.map(|capacity| LinkState { capacity, top: None }).collect();
        let top_capacity = links.iter().map(|link| link.capacity).fold(0.0, f64::max);
        Self { links, top_capacity, ..Self::default() }
    }

    pub fn set_capacity(&mut self, link: LinkId, capacity: f64) {
        let link = &mut self.links[link.index()];
        link.capacity = capacity;
        self.top_capacity = self.top_capacity.max(capacity);
        let mut next = link.top;
        while let Some(id) = next {
            let port = self.unsettled.touch(&mut self.ports, id, self.now);
            (port.capacity, port.room, next) = (capacity, capacity, port.below);
        }
    }

    /// The payload that a link has carried.
    pub fn carried(&self, link: LinkId) -> f64 {
        let port = |id: Option<PortId>| id.map(|id| &self.ports[id as usize]);
        let tiers = std::iter::successors(port(self.links[link.index()].top), |above| port(above.below));
        tiers.map(|port| port.carried(self.now)).sum()
    }

    #[inline]
    pub fn sent(&self, sender: &Sender) -> f64 {
        match sender.holder {
            UNHELD => sender.sent_unheld(self.now),
            holder => sender.base + self.ports[holder as usize].service(self.now),
        }
    }

    /// Lets a flow send along `route`.
    pub fn enter(&mut self, flow: FlowId, route: &[LinkId]) {
        let tier = self.senders[flow.index()].tier;
        let ports = route.iter().map(|&link| self.port_for(link, tier)).collect();
        self.senders[flow.index()].ports = ports;
        self.attach(flow, self.likely_holder(&self.senders[flow.index()]));
    }

    /// Takes a flow off its links, and says whether it was on them.
    pub fn leave(&mut self, flow: FlowId) -> bool {
        let was_sending = !self.senders[flow.index()].ports.is_empty();
        if was_sending {
            self.detach(flow);
            self.senders[flow.index()].ports.clear();
        }
        was_sending
    }

    /// Changes the limits of flows that run at their caps, as schedulers do by the million, touching each port once.
    /// Stops at the first change that is anything more, and returns how many it made.
    pub fn recap(&mut self, changes: impl Iterator<Item = (FlowId, u8, f64)>) -> usize {
        let (now, most, pending, mut made) = (self.now, self.top_capacity * (1.0 + TIE), &mut self.pending[..], 0);
        for (flow, tier, limit) in changes {
            let sender = &mut self.senders[flow.index()];
            if !(limit <= most && sender.tier == tier && sender.holder == UNHELD) || sender.ports.is_empty() {
                break;
            }
            let old_cap = sender.cap();
            sender.base += old_cap * seconds(sender.since, now);
            (sender.since, sender.limit) = (now, limit);
            let cap = sender.cap();
            for &port in &sender.ports {
                match &mut pending[port as usize] {
                    Some(change) => *change += cap - old_cap,
                    none => {
                        *none = Some(cap - old_cap);
                        self.recapped.push(port);
                    }
                }
            }
            self.unheld_ends.set(flow.index(), finish_time(now, sender.size - sender.base, cap));
            made += 1;
        }
        for id in self.recapped.drain(..) {
            let port = self.unsettled.touch(&mut self.ports, id, now);
            port.load += pending[id as usize].take().unwrap_or_default();
            port.fastest_other = most;
        }
        made
    }

    pub fn expect_limits(&mut self, count: usize) {
        self.unheld_ends.expect_changes(count);
    }

    pub fn set_limit(&mut self, flow: FlowId, limit: f64) {
        let sender = &mut self.senders[flow.index()];
        if sender.limit == limit || sender.ports.is_empty() {
            sender.limit = limit;
        } else {
            self.detach(flow);
            self.senders[flow.index()].limit = limit;
            self.attach(flow, self.likely_holder(&self.senders[flow.index()]));
        }
    }

    /// Any choice is put right by `solve`; a good one saves it work.
    fn likely_holder(&self, sender: &Sender) -> PortId {
        let ports = sender.ports.iter().map(|&id| (&self.ports[id as usize], id));
        if ports.clone().all(|(port, _)| sender.cap() <= port.capacity * (1.0 + TIE)) {
            return UNHELD;
        }
        ports
            .map(|(port, id)| (port.likely_share(), id))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(UNHELD, |(_, id)| id)
    }

    fn port_for(&mut self, link: LinkId, tier: u8) -> PortId {
        let link = &mut self.links[link.index()];
        let (mut above, mut next) = (None, link.top);
        while let Some(id) = next {
            let port = &self.ports[id as usize];
            if port.tier == tier {
                return id;
            } else if port.tier > tier {
                break;
            }
            (above, next) = (next, port.below);
        }
        let id = self.ports.len() as PortId;
        self.ports.push(Port::new(tier, link.capacity, next));
        self.bundles.add_port();
        self.pending.push(None);
        match above {
            Some(above) => self.unsettled.touch(&mut self.ports, above, self.now).below = Some(id),
            None => link.top = Some(id),
        }
        id
    }

    pub fn hand_over(&mut self, flow: FlowId, holder: PortId) {
        self.detach(flow);
        self.attach(flow, holder);
    }

    fn attach(&mut self, flow: FlowId, holder: PortId) {
        let sender = &mut self.senders[flow.index()];
        (sender.holder, sender.since) = (holder, self.now);
        let rate = if holder == UNHELD {
            self.unheld_ends.set(flow.index(), finish_time(self.now, sender.size - sender.base, sender.cap()));
            sender.cap()
        } else {
            let port = &mut self.ports[holder as usize];
            sender.base -= port.service(self.now);
            port.held_count += 1;
            port.lowest_cap = port.lowest_cap.min(sender.cap());
            port.finishes.push(Reverse((sender.finish_tag(), flow)));
            port.level
        };
        for &id in &sender.ports {
            let port = self.unsettled.touch(&mut self.ports, id, self.now);
            port.flow_count += 1;
            port.load += rate;
            if id != holder {
                port.note_other(rate);
            }
        }
        self.bundles.insert(flow, holder, &sender.ports);
    }

    /// Leaves what the flow has sent in its `base`.
    fn detach(&mut self, flow: FlowId) {
        let sent = self.sent(&self.senders[flow.index()]);
        let sender = &mut self.senders[flow.index()];
        let holder = std::mem::replace(&mut sender.holder, UNHELD);
        sender.base = sent;
        let rate = if holder == UNHELD { sender.cap() } else { self.ports[holder as usize].level };
        for &id in &sender.ports {
            let port = self.unsettled.touch(&mut self.ports, id, self.now);
            port.flow_count -= 1;
            port.load = if port.flow_count == 0 { 0.0 } else { port.load - rate };
        }
        self.bundles.remove(flow);
        if holder == UNHELD {
            return self.unheld_ends.set(flow.index(), Time::NEVER);
        }
        let port = &mut self.ports[holder as usize];
        port.held_count -= 1;
        if port.held_count == 0 {
            port.hold_nothing();
            self.held_ends.set(holder as usize, Time::NEVER);
        }
    }

    /// The held flow of a port that will end first, and when.
    fn first_held_end(&mut self, id: PortId) -> Option<(FlowId, Time)> {
        let port = &mut self.ports[id as usize];
        if port.finishes.len() > 2 * port.held_count as usize + 16 {
            let held = self.bundles.flows(id, id).iter();
            port.finishes.clear();
            port.finishes.extend(held.map(|&flow| Reverse((self.senders[flow.index()].finish_tag(), flow))));
        }
        loop {
            let &Reverse((tag, flow)) = port.finishes.peek()?;
            let sender = &self.senders[flow.index()];
            if sender.holder == id && sender.finish_tag() == tag {
                let left = f64::from_bits(tag) - port.service(self.now);
                return Some((flow, finish_time(self.now, left, port.level)));
            }
            port.finishes.pop();
        }
    }

    pub fn foresee_held_end(&mut self, port: PortId) {
        let due = self.first_held_end(port).map_or(Time::NEVER, |(_, due)| due);
        self.held_ends.set(port as usize, due);
    }

    /// When a flow will next send its last byte, if nothing changes.
    pub fn next_end(&mut self) -> Time {
        self.solve();
        self.unheld_ends.next().min(self.held_ends.next())
    }

    /// Takes off the network the flows that send their last byte by `time`.
    pub fn take_ends(&mut self, time: Time, finished: &mut Vec<FlowId>) {
        while let Some(flow) = self.unheld_ends.pop_due(time) {
            self.finish(FlowId::new(flow), finished);
        }
        while let Some(port) = self.held_ends.pop_due(time) {
            // The first is due by the agenda's word, however its time would round now.
            let mut first = true;
            while let Some((flow, due)) = self.first_held_end(port as PortId)
                && (std::mem::take(&mut first) || due <= time)
            {
                self.finish(flow, finished);
            }
        }
    }

    fn finish(&mut self, flow: FlowId, finished: &mut Vec<FlowId>) {
        self.leave(flow);
        let sender = &mut self.senders[flow.index()];
        sender.base = sender.size;
        finished.push(flow);
    }
}
