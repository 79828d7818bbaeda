//! What a dispatcher sees, and how it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::infer::severity::is_bottleneck;
use crate::model::{Bytes, Error, HostId, Result, Time};
use crate::topology::Topology;
use crate::workload::jobs::{Resource, Shares, Work};

/// How near a host is to those that a task prefers. Nearer is less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Locality {
    /// One of them.
    Host,
    /// In the rack or region of one of them.
    Rack,
    /// Any host.
    Anywhere,
}

impl Locality {
    pub(crate) const LEVELS: [Self; 3] = [Self::Host, Self::Rack, Self::Anywhere];

    pub(crate) fn of(host: HostId, preferred: &[HostId], topology: &Topology) -> Self {
        let shares_rack = |&other: &HostId| topology.rack_of(other) == topology.rack_of(host);
        match (preferred.contains(&host), preferred.iter().any(shares_rack)) {
            (true, _) => Self::Host,
            (_, true) => Self::Rack,
            _ => Self::Anywhere,
        }
    }
}

/// The waiting tasks and the hosts at one instant, and the decisions made so far.
#[derive(Debug)]
pub struct Round<'a> {
    pub(crate) now: Time,
    pub(crate) topology: &'a Topology,
    pub(crate) waiting: &'a BTreeMap<u64, Task>,
    pub(crate) new: &'a [u64],
    pub(crate) hosts: &'a mut [Worker],
    pub(crate) free_slots: u64,
    pub(crate) assigned: Vec<(u64, HostId)>,
    pub(crate) taken: FxHashSet<u64>,
    pub(crate) wake: Time,
}

