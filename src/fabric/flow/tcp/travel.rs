//! A train's way through the ports of its route, and that of its ACKs back.

use super::dynamics::Dynamics;
use super::fifo::Interference;
use super::flow::State;
use super::port::cross;
use super::train::Stage;
use crate::fabric::flow::moment::Moment;
use crate::model::numbers::{larger, smaller};

impl Dynamics {
    /// A train's first segment reaches a port. Returns when half the train will have left it.
    pub fn arrive(&mut self, slot: usize) -> Moment {
        let (train, now) = (&mut self.trains[slot], self.now);
        let flow = &mut self.flows[train.flow.index()];
        // The flow may have moved to a shorter route.
        train.hop = train.hop.min(flow.route.len() as u32 - 1);
        let (link, is_markable) = (flow.route[train.hop as usize].index(), self.profiles[flow.transport].is_markable);
        let port = &mut self.ports[link];
        train.class = if port.classes.is_some() { flow.treatment.class } else { 0 };
        port.catch_up(now);
        let mut forecast = port.forecast(now, train);
        flow.is_at_risk |= larger(forecast.queue[0], forecast.queue[1]) > port.buffer / 2.0;
        if port.loss > 0.0 || port.rate == 0.0 || forecast.queue[0] + train.bytes() + port.fifo.to_come > port.buffer {
            if !self.survives(slot, link) {
                return now;
            }
            forecast = self.ports[link].forecast(now, &self.trains[slot]);
        }
        let (train, port) = (&mut self.trains[slot], &mut self.ports[link]);
        if is_markable {
            port.marks += train.mark(train.bytes(), forecast.queue, port.threshold);
        }
        let held_up =
            port.classes.as_ref().map_or(0.0, |classes| classes.rest_of_packet(train.class, Some(train.flow)));
        port.admit(now, slot, train, |interference| self.interferences.push(interference));
        // What is expected to run over the buffer will be lost, and delays nothing.
        let owed =
            |queue: f64| if port.classes.is_none() { larger(queue - port.buffer - train.full, 0.0) } else { 0.0 };
        let first_gone = (held_up + forecast.before_first - owed(forecast.queue[0])) * port.pace;
        let last_gone = train.span + (forecast.before_last - owed(forecast.queue[1])) * port.pace;
        train.span = if train.segments > 1 {
            larger(last_gone - first_gone, (train.bytes() - train.full) * port.pace)
        } else {
            0.0
        };
        let half_gone = now + first_gone + train.span / 2.0;
        match &port.classes {
            Some(classes) if train.class > 0 => {
                let turn = classes.served(train.class) + forecast.before_first - classes.above(train.class);
                train.stage = Stage::Waiting(turn);
                self.train_times.set(slot, now + first_gone);
            }
            _ => {
                let next_port = now + first_gone + port.delay;
                self.move_on(slot, next_port);
            }
        }
        while let Some(interference) = self.interferences.pop() {
            self.interfere(link, &interference, forecast.queue[0]);
        }
        half_gone
    }

    /// Delays and marks the rest of a train that is still coming in at `link`, though its first segment has gone on.
    #[inline]
    fn interfere(&mut self, link: usize, interference: &Interference, backlog: f64) {
        let Interference { owner, bytes_ahead, to_come, last_backlog } = *interference;
        let (port, flow) = (&mut self.ports[link], &mut self.flows[owner.flow.index()]);
        if flow.serial != owner.serial {
            return;
        }
        // What runs over the buffer is lost, and delays nothing.
        let delay = larger(bytes_ahead - larger(last_backlog - port.buffer, 0.0), 0.0) * port.pace;
        let train = self.trains.get_mut(owner.slot as usize).filter(|train| train.is(owner));
        let is_last = train
            .as_ref()
            .is_none_or(|train| train.position + u64::from(train.segments + train.lost) >= flow.window.sent);
        if let Some(train) = train {
            train.span += delay;
            if self.profiles[flow.transport].is_markable {
                port.marks += train.mark(to_come, [backlog, last_backlog], port.threshold);
            }
        }
        if flow.state == State::Landing && is_last {
            flow.landing += delay;
            self.timers.set(owner.flow.index(), flow.landing);
        }
    }

    /// Higher classes may have come since the train did, and its own class may have changed.
    pub fn look_for_turn(&mut self, slot: usize, turn: f64) {
        let train = &mut self.trains[slot];
        let flow = &self.flows[train.flow.index()];
        let port = &mut self.ports[flow.route[(train.hop as usize).min(flow.route.len() - 1)].index()];
        port.catch_up(self.now);
        let classes = port.classes.as_mut().expect("only a port with classes makes a train wait");
        let ahead =
            smaller(turn - classes.served(train.class), classes.above(train.class + 1) - classes.above(train.class));
        if ahead < 1.0 {
            let next_port = self.now + port.delay;
            self.move_on(slot, next_port);
        } else if flow.treatment.class == train.class {
            self.train_times.set(slot, self.now + (classes.above(train.class) + larger(ahead, train.full)) * port.pace);
        } else {
            classes.withdraw(train);
            port.admitted -= train.bytes();
            self.arrive(slot);
        }
    }

    /// The train's first segment will be at the far end of its link `at`.
    #[inline]
    fn move_on(&mut self, slot: usize, at: Moment) {
        let train = &mut self.trains[slot];
        (train.hop, train.stage) = (train.hop + 1, Stage::Arriving);
        if (train.hop as usize) < self.flows[train.flow.index()].route.len() {
            self.train_times.set(slot, at);
        } else {
            self.deliver(slot, at);
        }
    }

    fn deliver(&mut self, slot: usize, at: Moment) {
        let train = &mut self.trains[slot];
        let (id, segments, flow) = (train.flow, train.segments, &mut self.flows[train.flow.index()]);
        let transport = &self.profiles[flow.transport].transport;
        if flow.is_datagrams {
            flow.delivered += u64::from(segments) * transport.mss.count();
            return self.scrap(slot);
        }
        (flow.missing, flow.landing) =
            (flow.missing.saturating_sub(segments.into()), larger(flow.landing, at + train.span));
        if flow.missing == 0 {
            flow.state = State::Landing;
            self.timers.set(id.index(), flow.landing);
        }
        let (header, acks) = (transport.header.as_f64(), f64::from(segments.div_ceil(transport.ack_every)));
        if flow.missing == 0 && !transport.reuse && !flow.is_at_risk {
            // Nothing waits for these, and they are too few to delay anything.
            flow.route.iter().for_each(|link| self.ports[link.reverse().index()].admitted += acks * header);
            return self.scrap(slot);
        }
        train.stage = Stage::Acknowledged;
        flow.acks.extend(transport.reuse.then_some(slot));
        let way_back = flow.route.iter().map(|link| link.reverse());
        let back_at = at + cross(&mut self.ports, way_back, self.now, acks, transport);
        // ACKs stay in order.
        flow.next_ack = larger(back_at, flow.next_ack.next_up());
        self.train_times.set(slot, flow.next_ack);
    }
}
