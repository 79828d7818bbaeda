//! The state of a run, and what drivers may see and report. What they may do to transfers is in `transfers`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::PathBuf;

use super::alone::Alone;
use super::network::Network;
use super::slots::Slots;
use super::steering::Changes;
use super::traffic::Traffic;
use super::transfers::Transfer;
use super::{Cell, JobRecord, Recorder, Section, Table};
use crate::model::slab::Slab;
use crate::model::{Bytes, Error, FlowId, LinkId, Rate, Result, Time, Treatment};
use crate::policy::View;
use crate::topology::Topology;

pub struct World<'a> {
    pub(super) now: Time,
    pub(super) network: Network,
    pub(super) alone: Alone,
    pub(super) traffic: Traffic,
    pub(super) transfers: Slab<Transfer>,
    /// When a transfer starts, or ends without the fabric. Ties go to the transfer that was added first.
    pub(super) timers: BinaryHeap<Reverse<(Time, u64, FlowId)>>,
    pub(super) slots: Slots,
    pub(super) recorder: &'a mut dyn Recorder,
    pub(super) changes: Changes,
    pub(super) first_treatment: Treatment,
    /// The driver whose turn it is.
    pub(super) driver: usize,
    pub(super) ledgers: Vec<Ledger>,
    /// The id of the next transfer whose workload does not count its flows beforehand.
    pub(super) next_id: u64,
    pub(super) tally: Tally,
    pub(super) halted: bool,
    pub(super) failure: Option<Error>,
    /// The folder for programs' output.
    pub(super) logs: PathBuf,
}

/// What the world keeps for each driver.
#[derive(Debug, Default)]
pub struct Ledger {
    /// The id of its first transfer, if it counts its flows beforehand.
    pub first_id: Option<u64>,
    /// The indices of the transfers that have ended since it was last woken.
    pub ended: Vec<u64>,
    /// The number that the fabric knows its transport by, and whether that reuses connections.
    pub transport: usize,
    pub reuses_connections: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub probes: u64,
    /// Sized transfers that have been added, and those of them that have not ended.
    pub sized: u64,
    pub unfinished: u64,
    /// Cross traffic that has not stopped.
    pub background: u64,
    pub finished_bytes: f64,
    /// Whether a job has ended. One may have no transfers at all.
    pub has_jobs: bool,
}

impl World<'_> {
    pub fn now(&self) -> Time {
        self.now
    }

    pub fn topology(&self) -> &Topology {
        &self.network.topology
    }

    /// How long before its start a transfer is best added.
    pub fn lead_time(&self) -> Time {
        self.network.fabric.lead_time()
    }

    pub fn view(&mut self) -> Result<View<'_>> {
        self.traffic.view(&mut self.network, self.now)
    }

    pub fn slots(&mut self) -> &mut Slots {
        &mut self.slots
    }

    /// The payload rate that `link` can really carry now, which a tenant's policy may see only as an oracle.
    pub fn true_capacity(&self, link: LinkId) -> Rate {
        Rate::from_bytes_per_sec(self.network.capacities()[link.index()])
    }

    /// Leaves each of these cables a share of its nominal rate, both ways, and moves flows off those that fail.
    pub fn set_shares(&mut self, shares: &[(LinkId, f64)]) -> Result<()> {
        let mut paths_changed = false;
        for &(link, share) in shares {
            paths_changed |= self.network.set_share(link, share)?;
            paths_changed |= self.network.set_share(link.reverse(), share)?;
            self.changes.major = true;
        }
        if paths_changed { self.find_new_paths() } else { Ok(()) }
    }

    /// What each link has carried so far, on the wire.
    pub fn link_bytes(&mut self, into: &mut Vec<Bytes>) -> Result<()> {
        into.resize(self.topology().links().len(), Bytes::ZERO);
        self.network.fabric.link_bytes(into)
    }

    /// Ends the run now, whatever is unfinished.
    pub fn halt(&mut self) {
        self.halted = true;
    }

    /// Ends the run now as one that has failed, but keeps its results so far. The first error counts.
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.halt();
    }

    /// Whether the run was ended early, by Ctrl-C or by a driver.
    pub fn was_halted(&self) -> bool {
        self.halted
    }

    pub fn record_job(&mut self, arrival: Time, end: Option<Time>) -> Result<()> {
        self.tally.has_jobs = true;
        self.recorder.job(&JobRecord { workload: self.driver, arrival, end })
    }

    pub fn record_row(&mut self, table: &Table, cells: &[Cell]) -> Result<()> {
        self.recorder.row(table, cells)
    }

    /// Adds `values` to the summary as `workloads.NAME.KEY`, and `text` to what is printed.
    pub fn report(&mut self, key: &'static str, values: serde_json::Value, text: String) {
        self.recorder.section(Section { workload: Some(self.driver), key, values, text });
    }

    /// As [`World::report`], at the top level of the summary.
    pub fn report_for_run(&mut self, key: &'static str, values: serde_json::Value, text: String) {
        self.recorder.section(Section { workload: None, key, values, text });
    }
}
