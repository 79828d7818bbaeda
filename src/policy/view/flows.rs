//! The flows of one coflow, column by column: a scheduler goes over them by the million, and reads few columns.

use crate::model::rows::{Rows, keep, runs_between};
use crate::model::{FlowId, HostId, LinkId, Rate, Treatment};

/// A flow in progress.
#[derive(Clone, Copy, Debug)]
pub struct Flow<'a> {
    table: &'a FlowTable,
    pub(crate) position: usize,
    id: FlowId,
    route: &'a [LinkId],
    left: f64,
}

impl<'a> Flow<'a> {
    /// A later flow may have the same.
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
    /// Empty if no flow is misjudged.
    pub misjudged_by: Vec<f32>,
    /// As policies see it.
    pub left: Vec<f64>,
    pub routes: Rows<LinkId>,
    hosts: Vec<(HostId, HostId)>,
    /// Zero is a pause and infinity no limit.
    limits: Vec<f64>,
    classes: Vec<u8>,
    /// How many flows are not paused.
    moving: usize,
}

impl FlowTable {
    /// Returns the flow's position.
    pub fn push(&mut self, flow: &NewFlow) -> usize {
        let position = self.ids.len();
        self.ids.push(flow.id);
        self.sizes.push(flow.size);
        if flow.misjudged_by != 1.0 || !self.misjudged_by.is_empty() {
            self.misjudged_by.resize(position, 1.0);
            self.misjudged_by.push(flow.misjudged_by);
        }
        self.left.push(flow.size);
        self.set_route(position, flow.route);
        self.hosts.push(flow.hosts);
        self.limits.push(0.0);
        self.classes.push(0);
        self.treat(position, flow.treatment);
        position
    }

    pub fn set_route(&mut self, position: usize, route: &[LinkId]) {
        self.routes.renew(position, route.len()).copy_from_slice(route);
    }

    #[inline]
    pub fn flows(&self) -> impl ExactSizeIterator<Item = Flow<'_>> + Clone {
        let columns = self.ids.iter().zip(&self.left).zip(self.routes.iter()).enumerate();
        columns.map(|(position, ((&id, &left), route))| Flow { table: self, position, id, route, left })
    }

    pub fn moving(&self) -> usize {
        self.moving
    }

    /// In payload bytes a second.
    #[inline]
    pub fn limits(&self) -> &[f64] {
        &self.limits
    }

    pub fn treatment(&self, position: usize) -> Treatment {
        let Self { limits, classes, .. } = self;
        let treatment = match limits[position] {
            f64::INFINITY => Treatment::UNLIMITED,
            limit => Treatment::capped(Rate::from_bytes_per_sec(limit)),
        };
        treatment.in_class(classes[position].into())
    }

    /// Returns whether that is a change.
    #[inline]
    pub fn treat(&mut self, position: usize, treatment: Treatment) -> bool {
        let Self { limits, classes, moving, .. } = self;
        let (old, new) = ((limits[position], classes[position]), (treatment.limit.bytes_per_sec(), treatment.class));
        (limits[position], classes[position]) = new;
        *moving = *moving + usize::from(new.0 > 0.0) - usize::from(old.0 > 0.0);
        new != old
    }

    /// Puts every flow in the first class, at these caps, of which `moving` are above zero.
    pub fn set_caps(&mut self, caps: &[f64], moving: usize) {
        self.limits.copy_from_slice(caps);
        self.classes.fill(0);
        self.moving = moving;
    }

    /// Removes the paused flows at these rising positions, and keeps the others in order. `left` must be read again.
    pub fn remove(&mut self, gaps: &[usize]) {
        let runs = runs_between(gaps, self.ids.len());
        let kept = || runs.iter().cloned();
        keep(&mut self.ids, kept());
        keep(&mut self.sizes, kept());
        keep(&mut self.hosts, kept());
        keep(&mut self.limits, kept());
        keep(&mut self.classes, kept());
        keep(&mut self.left, std::iter::once(0..self.ids.len()));
        if !self.misjudged_by.is_empty() {
            keep(&mut self.misjudged_by, kept());
        }
        self.routes.keep(&runs);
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
