//! The flows that are sending and the ports that they cross. Changes are only noted here; `solve` shares the links.

use std::cmp::Reverse;

use super::agenda::Agenda;
use super::batch::Batches;
use super::bundles::Bundles;
use super::moment::{Moment, finish_time, moment, rounded};
use super::port::{ByHolders, Finish, Port, PortId, TIE, UNHELD};
use super::sender::Sender;
use super::shares::Shares;
use super::unsettled::Unsettled;
use crate::model::rows::Rows;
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
    /// By flow, while it is sending.
    pub crossed: Rows<PortId>,
    pub shares: Shares,
    pub ports: Vec<Port>,
    pub bundles: Bundles,
    bundles_unheld: bool,
    /// How many ports are dormant.
    pub dormant: usize,
    pub unsettled: Unsettled,
    links: Vec<LinkState>,
    /// The highest capacity that any link has had.
    top_capacity: f64,
    pub batches: Batches,
    /// By flow, for those that run at their caps outside any batch.
    pub unheld_ends: Agenda,
    /// By port, for the first of its held flows.
    pub held_ends: Agenda,
    due_ports: Vec<usize>,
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
            self.wake(id);
            let port = self.unsettled.touch(&mut self.ports, id, self.now);
            (port.capacity, port.room, next) = (capacity, capacity, port.below);
        }
    }

    /// Each with what its flows' holders say of it, if it is dormant.
    fn ports_of(&self, link: LinkId) -> impl Iterator<Item = (&Port, ByHolders)> {
        let ids = std::iter::successors(self.links[link.index()].top, |&above| self.ports[above as usize].below);
        ids.map(|id| {
            let port = &self.ports[id as usize];
            (port, if port.is_dormant { self.by_holders(id) } else { ByHolders::default() })
        })
    }

    /// The payload that a link has carried.
    pub fn carried(&self, link: LinkId) -> f64 {
        self.ports_of(link).map(|(port, untold)| port.carried(self.now) + untold.served).sum()
    }

    pub fn has_load(&self, link: LinkId) -> bool {
        self.ports_of(link).any(|(port, untold)| port.load + untold.load > port.capacity * TIE)
    }

    #[inline]
    pub fn left(&mut self, flow: FlowId) -> f64 {
        self.single_out(flow);
        let sender = &self.senders[flow.index()];
        match sender.holder {
            UNHELD => sender.left_unheld(moment(self.now)),
            holder => sender.left - self.ports[holder as usize].service(self.now),
        }
    }

    /// Makes a flow's sender tell the truth again, by breaking up any batch that it is in.
    #[inline]
    pub fn single_out(&mut self, flow: FlowId) {
        if let Some(slot) = self.senders[flow.index()].batch {
            self.batches.break_up(slot as usize, &mut self.senders, &mut self.unheld_ends);
        }
    }

    /// Lets a flow send along `route`.
    pub fn enter(&mut self, flow: FlowId, route: &[LinkId]) {
        let tier = self.senders[flow.index()].tier;
        self.crossed.renew(flow.index(), route.len());
        for (hop, &link) in route.iter().enumerate() {
            self.crossed.get_mut(flow.index())[hop] = self.port_for(link, tier);
        }
        self.senders[flow.index()].is_sending = true;
        self.wake_ports_of(flow);
        self.attach(flow, self.likely_holder(flow));
    }

    /// Takes a flow off its links, and says whether it was on them.
    pub fn leave(&mut self, flow: FlowId) -> bool {
        let was_sending = self.senders[flow.index()].is_sending;
        if was_sending {
            self.detach(flow);
            self.senders[flow.index()].is_sending = false;
        }
        was_sending
    }

    pub fn most_flows_on_a_port(&self) -> usize {
        self.ports.iter().map(|port| port.flow_count as usize).max().unwrap_or(0)
    }

    /// The highest cap that a flow might run at. Counting a higher one as load would spoil the sums.
    pub fn highest_cap(&self) -> f64 {
        self.top_capacity * (1.0 + TIE)
    }

    pub fn set_cap(&mut self, flow: FlowId, cap: f64) {
        self.single_out(flow);
        let (could_carry, sender) = (cap <= self.highest_cap(), &mut self.senders[flow.index()]);
        if sender.cap == cap || !sender.is_sending {
            sender.cap = cap;
        } else if sender.holder == UNHELD && could_carry {
            let (now, rise) = (moment(self.now), cap - sender.cap);
            (sender.left, sender.since, sender.cap) = (sender.left_unheld(now), now, cap);
            self.unheld_ends.set(flow.index(), finish_time(now, sender.goal(), cap));
            for (hop, &id) in self.crossed.get(flow.index()).iter().enumerate() {
                let port = self.unsettled.touch(&mut self.ports, id, self.now);
                port.load += rise * self.shares.of(flow).get(hop);
                port.note_other(cap);
            }
        } else {
            self.detach(flow);
            self.senders[flow.index()].cap = cap;
            self.attach(flow, self.likely_holder(flow));
        }
    }

    /// Any choice is put right by `solve`; a good one saves it work.
    fn likely_holder(&self, flow: FlowId) -> PortId {
        let sender = &self.senders[flow.index()];
        let ports = self.crossed.get(flow.index()).iter().map(|&id| (&self.ports[id as usize], id));
        if ports.clone().all(|(port, _)| sender.cap <= port.capacity * (1.0 + TIE)) {
            return UNHELD;
        }
        ports
            .map(|(port, id)| (port.likely_share(), id))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(UNHELD, |(_, id)| id)
    }

    fn port_for(&mut self, link: LinkId, tier: u8) -> PortId {
        let LinkState { capacity, top } = self.links[link.index()];
        let (mut above, mut next) = (None, top);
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
        self.ports.push(Port::new(tier, capacity, next));
        self.bundles.add_port();
        if let Some(top) = top {
            self.wake(top);
            (self.ports[top as usize].shares_link, self.ports[id as usize].shares_link) = (true, true);
        }
        match above {
            Some(above) => self.unsettled.touch(&mut self.ports, above, self.now).below = Some(id),
            None => self.links[link.index()].top = Some(id),
        }
        id
    }

    /// Flows at their caps are bundled only from the first contest on. Where caps always fit, there is none.
    pub fn bundle_unheld(&mut self) {
        if !std::mem::replace(&mut self.bundles_unheld, true) {
            let unheld =
                self.senders.iter().enumerate().filter(|(_, sender)| sender.is_sending && sender.holder == UNHELD);
            for flow in unheld.map(|(flow, _)| FlowId::new(flow)) {
                self.bundles.insert(flow, UNHELD, self.crossed.get(flow.index()), self.shares.of(flow));
            }
        }
    }

    pub fn hand_over(&mut self, flow: FlowId, holder: PortId) {
        self.detach(flow);
        self.attach(flow, holder);
    }

    /// None of its ports is dormant.
    fn attach(&mut self, flow: FlowId, holder: PortId) {
        let sender = &mut self.senders[flow.index()];
        (sender.holder, sender.since) = (holder, moment(self.now));
        let rate = if holder == UNHELD {
            self.unheld_ends.set(flow.index(), finish_time(moment(self.now), sender.goal(), sender.cap));
            sender.cap
        } else {
            let port = &mut self.ports[holder as usize];
            sender.left += port.service(self.now);
            port.held_count += 1;
            port.lowest_cap = port.lowest_cap.min(sender.cap);
            port.finishes.push(Reverse(Finish(sender.finish_tag(), flow)));
            port.level
        };
        let shares = self.shares.of(flow);
        for (hop, &id) in self.crossed.get(flow.index()).iter().enumerate() {
            let (port, share) = (self.unsettled.touch(&mut self.ports, id, self.now), shares.get(hop));
            (port.flow_count, port.weight) = (port.flow_count + 1, port.weight + share);
            (port.load, port.least_share) = (port.load + rate * share, port.least_share.min(share));
            if id == holder {
                port.held_weight += share;
            } else {
                port.note_other(rate);
            }
        }
        if holder != UNHELD || self.bundles_unheld {
            self.bundles.insert(flow, holder, self.crossed.get(flow.index()), shares);
        }
    }

    /// Leaves what the flow has yet to send in its `left`.
    fn detach(&mut self, flow: FlowId) {
        self.wake_ports_of(flow);
        let left = self.left(flow);
        let sender = &mut self.senders[flow.index()];
        let holder = std::mem::replace(&mut sender.holder, UNHELD);
        sender.left = left;
        let rate = if holder == UNHELD { sender.cap } else { self.ports[holder as usize].level };
        let shares = self.shares.of(flow);
        for (hop, &id) in self.crossed.get(flow.index()).iter().enumerate() {
            let (port, share) = (self.unsettled.touch(&mut self.ports, id, self.now), shares.get(hop));
            (port.flow_count, port.weight) = (port.flow_count - 1, port.weight - share);
            port.load = if port.flow_count == 0 { 0.0 } else { port.load - rate * share };
            port.held_weight -= if id == holder { share } else { 0.0 };
        }
        if holder != UNHELD || self.bundles_unheld {
            self.bundles.remove(flow, shares);
        }
        if holder == UNHELD {
            return self.unheld_ends.set(flow.index(), Moment::INFINITY);
        }
        let port = &mut self.ports[holder as usize];
        port.held_count -= 1;
        if port.held_count == 0 {
            port.hold_nothing();
            self.held_ends.set(holder as usize, Moment::INFINITY);
        }
    }

    /// The held flow of a port that will end first, and when.
    fn first_held_end(&mut self, id: PortId) -> Option<(FlowId, Moment)> {
        let port = &mut self.ports[id as usize];
        if port.finishes.len() > 2 * port.held_count as usize + 16 {
            let held = self.bundles.flows(id, id).iter();
            port.finishes.clear();
            port.finishes.extend(held.map(|&flow| Reverse(Finish(self.senders[flow.index()].finish_tag(), flow))));
        }
        loop {
            let &Reverse(Finish(tag, flow)) = port.finishes.peek()?;
            let sender = &self.senders[flow.index()];
            if sender.holder == id && sender.finish_tag() == tag {
                let left = f64::from_bits(tag) - port.service(self.now);
                return Some((flow, finish_time(moment(self.now), left, port.level)));
            }
            port.finishes.pop();
        }
    }

    pub fn foresee_held_end(&mut self, port: PortId) {
        let due = self.first_held_end(port).map_or(Moment::INFINITY, |(_, due)| due);
        self.held_ends.set(port as usize, due);
    }

    /// Takes off the network the flows that send their last byte by `time`.
    pub fn take_ends(&mut self, time: Time, finished: &mut Vec<usize>) {
        let first = finished.len();
        self.unheld_ends.take_due(time, finished);
        self.batches.take_ends(time, &mut self.senders, finished);
        finished[first..].iter().for_each(|&flow| self.finish(FlowId::new(flow)));
        self.held_ends.take_due(time, &mut self.due_ports);
        while let Some(port) = self.due_ports.pop() {
            // The first is due by the agenda's word, however its time would round now.
            let mut is_first = true;
            while let Some((flow, due)) = self.first_held_end(port as PortId)
                && (std::mem::take(&mut is_first) || rounded(due) <= time)
            {
                self.finish(flow);
                finished.push(flow.index());
            }
        }
    }

    fn finish(&mut self, flow: FlowId) {
        self.leave(flow);
        self.senders[flow.index()].left = 0.0;
    }
}
