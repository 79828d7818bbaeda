//! The sending end of a connection: turns what its protocol wants to send into packets, as far as the cap allows.

use super::Tally;
use super::cap::Cap;
use super::queue_pair::QueuePair;
use super::span::Span;
use super::timer::Timer;
use crate::fabric::packet::event::{Event, Kind, flag, widen};
use crate::fabric::packet::ndp;
use crate::fabric::packet::network::{Backlog, Network, Offload, Path};
use crate::fabric::packet::tcp::{Ack, Config, Expiry, Sack, Sender, Supply, Transmission, linux, rfc};
use crate::model::Time;

pub enum Protocol {
    Rfc(rfc::Sender),
    Linux(linux::Sender),
    Roce(QueuePair),
    Ndp(ndp::Sender),
    Datagrams,
}

/// Runs `$body` with the TCP sender, compiled once for each stack, or else gives `$otherwise`.
macro_rules! with_tcp {
    ($protocol:expr, $tcp:ident => $body:expr, $otherwise:expr) => {
        match $protocol {
            Protocol::Rfc($tcp) => $body,
            Protocol::Linux($tcp) => $body,
            Protocol::Roce(_) | Protocol::Ndp(_) | Protocol::Datagrams => $otherwise,
        }
    };
}

#[repr(C, align(64))]
pub struct SendingEnd {
    pub socket: Socket,
    pub protocol: Protocol,
}

/// What lies between a protocol and the application on one side, and the NIC on the other.
pub struct Socket {
    /// Its position among the senders of its part.
    index: u32,
    /// A position among the run's transports.
    pub transport: u32,
    pub is_open: bool,
    pub class: u8,
    /// Where it waits at its host's port, if that holds it back.
    lane: Option<u32>,
    pub path: Path,
    /// The index of the first port of `path`.
    pub port: u32,
    pub span: Span,
    /// The next new segment.
    pub next: u64,
    pub cap: Cap,
    jitter: Time,
    send_timer: Timer,
    retransmit_timer: Timer,
    /// Of the present transfer.
    pub retransmits: u32,
}

impl Socket {
    pub fn new(index: usize, transport: usize) -> Self {
        Self {
            index: index as u32,
            transport: transport as u32,
            is_open: true,
            class: 0,
            lane: None,
            path: Path::default(),
            port: 0,
            span: Span::default(),
            next: 0,
            cap: Cap::default(),
            jitter: Time::ZERO,
            send_timer: Timer::STOPPED,
            retransmit_timer: Timer::STOPPED,
            retransmits: 0,
        }
    }

    /// Takes a path, or the same one after its links have changed.
    pub fn attach(&mut self, path: Path, lane: Option<u32>, jitter: Time) {
        (self.path, self.lane, self.jitter) = (path, lane, jitter.min(Offload::LONGEST_JITTER));
    }

    /// Has the connection look `at` this time whether it can send.
    pub fn wake(&mut self, at: Time, network: &mut Network) {
        self.send_timer.set(at, Kind::SendTimer, self.index, &mut network.calendar);
    }

    #[inline(always)]
    pub fn expect_deadline(&mut self, deadline: Time, network: &mut Network) {
        self.retransmit_timer.set(deadline, Kind::RetransmitTimer, self.index, &mut network.calendar);
    }

    pub fn close(&mut self) {
        (self.is_open, self.send_timer, self.retransmit_timer) = (false, Timer::STOPPED, Timer::STOPPED);
    }

    pub fn timer(&self, kind: Kind) -> Timer {
        if kind == Kind::SendTimer { self.send_timer } else { self.retransmit_timer }
    }

    #[inline(always)]
    pub fn backlog(&self, network: &Network) -> Backlog {
        self.lane.map(|lane| network.host_backlog(lane)).unwrap_or_default()
    }

    #[inline(always)]
    pub fn supply(&self, now: Time, config: &Config, network: &Network) -> Supply {
        let left = self.span.end - self.next;
        let segments = if self.cap.is_unlimited() { left } else { self.earned(left, now, config) };
        Supply { segments, ends_transfer: segments == left, backlog: self.backlog(network) }
    }

    /// How many of the `left` segments the cap has paid for.
    #[inline(never)]
    fn earned(&self, left: u64, now: Time, config: &Config) -> u64 {
        let credit = self.cap.credit(now, config.mss);
        let whole = credit / u64::from(config.mss);
        if whole + 1 >= left && credit >= self.span.payload(left.max(1), self.span.end, config.mss) {
            left
        } else {
            whole.min(left)
        }
    }

