//! DCTCP (RFC 8257): Reno that falls in proportion to the share of its segments that are marked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reno::Reno;
use super::{Ack, Congestion, Connection, Control, Phase, Signal, Stack};
use crate::{Result, require};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Dctcp")]
pub struct Settings {
    /// Each round trip's share of marked segments has this weight in the moving average.
    gain: f64,
}

impl Default for Settings {
    /// §4.2.
    fn default() -> Self {
        Self { gain: 1.0 / 16.0 }
    }
}

pub struct Dctcp {
    gain: f64,
    alpha: f64,
    /// The observation window ends when this segment is acknowledged.
    window_end: u64,
    acked: u32,
    marked: u32,
    phase: Phase,
    stack: Stack,
}

impl Dctcp {
    pub fn new(&Settings { gain }: &Settings, connection: &Connection) -> Result<Self> {
        require(gain > 0.0 && gain <= 1.0, "gain", "must be above 0 and at most 1")?;
        Ok(Self { gain, alpha: 1.0, window_end: 0, acked: 0, marked: 0, phase: Phase::Open, stack: connection.stack })
    }
}

impl Congestion for Dctcp {
    /// §3.3.
    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        self.acked += ack.segments;
        self.marked += if ack.marked { ack.segments } else { 0 };
        if ack.outstanding.start > self.window_end && self.acked > 0 {
            self.alpha += self.gain * (f64::from(self.marked) / f64::from(self.acked) - self.alpha);
            (self.window_end, self.acked, self.marked) = (ack.outstanding.end, 0, 0);
        }
        // §3.5: a loss halves the window, even if a mark has just lowered it a little.
        if (std::mem::replace(&mut self.phase, ack.phase), ack.phase) == (Phase::Reduction, Phase::Recovery) {
            control.threshold = (control.window / 2.0).floor().max(2.0);
        }
        Reno.on_ack(ack, control);
    }

    fn on_congestion(&mut self, signal: Signal, control: &Control) -> f64 {
        let cut = control.window * self.alpha / 2.0;
        match (signal, self.stack) {
            (Signal::Mark, Stack::Linux) => control.window - cut.floor(),
            (Signal::Mark, _) => control.window - cut,
            _ => control.window / 2.0,
        }
    }

    fn counts_marks(&self) -> bool {
        true
    }

    fn measures_delivery(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_costs_half_the_marked_share_and_a_loss_half() {
        let mut dctcp =
            Dctcp::new(&Settings::default(), &Connection { stack: Stack::Rfc, ..Connection::default() }).unwrap();
        let mut control = Control { window: 100.5, ..Control::default() };
        for seq in 1..20_000 {
            let ack = Ack { segments: 1, marked: seq % 4 == 0, outstanding: seq..seq + 99, ..Ack::default() };
            dctcp.on_ack(&ack, &mut control);
        }
        assert!((dctcp.on_congestion(Signal::Mark, &control) - 100.5 * 0.875).abs() < 0.01);
        assert_eq!(dctcp.on_congestion(Signal::Loss, &control), 50.25);
    }
}
