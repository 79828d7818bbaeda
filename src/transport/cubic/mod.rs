//! CUBIC (RFC 9438), and under the `linux` stack the kernel's variant of it, with HyStart.

mod hystart;

use hystart::HyStart;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Congestion, Connection, Control, Signal, Stack};
use crate::{Result, Time};

/// §5.1.
const C: f64 = 0.4;
/// §4.6.
const BETA: f64 = 0.7;
/// §4.3.
const ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);
/// The least that Linux grows in a round trip until the first loss, as a share of the window.
const FIRST_GROWTH: f64 = 0.05;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Cubic")]
pub struct Settings {
    /// If true, slow start ends when the path is seen to be full, before any loss. Only the `linux` stack does this.
    hystart: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { hystart: true }
    }
}

#[derive(Debug, Default)]
pub struct Cubic {
    stack: Stack,
    /// W_max, the window at the last loss; zero if there was none.
    plateau: f64,
    /// Where the curve is flat: the plateau, or the window at which this stage began if that was higher.
    origin: f64,
    /// cwnd_prior.
    before_loss: f64,
    /// W_est, what Reno would have; zero until the first ACK of this stage of congestion avoidance.
    reno: f64,
    /// t − K, in seconds.
    past_origin: f64,
    last_growth: Time,
    hystart: Option<HyStart>,
}

impl Cubic {
    pub fn new(settings: &Settings, connection: &Connection) -> Result<Self> {
        let hystart = (settings.hystart && connection.stack == Stack::Linux).then(|| HyStart::new(connection.mss));
        Ok(Self { stack: connection.stack, hystart, ..Self::default() })
    }

    fn curve(&self, ahead: f64) -> f64 {
        let t = self.past_origin + ahead;
        C * t * t * t + self.origin
    }

    /// §4.2, figure 2.
    #[cold]
    fn begin_stage(&mut self, window: f64, now: Time) {
        self.origin = self.plateau.max(window);
        self.past_origin = -((self.origin - window) / C).cbrt();
        (self.reno, self.last_growth) = (window, now);
    }

    /// The window after `segments` more were acknowledged in congestion avoidance.
    #[inline]
    fn avoid(&mut self, window: f64, segments: f64, now: Time, round_trip: Time) -> f64 {
        if self.reno == 0.0 {
            self.begin_stage(window, now);
        }
        let (elapsed, share) = (now - std::mem::replace(&mut self.last_growth, now), (segments / window).min(1.0));
        if self.stack == Stack::Linux {
            self.past_origin += elapsed.secs();
            self.reno += share * ALPHA;
            let least = if self.plateau == 0.0 { FIRST_GROWTH * window } else { 0.01 };
            let wanted = self.curve(round_trip.secs()).max(self.reno) - window;
            return window + share * wanted.max(least).min(window / 2.0);
        }
        // §5.8: time in which the window was not the limit does not count.
        self.past_origin += elapsed.min(round_trip + round_trip).secs();
        self.reno += share * if self.reno < self.before_loss { ALPHA } else { 1.0 };
        if self.curve(0.0) < self.reno {
            return self.reno.max(window);
        }
        // §4.4 and §4.5.
        window + share * (self.curve(round_trip.secs()) - window).clamp(0.0, window / 2.0)
    }
}

impl Congestion for Cubic {
    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        if control.window < control.threshold
            && let Some(hystart) = &mut self.hystart
            && hystart.finds_path_full(ack, control.window)
        {
            control.threshold = control.window;
        }
        let segments = control.slow_start(ack);
        if segments > 0.0 {
            control.window = self.avoid(control.window, segments, ack.now, ack.smoothed_round_trip);
        }
    }

    fn on_congestion(&mut self, _: Signal, &Control { window, .. }: &Control) -> f64 {
        // Fast convergence, §4.7.
        self.plateau = if window < self.plateau { window * (1.0 + BETA) / 2.0 } else { window };
        (self.before_loss, self.reno) = (window, 0.0);
        // In tenths, so that a multiple of ten is not rounded down a segment.
        window * (BETA * 10.0) / 10.0
    }

    /// §4.8.
    fn on_timeout(&mut self, _: Time) {
        (self.plateau, self.reno) = (0.0, 0.0);
        self.hystart.iter_mut().for_each(HyStart::restart);
    }

    /// §5.8: the curve stands still while nothing is sent.
    fn on_resume(&mut self, now: Time, idle: Time, _: &mut Control) {
        self.last_growth = now.min(self.last_growth + idle);
    }

    fn measures_delivery(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The window after each round trip that follows a loss at `window`.
    fn after_loss(stack: Stack, window: f64, round_trip: Time) -> impl Iterator<Item = f64> {
        let (mut cubic, mut now) = (Cubic { stack, ..Cubic::default() }, Time::ZERO);
        let mut window = cubic.on_congestion(Signal::Loss, &Control { window, ..Control::default() });
        std::iter::repeat_with(move || {
            let acks = window as u32;
            for _ in 0..acks {
                now += round_trip * f64::from(acks).recip();
                window = cubic.avoid(window, 1.0, now, round_trip);
            }
            window
        })
    }

    #[test]
    fn on_a_long_path_the_window_follows_the_cubic() {
        let k = (1000.0 * (1.0 - BETA) / C).cbrt();
        for stack in [Stack::Rfc, Stack::Linux] {
            for (round, window) in after_loss(stack, 1000.0, Time::from_millis(100)).enumerate().take(150) {
                let expected = C * ((round + 1) as f64 / 10.0 - k).powi(3) + 1000.0;
                assert!((window / expected - 1.0).abs() < 0.01, "round {round}: {window}, not {expected}");
            }
        }
    }

    #[test]
    fn on_a_short_path_it_keeps_up_with_reno() {
        for stack in [Stack::Rfc, Stack::Linux] {
            let window = after_loss(stack, 100.0, Time::from_micros(100)).nth(39).unwrap();
            assert!((window - (70.0 + 40.0 * ALPHA)).abs() < 0.8, "{window}");
        }
    }
}
