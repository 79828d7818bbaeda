//! The life of a transfer. It is carried by one flow at a time, and by a new one after each move.

mod carry;
mod settle;

use std::cmp::Reverse;

use super::World;
use super::access::{Moving, Sending, Tracking};
use super::keys::{CoflowKey, TransferKey};
use super::network::{Network, Way};
use super::world::{Ledger, Timers};
use crate::fabric::Load;
use crate::model::{Bytes, FlowId, HostId, Limit, LinkId, Result, Route, Time, Treatment, limits, random};
use crate::workload::{self, Payload};

/// Probes take their ids from here up, so that the transfers in the results are numbered without gaps.
const FIRST_PROBE_ID: u64 = 1 << 62;

#[derive(Debug)]
pub struct Transfer {
    pub id: u64,
    /// As the workload gave it, but with its present hosts, and its true start once it has started.
    pub spec: workload::Transfer,
    coflow: CoflowKey,
    pub carrier: Carrier,
    started: bool,
    /// The application has stopped sending for now.
    held: bool,
    /// What earlier flows delivered.
    pub banked: Bytes,
    pub route: Route,
    /// What chooses among equal paths.
    path_key: u64,
    /// The number that the fabric knows its transport by.
    transport: usize,
    ideal: Time,
    /// When its timer fires; any other entry in the queue of timers is out of date.
    due: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// It needs no link, and is waiting for its start or held.
    Idle,
    /// It needs no link, and has been moving at its top rate since then.
    Local(Time),
    /// No working path joins its hosts.
    Cut,
    /// The fabric has this flow, and has started it if the transfer has started.
    Fabric(FlowId),
}

impl Transfer {
    /// What the application allows of the scheduler's `treatment`.
    pub fn restrict(&self, mut treatment: Treatment) -> Treatment {
        treatment.limit = match (treatment.limit, self.spec.top_rate) {
            _ if self.held => Limit::Paused,
            (Limit::Unlimited, Some(top)) => Limit::Cap(top),
            (Limit::Cap(cap), Some(top)) if top < cap => Limit::Cap(top),
            (limit, _) => limit,
        };
        treatment
    }

    pub fn is_sized(&self) -> bool {
        matches!(self.spec.payload, Payload::Sized(_))
    }

    /// Whether the run waits for its last byte.
    pub fn must_finish(&self) -> bool {
        self.is_sized() && self.spec.stop.is_none()
    }

    /// The flow in which the fabric is carrying it.
    pub fn on_the_wire(&self) -> Option<FlowId> {
        if let (true, Carrier::Fabric(flow)) = (self.started, self.carrier) { Some(flow) } else { None }
    }

    fn find_route(&self, network: &mut Network) -> Option<Route> {
        let workload::Transfer { src, dst, connection, .. } = self.spec;
        // Any key but its own id is that of a connection.
        network.route(Way { src, dst, key: self.path_key, card: connection.card }, self.path_key != self.id)
    }

    /// What a new flow must carry.
    fn load(&self) -> Load {
        match self.spec.payload {
            Payload::Sized(size) => Load::Sized(size - self.banked),
            Payload::Endless => Load::Endless,
            Payload::Datagrams { rate, .. } => Load::Datagrams(rate),
        }
    }
}

impl Sending for World<'_> {
    fn lead_time(&self) -> Time {
        self.network.fabric.lead_time()
    }

    fn open_coflow(&mut self, label: String, weight: f64) -> CoflowKey {
        self.traffic.open(label.into(), weight, self.driver)
    }

    fn count_as_job(&mut self, coflow: CoflowKey) {
        self.traffic.group(coflow).is_job = true;
    }

    fn close_coflow(&mut self, coflow: CoflowKey) -> Result<()> {
        self.traffic.group(coflow).open = false;
        self.settle_coflow_if_over(coflow)
    }

    fn add_transfer(&mut self, coflow: CoflowKey, spec: workload::Transfer) -> Result<TransferKey> {
        let key = self.admit(coflow, spec)?;
        self.connect(key)?;
        self.count_into_coflow(key);
        if spec.start <= self.now {
            self.start(key)?;
        } else {
            self.set_timer(key, spec.start);
        }
        Ok(key)
    }

    fn record_unstarted(&mut self, coflow: workload::Coflow, is_job: bool) -> Result<()> {
        let group = self.open_coflow(coflow.label, coflow.weight);
        self.traffic.group(group).is_job = is_job;
        for spec in coflow.transfers {
            let key = self.admit(group, spec)?;
            let transfer = &mut self.transfers[key.slot()];
            transfer.route = transfer.find_route(&mut self.network).unwrap_or_default();
            self.count_into_coflow(key);
            self.settle(key, None, None)?;
        }
        self.close_coflow(group)
    }
}

impl Tracking for World<'_> {
    fn delivered(&mut self, keys: &[TransferKey]) -> Result<Vec<Bytes>> {
        let transfers = || keys.iter().map(|key| &self.transfers[key.slot()]);
        let flows: Vec<FlowId> = transfers().filter_map(Transfer::on_the_wire).collect();
        let mut by_fabric = vec![Bytes::ZERO; flows.len()];
        self.network.fabric.delivered(&flows, &mut by_fabric)?;
        let mut by_fabric = by_fabric.into_iter();
        let totals = transfers().map(|transfer| {
            let fresh = transfer.on_the_wire().and_then(|_| by_fabric.next());
            transfer.banked + fresh.unwrap_or_else(|| transfer.local_progress(self.now))
        });
        Ok(totals.collect())
    }

    fn route(&self, key: TransferKey) -> &[LinkId] {
        &self.transfers[key.slot()].route
    }
}

