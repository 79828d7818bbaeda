//! What senders do: send trains, take their ACKs, and wait for timers.

use super::constants::{BUNCHING, BURST_SHARE};
use super::dynamics::Dynamics;
use super::flow::{State, Step};
use super::train::{Stage, Train};
use crate::fabric::flow::moment::Moment;
use crate::model::FlowId;
use crate::model::numbers::{larger, smaller};

impl Dynamics {
    /// Sends what the flow may, and sets its timer.
    pub fn send(&mut self, id: FlowId) {
        while self.flows[id.index()].state == State::Sending {
            let flow = &mut self.flows[id.index()];
            let transport = &self.profiles[flow.transport].transport;
            let due = match flow.next_step(self.now, transport, self.ports[flow.route[0].index()].rate) {
                Step::Send(segments, gap) => {
                    self.launch(id, segments, gap);
                    let flow = &mut self.flows[id.index()];
                    if gap == 0.0
                        || flow.window.room() == 0
                        || flow.unsent + flow.to_repeat == 0
                        || flow.state != State::Sending
                    {
                        continue;
                    }
                    // The ACKs that release the rest have yet to come.
                    self.now + f64::from(segments) * gap
                }
                Step::WaitUntil(time) => time,
                Step::AwaitAcks => flow.deadline(transport).map_or(Moment::INFINITY, |time| larger(time, self.now)),
            };
            return self.timers.set(id.index(), due);
        }
    }

    fn launch(&mut self, id: FlowId, segments: u32, gap: Moment) {
        let (flow, now, count) = (&mut self.flows[id.index()], self.now, u64::from(segments));
        let transport = &self.profiles[flow.transport].transport;
        if flow.window.in_flight == 0 && flow.window.sent > 0 && flow.to_repeat == 0 {
            flow.window.resume(now, flow.timeout(transport), transport.initial_window.into());
        }
        let repeated = flow.to_repeat.min(count);
        (flow.to_repeat, flow.unsent) = (flow.to_repeat - repeated, flow.unsent - (count - repeated));
        let (mss, header) = (transport.mss.count(), transport.header.count());
        let last =
            flow.size.filter(|_| flow.unsent == 0 && repeated < count).map_or(mss, |size| (size.count() - 1) % mss + 1);
        let span = f64::from(segments - 1) * gap;
        let window = &mut flow.window;
        let slot = self.trains.insert(Train {
            flow: id,
            serial: flow.serial,
            stage: Stage::Arriving,
            hop: 0,
            class: flow.treatment.class,
            is_followed: flow.unsent + flow.to_repeat > 0,
            position: window.sent,
            segments,
            full: (mss + header) as f64,
            last: (last + header) as f64,
            burst: smaller(window.size() * BURST_SHARE, segments.into()) * (mss + header) as f64,
            span,
            lost: 0,
            marked_share: 0.0,
            sent: [now, now + span],
            delivered_before: (
                window.delivered,
                if window.in_flight == 0 { larger(now, window.last_ack) } else { window.last_ack },
            ),
        });
        if flow.is_datagrams {
            window.last_sent = now;
        } else {
            window.note_sent(now, count);
            flow.trains += 1;
        }
        flow.last_train = segments.into();
        (self.counts.trains, self.counts.segments) = (self.counts.trains + 1, self.counts.segments + count);
        let half_gone = self.arrive(slot);
        let flow = &mut self.flows[id.index()];
        if flow.unsent > 0 {
            while flow.in_host.front().is_some_and(|&(gone, _)| gone <= now) {
                flow.in_host.pop_front();
            }
            flow.in_host.push_back((half_gone, segments));
        }
    }

    pub fn acknowledge(&mut self, slot: usize) {
        let train = self.trains[slot];
        self.scrap(slot);
        let flow = &mut self.flows[train.flow.index()];
        let mss = self.profiles[flow.transport].transport.mss;
        flow.acks.pop_front();
        let overtaken = flow.unnoticed.extract_if(.., |&mut (position, _)| position < Some(train.position));
        let lost = u64::from(train.lost + overtaken.map(|(_, segments)| segments).sum::<u32>());
        flow.window.acknowledge(self.now, &train, lost, mss);
        (flow.trains, flow.to_repeat, flow.silences) = (flow.trains - 1, flow.to_repeat + lost, 0);
        flow.delivered += u64::from(train.segments) * mss.count();
        flow.clock = BUNCHING * train.span / larger(flow.window.room() as f64 - 1.0, 1.0);
        let control = flow.window.control;
        if !(control.window > 0.0 && control.pacing_rate.is_none_or(|rate| rate.bytes_per_sec() > 0.0)) {
            self.fault = Some(train.flow);
        }
        self.send(train.flow);
    }

    /// A flow's timer is due. Returns whether it has ended.
    pub fn expire(&mut self, id: FlowId) -> bool {
        let flow = &mut self.flows[id.index()];
        let transport = &self.profiles[flow.transport].transport;
        match flow.state {
            State::Landing => {
                self.land(id);
                return true;
            }
            State::Connecting => flow.state = State::Sending,
            _ if flow.deadline(transport).is_none_or(|deadline| deadline > self.now) => {}
            _ if flow.would_probe(transport) => {
                // The probe takes the place of one lost segment, and its ACK shows the others.
                let (_, segments) = flow.unnoticed.last_mut().expect("a deadline is for a loss");
                (*segments, flow.silences) = (*segments - 1, 1);
                (flow.window.in_flight, flow.to_repeat) = (flow.window.in_flight - 1, flow.to_repeat + 1);
                self.launch(id, 1, 0.0);
            }
            _ => {
                let lost = flow.unnoticed.drain(..).map(|(_, segments)| u64::from(segments)).sum();
                flow.window.time_out(self.now, lost);
                (flow.to_repeat, flow.silences, flow.clock) = (flow.to_repeat + lost, flow.silences.max(1) + 1, 0.0);
                self.counts.timed_out_flows += u64::from(!std::mem::replace(&mut flow.has_timed_out, true));
            }
        }
        self.send(id);
        false
    }
}
