//! The end of a transfer and of its coflow: results are written and slots freed.

use crate::engine::traffic::CoflowKey;
use crate::engine::{FlowRecord, JobRecord, World};
use crate::fabric::{FlowEnd, Load, TcpFacts};
use crate::model::{FlowId, Result, Time};
use crate::workload::{self, Payload};

impl World<'_> {
    pub(in crate::engine) fn flow_ended(&mut self, end: &FlowEnd) -> Result<()> {
        let transfer = &mut self.transfers[end.flow.index()];
        if let Load::Sized(left) = transfer.load() {
            transfer.banked += left;
            self.traffic.detach(transfer.coflow, end.flow, &transfer.route, left, &mut self.network);
        }
        self.changes.flow_ended = true;
        self.settle(end.flow, Some(end.at), end.tcp)
    }

    /// Removes a transfer that no flow carries any more. `end` is `None` if it was given up.
    pub(super) fn settle(&mut self, flow: FlowId, end: Option<Time>, tcp: Option<TcpFacts>) -> Result<()> {
        let transfer = self.transfers.remove(flow.index());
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
            ideal: transfer.ideal,
            top_rate: spec.top_rate,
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

    /// Writes the rows of a coflow that the run ended before.
    pub fn record_unstarted(&mut self, coflow: workload::Coflow, is_job: bool) -> Result<()> {
        let key = self.open_coflow(coflow.label, coflow.weight);
        self.traffic.group(key).is_job = is_job;
        for spec in coflow.transfers {
            let flow = self.admit(key, spec)?;
            let transfer = &mut self.transfers[flow.index()];
            transfer.route = self.network.router.route(spec.src, spec.dst, transfer.path_key).unwrap_or_default();
            self.count_into_coflow(flow);
            self.settle(flow, None, None)?;
        }
        self.close_coflow(key)
    }

    /// Gives up whatever is still in progress.
    pub(in crate::engine) fn abandon_all(&mut self) -> Result<()> {
        for key in self.traffic.keys() {
            let group = self.traffic.group(key);
            group.abandoned |= group.open;
            self.close_coflow(key)?;
        }
        let flows: Vec<FlowId> = self.transfers.iter().map(|(slot, _)| FlowId::new(slot)).collect();
        flows.into_iter().try_for_each(|flow| self.stop_transfer(flow).map(drop))
    }
}
