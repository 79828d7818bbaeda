//! The hosts. A connection is a `sending` end at one and a `receiving` end at another, which talk only through packets.
//! This file gives each event to its end; `connections` makes and ends them for the engine.

mod cap;
mod connections;
mod queue_pair;
mod receiving;
mod sending;
mod span;
mod timer;

use std::sync::Arc;

use connections::Slots;
use receiving::ReceivingEnd;
use sending::SendingEnd;

use super::calendar::CHUNK;
use super::event::{Event, Kind, is_connection, slot_of};
use super::network::Network;
use super::tcp::{Config, Fault};
use crate::fabric::{PacketCounts, Setup};
use crate::model::{Bytes, Error, FlowId, Result, Time, Transport, random};
use crate::topology::Topology;
use crate::transport::{Connection, Factory};

/// What the ends report.
#[derive(Default)]
struct Tally {
    counts: PacketCounts,
    /// Events that were not a packet arriving over a link.
    other_events: u64,
    /// The first thing that an algorithm gave and no sender can follow, with the position of its transport.
    fault: Option<(u32, Fault, Time)>,
}

impl Tally {
    #[cold]
    fn on_fault(&mut self, transport: u32, fault: Fault, now: Time, network: &mut Network) {
        self.fault.get_or_insert((transport, fault, now));
        network.calendar.set_limit(now);
    }
}

pub struct Hosts {
    /// By slot. Slots are not flow ids, since a flow's last packets outlive it, and its id is used again at once.
    senders: Vec<SendingEnd>,
    receivers: Vec<ReceivingEnd>,
    slots: Slots,
    /// By position among the run's transports.
    configs: Vec<Config>,
    transports: Vec<(Transport, Factory)>,
    topology: Arc<Topology>,
    /// By position among the run's transports.
    longest_round_trips: Vec<Time>,
    tally: Tally,
    /// Flows that are complete and not yet reported, and when their last byte came.
    pub ends: Vec<(FlowId, Time)>,
}

impl Hosts {
    pub fn new(setup: &Setup) -> Result<Self> {
        let (mut configs, mut transports) = (Vec::new(), Vec::new());
        for transport in setup.transports() {
            let factory = setup.congestion.factory(transport)?;
            let algorithm = factory(&Connection::like(transport))?;
            configs.push(Config::new(transport, &*algorithm, random::derive(setup.seed, "packet.tick")));
            transports.push((transport.clone(), factory));
        }
        let (senders, receivers, slots, tally, ends) = Default::default();
        let (topology, longest_round_trips) = (setup.topology.clone(), connections::longest_round_trips(setup));
        Ok(Self { senders, receivers, slots, configs, transports, topology, longest_round_trips, tally, ends })
    }

    /// The counts that hosts keep, after `events` events in all.
    pub fn counts(&self, events: u64) -> PacketCounts {
        PacketCounts { hops: events - self.tally.other_events, ..self.tally.counts }
    }

    /// Fails if nothing can move for a deadlock, or an algorithm has given what no sender can follow.
    pub fn check(&self, network: &Network) -> Result<()> {
        if let Some((at, cycle)) = &network.deadlock {
            let names: Vec<String> = cycle.iter().map(|&link| self.topology.link_name(link)).collect();
            return Err(Error::failed(format!(
                "a PFC deadlock, found at {at}: each of {} waits for the next",
                names.join(", ")
            ))
            .with_help(
                "flows on these links form a cycle; change their paths, or use a congestion control that pauses less",
            ));
        }
        let Some((transport, fault, at)) = self.tally.fault else { return Ok(()) };
        let name = &self.transports[transport as usize].0.congestion;
        Err(Error::failed(format!("the congestion control `{name}` gave {fault}, at {at}"))
            .with_help("a window and a pacing rate must each be a number above zero"))
    }

