//! The arrival times of a random process at a given load.

use super::Context;
use super::distribution::Sampler;
use super::source::check_flows;
use crate::model::limits::MAX_TIME;
use crate::model::random::Stream;
use crate::model::settings::{require, require_positive};
use crate::model::{Error, HostId, Result, Time};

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

impl Pace {
    /// Arrivals of `mean_size` bytes in `mean_width` flows that fill the share `load` of the links of `hosts`.
    pub fn process(&self, hosts: &[HostId], mean_size: f64, mean_width: f64, context: &mut Context) -> Result<Process> {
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
        let mean_gap = mean_size / (capacity * load);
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
        check_flows(expected * mean_width)?;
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
