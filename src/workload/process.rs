//! The arrival times of a random process at a given load.

use super::Context;
use super::distribution::Sampler;
use super::source::check_flows;
use crate::model::limits::MAX_TIME;
use crate::model::random::{self, Stream};
use crate::model::settings::{require, require_positive};
use crate::model::{Bytes, Error, HostId, Result, Time, Transport};

/// The keys that say how often something arrives, and for how long.
pub struct Pace {
    pub load: f64,
    pub start: Time,
    pub count: Option<u64>,
    pub duration: Option<Time>,
    /// The deviation of the logarithm of lognormal gaps; `None` for a Poisson process.
    pub burstiness: Option<f64>,
}

/// Yields times in order. A clone yields the same ones, so they can be counted beforehand.
#[derive(Clone)]
pub struct Process {
    random: Stream,
    /// In seconds.
    gaps: Sampler,
    start: Time,
    elapsed: f64,
    end: Time,
    left: u64,
}

/// What arrives, on average.
#[derive(Clone, Copy)]
pub struct Arrival {
    width: f64,
    /// The payload that full segments would carry in the time that it takes on the wire.
    filled_up: f64,
}

impl Arrival {
    /// Of `size` bytes in `width` flows. `draw` gives the sizes of typical flows, to see how full their last segments are.
    pub fn new(size: f64, width: f64, transport: &Transport, mut draw: impl FnMut(&mut Stream) -> Vec<Bytes>) -> Self {
        const FLOWS: usize = 4096;
        // The same in every run, so that the seed does not move the load.
        let (mut random, mut flows) = (random::stream(0, "last segments"), Vec::new());
        while flows.len() < FLOWS {
            flows.extend(draw(&mut random));
        }
        let mss = transport.mss.count();
        let unfilled = flows.iter().map(|size| size.count().next_multiple_of(mss) - size.count()).sum::<u64>();
        let segments = (size + width * unfilled as f64 / flows.len() as f64) / mss as f64;
        Self { width, filled_up: (size + segments * transport.header.as_f64()) * transport.efficiency() }
    }
}

impl Pace {
    /// Arrivals that fill the share `load` of the links of `hosts`, headers included.
    pub fn process(&self, hosts: &[HostId], mean: Arrival, context: &mut Context) -> Result<Process> {
        let Self { load, start, count, duration, burstiness } = *self;
        require(burstiness.is_none_or(|sigma| (0.0..=4.0).contains(&sigma)), "burstiness", "must be from 0 to 4")?;
        require_positive(load, "load")?;
        require(
            load <= 10.0,
            "load",
            format_args!("is a share of the hosts' links, such as 0.5 for half, not {load}"),
        )?;
        require(count != Some(0), "count", "must be at least 1")?;
        let capacity = context.capacity(hosts).bytes_per_sec();
        require(capacity > 0.0, "hosts", "have no links")?;
        let mean_gap = mean.filled_up / (capacity * load);
        let end = match (duration, count) {
            (Some(duration), _) => start + duration,
            (None, Some(_)) => Time::NEVER,
            (None, None) => context.duration.ok_or_else(|| {
                Error::input("this workload would never end").with_help("give it a `count` or a `duration`")
            })?,
        };
        require(end > start, if duration.is_some() { "duration" } else { "start" }, "leaves no time for arrivals")?;
        let in_time = if end == Time::NEVER { f64::INFINITY } else { (end - start).secs() / mean_gap };
        let expected = count.map_or(in_time, |count| in_time.min(count as f64));
        check_flows(expected * mean.width)?;
        let last = start + Time::from_secs_f64(expected * mean_gap);
        require(last <= MAX_TIME, "load", "is so low that the arrivals would pass the limit of 100 days")?;
        let gaps = burstiness
            .map_or(Sampler::Exponential { mean: mean_gap }, |sigma| Sampler::Lognormal { mean: mean_gap, sigma });
        Ok(Process { random: context.fork(), gaps, start, elapsed: 0.0, end, left: count.unwrap_or(u64::MAX) })
    }
}

impl Iterator for Process {
    type Item = Time;

    fn next(&mut self) -> Option<Time> {
        self.left = self.left.checked_sub(1)?;
        self.elapsed += self.gaps.draw(&mut self.random);
        let time = self.start + Time::from_secs_f64(self.elapsed);
        (time < self.end || self.end == Time::NEVER).then_some(time.min(MAX_TIME))
    }
}
