//! What the dispatcher knows of the hosts: their reports, which come late and wrong, and the forecasts made from those.

use std::collections::VecDeque;

use serde_json::json;

use crate::engine::Experiment;
use crate::engine::access::Reporting;
use crate::model::random::{self, Stream};
use crate::model::{HostId, Result, Time, limits};
use crate::policy::Worker;
use crate::policy::dispatch::MonitorSettings;
use crate::policy::forecast::{self, Forecaster, Scored, Scores};
use crate::workload::jobs::Shares;

/// A model that learns keeps some 400 kB for each host.
const MOST_MODELLED_HOSTS: u64 = 20_000;

pub struct Reports {
    settings: MonitorSettings,
    pub next_report: Time,
    /// Each with the time at which it arrives, and every host's load.
    under_way: VecDeque<(Time, Vec<Shares>)>,
    /// The hosts that have turned a task away, each with the time until which the dispatcher believes it.
    objections: VecDeque<(Time, HostId)>,
    hosts: Vec<Known>,
    forecaster: Option<String>,
    learns: bool,
    horizon: usize,
    noise: Stream,
}

#[derive(Default)]
struct Known {
    forecaster: Option<Scored>,
    load: Shares,
    forecast: Shares,
}

impl Reports {
    pub fn new(experiment: &Experiment, needs_forecasts: bool) -> Result<Self> {
        let (settings, context) = (&experiment.policies.settings, experiment.policy_context("forecaster".into()));
        let forecaster = settings.forecaster.clone().or(needs_forecasts.then(|| forecast::LAST.into()));
        let build = |name: &str| experiment.policies.build::<dyn Forecaster>(name, "policy.forecaster", &context);
        let learns = forecaster.as_deref().map(build).transpose()?.is_some_and(|built| built.learns());
        if learns {
            let count = experiment.hosts.iter().filter(|(_, host)| host.slots > 0).count() as f64;
            limits::check(count, MOST_MODELLED_HOSTS, "hosts with a model")
                .map_err(|error| error.at_root_key("policy.forecaster"))?;
        }
        let hosts = experiment.hosts.iter().map(|(_, host)| {
            let built = forecaster.as_deref().filter(|_| host.slots > 0).map(build).transpose()?;
            Ok(Known { forecaster: built.map(|built| Scored::new(built, settings.horizon)), ..Known::default() })
        });
        Ok(Self {
            hosts: hosts.collect::<Result<_>>()?,
            settings: settings.monitor,
            next_report: Time::ZERO,
            under_way: VecDeque::new(),
            objections: VecDeque::new(),
            forecaster,
            learns,
            horizon: settings.horizon,
            noise: random::stream(experiment.seed, "monitor"),
        })
    }

    pub fn has_forecasts(&self) -> bool {
        self.forecaster.is_some()
    }

    pub fn next_arrival(&self) -> Time {
        self.under_way.front().map_or(Time::NEVER, |&(arrival, _)| arrival)
    }

    /// Sends every host's load, if a report is due.
    pub fn send(&mut self, now: Time, loads: impl Iterator<Item = Shares>) {
        if now >= self.next_report {
            let mut blur = |share: f64| (share + self.settings.error(&mut self.noise)).clamp(0.0, 1.0);
            self.under_way.push_back((now + self.settings.delay, loads.map(|load| load.map(&mut blur)).collect()));
            self.next_report = now.next_multiple_of(self.settings.interval);
        }
    }

    /// Shows the dispatcher the reports that have arrived, and lets old objections lapse.
    pub fn deliver(&mut self, now: Time, workers: &mut [Worker]) {
        while let Some((_, loads)) = self.under_way.pop_front_if(|(arrival, _)| *arrival <= now) {
            for ((known, load), worker) in self.hosts.iter_mut().zip(loads).zip(&mut *workers) {
                known.take(load, self.horizon);
                known.show(worker);
            }
        }
        while let Some((_, host)) = self.objections.pop_front_if(|(until, _)| *until <= now) {
            self.hosts[host.index()].show(&mut workers[host.index()]);
        }
    }

    /// A host that turns a task away says what its `load` is, and that stands in for its report `until` then.
    pub fn object(&mut self, worker: &mut Worker, load: Shares, until: Time) {
        (worker.load, worker.forecast) = (load, load);
        self.objections.push_back((until, worker.id));
    }

    pub fn report(&self, world: &mut impl Reporting) {
        let Some(name) = &self.forecaster else { return };
        let mut scores = Scores::default();
        self.hosts.iter().flat_map(|host| &host.forecaster).for_each(|forecaster| scores.add(&forecaster.scores));
        let mut values = json!(scores);
        (values["model"], values["horizon"]) = (json!(name), json!(self.horizon));
        let line = |[precision, recall, onsets]: [String; 3]| {
            format!("precision {precision}, recall {recall}, onsets {onsets}")
        };
        let mut text = format!("forecasts by {name}: {}", line(scores.model().percentages()));
        if self.learns {
            text += &format!("\nforecasts by last: {}", line(scores.last().percentages()));
        }
        world.report_for_run("forecast", values, text);
    }
}

impl Known {
    /// With a longer horizon, a bottleneck in the very next step still counts.
    fn take(&mut self, load: Shares, horizon: usize) {
        (self.load, self.forecast) = (load, load);
        let Some(scored) = &mut self.forecaster else { return };
        scored.step(&load, &mut self.forecast);
        if horizon > 1 {
            let mut next = Shares::default();
            scored.forecast(&load, 1, &mut next);
            self.forecast = std::array::from_fn(|resource| self.forecast[resource].max(next[resource]));
        }
    }

    fn show(&self, worker: &mut Worker) {
        (worker.load, worker.forecast) = (self.load, self.forecast);
    }
}
