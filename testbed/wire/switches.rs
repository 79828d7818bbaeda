//! What the wire needs of a model of switches. The model sees packets without their contents, and reads no clock.

use std::time::Duration;

use crate::testbed::plan::{Link, Plan};
use crate::testbed::port::Counters;

/// Makes the switches of a plan, or says why it cannot.
pub type MakeSwitches = fn(&Plan) -> Result<Box<dyn Switches>, String>;

/// What decides a packet's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PathKey {
    /// The route that a flow is pinned to, or the same cables back.
    Pinned { flow: usize, is_back: bool },
    /// Any shortest working path between two hosts, the same one for the same `connection`.
    Free { from: usize, to: usize, connection: u64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    /// The caller's name for it.
    pub tag: u32,
    pub path: PathKey,
    /// The length of its frame.
    pub size: usize,
    pub class: u8,
    /// Whether its sender understands ECN marks.
    pub is_markable: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    /// It has reached the far end of a link that is captured, or of its last.
    Crossed {
        tag: u32,
        link: usize,
        at: Duration,
        is_marked: bool,
        is_last: bool,
    },
    Lost {
        tag: u32,
    },
}

/// Times are real ones, and count from any moment. Every packet that is sent crosses its last link or is lost.
pub trait Switches: Send {
    /// Sets the route of a flow's packets from now on; `None` when the flow is over.
    fn pin(&mut self, flow: usize, route: Option<&[usize]>);

    /// Gives a packet to its host's port, at the time that has been reached. `false` if it has no path.
    fn send(&mut self, packet: Packet) -> bool;

    /// Does all that is due by `time`, unless that has been reached already.
    fn run_until(&mut self, time: Duration, outcomes: &mut Vec<Outcome>);

    /// No later than when something is next due.
    fn next_event(&mut self) -> Option<Duration>;

    fn change(&mut self, link: usize, settings: &Link, down: bool);

    fn counters(&mut self, link: usize) -> Counters;
}
