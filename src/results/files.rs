//! The CSV files of a run, written row by row.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::folder::Folder;
use super::in_order::InOrder;
use super::sheet::Sheet;
use crate::engine::{Cell, CoflowRecord, Experiment, FlowRecord, Outcome, Table};
use crate::model::Result;

const FLOWS: &[&str] = &[
    "id",
    "workload",
    "coflow",
    "src",
    "dst",
    "bytes",
    "delivered_bytes",
    "start_s",
    "end_s",
    "fct_s",
    "slowdown",
    "throughput_bps",
    "rtt_s",
    "retransmits",
];
const COFLOWS: &[&str] = &[
    "id",
    "workload",
    "arrival_s",
    "end_s",
    "cct_s",
    "bound_s",
    "width",
    "bytes",
    "length_bytes",
    "skew",
    "bottleneck",
    "weight",
];
const LINKS: &[&str] = &[
    "from",
    "to",
    "rate_bps",
    "bytes",
    "utilization",
    "drops",
    "marks",
    "mean_queue_bytes",
    "max_queue_bytes",
    "paused_s",
    "cable",
];

pub struct Files<'a> {
    experiment: &'a Experiment,
    folder: &'a Folder,
    flows: Sheet,
    coflows: Sheet,
    waiting_flows: InOrder<FlowRecord>,
    waiting_coflows: InOrder<CoflowRecord>,
    others: BTreeMap<&'static str, Sheet>,
}

impl<'a> Files<'a> {
    pub fn create(experiment: &'a Experiment, folder: &'a Folder) -> Result<Self> {
        Ok(Self {
            experiment,
            folder,
            flows: Sheet::create(&folder.place("flows.csv"), FLOWS)?,
            coflows: Sheet::create(&folder.place("coflows.csv"), COFLOWS)?,
            waiting_flows: InOrder::default(),
            waiting_coflows: InOrder::default(),
            others: BTreeMap::new(),
        })
    }

    pub fn flow(&mut self, flow: &FlowRecord) -> Result<()> {
        self.waiting_flows.push(flow.id, flow.clone());
        self.write_flows(false)
    }

    pub fn coflow(&mut self, coflow: &CoflowRecord) -> Result<()> {
        self.waiting_coflows.push(coflow.serial, coflow.clone());
        self.write_coflows(false)
    }

    pub fn row(&mut self, table: &Table, cells: &[Cell]) -> Result<()> {
        let sheet = match self.others.entry(table.name) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Sheet::create(&self.folder.place(&format!("{}.csv", table.name)), table.columns)?)
            }
        };
        if cells.is_empty() { Ok(()) } else { sheet.row(cells) }
    }

    pub fn close(mut self, outcome: &Outcome) -> Result<()> {
        self.write_flows(true)?;
        self.write_coflows(true)?;
        self.write_links(outcome)?;
        [self.flows, self.coflows].into_iter().chain(self.others.into_values()).try_for_each(Sheet::close)
    }

    fn write_flows(&mut self, flushing: bool) -> Result<()> {
        let Experiment { topology, workloads, .. } = self.experiment;
        while let Some(flow) = self.waiting_flows.pop(flushing) {
            let [src, dst] = flow.host_names(topology);
            self.flows.row(&[
                flow.id.into(),
                Cell::Text(&workloads[flow.workload].name),
                Cell::Text(&flow.coflow),
                src.into(),
                dst.into(),
                if flow.is_endless { flow.delivered } else { flow.size }.into(),
                flow.delivered.into(),
                flow.start.into(),
                flow.end.into(),
                flow.completion_time().into(),
                flow.slowdown().into(),
                flow.throughput().bits_per_sec().round().into(),
                flow.tcp.map(|tcp| tcp.round_trip).into(),
                flow.tcp.map(|tcp| tcp.retransmits).into(),
            ])?;
        }
        Ok(())
    }

    fn write_coflows(&mut self, flushing: bool) -> Result<()> {
        let Experiment { topology, workloads, .. } = self.experiment;
        while let Some(coflow) = self.waiting_coflows.pop(flushing) {
            self.coflows.row(&[
                Cell::Text(&coflow.label),
                Cell::Text(&workloads[coflow.workload].name),
                coflow.arrival.into(),
                coflow.end.into(),
                coflow.completion_time().into(),
                coflow.bound.into(),
                coflow.width.into(),
                coflow.size.into(),
                coflow.length.into(),
                coflow.skew.into(),
                coflow.bottleneck.map(|link| topology.link_name(link)).as_deref().into(),
                coflow.weight.into(),
            ])?;
        }
        Ok(())
    }

    fn write_links(&self, outcome: &Outcome) -> Result<()> {
        let topology = &self.experiment.topology;
        let mut sheet = Sheet::create(&self.folder.place("links.csv"), LINKS)?;
        for ((id, link), report) in topology.link_ids().zip(topology.links()).zip(&outcome.report.links) {
            sheet.row(&[
                topology.name(link.from).into(),
                topology.name(link.to).into(),
                link.rate.into(),
                report.bytes.into(),
                outcome.utilization(link, report).into(),
                report.drops.into(),
                report.marks.into(),
                report.mean_queue_bytes.into(),
                report.max_queue.into(),
                report.paused.into(),
                topology.cable_number(id).map(u64::from).into(),
            ])?;
        }
        sheet.close()
    }
}
