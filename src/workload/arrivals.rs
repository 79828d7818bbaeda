//! Traffic that needs no tasks: coflows in order of arrival.

use crate::model::{Bytes, HostId, Rate, Time};

/// What a transfer carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload {
    /// This many bytes over TCP.
    Sized(Bytes),
    /// TCP with no end, until it is stopped.
    Endless,
    /// Datagrams with this payload rate, whatever the network does, until `stop` or the end of all other traffic.
    /// No scheduler or placer sees them.
    Datagrams { rate: Rate, stop: Option<Time> },
}

/// Bytes to move from one host to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// The position in the workload's input, from 0 and without gaps.
    pub index: u64,
    pub src: HostId,
    pub dst: HostId,
    pub payload: Payload,
    pub start: Time,
    /// The most that the application can send.
    pub top_rate: Option<Rate>,
}

impl Transfer {
    pub fn new(index: u64, src: HostId, dst: HostId, size: Bytes, start: Time) -> Self {
        Self { index, src, dst, payload: Payload::Sized(size), start, top_rate: None }
    }
}

/// Transfers that count as done only when all are. It arrives with its earliest transfer.
#[derive(Clone, Debug, PartialEq)]
pub struct Coflow {
    /// The id in the results.
    pub label: String,
    pub weight: f64,
    /// At least one.
    pub transfers: Vec<Transfer>,
}

impl Coflow {
    /// A transfer that belongs to no coflow is one by itself.
    pub fn single(transfer: Transfer) -> Self {
        Self { label: transfer.index.to_string(), weight: 1.0, transfers: vec![transfer] }
    }

    pub fn arrival(&self) -> Time {
        self.transfers.iter().map(|transfer| transfer.start).min().unwrap_or_default()
    }
}

/// How large a workload is, before it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    /// Exactly how many transfers there are, or 0 if only the run can tell.
    pub flows: u64,
    pub coflows: u64,
    /// The payload in all, or an estimate of it.
    pub bytes: f64,
    pub last_arrival: Time,
}

/// Yields coflows lazily, each arriving no earlier than the one before.
pub trait Arrivals {
    fn extent(&self) -> Extent;

    /// When the next coflow arrives; `None` if there is no more, or if all the rest wait for other transfers.
    fn next_arrival(&mut self) -> Option<Time>;

    /// Takes the coflow that `next_arrival` announced.
    fn take(&mut self) -> Option<Coflow>;

    /// Lets transfers that waited for transfer `index` arrive, at `now` or later.
    fn transfer_ended(&mut self, _index: u64, _now: Time) {}

    /// Whether transfers wait for others. Such a workload counts as one job, and is never read ahead.
    fn has_dependencies(&self) -> bool {
        false
    }
}
