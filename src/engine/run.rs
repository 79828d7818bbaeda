//! Takes an experiment from its start to its end.

use super::access::{Measuring, Shaping};
use super::alone::Alone;
use super::network::Network;
use super::slots::Slots;
use super::steering::Steering;
use super::world::Ledger;
use super::{AnyDriver, Engine, Event, Experiment, Recorder, World};
use crate::fabric::{self, LinkReport, Report};
use crate::model::{Error, Result, Time, limits, random};
use crate::topology::Link;
use crate::workload::Extent;

/// How long after the last event a cut network is called stuck. Bytes already past the cut may still arrive.
const GRACE: Time = Time::from_secs(1);

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The time in the scenario.
    pub now: Time,
    /// A rough share of the whole run, from 0 to 1.
    pub share: f64,
    /// How many flows have finished.
    pub finished_flows: u64,
}

/// Told of a run's progress, often. It returns whether the run should go on.
pub type Watch<'a> = &'a mut dyn FnMut(Progress) -> bool;

#[derive(Debug)]
pub struct Outcome {
    pub elapsed: Time,
    /// False if it was interrupted, or has failed.
    pub complete: bool,
    pub failure: Option<Error>,
    pub report: Report,
}

impl Outcome {
    /// The share of a link's nominal rate that it carried over the whole run.
    pub fn utilization(&self, link: &Link, report: &LinkReport) -> f64 {
        let room = link.rate.bytes_per_sec() * self.elapsed.secs();
        if room > 0.0 { report.bytes.as_f64() / room } else { 0.0 }
    }
}

impl Engine<'_> {
    pub fn run(self, recorder: &mut dyn Recorder, watch: Watch) -> Result<Outcome> {
        let (experiment, extent) = (self.experiment, self.extent());
        let footprint = self.footprint(experiment.mode);
        let mut counted = 0;
        let ledgers = self.drivers.iter().enumerate().map(|(index, driver)| {
            let workload = self.workloads.get(index);
            let (transport, settings) = workload.map_or((0, &experiment.transport), |own| experiment.transport_of(own));
            let (first, flows) = (counted, driver.extent().flows);
            counted += if self.indices_are_ids { 0 } else { flows };
            Ledger {
                first_id: (flows > 0).then_some(first),
                ended: Vec::new(),
                awaits_ends: driver.awaits_ends(),
                transport,
                reuses_connections: settings.reuse,
            }
        });
        let fabric = fabric::open(experiment.mode, &self.setup)?;
        let mut traffic = self.steering.traffic(experiment.seed);
        traffic.is_viewed = self.is_viewed();
        traffic.finds_bottlenecks = recorder.wants_bottlenecks();
        let world = World {
            now: Time::ZERO,
            network: Network::new(
                experiment.topology.clone(),
                fabric,
                experiment.transport.efficiency(),
                experiment.seed,
            ),
            alone: Alone {
                stores_and_forwards: fabric::has_segments(experiment.mode, &self.setup),
                transports: self.setup.transports().cloned().collect(),
            },
            traffic,
            transfers: Default::default(),
            routes: Default::default(),
            footprint,
            timers: Default::default(),
            stops: Default::default(),
            residents: vec![0; experiment.topology.host_count()],
            slots: Slots::new(&experiment.topology, &experiment.hosts, random::stream(experiment.seed, "slots")),
            recorder,
            changes: Default::default(),
            first_treatment: self.steering.first_treatment(),
            driver: 0,
            ledgers: ledgers.collect(),
            next_id: extent.flows,
            tally: Default::default(),
            halted: false,
            failure: None,
            logs: self.logs,
        };
        let wakes = vec![Time::ZERO; self.drivers.len()];
        let (steering, drivers, events) = (self.steering, self.drivers, &experiment.events[..]);
        Running { experiment, extent, world, steering, drivers, wakes, events, next_verdict: Time::NEVER }.run(watch)
    }
}

struct Running<'a> {
    experiment: &'a Experiment,
    extent: Extent,
    world: World<'a>,
    steering: Steering,
    drivers: Vec<AnyDriver>,
    /// When each driver wants to be woken.
    wakes: Vec<Time>,
    /// Those still to come.
    events: &'a [Event],
    /// When to look for flows that a cut has stranded for good.
    next_verdict: Time,
}

