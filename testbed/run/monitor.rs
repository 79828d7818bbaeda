//! Watches the queues and the CPUs while flows run.

use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;

use super::messages::LinkFindings;
use crate::testbed::error::Result;
use crate::testbed::network::Network;
use crate::testbed::plan::{Link, Plan};
use crate::testbed::port::Counters;

/// Links take turns beyond this many, so that watching costs the same on any network.
const LINKS_PER_SAMPLE: usize = 12;
/// A queue stands once this many samples in a row have seen it.
const STANDING: u32 = 3;

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    rate: f64,
    counters: Counters,
    /// How many samples in a row, up to this one, found a queue.
    streak: u32,
}

pub struct Monitor {
    pub links: Vec<LinkFindings>,
    /// By link: whether the kernel queues for it.
    has_port: Vec<bool>,
    last: Vec<Option<Sample>>,
    next_link: usize,
    /// When the current and the previous pass over the links began.
    passes: [Instant; 2],
    /// A queue smaller than this may be a passing burst.
    least_backlog: u64,
}

impl Monitor {
    pub fn new(plan: &Plan) -> Self {
        Self {
            links: vec![LinkFindings::default(); plan.links.len()],
            has_port: plan.links.iter().map(|link| link.from < plan.namespace_count()).collect(),
            last: vec![None; plan.links.len()],
            next_link: 0,
            passes: [Instant::now(); 2],
            least_backlog: u64::from(2 * plan.sizes().packet),
        }
    }

    /// `watched` gives the links that may be busy, in order, from a first one.
    pub fn sample<I: Iterator<Item = usize>>(
        &mut self,
        network: &mut Network,
        watched: impl Fn(usize) -> I,
    ) -> Result<()> {
        if self.next_link == 0 {
            self.passes = [Instant::now(), self.passes[0]];
        }
        let has_port = &self.has_port;
        let ports = watched(self.next_link).take_while(|&link| link < has_port.len()).filter(|&link| has_port[link]);
        let mut links = ports.take(LINKS_PER_SAMPLE + 1).collect::<Vec<_>>().into_iter();
        for link in links.by_ref().take(LINKS_PER_SAMPLE) {
            let counters = network.port_counters(link)?;
            // One empty look may be the moment after a late timer was made up for.
            let was_queued = self.previous(link).is_some_and(|last| last.counters.queued > 0);
            // On an emulated network, what a shaper let through early would only wait at the wire, unseen by its sender.
            let is_backlogged = (counters.queued > 0 || was_queued) && network.wire.is_none();
            network.set_burst(link, if is_backlogged { Link::BACKLOGGED_BURST } else { network.plan.idle_burst() })?;
            self.record(link, network.rate(link), counters);
        }
        self.next_link = links.next().unwrap_or(0);
        Ok(())
    }

    /// The link's sample from the pass before, if it had flows then.
    fn previous(&self, link: usize) -> Option<Sample> {
        self.last[link].filter(|last| last.at >= self.passes[1])
    }

    fn record(&mut self, link: usize, rate: f64, counters: Counters) {
        let at = Instant::now();
        let previous = self.previous(link).filter(|last| last.rate == rate);
        let streak = if counters.queued < self.least_backlog { 0 } else { previous.map_or(0, |last| last.streak) + 1 };
        self.last[link] = Some(Sample { at, rate, counters, streak });

        let findings = &mut self.links[link];
        let span = previous.map_or(self.passes[0] - self.passes[1], |last| at - last.at);
        findings.counters.queued_byte_seconds += counters.queued as f64 * span.as_secs_f64();
        findings.counters.most_queued = findings.counters.most_queued.max(counters.queued);
        if let Some(last) = previous.filter(|_| streak >= STANDING) {
            findings.backlogged += span;
            findings.backlogged_sent += (counters.bytes - last.counters.bytes) as f64;
            findings.backlogged_allowed += rate * span.as_secs_f64();
        }
    }
}

/// Adds up the time in which the CPUs were short. It belongs to the thread that drives the sockets.
#[derive(Default)]
pub struct Strain {
    /// No CPU that this process may use was idle.
    pub saturated: Duration,
    /// This thread ran all the time, or as much as a saturated machine would let it.
    pub overworked: Duration,
    window: Option<Usage>,
}

#[derive(Clone, Copy)]
struct Usage {
    at: Instant,
    own: Duration,
    machine: Ticks,
}

#[derive(Clone, Copy, Default)]
struct Ticks {
    idle: u64,
    all: u64,
}

impl Strain {
    /// The kernel counts in hundredths of a second.
    const WINDOW: Duration = Duration::from_millis(100);

    /// Call this often, with whether any flow is running.
    pub fn observe(&mut self, active: bool) {
        if active && self.window.is_some_and(|start| start.at.elapsed() < Self::WINDOW) {
            return;
        }
        let next = active.then(usage).flatten();
        if let (Some(start), Some(end)) = (self.window, next) {
            let span = end.at - start.at;
            let idle = end.machine.idle.saturating_sub(start.machine.idle);
            let saturated = idle * 20 < end.machine.all.saturating_sub(start.machine.all);
            if saturated {
                self.saturated += span;
            }
            if end.own - start.own > span.mul_f64(if saturated { 0.4 } else { 0.9 }) {
                self.overworked += span;
            }
        }
        self.window = next;
    }
}

fn usage() -> Option<Usage> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).ok()?;
    let machine = parse_ticks(&std::fs::read_to_string("/proc/stat").ok()?, &allowed);
    Some(Usage { at: Instant::now(), own: ClockId::CLOCK_THREAD_CPUTIME_ID.now().ok()?.into(), machine })
}

fn parse_ticks(stat: &str, allowed: &CpuSet) -> Ticks {
    let mut ticks = Ticks::default();
    for line in stat.lines().filter_map(|line| line.strip_prefix("cpu")).filter(|line| !line.starts_with(' ')) {
        let numbers: Vec<u64> = line.split(' ').filter_map(|number| number.parse().ok()).collect();
        if let [cpu, user, nice, system, idle, waiting, interrupts, soft, stolen, ..] = numbers[..]
            && allowed.is_set(cpu as usize) == Ok(true)
        {
            ticks.idle += idle + waiting;
            ticks.all += user + nice + system + idle + waiting + interrupts + soft + stolen;
        }
    }
    ticks
}
