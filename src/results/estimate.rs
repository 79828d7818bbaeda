//! How large a run will be in each mode, before it starts. These are orders of magnitude, not measurements.

use crate::engine::{Demand, Engine, Sampling};
use crate::model::{Mode, Time};
use crate::scenario::Scenario;
use crate::workload::Extent;

/// What a small machine does in a second.
const FLOWS_PER_SECOND: f64 = 1e5;
const HOPS_PER_SECOND: f64 = 1e7;
const TESTBED_BYTES_PER_SECOND: f64 = 5e8;
/// Fitted, with the schedulers' own counts, to Poisson flows at twice the load and to an incast with jitter.
const LOOKS_PER_SECOND: f64 = 5e6;
const LONG_WAIT_SECONDS: f64 = 60.0;
const LONG_RUN_SECONDS: f64 = 1800.0;

#[derive(Clone, Debug)]
pub struct Estimate {
    pub extent: Extent,
    pub demand: Demand,
    /// The least time that the scenario can take.
    pub span: Time,
    /// The payload that can move before `duration`.
    bytes: f64,
    pub hops: f64,
    pub dilation: f64,
}

impl Estimate {
    pub fn new(scenario: &Scenario, engine: &Engine) -> Self {
        let (extent, demand) = (engine.extent(), engine.demand());
        let (experiment, topology) = (&scenario.experiment, scenario.topology());
        let host_links = topology.links().iter().filter(|link| topology.is_host(link.from));
        let mean_rate = host_links.map(|link| link.rate.bytes_per_sec()).sum::<f64>() / topology.host_count() as f64;
        let senders = if extent.all_flows() == 0 {
            topology.host_count()
        } else {
            topology.host_count().min(extent.all_flows() as usize)
        };
        let capacity = (mean_rate * senders as f64).max(1.0);
        let unlimited = Time::from_secs_f64(extent.bytes / capacity).max(extent.last_arrival).max(demand.span);
        let span = experiment
            .duration
            .map_or(unlimited, |limit| if unlimited == Time::ZERO { limit } else { limit.min(unlimited) });
        let bytes = extent.bytes.min(capacity * span.secs());
        let path_length = if topology.racks().len() == 1 { 2.0 } else { 5.0 };
        let packets =
            bytes / experiment.transport.mss.as_f64() * (1.0 + 1.0 / f64::from(experiment.transport.ack_every));
        Self {
            extent,
            demand,
            span,
            bytes,
            hops: packets * path_length,
            dilation: experiment.testbed.dilation.factor(),
        }
    }

    /// The real time that a run will take, in seconds.
    pub fn seconds(&self, mode: Mode) -> f64 {
        let deciding = self.demand.looks / LOOKS_PER_SECOND;
        match mode {
            Mode::Flow => deciding + self.extent.all_flows() as f64 / FLOWS_PER_SECOND,
            Mode::Packet => deciding + self.hops / HOPS_PER_SECOND,
            Mode::Testbed => (self.span.secs() * self.dilation).max(self.bytes / TESTBED_BYTES_PER_SECOND),
        }
    }

    pub fn in_words(&self, mode: Mode) -> String {
        match self.seconds(mode) {
            ..1.0 if mode != Mode::Testbed => "about a second or less".into(),
            seconds => {
                let rough = indicatif::HumanDuration(std::time::Duration::from_secs_f64(seconds.clamp(1.0, 1e12)));
                format!("{} {rough}", if mode == Mode::Testbed { "at least" } else { "roughly" })
            }
        }
    }

    /// Why the policies will be slow, of those reasons that cost at least `seconds`.
    pub fn cautions(&self, seconds: f64) -> impl Iterator<Item = &str> {
        let costly = self.demand.causes.iter().filter(move |(_, looks)| looks / LOOKS_PER_SECOND >= seconds);
        costly.map(|(cause, _)| cause.as_str())
    }

    pub fn warning(&self, mode: Mode) -> Option<String> {
        if let Some(cause) = self.cautions(LONG_WAIT_SECONDS).next().filter(|_| mode != Mode::Testbed) {
            return Some(format!("this will take {} in {mode} mode: {cause}.", self.in_words(mode)));
        }
        let faster = if mode == Mode::Flow { "" } else { "use `--mode flow`, " };
        (self.seconds(mode) > LONG_RUN_SECONDS).then(|| {
            format!(
                "this will take {} in {mode} mode. To shrink it, {faster}set `duration`, or lower the workload's sizes \
                 or counts (for a trace: `limit`, `max_width`, `size_scale`, `time_scale`).",
                self.in_words(mode)
            )
        })
    }

    /// From a round interval, which gives about [`Sampling::EVEN_SAMPLES`] if the run is as short as it can be.
    pub fn sampling(&self) -> Sampling {
        let exact = (self.span.secs() / Sampling::EVEN_SAMPLES as f64).max(1e-6);
        let interval = if self.span == Time::ZERO { 1.0 } else { 10f64.powf(exact.log10().round()) };
        Sampling::Widening(Time::from_secs_f64(interval))
    }
}
