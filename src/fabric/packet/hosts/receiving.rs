//! The receiving end of a connection: takes segments, and answers them.

use std::num::NonZeroU64;

use super::pulling::Pulls;
use super::span::Span;
use super::timer::Timer;
use crate::fabric::packet::event::{Event, Kind, flag};
use crate::fabric::packet::network::{Network, Path};
use crate::fabric::packet::tcp::{Ack, Config, Receiver, Segment};
use crate::model::{Bytes, FlowId, Time};

/// What every segment needs comes first.
#[repr(C, align(64))]
pub struct ReceivingEnd {
    tcp: Receiver,
    pub path: Path,
    /// One past the latest segment that has come.
    highest: u64,
    /// A position among the run's transports.
    pub transport: u32,
    /// The index of the first port of the way back.
    pub port: u32,
    pub is_open: bool,
    pub span: Span,
    pub ack_timer: Timer,
    datagrams: u64,
    /// The latest segment that go-back-N threw away, while its gap lasts. That is never the first.
    pub last_refused: Option<NonZeroU64>,
    pub pulls: Pulls,
    /// The flow that it carries or last carried.
    pub flow: FlowId,
}

impl ReceivingEnd {
    pub fn new(transport: usize, config: &Config) -> Self {
        Self {
            tcp: Receiver::new(config),
            highest: 0,
            port: 0,
            pulls: Pulls::default(),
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

    /// Asks for what it leads to.
    #[inline(always)]
    pub fn prefetch(&self, network: &Network) {
        network.prefetch_launch(self.path.back(), self.port);
        self.tcp.prefetch();
    }

    /// How many segments the connection has delivered in order.
    #[inline(always)]
    pub fn segments(&self) -> u64 {
        self.tcp.delivered()
    }

    /// The payload that the present transfer has delivered in order.
    pub fn delivered(&self, mss: u16) -> Bytes {
        let end = self.segments() + self.datagrams;
        Bytes::new(self.span.payload(end - self.span.start, end, mss))
    }

    /// One if a segment that was not sent again has been overtaken.
    #[inline(always)]
    pub fn count_disorder(&mut self, seq: u64, flags: u8) -> u64 {
        let is_late = seq < self.highest && flags & flag::RESENT == 0;
        self.highest = self.highest.max(seq + 1);
        is_late.into()
    }

    #[inline]
    pub fn accept(&mut self, seq: u64) {
        self.tcp.accept(seq);
    }

    #[inline(always)]
    pub fn on_data(&mut self, packet: &Event, seq: u64, config: &Config, network: &mut Network) {
        let (segment, now) = (Segment { seq, flags: packet.flags }, packet.at);
        if let Some(ack) = self.tcp.before_segment(segment, config) {
            self.answer_rarely(ack, now, config, network);
        }
        match self.tcp.on_segment(segment, now, config) {
            Some(ack) => self.answer(ack, now, config, network),
            None => self.set_timer(packet, network),
        }
    }

    #[inline(always)]
    fn set_timer(&mut self, event: &Event, network: &mut Network) {
        self.ack_timer.set(self.tcp.deadline(), Kind::AckTimer, event.target.index() as u32, &mut network.calendar);
    }

    pub fn on_other_event(&mut self, event: &Event, config: &Config, network: &mut Network) {
        match event.kind {
            _ if !self.is_open => {}
            Kind::Datagram => self.datagrams += 1,
            Kind::Syn => network.launch(Event { kind: Kind::SynAck, hop: self.path.back(), ..*event }),
            Kind::AckTimer => self.on_timer(event, config, network),
            _ => {}
        }
    }

    fn on_timer(&mut self, timer: &Event, config: &Config, network: &mut Network) {
        if !self.ack_timer.fire(timer.at) {
            return;
        }
        if self.tcp.deadline() > timer.at {
            return self.set_timer(timer, network);
        }
        let ack = self.tcp.acknowledge();
        self.answer_rarely(ack, timer.at, config, network);
    }

    #[inline(always)]
    fn answer(&self, ack: Ack, now: Time, config: &Config, network: &mut Network) {
        let (hop, seq, size) = (self.path.back(), ack.next as u32, config.header);
        network.launch(Event {
            at: now,
            options: ack.sack.0,
            target: Default::default(),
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
