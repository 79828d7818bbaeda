//! The active side of a workload: whatever starts transfers and reacts when they end.

use super::access::Clock;
use crate::model::{Result, Time};
use crate::workload::Extent;

/// What a driver says of itself.
pub trait Driver {
    /// How much it will send. If it counts its flows, their indices must run from 0 without gaps.
    fn extent(&self) -> Extent {
        Extent::default()
    }

    /// Whether it needs real hosts.
    fn runs_programs(&self) -> bool {
        false
    }

    /// Whether flow and packet mode could run its workload.
    fn can_be_simulated(&self) -> bool {
        !self.runs_programs()
    }

    /// Whether it is what the run is for even if it sends nothing, so that cross traffic ends with it.
    fn is_work(&self) -> bool {
        false
    }

    /// Whether the run may end once the transfers that it has started have. One that only watches always is.
    fn is_done(&self) -> bool;

    /// Whether it asks for a view of the traffic. Runs in which nothing does are spared keeping one.
    fn views_traffic(&self) -> bool {
        false
    }

    /// Whether it is woken when its transfers end.
    fn awaits_ends(&self) -> bool {
        true
    }

    /// What it is waiting for, when the run can never finish.
    fn stuck_on(&self) -> String {
        "it waits for something that can never happen".into()
    }
}

/// What a driver does. Its bounds on `W`, from [`access`](super::access), are all that it can do.
pub trait Acts<W>: Driver {
    /// Acts, and returns when it next wants to; `NEVER` to wait for its transfers.
    ///
    /// It is called at the start, at that time, after each `[[event]]`, and when transfers of its own have ended.
    /// `ended` has their indices; their keys may already belong to others. On a real clock it may be called late.
    fn wake(&mut self, world: &mut W, ended: &[u64]) -> Result<Time>;

    /// Reports its results, and whatever it left unfinished.
    fn finish(&mut self, _world: &mut W) -> Result<()> {
        Ok(())
    }
}

/// Does nothing but keep a run going until this time.
pub struct Linger(pub Option<Time>);

impl Driver for Linger {
    fn is_done(&self) -> bool {
        self.0.is_none()
    }
}

impl<W: Clock> Acts<W> for Linger {
    fn wake(&mut self, world: &mut W, _: &[u64]) -> Result<Time> {
        self.0.take_if(|until| *until <= world.now());
        Ok(self.0.unwrap_or(Time::NEVER))
    }
}