impl Running<'_> {
    fn run(mut self, watch: Watch) -> Result<Outcome> {
        let stop_at = self.experiment.duration.unwrap_or(Time::NEVER);
        let mut ended = Vec::new();
        let mut complete = true;
        loop {
            self.act()?;
            if self.world.halted || self.world.now >= stop_at || self.is_over() {
                break;
            }
            if !watch(self.progress()) {
                (complete, self.world.halted) = (false, true);
                break;
            }
            if stop_at == Time::NEVER {
                self.refuse_if_stuck()?;
            }
            let until = self.next_time().min(stop_at).min(limits::MAX_TIME);
            self.world.now = self.world.network.fabric.advance(until, &mut ended)?;
            self.world.slots.meter.advance_to(self.world.now);
            while !ended.is_empty() {
                ended.drain(..).try_for_each(|end| self.world.flow_ended(&end))?;
                self.world.network.fabric.more_ends(&mut ended);
            }
        }
        self.finish(complete)
    }

    /// Does all that is due now. The order of ties is: flow ends, events, timers, drivers in turn, the scheduler.
    fn act(&mut self) -> Result<()> {
        while let [event, later @ ..] = self.events
            && event.at <= self.world.now
        {
            self.events = later;
            self.apply(event)?;
        }
        loop {
            self.world.fire_timers()?;
            if !self.wake_drivers()? {
                return self.steering.run_if_due(&mut self.world);
            }
        }
    }

    fn apply(&mut self, event: &Event) -> Result<()> {
        self.world.set_shares(&event.shares)?;
        for &(rack, count) in &event.free_slots {
            self.world.slots.leave_free(&self.experiment.topology, rack, count);
        }
        self.wakes.fill(self.world.now);
        if self.events.is_empty() && self.world.network.has_failures() && self.experiment.duration.is_none() {
            self.next_verdict = self.world.now + GRACE;
        }
        Ok(())
    }

    /// Returns whether any was due.
    fn wake_drivers(&mut self) -> Result<bool> {
        let mut any = false;
        for (index, (driver, wake)) in self.drivers.iter_mut().zip(&mut self.wakes).enumerate() {
            if *wake > self.world.now && self.world.ledgers[index].ended.is_empty() {
                continue;
            }
            let mut ended = std::mem::take(&mut self.world.ledgers[index].ended);
            self.world.driver = index;
            *wake = driver.wake(&mut self.world, &ended)?;
            ended.clear();
            self.world.ledgers[index].ended = ended;
            any = true;
        }
        Ok(any)
    }

    /// Cross traffic keeps a run going only if there is nothing else.
    fn is_over(&self) -> bool {
        let tally = &self.world.tally;
        let has_work = || tally.sized > 0 || tally.has_jobs || self.drivers.iter().any(|driver| driver.is_work());
        tally.unfinished == 0
            && (tally.background == 0 || has_work())
            && self.drivers.iter().all(|driver| driver.is_done())
    }

    fn next_time(&self) -> Time {
        let others = [self.world.next_timer(), self.next_event(), self.steering.next_run(), self.next_verdict];
        self.wakes.iter().copied().chain(others).min().unwrap_or(Time::NEVER)
    }

    fn next_event(&self) -> Time {
        self.events.first().map_or(Time::NEVER, |event| event.at)
    }

    fn refuse_if_stuck(&mut self) -> Result<()> {
        let world = &self.world;
        if world.now >= self.next_verdict {
            // Doubling keeps these looks cheap in a long run.
            self.next_verdict = world.now + world.now.max(GRACE);
            if let Some(&key) = world.stranded().iter().find(|key| world.transfers[key.slot()].must_finish()) {
                return Err(world.cut_off(key));
            }
        }
        let drivers_wait =
            || self.drivers.iter().zip(&self.wakes).all(|(driver, &wake)| driver.is_done() || wake == Time::NEVER);
        let nothing_due = || world.next_timer().min(self.next_event()).min(self.steering.asked_for()) == Time::NEVER;
        if world.now >= limits::MAX_TIME || (!world.anything_sends() && nothing_due() && drivers_wait()) {
            return Err(self.stuck());
        }
        Ok(())
    }

    fn stuck(&self) -> Error {
        let world = &self.world;
        if let Some(&key) = world.stranded().first() {
            return world.cut_off(key);
        }
        let first =
            world.transfers.iter().filter(|(_, transfer)| transfer.is_sized()).map(|(_, transfer)| transfer.id).min();
        let waiting = self.drivers.iter().zip(&self.experiment.workloads).find(|(driver, _)| !driver.is_done());
        match (first, waiting) {
            (Some(id), _) if world.traffic.all_paused() => {
                Error::failed(format!("flow {id} can never finish: the scheduler keeps every flow paused"))
            }
            (Some(id), _) => Error::input(format!("flow {id} has not finished after 100 days, the longest run"))
                .with_help("raise the rates, shrink the sizes, or set `duration`"),
            (None, Some((driver, workload))) => Error::input(format!("can never finish: {}", driver.stuck_on()))
                .at_key(&workload.name)
                .at_key("workload"),
            (None, None) => Error::input("there is only cross traffic, and it never stops").with_help("set `duration`"),
        }
    }

    fn progress(&self) -> Progress {
        let World { now, tally, .. } = self.world;
        let by_time = self.experiment.duration.map_or(0.0, |duration| now.secs() / duration.secs());
        let share = by_time.max(tally.finished_bytes / self.extent.bytes.max(1.0)).min(1.0);
        Progress { now, share, finished_flows: tally.sized - tally.unfinished }
    }

    fn finish(mut self, complete: bool) -> Result<Outcome> {
        self.world.network.fabric.halt()?;
        for (index, driver) in self.drivers.iter_mut().enumerate() {
            self.world.driver = index;
            driver.finish(&mut self.world)?;
        }
        self.world.abandon_all()?;
        let World { now: elapsed, failure, network, .. } = self.world;
        Ok(Outcome { elapsed, complete: complete && failure.is_none(), failure, report: network.fabric.finish()? })
    }
}
