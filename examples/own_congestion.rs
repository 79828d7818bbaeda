//! The whole `rackem` command with one more congestion control, `short-queue`, which is delay-based and paced.
//!
//! ```text
//! cargo run --release --example own_congestion -- compare incast --vary transport.congestion=cubic,short-queue
//! ```

use std::process::ExitCode;

use rackem::policy::Registry;
use rackem::transport::{Ack, Congestion, Connection, Control};
use rackem::{Error, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The keys of `[transport.short-queue]`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// How many of its own segments a flow aims to keep waiting in queues.
    queued: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { queued: 2.0 }
    }
}

/// Like TCP Vegas, it tells from the round trip how much of its window only waits.
struct ShortQueue {
    queued: f64,
    base_round_trip: Time,
}

impl ShortQueue {
    fn new(settings: &Settings, connection: &Connection) -> rackem::Result<Self> {
        if !(settings.queued > 0.0 && settings.queued.is_finite()) {
            return Err(Error::input("must be a number above zero").at_key("queued"));
        }
        Ok(Self { queued: settings.queued, base_round_trip: connection.base_round_trip })
    }
}

impl Congestion for ShortQueue {
    fn on_open(&mut self, _now: Time, _round_trip: Option<Time>, control: &mut Control) {
        control.window = self.queued.max(2.0);
    }

    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        let Some(round_trip) = ack.round_trip else { return };
        // Over a round trip, the window moves half of the way to what fills the path and queues its share.
        let wanted = control.window * (self.base_round_trip.secs() / round_trip.secs()).min(1.0) + self.queued;
        if wanted < control.window || ack.may_grow {
            let share = (f64::from(ack.segments) / control.window).min(1.0);
            control.window = (control.window + share * (wanted - control.window) / 2.0).max(2.0);
        }
        // A little faster than a window each round trip, so that the window is what limits the flow.
        let bytes_per_sec = 1.25 * control.window * ack.mss.as_f64() / ack.smoothed_round_trip.max(round_trip).secs();
        control.pacing_rate = Some(Rate::from_bytes_per_sec(bytes_per_sec));
    }
}

fn main() -> ExitCode {
    let mut registry = Registry::default();
    registry.add_congestion("short-queue", "keeps a few segments queued, by the round trip", ShortQueue::new);
    rackem::command_line(registry)
}
