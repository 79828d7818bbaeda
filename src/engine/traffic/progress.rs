//! One coflow as policies see it, kept up to date with the fabric.

use crate::fabric::Fabric;
use crate::model::{Bytes, FlowId, LinkId, Result, Treatment};
use crate::policy::view::NewFlow;
use crate::policy::{Coflow, LinkLoad};

/// The id in a gap.
const GONE: FlowId = FlowId(u32::MAX);

#[derive(Debug, Default)]
pub struct Progress {
    pub seen: Coflow,
    /// The positions of flows that have left, until the next refresh closes the gaps.
    gaps: Vec<usize>,
    /// What has been delivered other than by the flows in `seen`.
    banked: f64,
    /// Nothing can have changed since `seen` was brought up to date.
    is_still: bool,
}

/// Space that every refresh uses.
#[derive(Debug, Default)]
pub struct Scratch {
    /// Zero for every link between uses.
    pub left_on: Vec<f64>,
    delivered: Vec<Bytes>,
}

impl Progress {
    /// Returns the flow's position.
    pub fn attach(&mut self, flow: &NewFlow) -> usize {
        self.is_still = false;
        self.seen.table.push(flow)
    }

    pub fn detach(&mut self, position: usize, delivered: Bytes) {
        self.bank(delivered);
        self.gaps.push(position);
        self.seen.table.ids[position] = GONE;
        self.seen.table.treat(position, Treatment::PAUSED);
    }

    pub fn bank(&mut self, delivered: Bytes) {
        self.is_still = false;
        self.banked += delivered.as_f64();
    }

    pub fn reroute(&mut self, position: usize, route: &[LinkId]) {
        self.is_still = false;
        self.seen.table.routes.set(position, route);
    }

    /// Whether it has flows, and the scheduler lets none of them send.
    pub fn is_stalled(&self) -> bool {
        self.seen.table.moving() == 0 && self.seen.table.ids.len() > self.gaps.len()
    }

    /// The routes of the flows that have not left.
    pub fn routes(&self) -> impl Iterator<Item = &[LinkId]> {
        let flows = self.seen.table.flows().filter(|flow| flow.id() != GONE);
        flows.map(|flow| flow.route())
    }

    /// Closes the gaps that flows have left, and tells `moved` of each new position.
    pub fn compact(&mut self, mut moved: impl FnMut(FlowId, usize)) {
        self.gaps.sort_unstable();
        let Some(&first) = self.gaps.first() else { return };
        self.seen.table.remove(&self.gaps);
        self.gaps.clear();
        self.seen.table.ids.iter().enumerate().skip(first).for_each(|(position, &id)| moved(id, position));
    }

    /// Notes that the scheduler has run.
    pub fn note_plan(&mut self) {
        self.is_still &= self.seen.table.moving() == 0;
    }

    /// Reads the flows' progress. There must be no gaps.
    pub fn refresh(&mut self, fabric: &mut dyn Fabric, scratch: &mut Scratch) -> Result<()> {
        if self.is_still {
            return Ok(());
        }
        let Coflow { table, loads, .. } = &mut self.seen;
        scratch.delivered.resize(scratch.delivered.len().max(table.ids.len()), Bytes::ZERO);
        let (delivered, left_on) = (&mut scratch.delivered[..table.ids.len()], &mut scratch.left_on[..]);
        fabric.delivered(&table.ids, delivered)?;

        let (mut sent, mut total, mut largest) = (self.banked, 0.0, 0.0);
        loads.clear();
        let truth = table.sizes.iter().zip(delivered).zip(&table.misjudged_by);
        for ((left, route), ((size, delivered), &error)) in table.left.iter_mut().zip(table.routes.iter()).zip(truth) {
            let delivered = delivered.count() as i64 as f64;
            // A flow that is about to be reported ended must not look empty: it would be given no rate.
            let seen = larger((size - delivered) * f64::from(error), 1.0);
            (*left, sent, total, largest) = (seen, sent + delivered, total + seen, larger(seen, largest));
            for &link in route {
                let on_link = &mut left_on[link.index()];
                if *on_link == 0.0 {
                    loads.push(LinkLoad { link, left: 0.0 });
                }
                *on_link += seen;
            }
        }
        loads.iter_mut().for_each(|load| load.left = std::mem::take(&mut left_on[load.link.index()]));
        // Paused flows deliver what they had in flight, so they are read until that has stopped.
        self.is_still = table.moving() == 0 && sent == self.seen.sent;
        (self.seen.sent, self.seen.left, self.seen.largest_flow) = (sent, total, largest);
        Ok(())
    }
}

/// `f64::max` without its care for NaN, which costs much in this loop.
#[inline]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
