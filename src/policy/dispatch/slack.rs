//! `ece` with `slack`: plans a batch of tasks to end by a deadline on the least energy.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frontier::Frontier;
use super::{Dispatcher, Round, Task, Worker, ranked};
use crate::model::settings::require;
use crate::model::{Error, HostId, Result};

/// The share of a link's wire rate that a fetch is expected to get.
const FETCH_SHARE: f64 = 0.9;
/// How many steps the search for the tasks that best fill one slot may take, after its first answer.
const SEARCH_BUDGET: usize = 20_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Ece")]
pub struct Settings {
    /// If set, the tasks end on the least energy within this many times the time that all hosts together would need. It
    /// must be at least 1.
    slack: Option<f64>,
}

impl Settings {
    pub fn checked_slack(self) -> Result<Option<f64>> {
        let is_sound = self.slack.is_none_or(|slack| slack >= 1.0 && slack.is_finite());
        require(is_sound, "slack", "must be at least 1, which is all hosts at full speed").map(|()| self.slack)
    }
}

pub struct Planner {
    slack: f64,
    /// In seconds since the start, as are the slots' times. Each batch moves it on.
    deadline: f64,
    plans: BTreeMap<HostId, Plan>,
}

#[derive(Default)]
struct Plan {
    /// When each slot that has been given tasks is expected to be free.
    slots: Vec<f64>,
    /// The tasks that have not begun, each with its expected start.
    queue: VecDeque<(f64, u64)>,
}

impl Planner {
    pub fn new(slack: f64) -> Self {
        Self { slack, deadline: 0.0, plans: BTreeMap::new() }
    }

    fn plan(&mut self, round: &Round, mut batch: Vec<&Task>) -> Result<()> {
        let frontier = frontier(round, &batch)?;
        let (now, (seconds, _)) = (round.now().secs(), frontier.cheapest(self.slack * frontier.fastest()));
        self.deadline = self.deadline.max(now) + seconds;
        batch.sort_by(|a, b| b.work().total_cmp(&a.work()));
        let hosts: Vec<&Worker> =
            frontier.machines().iter().map(|machine| &round.hosts()[machine.host.index()]).collect();
        for host in &hosts {
            self.fill(round, host, &mut batch);
        }
        // What fits nowhere in time goes where it ends soonest.
        for task in batch {
            let options = hosts.iter().filter(|host| task.may_run_on(host.id())).map(|host| {
                let (slot, free) = self.plans.get(&host.id()).map_or((0, now), |plan| plan.soonest(host, now));
                (free + seconds_for(round, task, host), host, slot)
            });
            if let Some((_, host, slot)) = options.min_by(|a, b| a.0.total_cmp(&b.0)) {
                self.plans.entry(host.id()).or_default().book(slot, now, task.id(), seconds_for(round, task, host));
            }
        }
        self.plans.values_mut().for_each(|plan| plan.queue.make_contiguous().sort_by(|a, b| a.0.total_cmp(&b.0)));
        Ok(())
    }

    /// Moves from `batch` to each slot of `host` the tasks that best fill its time up to the deadline.
    fn fill(&mut self, round: &Round, host: &Worker, batch: &mut Vec<&Task>) {
        let (now, plan) = (round.now().secs(), self.plans.entry(host.id()).or_default());
        for slot in 0..host.slots() as usize {
            let length =
                |task: &&Task| if task.may_run_on(host.id()) { seconds_for(round, task, host) } else { f64::INFINITY };
            let lengths: Vec<f64> = batch.iter().map(length).collect();
            let chosen = best_subset(&lengths, self.deadline - plan.free_at(slot, now));
            if chosen.is_empty() && slot >= plan.slots.len() {
                break;
            }
            chosen.iter().for_each(|&task| plan.book(slot, now, batch[task].id(), lengths[task]));
            let mut positions = 0..;
            batch.retain(|_| positions.next().is_none_or(|position| chosen.binary_search(&position).is_err()));
        }
    }
}

impl Plan {
    fn free_at(&self, slot: usize, now: f64) -> f64 {
        self.slots.get(slot).map_or(now, |free| free.max(now))
    }

    fn soonest(&self, host: &Worker, now: f64) -> (usize, f64) {
        let slots = (0..(self.slots.len() + 1).min(host.slots() as usize)).map(|slot| (slot, self.free_at(slot, now)));
        slots.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, now))
    }

    fn book(&mut self, slot: usize, now: f64, task: u64, seconds: f64) {
        let start = self.free_at(slot, now);
        self.slots.resize(self.slots.len().max(slot + 1), now);
        self.slots[slot] = start + seconds;
        self.queue.push_back((start, task));
    }
}

impl Dispatcher for Planner {
    fn dispatch(&mut self, round: &mut Round) -> Result<()> {
        let batch: Vec<&Task> = round.newly_waiting().collect();
        if !batch.is_empty() {
            self.plan(round, batch)?;
        }
        for (&host, plan) in &mut self.plans {
            let count = plan.queue.len().min(round.hosts()[host.index()].free_slots() as usize);
            plan.queue.drain(..count).try_for_each(|(_, task)| round.assign(task, host))?;
        }
        Ok(())
    }
}

fn frontier(round: &Round, batch: &[&Task]) -> Result<Frontier> {
    let in_seconds =
        || Error::input("needs tasks whose work is in GFLOP, not in seconds").at_root_key("policy.ece.slack");
    let gflop = batch.iter().map(|task| task.work.gflop()).sum::<Option<f64>>().ok_or_else(in_seconds)?;
    let may_work = |host: &Worker| host.slots() > 0 && batch.iter().any(|task| task.may_run_on(host.id()));
    for host in round.hosts().iter().filter(|host| may_work(host)) {
        ranked::busy_watts(host, round.topology())?;
    }
    Frontier::new(gflop.max(f64::MIN_POSITIVE), round.hosts(), may_work).ok_or_else(in_seconds)
}

/// How long `task` is expected to hold a slot of `host`.
fn seconds_for(round: &Round, task: &Task, host: &Worker) -> f64 {
    let topology = round.topology();
    let link = topology.links_from(host.id().node()).first().filter(|_| !task.preferred().contains(&host.id()));
    let fetch = link.map_or(0.0, |link| task.input().as_f64() / topology.link(link.reverse()).rate.bytes_per_sec());
    task.seconds_on(host) + fetch / FETCH_SHARE
}

/// The positions, rising, of the `lengths` whose sum comes nearest to `room` from below. It starts from the greedy
/// answer, so long items should come first.
fn best_subset(lengths: &[f64], room: f64) -> Vec<usize> {
    let (mut best, mut least_left) = (Vec::new(), f64::INFINITY);
    let (mut chosen, mut left, mut next) = (Vec::new(), room, 0);
    for _ in 0..=lengths.len() + SEARCH_BUDGET {
        if let Some(&length) = lengths.get(next) {
            if length <= left {
                chosen.push(next);
                left -= length;
            }
            next += 1;
            continue;
        }
        if left < least_left {
            (best, least_left) = (chosen.clone(), left);
        }
        let Some(last) = chosen.pop().filter(|_| best.len() < lengths.len()) else { break };
        (left, next) = (left + lengths[last], last + 1);
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_better_fit_than_the_greedy_one() {
        assert_eq!(best_subset(&[7.0, 6.0, f64::INFINITY, 4.0, 2.5], 10.0), [1, 3]);
        assert_eq!(best_subset(&[2.0, 1.0], 10.0), [0, 1]);
        assert!(best_subset(&[2.0], -1.0).is_empty());
    }
}
