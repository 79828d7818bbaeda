//! Counts what a tenant's own flows deliver, and so what it puts on each link. It knows its flows' paths, as a real
//! tenant does from traceroute, and nothing of anyone else's traffic.

use std::collections::BTreeMap;

use crate::engine::World;
use crate::model::{Bytes, FlowId, LinkId, Result, Route};

pub struct Meter {
    /// Each flow's path, and what it had delivered when it was last read.
    gauges: BTreeMap<FlowId, (Route, Bytes)>,
    carried: Vec<f64>,
}

impl Meter {
    pub fn new(links: usize) -> Self {
        Self { gauges: BTreeMap::new(), carried: vec![0.0; links] }
    }

    pub fn watch(&mut self, world: &World, flow: FlowId) {
        self.gauges.insert(flow, (world.route(flow).into(), Bytes::ZERO));
    }

    /// The flow has ended, having delivered `total`.
    pub fn close(&mut self, flow: FlowId, total: Bytes) {
        if let Some((route, read)) = self.gauges.remove(&flow) {
            route.iter().for_each(|link| self.carried[link.index()] += (total - read).as_f64());
        }
    }

    /// Brings every count up to now, and then learns of paths that have changed.
    pub fn read(&mut self, world: &mut World) -> Result<()> {
        let flows: Vec<FlowId> = self.gauges.keys().copied().collect();
        for ((&flow, (route, read)), total) in self.gauges.iter_mut().zip(world.delivered(&flows)?) {
            route.iter().for_each(|link| self.carried[link.index()] += (total - *read).as_f64());
            (*route, *read) = (world.route(flow).into(), total);
        }
        Ok(())
    }

    pub fn delivered(&self, flow: FlowId) -> Bytes {
        self.gauges.get(&flow).map_or(Bytes::ZERO, |&(_, read)| read)
    }

    /// The payload that has crossed each link, by [`LinkId::index`].
    pub fn carried(&self) -> &[f64] {
        &self.carried
    }

    pub fn carried_on(&self, link: LinkId) -> f64 {
        self.carried[link.index()]
    }
}
