//! BBR (Cardwell et al., 2016) as Linux has it, which is version 1: it paces at the highest delivery rate of late, and
//! keeps twice what that rate and the least round trip need in flight. Rates here are in segments a second.

mod bandwidth;

use bandwidth::{Aggregation, Bandwidth};
use rand::{RngExt, SeedableRng};

use super::{Ack, Congestion, Connection, Control, NoSettings, Phase, Signal};
use crate::{Rate, Result, Time};

/// 2 / ln 2, the least that doubles the rate each round trip.
const STARTUP_GAIN: f64 = 2.885;
const CYCLE: [f64; 8] = [1.25, 0.75, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
/// Pacing a little under the estimate lets queues drain.
const PACING_MARGIN: f64 = 0.99;
const LEAST_WINDOW: f64 = 4.0;
/// A least round trip that is older than this is measured again, with the least window kept for `PROBE_RTT_TIME`.
const ROUND_TRIP_LIFE: Time = Time::from_secs(10);
const PROBE_RTT_TIME: Time = Time::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Startup,
    Drain,
    ProbeBandwidth {
        step: usize,
        since: Time,
    },
    /// `until` is set once the flight is small enough. A whole round must pass too.
    ProbeRoundTrip {
        until: Option<Time>,
        round_done: bool,
    },
}

pub struct Bbr {
    mss: f64,
    mode: Mode,
    bandwidth: Bandwidth,
    aggregation: Aggregation,
    least_round_trip: Time,
    least_measured_at: Time,
    /// The pacing rate, before the margin.
    pace: f64,
    is_paced_by_round_trip: bool,
    phase: Phase,
    /// In the first round of a recovery, one segment is sent for each that arrives.
    conserves: bool,
    /// The window to go back to after a recovery or a probe of the round trip.
    saved_window: f64,
    was_idle: bool,
    random: rand::rngs::Xoshiro256PlusPlus,
}

impl Bbr {
    pub fn new(_: &NoSettings, connection: &Connection) -> Result<Self> {
        Ok(Self {
            mss: connection.mss.as_f64(),
            mode: Mode::Startup,
            bandwidth: Bandwidth::default(),
            aggregation: Aggregation::default(),
            least_round_trip: Time::NEVER,
            least_measured_at: Time::ZERO,
            pace: 0.0,
            is_paced_by_round_trip: false,
            phase: Phase::Open,
            conserves: false,
            saved_window: 0.0,
            was_idle: false,
            random: SeedableRng::seed_from_u64(connection.seed),
        })
    }

    /// For the pacing rate and for the window.
    fn gains(&self) -> (f64, f64) {
        match self.mode {
            Mode::Startup => (STARTUP_GAIN, STARTUP_GAIN),
            Mode::Drain => (STARTUP_GAIN.recip(), STARTUP_GAIN),
            Mode::ProbeBandwidth { step, .. } => (if self.bandwidth.is_policed() { 1.0 } else { CYCLE[step] }, 2.0),
            Mode::ProbeRoundTrip { .. } => (1.0, 1.0),
        }
    }

    fn set_pace(&mut self, pace: f64, control: &mut Control) {
        self.pace = pace;
        control.pacing_rate = Some(Rate::from_bytes_per_sec(pace * self.mss * PACING_MARGIN));
    }

    /// The segments of one offloaded packet: about a millisecond's worth.
    fn burst(&self) -> f64 {
        let bytes_per_sec = self.pace * self.mss * PACING_MARGIN;
        let least = if bytes_per_sec < 150e3 { 1.0 } else { 2.0 };
        ((bytes_per_sec / 1024.0).min(65_000.0) / self.mss).floor().clamp(least, 127.0)
    }

    /// The window that keeps `gain` times the path's capacity at `rate` in flight, with `extra` and room for bursts.
    fn window_for(&self, rate: f64, gain: f64, extra: f64) -> f64 {
        let known = self.least_round_trip < Time::NEVER;
        let path = if known { (rate * self.least_round_trip.secs() * gain).ceil() } else { 10.0 };
        let is_probing = matches!(self.mode, Mode::ProbeBandwidth { step: 0, .. });
        ((path + extra + 3.0 * self.burst()) / 2.0).ceil() * 2.0 + if is_probing { 2.0 } else { 0.0 }
    }

    /// Starts anywhere in the cycle but at the step that drains.
    fn probe_bandwidth(&mut self, now: Time) {
        self.mode = Mode::ProbeBandwidth { step: self.random.random_range(2..=CYCLE.len()) % CYCLE.len(), since: now };
    }

    fn advance_mode(&mut self, ack: &Ack) {
        let (gain, highest) = (self.gains().0, self.bandwidth.highest());
        match self.mode {
            Mode::ProbeBandwidth { step, since } => {
                let has_lasted = ack.now - since > self.least_round_trip;
                let before = f64::from(ack.in_flight + ack.segments + ack.lost);
                let is_over = if gain > 1.0 {
                    has_lasted && (ack.lost > 0 || before + self.burst() >= self.window_for(highest, gain, 0.0))
                } else {
                    has_lasted || (gain < 1.0 && before <= self.window_for(highest, 1.0, 0.0))
                };
                if is_over {
                    self.mode = Mode::ProbeBandwidth { step: (step + 1) % CYCLE.len(), since: ack.now };
                }
            }
            Mode::Startup | Mode::Drain if self.bandwidth.has_filled_path() || self.mode == Mode::Drain => {
                self.mode = Mode::Drain;
                if f64::from(ack.in_flight) <= self.window_for(highest, 1.0, 0.0) {
                    self.probe_bandwidth(ack.now);
                }
            }
            _ => {}
        }
    }

