//! How a tenant that infers capacities learns them: a Poisson stream of probes, and rounds of inference.

use std::sync::Arc;

use rand::RngExt;

use super::app::App;
use super::probes::{self, Probes};
use super::tables::ESTIMATES;
use super::truth::Truth;
use crate::engine::Opening;
use crate::engine::access::{Hosting, Measuring, Moving, Reporting};
use crate::model::random::Stream;
use crate::model::{Rate, Result, Time};
use crate::policy::probe::{Estimator, Explorer, Map, ProbeSettings, Purpose, Sighting};

pub struct Survey {
    map: Arc<Map>,
    settings: ProbeSettings,
    round: Time,
    /// A scheduler may hold the application back, and then its throughput is only a floor.
    is_scheduled: bool,
    all_slots: f64,
    pub probes: Probes,
    pub estimator: Estimator,
    explorer: Explorer,
    arrivals: Stream,
    next_probe: Time,
    next_round: Time,
}

impl Survey {
    pub fn new(map: &Arc<Map>, opening: &Opening, start: Time) -> Self {
        let (hosts, policy) = (&opening.experiment.hosts, &opening.experiment.policies.settings);
        Self {
            map: map.clone(),
            settings: policy.probe.clone(),
            round: policy.infer.round,
            is_scheduled: opening.is_scheduled,
            all_slots: map.topology.hosts().map(|host| f64::from(hosts.get(host).slots)).sum(),
            probes: Probes::default(),
            estimator: Estimator::new(map.clone(), &policy.infer, opening.random("inference")),
            explorer: Explorer::new(map.clone(), opening.random("exploration")),
            arrivals: opening.random("probes"),
            next_probe: Time::ZERO,
            next_round: start + policy.infer.round,
        }
    }

    pub fn next_wake(&self) -> Time {
        self.next_probe.min(self.next_round).min(self.probes.due())
    }

    /// Reads the probes that have run their time.
    pub fn collect(&mut self, world: &mut (impl Moving + Hosting + Reporting), app: &mut App) -> Result<()> {
        while let Some((purpose, sightings)) = self.probes.finish_due(world, app)? {
            let Some(sighting) = sightings.first() else { continue };
            let [from, to] = [sighting.src, sighting.dst].map(|host| self.map.topology.rack_of(host));
            // A probe inside a rack says nothing of the way out of it.
            if from != to {
                [from, to].into_iter().for_each(|rack| self.explorer.mark_measured(rack, world.now()));
                if self.settings.follow_up
                    && purpose != Purpose::FollowUp
                    && sightings.iter().any(|sighting| self.estimator.is_good_news(sighting))
                {
                    self.explorer.follow_up(from, to);
                }
            }
            self.estimator.note(&sightings);
        }
        Ok(())
    }

    /// Takes the application's own traffic as evidence.
    pub fn note_traffic(&mut self, mut sightings: Vec<Sighting>, now: Time) {
        for sighting in &mut sightings {
            sighting.flat_out &= !self.is_scheduled;
            let [from, to] = [sighting.src, sighting.dst].map(|host| self.map.topology.rack_of(host));
            if sighting.flat_out && from != to {
                [from, to].into_iter().for_each(|rack| self.explorer.mark_measured(rack, now));
            }
        }
        self.estimator.note(&sightings);
    }

    /// Ends the round if its time has come or it is `urgent`. Returns whether that brought anything new.
    pub fn infer(&mut self, now: Time, urgent: bool) -> bool {
        if now < self.next_round && !urgent {
            return false;
        }
        self.next_round = now + self.round;
        self.estimator.end_round()
    }

    /// Starts a probe if one is due and `allowed`. The rate follows the number of `vms` that the tenant pays for.
    pub fn probe(
        &mut self,
        world: &mut (impl Moving + Hosting + Reporting),
        app: &mut App,
        vms: usize,
        allowed: bool,
    ) -> Result<()> {
        if world.now() < self.next_probe {
            return Ok(());
        }
        // The first call only starts the stream.
        if allowed && self.next_probe > Time::ZERO {
            let open = probes::open_ends(world, app);
            if let Some((purpose, from, to)) = self.explorer.next(world.now(), |rack| open[rack.index()].len()) {
                let ends = [open[from.index()][0], open[to.index()][usize::from(from == to)]];
                self.probes.start(world, app, purpose, ends, &self.settings)?;
            }
        }
        let per_second = self.settings.rate / 60.0 * vms as f64 / self.all_slots;
        let gap = Time::from_secs_f64(self.arrivals.sample::<f64, _>(rand_distr::Exp1) / per_second);
        self.next_probe = world.now() + gap.max(Time::from_micros(1));
        Ok(())
    }

    /// Writes what is believed of each link beside the truth, which only the results see.
    pub fn record(&self, world: &mut (impl Measuring + Reporting), name: &str, truth: &Truth) -> Result<()> {
        for (index, link) in self.map.links.iter().enumerate().filter(|(_, link)| !link.cables.is_empty()) {
            let cables = || link.cables.iter().copied();
            let count = link.cables.len() as f64;
            let rate = cables().map(|cable| self.map.nominal(cable)).sum::<f64>() / count;
            let truth = cables().map(|cable| truth.available(world, cable)).sum::<f64>() / count;
            let share = self.estimator.estimate(index);
            let rates = [rate, share.mean * rate, share.low * rate, share.high * rate, truth];
            let rates = rates.map(|rate| Rate::from_bytes_per_sec(rate.round()).into());
            world.record_row(
                &ESTIMATES,
                &[
                    &[world.now().into(), name.into(), (&*link.name()).into()],
                    &rates[..],
                    &[(&*link.from).into(), (&*link.to).into()],
                ]
                .concat(),
            )?;
        }
        Ok(())
    }
}
