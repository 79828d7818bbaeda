//! Drives a workload that is a stream of coflows: places each, and submits it.

use super::access::{Placing, Reporting, Sending};
use super::{Acts, Driver, Opening, placing};
use crate::model::{Result, Time};
use crate::policy::Placer;
use crate::workload::{Arrivals, Extent, Source};

const MOST_SPARE: usize = 1 << 16;

pub fn open(source: &impl Source, opening: &mut Opening) -> Result<Stream> {
    stream(source.open(&mut opening.context("arrivals"))?, opening)
}

pub fn stream(arrivals: Box<dyn Arrivals>, opening: &Opening) -> Result<Stream> {
    let placer = Some(opening.placer::<dyn Placer>()?).filter(|placer| !placer.is_passive());
    Ok(Stream::new(arrivals, placer))
}

pub struct Stream {
    arrivals: Box<dyn Arrivals>,
    /// `None` keeps the workload's hosts.
    placer: Option<Box<dyn Placer>>,
    exhausted: bool,
}

impl Stream {
    pub fn new(arrivals: Box<dyn Arrivals>, placer: Option<Box<dyn Placer>>) -> Self {
        Self { arrivals, placer, exhausted: false }
    }

    fn submit_next(&mut self, world: &mut (impl Sending + Placing)) -> Result<()> {
        let Some(mut coflow) = self.arrivals.take() else { return Ok(()) };
        if let Some(placer) = &mut self.placer {
            placing::place(placer.as_mut(), &mut coflow, world)?;
        }
        let key = world.open_coflow(coflow.label, coflow.weight);
        world.count_as_job(key);
        // A very wide list gives its memory back as the engine takes more.
        let mut transfers = coflow.transfers;
        transfers.reverse();
        while let Some(transfer) = transfers.pop() {
            world.add_transfer(key, transfer)?;
            if transfers.capacity() - transfers.len() > MOST_SPARE {
                transfers.shrink_to_fit();
            }
        }
        world.close_coflow(key)
    }
}

impl Driver for Stream {
    fn extent(&self) -> Extent {
        self.arrivals.extent()
    }

    fn is_done(&self) -> bool {
        self.exhausted
    }

    fn views_traffic(&self) -> bool {
        self.placer.is_some()
    }

    fn awaits_ends(&self) -> bool {
        false
    }
}

impl<W: Sending + Placing + Reporting> Acts<W> for Stream {
    fn wake(&mut self, world: &mut W, _: &[u64]) -> Result<Time> {
        // Connections can be opened early only where the hosts are known early.
        let lead = if self.placer.is_none() { world.lead_time() } else { Time::ZERO };
        loop {
            let next = self.arrivals.next_arrival();
            self.exhausted = next.is_none();
            match next {
                Some(arrival) if arrival <= world.now() + lead => self.submit_next(world)?,
                Some(arrival) => return Ok(arrival - lead),
                None => return Ok(Time::NEVER),
            }
        }
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        // A list that `duration` cut short still gets a row for each flow; an open-ended generator has no such list.
        if self.arrivals.extent().flows > 0 && !world.was_halted() {
            while let Some(coflow) = self.arrivals.next_arrival().and_then(|_| self.arrivals.take()) {
                world.record_unstarted(coflow, true)?;
            }
        }
        Ok(())
    }
}
