//! The receiving end of a connection: takes segments, and answers them.

use super::span::Span;
use super::timer::Timer;
use crate::fabric::packet::event::{Event, Kind, slot_of, widen};
use crate::fabric::packet::network::{Network, Path};
use crate::fabric::packet::tcp::{Ack, Config, Receiver, Segment};
use crate::model::{Bytes, FlowId, Time};

pub struct ReceivingEnd {
    tcp: Receiver,
    pub datagrams: u64,
    /// The latest segment that go-back-N threw away, while its gap lasts.
    pub last_refused: Option<u64>,
    pub path: Path,
    pub span: Span,
    pub ack_timer: Timer,
    /// The flow that it carries or last carried.
    pub flow: FlowId,
    /// A position among the run's transports.
    pub transport: u32,
    pub is_open: bool,
}

impl ReceivingEnd {
    pub fn new(transport: usize, config: &Config) -> Self {
        Self {
            tcp: Receiver::new(config),
            datagrams: 0,
            last_refused: None,
            path: Path::default(),
            span: Span::default(),
            ack_timer: Timer::STOPPED,
            flow: FlowId::default(),
            transport: transport as u32,
            is_open: true,
        }
    }

    /// How many segments the connection has delivered in order.
    #[inline(always)]
    pub fn segments(&self) -> u64 {
        self.tcp.delivered()
    }

    /// The payload that the present transfer has delivered in order.
    pub fn delivered(&self, config: &Config) -> Bytes {
        let end = self.segments() + self.datagrams;
        Bytes::new(self.span.payload(end - self.span.start, end, config.mss))
    }

    pub fn accept(&mut self, seq: u64, config: &Config) {
        self.tcp.accept(seq, config);
    }

    /// Returns how many segments that puts in order.
    #[inline(always)]
    pub fn on_data(&mut self, packet: &Event, config: &Config, network: &mut Network) -> u64 {
        let (before, now) = (self.segments(), packet.at);
        let segment = Segment { seq: widen(packet.seq, before), flags: packet.flags };
        if let Some(ack) = self.tcp.before_segment(segment, config) {
            self.answer_rarely(ack, now, config, network);
        }
        match self.tcp.on_segment(segment, now, config) {
            Some(ack) => self.answer(ack, now, config, network),
            None => self.set_timer(packet, network),
        }
        self.segments() - before
    }

    #[inline(always)]
    fn set_timer(&mut self, event: &Event, network: &mut Network) {
        self.ack_timer.set(self.tcp.deadline(), Kind::AckTimer, slot_of(event.target) as u32, &mut network.calendar);
    }

    pub fn on_timer(&mut self, timer: &Event, config: &Config, network: &mut Network) {
        if !self.ack_timer.fire(timer.at) {
            return;
        }
        if self.tcp.deadline() > timer.at {
            return self.set_timer(timer, network);
        }
        let ack = self.tcp.acknowledge();
        self.answer_rarely(ack, timer.at, config, network);
    }

    pub fn on_syn(&self, syn: Event, network: &mut Network) {
        network.launch(Event { kind: Kind::SynAck, hop: self.path.back(), ..syn });
    }

    #[inline(always)]
    fn answer(&self, ack: Ack, now: Time, config: &Config, network: &mut Network) {
        let (hop, seq, size) = (self.path.back(), ack.next as u32, config.header);
        network.launch(Event {
            at: now,
            options: ack.sack.0,
            target: 0,
            hop,
            seq,
            size,
            kind: Kind::Ack,
            flags: ack.flags,
        });
    }

    #[inline(never)]
    fn answer_rarely(&self, ack: Ack, now: Time, config: &Config, network: &mut Network) {
        self.answer(ack, now, config, network);
    }
}
