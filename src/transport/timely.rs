//! TIMELY (Mittal et al., SIGCOMM 2015): once in each round trip, follows the slope of the round trip's length.
//! Rates are shares of the line's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Congestion, Connection, Control, Protocol};
use crate::{Bytes, Rate, Result, Time, require};

const TIMESTAMP: Bytes = Bytes::new(8);
const RISES_BEFORE_HYPER: u32 = 5;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Timely")]
pub struct Settings {
    /// The newest change of the round trip has this weight in the moving average.
    gain: f64,
    /// This scales how hard the rate is cut.
    beta: f64,
    /// Under this round trip the rate always rises.
    low: Time,
    /// Over this round trip the rate always falls.
    high: Time,
    /// A change of the round trip is divided by this to give the slope.
    min_round_trip: Time,
    /// A rise adds this to the rate. The default is 0.1% of the line rate.
    additive_increase: Option<Rate>,
    /// After five rises in a row, each adds this. The default is 0.5% of the line rate.
    hyper_increase: Option<Rate>,
    /// The rate never falls below this. The default is 1% of the line rate.
    min_rate: Option<Rate>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            gain: 0.875,
            beta: 0.8,
            low: Time::from_micros(50),
            high: Time::from_micros(500),
            min_round_trip: Time::from_micros(20),
            additive_increase: None,
            hyper_increase: None,
            min_rate: None,
        }
    }
}

pub struct Timely {
    settings: Settings,
    connection: Connection,
    rate: f64,
    rises: u32,
    /// The moving average, in seconds.
    change: f64,
    last_round_trip: Option<Time>,
    round_end: u64,
}

impl Timely {
    pub fn new(&settings: &Settings, connection: &Connection) -> Result<Self> {
        for (key, weight) in [("gain", settings.gain), ("beta", settings.beta)] {
            require(weight > 0.0 && weight <= 1.0, key, "must be above 0 and at most 1")?;
        }
        require(settings.low <= settings.high, "low", "must be at most `high`")?;
        require(settings.min_round_trip > Time::ZERO, "min_round_trip", "must be above zero")?;
        require(settings.min_rate != Some(Rate::ZERO), "min_rate", "must be above zero")?;
        let connection = connection.clone();
        Ok(Self { settings, connection, rate: 1.0, rises: 0, change: 0.0, last_round_trip: None, round_end: 0 })
    }
}

impl Congestion for Timely {
    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        let Some(round_trip) = ack.round_trip.filter(|_| ack.outstanding.start > self.round_end) else { return };
        self.round_end = ack.outstanding.end;
        let Some(last) = self.last_round_trip.replace(round_trip) else { return };
        let Settings { gain, beta, low, high, min_round_trip, .. } = self.settings;
        let share = |rate: Option<Rate>, default| rate.map_or(default, |rate| self.connection.share_of_line(rate));
        self.change += gain * (round_trip.secs() - last.secs() - self.change);
        let pressure =
            if round_trip > high { 1.0 - high.secs() / round_trip.secs() } else { self.change / min_round_trip.secs() };
        if round_trip >= low && pressure > 0.0 {
            self.rate = (self.rate * (1.0 - beta * pressure)).max(share(self.settings.min_rate, 0.01));
            self.rises = 0;
        } else if self.rises < RISES_BEFORE_HYPER {
            self.rate += share(self.settings.additive_increase, 1e-3);
            self.rises += 1;
        } else {
            self.rate += share(self.settings.hyper_increase, 5e-3);
        }
        self.rate = self.rate.min(1.0);
        control.pacing_rate = Some(self.connection.line_rate * self.rate);
    }

    fn protocol(&self) -> Protocol {
        Protocol::Roce
    }

    fn overhead(&self) -> Bytes {
        TIMESTAMP
    }
}
