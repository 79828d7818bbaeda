//! From waiting to holding a slot: the dispatcher's decisions.

use super::cluster::{Cluster, Site};
use crate::engine::access::Hosting;
use crate::model::limits::SHORTEST_SLEEP;
use crate::model::{Result, Time};
use crate::policy::Round;

impl Cluster {
    /// A task that a host sends back at once is dispatched again, with that host known to be a bottleneck.
    pub fn dispatch(&mut self, world: &mut impl Site) -> Result<()> {
        while !self.run_round(world)? {}
        Ok(())
    }

    /// Returns whether every host kept what it was given.
    fn run_round(&mut self, world: &mut impl Site) -> Result<bool> {
        self.dispatcher_wake = Time::NEVER;
        if self.waiting.tasks.is_empty() {
            return Ok(true);
        }
        let free_slots = self.count_free_slots(world);
        if free_slots == 0 {
            return Ok(true);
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
        let trusted: Vec<bool> = assigned.iter().map(|(_, host)| !self.workers[host.index()].is_bottleneck()).collect();
        let mut all_kept = true;
        for ((task, host), was_trusted) in assigned.into_iter().zip(trusted) {
            let taken = world.slots_mut().take(host);
            debug_assert!(taken, "a round counts the free slots");
            self.bound += 1;
            self.waiting.remove(task);
            self.start_pending(task, host);
            all_kept &= self.offer(world, task, host, was_trusted)?;
        }
        if !self.waiting.tasks.is_empty() {
            self.dispatcher_wake = wake.max(now + SHORTEST_SLEEP);
        }
        Ok(all_kept)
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
}
