//! The flows of one coflow, column by column: a scheduler goes over them by the million, and reads few columns.

use std::cell::Cell;

use crate::model::{FlowId, HostId, Limit, LinkId, Rate, Treatment};

/// A flow in progress.
#[derive(Clone, Copy, Debug)]
pub struct Flow<'a> {
    pub(crate) table: &'a FlowTable,
    pub(crate) position: usize,
    id: FlowId,
    route: &'a [LinkId],
    left: f64,
}

impl<'a> Flow<'a> {
    /// Its slot, which a later flow may use again.
    #[inline]
    pub fn id(self) -> FlowId {
        self.id
    }

    /// The sender.
    pub fn src(self) -> HostId {
        self.table.hosts[self.position].0
    }

    /// The receiver.
    pub fn dst(self) -> HostId {
        self.table.hosts[self.position].1
    }

    /// The links that it crosses.
    #[inline]
    pub fn route(self) -> &'a [LinkId] {
        self.route
    }

    /// The bytes not yet delivered.
    #[inline]
    pub fn left(self) -> f64 {
        self.left
    }
}

/// A flow that the fabric has just started.
pub struct NewFlow<'a> {
    pub id: FlowId,
    pub hosts: (HostId, HostId),
    pub route: &'a [LinkId],
    pub size: f64,
    /// Policies see what it has left multiplied by this.
    pub misjudged_by: f32,
    pub treatment: Treatment,
}

#[derive(Clone, Debug, Default)]
pub struct FlowTable {
    pub ids: Vec<FlowId>,
    pub sizes: Vec<f64>,
    pub misjudged_by: Vec<f32>,
    /// As policies see it.
    pub left: Vec<f64>,
    pub routes: Routes,
    hosts: Vec<(HostId, HostId)>,
    /// Zero is a pause and infinity no limit. A plan writes treatments as it is made, which saves a pass over them.
    limits: Vec<Cell<f64>>,
    classes: Vec<Cell<u8>>,
    /// How many flows are not paused.
    moving: Cell<usize>,
}

impl FlowTable {
    /// Returns the flow's position.
    pub fn push(&mut self, flow: &NewFlow) -> usize {
        let position = self.ids.len();
        self.ids.push(flow.id);
        self.sizes.push(flow.size);
        self.misjudged_by.push(flow.misjudged_by);
        self.left.push(flow.size);
        self.routes.set(position, flow.route);
        self.hosts.push(flow.hosts);
        self.limits.push(Cell::new(0.0));
        self.classes.push(Cell::new(0));
        self.treat(position, flow.treatment);
        position
    }

    #[inline]
    pub fn flows(&self) -> impl ExactSizeIterator<Item = Flow<'_>> + Clone {
        let columns = self.ids.iter().zip(&self.left).zip(self.routes.iter()).enumerate();
        columns.map(|(position, ((&id, &left), route))| Flow { table: self, position, id, route, left })
    }

    pub fn moving(&self) -> usize {
        self.moving.get()
    }

    /// In payload bytes a second.
    #[inline]
    pub fn limit(&self, position: usize) -> f64 {
        self.limits[position].get()
    }

    pub fn treatment(&self, position: usize) -> Treatment {
        let treatment = match self.limit(position) {
            f64::INFINITY => Treatment::UNLIMITED,
            limit => Treatment::capped(Rate::from_bytes_per_sec(limit)),
        };
        treatment.in_class(self.classes[position].get().into())
    }

    /// Returns whether that is a change.
    #[inline]
    pub fn treat(&self, position: usize, treatment: Treatment) -> bool {
        let limit = match treatment.limit {
            Limit::Unlimited => f64::INFINITY,
            Limit::Cap(cap) => cap.bytes_per_sec(),
            Limit::Paused => 0.0,
        };
        let (old_limit, old_class) =
            (self.limits[position].replace(limit), self.classes[position].replace(treatment.class));
        if (limit > 0.0) != (old_limit > 0.0) {
            self.moving.set(if limit > 0.0 { self.moving() + 1 } else { self.moving() - 1 });
        }
        limit != old_limit || treatment.class != old_class
    }

    /// Removes the paused flows at these rising positions, and keeps the others in order.
    pub fn remove(&mut self, positions: &[usize]) {
        close_gaps(&mut self.ids, 1, positions);
        close_gaps(&mut self.sizes, 1, positions);
        close_gaps(&mut self.misjudged_by, 1, positions);
        close_gaps(&mut self.left, 1, positions);
        close_gaps(&mut self.routes.links, self.routes.stride, positions);
        close_gaps(&mut self.routes.lengths, 1, positions);
        close_gaps(&mut self.hosts, 1, positions);
        close_gaps(&mut self.limits, 1, positions);
        close_gaps(&mut self.classes, 1, positions);
    }
}

