//! Drives the one probe of `rackem probe`, and ends the run with it.

use std::cell::Cell;
use std::rc::Rc;

use super::access::{Halting, Moving};
use super::flood::{Flood, Reading};
use super::{Acts, Driver};
use crate::model::{HostId, Result, Time};

pub struct Prober {
    ends: (HostId, HostId),
    at: Time,
    window: Time,
    flood: Option<Flood>,
    reading: Rc<Cell<Option<Reading>>>,
}

impl Prober {
    /// The driver, and where its reading will be after the run.
    pub fn new(ends: (HostId, HostId), at: Time, window: Time) -> (Self, Rc<Cell<Option<Reading>>>) {
        let reading = Rc::new(Cell::new(None));
        (Self { ends, at, window, flood: None, reading: reading.clone() }, reading)
    }
}

impl Driver for Prober {
    fn is_done(&self) -> bool {
        self.reading.get().is_some()
    }
}

impl<W: Moving + Halting> Acts<W> for Prober {
    fn wake(&mut self, world: &mut W, _: &[u64]) -> Result<Time> {
        if world.now() < self.at {
            return Ok(self.at);
        }
        let flood = match &mut self.flood {
            Some(flood) => flood,
            unstarted => unstarted.insert(Flood::start(world, self.ends.0, self.ends.1, self.window)?),
        };
        let Some(reading) = flood.poll(world)? else { return Ok(flood.due()) };
        self.reading.set(Some(reading));
        world.halt();
        Ok(Time::NEVER)
    }
}