impl<'a> Round<'a> {
    /// The time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The network.
    pub fn topology(&self) -> &'a Topology {
        self.topology
    }

    /// The tasks that were waiting when the round began, oldest job first.
    pub fn waiting(&self) -> impl Iterator<Item = &'a Task> + use<'a> {
        self.waiting.values()
    }

    /// Those that began to wait since the last round, for a dispatcher that keeps a queue of its own.
    pub fn newly_waiting(&self) -> impl Iterator<Item = &'a Task> + use<'a> {
        let waiting = self.waiting;
        self.new.iter().filter_map(move |id| waiting.get(id))
    }

    /// The waiting task that has this id.
    pub fn task(&self, id: u64) -> Option<&'a Task> {
        self.waiting.get(&id)
    }

    /// Every host, by [`HostId::index`].
    pub fn hosts(&self) -> &[Worker] {
        self.hosts
    }

    /// How many slots are still free on the hosts that the waiting tasks may use.
    pub fn free_slots(&self) -> u64 {
        self.free_slots
    }

    /// The hosts `within` reach of `task` that may run it and still have a free slot, each once.
    pub fn free_for<'r>(&'r self, task: &'r Task, within: Locality) -> impl Iterator<Item = &'r Worker> {
        let rack_of = |&host: &HostId| self.topology.rack_of(host);
        let (listed, near, all): (&[HostId], &[HostId], &[Worker]) = match (within, &task.allowed) {
            (Locality::Host, _) => (&task.preferred, &[], &[]),
            (Locality::Rack, _) => (&[], &task.preferred, &[]),
            (Locality::Anywhere, Some(allowed)) => (allowed, &[], &[]),
            (Locality::Anywhere, None) => (&[], &[], self.hosts),
        };
        let racks = near.iter().map(rack_of).enumerate();
        let racks = racks.filter(move |&(position, rack)| !near[..position].iter().any(|host| rack_of(host) == rack));
        let named = listed.iter().chain(racks.flat_map(|(_, rack)| self.topology.hosts_in(rack)));
        let hosts = named.map(|host| &self.hosts[host.index()]).chain(all);
        hosts.filter(|host| host.free_slots > 0 && task.may_run_on(host.id))
    }

    /// Gives a waiting task a slot of `host`. It is an error if none is free, or if the task may not run there.
    pub fn assign(&mut self, task: u64, host: HostId) -> Result<()> {
        let refuse =
            |why: &str| Error::failed(format!("the dispatcher gave task {task} to host {}, {why}", host.index()));
        let waiting = self.task(task).filter(|_| !self.taken.contains(&task));
        let waiting = waiting.ok_or_else(|| refuse("but that task is not waiting"))?;
        let worker = self.hosts.get_mut(host.index()).ok_or_else(|| refuse("which does not exist"))?;
        if !waiting.may_run_on(host) {
            return Err(refuse("on which it may not run"));
        }
        worker.free_slots = worker.free_slots.checked_sub(1).ok_or_else(|| refuse("which has no free slot"))?;
        self.free_slots -= 1;
        self.taken.insert(task);
        self.assigned.push((task, host));
        Ok(())
    }

    /// Asks to run again at `time`, unless something makes it run sooner.
    pub fn wake_at(&mut self, time: Time) {
        self.wake = self.wake.min(time);
    }

    /// Offers each of `tasks` in turn to `choose`, until no slot is left.
    pub(super) fn serve(
        &mut self,
        tasks: impl Iterator<Item = &'a Task>,
        mut choose: impl FnMut(&mut Self, &Task) -> Result<Option<HostId>>,
    ) -> Result<()> {
        let mut full = FxHashSet::default();
        for task in tasks {
            if self.free_slots == 0 {
                break;
            }
            if full.contains(&task.allowed_key()) {
                continue;
            }
            match choose(self, task)? {
                Some(host) => self.assign(task.id, host)?,
                None if task.allowed.is_some() && self.free_for(task, Locality::Anywhere).next().is_none() => {
                    full.insert(task.allowed_key());
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// A task that is ready to run.
#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) id: u64,
    pub(crate) job: u64,
    pub(crate) ready: Time,
    pub(crate) work: Work,
    pub(crate) job_work: f64,
    pub(crate) demand: Shares,
    pub(crate) input: Bytes,
    /// Each once.
    pub(crate) preferred: Vec<HostId>,
    pub(crate) allowed: Option<Arc<[HostId]>>,
}

impl Task {
    /// A number that no other task of the run has. It is the same when the task is tried again.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// A number that the tasks of its job share. It rises in order of arrival.
    pub fn job(&self) -> u64 {
        self.job
    }

    /// Since when it has waited.
    pub fn ready(&self) -> Time {
        self.ready
    }

    /// Its work in the unit that its workload uses: GFLOP, or seconds.
    pub fn work(&self) -> f64 {
        self.work.amount()
    }

    /// The work of its whole job, in the same unit.
    pub fn job_work(&self) -> f64 {
        self.job_work
    }

    /// How long it computes on `host` if nothing slows it.
    pub fn seconds_on(&self, host: &Worker) -> f64 {
        self.work() / self.work.gflop().map_or(1.0, |_| host.slot_gflops())
    }

    /// The share of a host's `resource` that it asks for, besides any `cores` and `memory_bytes`.
    pub fn demand(&self, resource: Resource) -> f64 {
        self.demand[resource as usize]
    }

    /// All that it reads before it computes.
    pub fn input(&self) -> Bytes {
        self.input
    }

    /// The hosts that hold its input. It may have none.
    pub fn preferred(&self) -> &[HostId] {
        &self.preferred
    }

    /// The only hosts that may run it, in rising order; `None` if any may.
    pub fn allowed(&self) -> Option<&[HostId]> {
        self.allowed.as_deref()
    }

    /// The same for tasks that share their list of allowed hosts.
    pub(crate) fn allowed_key(&self) -> Option<*const HostId> {
        self.allowed().map(<[HostId]>::as_ptr)
    }

    pub(crate) fn may_run_on(&self, host: HostId) -> bool {
        self.allowed().is_none_or(|allowed| allowed.binary_search(&host).is_ok())
    }
}

/// A host as a dispatcher sees it.
#[derive(Clone, Debug, Default)]
pub struct Worker {
    pub(crate) id: HostId,
    pub(crate) slots: u32,
    pub(crate) free_slots: u32,
    pub(crate) gflops: Option<f64>,
    pub(crate) busy_watts: Option<f64>,
    pub(crate) idle_watts: f64,
    pub(crate) load: Shares,
    pub(crate) forecast: Shares,
}

impl Worker {
    /// The host.
    pub fn id(&self) -> HostId {
        self.id
    }

    /// How many slots it has.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// How many are free, after this round's decisions so far.
    pub fn free_slots(&self) -> u32 {
        self.free_slots
    }

    /// The speed of all its slots together.
    pub fn gflops(&self) -> Option<f64> {
        self.gflops
    }

    /// What it draws with every slot in use.
    pub fn busy_watts(&self) -> Option<f64> {
        self.busy_watts
    }

    /// What it draws with none in use.
    pub fn idle_watts(&self) -> f64 {
        self.idle_watts
    }

    /// The share of `resource` that anything but the run's tasks took, by the last report that has arrived.
    pub fn load(&self, resource: Resource) -> f64 {
        self.load[resource as usize]
    }

    /// What that share is expected to be next.
    pub fn forecast(&self, resource: Resource) -> f64 {
        self.forecast[resource as usize]
    }

    /// Whether the forecast of any resource is 60% or more.
    pub fn is_bottleneck(&self) -> bool {
        self.forecast.into_iter().any(is_bottleneck)
    }

    pub(crate) fn slot_gflops(&self) -> f64 {
        self.gflops.unwrap_or_default() / f64::from(self.slots)
    }
}
