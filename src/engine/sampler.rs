//! `--trace`: link rates, queue lengths and congestion windows over time.

use super::access::{Measuring, Reporting};
use super::{Acts, Driver, Table};
use crate::model::{Bytes, LinkId, Rate, Result, Time};

pub const LINK_TRACE: Table = Table {
    name: "trace-links",
    columns: &["time_s", "from", "to", "throughput_bps", "queue_bytes", "cable", "interval_s"],
};
const FLOW_TRACE: Table = Table { name: "trace-flows", columns: &["time_s", "id", "delivered_bytes", "cwnd_bytes"] };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    Every(Time),
    /// At this interval at first. It then doubles again and again, so that the longest run has under 5,000 samples.
    Widening(Time),
}

impl Sampling {
    pub const EVEN_SAMPLES: u64 = 500;
    const SAMPLES_TO_A_DOUBLING: u64 = 100;

    /// The interval that follows so many samples.
    fn interval(self, taken: u64) -> Time {
        match (self, taken.checked_sub(Self::EVEN_SAMPLES)) {
            (Self::Every(interval), _) | (Self::Widening(interval), None) => interval,
            (Self::Widening(first), Some(beyond)) => {
                let doublings = 1 + beyond / Self::SAMPLES_TO_A_DOUBLING;
                Time::from_picos(first.picos().saturating_mul(1 << doublings.min(63)))
            }
        }
    }
}

pub struct Sampler {
    sampling: Sampling,
    taken: u64,
    last: Time,
    carried: Vec<Bytes>,
    /// Whether each link had a row last time. An idle link gets one row of zeros, and then none.
    was_active: Vec<bool>,
}

impl Sampler {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, taken: 0, last: Time::ZERO, carried: Vec::new(), was_active: Vec::new() }
    }

    fn next_due(&self) -> Time {
        self.last.next_multiple_of(self.sampling.interval(self.taken))
    }

    fn sample_links(&mut self, world: &mut (impl Measuring + Reporting)) -> Result<()> {
        let (now, topology) = (world.now(), world.topology().clone());
        let mut before = std::mem::take(&mut self.carried);
        world.link_bytes(&mut self.carried)?;
        before.resize(self.carried.len(), Bytes::ZERO);
        self.was_active.resize(self.carried.len(), false);
        let mut queues = vec![Bytes::ZERO; self.carried.len()];
        let has_queues = world.queue_bytes(&mut queues)?;
        for (index, link) in topology.links().iter().enumerate() {
            let fresh = self.carried[index] - before[index];
            let active = fresh > Bytes::ZERO || queues[index] > Bytes::ZERO;
            if std::mem::replace(&mut self.was_active[index], active) || active {
                let rate = Rate::from_bytes_per_sec(fresh.as_f64() / (now - self.last).secs()).bits_per_sec().round();
                let (from, to, queue) =
                    (topology.name(link.from), topology.name(link.to), has_queues.then_some(queues[index]));
                let cable = topology.cable_number(LinkId::new(index)).map(u64::from);
                world.record_row(
                    &LINK_TRACE,
                    &[
                        now.into(),
                        from.into(),
                        to.into(),
                        rate.into(),
                        queue.into(),
                        cable.into(),
                        (now - self.last).into(),
                    ],
                )?;
            }
        }
        Ok(())
    }

    fn sample_flows(world: &mut (impl Measuring + Reporting)) -> Result<()> {
        for flow in world.sample_flows()? {
            let cells = [world.now().into(), flow.id.into(), flow.delivered.into(), flow.window.into()];
            world.record_row(&FLOW_TRACE, &cells)?;
        }
        Ok(())
    }
}

impl Driver for Sampler {
    fn is_done(&self) -> bool {
        true
    }
}

impl<W: Measuring + Reporting> Acts<W> for Sampler {
    fn wake(&mut self, world: &mut W, _: &[u64]) -> Result<Time> {
        if world.now() >= self.next_due() {
            self.sample_links(world)?;
            Self::sample_flows(world)?;
            (self.last, self.taken) = (world.now(), self.taken + 1);
        }
        Ok(self.next_due())
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        if world.now() > self.last { self.sample_links(world) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::limits::MAX_TIME;

    #[test]
    fn the_longest_run_from_the_shortest_interval_has_few_samples() {
        let mut sampler = Sampler::new(Sampling::Widening(Time::from_micros(1)));
        while sampler.last < MAX_TIME && sampler.taken < 5000 {
            (sampler.last, sampler.taken) = (sampler.next_due(), sampler.taken + 1);
        }
        assert!((4000..5000).contains(&sampler.taken), "{}", sampler.taken);
    }
}
