//! Samples each pair's throughput and bytes left: the controller's data matrix.

use super::app::App;
use super::meter::Mark;
use super::tables::PAIRS;
use crate::engine::access::{Reporting, Tracking};
use crate::model::{Rate, Result, Time};
use crate::policy::probe::Sighting;

/// A pair that comes this near its top rate may have been held back by it.
const NEAR_TOP: f64 = 0.8;

#[derive(Default)]
pub struct Sampler {
    /// The start of the present sample.
    mark: Mark,
    /// Each pair's filtered bytes a second; empty until the VMs have been sampled where they are now.
    throughputs: Vec<f64>,
}

impl Sampler {
    /// Forgets the past, for VMs that have just come to their hosts.
    pub fn restart(&mut self, world: &mut impl Tracking, app: &mut App) -> Result<()> {
        app.meter.read(world)?;
        self.throughputs.clear();
        self.mark = app.meter.mark(world.now());
        Ok(())
    }

    pub fn since(&self) -> Time {
        self.mark.at
    }

    pub fn has_sampled(&self) -> bool {
        !self.throughputs.is_empty()
    }

    /// `None` also for a pair whose stage began too lately to have been sampled.
    pub fn throughput(&self, app: &App, pair: usize) -> Option<f64> {
        self.throughputs.get(pair).copied().filter(|&rate| rate > 0.0 || app.exchanges[pair].flow.is_none())
    }

    /// Ends a sample and begins the next. Returns what the pairs that crossed the network say of it.
    pub fn sample(
        &mut self,
        world: &mut (impl Tracking + Reporting),
        app: &mut App,
        smoothing: f64,
    ) -> Result<Vec<Sighting>> {
        app.meter.read(world)?;
        let (span, window) = ((world.now() - self.mark.at).secs(), app.meter.since(&self.mark));
        let mut sightings = Vec::new();
        self.throughputs.resize(app.exchanges.len(), 0.0);
        for (index, exchange) in app.exchanges.iter().enumerate().filter(|(_, exchange)| !exchange.done) {
            let (pair, left) = (&exchange.pair, app.left(exchange));
            let rate = exchange.flow.map_or(0.0, |flow| window.delivered(flow) / span);
            let filtered = &mut self.throughputs[index];
            *filtered = if *filtered > 0.0 { smoothing * *filtered + (1.0 - smoothing) * rate } else { rate };
            let (now, name, throughput) = (world.now(), app.name.as_str(), Rate::from_bytes_per_sec(*filtered));
            let cells = [
                now.into(),
                name.into(),
                pair.src.into(),
                pair.dst.into(),
                pair.stage.into(),
                left.into(),
                throughput.into(),
            ];
            world.record_row(&PAIRS, &cells)?;

            let (src, dst) = app.hosts_of(pair);
            let crossed = exchange.flow.filter(|_| src != dst).and_then(|flow| window.suspects(flow, span));
            let below_top = pair.top_rate.is_none_or(|top| rate < NEAR_TOP * top.bytes_per_sec());
            let flat_out = below_top && exchange.running_since <= self.mark.at;
            sightings.extend(crossed.map(|crossed| Sighting { src, dst, crossed, flat_out }));
        }
        self.mark = app.meter.mark(world.now());
        Ok(sightings)
    }
}
