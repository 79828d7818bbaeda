//! Runs the parts of the network in rounds, on one thread or on several, with the same result.
//!
//! Time is cut into windows that are no longer than any link between two parts, so nothing that a part sends in one
//! window is due in it. A round runs the busy parts to the end of a window, or as far as the engine lets it, and the
//! first round of a window delivers the mail of the last. What a round does never depends on who does it.

mod governor;
mod part;
mod profile;
mod team;

use std::time::Instant;

use governor::Governor;
use part::{Log, Orders, Part};
use profile::Profile;
use team::{Job, Team};

use super::hosts::Hosts;
use super::network::{Network, WholeNetwork};
use super::target::PartSet;
use crate::model::{Error, Result, Time};

/// How many events pass between looks at the clock.
const EVENTS_PER_LOOK: u64 = 1 << 16;
/// A round with fewer events than this is over before another thread could help.
const FEWEST_SHARED: f64 = 512.0;
/// With fewer events in a tick, the state that is in use fits the cache however large the network is.
const FEWEST_PREFETCHED: f64 = 256.0;

#[derive(Clone, Copy, Debug)]
pub struct Threads {
    pub count: usize,
    /// Every round is shared, whether that pays or not.
    pub insist: bool,
}

pub struct Rounds {
    /// By part.
    logs: Vec<Log>,
    /// Every tick before this one has been run.
    next_tick: u64,
    /// The last tick of the window that the outboxes are from.
    window_end: u64,
    senders: PartSet,
    /// The parts that have had news or captured packets since the caller last took these.
    pub to_hear: PartSet,
    prefetches: bool,
    goes_down: bool,
    events_a_tick: f64,
    threads: Threads,
    team: Option<Team<Shift>>,
    governor: Governor,
    profile: Option<Profile>,
}

/// A part, on its way to a thread and back.
struct Shift {
    network: Box<Network>,
    hosts: Box<Hosts>,
    log: Log,
    /// `None` if it has nothing to do.
    orders: Option<Orders>,
}

impl Job for Shift {
    fn run(&mut self) {
        if let Some(orders) = self.orders.take() {
            run_in_window(Part { network: &mut self.network, hosts: &mut self.hosts, log: &mut self.log }, &orders);
        }
    }
}

fn run_in_window(Part { network, hosts, log }: Part, orders: &Orders) {
    Part { network, hosts, log }.run(orders);
    log.look_ahead(network);
}

impl Rounds {
    pub fn new(network: &WholeNetwork, prefetches: bool, threads: Threads) -> Self {
        let (parts, window_end) = (network.parts.len(), network.window_ticks.map_or(0, |ticks| ticks - 1));
        let (next_tick, senders, to_hear, events_a_tick, team, governor) = Default::default();
        Self {
            logs: std::iter::repeat_with(Log::default).take(parts).collect(),
            next_tick,
            window_end,
            senders,
            to_hear,
            prefetches,
            goes_down: false,
            events_a_tick,
            threads: Threads { count: threads.count.min(parts), ..threads },
            team,
            governor,
            profile: Profile::if_wanted(),
        }
    }

    /// When the engine is told of a flow that ended `at` this time.
    pub fn answer_time(network: &WholeNetwork, at: Time) -> Time {
        let end_of_window = |ticks| network.clock.start_of((network.clock.tick_of(at) / ticks + 1) * ticks);
        network.window_ticks.map_or(at, end_of_window)
    }

    /// No later than the time that has been reached.
    pub fn reached(&self, network: &WholeNetwork) -> Time {
        network.window_ticks.map_or(network.parts[0].calendar.tick_start(), |_| network.clock.start_of(self.next_tick))
    }

    /// Runs towards `limit`, and returns whether it has got there. It stops early for a look at the clock, and when a part
    /// has news.
    ///
    /// A lone part runs the tick of `limit` too. Several leave it for the next call, so that what the engine adds to it
    /// is done in the same round, by all the threads.
    pub fn run(&mut self, limit: Time, network: &mut WholeNetwork, hosts: &mut Vec<Box<Hosts>>) -> Result<bool> {
        let limit = network.clock.tick_of(limit);
        let Some(window) = network.window_ticks else {
            let budget = EVENTS_PER_LOOK as usize;
            let orders = Orders { first_tick: 0, last_tick: limit, mail: None, budget, prefetches: self.prefetches };
            Part { network: &mut network.parts[0], hosts: &mut hosts[0], log: &mut self.logs[0] }.run(&orders);
            return Ok(!self.read_log(0, network)? && self.logs[0].is_done);
        };
        let mut events = 0;
        while self.next_tick < limit {
            for part in std::mem::take(&mut network.entered).iter() {
                self.logs[part].look_ahead(&network.parts[part]);
                self.read_log(part, network)?;
            }
            let Some((busy, orders)) = self.plan(limit, window, network) else { break };
            events += self.run_round(busy, orders, network, hosts)?;
            let mut has_news = false;
            for part in busy.iter() {
                has_news |= self.read_log(part, network)?;
            }
            if has_news || events >= EVENTS_PER_LOOK {
                return Ok(false);
            }
        }
        self.next_tick = self.next_tick.max(limit);
        Ok(true)
    }

