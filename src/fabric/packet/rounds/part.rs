//! The event loop of one part.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::fabric::packet::calendar::CHUNK;
use crate::fabric::packet::hosts::Hosts;
use crate::fabric::packet::network::{Mail, Network};
use crate::fabric::packet::target::Role;

/// The events of stale timers are swept out when the distant events have doubled, and are at least this many.
const FEWEST_SWEPT: usize = 4096;

/// What a part is to do in one round.
#[derive(Clone)]
pub struct Orders {
    /// No part has events before the first.
    pub first_tick: u64,
    pub last_tick: u64,
    /// What was sent in the last window, if this round opens another.
    pub mail: Option<Mail>,
    /// It stops early after so many events, unless a flow has ended.
    pub budget: usize,
    /// Whether the network's state outgrows a core's own cache.
    pub prefetches: bool,
}

/// What is kept of a part from round to round.
#[derive(Default)]
pub struct Log {
    /// Of all rounds, and of the last.
    pub events: u64,
    pub last_events: u64,
    /// Whether the last round reached its last tick, or that of an interruption.
    pub is_done: bool,
    /// These three are noted while the part is in its thread's cache.
    pub next_tick: Option<u64>,
    pub has_mail: bool,
    pub has_news: bool,
    pub panic: Option<String>,
    sweep_at: usize,
}

impl Log {
    pub fn look_ahead(&mut self, network: &Network) {
        (self.next_tick, self.has_mail) = (network.calendar.next_tick(), !network.outbox.addressees.is_empty());
    }
}

pub struct Part<'a> {
    pub network: &'a mut Network,
    pub hosts: &'a mut Hosts,
    pub log: &'a mut Log,
}

impl Part<'_> {
    /// Users' algorithms and balancers run here, on any thread, so a panic is caught and left in the log.
    pub fn run(mut self, orders: &Orders) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.follow(orders))) {
            self.log.panic = Some(message_of(&*panic).into());
        }
    }

    fn follow(&mut self, orders: &Orders) {
        self.network.resume_at(orders.first_tick);
        orders.mail.iter().for_each(|mail| self.network.receive(mail));
        if self.network.calendar.distant_len() >= self.log.sweep_at.max(FEWEST_SWEPT) {
            self.sweep_stale_timers();
        }
        self.network.sweep_telemetry();
        self.network.calendar.set_last_tick(orders.last_tick);
        let run = match (self.network.has_captures(), orders.prefetches) {
            (true, _) => run_ticks::<true, false, false>,
            (false, true) => run_ticks::<false, true, false>,
            (false, false) if self.network.is_alone() => run_ticks::<false, false, true>,
            (false, false) => run_ticks::<false, false, false>,
        };
        (self.log.last_events, self.log.is_done) = run(self.network, self.hosts, orders.budget);
        self.log.events += self.log.last_events;
        let has_trouble = self.network.suspects_deadlock.is_some() || self.network.balancing.fault.is_some();
        self.log.has_news = has_trouble || self.hosts.tally.fault.is_some() || !self.hosts.tally.ends.is_empty();
    }

    pub fn sweep_stale_timers(&mut self) {
        self.network.calendar.retain_distant(|event| !self.hosts.is_stale(event));
        self.log.sweep_at = 2 * self.network.calendar.distant_len();
    }
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap_or("no message")
}

/// Returns how many events it ran, and whether it reached the calendar's limit.
#[inline(never)]
fn run_ticks<const CAPTURING: bool, const PREFETCHING: bool, const ALONE: bool>(
    network: &mut Network,
    hosts: &mut Hosts,
    budget: usize,
) -> (u64, bool) {
    let mut events = 0;
    while let Some(mut batch) = network.calendar.next_batch() {
        if PREFETCHING {
            (0..CHUNK as usize).step_by(2).for_each(|offset| network.calendar.prefetch(batch, offset));
        }
        let mut chunk = network.calendar.open_chunk(&mut batch);
        if PREFETCHING {
            (0..CHUNK as usize).step_by(2).for_each(|offset| network.calendar.prefetch(batch, offset));
            chunk.clone().for_each(|position| prefetch(network, hosts, position));
        }
        while !chunk.is_empty() {
            let next = if batch.is_empty() { 0..0 } else { network.calendar.open_chunk(&mut batch) };
            events += chunk.len();
            for (offset, position) in chunk.clone().enumerate() {
                // While one chunk runs, the state for the next is fetched, and the events of the one after.
                if PREFETCHING && offset < next.len() {
                    network.calendar.prefetch(batch, offset);
                    prefetch(network, hosts, next.start + offset);
                }
                if CAPTURING {
                    network.capture(position);
                }
                if !network.forward::<ALONE>(position) {
                    hosts.on_event(position, network);
                }
            }
            network.calendar.close_chunk(std::mem::replace(&mut chunk, next).start);
        }
        if events >= budget && hosts.tally.ends.is_empty() {
            return (events as u64, false);
        }
    }
    (events as u64, true)
}

#[inline(always)]
fn prefetch(network: &Network, hosts: &mut Hosts, position: usize) {
    let event = network.calendar.event(position);
    if event.target.is(Role::End) { hosts.prefetch(event, network) } else { network.prefetch(event) }
}