fn close_gaps<T: Clone>(column: &mut Vec<T>, stride: usize, gaps: &[usize]) {
    let ends = gaps.iter().skip(1).copied().chain([column.len() / stride]);
    for (closed, (&gap, end)) in gaps.iter().zip(ends).enumerate() {
        let rows = &mut column[(gap - closed) * stride..end * stride];
        let shift = (closed + 1) * stride;
        for to in 0..rows.len() - shift {
            rows[to] = rows[to + shift].clone();
        }
    }
    column.truncate(column.len() - gaps.len() * stride);
    if column.len() < column.capacity() / 4 {
        column.shrink_to_fit();
    }
}

/// Routes side by side, each padded to the length of the longest.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    links: Vec<LinkId>,
    lengths: Vec<u32>,
    stride: usize,
}

impl Routes {
    #[inline]
    pub fn get(&self, position: usize) -> &[LinkId] {
        &self.links[position * self.stride..][..self.lengths[position] as usize]
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[LinkId]> + Clone {
        self.links.chunks_exact(self.stride.max(1)).zip(&self.lengths).map(|(links, &length)| &links[..length as usize])
    }

    /// Replaces a route, or adds one after the last.
    pub fn set(&mut self, position: usize, route: &[LinkId]) {
        if route.len() > self.stride {
            let padded = self.iter().flat_map(|old| old.iter().chain(route).take(route.len()));
            (self.links, self.stride) = (padded.copied().collect(), route.len());
        }
        if position == self.lengths.len() {
            self.lengths.push(0);
            self.links.resize(self.links.len() + self.stride, LinkId::default());
        }
        self.lengths[position] = route.len() as u32;
        self.links[position * self.stride..][..route.len()].copy_from_slice(route);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flows_keep_their_order_and_routes_as_others_come_and_go() {
        let route =
            |flow: usize| (0..[2, 1, 4, 2, 6, 3, 2][flow]).map(|hop| LinkId::new(10 * flow + hop)).collect::<Vec<_>>();
        let mut table = FlowTable::default();
        for flow in 0..7 {
            let (id, hosts, size) = (FlowId::new(flow), (HostId::new(flow), HostId::new(9)), flow as f64);
            table.push(&NewFlow {
                id,
                hosts,
                route: &route(flow),
                size,
                misjudged_by: 1.0,
                treatment: Treatment::PAUSED,
            });
        }
        assert!(table.treat(5, Treatment::UNLIMITED.in_class(3)) && !table.treat(5, Treatment::UNLIMITED.in_class(3)));
        table.remove(&[0, 2, 3, 6]);
        let seen: Vec<_> =
            table.flows().map(|flow| (flow.id().index(), flow.src().index(), flow.route().to_vec())).collect();
        assert_eq!(seen, [1, 4, 5].map(|flow| (flow, flow, route(flow))));
        assert_eq!((table.moving(), table.treatment(2)), (1, Treatment::UNLIMITED.in_class(3)));
    }
}
