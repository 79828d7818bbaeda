//! The end of a transfer and of its coflow: results are written and slots freed.

use crate::engine::access::{Moving, Sending};
use crate::engine::keys::{CoflowKey, TransferKey};
use crate::engine::{FlowRecord, JobRecord, World};
use crate::fabric::{FlowEnd, Load, TcpFacts};
use crate::model::{Result, Time};
use crate::workload::Payload;

impl World<'_> {
    pub(in crate::engine) fn flow_ended(&mut self, end: &FlowEnd) -> Result<()> {
        let key = TransferKey::of(end.flow);
        let transfer = &self.transfers[key.slot()];
        if let Load::Sized(left) = transfer.load() {
            self.traffic.detach(transfer.coflow, end.flow, self.routes.get(key.slot()), left, &mut self.network);
        }
        self.changes.flow_ended = true;
        self.settle(key, Some(end.at), end.tcp)
    }

    /// Removes a transfer that no flow carries any more. `end` is `None` if it was given up.
    pub(super) fn settle(&mut self, key: TransferKey, end: Option<Time>, tcp: Option<TcpFacts>) -> Result<()> {
        let transfer = self.transfers.remove(key.slot());
        let (start, extras, group) = (transfer.start, transfer.extras(), self.traffic.group(transfer.coflow));
        let mut delivered = extras.banked;
        group.unfinished -= 1;
        let (size, end, datagrams) = match transfer.payload() {
            Payload::Endless => return self.settle_coflow_if_over(transfer.coflow),
            Payload::Datagrams { rate, .. } => {
                self.tally.background -= 1;
                (rate.bytes_in(self.now - start), transfer.started.then_some(self.now), Some(rate))
            }
            Payload::Sized(size) => {
                self.tally.unfinished -= 1;
                self.tally.finished_bytes += size.as_f64();
                delivered = if end.is_some() { size } else { delivered };
                if extras.is_endless {
                    group.count(delivered, self.routes.get(key.slot()), Time::ZERO);
                }
                group.abandoned |= end.is_none();
                group.last_end = group.last_end.max(end.unwrap_or_default());
                group.arrival = Some(group.arrival.map_or(start, |arrival| arrival.min(start)));
                let ledger = &mut self.ledgers[group.driver];
                ledger.ended.extend((ledger.awaits_ends && end.is_some()).then_some(transfer.index));
                (size, end, None)
            }
        };
        self.recorder.flow(&FlowRecord {
            id: transfer.id,
            workload: group.driver,
            coflow: group.label.clone(),
            coflow_serial: group.serial,
            weight: group.weight,
            src: transfer.src,
            dst: transfer.dst,
            size,
            delivered,
            start,
            end,
            until: end.unwrap_or(if transfer.started { self.now } else { start }),
            ideal: transfer.ideal,
            top_rate: extras.top_rate,
            stop: extras.stop,
            is_endless: extras.is_endless,
            connection: extras.connection,
            datagrams,
            tcp,
        })?;
        self.settle_coflow_if_over(transfer.coflow)
    }

    pub(super) fn settle_coflow_if_over(&mut self, key: CoflowKey) -> Result<()> {
        if !self.traffic.group(key).is_over() {
            return Ok(());
        }
        let group = self.traffic.remove(key);
        let Some(record) = group.record(&self.network) else { return Ok(()) };
        self.changes.major = true;
        if group.is_job {
            self.recorder.job(&JobRecord { workload: record.workload, arrival: record.arrival, end: record.end })?;
        }
        self.recorder.coflow(&record)
    }

    /// Gives up whatever is still in progress.
    pub(in crate::engine) fn abandon_all(&mut self) -> Result<()> {
        for key in self.traffic.keys() {
            let group = self.traffic.group(key);
            group.abandoned |= group.open;
            self.close_coflow(key)?;
        }
        let keys: Vec<TransferKey> = self.transfers.iter().map(|(slot, _)| TransferKey::new(slot)).collect();
        keys.into_iter().try_for_each(|key| self.stop_transfer(key).map(drop))
    }
}
