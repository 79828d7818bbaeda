//! Runs a connection's congestion control for either stack: calls it, checks what it gives, and paces.

use std::ops::Range;

use super::Config;
use super::config::Echo;
use super::delivery::Sampler;
use crate::fabric::packet::event::flag;
use crate::fabric::packet::prefetch;
use crate::model::numbers::smaller;
use crate::model::{Bytes, Rate, Stack, Time};
use crate::transport::{Ack, Congestion, Control, Signal};

/// Linux paces only from this segment on.
const FIRST_PACED: u64 = 10;

/// What an algorithm gave that no sender can follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Window(f64),
    Rate(f64),
}

impl Fault {
    #[inline(always)]
    pub fn of(control: &Control) -> Option<Self> {
        let is_stopped = |rate: &Rate| rate.partial_cmp(&Rate::ZERO) != Some(std::cmp::Ordering::Greater);
        if control.window > 0.0 {
            control.pacing_rate.filter(is_stopped).map(|rate| Self::Rate(rate.bits_per_sec()))
        } else {
            Some(Self::Window(control.window))
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Window(window) => write!(f, "a window of {window} segments"),
            Self::Rate(rate) => write!(f, "a pacing rate of {rate} bit/s"),
        }
    }
}

pub struct Controller {
    algorithm: Box<dyn Congestion>,
    pub control: Control,
    /// When pacing lets the next segment go.
    release_at: Time,
    last_sent: Time,
    pub sampler: Option<Box<Sampler>>,
    fault: Option<Box<Fault>>,
    /// The application had nothing more when the window had room.
    ran_dry: bool,
    /// The window has been lowered, and the receiver is yet to be told.
    is_reduced: bool,
}

impl Controller {
    pub fn new(algorithm: Box<dyn Congestion>, config: &Config) -> Self {
        Self {
            algorithm,
            control: Control { window: config.initial_window, threshold: config.initial_threshold, pacing_rate: None },
            release_at: Time::ZERO,
            last_sent: Time::ZERO,
            sampler: config.measures_delivery.then(Box::default),
            fault: None,
            ran_dry: false,
            is_reduced: false,
        }
    }

    /// The window in whole segments.
    #[inline(always)]
    pub fn window(&self) -> u64 {
        (self.control.window as i32).max(1) as u64
    }

    #[inline(always)]
    pub fn release_at(&self) -> Time {
        self.release_at
    }

    #[inline(always)]
    pub fn last_sent(&self) -> Time {
        self.last_sent
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch::value(&*self.algorithm);
        self.sampler.iter().for_each(|sampler| prefetch::value(&**sampler));
    }

    #[inline(always)]
    pub fn fault(&self) -> Option<Fault> {
        self.fault.as_deref().copied()
    }

    #[inline(always)]
    fn check(&mut self, config: &Config) {
        if let Some(fault) = Fault::of(&self.control) {
            self.refuse(fault);
        }
        self.control.window = smaller(self.control.window, config.max_window as i64 as f64);
    }

    /// Keeps the first fault, and leaves values that are safe until the run has stopped.
    #[cold]
    fn refuse(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault.into());
        (self.control.window, self.control.pacing_rate) = (1.0, None);
    }

    pub fn on_open(&mut self, now: Time, round_trip: Option<Time>, config: &Config) {
        self.algorithm.on_open(now, round_trip, &mut self.control);
        self.check(config);
    }

    /// Fills in what the sampler has measured, and shows `ack` to the algorithm.
    #[inline(always)]
    pub fn on_ack(&mut self, ack: &mut Ack, config: &Config) {
        if let Some(sampler) = &mut self.sampler {
            let (round_trip, delivery) = sampler.on_ack(ack.outstanding.start, ack.segments, ack.now, config.mss);
            (ack.round_trip, ack.delivery) = (ack.round_trip.or(round_trip), delivery);
        }
        self.algorithm.on_ack(ack, &mut self.control);
        self.check(config);
    }

    /// Lowers the threshold to what the algorithm says, and to two segments at least (RFC 5681 §3.1).
    pub fn on_congestion(&mut self, signal: Signal, config: &Config) {
        let whole = |window: f64| if config.stack == Stack::Linux { window.floor() } else { window };
        let control = Control { window: whole(self.control.window).max(1.0), ..self.control };
        let target = self.algorithm.on_congestion(signal, &control);
        if target.is_nan() || target <= 0.0 {
            self.fault.get_or_insert(Fault::Window(target).into());
        }
        (self.control.threshold, self.is_reduced) = (whole(target).max(2.0), true);
    }

    /// Brings the window down to the threshold at once, unless the algorithm does such things itself.
    pub fn reduce(&mut self, config: &Config) {
        if !config.manages_recovery {
            self.control.window = self.control.window.min(self.control.threshold);
        }
    }

    pub fn on_timeout(&mut self, now: Time, window: u64) {
        (self.control.window, self.release_at) = (window as f64, now);
        self.algorithm.on_timeout(now);
    }

    /// Goes back to what there was before a false alarm.
    pub fn undo(&mut self, before: Control, config: &Config) {
        if !config.manages_recovery {
            self.control.window = self.control.window.max(before.window);
        }
        self.control.threshold = self.control.threshold.max(before.threshold);
        self.algorithm.on_undo();
    }

    #[inline(always)]
    pub fn on_dry(&mut self, in_flight: u64) {
        self.ran_dry = true;
        if let Some(sampler) = &mut self.sampler {
            sampler.on_application_limited(in_flight);
        }
    }

    /// There is data to send, and nothing in flight. Returns for how long nothing was sent, if that was for lack of data.
    pub fn on_resume(&mut self, now: Time, config: &Config) -> Option<Time> {
        let idle = std::mem::take(&mut self.ran_dry).then(|| now - self.last_sent)?;
        self.algorithm.on_resume(now, idle, &mut self.control);
        self.check(config);
        Some(idle)
    }

    /// Returns the ECN flags of these segments.
    #[inline(always)]
    pub fn on_sent(&mut self, segments: Range<u64>, is_new: bool, now: Time, config: &Config) -> u8 {
        (self.last_sent, self.ran_dry) = (now, false);
        if let Some(rate) = self.control.pacing_rate {
            self.pace(&segments, rate, now, config);
        }
        if let Some(sampler) = &mut self.sampler {
            sampler.on_sent(segments, now);
        }
        match config.echo {
            Echo::Off => 0,
            _ if is_new => flag::MARKABLE | (u8::from(std::mem::take(&mut self.is_reduced)) * flag::REDUCED),
            Echo::Exact => flag::MARKABLE,
            // RFC 3168 §6.1.5.
            Echo::Latched => 0,
        }
    }

    fn pace(&mut self, segments: &Range<u64>, rate: Rate, now: Time, config: &Config) {
        let gap = rate.time_for(Bytes::new((segments.end - segments.start) * u64::from(config.mss)));
        self.release_at = match config.stack {
            Stack::Linux if segments.end < FIRST_PACED => now,
            // A sender that comes late may make up half a gap.
            Stack::Linux => now + (gap - (now - self.release_at).min(Time::from_picos(gap.picos() / 2))),
            _ => now + gap,
        };
    }
}
