//! The state of a run. Drivers reach it only through the traits of `access`; those for transfers are in `transfers`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slab::Slab;

use super::access::{
    Clock, FlowSample, Halting, Hosting, Launching, Measuring, Placing, Pooling, Reporting, Residing, Shaping,
};
use super::alone::Alone;
use super::footprint::Footprint;
use super::keys::TransferKey;
use super::network::Network;
use super::slots::Slots;
use super::traffic::{Shown, Traffic};
use super::transfers::Transfer;
use super::{Acts, Cell, JobRecord, Recorder, Section, Table};
use crate::fabric::Programs;
use crate::model::rows::Rows;
use crate::model::{Bytes, Error, HostId, LinkId, Rate, Result, Route, Time, Treatment};
use crate::policy::View;
use crate::topology::Topology;

/// Each with the id of its transfer, since a later one may have the same key.
pub type Timers = BinaryHeap<Reverse<(Time, u64, TransferKey)>>;

/// A driver of any kind.
pub type AnyDriver = Box<dyn for<'a> Acts<World<'a>>>;

pub struct World<'a> {
    pub(super) now: Time,
    pub(super) network: Network,
    pub(super) alone: Alone,
    pub(super) traffic: Traffic,
    pub(super) transfers: Slab<Transfer>,
    /// By transfer.
    pub(super) routes: Rows<LinkId>,
    pub(super) footprint: Footprint,
    /// When a transfer starts, or ends without the fabric. Ties go to the transfer that was added first.
    pub(super) timers: Timers,
    /// When transfers are given up, likewise.
    pub(super) stops: Timers,
    pub(super) slots: Slots,
    /// By host: how many jobs have ranks there.
    pub(super) residents: Vec<u32>,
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

/// What has happened since the scheduler last ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    /// A coflow arrived or ended, a flow started or moved, or a capacity changed.
    pub major: bool,
    pub flow_ended: bool,
}

/// What the world keeps for each driver.
#[derive(Debug, Default)]
pub struct Ledger {
    /// The id of its first transfer, if it counts its flows beforehand.
    pub first_id: Option<u64>,
    /// The indices of the transfers that have ended since it was last woken.
    pub ended: Vec<u64>,
    /// Without this, `ended` stays empty.
    pub awaits_ends: bool,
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

impl Clock for World<'_> {
    fn now(&self) -> Time {
        self.now
    }

    fn topology(&self) -> &Arc<Topology> {
        &self.network.topology
    }
}

impl Reporting for World<'_> {
    fn was_halted(&self) -> bool {
        self.halted
    }

    fn record_job(&mut self, arrival: Time, end: Option<Time>) -> Result<()> {
        self.tally.has_jobs = true;
        self.recorder.job(&JobRecord { workload: self.driver, arrival, end })
    }

    fn record_row(&mut self, table: &Table, cells: &[Cell]) -> Result<()> {
        self.recorder.row(table, cells)
    }

    fn report(&mut self, key: &'static str, values: serde_json::Value, text: String) {
        self.recorder.section(Section { workload: Some(self.driver), key, values, text });
    }

    fn report_for_run(&mut self, key: &'static str, values: serde_json::Value, text: String) {
        self.recorder.section(Section { workload: None, key, values, text });
    }
}

impl Placing for World<'_> {
    fn view(&mut self) -> Result<View<'_>> {
        self.traffic.refresh(&mut self.network)?;
        Ok(self.traffic.view(&self.network, self.now, Shown::All))
    }

    fn misjudgement(&self, index: u64) -> f64 {
        self.traffic.misjudgement(self.driver, index).into()
    }
}

impl Residing for World<'_> {
    fn jobs_on(&self, host: HostId) -> u32 {
        self.residents[host.index()]
    }

    fn move_in(&mut self, hosts: &[HostId]) {
        hosts.iter().for_each(|host| self.residents[host.index()] += 1);
    }

    fn move_out(&mut self, hosts: &[HostId]) {
        hosts.iter().for_each(|host| self.residents[host.index()] -= 1);
    }
}

impl Hosting for World<'_> {
    fn slots(&self) -> &Slots {
        &self.slots
    }

    fn slots_mut(&mut self) -> &mut Slots {
        &mut self.slots
    }
}

impl Measuring for World<'_> {
    fn true_capacity(&self, link: LinkId) -> Rate {
        Rate::from_bytes_per_sec(self.network.capacities()[link.index()])
    }

    fn path(&mut self, from: HostId, to: HostId) -> Option<Route> {
        self.network.router.route(from, to, 0)
    }

    fn link_bytes(&mut self, into: &mut Vec<Bytes>) -> Result<()> {
        into.resize(self.topology().links().len(), Bytes::ZERO);
        self.network.fabric.link_bytes(into)
    }

    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool> {
        self.network.fabric.queue_bytes(into)
    }

    fn sample_flows(&mut self) -> Result<Vec<FlowSample>> {
        let running = self.transfers.iter().filter(|(_, transfer)| transfer.is_sized() && transfer.is_on_the_wire());
        let mut running: Vec<_> = running.map(|(slot, transfer)| (transfer, TransferKey::new(slot).flow())).collect();
        running.sort_unstable_by_key(|(transfer, _)| transfer.id);
        let (transfers, flows): (Vec<&Transfer>, Vec<_>) = running.into_iter().unzip();
        let [mut windows, mut delivered] = [(); 2].map(|()| vec![Bytes::ZERO; flows.len()]);
        let has_windows = self.network.fabric.windows(&flows, &mut windows)?;
        self.network.fabric.delivered(&flows, &mut delivered)?;
        let samples = transfers.iter().zip(delivered).zip(windows).map(|((transfer, fresh), window)| FlowSample {
            id: transfer.id,
            delivered: transfer.extras().banked + fresh,
            window: has_windows.then_some(window),
        });
        Ok(samples.collect())
    }

    fn anything_sends(&self) -> bool {
        self.tally.unfinished > 0 && !self.traffic.all_paused()
    }

    fn anything_is_timed(&self) -> bool {
        self.next_timer() < Time::NEVER
    }
}

impl Shaping for World<'_> {
    fn set_shares(&mut self, shares: &[(LinkId, f64)]) -> Result<()> {
        let mut paths_changed = false;
        for &(link, share) in shares {
            paths_changed |= self.network.set_share(link, share)?;
            paths_changed |= self.network.set_share(link.reverse(), share)?;
            self.changes.major = true;
        }
        if !shares.is_empty() {
            self.traffic.stir_all();
        }
        if paths_changed { self.find_new_paths() } else { Ok(()) }
    }
}

impl Halting for World<'_> {
    fn halt(&mut self) {
        self.halted = true;
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.halt();
    }
}

impl Launching for World<'_> {
    fn programs(&mut self) -> Result<&mut dyn Programs> {
        self.network.fabric.programs().ok_or_else(|| Error::failed("programs run only in the testbed"))
    }

    fn logs(&self) -> &Path {
        &self.logs
    }
}

impl Pooling for World<'_> {
    fn act_for(&mut self, workload: usize) {
        self.driver = workload;
    }

    fn take_ended(&mut self, workload: usize) -> Vec<u64> {
        std::mem::take(&mut self.ledgers[workload].ended)
    }
}
