//! Drives the probes of `rackem probe`, which all start together, and ends the run with them.

use std::cell::RefCell;
use std::rc::Rc;

use super::access::{Halting, Moving};
use super::flood::{Flood, ProbePath, Reading};
use super::{Acts, Driver};
use crate::model::{Result, Time};

/// One for each path, once its probe has ended.
type Readings = Rc<RefCell<Vec<Option<Reading>>>>;

pub struct Prober {
    unstarted: Vec<ProbePath>,
    at: Time,
    window: Time,
    floods: Vec<Flood>,
    readings: Readings,
}

impl Prober {
    /// The driver, and where its readings will be after the run.
    pub fn new(paths: Vec<ProbePath>, at: Time, window: Time) -> (Self, Readings) {
        let readings = Rc::new(RefCell::new(vec![None; paths.len()]));
        (Self { unstarted: paths, at, window, floods: Vec::new(), readings: readings.clone() }, readings)
    }
}

impl Driver for Prober {
    fn is_done(&self) -> bool {
        self.readings.borrow().iter().all(Option::is_some)
    }
}

impl<W: Moving + Halting> Acts<W> for Prober {
    fn wake(&mut self, world: &mut W, _: &[u64]) -> Result<Time> {
        if world.now() < self.at {
            return Ok(self.at);
        }
        for path in self.unstarted.drain(..) {
            self.floods.push(Flood::start(world, path, self.window)?);
        }
        let (mut readings, mut due) = (self.readings.borrow_mut(), Time::NEVER);
        for (flood, reading) in self.floods.iter_mut().zip(&mut *readings).filter(|(_, reading)| reading.is_none()) {
            *reading = flood.poll(world)?;
            due = due.min(reading.map_or(flood.due(), |_| Time::NEVER));
        }
        if due == Time::NEVER {
            world.halt();
        }
        Ok(due)
    }
}
