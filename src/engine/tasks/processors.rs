//! Computation. Tasks that want more of a resource than other work leaves all slow in proportion.

use std::collections::BTreeSet;

use crate::engine::hosts::{Loads, left_by};
use crate::model::{HostId, Time};
use crate::workload::jobs::Shares;

pub struct Processors {
    hosts: Vec<Processor>,
    /// When the first task of each busy host ends.
    ends: BTreeSet<(Time, HostId)>,
}

#[derive(Clone, Default)]
struct Processor {
    running: Vec<Running>,
    /// When the tasks' work was last brought up to date.
    updated: Time,
    next_end: Time,
}

#[derive(Clone)]
struct Running {
    task: u64,
    demand: Shares,
    /// In seconds at full speed.
    work_left: f64,
    speed: f64,
    end: Time,
}

impl Processors {
    pub fn new(hosts: usize) -> Self {
        Self { hosts: vec![Processor::default(); hosts], ends: BTreeSet::new() }
    }

    pub fn next_end(&self) -> Time {
        self.ends.first().map_or(Time::NEVER, |&(end, _)| end)
    }

    /// What the tasks that compute on `host` ask for together.
    pub fn demand(&self, host: HostId) -> Shares {
        let running = &self.hosts[host.index()].running;
        std::array::from_fn(|resource| running.iter().map(|task| task.demand[resource]).sum())
    }

    pub fn start(&mut self, host: HostId, task: u64, seconds: f64, demand: Shares, now: Time, load: Shares) {
        self.hosts[host.index()].running.push(Running {
            task,
            demand,
            work_left: seconds,
            speed: 0.0,
            end: Time::NEVER,
        });
        self.reschedule(host, now, load);
    }

    /// Removes a task whose work is done by `now`.
    pub fn take_finished(&mut self, now: Time, loads: &Loads) -> Option<(HostId, u64)> {
        let &(end, host) = self.ends.first().filter(|&&(end, _)| end <= now)?;
        let running = &mut self.hosts[host.index()].running;
        let finished = running.remove(running.iter().position(|task| task.end == end)?);
        self.reschedule(host, now, loads.of(host));
        Some((host, finished.task))
    }

    /// Banks the work done so far, and sets the speeds for the tasks and the `load` that `host` has from now on.
    pub fn reschedule(&mut self, host: HostId, now: Time, load: Shares) {
        let wanted = self.demand(host);
        let granted: Shares = std::array::from_fn(|resource| left_by(load[resource]) / wanted[resource]);
        let processor = &mut self.hosts[host.index()];
        let elapsed = (now - std::mem::replace(&mut processor.updated, now)).secs();
        for task in processor.running.iter_mut().filter(|task| task.end > now) {
            task.work_left -= task.speed * elapsed;
            let used = granted.into_iter().zip(task.demand).filter(|&(_, demand)| demand > 0.0);
            task.speed = used.map(|(granted, _)| granted).fold(1.0, f64::min);
            task.end = now + Time::from_secs_f64(task.work_left / task.speed);
        }
        self.ends.remove(&(processor.next_end, host));
        if let Some(end) = processor.running.iter().map(|task| task.end).min() {
            processor.next_end = end;
            self.ends.insert((end, host));
        }
    }
}
