//! CUBIC (RFC 9438).

use super::Congestion;
use crate::model::Time;

/// §5.1.
const C: f64 = 0.4;
/// §4.6.
const BETA: f64 = 0.7;
/// §4.3.
const ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);

#[derive(Debug, Default)]
pub struct Cubic {
    /// W_max, the plateau of the curve.
    plateau: f64,
    /// cwnd_prior.
    before_loss: f64,
    /// W_est, what Reno would have; zero until the first ACK of this stage of congestion avoidance.
    reno: f64,
    /// t − K, in seconds.
    past_plateau: f64,
    last_growth: Time,
}

impl Cubic {
    fn curve(&self, ahead: f64) -> f64 {
        let t = self.past_plateau + ahead;
        C * t * t * t + self.plateau
    }

    /// §4.2, figure 2.
    #[cold]
    fn begin_stage(&mut self, window: f64, now: Time) {
        self.plateau = self.plateau.max(window);
        self.past_plateau = -((self.plateau - window) / C).cbrt();
        (self.reno, self.last_growth) = (window, now);
    }
}

impl Congestion for Cubic {
    #[inline]
    fn avoid(&mut self, window: f64, acked: f64, now: Time, round_trip: Time) -> f64 {
        if self.reno == 0.0 {
            self.begin_stage(window, now);
        }
        // §5.8: time in which the window was not the limit does not count.
        self.past_plateau += (now - self.last_growth).min(round_trip + round_trip).secs();
        self.last_growth = now;
        let share = (acked / window).min(1.0);
        self.reno += share * if self.reno < self.before_loss { ALPHA } else { 1.0 };
        if self.curve(0.0) < self.reno {
            return self.reno.max(window);
        }
        // §4.4 and §4.5.
        window + share * (self.curve(round_trip.secs()) - window).clamp(0.0, window / 2.0)
    }

    fn on_loss(&mut self, window: f64) -> f64 {
        // Fast convergence, §4.7.
        self.plateau = if window < self.plateau { window * (1.0 + BETA) / 2.0 } else { window };
        (self.before_loss, self.reno) = (window, 0.0);
        window * BETA
    }

    /// §4.8.
    fn on_timeout(&mut self) {
        (self.plateau, self.reno) = (0.0, 0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The window after each round trip that follows a loss at `window`.
    fn after_loss(window: f64, round_trip: Time) -> impl Iterator<Item = f64> {
        let (mut cubic, mut now) = (Cubic::default(), Time::ZERO);
        let mut window = cubic.on_loss(window);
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
        for (round, window) in after_loss(1000.0, Time::from_millis(100)).enumerate().take(150) {
            let expected = C * ((round + 1) as f64 / 10.0 - k).powi(3) + 1000.0;
            assert!((window / expected - 1.0).abs() < 0.01, "round {round}: {window}, not {expected}");
        }
    }

    #[test]
    fn on_a_short_path_it_keeps_up_with_reno() {
        let window = after_loss(100.0, Time::from_micros(100)).nth(39).unwrap();
        assert!((window - (70.0 + 40.0 * ALPHA)).abs() < 0.5, "{window}");
    }
}
