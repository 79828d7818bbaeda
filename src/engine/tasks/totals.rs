//! The summary's `tasks`.

use std::sync::Arc;

use serde_json::json;

use super::live::State;
use crate::engine::access::Reporting;
use crate::model::{HostId, Time};
use crate::policy::Locality;
use crate::workload::jobs::Job;

pub const LOCALITIES: [&str; 3] = ["host", "rack", "anywhere"];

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

    pub fn count_out(&mut self, state: &State, locality: Option<Locality>) {
        self.retries += u64::from(state.retries);
        self.put_back += u64::from(state.put_back);
        let (Some(ready), Some(start), Some(end)) = (state.ready, state.start, state.end) else { return };
        self.finished += 1;
        self.waiting += (start - ready).secs();
        self.processing += (end - start).secs();
        self.last_end = self.last_end.max(Some(end));
        locality.into_iter().for_each(|level| self.localities[level as usize] += 1);
    }

    pub fn report(&self, world: &mut impl Reporting) {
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
