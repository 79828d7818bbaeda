//! What happens when a packet reaches a host, or an alarm rings.

use super::connection::{Connection, Life};
use super::{Hosts, Shared};
use crate::fabric::packet::event::{Event, Kind, connection_target, flag, slot_of, widen};
use crate::fabric::packet::network::Network;
use crate::fabric::packet::tcp::{Ack, Congestion, Segment};
use crate::fabric::{FlowEnd, TcpFacts};
use crate::model::{Time, random};

impl<C: Congestion> Hosts<C> {
    /// Handles the event at `position` in the calendar, whose target is not a link.
    #[inline(never)]
    pub fn on_event(&mut self, position: usize, network: &mut Network) {
        let event = *network.calendar.event(position);
        if event.kind == Kind::Data {
            self.on_data(event, network);
        } else if event.kind == Kind::Ack {
            self.on_ack(event, network);
        } else {
            self.on_other_event(position, network);
        }
    }

    #[inline(never)]
    fn on_other_event(&mut self, position: usize, network: &mut Network) {
        let event = *network.calendar.event(position);
        self.shared.other_events += u64::from(!event.kind.is_arrival());
        match event.kind {
            Kind::LingeringAck => network.launch(Event { kind: Kind::Ack, ..event }),
            Kind::LinkFree => self.on_link_free(event, network),
            Kind::SendAlarm | Kind::RetransmitAlarm | Kind::AckAlarm => self.on_alarm(position, network),
            _ => self.on_other_packet(position, network),
        }
    }

    #[inline(always)]
    fn on_data(&mut self, packet: Event, network: &mut Network) {
        let (slot, now, shared) = (slot_of(packet.target), packet.at, &mut self.shared);
        let connection = &mut self.connections[slot];
        connection.packets -= 1;
        if connection.life != Life::Open {
            return self.free_if_unused(slot, network);
        }
        let before = connection.receiver.delivered();
        let segment = Segment {
            seq: widen(packet.seq, before),
            push: packet.has(flag::PUSH),
            resent: packet.has(flag::RESENT),
            marked: C::USES_ECN && packet.has(flag::MARKED),
        };
        if C::USES_ECN
            && let Some(ack) = connection.receiver.before_segment(segment)
        {
            connection.answer(slot, ack, now, shared, network);
        }
        match connection.receiver.on_segment(segment, now, &shared.config) {
            Some(ack) => connection.answer(slot, ack, now, shared, network),
            None => connection.alarms.set(Kind::AckAlarm, connection.receiver.deadline(), slot, &mut network.calendar),
        }
        shared.counts.delivered += connection.receiver.delivered() - before;
        if connection.receiver.delivered() == connection.sender.total() {
            connection.life = Life::Complete;
            let sender = &connection.sender;
            let facts = TcpFacts { round_trip: sender.rtt().smoothed(), retransmits: sender.retransmits() };
            self.ends.push(FlowEnd { flow: connection.flow, at: now, tcp: Some(facts) });
            network.calendar.set_limit(now);
        }
    }

    #[inline(always)]
    fn on_ack(&mut self, packet: Event, network: &mut Network) {
        let slot = slot_of(packet.target);
        let connection = &mut self.connections[slot];
        connection.packets -= 1;
        if connection.life != Life::Open {
            return self.free_if_unused(slot, network);
        }
        let (near, [start, end]) = (connection.sender.acked(), packet.sack);
        let ack = Ack {
            next: widen(packet.seq, near),
            sack: if start == end { 0..0 } else { widen(start, near)..widen(end, near) },
            marked: packet.has(flag::MARKED),
            resent: packet.has(flag::RESENT),
        };
        connection.sender.on_ack(&ack, packet.at, &self.shared.config);
        connection.send(slot, packet.at, &mut self.shared, network);
    }

    #[inline(never)]
    fn on_other_packet(&mut self, position: usize, network: &mut Network) {
        let packet = *network.calendar.event(position);
        let slot = slot_of(packet.target);
        let connection = &mut self.connections[slot];
        connection.packets -= 1;
        match (packet.kind, &mut connection.datagrams) {
            _ if connection.life != Life::Open => self.free_if_unused(slot, network),
            (Kind::Datagram, Some(datagrams)) => *datagrams += 1,
            (Kind::Syn, _) => {
                connection.packets += 1;
                network.launch(Event { kind: Kind::SynAck, hop: connection.path.back(), ..packet });
            }
            (Kind::SynAck, _) => {
                connection.sender.on_syn_ack(packet.at, &self.shared.config);
                connection.resume(slot, packet.at, &mut self.shared, network);
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn on_link_free(&mut self, event: Event, network: &mut Network) {
        if let Some(slot) = network.on_link_free(event) {
            let connection = &mut self.connections[slot];
            connection.on_outlet_moved(event.at, &self.shared);
            connection.resume(slot, event.at, &mut self.shared, network);
        }
    }

    #[inline(never)]
    fn on_alarm(&mut self, position: usize, network: &mut Network) {
        let alarm = *network.calendar.event(position);
        let (slot, now, shared) = (slot_of(alarm.target), alarm.at, &mut self.shared);
        let connection = &mut self.connections[slot];
        if !connection.alarms.ring(&alarm) || connection.life != Life::Open {
            return;
        }
        match alarm.kind {
            Kind::RetransmitAlarm => connection.on_retransmit_alarm(slot, now, shared, network),
            Kind::AckAlarm if connection.receiver.deadline() > now => {
                connection.alarms.set(Kind::AckAlarm, connection.receiver.deadline(), slot, &mut network.calendar);
            }
            Kind::AckAlarm => {
                let ack = connection.receiver.acknowledge();
                connection.answer(slot, ack, now, shared, network);
            }
            _ => connection.resume(slot, now, shared, network),
        }
    }
}

impl<C: Congestion> Connection<C> {
    /// Sends an ACK.
    ///
    /// With exact clocks, flows on unlike paths reach a full FIFO queue at different points of its cycle, and one loses
    /// every time (Floyd and Jacobson's phase effect). So once such a flow has met congestion, its ACKs linger for a
    /// random part of that cycle. Flows on like paths share one phase, and are fairer left so.
    #[inline(always)]
    fn answer(&mut self, slot: usize, ack: Ack, now: Time, shared: &mut Shared, network: &mut Network) {
        self.packets += 1;
        let packet = Event {
            at: now,
            target: connection_target(slot),
            hop: self.path.back(),
            seq: ack.next as u32,
            sack: [ack.sack.start as u32, ack.sack.end as u32],
            size: shared.header,
            kind: Kind::Ack,
            flags: (u8::from(ack.marked) * flag::MARKED) | (u8::from(ack.resent) * flag::RESENT),
        };
        if !self.receiver.has_met_congestion() || !shared.paths_differ || self.phase_period == Time::ZERO {
            return network.launch(packet);
        }
        shared.draws = shared.draws.wrapping_add(1);
        let linger = (u128::from(random::mix(0, shared.draws)) * u128::from(self.phase_period.picos())) >> 64;
        self.last_ack_at = self.last_ack_at.max(now + Time::from_picos(linger as u64));
        network.calendar.schedule(Event { at: self.last_ack_at, kind: Kind::LingeringAck, ..packet });
    }
}
