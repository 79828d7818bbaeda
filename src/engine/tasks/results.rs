//! `jobs.csv` and `tasks.csv`.

use super::cluster::{Cluster, Site};
use super::live::Live;
use super::totals::LOCALITIES;
use crate::engine::{Cell, Table};
use crate::model::{Result, Time};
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

impl Cluster {
    /// Writes all about a job for which nothing more will happen.
    pub fn record(&mut self, world: &mut impl Site, live: &Live) -> Result<()> {
        world.act_for(self.sources[live.source].driver);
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

    fn record_task(&mut self, world: &mut impl Site, live: &Live, position: usize) -> Result<()> {
        let (task, state, topology) = (&live.job.tasks[position], &live.states[position], world.topology().clone());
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

    pub fn finish(&mut self, world: &mut impl Site) -> Result<()> {
        std::mem::take(&mut self.jobs).values().try_for_each(|live| self.record(world, live))?;
        // Jobs that `duration` came before still get their rows.
        for source in 0..self.sources.len() {
            while let Some(job) = self.sources[source].take().filter(|_| !world.was_halted()) {
                let (serial, first_id) = self.totals.count_in(&job);
                self.record(world, &Live::new(job, source, serial, first_id))?;
            }
        }
        self.totals.report(world);
        self.watch.reports.report(world);
        self.commands.finish(world)
    }
}
