//! A sender that behaves as the Linux kernel's does.
//!
//! `output` decides what is sent, `input` reads ACKs, `recovery` lowers and restores the window, and `timeouts` has
//! the probes and the retransmission timer.

mod input;
mod output;
mod rack;
mod recovery;
mod rtt;
mod scoreboard;
mod timeouts;
mod timer;

use output::Usage;
use rack::Rack;
use recovery::Episode;
use rtt::Rtt;
use scoreboard::Scoreboard;
use timeouts::Probe;
pub use timer::Tick;
use timer::Timer;

use super::{Ack, Config, Controller, Expiry, Supply, Transmission};
use crate::fabric::packet::network::Backlog;
use crate::fabric::packet::prefetch;
use crate::model::{Bytes, Rate, Time};
use crate::transport::Phase;

/// A NIC takes as one packet what it sends in this time, and 64 kB at most. The testbed's interfaces are set likewise.
const LONGEST_BURST: Time = Time::from_micros(500);

/// What must be sent before anything else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Duty {
    None,
    Syn,
    AwaitSynAck,
    /// The ACK that ends the handshake.
    Confirm,
    Probe,
}

pub struct Sender {
    scoreboard: Scoreboard,
    controller: Controller,
    rtt: Rtt,
    timer: Timer,
    rack: Rack,
    usage: Usage,
    phase: Phase,
    duty: Duty,
    /// How many segments the NIC takes as one packet.
    most_burst: u16,
    /// Timeouts since anything new was acknowledged.
    timeouts: u32,
    /// Segments taken for lost that the algorithm has not been told of.
    untold_losses: u64,
    probe: Option<Probe>,
    episode: Episode,
}

impl Sender {
    /// Unless the handshake is timed, the socket is connected already, and its handshake took `round_trip`.
    pub fn new(controller: Controller, line_rate: Rate, round_trip: Time, now: Time, config: &Config) -> Self {
        let burst = line_rate.bytes_in(LONGEST_BURST).min(Bytes::new(u16::MAX.into()));
        let mut sender = Self {
            scoreboard: Scoreboard::default(),
            controller,
            rtt: Rtt::default(),
            timer: Timer::STOPPED,
            rack: Rack::default(),
            usage: Usage::default(),
            phase: Phase::Open,
            duty: if config.handshake { Duty::Syn } else { Duty::None },
            most_burst: (burst.count() as u16 / config.packet()).max(1),
            timeouts: 0,
            untold_losses: 0,
            probe: None,
            episode: Episode::default(),
        };
        if !config.handshake {
            sender.establish(round_trip, now, config);
        }
        sender
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch::value(self);
        self.controller.prefetch();
        self.scoreboard.prefetch();
    }

    fn establish(&mut self, round_trip: Time, now: Time, config: &Config) {
        self.rtt.sample(round_trip, 0..0, config.min_rto);
        (self.rtt.least, self.timer, self.timeouts) = (round_trip, Timer::STOPPED, 0);
        self.controller.on_open(now, Some(round_trip), config);
    }
}

impl super::Sender for Sender {
    #[inline(always)]
    fn transmit(&mut self, now: Time, supply: Supply, config: &Config) -> Option<Transmission> {
        self.next_transmission(now, supply, config)
    }

    fn on_syn_ack(&mut self, now: Time, config: &Config) {
        if matches!(self.duty, Duty::Syn | Duty::AwaitSynAck) {
            self.duty = Duty::Confirm;
            self.establish(now - self.timer.set_at(), now, config);
        }
    }

    #[inline(always)]
    fn on_ack(&mut self, ack: &Ack, now: Time, config: &Config) {
        self.read_ack(ack, now, config);
    }

    #[inline(always)]
    fn deadline(&self) -> Time {
        self.timer.deadline
    }

    fn on_deadline(&mut self, now: Time, _: Backlog, config: &Config) -> Expiry {
        self.expire(now, config)
    }

    fn round_trip(&self) -> Time {
        self.rtt.smoothed()
    }

    #[inline(always)]
    fn controller(&self) -> &Controller {
        &self.controller
    }
}
