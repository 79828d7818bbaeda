//! Gathers what a run reports into its summary, and passes rows on to the files.

use std::collections::BTreeMap;

use super::files::Files;
use super::samples::Samples;
use super::{CoflowClass, CoflowTimes, SizeClass, Summary, Times, WorkloadSummary};
use crate::engine::{Cell, CoflowRecord, Experiment, FlowRecord, JobRecord, Outcome, Recorder, Section, Table};
use crate::fabric::LinkReport;
use crate::model::statistics::Mean;
use crate::model::{Bytes, Mode, Result, Time};

/// Where each range of flow sizes starts.
pub const SIZE_CLASSES: [u64; 6] = [0, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

pub fn size_class(size: Bytes) -> usize {
    SIZE_CLASSES.partition_point(|&start| start <= size.count()) - 1
}

/// The four shapes of the Varys paper: short if no flow reaches 5 MB, narrow with at most 50 flows.
pub const SHAPES: [&str; 4] = ["short_narrow", "long_narrow", "short_wide", "long_wide"];

fn shape(coflow: &CoflowRecord) -> usize {
    usize::from(coflow.length >= Bytes::new(5_000_000)) + 2 * usize::from(coflow.width > 50)
}

/// Sees the rows of a run as they come.
pub trait Observer {
    fn flow(&mut self, _flow: &FlowRecord) {}
    fn coflow(&mut self, _coflow: &CoflowRecord) {}
    fn row(&mut self, _table: &Table, _cells: &[Cell]) {}
}

pub struct Collector<'a> {
    files: Option<Files<'a>>,
    observer: Option<&'a mut dyn Observer>,
    workloads: Vec<Tally>,
    slowdowns: [(Samples, Mean); SIZE_CLASSES.len()],
    sections: Vec<Section>,
}

#[derive(Clone, Default)]
struct Tally {
    flows: Durations,
    coflows: Durations,
    jobs: Durations,
    shapes: [ShapeTally; SHAPES.len()],
}

#[derive(Clone, Copy, Default)]
struct ShapeTally {
    count: u64,
    size: Bytes,
    time: Mean,
    bound: Mean,
}

#[derive(Clone, Default)]
struct Durations {
    count: u64,
    seconds: Samples,
    mean: Mean,
}

impl Durations {
    fn add(&mut self, time: Option<Time>, weight: f64) {
        self.count += 1;
        if let Some(time) = time {
            self.seconds.add(time.secs());
            self.mean.add(time.secs(), weight);
        }
    }
}

impl<'a> Collector<'a> {
    pub fn new(workloads: usize, files: Option<Files<'a>>, observer: Option<&'a mut dyn Observer>) -> Self {
        Self {
            files,
            observer,
            workloads: vec![Tally::default(); workloads],
            slowdowns: Default::default(),
            sections: Vec::new(),
        }
    }

    pub fn finish(mut self, experiment: &Experiment, outcome: Outcome) -> Result<Summary> {
        self.files.take().map_or(Ok(()), |files| files.close(&outcome))?;
        let whole = summarize(&self.workloads);
        let mut parts = match &self.workloads[..] {
            [_] => vec![whole.clone()],
            several => several.chunks(1).map(summarize).collect(),
        };
        let topology = &experiment.topology;
        let loads = topology.link_ids().zip(&outcome.report.links).filter(|(_, report)| report.bytes > Bytes::ZERO);
        let loads = loads.map(|(link, report)| (link, outcome.utilization(topology.link(link), report)));
        let busiest = loads.reduce(|most, next| if next.1 > most.1 { next } else { most });
        let mut summary = Summary {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            mode: experiment.mode,
            seed: experiment.seed,
            complete: outcome.complete,
            elapsed_s: outcome.elapsed.secs(),
            flows: whole.flows,
            coflows: whole.coflows,
            jobs: whole.jobs,
            slowdown: self
                .slowdowns
                .into_iter()
                .enumerate()
                .filter_map(|(class, values)| slowdown(class, values))
                .collect(),
            busiest_link: busiest.map(|(link, _)| topology.link_name(link)),
            busiest_utilization: busiest.map(|(_, utilization)| utilization),
            packets: outcome.report.packets,
            fidelity: outcome.report.fidelity,
            ..Summary::default()
        };
        if experiment.mode != Mode::Flow {
            summary.sections.insert("queues".into(), queues(&outcome.report.links));
        }
        for Section { workload, key, values, text } in self.sections {
            let sections = workload
                .and_then(|index| parts.get_mut(index))
                .map_or(&mut summary.sections, |part| &mut part.sections);
            sections.insert(key.into(), values);
            let owner =
                workload.and_then(|index| experiment.workloads.get(index)).filter(|_| experiment.workloads.len() > 1);
            let prefix = owner.map_or(String::new(), |workload| format!("{}: ", workload.name));
            summary.section_texts.extend(text.lines().map(|line| format!("{prefix}{line}")));
        }
        summary.workloads = experiment.workloads.iter().map(|workload| workload.name.clone()).zip(parts).collect();
        Ok(summary)
    }
}