    fn track_round_trip(&mut self, ack: &Ack, round_began: bool, control: &mut Control) {
        let is_stale = ack.now - self.least_measured_at > ROUND_TRIP_LIFE;
        if let Some(round_trip) = ack.round_trip.filter(|&round_trip| round_trip < self.least_round_trip || is_stale) {
            (self.least_round_trip, self.least_measured_at) = (round_trip, ack.now);
        }
        if is_stale && !self.was_idle && !matches!(self.mode, Mode::ProbeRoundTrip { .. }) {
            self.save_window(control.window);
            self.mode = Mode::ProbeRoundTrip { until: None, round_done: false };
        }
        self.was_idle &= ack.segments == 0;
        let Mode::ProbeRoundTrip { until, round_done } = &mut self.mode else { return };
        self.bandwidth.discount_flight(ack.in_flight);
        match *until {
            None if f64::from(ack.in_flight) <= LEAST_WINDOW => {
                *until = Some(ack.now + PROBE_RTT_TIME);
                self.bandwidth.begin_round();
            }
            None => {}
            Some(until) => {
                *round_done |= round_began;
                if *round_done && ack.now > until {
                    self.least_measured_at = ack.now;
                    control.window = control.window.max(self.saved_window);
                    self.mode = Mode::Startup;
                    if self.bandwidth.has_filled_path() {
                        self.probe_bandwidth(ack.now);
                    }
                }
            }
        }
    }

    fn save_window(&mut self, window: f64) {
        let is_lowered = is_recovering(self.phase) || matches!(self.mode, Mode::ProbeRoundTrip { .. });
        self.saved_window = if is_lowered { self.saved_window.max(window) } else { window };
    }

    fn next_window(&mut self, ack: &Ack, window: f64) -> f64 {
        let (segments, before) = (f64::from(ack.segments), std::mem::replace(&mut self.phase, ack.phase));
        let conserving = f64::from(ack.in_flight) + segments;
        let mut window = (window - f64::from(ack.lost)).max(1.0);
        if ack.phase == Phase::Recovery && before != Phase::Recovery {
            self.bandwidth.begin_round();
            (self.conserves, window) = (true, conserving);
        } else if is_recovering(before) && !is_recovering(ack.phase) {
            (self.conserves, window) = (false, window.max(self.saved_window));
        }
        if self.conserves {
            return window.max(conserving);
        }
        let (rate, is_full) = (self.bandwidth.estimate(), self.bandwidth.has_filled_path());
        let target =
            self.window_for(rate, self.gains().1, if is_full { self.aggregation.allowance(rate) } else { 0.0 });
        if is_full {
            window = (window + segments).min(target);
        } else if window < target || self.bandwidth.delivered() < 10 {
            window += segments;
        }
        window.max(LEAST_WINDOW)
    }
}

fn is_recovering(phase: Phase) -> bool {
    matches!(phase, Phase::Recovery | Phase::Timeout)
}

impl Congestion for Bbr {
    fn on_open(&mut self, now: Time, round_trip: Option<Time>, control: &mut Control) {
        (self.least_round_trip, self.least_measured_at) = (round_trip.unwrap_or(Time::NEVER), now);
        self.is_paced_by_round_trip = round_trip.is_some();
        let round_trip = round_trip.unwrap_or(Time::from_millis(1));
        self.set_pace(STARTUP_GAIN * control.window / round_trip.secs(), control);
    }

    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        let was_policed = self.bandwidth.is_policed();
        let round_began = self.bandwidth.update(ack);
        self.conserves &= !round_began;
        if was_policed && !self.bandwidth.is_policed() && matches!(self.mode, Mode::ProbeBandwidth { .. }) {
            self.probe_bandwidth(ack.now);
        }
        self.aggregation.update(ack, round_began, self.bandwidth.estimate(), control.window);
        self.advance_mode(ack);
        self.track_round_trip(ack, round_began, control);

        if !self.is_paced_by_round_trip && ack.smoothed_round_trip > Time::ZERO {
            self.is_paced_by_round_trip = true;
            self.set_pace(STARTUP_GAIN * control.window / ack.smoothed_round_trip.secs(), control);
        }
        let pace = self.gains().0 * self.bandwidth.estimate();
        if pace > self.pace || (self.bandwidth.has_filled_path() && pace > 0.0) {
            self.set_pace(pace, control);
        }
        if ack.segments > 0 {
            control.window = self.next_window(ack, control.window);
        }
        if matches!(self.mode, Mode::ProbeRoundTrip { .. }) {
            control.window = control.window.min(LEAST_WINDOW);
        }
    }

    fn on_congestion(&mut self, _: Signal, control: &Control) -> f64 {
        self.save_window(control.window);
        control.threshold
    }

    fn on_timeout(&mut self, now: Time) {
        self.phase = Phase::Timeout;
        self.bandwidth.on_timeout(now);
    }

    fn on_undo(&mut self) {
        self.bandwidth.forget_losses();
    }

    fn on_resume(&mut self, now: Time, _: Time, control: &mut Control) {
        self.was_idle = true;
        self.aggregation.restart(now);
        if matches!(self.mode, Mode::ProbeBandwidth { .. }) && self.bandwidth.estimate() > 0.0 {
            self.set_pace(self.bandwidth.estimate(), control);
        }
    }

    fn manages_recovery(&self) -> bool {
        true
    }
}
