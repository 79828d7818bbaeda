//! The `ring-allreduce` workload: a reduce-scatter and then an all-gather around a ring, each of n - 1 steps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::check_flows;
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::limits::MAX_TIME;
use crate::model::settings::require;
use crate::model::{Bytes, HostId, Result, Time};
use crate::topology::Selector;

/// Steps in which every host sends a chunk to the next. Each is a coflow, and starts when the one before has ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RingAllreduce")]
pub struct Settings {
    /// The hosts, in the order of the ring.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// The buffer that each host holds; a chunk is this over the number of hosts.
    size: Bytes,
    /// How many all-reduces follow one another.
    #[serde(default = "super::source::one::<u64>")]
    count: u64,
    /// The time for computing between one all-reduce and the next.
    #[serde(default)]
    gap: Time,
    /// When the first step starts.
    #[serde(default)]
    start: Time,
}

struct Ring {
    hosts: Vec<HostId>,
    settings: Settings,
    /// The step that comes next, and its start once that is known.
    step: u64,
    due: Option<Time>,
    /// How many flows of the current step have not ended.
    running: usize,
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        let hosts = context.peers(&self.hosts)?;
        let ring_size = hosts.len() as f64;
        require(self.size.as_f64() >= ring_size, "size", "must be at least 1B for each host")?;
        require(self.count >= 1, "count", "must be at least 1")?;
        check_flows(self.count as f64 * 2.0 * (ring_size - 1.0) * ring_size)?;
        let ring = Ring { hosts, settings: self.clone(), step: 0, due: Some(self.start), running: 0 };
        require(ring.extent().last_arrival <= MAX_TIME, "gap", "times `count` is beyond the limit of 100 days")?;
        Ok(Box::new(ring))
    }
}

impl Ring {
    fn len(&self) -> u64 {
        self.hosts.len() as u64
    }

    fn steps_each(&self) -> u64 {
        2 * (self.len() - 1)
    }

    /// Chunks differ by at most a byte, and each moves one host on with every step.
    fn chunk(&self, position: u64) -> Bytes {
        let (size, ring_size) = (self.settings.size.count(), self.len());
        let chunk = (position + ring_size - self.step % self.steps_each() % ring_size) % ring_size;
        Bytes::new(size / ring_size + u64::from(chunk < size % ring_size))
    }
}

impl Arrivals for Ring {
    fn extent(&self) -> Extent {
        let Settings { size, count, gap, start, .. } = self.settings;
        let (steps, last_arrival) = (count * self.steps_each(), start + gap * (count - 1) as f64);
        Extent { flows: steps * self.len(), coflows: steps, bytes: steps as f64 * size.as_f64(), last_arrival }
    }

    fn next_arrival(&mut self) -> Option<Time> {
        self.due
    }

    fn take(&mut self) -> Option<Coflow> {
        let start = self.due.take()?;
        let neighbours = self.hosts.iter().zip(self.hosts.iter().cycle().skip(1)).zip(0..);
        let transfers = neighbours.map(|((&src, &dst), position)| {
            Transfer::new(self.step * self.len() + position, src, dst, self.chunk(position), start)
        });
        let coflow = Coflow::new(self.step, transfers);
        (self.step, self.running) = (self.step + 1, self.hosts.len());
        Some(coflow)
    }

    fn transfer_ended(&mut self, _index: u64, now: Time) {
        self.running -= 1;
        if self.running == 0 && self.step < self.extent().coflows {
            self.due = Some(if self.step.is_multiple_of(self.steps_each()) { now + self.settings.gap } else { now });
        }
    }

    fn has_dependencies(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::open;

    #[test]
    fn a_step_waits_for_every_flow_of_the_one_before() {
        let mut ring = open::<Settings>("hosts = 'h0..h2'\nsize = '3kB'").unwrap().arrivals;
        ring.take().unwrap();
        for (index, expected) in [(2, None), (0, None), (1, Some(Time::from_secs(1)))] {
            ring.transfer_ended(index, Time::from_secs(index));
            assert_eq!(ring.next_arrival(), expected);
        }
    }

    #[test]
    fn every_step_moves_the_whole_buffer_and_a_gap_parts_the_rounds() {
        let keys = "hosts = ['h4', 'h0', 'h9']\nsize = '10B'\ncount = 2\ngap = '1s'";
        let rows = open::<Settings>(keys).unwrap().rows();
        assert_eq!(rows[..3], [(0, 4, 0, 4.0, 0.0), (1, 0, 9, 3.0, 0.0), (2, 9, 4, 3.0, 0.0)]);
        assert_eq!(rows[3..6], [(3, 4, 0, 3.0, 0.0), (4, 0, 9, 4.0, 0.0), (5, 9, 4, 3.0, 0.0)]);
        assert_eq!((rows.len(), rows.iter().map(|row| row.3).sum::<f64>()), (24, 80.0));
        assert_eq!((rows[11].4, rows[12].4), (0.0, 1.0));
    }
}
