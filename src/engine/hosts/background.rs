//! `[hosts.NAME.background]`: other work on a host, as a load that changes in steps.

use std::path::PathBuf;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::random::Stream;
use crate::model::settings::{kinds, require, require_share};
use crate::model::text::date::DateOrder;
use crate::model::{Error, Result, Time};
use crate::workload::jobs::{Resource, Shares};
use crate::workload::series::{self, Series};

/// Each change costs the run some work, so a load may not change much faster than a monitor could see.
const SHORTEST: Time = Time::from_millis(10);

kinds! {
    /// Other work on a host takes a share of its resources.
    pub enum BackgroundSettings {
        /// One resource at a time is taken over for a random while.
        "bursts" => Bursts(Bursts),
        /// One resource fills steadily and is then freed, as a heap is.
        "sawtooth" => Sawtooth(Sawtooth),
        /// One resource follows a measured series.
        "series" => Series(Replay),
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bursts {
    /// This share of every resource is always taken.
    #[serde(default)]
    base: f64,
    /// This share of one resource is taken during a burst.
    level: f64,
    /// Bursts fill this share of the time.
    share: f64,
    /// Bursts have exponential lengths with this mean, which must be at least 10 ms.
    mean_length: Time,
    /// Bursts take this resource. If left out, each burst picks one at random.
    resource: Option<Resource>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sawtooth {
    /// This share of every resource is always taken.
    #[serde(default)]
    base: f64,
    /// One resource climbs from `base` to this share, and then starts again.
    level: f64,
    /// One climb lasts this long, and at least 10 ms. The load moves each second, or 20 times in a shorter period.
    period: Time,
    /// Gaussian noise with this standard deviation is added at each step.
    #[serde(default)]
    noise: f64,
    /// This is the resource that climbs.
    #[serde(default = "memory")]
    resource: Resource,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// This file holds measured series, in a format that `rackem forecast` reads. They are dealt to the hosts and
    /// replayed in a loop, each from a random point.
    path: PathBuf,
    /// This share of the other resources is taken.
    #[serde(default)]
    base: f64,
    /// This is the resource that follows the series.
    #[serde(default = "cpu")]
    resource: Resource,
    /// Each value lasts this long, and at least 10 ms. If left out, it lasts as long as in the file.
    step: Option<Time>,
    /// This value stands for a full resource. If left out, it is judged from the file.
    full_scale: Option<f64>,
    /// This is the heading of the column of values, or its number from 1 in quotes. The default is `value`, or the only
    /// column beside the times.
    column: Option<String>,
    /// Times that are numbers count this much, such as 1d for a spreadsheet's dates. The default is what their heading
    /// says, or else 1s.
    time_unit: Option<Time>,
    /// Dates such as 02/04/2014 are in this order. It is needed only where the file does not settle it.
    date_order: Option<DateOrder>,
}

fn memory() -> Resource {
    Resource::Memory
}

fn cpu() -> Resource {
    Resource::Cpu
}

#[derive(Debug)]
pub enum Background {
    Bursts(Bursts),
    Sawtooth(Sawtooth),
    Series(Replay, Vec<Series>),
}

impl BackgroundSettings {
    pub fn resolve(&self, notes: &mut Vec<String>) -> Result<Background> {
        let require_long =
            |span: Time, key| require(span >= SHORTEST, key, format_args!("must be at least {SHORTEST}"));
        let require_range = |base: f64, level: f64| {
            require_share(base, "base").and(require_share(level, "level"))?;
            require(level >= base, "level", "must be at least `base`")
        };
        match self {
            Self::Bursts(bursts) => {
                require_range(bursts.base, bursts.level).and(require_share(bursts.share, "share"))?;
                require_long(bursts.mean_length, "mean_length").map(|()| Background::Bursts(*bursts))
            }
            Self::Sawtooth(sawtooth) => {
                require_range(sawtooth.base, sawtooth.level).and(require_share(sawtooth.noise, "noise"))?;
                require_long(sawtooth.period, "period").map(|()| Background::Sawtooth(*sawtooth))
            }
            Self::Series(replay) => {
                require_share(replay.base, "base")?;
                let all = replay.read(notes)?;
                all.iter().try_for_each(|series| require_long(replay.step.unwrap_or(series.step), "step"))?;
                Ok(Background::Series(replay.clone(), all))
            }
        }
    }
}

impl Replay {
    fn read(&self, notes: &mut Vec<String>) -> Result<Vec<Series>> {
        let options = series::Options {
            resource: self.resource,
            step: None,
            full_scale: self.full_scale,
            from: Time::ZERO,
            column: self.column.clone(),
            time_unit: self.time_unit,
            date_order: self.date_order,
            are_flags: false,
        };
        options.check()?;
        let mut all = series::read(&self.path, &options, notes).map_err(|error| error.at_key("path"))?;
        all.retain(|series| !series.points.is_empty());
        if all.is_empty() { Err(Error::input("the file has no valid values").in_file(&self.path)) } else { Ok(all) }
    }
}

/// Where one host is in its background.
#[derive(Debug)]
pub struct Cursor {
    /// Tells the hosts apart, to deal series to them.
    host: usize,
    random: Stream,
    /// Where in its cycle the host starts, from 0 to 1.
    phase: f64,
    steps: u64,
}

impl Cursor {
    pub fn new(host: usize, mut random: Stream) -> Self {
        Self { host, phase: random.random(), random, steps: 0 }
    }
}

impl Background {
    /// The next load, and how long it lasts.
    pub fn next(&self, cursor: &mut Cursor) -> (Shares, Time) {
        let (base, resource, level, span) = match self {
            Self::Bursts(bursts) => bursts.next(cursor),
            Self::Sawtooth(sawtooth) => sawtooth.next(cursor),
            Self::Series(replay, all) => {
                let Series { points, step, .. } = &all[cursor.host % all.len()];
                let position = (cursor.phase * points.len() as f64) as usize + cursor.steps as usize;
                (replay.base, replay.resource, points[position % points.len()].1, replay.step.unwrap_or(*step))
            }
        };
        cursor.steps += 1;
        let mut shares = [base; Resource::ALL.len()];
        shares[resource as usize] = level;
        (shares, span)
    }
}

/// The share of the other resources, the resource that differs, its share, and for how long.
type Step = (f64, Resource, f64, Time);

impl Bursts {
    fn next(&self, cursor: &mut Cursor) -> Step {
        // Lengths have no memory, so a host that starts in a burst with the chance `share` is in the steady state.
        let in_burst = (cursor.phase < self.share) == cursor.steps.is_multiple_of(2);
        let resource = Resource::ALL[cursor.random.random_range(0..Resource::ALL.len())];
        let length = self.mean_length * cursor.random.sample::<f64, _>(Exp1);
        let (level, span) = match in_burst {
            true => (self.level, length),
            false if self.share == 0.0 => (self.base, Time::NEVER),
            false => (self.base, length * ((1.0 - self.share) / self.share)),
        };
        (self.base, self.resource.unwrap_or(resource), level, span)
    }
}

impl Sawtooth {
    fn next(&self, cursor: &mut Cursor) -> Step {
        let step = (self.period * 0.05).clamp(SHORTEST, Time::from_secs(1));
        let climbed = (cursor.phase + cursor.steps as f64 * step.secs() / self.period.secs()).fract();
        let noise = self.noise * cursor.random.sample::<f64, _>(StandardNormal);
        (self.base, self.resource, (self.base + (self.level - self.base) * climbed + noise).clamp(0.0, 1.0), step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::random;

    #[test]
    fn bursts_take_their_share_of_the_time_one_resource_at_a_time() {
        let bursts = Bursts { base: 0.1, level: 0.85, share: 0.2, mean_length: Time::from_secs(60), resource: None };
        let mut cursor = Cursor::new(0, random::stream(1, "test"));
        let (mut all, mut by_resource) = (0.0, [0.0; 4]);
        for _ in 0..40_000 {
            let (shares, span) = Background::Bursts(bursts).next(&mut cursor);
            assert!(shares.iter().filter(|&&share| share == 0.1).count() >= 3);
            all += span.secs();
            shares.iter().position(|&share| share == 0.85).inspect(|&high| by_resource[high] += span.secs());
        }
        assert!(by_resource.iter().all(|seconds| (seconds / all - 0.05).abs() < 0.003), "{by_resource:?}");
        assert!((all / 20_000.0 - 300.0).abs() < 6.0);
    }
}