impl Recorder for Collector<'_> {
    fn flow(&mut self, flow: &FlowRecord) -> Result<()> {
        if flow.datagrams.is_none() {
            self.workloads[flow.workload].flows.add(flow.completion_time(), 1.0);
            if let Some(slowdown) = flow.slowdown() {
                let (samples, mean) = &mut self.slowdowns[size_class(flow.size)];
                samples.add(slowdown);
                mean.add(slowdown, 1.0);
            }
        }
        self.observer.iter_mut().for_each(|observer| observer.flow(flow));
        self.files.as_mut().map_or(Ok(()), |files| files.flow(flow))
    }

    fn coflow(&mut self, coflow: &CoflowRecord) -> Result<()> {
        let tally = &mut self.workloads[coflow.workload];
        tally.coflows.add(coflow.completion_time(), coflow.weight);
        if let Some(time) = coflow.completion_time() {
            let shape = &mut tally.shapes[shape(coflow)];
            shape.count += 1;
            shape.size += coflow.size;
            shape.time.add(time.secs(), coflow.weight);
            shape.bound.add(coflow.bound.secs(), coflow.weight);
        }
        self.observer.iter_mut().for_each(|observer| observer.coflow(coflow));
        self.files.as_mut().map_or(Ok(()), |files| files.coflow(coflow))
    }

    fn job(&mut self, job: &JobRecord) -> Result<()> {
        self.workloads[job.workload].jobs.add(job.end.map(|end| end - job.arrival), 1.0);
        Ok(())
    }

    fn row(&mut self, table: &Table, cells: &[Cell]) -> Result<()> {
        self.observer.iter_mut().for_each(|observer| observer.row(table, cells));
        self.files.as_mut().map_or(Ok(()), |files| files.row(table, cells))
    }

    fn section(&mut self, section: Section) {
        self.sections.push(section);
    }

    fn wants_bottlenecks(&self) -> bool {
        self.files.is_some()
    }
}

/// The worst of all ports.
fn queues(links: &[LinkReport]) -> serde_json::Value {
    serde_json::json!({
        "max_bytes": links.iter().map(|link| link.max_queue.count()).max(),
        "mean_bytes": links.iter().map(|link| link.mean_queue_bytes).fold(0.0, f64::max),
        "paused_s": links.iter().map(|link| link.paused.secs()).fold(0.0, f64::max),
    })
}

fn summarize(tallies: &[Tally]) -> WorkloadSummary {
    let mut bound = Mean::default();
    let mut by_shape = BTreeMap::new();
    for (index, name) in SHAPES.into_iter().enumerate() {
        let all = tallies.iter().map(|tally| tally.shapes[index]).fold(ShapeTally::default(), |sum, next| ShapeTally {
            count: sum.count + next.count,
            size: sum.size + next.size,
            time: sum.time.merged(next.time),
            bound: sum.bound.merged(next.bound),
        });
        bound = bound.merged(all.bound);
        let class = CoflowClass {
            count: all.count,
            bytes: all.size.count(),
            mean_s: all.time.value(),
            bound_mean_s: all.bound.value(),
        };
        by_shape.insert(name.into(), class);
    }
    WorkloadSummary {
        flows: times(tallies.iter().map(|tally| &tally.flows)),
        coflows: CoflowTimes {
            times: times(tallies.iter().map(|tally| &tally.coflows)),
            bound_mean_s: bound.value(),
            by_shape,
        },
        jobs: times(tallies.iter().map(|tally| &tally.jobs)),
        ..WorkloadSummary::default()
    }
}

fn times<'a>(parts: impl Iterator<Item = &'a Durations> + Clone) -> Times {
    let mut all = Samples::default();
    parts.clone().for_each(|part| all.merge(&part.seconds));
    Times {
        count: parts.clone().map(|part| part.count).sum(),
        finished: all.count(),
        mean_s: parts.map(|part| part.mean).fold(Mean::default(), Mean::merged).value(),
        p50_s: all.percentile(0.5),
        p95_s: all.percentile(0.95),
        p99_s: all.percentile(0.99),
        max_s: all.max(),
    }
}

fn slowdown(class: usize, (mut samples, mean): (Samples, Mean)) -> Option<SizeClass> {
    Some(SizeClass {
        from_bytes: SIZE_CLASSES[class],
        below_bytes: SIZE_CLASSES.get(class + 1).copied(),
        count: samples.count(),
        mean: mean.value()?,
        p50: samples.percentile(0.5)?,
        p95: samples.percentile(0.95)?,
        p99: samples.percentile(0.99)?,
    })
}
