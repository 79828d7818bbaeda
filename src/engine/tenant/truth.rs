//! What each link really has for a tenant: its capacity, less what everybody else sends. Only the results and an oracle
//! see it.

use super::meter::Meter;
use crate::engine::access::{Measuring, Tracking};
use crate::model::{Bytes, LinkId, Result, Time};

pub struct Truth {
    /// The share of a wire rate that is payload.
    efficiency: f64,
    /// When it last looked, and the payload that others had put on each link by then.
    last: Option<(Time, Vec<f64>)>,
    /// The others' payload bytes a second between the last two looks.
    others: Vec<f64>,
}

impl Truth {
    pub fn new(links: usize, efficiency: f64) -> Self {
        Self { efficiency, last: None, others: vec![0.0; links] }
    }

    /// Begins a new span, and passes over the last. The tenant's meter does not know the copies that a move sends.
    pub fn restart(&mut self, world: &mut (impl Measuring + Tracking), meter: &mut Meter) -> Result<()> {
        self.last = None;
        self.look(world, meter)
    }

    pub fn look(&mut self, world: &mut (impl Measuring + Tracking), meter: &mut Meter) -> Result<()> {
        let (now, mut counters) = (world.now(), Vec::<Bytes>::new());
        if self.last.as_ref().is_some_and(|&(then, _)| then == now) {
            return Ok(());
        }
        meter.read(world)?;
        world.link_bytes(&mut counters)?;
        let by_others = counters.iter().zip(meter.carried()).map(|(all, own)| all.as_f64() * self.efficiency - own);
        let by_others: Vec<f64> = by_others.collect();
        if let Some((then, before)) = &self.last {
            let rate = |(after, before): (&f64, &f64)| (after - before).max(0.0) / (now - *then).secs();
            self.others = by_others.iter().zip(before).map(rate).collect();
        }
        self.last = Some((now, by_others));
        Ok(())
    }

    pub fn has_looked(&self) -> bool {
        self.last.is_some()
    }

    /// In payload bytes a second.
    pub fn available(&self, world: &impl Measuring, link: LinkId) -> f64 {
        let capacity = world.true_capacity(link).bytes_per_sec();
        // A cable that others fill is slow, where one with nothing at all would be taken for failed.
        (capacity - self.others[link.index()]).max(capacity * 1e-6)
    }
}
