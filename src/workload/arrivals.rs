//! Traffic that needs no tasks: coflows in order of arrival.

use std::iter::Peekable;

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
    /// When a sized transfer is given up, unless it has ended.
    pub stop: Option<Time>,
    /// Its size only stands for more than it can ever deliver.
    pub is_endless: bool,
    pub connection: Connection,
}

/// Which of the connections between two hosts carries a transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Connection {
    /// Where connections are reused, each number has its own path.
    pub number: u32,
    /// Which link it leaves by, counted round, if its host has several that lead there.
    pub card: Option<u16>,
}

impl Transfer {
    pub fn new(index: u64, src: HostId, dst: HostId, size: Bytes, start: Time) -> Self {
        let (top_rate, stop, is_endless, connection) = Default::default();
        Self { index, src, dst, payload: Payload::Sized(size), start, top_rate, stop, is_endless, connection }
    }

    /// The size, or zero if it has none.
    pub fn bytes(&self) -> f64 {
        if let Payload::Sized(size) = self.payload { size.as_f64() } else { 0.0 }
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
        Self::new(transfer.index, [transfer])
    }

    pub fn new(label: impl ToString, transfers: impl IntoIterator<Item = Transfer>) -> Self {
        Self { label: label.to_string(), weight: 1.0, transfers: transfers.into_iter().collect() }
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
    /// About how many more there are, which take their ids as they start.
    pub unnumbered_flows: u64,
    pub coflows: u64,
    /// The payload in all, or an estimate of it.
    pub bytes: f64,
    pub last_arrival: Time,
    /// The most flows that arrive at one instant. Zero where flows wait for one another, and so cannot pile up.
    pub at_once: u64,
    /// How many flows arrived together with the coflow that was counted last.
    pub latest_burst: u64,
    /// How many flows start later than their coflow arrives.
    pub latecomers: u64,
    /// How many hosts' links all the bytes must cross, or 0 if any may share them.
    pub hosts: u64,
}

impl Extent {
    /// `flows` transfers of `size` each, in `coflows` coflows that arrive together.
    pub fn uniform(flows: u64, coflows: u64, size: Bytes, last_arrival: Time) -> Self {
        Self { flows, coflows, bytes: flows as f64 * size.as_f64(), last_arrival, at_once: flows, ..Self::default() }
    }

    pub fn all_flows(&self) -> u64 {
        self.flows.saturating_add(self.unnumbered_flows)
    }

    /// The mean number of flows in a coflow.
    pub fn width(&self) -> f64 {
        (self.all_flows() as f64 / self.coflows.max(1) as f64).max(1.0)
    }

    /// Counts a coflow of `flows` transfers and `bytes` in all.
    pub fn add(&mut self, flows: u64, bytes: f64, arrival: Time) {
        self.flows = self.flows.saturating_add(flows);
        self.coflows += 1;
        self.bytes += bytes;
        self.latest_burst = flows.saturating_add(if arrival == self.last_arrival { self.latest_burst } else { 0 });
        self.at_once = self.at_once.max(self.latest_burst);
        self.last_arrival = self.last_arrival.max(arrival);
    }

    pub fn add_coflow(&mut self, coflow: &Coflow) {
        let (transfers, arrival) = (&coflow.transfers, coflow.arrival());
        self.add(transfers.len() as u64, transfers.iter().map(Transfer::bytes).sum(), arrival);
        self.latecomers += transfers.iter().filter(|transfer| transfer.start > arrival).count() as u64;
    }

    /// Of two workloads that run together.
    pub fn beside(self, other: Self) -> Self {
        Self {
            flows: self.flows.saturating_add(other.flows),
            unnumbered_flows: self.unnumbered_flows.saturating_add(other.unnumbered_flows),
            coflows: self.coflows.saturating_add(other.coflows),
            bytes: self.bytes + other.bytes,
            last_arrival: self.last_arrival.max(other.last_arrival),
            at_once: self.at_once.max(other.at_once),
            latecomers: self.latecomers.saturating_add(other.latecomers),
            ..Self::default()
        }
    }
}

/// Yields coflows lazily, each arriving no earlier than the one before.
pub trait Arrivals {
    fn extent(&self) -> Extent;

    /// When the next coflow arrives; `None` if there is no more.
    fn next_arrival(&mut self) -> Option<Time>;

    /// Takes the coflow that `next_arrival` announced.
    fn take(&mut self) -> Option<Coflow>;
}

/// Coflows from an iterator that yields them in order of arrival.
pub fn in_order(extent: Extent, coflows: impl Iterator<Item = Coflow> + 'static) -> Box<dyn Arrivals> {
    Box::new(InOrder { extent, coflows: coflows.map(|coflow| (coflow.arrival(), coflow)).peekable() })
}

struct InOrder<I: Iterator<Item = (Time, Coflow)>> {
    extent: Extent,
    /// Each with its arrival, which is slow to find for a wide coflow and is asked for at every event.
    coflows: Peekable<I>,
}

impl<I: Iterator<Item = (Time, Coflow)>> Arrivals for InOrder<I> {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn next_arrival(&mut self) -> Option<Time> {
        self.coflows.peek().map(|&(arrival, _)| arrival)
    }

    fn take(&mut self) -> Option<Coflow> {
        self.coflows.next().map(|(_, coflow)| coflow)
    }
}
