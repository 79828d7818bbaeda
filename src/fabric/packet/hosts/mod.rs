//! The hosts of one part. A connection is a `sending` end at one host and a `receiving` end at another, which talk only
//! through packets. This file gives each event to its end; `connections` makes and ends them for the engine.

mod cap;
mod connections;
mod pulling;
mod queue_pair;
mod receiving;
mod sending;
mod span;
mod timer;

pub use connections::Connections;
use pulling::Puller;
use receiving::ReceivingEnd;
use sending::SendingEnd;

use super::event::{Event, Kind, widen};
use super::network::Network;
use super::prefetch;
use super::tcp::{Config, Fault};
use crate::fabric::PacketCounts;
use crate::model::{FlowId, Time};

/// What the ends report.
#[derive(Default)]
pub struct Tally {
    pub counts: PacketCounts,
    /// Events that were not a packet arriving over a link.
    pub other_events: u64,
    /// The first thing that an algorithm gave and no sender can follow, with the position of its transport.
    pub fault: Option<(u32, Fault, Time)>,
    /// Flows that are complete and not yet collected, and when their last byte came.
    pub ends: Vec<(FlowId, Time)>,
}

impl Tally {
    /// `receiver` had delivered so many segments `before` the last packet.
    #[inline(always)]
    fn count_delivery(&mut self, receiver: &ReceivingEnd, before: u64, now: Time, network: &mut Network) {
        self.counts.delivered += receiver.segments() - before;
        if receiver.segments() == receiver.span.end && receiver.segments() > before {
            self.ends.push((receiver.flow, now));
            network.interrupt(now);
        }
    }

    #[cold]
    fn on_fault(&mut self, transport: u32, fault: Fault, now: Time, network: &mut Network) {
        self.fault.get_or_insert((transport, fault, now));
        network.interrupt(now);
    }
}

/// Aligned, as a [`Network`] is.
#[derive(Default)]
#[repr(align(128))]
pub struct Hosts {
    /// Their positions are not flow ids, since a flow's last packets outlive it, and its id is used again at once.
    senders: Vec<SendingEnd>,
    receivers: Vec<ReceivingEnd>,
    pullers: Vec<Puller>,
    /// By position among the run's transports.
    configs: Vec<Config>,
    /// The sender and the receiver that were last asked for.
    prefetched: [usize; 2],
    pub tally: Tally,
}

impl Hosts {
    /// Handles the event at `position` in the calendar, which the network did not pass on.
    #[inline(always)]
    pub fn on_event(&mut self, position: usize, network: &mut Network) {
        match network.calendar.event(position).kind {
            Kind::Data => self.on_data(position, network, ReceivingEnd::on_data),
            Kind::Ack => self.on_ack(position, network),
            Kind::PortFree => self.on_port_free(position, network),
            _ => self.on_other_event(position, network),
        }
    }

    #[inline(never)]
    fn on_data(
        &mut self,
        position: usize,
        network: &mut Network,
        take: impl Fn(&mut ReceivingEnd, &Event, u64, &Config, &mut Network),
    ) {
        let packet = *network.calendar.event(position);
        let receiver = &mut self.receivers[packet.target.index()];
        if !receiver.is_open {
            return;
        }
        let before = receiver.segments();
        let seq = widen(packet.seq, before);
        self.tally.counts.reordered += receiver.count_disorder(seq, packet.flags);
        take(receiver, &packet, seq, &self.configs[receiver.transport as usize], network);
        self.tally.count_delivery(receiver, before, packet.at, network);
    }

    #[inline(always)]
    fn on_ack(&mut self, position: usize, network: &mut Network) {
        let packet = *network.calendar.event(position);
        let sender = &mut self.senders[packet.target.index()];
        if sender.socket.is_open {
            sender.on_ack(&packet, &self.configs[sender.socket.transport as usize], network, &mut self.tally);
        }
    }

    #[inline(never)]
    fn on_port_free(&mut self, position: usize, network: &mut Network) {
        let &Event { at, target, .. } = network.calendar.event(position);
        self.tally.other_events += 1;
        let sender = network.on_port_free(target.index(), at).map(|index| &mut self.senders[index]);
        if let Some(sender) = sender.filter(|sender| sender.socket.is_open) {
            sender.resume(at, &self.configs[sender.socket.transport as usize], network, &mut self.tally);
        }
    }

    #[inline(never)]
    fn on_other_event(&mut self, position: usize, network: &mut Network) {
        let event = *network.calendar.event(position);
        self.tally.other_events += u64::from(!event.kind.is_arrival());
        match event.kind {
            Kind::RoceData => self.on_data(position, network, ReceivingEnd::on_roce_data),
            Kind::NdpData | Kind::NdpHeader => self.on_ndp_data(position, network),
            Kind::PullTimer => self.on_pull_timer(&event, network),
            Kind::Pause | Kind::Resume => network.on_pause_frame(&event),
            Kind::Watchdog => network.on_watchdog(event.at),
            Kind::Datagram | Kind::Syn | Kind::Confirm | Kind::AckTimer => {
                let receiver = &mut self.receivers[event.target.index()];
                receiver.on_other_event(&event, &self.configs[receiver.transport as usize], network);
            }
            _ => {
                let sender = &mut self.senders[event.target.index()];
                let config = &self.configs[sender.socket.transport as usize];
                sender.on_other_event(&event, config, network, &mut self.tally);
            }
        }
    }

    /// Asks for the end that `event` is for. The one before has come by now, so what that leads to is asked for too.
    #[inline(always)]
    pub fn prefetch(&mut self, event: &Event, network: &Network) {
        let index = event.target.index();
        if event.kind.is_for_receiver() {
            prefetch::element(&self.receivers, index, size_of::<ReceivingEnd>() / 64);
            if let Some(before) = self.receivers.get(std::mem::replace(&mut self.prefetched[1], index)) {
                before.prefetch(network);
            }
        } else {
            prefetch::element(&self.senders, index, SendingEnd::COMMON_LINES);
            if let Some(before) = self.senders.get(std::mem::replace(&mut self.prefetched[0], index)) {
                before.prefetch(network);
            }
        }
    }

    /// Whether `event` is that of a timer, and will be ignored.
    pub fn is_stale(&self, event: &Event) -> bool {
        match event.kind {
            Kind::AckTimer => !self.receivers[event.target.index()].ack_timer.expects(event.at),
            Kind::SendTimer | Kind::RetransmitTimer => {
                !self.senders[event.target.index()].socket.timer(event.kind).expects(event.at)
            }
            _ => false,
        }
    }
}
