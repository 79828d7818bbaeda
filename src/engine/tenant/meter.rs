//! Counts what a tenant's own flows deliver, and so what it puts on each link. It knows its flows' paths, as a real
//! tenant does from traceroute, and nothing of anyone else's traffic.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::engine::access::Tracking;
use crate::engine::keys::TransferKey;
use crate::model::{Bytes, LinkId, Result, Route, Time};

/// A link on which another flow is this many times as fast is not what holds a flow back, however full it is.
/// In a fair network any factor above 1 would do; TCP is only roughly fair.
const FAR_FASTER: f64 = 2.5;

struct Gauge {
    route: Route,
    delivered: Bytes,
    /// Tells apart flows that had the same id.
    serial: usize,
}

pub struct Meter {
    gauges: BTreeMap<TransferKey, Gauge>,
    /// Flows that have ended, in that order. They still count in a window in which they ran.
    closed: Vec<Gauge>,
    /// The payload that has crossed each link.
    carried: Vec<f64>,
}

/// The meter's counts at one time.
#[derive(Default)]
pub struct Mark {
    pub at: Time,
    delivered: BTreeMap<usize, Bytes>,
    closed: usize,
    carried: Vec<f64>,
}

/// What has happened since a mark.
pub struct Window<'a> {
    meter: &'a Meter,
    mark: &'a Mark,
    /// The most that any one flow put on each link.
    most: Vec<f64>,
}

impl Meter {
    pub fn new(links: usize) -> Self {
        Self { gauges: BTreeMap::new(), closed: Vec::new(), carried: vec![0.0; links] }
    }

    pub fn watch(&mut self, world: &impl Tracking, flow: TransferKey) {
        let serial = self.gauges.len() + self.closed.len();
        self.gauges.insert(flow, Gauge { route: world.route(flow).into(), delivered: Bytes::ZERO, serial });
    }

    /// The flow has ended, having delivered `total`.
    pub fn close(&mut self, flow: TransferKey, total: Bytes) {
        if let Some(gauge) = self.gauges.remove(&flow) {
            gauge.route.iter().for_each(|link| self.carried[link.index()] += (total - gauge.delivered).as_f64());
            self.closed.push(Gauge { delivered: total, ..gauge });
        }
    }

    /// Brings every count up to now, and then learns of paths that have changed.
    pub fn read(&mut self, world: &mut impl Tracking) -> Result<()> {
        let flows: Vec<TransferKey> = self.gauges.keys().copied().collect();
        for ((&flow, gauge), total) in self.gauges.iter_mut().zip(world.delivered(&flows)?) {
            gauge.route.iter().for_each(|link| self.carried[link.index()] += (total - gauge.delivered).as_f64());
            (gauge.route, gauge.delivered) = (world.route(flow).into(), total);
        }
        Ok(())
    }

    /// By link.
    pub fn carried(&self) -> &[f64] {
        &self.carried
    }

    pub fn delivered(&self, flow: TransferKey) -> Bytes {
        self.gauges.get(&flow).map_or(Bytes::ZERO, |gauge| gauge.delivered)
    }

    /// The counts as they were last read, which was `at`.
    pub fn mark(&self, at: Time) -> Mark {
        let delivered = self.gauges.values().map(|gauge| (gauge.serial, gauge.delivered)).collect();
        Mark { at, delivered, closed: self.closed.len(), carried: self.carried.clone() }
    }

    pub fn since<'a>(&'a self, mark: &'a Mark) -> Window<'a> {
        let mut most = vec![0.0; self.carried.len()];
        for gauge in self.gauges.values().chain(&self.closed[mark.closed..]) {
            let bytes = mark.gained(gauge);
            gauge.route.iter().for_each(|link| most[link.index()] = bytes.max(most[link.index()]));
        }
        Window { meter: self, mark, most }
    }
}

impl Mark {
    fn gained(&self, gauge: &Gauge) -> f64 {
        (gauge.delivered - self.delivered.get(&gauge.serial).copied().unwrap_or_default()).as_f64()
    }
}

impl Window<'_> {
    pub fn delivered(&self, flow: TransferKey) -> f64 {
        self.meter.gauges.get(&flow).map_or(0.0, |gauge| self.mark.gained(gauge))
    }

    /// The links that may have held `flow` back, each with the tenant's whole load on it over `seconds`: an empty
    /// list if it has no path, and `None` if no link of its path explains its rate.
    pub fn suspects(&self, flow: TransferKey, seconds: f64) -> Option<SmallVec<[(LinkId, f64); 6]>> {
        let (route, own) = (&self.meter.gauges.get(&flow)?.route, self.delivered(flow));
        let links = route.iter().filter(|link| self.most[link.index()] <= FAR_FASTER * own);
        let load = |link: LinkId| (self.meter.carried[link.index()] - self.mark.carried[link.index()]) / seconds;
        let suspects: SmallVec<_> = links.map(|&link| (link, load(link))).collect();
        (route.is_empty() || !suspects.is_empty()).then_some(suspects)
    }
}