    /// Returns whether the part has news.
    fn read_log(&mut self, part: usize, network: &WholeNetwork) -> Result<bool> {
        let log = &mut self.logs[part];
        if let Some(panic) = &log.panic {
            let help = "look at any congestion control or balancer of your own; otherwise it is a fault of rackem";
            return Err(Error::failed(format!("packet mode stopped at a panic: {panic}")).with_help(help));
        }
        if log.has_mail {
            self.senders.insert(part);
        }
        if log.has_news || network.has_captures() {
            self.to_hear.insert(part);
        }
        Ok(std::mem::take(&mut log.has_news))
    }

    /// The next round that has anything to do before the tick `limit`.
    fn plan(&mut self, limit: u64, window: u64, network: &mut WholeNetwork) -> Option<(PartSet, Orders)> {
        let mail_due = (!self.senders.is_empty()).then_some(self.next_tick.max(self.window_end + 1));
        let first_tick =
            self.logs.iter().filter_map(|log| log.next_tick).chain(mail_due).min().filter(|&tick| tick < limit)?;
        let (mut busy, mut mail) = (PartSet::default(), None);
        if first_tick > self.window_end && !self.senders.is_empty() {
            network.mail.collect(std::mem::take(&mut self.senders), &mut network.parts);
            (busy, mail) = (network.mail.addressees, Some(network.mail.clone()));
        }
        if first_tick > self.window_end {
            // Most often it is the next window, which takes no division to find.
            let next = self.window_end + window;
            self.window_end = if first_tick <= next { next } else { (first_tick / window + 1) * window - 1 };
        }
        let last_tick = self.window_end.min(limit - 1);
        let due = self.logs.iter().enumerate().filter(|(_, log)| log.next_tick.is_some_and(|tick| tick <= last_tick));
        due.for_each(|(part, _)| busy.insert(part));
        let prefetches = self.prefetches && self.events_a_tick >= FEWEST_PREFETCHED;
        Some((busy, Orders { first_tick, last_tick, mail, budget: usize::MAX, prefetches }))
    }

    /// Returns how many events it had.
    fn run_round(
        &mut self,
        busy: PartSet,
        orders: Orders,
        network: &mut WholeNetwork,
        hosts: &mut Vec<Box<Hosts>>,
    ) -> Result<u64> {
        let ticks = (orders.last_tick + 1 - orders.first_tick) as f64;
        let is_large = busy.len() > 1 && self.events_a_tick * ticks >= FEWEST_SHARED;
        let began = (is_large && (self.threads.count > 1 || self.profile.is_some())).then(Instant::now);
        if self.threads.count > 1 && (self.threads.insist || (is_large && self.governor.shares())) {
            self.share(busy, &orders, network, hosts)?;
        } else {
            // To and fro, so that a round begins with the parts that are still in the cache.
            self.goes_down = !self.goes_down;
            for part in busy.iter_from(self.goes_down) {
                let (hosts, log) = (&mut hosts[part], &mut self.logs[part]);
                run_in_window(Part { network: &mut network.parts[part], hosts, log }, &orders);
            }
        }
        let by_part = || busy.iter().map(|part| self.logs[part].last_events);
        let events = by_part().sum();
        if let Some(took) = began.map(|began| began.elapsed()) {
            self.governor.observe(events, took);
            self.profile.iter_mut().for_each(|profile| profile.observe(by_part().collect(), took));
        }
        (self.next_tick, self.events_a_tick) =
            (orders.last_tick + 1, self.events_a_tick.midpoint(events as f64 / ticks));
        Ok(events)
    }

    fn share(
        &mut self,
        busy: PartSet,
        orders: &Orders,
        network: &mut WholeNetwork,
        hosts: &mut Vec<Box<Hosts>>,
    ) -> Result<()> {
        let team = match &mut self.team {
            Some(team) => team,
            none => none.insert(Team::start(hosts.len(), self.threads.count)?),
        };
        let parts = network.parts.drain(..).zip(hosts.drain(..)).zip(self.logs.drain(..)).enumerate();
        let shifts = parts.map(|(part, ((network, hosts), log))| Shift {
            network,
            hosts,
            log,
            orders: busy.contains(part).then(|| orders.clone()),
        });
        team.run(shifts);
        for shift in team.collect() {
            network.parts.push(shift.network);
            hosts.push(shift.hosts);
            self.logs.push(shift.log);
        }
        Ok(())
    }

    /// Whether anything but stale timers is left, once all up to the limit of time has been run.
    pub fn has_events(&mut self, network: &mut WholeNetwork, hosts: &mut [Box<Hosts>]) -> bool {
        let mut parts = network.parts.iter_mut().zip(hosts).zip(&mut self.logs);
        parts.any(|((network, hosts), log)| {
            Part { network, hosts, log }.sweep_stale_timers();
            !network.calendar.is_empty() || !network.outbox.addressees.is_empty()
        })
    }

    /// Returns how many events there have been.
    pub fn finish(self) -> u64 {
        self.profile.iter().for_each(|profile| profile.print(self.logs.len()));
        self.logs.iter().map(|log| log.events).sum()
    }
}
