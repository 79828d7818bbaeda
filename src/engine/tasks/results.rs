//! `jobs.csv`, `tasks.csv` and the summary's `tasks`.

use std::sync::Arc;

use serde_json::json;

use super::cluster::Cluster;
use super::jobs::{Live, State};
use crate::engine::{Cell, Table, World};
use crate::model::{HostId, Result, Time};
use crate::policy::Locality;
use crate::workload::jobs::{Input, Job};
use crate::workload::{Coflow, Transfer};

const JOBS: Table = Table {
    name: "jobs",
    columns: &["id", "workload", "arrival_s", "start_s", "end_s", "completion_s", "tasks", "finished_tasks", "retries"],
};
const TASKS: Table = Table {
    name: "tasks",
    columns: &[
        "job",
        "task",
        "workload",
        "host",
        "locality",
        "ready_s",
        "start_s",
        "compute_start_s",
        "end_s",
        "waiting_s",
        "fetched_bytes",
        "gflop",
        "retries",
        "put_back",
    ],
};
const LOCALITIES: [&str; 3] = ["host", "rack", "anywhere"];

#[derive(Default)]
pub struct Totals {
    jobs: u64,
    tasks: u64,
    finished: u64,
    /// Seconds, summed over the finished tasks.
    waiting: f64,
    processing: f64,
    localities: [u64; LOCALITIES.len()],
    retries: u64,
    put_back: u64,
    pub last_end: Option<Time>,
    /// What each host has computed, failed attempts included.
    pub gflop: Vec<f64>,
    /// Whether any task may run on each host.
    pub may_work: Vec<bool>,
    pub has_timed_work: bool,
    /// The hosts that were last added to `may_work`, which most tasks share.
    last_allowed: Option<Option<Arc<[HostId]>>>,
}

impl Totals {
    pub fn new(hosts: usize) -> Self {
        Self { gflop: vec![0.0; hosts], may_work: vec![false; hosts], ..Self::default() }
    }

    /// Returns the job's serial number, and the id of its first task.
    pub fn count_in(&mut self, job: &Job) -> (u64, u64) {
        for task in &job.tasks {
            self.has_timed_work |= task.work.gflop().is_none();
            if self.last_allowed.replace(task.allowed.clone()).as_ref() != Some(&task.allowed) {
                match &task.allowed {
                    Some(hosts) => hosts.iter().for_each(|host| self.may_work[host.index()] = true),
                    None => self.may_work.fill(true),
                }
            }
        }
        let first = (self.jobs, self.tasks);
        (self.jobs, self.tasks) = (self.jobs + 1, self.tasks + job.tasks.len() as u64);
        first
    }

    fn count_out(&mut self, state: &State, locality: Option<Locality>) {
        self.retries += u64::from(state.retries);
        self.put_back += u64::from(state.put_back);
        let (Some(ready), Some(start), Some(end)) = (state.ready, state.start, state.end) else { return };
        self.finished += 1;
        self.waiting += (start - ready).secs();
        self.processing += (end - start).secs();
        self.last_end = self.last_end.max(Some(end));
        locality.into_iter().for_each(|level| self.localities[level as usize] += 1);
    }

    fn report(&self, world: &mut World) {
        let Self { tasks, finished, retries, put_back, .. } = *self;
        let mean = |seconds: f64| (finished > 0).then(|| seconds / finished as f64);
        let [host, rack, anywhere] = self.localities;
        let values = json!({
            "count": tasks,
            "finished": finished,
            "mean_waiting_s": mean(self.waiting),
            "mean_processing_s": mean(self.processing),
            "mean_completion_s": mean(self.waiting + self.processing),
            "locality": { "host": host, "rack": rack, "anywhere": anywhere },
            "retries": retries,
            "put_back": put_back,
        });
        let mut text = format!("tasks: {finished} of {tasks} finished");
        if let Some((waiting, processing)) = mean(self.waiting).zip(mean(self.processing)) {
            text += &format!(", after a mean of {waiting:.2} s waiting and {processing:.2} s processing");
        }
        for (count, what) in [(host, "ran beside their input"), (retries, "retried"), (put_back, "put back")] {
            if count > 0 {
                text += &format!("; {count} {what}");
            }
        }
        world.report_for_run("tasks", values, text);
    }
}

impl Cluster {
    /// Writes all about a job for which nothing more will happen.
    pub fn record(&mut self, world: &mut World, live: &Live) -> Result<()> {
        world.driver = self.sources[live.source].driver;
        (0..live.states.len()).try_for_each(|position| self.record_task(world, live, position))?;
        let (Job { label, arrival, .. }, states) = (&live.job, &live.states);
        let ends: Vec<Time> = states.iter().filter_map(|state| state.end).collect();
        let end = ends.iter().copied().max().filter(|_| ends.len() == states.len());
        world.record_job(*arrival, end)?;
        let cells = [
            Cell::Text(label),
            Cell::Text(&self.sources[live.source].name),
            (*arrival).into(),
            states.iter().filter_map(|state| state.start).min().into(),
            end.into(),
            end.map(|end| end - *arrival).into(),
            states.len().into(),
            ends.len().into(),
            states.iter().map(|state| u64::from(state.retries)).sum::<u64>().into(),
        ];
        world.record_row(&JOBS, &cells)
    }

    fn record_task(&mut self, world: &mut World, live: &Live, position: usize) -> Result<()> {
        let (task, state, topology) =
            (&live.job.tasks[position], &live.states[position], world.network.topology.clone());
        let preferred = task.input.preferred();
        let locality =
            state.host.filter(|_| !preferred.is_empty()).map(|host| Locality::of(host, preferred, &topology));
        self.totals.count_out(state, locality);
        if let (Input::Coflow { mapper, sizes, .. }, None) = (&task.input, state.start) {
            let unsent = sizes.iter().map(|&size| Transfer::new(0, *mapper, *mapper, size, live.job.arrival));
            world.record_unstarted(Coflow::new(live.coflow_label(position), unsent), false)?;
        }
        let cells = [
            Cell::Text(&live.job.label),
            Cell::Text(&task.name),
            Cell::Text(&self.sources[live.source].name),
            state.host.map(|host| topology.name(host.node())).into(),
            locality.map(|level| LOCALITIES[level as usize]).into(),
            state.ready.into(),
            state.start.into(),
            state.compute_start.into(),
            state.end.into(),
            state.start.zip(state.ready).map(|(start, ready)| start - ready).into(),
            state.fetched.into(),
            task.work.gflop().into(),
            state.retries.into(),
            state.put_back.into(),
        ];
        world.record_row(&TASKS, &cells)
    }

    pub fn finish(&mut self, world: &mut World) -> Result<()> {
        std::mem::take(&mut self.jobs).values().try_for_each(|live| self.record(world, live))?;
        // Jobs that `duration` came before still get their rows.
        for source in 0..self.sources.len() {
            while let Some(job) = self.sources[source].take().filter(|_| !world.was_halted()) {
                let (serial, first_id) = self.totals.count_in(&job);
                self.record(world, &Live::new(job, source, serial, first_id))?;
            }
        }
        self.totals.report(world);
        self.watch.report(world);
        Ok(())
    }
}
