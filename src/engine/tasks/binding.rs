//! From waiting to holding a slot: the dispatcher's decisions, and late binding.

use super::cluster::{Cluster, Reservation, Site};
use crate::engine::access::Hosting;
use crate::infer::severity::is_bottleneck;
use crate::model::limits::SHORTEST_SLEEP;
use crate::model::{HostId, Result, Time};
use crate::policy::Round;
use crate::policy::dispatch::LateBinding;

/// How long a host is watched before the task starts.
const WATCH: Time = Time::from_secs(1);
/// For how long after a forecast bottleneck a host is distrusted.
const MEMORY: Time = Time::from_secs(10);
/// A resource that rises by more than this, to a bottleneck, sends the task back.
const RISE: f64 = 0.2;
const MOST_PUT_BACKS: u32 = 2;

impl Cluster {
    pub fn dispatch(&mut self, world: &mut impl Site) -> Result<()> {
        self.dispatcher_wake = Time::NEVER;
        if self.waiting.tasks.is_empty() {
            return Ok(());
        }
        let free_slots = self.count_free_slots(world);
        if free_slots == 0 {
            return Ok(());
        }
        let now = world.now();
        let mut round = Round {
            now,
            topology: world.topology(),
            waiting: &self.waiting.tasks,
            new: &self.waiting.new,
            hosts: &mut self.workers,
            free_slots,
            assigned: Vec::new(),
            taken: Default::default(),
            wake: Time::NEVER,
        };
        self.dispatcher.dispatch(&mut round)?;
        let Round { assigned, wake, .. } = round;
        self.waiting.new.clear();
        assigned.into_iter().try_for_each(|(task, host)| self.bind(world, task, host))?;
        if !self.waiting.tasks.is_empty() {
            self.dispatcher_wake = wake.max(now + SHORTEST_SLEEP);
        }
        Ok(())
    }

    /// Those that a waiting task could use. Other workloads and other tenants take slots too.
    fn count_free_slots(&mut self, world: &impl Hosting) -> u64 {
        let (is_wanted, mut count) = (self.waiting.wanted_hosts(), 0);
        for worker in &mut self.workers {
            worker.free_slots = world.slots().free(worker.id);
            count += if is_wanted(worker.id) { u64::from(worker.free_slots) } else { 0 };
        }
        count
    }

    fn bind(&mut self, world: &mut impl Site, task: u64, host: HostId) -> Result<()> {
        let taken = world.slots_mut().take(host);
        debug_assert!(taken, "a round counts the free slots");
        self.bound += 1;
        self.waiting.remove(task);
        self.watch.counts(host).pending += 1;
        let distrusted = match self.late_binding {
            LateBinding::Flagged(on) => {
                on && self.watch.last_flagged(host).is_some_and(|then| world.now() <= then + MEMORY)
            }
            LateBinding::Named(_) => true,
        };
        if !distrusted || self.state(task).put_back >= MOST_PUT_BACKS {
            return self.fetch(world, task, host);
        }
        let load_before = self.workers[host.index()].load;
        self.reservations.push_back(Reservation { until: world.now() + WATCH, task, host, load_before });
        Ok(())
    }

    pub fn decide_reservations(&mut self, world: &mut impl Site) -> Result<()> {
        let now = world.now();
        while let Some(Reservation { task, host, load_before, .. }) =
            self.reservations.pop_front_if(|first| first.until <= now)
        {
            let mut loads = load_before.into_iter().zip(self.workers[host.index()].load);
            if loads.any(|(before, after)| after - before > RISE && is_bottleneck(after)) {
                self.release(world, host);
                self.watch.counts(host).pending -= 1;
                self.state(task).put_back += 1;
                self.make_wait(task, now);
            } else {
                self.fetch(world, task, host)?;
            }
        }
        Ok(())
    }
}
