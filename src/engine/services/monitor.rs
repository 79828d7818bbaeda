//! Blender's Monitor module: it measures what each pair of services sends, and has the placer move containers after it.

use std::collections::VecDeque;

use crate::engine::Opening;
use crate::model::random::Stream;
use crate::model::{Bytes, Result, Time};
use crate::policy::containers::{Assessment, ClusterPlacer, Move};
use crate::policy::dispatch::MonitorSettings;
use crate::policy::probe::MigrationSettings;
use crate::workload::cluster::{Cluster, Placement};

pub struct Monitor {
    placer: Box<dyn ClusterPlacer>,
    settings: MonitorSettings,
    migration: MigrationSettings,
    /// The weight of the past in each pair's traffic.
    smoothing: f64,
    /// The cluster with its traffic as it is believed to be.
    believed: Cluster,
    /// What each pair has delivered since `counting_since`.
    counted: Vec<Bytes>,
    counting_since: Time,
    /// Each with the time at which it arrives, and every pair's Mbit/s.
    reports: VecDeque<(Time, Vec<f64>)>,
    noise: Stream,
}

/// Moves that are worth making, and the cost of the believed traffic before and after them.
pub struct Plan {
    pub moves: Vec<Move>,
    pub costs: [f64; 2],
}

impl Monitor {
    pub fn new(placer: Box<dyn ClusterPlacer>, cluster: &Cluster, start: Time, opening: &Opening) -> Self {
        let policy = &opening.experiment.policies.settings;
        Self {
            placer,
            settings: policy.monitor,
            migration: policy.migration.clone(),
            smoothing: policy.probe.smoothing,
            believed: cluster.clone(),
            counted: vec![Bytes::ZERO; cluster.pairs.len()],
            counting_since: start,
            reports: VecDeque::new(),
            noise: opening.random("monitor"),
        }
    }

    pub fn count(&mut self, pair: usize, delivered: Bytes) {
        self.counted[pair] += delivered;
    }

    pub fn next_report(&self) -> Time {
        self.counting_since + self.settings.interval
    }

    pub fn next_wake(&self) -> Time {
        self.reports.front().map_or(Time::NEVER, |&(arrival, _)| arrival).min(self.next_report())
    }

    /// Reports what has been counted, and starts anew.
    pub fn send_report(&mut self, now: Time) {
        let seconds = (now - std::mem::replace(&mut self.counting_since, now)).secs();
        let rates = self.counted.iter_mut().map(|bytes| {
            std::mem::take(bytes).as_f64() * 8e-6 / seconds * (1.0 + self.settings.error(&mut self.noise)).max(0.0)
        });
        self.reports.push_back((now + self.settings.delay, rates.collect()));
    }

    /// Takes in the reports that have arrived, and returns whether there were any.
    pub fn take_reports(&mut self, now: Time) -> bool {
        let waiting = self.reports.len();
        while let Some((_, rates)) = self.reports.pop_front_if(|(arrival, _)| *arrival <= now) {
            for (pair, rate) in self.believed.pairs.iter_mut().zip(rates) {
                pair.traffic = self.smoothing * pair.traffic + (1.0 - self.smoothing) * rate;
            }
        }
        self.reports.len() < waiting
    }

    /// The cost of `placement` under the traffic that it believes in.
    pub fn cost(&self, placement: &Placement) -> f64 {
        Assessment::new(&self.believed, placement).scores().cost
    }

    pub fn plan(&mut self, placement: &Placement) -> Result<Option<Plan>> {
        self.believed.current = Some(placement.clone());
        let (goal, moves) = self.placer.migrate(&self.believed, self.migration.max_moves)?;
        let [before, after] = [placement, &goal].map(|placement| self.cost(placement));
        Ok((after < before * (1.0 - self.migration.min_gain)).then_some(Plan { moves, costs: [before, after] }))
    }
}