    /// Sends all that may be sent now, and sets the timers for the rest.
    #[inline(always)]
    fn send(&mut self, tcp: &mut impl Sender, now: Time, config: &Config, network: &mut Network, tally: &mut Tally) {
        let supply = loop {
            let supply = self.supply(now, config, network);
            let Some(transmission) = tcp.transmit(now, supply, config) else { break supply };
            self.emit(transmission, now, config, network, tally);
        };
        if supply.segments == 0 {
            self.await_credit(config, network);
        }
        let controller = tcp.controller();
        if controller.release_at() > now {
            self.send_timer.set(controller.release_at(), Kind::SendTimer, self.index, &mut network.calendar);
        }
        self.expect_deadline(tcp.deadline(), network);
        if let Some(fault) = controller.fault() {
            tally.on_fault(self.transport, fault, now, network);
        }
    }

    #[inline(never)]
    pub fn await_credit(&mut self, config: &Config, network: &mut Network) {
        if self.next < self.span.end {
            let ready = self.cap.ready_at(self.span.payload(1, self.next + 1, config.mss));
            self.send_timer.set(ready, Kind::SendTimer, self.index, &mut network.calendar);
        }
    }

    #[inline(always)]
    fn emit(
        &mut self,
        transmission: Transmission,
        now: Time,
        config: &Config,
        network: &mut Network,
        tally: &mut Tally,
    ) {
        let Transmission { kind, seq, count, flags } = transmission;
        let packet = Event { at: now, hop: self.path.out(), size: config.header, kind, flags, ..Event::default() };
        if kind != Kind::Data {
            return self.emit_plainly(packet.kind, packet.size, now, network);
        }
        let size = self.account(seq, count, flags, now, config, tally);
        let flags = flags | (u8::from(seq + u64::from(count) == self.span.end) * flag::PUSH);
        // A short flow on an idle path takes its exact time, and noise does not turn one loss into two.
        let is_exact = (seq as i64 as f64) < config.initial_window || packet.has(flag::RESENT);
        let jitter = if is_exact { Time::ZERO } else { self.jitter };
        network.launch_burst(
            Event { seq: seq as u32, size, flags, ..packet },
            Offload { segment: config.packet(), jitter },
        );
    }

    /// Counts `count` segments from `seq` on as sent, and returns their size on the wire.
    #[inline(always)]
    pub fn account(&mut self, seq: u64, count: u32, flags: u8, now: Time, config: &Config, tally: &mut Tally) -> u16 {
        let end = seq + u64::from(count);
        let payload = self.span.payload(count.into(), end, config.mss);
        if flags & flag::RESENT != 0 {
            // A cap counts payload once, so what is sent again is free.
            self.retransmits = self.retransmits.saturating_add(count);
            tally.counts.retransmits += u64::from(count);
        } else {
            self.next = end;
            self.cap.spend(payload, now, config.mss);
        }
        (payload + u64::from(count) * u64::from(config.header)) as u16
    }

    #[inline(never)]
    fn emit_plainly(&self, kind: Kind, size: u16, now: Time, network: &mut Network) {
        network.launch(Event { at: now, hop: self.path.out(), size, kind, ..Event::default() });
    }

    fn send_datagrams(&mut self, now: Time, config: &Config, network: &mut Network) {
        while self.backlog(network).packets < rfc::MOST_HELD {
            if self.supply(now, config, network).segments == 0 {
                return self.await_credit(config, network);
            }
            self.cap.spend(config.mss.into(), now, config.mss);
            let datagram = Event {
                at: now,
                hop: self.path.out(),
                size: config.packet(),
                kind: Kind::Datagram,
                ..Event::default()
            };
            network.launch_burst(datagram, Offload { segment: config.packet(), jitter: self.jitter });
        }
    }
}

impl SendingEnd {
    /// How many cache lines hold what every protocol has.
    pub const COMMON_LINES: usize = (size_of::<Socket>() + size_of::<rfc::Sender>()).div_ceil(64) + 1;

    /// Asks for what its first lines lead to.
    #[inline(always)]
    pub fn prefetch(&self, network: &Network) {
        network.prefetch_launch(self.socket.path.out(), self.socket.port);
        with_tcp!(&self.protocol, tcp => tcp.prefetch(), ());
    }

