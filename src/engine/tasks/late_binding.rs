//! Late binding: a host, which knows its own load better than the dispatcher does, may send a task back.

use super::cluster::{Cluster, Reservation, Site};
use crate::engine::access::Clock;
use crate::engine::hosts::left_by;
use crate::infer::severity::is_bottleneck;
use crate::model::{HostId, Result, Time};
use crate::policy::dispatch::LateBinding;
use crate::workload::jobs::{Resource, Shares, sum};

/// How long a host is watched, and for how long the dispatcher believes one that has sent a task back.
const WATCH: Time = Time::from_secs(1);
/// By the paper's rule, a resource that rises by more than this, to a bottleneck, sends the task back.
const RISE: f64 = 0.2;
/// How often a task may lose a watch's time.
const MOST_WATCHES_LOST: u32 = 2;

impl Cluster {
    /// Starts a task that holds a slot of `host`, or its watch. Returns false if the host sent it back at once.
    ///
    /// `was_trusted` says that the dispatcher took the host to have no bottleneck. If not, it had no better one.
    pub fn offer(&mut self, world: &mut impl Site, task: u64, host: HostId, was_trusted: bool) -> Result<bool> {
        let load_before = self.watch.own_view(host, &self.loads);
        let reservation = Reservation { until: world.now() + WATCH, task, host, load_before };
        let may_watch = self.state(task).watches_lost < MOST_WATCHES_LOST;
        match self.late_binding {
            LateBinding::Named(_) if may_watch => self.reservations.push_back(reservation),
            LateBinding::Flagged(true) if was_trusted && self.should_leave(world, task, host, Time::ZERO) => {
                self.send_back(world, task, host);
                return Ok(false);
            }
            LateBinding::Flagged(true) if was_trusted && may_watch => {
                self.fetch(world, task, host)?;
                if self.state(task).fetches_left > 0 {
                    self.watched_fetches.insert(task, reservation.until);
                    self.reservations.push_back(reservation);
                }
            }
            _ => self.fetch(world, task, host)?,
        }
        Ok(true)
    }

    pub fn decide_reservations(&mut self, world: &mut impl Site) -> Result<()> {
        let now = world.now();
        while let Some(Reservation { until, task, host, load_before }) =
            self.reservations.pop_front_if(|first| first.until <= now)
        {
            if matches!(self.late_binding, LateBinding::Named(_)) {
                let mut loads = load_before.into_iter().zip(self.watch.own_view(host, &self.loads));
                if !loads.any(|(before, after)| after - before > RISE && is_bottleneck(after)) {
                    self.fetch(world, task, host)?;
                    continue;
                }
            } else if self.watched_fetches.get(&task) == Some(&until) && self.should_leave(world, task, host, WATCH) {
                let fetched = self.fetches.abandon(world, task)?;
                self.state(task).fetched += fetched;
            } else {
                continue;
            }
            self.state(task).watches_lost += 1;
            self.send_back(world, task, host);
        }
        Ok(())
    }

    /// Whether a bottleneck of `host` would cost a task more time than starting anew elsewhere, which takes the time
    /// that it has `spent` here and a fetch of all its input.
    fn should_leave(&self, world: &impl Clock, id: u64, host: HostId, spent: Time) -> bool {
        let load = self.watch.own_view(host, &self.loads);
        if !load.into_iter().any(is_bottleneck) {
            return false;
        }
        // Nobody knows what a command will need, or for how long.
        if self.runs_command(id) {
            return true;
        }
        let (topology, (live, position)) = (world.topology(), self.find(id));
        let rate: f64 =
            topology.links_from(host.node()).iter().map(|&link| topology.link(link).rate.bytes_per_sec()).sum();
        let fetch = live.job.input_of(&live.job.tasks[position]).as_f64() / rate;
        // Another host is taken to have bottlenecks as often as this one has had them.
        let (episodes, now) = (self.watch.episodes(host), world.now());
        let lost = |seconds: f64, speed: f64| {
            let slowed = episodes.expected_within(now, seconds / speed);
            (1.0 - speed) * (slowed - episodes.usual_share(now) * seconds / speed)
        };
        let network = Some(load[Resource::Network as usize]).filter(|&share| is_bottleneck(share));
        let fetching =
            network.filter(|_| live.fetches_to(position, host)).map_or(0.0, |share| lost(fetch, left_by(share)));
        fetching + lost(self.seconds_of(id, host), self.speed_under(load, id, host)) > spent.secs() + fetch
    }

    /// How fast a task would compute under the bottlenecks of `load`, beside the tasks that hold the other slots.
    fn speed_under(&self, load: Shares, id: u64, host: HostId) -> f64 {
        let (demand, wanted) =
            (self.demand_of(id, host), sum([self.processors.demand(host), self.incoming[host.index()]]));
        let granted = (0..load.len()).filter(|&resource| is_bottleneck(load[resource]) && demand[resource] > 0.0);
        granted.map(|resource| left_by(load[resource]) / wanted[resource]).fold(1.0, f64::min)
    }

    fn send_back(&mut self, world: &mut impl Site, task: u64, host: HostId) {
        let (now, load) = (world.now(), self.watch.own_view(host, &self.loads));
        self.watch.reports.object(&mut self.workers[host.index()], load, now + WATCH);
        self.release(world, host);
        self.stop_pending(task, host);
        self.state(task).put_back += 1;
        self.make_wait(task, now);
    }
}
