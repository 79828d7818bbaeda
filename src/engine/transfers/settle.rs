//! The end of a transfer and of its coflow: results are written and slots freed.

use crate::engine::access::{Moving, Sending};
use crate::engine::keys::{CoflowKey, TransferKey};
use crate::engine::{FlowRecord, JobRecord, World};
use crate::fabric::{FlowEnd, Load, TcpFacts};
use crate::model::{Result, Time};
use crate::workload::Payload;

impl World<'_> {
    pub(in crate::engine) fn flow_ended(&mut self, end: &FlowEnd) -> Result<()> {
        let key = self.flows.remove(end.flow.index());
        let transfer = &mut self.transfers[key.slot()];
        if let Load::Sized(left) = transfer.load() {
            transfer.banked += left;
            self.traffic.detach(transfer.coflow, end.flow, &transfer.route, left, &mut self.network);
        }
        self.changes.flow_ended = true;
        self.settle(key, Some(end.at), end.tcp)
    }

    /// Removes a transfer that no flow carries any more. `end` is `None` if it was given up.
    pub(super) fn settle(&mut self, key: TransferKey, end: Option<Time>, tcp: Option<TcpFacts>) -> Result<()> {
        let transfer = self.transfers.remove(key.slot());
        let (spec, group) = (transfer.spec, self.traffic.group(transfer.coflow));
        group.unfinished -= 1;
        let (size, end, datagrams) = match spec.payload {
            Payload::Endless => return self.settle_coflow_if_over(transfer.coflow),
            Payload::Datagrams { rate, .. } => {
                self.tally.background -= 1;
                (rate.bytes_in(self.now - spec.start), transfer.started.then_some(self.now), Some(rate))
            }
            Payload::Sized(size) => {
                self.tally.unfinished -= 1;
                self.tally.finished_bytes += size.as_f64();
                if spec.is_endless {
                    group.count(transfer.banked, &transfer.route, Time::ZERO);
                }
                group.abandoned |= end.is_none();
                group.last_end = group.last_end.max(end.unwrap_or_default());
                group.arrival = Some(group.arrival.map_or(spec.start, |arrival| arrival.min(spec.start)));
                self.ledgers[group.driver].ended.extend(end.map(|_| spec.index));
                (size, end, None)
            }
        };
        self.recorder.flow(&FlowRecord {
            id: transfer.id,
            workload: group.driver,
            coflow: group.label.clone(),
            coflow_serial: group.serial,
            weight: group.weight,
            src: spec.src,
            dst: spec.dst,
            size,
            delivered: transfer.banked,
            start: spec.start,
            end,
            until: end.unwrap_or(if transfer.started { self.now } else { spec.start }),
            ideal: transfer.ideal,
            top_rate: spec.top_rate,
            stop: spec.stop,
            is_endless: spec.is_endless,
            connection: spec.connection,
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