    /// In segments.
    pub fn window(&self) -> u64 {
        match &self.protocol {
            Protocol::Roce(pair) => pair.sender.window(),
            Protocol::Ndp(ndp) => ndp.window(),
            other => with_tcp!(other, tcp => tcp.controller().window(), 0),
        }
    }

    pub fn round_trip(&self) -> Time {
        match &self.protocol {
            Protocol::Roce(pair) => pair.sender.round_trip.smoothed,
            Protocol::Ndp(ndp) => ndp.round_trip.smoothed,
            other => with_tcp!(other, tcp => tcp.round_trip(), Time::ZERO),
        }
    }

    #[inline(always)]
    pub fn on_ack(&mut self, packet: &Event, config: &Config, network: &mut Network, tally: &mut Tally) {
        let ack = Ack { next: widen(packet.seq, self.socket.next), sack: Sack(packet.options), flags: packet.flags };
        let (socket, now) = (&mut self.socket, packet.at);
        with_tcp!(&mut self.protocol, tcp => take_ack(socket, tcp, &ack, now, config, network, tally), ());
    }

    #[inline]
    pub fn on_other_event(&mut self, event: &Event, config: &Config, network: &mut Network, tally: &mut Tally) {
        match (event.kind, &mut self.protocol) {
            _ if !self.socket.is_open => return,
            (Kind::SendTimer | Kind::RetransmitTimer, _) => {
                return self.on_timer(event.kind, event.at, config, network, tally);
            }
            (Kind::RoceAck, Protocol::Roce(pair)) => pair.on_ack(&self.socket, event, config, network),
            (Kind::NdpAnswer, Protocol::Ndp(ndp)) => self.socket.on_ndp_answer(ndp, event),
            (Kind::SynAck, other) => with_tcp!(other, tcp => tcp.on_syn_ack(event.at, config), ()),
            _ => return,
        }
        self.resume(event.at, config, network, tally);
    }

    /// Sends, whatever the connection carries.
    #[inline(never)]
    pub fn resume(&mut self, now: Time, config: &Config, network: &mut Network, tally: &mut Tally) {
        let socket = &mut self.socket;
        match &mut self.protocol {
            Protocol::Rfc(tcp) => socket.send(tcp, now, config, network, tally),
            Protocol::Linux(tcp) => socket.send(tcp, now, config, network, tally),
            Protocol::Roce(pair) => pair.send(socket, now, config, network, tally),
            Protocol::Ndp(ndp) => socket.send_ndp(ndp, now, config, network, tally),
            Protocol::Datagrams => socket.send_datagrams(now, config, network),
        }
    }

    fn on_timer(&mut self, kind: Kind, now: Time, config: &Config, network: &mut Network, tally: &mut Tally) {
        let socket = &mut self.socket;
        let may_send = match &mut self.protocol {
            _ if kind == Kind::SendTimer => socket.send_timer.fire(now),
            _ if !socket.retransmit_timer.fire(now) => false,
            Protocol::Roce(pair) => pair.expire(socket, now, config, network, tally),
            Protocol::Ndp(ndp) => socket.expire_ndp(ndp, now, config, network, tally),
            other => with_tcp!(other, tcp => expire(socket, tcp, now, config, network, tally), false),
        };
        if may_send {
            self.resume(now, config, network, tally);
        }
    }
}

/// Each stack has a function of its own, which keeps the other's code out of its way.
#[inline(never)]
fn take_ack(
    socket: &mut Socket,
    tcp: &mut impl Sender,
    ack: &Ack,
    now: Time,
    config: &Config,
    network: &mut Network,
    tally: &mut Tally,
) {
    tcp.on_ack(ack, now, config);
    socket.send(tcp, now, config, network, tally);
}

/// Returns whether there may be something to send.
fn expire(
    socket: &mut Socket,
    tcp: &mut impl Sender,
    now: Time,
    config: &Config,
    network: &mut Network,
    tally: &mut Tally,
) -> bool {
    match tcp.on_deadline(now, socket.backlog(network), config) {
        Expiry::Later => {
            socket.expect_deadline(tcp.deadline(), network);
            false
        }
        Expiry::Repair => true,
        Expiry::Timeout { is_fully_backed_off } => {
            tally.counts.timeouts += 1;
            // The flow sleeps until its path changes, so that a run which can never finish comes to rest.
            !(is_fully_backed_off && network.is_cut(socket.path))
        }
    }
}
