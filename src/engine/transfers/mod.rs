//! The life of a transfer. It is carried by one flow at a time, and by a new one after each move.

mod carry;
mod settle;

use std::cmp::Reverse;

use super::World;
use super::traffic::CoflowKey;
use super::world::Ledger;
use crate::fabric::Load;
use crate::model::{Bytes, FlowId, HostId, Limit, Result, Route, Time, Treatment, limits, random};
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
    banked: Bytes,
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
    /// The fabric knows it, and has started it if the transfer has started.
    Fabric,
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

    /// Whether the fabric is carrying it.
    pub fn is_on_the_wire(&self) -> bool {
        self.started && self.carrier == Carrier::Fabric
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

/// A transfer is known by its [`FlowId`] from when it is added until it ends or is stopped.
impl World<'_> {
    pub fn open_coflow(&mut self, label: String, weight: f64) -> CoflowKey {
        self.traffic.open(label.into(), weight, self.driver)
    }

    /// Makes a coflow count as a job as well.
    pub fn count_as_job(&mut self, coflow: CoflowKey) {
        self.traffic.group(coflow).is_job = true;
    }

    /// Says that no more transfers will join `coflow`, which ends with its last.
    pub fn close_coflow(&mut self, coflow: CoflowKey) -> Result<()> {
        self.traffic.group(coflow).open = false;
        self.settle_coflow_if_over(coflow)
    }

    /// Adds a transfer, which starts at its own time or now, whichever is later.
    pub fn add_transfer(&mut self, coflow: CoflowKey, spec: workload::Transfer) -> Result<FlowId> {
        let flow = self.admit(coflow, spec)?;
        self.connect(flow)?;
        self.count_into_coflow(flow);
        if spec.start <= self.now {
            self.start(flow)?;
        } else {
            self.set_timer(flow, spec.start);
        }
        Ok(flow)
    }

    /// Starts an endless flow that no scheduler sees and no result lists. It runs until it is stopped.
    pub fn start_probe(&mut self, src: HostId, dst: HostId) -> Result<FlowId> {
        let coflow = self.open_coflow(String::new(), 1.0);
        let spec =
            workload::Transfer { index: 0, src, dst, payload: Payload::Endless, start: self.now, top_rate: None };
        let flow = self.add_transfer(coflow, spec)?;
        self.close_coflow(coflow)?;
        Ok(flow)
    }

    /// Gives up a transfer, and returns all that it delivered. Its driver is not told that it ended.
    pub fn stop_transfer(&mut self, flow: FlowId) -> Result<Bytes> {
        self.disconnect(flow)?;
        let delivered = self.transfers[flow.index()].banked;
        self.settle(flow, None, None)?;
        Ok(delivered)
    }

    /// Sends what is undelivered between other hosts.
    pub fn move_transfer(&mut self, flow: FlowId, src: HostId, dst: HostId) -> Result<()> {
        self.disconnect(flow)?;
        let transfer = &mut self.transfers[flow.index()];
        (transfer.spec.src, transfer.spec.dst) = (src, dst);
        self.reconnect(flow)
    }

    /// Stops a transfer's application from sending, or lets it send again.
    pub fn hold_transfer(&mut self, flow: FlowId, held: bool) -> Result<()> {
        let transfer = &mut self.transfers[flow.index()];
        if std::mem::replace(&mut transfer.held, held) == held || !transfer.started {
            return Ok(());
        }
        if transfer.carrier != Carrier::Fabric {
            self.disconnect(flow)?;
            return self.reconnect(flow);
        }
        self.traffic.any_restricted = true;
        let wanted =
            if transfer.is_sized() { self.traffic.treatment(transfer.coflow, flow) } else { Treatment::UNLIMITED };
        self.network.fabric.steer(&[(flow, transfer.restrict(wanted))])
    }

    /// What each of `flows` has delivered so far, over all its moves.
    pub fn delivered(&mut self, flows: &[FlowId]) -> Result<Vec<Bytes>> {
        let on_the_wire = |flow: &FlowId| self.transfers[flow.index()].is_on_the_wire();
        let carried: Vec<FlowId> = flows.iter().copied().filter(on_the_wire).collect();
        let mut by_fabric = vec![Bytes::ZERO; carried.len()];
        self.network.fabric.delivered(&carried, &mut by_fabric)?;
        let mut by_fabric = by_fabric.into_iter();
        let totals = flows.iter().map(|flow| {
            let transfer = &self.transfers[flow.index()];
            let fresh = if transfer.is_on_the_wire() { by_fabric.next() } else { None };
            transfer.banked + fresh.unwrap_or_else(|| transfer.local_progress(self.now))
        });
        Ok(totals.collect())
    }

    /// The links that a transfer crosses now.
    pub fn route(&self, flow: FlowId) -> &[crate::model::LinkId] {
        &self.transfers[flow.index()].route
    }

    fn admit(&mut self, coflow: CoflowKey, spec: workload::Transfer) -> Result<FlowId> {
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
        let pair = random::mix(spec.src.index() as u64, spec.dst.index() as u64);
        Ok(FlowId::new(self.transfers.insert(Transfer {
            id,
            spec,
            coflow,
            carrier: Carrier::Idle,
            started: false,
            held: false,
            banked: Bytes::ZERO,
            route: Route::new(),
            path_key: if reuses_connections { pair } else { id },
            transport,
            ideal: Time::ZERO,
            due: Time::NEVER,
        })))
    }

    fn count_into_coflow(&mut self, flow: FlowId) {
        let transfer = &mut self.transfers[flow.index()];
        if let Payload::Sized(size) = transfer.spec.payload {
            let least = self.network.least_time(&transfer.route, size, transfer.spec.top_rate);
            transfer.ideal = self.alone.time(&self.network.topology, &transfer.route, size, transfer.transport, least);
            self.traffic.group(transfer.coflow).count(size, &transfer.route, least);
        }
    }

    fn set_timer(&mut self, flow: FlowId, due: Time) {
        let transfer = &mut self.transfers[flow.index()];
        transfer.due = due;
        self.timers.push(Reverse((due, transfer.id, flow)));
    }

    pub(super) fn next_timer(&self) -> Time {
        self.timers.peek().map_or(Time::NEVER, |Reverse((due, ..))| *due)
    }

    pub(super) fn fire_timers(&mut self) -> Result<()> {
        while self.next_timer() <= self.now
            && let Some(Reverse((due, id, flow))) = self.timers.pop()
        {
            match self.transfers.get(flow.index()).filter(|transfer| transfer.id == id && transfer.due == due) {
                Some(transfer) if transfer.started => {
                    self.disconnect(flow)?;
                    self.settle(flow, Some(self.now), None)?;
                }
                Some(_) => self.start(flow)?,
                None => {}
            }
        }
        Ok(())
    }
}

fn post_increment(counter: &mut u64) -> u64 {
    *counter += 1;
    *counter - 1
}
