//! `--trace`: link rates, queue lengths and congestion windows over time.

use super::access::{Measuring, Reporting};
use super::{Acts, Driver, Table};
use crate::model::{Bytes, LinkId, Rate, Result, Time};

pub const LINK_TRACE: Table =
    Table { name: "trace-links", columns: &["time_s", "from", "to", "throughput_bps", "queue_bytes", "cable"] };
const FLOW_TRACE: Table = Table { name: "trace-flows", columns: &["time_s", "id", "delivered_bytes", "cwnd_bytes"] };

pub struct Sampler {
    interval: Time,
    last: Time,
    carried: Vec<Bytes>,
    /// Whether each link had a row last time. An idle link gets one row of zeros, and then none.
    was_active: Vec<bool>,
}

impl Sampler {
    pub fn new(interval: Time) -> Self {
        Self { interval, last: Time::ZERO, carried: Vec::new(), was_active: Vec::new() }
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
                    &[now.into(), from.into(), to.into(), rate.into(), queue.into(), cable.into()],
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
        if world.now() >= self.last.next_multiple_of(self.interval) {
            self.sample_links(world)?;
            Self::sample_flows(world)?;
            self.last = world.now();
        }
        Ok(self.last.next_multiple_of(self.interval))
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        if world.now() > self.last { self.sample_links(world) } else { Ok(()) }
    }
}
