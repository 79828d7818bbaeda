//! HPCC (Li et al., SIGCOMM 2019): switches report their load in each packet, and the sender keeps the busiest just
//! under full. Rates are shares of the line's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Congestion, Connection, Control, Hop, Protocol};
use crate::{Bytes, Rate, Result, Time, require};

/// A count, and five hops of 8 bytes.
const TELEMETRY: Bytes = Bytes::new(42);

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "HpccControl")]
pub struct Settings {
    /// The busiest link is kept this full. The paper calls it eta.
    utilization: f64,
    /// This many round trips of additive increase come before a multiplicative one.
    max_stage: u32,
    /// Each round trip adds this to the rate. The default is 0.04% of the line rate.
    additive_increase: Option<Rate>,
    /// The rate never falls below this. The default is 1% of the line rate.
    min_rate: Option<Rate>,
    /// This is the base round trip, which the paper calls T. The default is the longest from the first host.
    round_trip: Option<Time>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { utilization: 0.95, max_stage: 0, additive_increase: None, min_rate: None, round_trip: None }
    }
}

pub struct Hpcc {
    settings: Settings,
    line_rate: Rate,
    step: f64,
    least: f64,
    /// In seconds.
    round_trip: f64,
    /// What the link carries in that time, in segments.
    full_window: f64,
    last_hops: Vec<Hop>,
    /// The moving average of the busiest link's load, in which its queue counts too.
    load: f64,
    /// The rate at the start of this round trip. Each ACK scales this one, so that one queue is not answered twice.
    reference: f64,
    stage: u32,
    /// `None` until the first ACK.
    round_end: Option<u64>,
}

impl Hpcc {
    pub fn new(settings: &Settings, connection: &Connection) -> Result<Self> {
        let utilization = settings.utilization;
        require(utilization > 0.0 && utilization <= 1.0, "utilization", "must be above 0 and at most 1")?;
        require(settings.min_rate != Some(Rate::ZERO), "min_rate", "must be above zero")?;
        require(settings.round_trip != Some(Time::ZERO), "round_trip", "must be above zero")?;
        let share = |rate: Option<Rate>, default| rate.map_or(default, |rate| connection.share_of_line(rate));
        let round_trip = settings.round_trip.unwrap_or(connection.longest_round_trip).secs();
        Ok(Self {
            settings: *settings,
            line_rate: connection.line_rate,
            step: share(settings.additive_increase, 4e-4),
            least: share(settings.min_rate, 0.01).min(1.0),
            round_trip,
            full_window: connection.wire_rate.bytes_per_sec() * round_trip / connection.mss.as_f64(),
            last_hops: Vec::new(),
            load: 1.0,
            reference: 1.0,
            stage: 0,
            round_end: None,
        })
    }

    fn set(&self, rate: f64, control: &mut Control) {
        (control.window, control.pacing_rate) = ((self.full_window * rate).ceil(), Some(self.line_rate * rate));
    }
}

impl Congestion for Hpcc {
    fn on_open(&mut self, _: Time, _: Option<Time>, control: &mut Control) {
        self.set(1.0, control);
    }

    fn on_telemetry(&mut self, hops: &[Hop]) {
        let same_ports = hops.iter().zip(&self.last_hops).filter(|(new, old)| new.link == old.link && new.at > old.at);
        let loads = same_ports.map(|(new, old)| {
            let (span, queue) = ((new.at - old.at).secs(), new.queue.min(old.queue).as_f64());
            (((new.sent - old.sent).as_f64() / span + queue / self.round_trip) / new.rate.bytes_per_sec(), span)
        });
        if let Some((load, span)) = loads.max_by(|a, b| a.0.total_cmp(&b.0)) {
            self.load += (load - self.load) * (span / self.round_trip).min(1.0);
        }
        hops.clone_into(&mut self.last_hops);
    }

    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        let Some(round_end) = self.round_end.filter(|_| !self.last_hops.is_empty()) else {
            return self.round_end = Some(ack.outstanding.end);
        };
        let excess = self.load / self.settings.utilization;
        let scales = excess >= 1.0 || self.stage >= self.settings.max_stage;
        let rate = (if scales { self.reference / excess } else { self.reference } + self.step).clamp(self.least, 1.0);
        self.set(rate, control);
        if ack.outstanding.start > round_end {
            self.stage = if scales { 0 } else { self.stage + 1 };
            (self.reference, self.round_end) = (rate, Some(ack.outstanding.end));
        }
    }

    fn protocol(&self) -> Protocol {
        Protocol::Roce
    }

    fn overhead(&self) -> Bytes {
        TELEMETRY
    }

    fn reads_telemetry(&self) -> bool {
        true
    }
}