    /// Handles the event at `position` in the calendar, whose target is not a link.
    #[inline(always)]
    pub fn on_event(&mut self, position: usize, network: &mut Network) {
        match network.calendar.event(position).kind {
            Kind::Data => self.on_data(position, network, ReceivingEnd::on_data),
            Kind::RoceData => self.on_data(position, network, ReceivingEnd::on_roce_data),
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
        take: impl Fn(&mut ReceivingEnd, &Event, &Config, &mut Network) -> u64,
    ) {
        let packet = *network.calendar.event(position);
        let receiver = &mut self.receivers[slot_of(packet.target)];
        if !receiver.is_open {
            return;
        }
        let delivered = take(receiver, &packet, &self.configs[receiver.transport as usize], network);
        self.tally.counts.delivered += delivered;
        if receiver.segments() == receiver.span.end && delivered > 0 {
            self.ends.push((receiver.flow, packet.at));
            network.calendar.set_limit(packet.at);
        }
    }

    #[inline(always)]
    fn on_ack(&mut self, position: usize, network: &mut Network) {
        let packet = *network.calendar.event(position);
        let sender = &mut self.senders[slot_of(packet.target)];
        if sender.socket.is_open {
            sender.on_ack(&packet, &self.configs[sender.socket.transport as usize], network, &mut self.tally);
        }
    }

    #[inline(never)]
    fn on_port_free(&mut self, position: usize, network: &mut Network) {
        let &Event { at, seq: link, .. } = network.calendar.event(position);
        self.tally.other_events += 1;
        let sender = network.on_port_free(link as usize, at).map(|slot| &mut self.senders[slot]);
        if let Some(sender) = sender.filter(|sender| sender.socket.is_open) {
            sender.resume(at, &self.configs[sender.socket.transport as usize], network, &mut self.tally);
        }
    }

    #[inline(never)]
    fn on_other_event(&mut self, position: usize, network: &mut Network) {
        let event = *network.calendar.event(position);
        self.tally.other_events += u64::from(!event.kind.is_arrival());
        match event.kind {
            Kind::Pause | Kind::Resume => return network.on_pause_frame(&event),
            Kind::Watchdog => return network.on_watchdog(event.at),
            _ => {}
        }
        let slot = slot_of(event.target);
        let (sender, receiver) = (&mut self.senders[slot], &mut self.receivers[slot]);
        let config = &self.configs[receiver.transport as usize];
        match event.kind {
            _ if !receiver.is_open => {}
            Kind::Datagram => receiver.datagrams += 1,
            Kind::RoceAck => sender.on_roce_ack(&event, config, network, &mut self.tally),
            Kind::Syn => receiver.on_syn(event, network),
            Kind::AckTimer => receiver.on_timer(&event, config, network),
            Kind::SynAck => sender.on_syn_ack(event.at, config, network, &mut self.tally),
            Kind::SendTimer | Kind::RetransmitTimer => {
                sender.on_timer(event.kind, event.at, config, network, &mut self.tally)
            }
            _ => {}
        }
    }

    /// Reads the ends that `events` are for, and returns something of no meaning.
    #[inline]
    pub fn warm(&self, events: &[Event], network: &Network) -> u64 {
        let (mut slots, mut counts) = ([[0; CHUNK as usize]; 2], [0; 2]);
        for event in events {
            let side = usize::from(event.kind == Kind::Ack);
            slots[side][counts[side] % CHUNK as usize] = slot_of(event.target);
            counts[side] += usize::from(is_connection(event.target));
        }
        let receivers = slots[0][..counts[0]].iter().filter_map(|&slot| self.receivers.get(slot));
        let senders = slots[1][..counts[1]].iter().filter_map(|&slot| self.senders.get(slot));
        let sum = receivers.fold(0, |sum, end| sum ^ end.segments() ^ end.span.end);
        senders.fold(sum, |sum, end| sum ^ end.warm() ^ u64::from(network.paths.target(end.socket.path.out())))
    }

    /// The payload that the present transfer has delivered in order.
    pub fn delivered(&self, slot: usize) -> Bytes {
        self.receivers[slot].delivered(self.config(slot))
    }

    pub fn window(&self, slot: usize) -> Bytes {
        Bytes::new(self.senders[slot].window() * u64::from(self.config(slot).mss))
    }

    fn config(&self, slot: usize) -> &Config {
        &self.configs[self.receivers[slot].transport as usize]
    }

    /// A segment number close to those that the connection has in the network.
    pub fn progress(&self, slot: usize) -> u64 {
        self.receivers[slot].segments()
    }

    /// Whether `event` is that of a timer, and will be ignored.
    pub fn is_stale(&self, event: &Event) -> bool {
        match event.kind {
            Kind::AckTimer => !self.receivers[slot_of(event.target)].ack_timer.expects(event.at),
            Kind::SendTimer | Kind::RetransmitTimer => {
                !self.senders[slot_of(event.target)].socket.timer(event.kind).expects(event.at)
            }
            _ => false,
        }
    }
}
