//! What a run reports as it goes. Rows are handed over one at a time, so that no run has to hold them all.

use crate::fabric::TcpFacts;
use crate::model::{Bytes, HostId, LinkId, Rate, Result, Time};
use crate::topology::Topology;
use crate::workload::Connection;

pub trait Recorder {
    fn flow(&mut self, flow: &FlowRecord) -> Result<()>;
    fn coflow(&mut self, coflow: &CoflowRecord) -> Result<()>;
    fn job(&mut self, job: &JobRecord) -> Result<()>;
    /// A row of a result file that only some runs have. Without cells, it only makes sure that the file is there.
    fn row(&mut self, table: &Table, cells: &[Cell]) -> Result<()>;
    fn section(&mut self, section: Section);
    /// Whether it reads [`CoflowRecord::bottleneck`], which takes longer to find than a short flow takes to simulate.
    fn wants_bottlenecks(&self) -> bool;
}

/// A transfer, however often it moved.
#[derive(Clone, Debug)]
pub struct FlowRecord {
    pub id: u64,
    /// The position of its workload in the scenario.
    pub workload: usize,
    pub coflow: std::sync::Arc<str>,
    /// Tells apart coflows that share a label.
    pub coflow_serial: u64,
    pub weight: f64,
    /// Where it was last.
    pub src: HostId,
    pub dst: HostId,
    /// For datagrams, what was offered.
    pub size: Bytes,
    pub delivered: Bytes,
    pub start: Time,
    /// `None` if it did not finish.
    pub end: Option<Time>,
    /// When it ended or was given up.
    pub until: Time,
    /// Its time alone on its path.
    pub ideal: Time,
    pub top_rate: Option<Rate>,
    pub stop: Option<Time>,
    /// Its size only stands for more than it could deliver.
    pub is_endless: bool,
    pub connection: Connection,
    /// The rate of cross traffic, which counts in no statistic.
    pub datagrams: Option<Rate>,
    pub tcp: Option<TcpFacts>,
}

impl FlowRecord {
    pub fn completion_time(&self) -> Option<Time> {
        self.end.filter(|_| self.datagrams.is_none()).map(|end| end - self.start)
    }

    /// Not a number if it never ran.
    pub fn throughput(&self) -> Rate {
        Rate::from_bytes_per_sec(self.delivered.as_f64() / (self.until - self.start).secs())
    }

    /// Its sender and receiver, unless it was never placed.
    pub fn host_names<'a>(&self, topology: &'a Topology) -> [Option<&'a str>; 2] {
        [self.src, self.dst].map(|host| (host != HostId::NOWHERE).then(|| topology.name(host.node())))
    }

    pub fn slowdown(&self) -> Option<f64> {
        self.completion_time().filter(|_| self.ideal > Time::ZERO).map(|time| time.secs() / self.ideal.secs())
    }
}

#[derive(Clone, Debug)]
pub struct CoflowRecord {
    /// Counts the run's coflows in the order in which they were opened.
    pub serial: u64,
    pub label: std::sync::Arc<str>,
    pub workload: usize,
    pub weight: f64,
    pub arrival: Time,
    pub end: Option<Time>,
    /// Its time alone on the network.
    pub bound: Time,
    pub width: u64,
    pub size: Bytes,
    /// Its largest flow.
    pub length: Bytes,
    /// The coefficient of variation of its flows' sizes.
    pub skew: f64,
    pub bottleneck: Option<LinkId>,
}

impl CoflowRecord {
    pub fn completion_time(&self) -> Option<Time> {
        self.end.map(|end| end - self.arrival)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct JobRecord {
    pub workload: usize,
    pub arrival: Time,
    pub end: Option<Time>,
}

/// A result file, `NAME.csv`. Columns end in their unit.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Empty,
    Count(u64),
    Number(f64),
    Text(&'a str),
}

macro_rules! cell_from {
    ($($source:ty => $make:expr),* $(,)?) => {$(
        impl<'a> From<$source> for Cell<'a> {
            fn from(value: $source) -> Self {
                $make(value)
            }
        }
    )*};
}
cell_from! {
    u64 => Cell::Count,
    u32 => |count: u32| Cell::Count(count.into()),
    usize => |count: usize| Cell::Count(count as u64),
    f64 => Cell::Number,
    &'a str => Cell::Text,
    Time => |time: Time| Cell::Number(time.secs()),
    Bytes => |size: Bytes| Cell::Count(size.count()),
    Rate => |rate: Rate| Cell::Number(rate.bits_per_sec()),
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}

/// A part of the summary that only some runs have.
#[derive(Clone, Debug)]
pub struct Section {
    /// The workload that it belongs under, or `None` for the top level.
    pub workload: Option<usize>,
    pub key: &'static str,
    pub values: serde_json::Value,
    /// The same in a line or a few, for people.
    pub text: String,
}