impl Moving for World<'_> {
    fn start_probe(&mut self, src: HostId, dst: HostId, path_key: Option<u64>) -> Result<TransferKey> {
        let coflow = self.open_coflow(String::new(), 1.0);
        let plain = workload::Transfer::new(0, src, dst, Bytes::ZERO, self.now);
        let key = self.admit(coflow, workload::Transfer { payload: Payload::Endless, ..plain })?;
        let transfer = &mut self.transfers[key.slot()];
        transfer.path_key = path_key.unwrap_or(transfer.path_key);
        self.connect(key)?;
        self.start(key)?;
        self.close_coflow(coflow)?;
        Ok(key)
    }

    fn stop_transfer(&mut self, key: TransferKey) -> Result<Bytes> {
        self.disconnect(key)?;
        let delivered = self.transfers[key.slot()].banked;
        self.settle(key, None, None)?;
        Ok(delivered)
    }

    fn move_transfer(&mut self, key: TransferKey, src: HostId, dst: HostId) -> Result<()> {
        self.disconnect(key)?;
        let transfer = &mut self.transfers[key.slot()];
        (transfer.spec.src, transfer.spec.dst) = (src, dst);
        self.reconnect(key)
    }

    fn hold_transfer(&mut self, key: TransferKey, held: bool) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        if std::mem::replace(&mut transfer.held, held) == held || !transfer.started {
            return Ok(());
        }
        let Carrier::Fabric(flow) = transfer.carrier else {
            self.disconnect(key)?;
            return self.reconnect(key);
        };
        self.traffic.any_restricted = true;
        let wanted =
            if transfer.is_sized() { self.traffic.treatment(transfer.coflow, flow) } else { Treatment::UNLIMITED };
        self.network.fabric.steer(&[(flow, transfer.restrict(wanted))])
    }
}

impl World<'_> {
    fn admit(&mut self, coflow: CoflowKey, spec: workload::Transfer) -> Result<TransferKey> {
        let id = match (spec.payload, self.ledgers[self.driver].first_id) {
            (Payload::Endless, _) => FIRST_PROBE_ID + post_increment(&mut self.tally.probes),
            (_, Some(first)) => first + spec.index,
            (_, None) => post_increment(&mut self.next_id),
        };
        limits::check(self.next_id as f64, limits::MAX_FLOWS, "flows")?;
        match spec.payload {
            Payload::Sized(_) => {
                self.tally.sized += 1;
                self.tally.unfinished += 1;
            }
            Payload::Datagrams { .. } => self.tally.background += 1,
            Payload::Endless => {}
        }
        self.traffic.group(coflow).unfinished += 1;
        let Ledger { transport, reuses_connections, .. } = self.ledgers[self.driver];
        // A connection keeps its path, so flows that may share one all go the same way, in every mode.
        let connection =
            random::mix(spec.src.index() as u64, spec.dst.index() as u64) ^ u64::from(spec.connection.number);
        Ok(TransferKey::new(self.transfers.insert(Transfer {
            id,
            spec,
            coflow,
            carrier: Carrier::Idle,
            started: false,
            held: false,
            banked: Bytes::ZERO,
            route: Route::new(),
            path_key: if reuses_connections { connection } else { id },
            transport,
            ideal: Time::ZERO,
            due: Time::NEVER,
        })))
    }

    fn count_into_coflow(&mut self, key: TransferKey) {
        let transfer = &mut self.transfers[key.slot()];
        if let Payload::Sized(size) = transfer.spec.payload {
            let least = self.network.least_time(&transfer.route, size, transfer.spec.top_rate);
            transfer.ideal = self.alone.time(&self.network, &transfer.route, size, transfer.transport, least);
            if !transfer.spec.is_endless {
                self.traffic.group(transfer.coflow).count(size, &transfer.route, least);
            }
        }
    }

    fn set_timer(&mut self, key: TransferKey, due: Time) {
        let transfer = &mut self.transfers[key.slot()];
        transfer.due = due;
        self.timers.push(Reverse((due, transfer.id, key)));
    }

    pub(super) fn next_timer(&self) -> Time {
        first(&self.timers).min(first(&self.stops))
    }

    pub(super) fn fire_timers(&mut self) -> Result<()> {
        while first(&self.timers) <= self.now
            && let Some(Reverse((due, id, key))) = self.timers.pop()
        {
            match self.transfers.get(key.slot()).filter(|transfer| transfer.id == id && transfer.due == due) {
                Some(transfer) if transfer.started => {
                    self.disconnect(key)?;
                    self.settle(key, Some(self.now), None)?;
                }
                Some(_) => self.start(key)?,
                None => {}
            }
        }
        while first(&self.stops) <= self.now
            && let Some(Reverse((_, id, key))) = self.stops.pop()
        {
            if self.transfers.get(key.slot()).is_some_and(|transfer| transfer.id == id) {
                self.stop_transfer(key)?;
            }
        }
        Ok(())
    }
}

fn first(timers: &Timers) -> Time {
    timers.peek().map_or(Time::NEVER, |Reverse((due, ..))| *due)
}

fn post_increment(counter: &mut u64) -> u64 {
    *counter += 1;
    *counter - 1
}
