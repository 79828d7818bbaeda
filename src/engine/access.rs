//! All that a driver may do to a run. Each driver names the parts that it needs, and can reach no other.

use std::path::Path;
use std::sync::Arc;

use super::keys::{CoflowKey, TransferKey};
use super::record::{Cell, Table};
use super::slots::Slots;
use crate::fabric::Programs;
use crate::model::{Bytes, Error, HostId, LinkId, Rate, Result, Route, Time};
use crate::policy::View;
use crate::topology::Topology;
use crate::workload::{Coflow, Transfer};

/// What every driver knows.
pub trait Clock {
    fn now(&self) -> Time;

    fn topology(&self) -> &Arc<Topology>;
}

/// Starting transfers.
pub trait Sending: Clock {
    /// How long before its start a transfer is best added.
    fn lead_time(&self) -> Time;

    fn open_coflow(&mut self, label: String, weight: f64) -> CoflowKey;

    /// Makes a coflow count as a job as well.
    fn count_as_job(&mut self, coflow: CoflowKey);

    /// Says that no more transfers will join `coflow`, which ends with its last.
    fn close_coflow(&mut self, coflow: CoflowKey) -> Result<()>;

    /// Adds a transfer, which starts at its own time or now, whichever is later.
    fn add_transfer(&mut self, coflow: CoflowKey, spec: Transfer) -> Result<TransferKey>;

    /// Writes the rows of a coflow that the run ended before.
    fn record_unstarted(&mut self, coflow: Coflow, is_job: bool) -> Result<()>;
}

/// Following transfers that are under way.
pub trait Tracking: Clock {
    /// What each has delivered so far, over all its moves.
    fn delivered(&mut self, transfers: &[TransferKey]) -> Result<Vec<Bytes>>;

    /// The links that a transfer crosses now.
    fn route(&self, transfer: TransferKey) -> &[LinkId];
}

/// Interfering with transfers that are under way, and probing.
pub trait Moving: Sending + Tracking {
    /// Starts an endless flow that no scheduler sees and no result lists. It runs until it is stopped. A `path_key`
    /// chooses among equal paths, as the router's key does.
    fn start_probe(&mut self, src: HostId, dst: HostId, path_key: Option<u64>) -> Result<TransferKey>;

    /// Gives up a transfer, and returns all that it delivered. Its driver is not told that it ended.
    fn stop_transfer(&mut self, transfer: TransferKey) -> Result<Bytes>;

    /// Sends what is undelivered between other hosts.
    fn move_transfer(&mut self, transfer: TransferKey, src: HostId, dst: HostId) -> Result<()>;

    /// Stops a transfer's application from sending, or lets it send again.
    fn hold_transfer(&mut self, transfer: TransferKey, held: bool) -> Result<()>;
}

/// Adding to the results.
pub trait Reporting: Clock {
    /// Whether the run was ended early, by Ctrl-C or by a driver.
    fn was_halted(&self) -> bool;

    fn record_job(&mut self, arrival: Time, end: Option<Time>) -> Result<()>;

    fn record_row(&mut self, table: &Table, cells: &[Cell]) -> Result<()>;

    /// Adds `values` to the summary as `workloads.NAME.KEY`, and `text` to what is printed.
    fn report(&mut self, key: &'static str, values: serde_json::Value, text: String);

    /// As [`Reporting::report`], at the top level of the summary.
    fn report_for_run(&mut self, key: &'static str, values: serde_json::Value, text: String);
}

/// What a placer is shown.
pub trait Placing: Clock {
    fn view(&mut self) -> Result<View<'_>>;

    /// What policies see the size of the driver's transfer `index` multiplied by.
    fn misjudgement(&self, index: u64) -> f64;
}

/// Knowing where jobs have ranks, so that they can keep out of each other's way.
pub trait Residing {
    fn jobs_on(&self, host: HostId) -> u32;

    fn move_in(&mut self, hosts: &[HostId]);

    fn move_out(&mut self, hosts: &[HostId]);
}

/// Holding the hosts' slots.
pub trait Hosting: Clock {
    fn slots(&self) -> &Slots;

    fn slots_mut(&mut self) -> &mut Slots;
}

/// A transfer on the wire, as a trace shows it.
pub struct FlowSample {
    pub id: u64,
    pub delivered: Bytes,
    pub window: Option<Bytes>,
}

/// Reading the true state of the whole network, which a policy may see only as an oracle.
pub trait Measuring: Clock {
    /// The payload rate that `link` can carry now.
    fn true_capacity(&self, link: LinkId) -> Rate;

    /// One of the shortest working paths.
    fn path(&mut self, from: HostId, to: HostId) -> Option<Route>;

    /// What each link has carried so far, on the wire.
    fn link_bytes(&mut self, into: &mut Vec<Bytes>) -> Result<()>;

    /// What waits at each link; `false` if this mode has no queues to read.
    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool>;

    /// In the order of their ids.
    fn sample_flows(&mut self) -> Result<Vec<FlowSample>>;

    /// Whether any transfer is under way and allowed to send.
    fn anything_sends(&self) -> bool;

    /// Whether any transfer waits for a time.
    fn anything_is_timed(&self) -> bool;
}

/// Changing the network.
pub trait Shaping: Clock {
    /// Leaves each of these cables a share of its nominal rate, both ways, and moves flows off those that fail.
    fn set_shares(&mut self, shares: &[(LinkId, f64)]) -> Result<()>;
}

/// Ending the run.
pub trait Halting {
    /// Ends it now, whatever is unfinished.
    fn halt(&mut self);

    /// Ends it now as one that has failed, but keeps its results so far. The first error counts.
    fn fail(&mut self, error: Error);
}

/// Running users' programs.
pub trait Launching: Clock {
    fn programs(&mut self) -> Result<&mut dyn Programs>;

    /// The folder for their output.
    fn logs(&self) -> &Path;
}

/// Acting for several workloads that share their state. Each is known by its position in the scenario.
pub trait Pooling {
    /// What is sent and reported for the rest of this turn belongs to `workload`.
    fn act_for(&mut self, workload: usize);

    /// The indices of its transfers that have ended, of which it will then not be told.
    fn take_ended(&mut self, workload: usize) -> Vec<u64>;
}
