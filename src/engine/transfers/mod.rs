//! The life of a transfer. It is carried by one flow at a time, and by a new one after each move.

mod carry;
mod settle;
mod transfer;

use std::cmp::Reverse;

use transfer::Carrier;
pub use transfer::Transfer;

use super::World;
use super::access::{Moving, Sending, Tracking};
use super::keys::{CoflowKey, TransferKey};
use super::world::Timers;
use crate::model::{Bytes, FlowId, HostId, LinkId, Result, Time, Treatment, limits, random, rows};
use crate::workload::{self, Payload};

/// Probes take their ids from here up, so that the transfers in the results are numbered without gaps.
const FIRST_PROBE_ID: u64 = 1 << 62;
const FLOWS_BETWEEN_CHECKS: usize = 1024;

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
            self.set_timer(key);
        }
        Ok(key)
    }

    fn record_unstarted(&mut self, coflow: workload::Coflow, is_job: bool) -> Result<()> {
        let group = self.open_coflow(coflow.label, coflow.weight);
        self.traffic.group(group).is_job = is_job;
        for spec in coflow.transfers {
            let key = self.admit(group, spec)?;
            let route = self.transfers[key.slot()].find_route(&mut self.network).unwrap_or_default();
            self.set_route(key, &route);
            self.count_into_coflow(key);
            self.settle(key, None, None)?;
        }
        self.close_coflow(group)
    }
}

impl Tracking for World<'_> {
    fn delivered(&mut self, keys: &[TransferKey]) -> Result<Vec<Bytes>> {
        let on_the_wire = keys.iter().filter(|key| self.transfers[key.slot()].is_on_the_wire());
        let flows: Vec<FlowId> = on_the_wire.map(|key| key.flow()).collect();
        let mut by_fabric = vec![Bytes::ZERO; flows.len()];
        self.network.fabric.delivered(&flows, &mut by_fabric)?;
        let mut by_fabric = by_fabric.into_iter();
        let totals = keys.iter().map(|key| &self.transfers[key.slot()]).map(|transfer| {
            let fresh = transfer.is_on_the_wire().then(|| by_fabric.next()).flatten();
            transfer.extras().banked + fresh.unwrap_or_else(|| transfer.local_progress(self.now))
        });
        Ok(totals.collect())
    }

    fn route(&self, key: TransferKey) -> &[LinkId] {
        self.routes.get(key.slot())
    }
}

impl Moving for World<'_> {
    fn start_probe(&mut self, src: HostId, dst: HostId, path_key: Option<u64>) -> Result<TransferKey> {
        let coflow = self.open_coflow(String::new(), 1.0);
        let plain = workload::Transfer::new(0, src, dst, Bytes::ZERO, self.now);
        let key = self.admit(coflow, workload::Transfer { payload: Payload::Endless, ..plain })?;
        let extras = self.transfers[key.slot()].extras_mut();
        extras.path_key = path_key.or(extras.path_key);
        self.connect(key)?;
        self.start(key)?;
        self.close_coflow(coflow)?;
        Ok(key)
    }

    fn stop_transfer(&mut self, key: TransferKey) -> Result<Bytes> {
        self.disconnect(key)?;
        let delivered = self.transfers[key.slot()].extras().banked;
        self.settle(key, None, None)?;
        Ok(delivered)
    }

    fn move_transfer(&mut self, key: TransferKey, src: HostId, dst: HostId) -> Result<()> {
        self.disconnect(key)?;
        let transfer = &mut self.transfers[key.slot()];
        (transfer.src, transfer.dst) = (src, dst);
        self.reconnect(key)
    }

    fn hold_transfer(&mut self, key: TransferKey, held: bool) -> Result<()> {
        let transfer = &mut self.transfers[key.slot()];
        if std::mem::replace(&mut transfer.held, held) == held || !transfer.started {
            return Ok(());
        }
        if transfer.carrier != Carrier::Fabric {
            self.disconnect(key)?;
            return self.reconnect(key);
        }
        let flow = key.flow();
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
        // A connection keeps its path, so flows that may share one all go the same way, in every mode.
        let connection =
            random::mix(spec.src.index() as u64, spec.dst.index() as u64) ^ u64::from(spec.connection.number);
        let path_key = self.ledgers[self.driver].reuses_connections.then_some(connection);
        self.require_room()?;
        let key = TransferKey::new(rows::insert(&mut self.transfers, Transfer::new(id, spec, coflow, path_key)));
        self.set_route(key, &[]);
        Ok(key)
    }

    /// Fails in good time, where the allocator would abort.
    #[inline]
    fn require_room(&self) -> Result<()> {
        let count = self.transfers.len();
        if count.is_multiple_of(FLOWS_BETWEEN_CHECKS) {
            self.footprint.require_room(count as u64, self.traffic.group_count() as u64)?;
        }
        Ok(())
    }

    #[inline]
    fn set_route(&mut self, key: TransferKey, route: &[LinkId]) {
        self.routes.renew(key.slot(), route.len()).copy_from_slice(route);
    }

    /// The number that the fabric knows its transport by.
    #[inline]
    fn transport_of(&mut self, key: TransferKey) -> usize {
        self.ledgers[self.traffic.group(self.transfers[key.slot()].coflow).driver].transport
    }

    fn count_into_coflow(&mut self, key: TransferKey) {
        let transport = self.transport_of(key);
        let (transfer, route) = (&mut self.transfers[key.slot()], self.routes.get(key.slot()));
        if let Payload::Sized(size) = transfer.payload() {
            let least = self.network.least_time(route, size, transfer.extras().top_rate);
            transfer.ideal = self.alone.time(&self.network, route, size, transport, least);
            if !transfer.extras().is_endless {
                self.traffic.group(transfer.coflow).count(size, route, least);
            }
        }
    }

    /// Ends a transfer that has started at `time`, whatever the fabric does.
    fn end_at(&mut self, key: TransferKey, time: Time) {
        self.transfers[key.slot()].extras_mut().ends_at = time;
        self.set_timer(key);
    }

    fn set_timer(&mut self, key: TransferKey) {
        let transfer = &self.transfers[key.slot()];
        self.timers.push(Reverse((transfer.due(), transfer.id, key)));
    }

    pub(super) fn next_timer(&self) -> Time {
        first(&self.timers).min(first(&self.stops))
    }

    pub(super) fn fire_timers(&mut self) -> Result<()> {
        while first(&self.timers) <= self.now
            && let Some(Reverse((due, id, key))) = self.timers.pop()
        {
            match self.transfers.get(key.slot()).filter(|transfer| transfer.id == id && transfer.due() == due) {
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
