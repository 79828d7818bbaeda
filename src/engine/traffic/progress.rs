//! One coflow as policies see it, kept up to date with the fabric.

use crate::fabric::Fabric;
use crate::model::numbers::{larger, whole};
use crate::model::rows::Sums;
use crate::model::{Bytes, FlowId, LinkId, Result, Treatment};
use crate::policy::view::{FlowTable, NewFlow};
use crate::policy::{Coflow, LinkLoad};

/// The id in a gap.
const GONE: FlowId = FlowId(u32::MAX);

#[derive(Debug, Default)]
pub struct Progress {
    pub seen: Coflow,
    /// Its position among the restless coflows, if it is one.
    pub place: Option<u32>,
    /// The positions of flows that have left, until the next refresh closes the gaps.
    gaps: Vec<usize>,
    /// The sizes of the flows in `seen`, and what has been delivered other than by them.
    taken_on: f64,
    /// Nothing can have changed since `seen` was brought up to date.
    is_still: bool,
    /// Flows may be on links that `seen` has no load for.
    has_new_links: bool,
}

impl Progress {
    /// Returns the flow's position.
    pub fn attach(&mut self, flow: &NewFlow) -> usize {
        (self.is_still, self.has_new_links) = (false, true);
        self.taken_on += flow.size;
        self.seen.table.push(flow)
    }

    pub fn detach(&mut self, position: usize, delivered: Bytes) {
        self.bank(delivered);
        self.taken_on -= self.seen.table.sizes[position];
        self.gaps.push(position);
        self.seen.table.ids[position] = GONE;
        self.seen.table.treat(position, Treatment::PAUSED);
    }

    pub fn bank(&mut self, delivered: Bytes) {
        self.is_still = false;
        self.taken_on += delivered.as_f64();
    }

    pub fn reroute(&mut self, position: usize, route: &[LinkId]) {
        (self.is_still, self.has_new_links) = (false, true);
        self.seen.table.set_route(position, route);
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

    pub fn is_still(&self) -> bool {
        self.is_still
    }

    /// Notes that the scheduler has run.
    pub fn note_plan(&mut self) {
        self.is_still &= self.seen.table.moving() == 0;
    }

    /// Reads the flows' progress. There must be no gaps. `left_on` is space, with a zero for every link.
    pub fn refresh(&mut self, fabric: &mut dyn Fabric, left_on: &mut [f64]) -> Result<()> {
        if self.is_still {
            return Ok(());
        }
        let Coflow { table, loads, .. } = &mut self.seen;
        fabric.left(&table.ids, &table.sizes, &mut table.left)?;
        let truly_left = (!table.misjudged_by.is_empty()).then(|| table.left.iter().sum::<f64>());
        table.left.iter_mut().zip(&table.misjudged_by).for_each(|(left, &error)| *left *= f64::from(error));
        if std::mem::take(&mut self.has_new_links) {
            list_links(table, loads, left_on);
        }
        let (total, largest) = add_up(table, left_on);
        loads.retain_mut(|load| {
            *load = LinkLoad::new(load.link, std::mem::take(&mut left_on[load.link.index()]));
            load.left > 0.0
        });
        let sent = whole(self.taken_on - truly_left.unwrap_or(total));
        // Paused flows deliver what they had in flight, so they are read until that has stopped.
        self.is_still = table.moving() == 0 && sent == self.seen.sent;
        (self.seen.sent, self.seen.left, self.seen.largest_flow) = (sent, whole(total.max(largest)), whole(largest));
        Ok(())
    }
}

/// Makes `loads` the links that the flows cross, and leaves `marks` as it finds them, all zero.
fn list_links(table: &FlowTable, loads: &mut Vec<LinkLoad>, marks: &mut [f64]) {
    let is_new = |link: &&LinkId| std::mem::replace(&mut marks[link.index()], 1.0) == 0.0;
    loads.clear();
    loads.extend(table.routes.iter().flatten().filter(is_new).map(|&link| LinkLoad::new(link, 0.0)));
    loads.iter().for_each(|load| marks[load.link.index()] = 0.0);
}

/// Adds what each flow has left to its links, and returns the sum and the largest.
#[inline(never)]
fn add_up(table: &mut FlowTable, left_on: &mut [f64]) -> (f64, f64) {
    let (mut total, mut largest, mut left_on) = (0.0, 0.0, Sums::new(left_on));
    table.routes.zip_each(
        table.left.iter_mut(),
        #[inline(always)]
        |route, left| {
            // A flow that is about to be reported ended must not look empty: it would be given no rate.
            let seen = larger(*left, 1.0);
            (total, largest, *left) = (total + *left, larger(seen, largest), seen);
            left_on.add(route.iter().map(|link| link.index()), seen);
        },
    );
    left_on.finish();
    (total, largest)
}
