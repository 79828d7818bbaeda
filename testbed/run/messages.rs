//! What a run's worker and its parent say to each other.

use std::os::fd::RawFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::testbed::plan::Tcp;
use crate::testbed::port::Counters;
use crate::testbed::wire::Punctuality;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Load {
    /// This much payload over TCP. `u64::MAX` is without end.
    Stream(u64),
    /// UDP at this payload rate.
    Datagrams(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Unlimited,
    /// A payload rate. Zero is a pause.
    Cap(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Treatment {
    /// From 0, which is served first, to 7.
    pub class: u8,
    pub limit: Limit,
}

/// A request that has no answer. A route is a list of links.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Prepare {
        flow: usize,
        route: Vec<usize>,
        load: Load,
        /// In place of the plan's. What belongs to a namespace or an interface stays as the plan has it.
        tcp: Option<Tcp>,
        /// Whether its connection and its path stay once it has ended, until it is stopped.
        lasts: bool,
    },
    /// Readies more payload on the lasting connection of a flow that has ended.
    Resume {
        flow: usize,
        size: u64,
    },
    /// A flow's first treatment starts it.
    Treat {
        flow: usize,
        treatment: Treatment,
    },
    Reroute {
        flow: usize,
        route: Vec<usize>,
    },
    /// Leaves a link a share of its rate. Zero is a failure.
    SetShare {
        link: usize,
        share: f64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    Settle(Duration),
    Stop(usize),
    Halt,
    Delivered(Vec<usize>),
    Windows(Vec<usize>),
    Counters,
    AdmitPrograms,
    Finish,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Order(Order),
    Question(Question),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Settled(bool),
    Sizes(Vec<u64>),
    Counters(Vec<(usize, Counters)>),
    Namespaces(Vec<RawFd>),
    Findings(Findings),
    /// Comes unasked.
    Ended(Ended),
}

/// A flow whose receiver has its last byte.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ended {
    pub flow: usize,
    /// When its sender began, and when it ended, by [`now`](super::now).
    pub began: Duration,
    pub at: Duration,
    pub round_trip: Duration,
    pub retransmits: u32,
}

/// What the worker saw of the links, and of how well the machine kept up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub links: Vec<LinkFindings>,
    /// How long any flow was running.
    pub active: Duration,
    /// How much of that the thread that drives the sockets was behind its timers.
    pub late: Duration,
    /// How much of that no CPU was idle.
    pub saturated: Duration,
    /// How much of that the same thread could have done no more.
    pub overworked: Duration,
    /// How many flows were started, and how long in all they then waited for connections that should have been ready.
    pub started: u64,
    pub unready: Duration,
    /// Of the wire, or of the relay.
    pub punctuality: Punctuality,
    /// Packets missing from the capture files.
    pub capture_missed: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LinkFindings {
    pub counters: Counters,
    /// How long the link was seen to have a standing queue, what it then sent, and what its rate allowed.
    pub backlogged: Duration,
    pub backlogged_sent: f64,
    pub backlogged_allowed: f64,
}
