//! Swift (Kumar et al., SIGCOMM 2020, Algorithm 1): a window that holds the round trip at a target, and is paced when
//! it is under one segment. Hosts have no delay here, so there is only the fabric's window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Congestion, Connection, Control, Protocol};
use crate::{Rate, Result, Time, require};

const LEAST_WINDOW: f64 = 0.001;
/// Flow scaling (§3.5) adds all of its range to the target at the first of these windows, and none at the second.
const SCALED_WINDOWS: [f64; 2] = [0.1, 100.0];

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Swift")]
pub struct Settings {
    /// The target round trip lies this far above that of the idle path.
    queueing: Time,
    /// A small window raises the target by at most this much.
    flow_scaling: Time,
    /// Each round trip under the target adds this many segments to the window.
    additive_increase: f64,
    /// This scales how hard the window is cut.
    beta: f64,
    /// One cut takes at most this share of the window.
    max_decrease: f64,
}

impl Default for Settings {
    fn default() -> Self {
        let (queueing, flow_scaling) = (Time::from_micros(5), Time::from_micros(25));
        Self { queueing, flow_scaling, additive_increase: 1.0, beta: 0.8, max_decrease: 0.5 }
    }
}

pub struct Swift {
    settings: Settings,
    connection: Connection,
    last_cut: Option<Time>,
    round_trip: Time,
    /// How many timeouts have come since the last ACK.
    timeouts: i32,
}

impl Swift {
    pub fn new(&settings: &Settings, connection: &Connection) -> Result<Self> {
        let step = settings.additive_increase;
        require(step > 0.0 && step.is_finite(), "additive_increase", "must be above zero")?;
        for (key, share) in [("beta", settings.beta), ("max_decrease", settings.max_decrease)] {
            require(share > 0.0 && share <= 1.0, key, "must be above 0 and at most 1")?;
        }
        let round_trip = connection.base_round_trip;
        Ok(Self { settings, connection: connection.clone(), last_cut: None, round_trip, timeouts: 0 })
    }

    fn target(&self, window: f64) -> Time {
        let [most, least] = SCALED_WINDOWS.map(|window| window.sqrt().recip());
        let scaled = ((window.sqrt().recip() - least) / (most - least)).clamp(0.0, 1.0);
        self.connection.base_round_trip + self.settings.queueing + self.settings.flow_scaling * scaled
    }

    fn set(&self, window: f64, control: &mut Control) {
        control.window = window.max(LEAST_WINDOW);
        let paced = Rate::from_bytes_per_sec(control.window * self.connection.mss.as_f64() / self.round_trip.secs());
        control.pacing_rate = Some(if control.window < 1.0 { paced } else { self.connection.line_rate });
    }
}

impl Congestion for Swift {
    fn on_open(&mut self, _: Time, _: Option<Time>, control: &mut Control) {
        let Connection { line_rate, base_round_trip, mss, .. } = self.connection;
        self.set((line_rate.bytes_in(base_round_trip).as_f64() / mss.as_f64()).ceil(), control);
    }

    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        let Settings { additive_increase, beta, max_decrease, .. } = self.settings;
        self.round_trip = ack.round_trip.unwrap_or(self.round_trip);
        let (window, delay, target) = (control.window, self.round_trip, self.target(control.window));
        if ack.lost == 0 && delay < target {
            self.set(window + additive_increase * f64::from(ack.segments) / window.max(1.0), control);
        } else if self.last_cut.is_none_or(|cut| ack.now - cut >= delay) {
            let cut = if ack.lost > 0 { max_decrease } else { beta * (delay - target).secs() / delay.secs() };
            self.set(window * (1.0 - cut.min(max_decrease)), control);
            self.last_cut = Some(ack.now);
        }
    }

    fn on_timeout(&mut self, now: Time) {
        (self.timeouts, self.last_cut) = (self.timeouts + 1, Some(now));
    }

    fn on_send(&mut self, _: Time, control: &mut Control) {
        if self.timeouts > 0 {
            let kept = (1.0 - self.settings.max_decrease).powi(std::mem::take(&mut self.timeouts));
            self.set(control.window * kept, control);
        }
    }

    fn protocol(&self) -> Protocol {
        Protocol::Roce
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The control after ACKs with these times and round trips, in microseconds. The target of a wide window is 55.
    fn after(window: f64, acks: &[(u64, u64)]) -> Control {
        let mut swift = Swift::new(&Settings::default(), &Connection::default()).unwrap();
        let mut control = Control { window, ..Control::default() };
        for &(now, round_trip) in acks {
            let (now, round_trip) = (Time::from_micros(now), Some(Time::from_micros(round_trip)));
            swift.on_ack(&Ack { now, round_trip, segments: 1, ..Ack::default() }, &mut control);
        }
        control
    }

    #[test]
    fn the_window_follows_the_papers_rules() {
        for (rule, window, acks, expected) in [
            ("a segment more each round trip", 200.0, &[(0, 54)][..], 200.005),
            ("a cut by the excess", 200.0, &[(0, 110)], 120.0),
            ("at most half", 200.0, &[(0, 900)], 100.0),
            ("once in a round trip", 400.0, &[(0, 110), (109, 110), (110, 110)], 144.0),
            ("a small window bears more delay", 0.1, &[(0, 79)], 1.1),
        ] {
            assert!((after(window, acks).window - expected).abs() < 1e-9, "{rule}");
        }
    }

    #[test]
    fn a_window_under_one_segment_is_paced() {
        let gap = after(0.5, &[(0, 1000)]).pacing_rate.unwrap().time_for(Connection::default().mss);
        assert_eq!(gap, Time::from_millis(4));
    }
}
