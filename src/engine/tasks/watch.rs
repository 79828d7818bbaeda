//! Samples every host once a second, forecasts its load, and writes its severities.

use std::sync::LazyLock;

use serde_json::json;

use super::monitors::{Counts, MONITORS, Observation};
use super::processors::Processors;
use crate::engine::access::{Clock, Measuring, Reporting};
use crate::engine::hosts::Loads;
use crate::engine::{Cell, Experiment, Table};
use crate::infer::severity::digits;
use crate::model::{Bytes, HostId, LinkId, Result, Time, limits};
use crate::policy::Worker;
use crate::policy::forecast::{self, Forecaster, Scored, Scores};
use crate::workload::jobs::{Resource, Shares};

const INTERVAL: Time = Time::from_secs(1);
/// A model that learns keeps some 400 kB for each host.
const MOST_MODELLED_HOSTS: u64 = 20_000;
const NETWORK: usize = Resource::Network as usize;

static COLUMNS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    ["time_s", "host", "state", "forecast"].into_iter().chain(MONITORS.iter().map(|monitor| monitor.name())).collect()
});

pub struct Watch {
    pub next_sample: Time,
    last_sample: Time,
    forecaster: Option<String>,
    learns: bool,
    horizon: usize,
    hosts: Vec<Watched>,
    link_bytes: Vec<Bytes>,
}

#[derive(Default)]
struct Watched {
    counts: Counts,
    /// The wire bytes sent and received by the last sample: in all, and for tasks.
    carried: [f64; 2],
    carried_for_tasks: [f64; 2],
    forecaster: Option<Scored>,
    last_flagged: Option<Time>,
    last_row: Option<SeverityRow>,
}

#[derive(PartialEq)]
struct SeverityRow {
    state: String,
    forecast: Option<String>,
    samples: [f64; MONITORS.len()],
}

impl Watch {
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
            let name = forecaster.as_deref().filter(|_| host.slots > 0);
            let built = name.map(build).transpose()?;
            Ok(Watched { forecaster: built.map(|built| Scored::new(built, settings.horizon)), ..Watched::default() })
        });
        let (hosts, horizon) = (hosts.collect::<Result<_>>()?, settings.horizon);
        Ok(Self {
            next_sample: Time::ZERO,
            last_sample: Time::ZERO,
            forecaster,
            learns,
            horizon,
            hosts,
            link_bytes: Vec::new(),
        })
    }

    pub fn counts(&mut self, host: HostId) -> &mut Counts {
        &mut self.hosts[host.index()].counts
    }

    /// When `host` was last forecast to be a bottleneck.
    pub fn last_flagged(&self, host: HostId) -> Option<Time> {
        self.hosts[host.index()].last_flagged
    }

    /// The share of the busier direction of a host's links that was used since the last sample: by everything, and by
    /// everything but the run's tasks.
    fn network_use(&mut self, world: &impl Clock, host: HostId, for_tasks: [f64; 2]) -> (f64, f64) {
        let (topology, seconds) = (world.topology(), (world.now() - self.last_sample).secs());
        let (watched, mut shares) = (&mut self.hosts[host.index()], (0.0, 0.0));
        for (side, direction) in [|link: LinkId| link, LinkId::reverse].into_iter().enumerate() {
            let links = || topology.links_from(host.node()).iter().copied().map(direction);
            let room = seconds * links().map(|link| topology.link(link).rate.bytes_per_sec()).sum::<f64>();
            let carried = links().map(|link| self.link_bytes[link.index()].as_f64()).sum();
            let all = carried - std::mem::replace(&mut watched.carried[side], carried);
            let own = for_tasks[side] - std::mem::replace(&mut watched.carried_for_tasks[side], for_tasks[side]);
            if room > 0.0 {
                shares = (f64::max(shares.0, all / room), f64::max(shares.1, (all - own) / room));
            }
        }
        shares
    }

    /// `for_tasks` is what each host has sent and received for tasks.
    pub fn sample(
        &mut self,
        world: &mut (impl Measuring + Reporting),
        workers: &mut [Worker],
        for_tasks: &[[f64; 2]],
        loads: &Loads,
        processors: &Processors,
    ) -> Result<()> {
        let now = world.now();
        world.link_bytes(&mut self.link_bytes)?;
        for worker in workers.iter_mut().filter(|worker| worker.slots > 0) {
            let host = worker.id;
            let (all_traffic, other_traffic) = self.network_use(world, host, for_tasks[host.index()]);
            let (background, demand) = (loads.of(host), processors.demand(host));
            let mut used: Shares = std::array::from_fn(|resource| background[resource] + demand[resource]);
            used[NETWORK] += all_traffic;
            worker.load = background;
            worker.load[NETWORK] = (background[NETWORK] + other_traffic).min(1.0);
            let watched = &mut self.hosts[host.index()];
            watched.forecast(worker, self.horizon, now);
            watched.write(world, worker, used)?;
        }
        (self.last_sample, self.next_sample) = (now, now.next_multiple_of(INTERVAL));
        Ok(())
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

impl Watched {
    /// With a longer horizon, a bottleneck in the very next step still counts.
    fn forecast(&mut self, worker: &mut Worker, horizon: usize, now: Time) {
        worker.forecast = worker.load;
        let Some(scored) = &mut self.forecaster else { return };
        scored.step(&worker.load, &mut worker.forecast);
        if horizon > 1 {
            let mut next = Shares::default();
            scored.forecaster.forecast(1, &mut next);
            worker.forecast = std::array::from_fn(|resource| worker.forecast[resource].max(next[resource]));
        }
        if worker.is_bottleneck() {
            self.last_flagged = Some(now);
        }
    }

    /// Writes a row, unless it would repeat the host's last.
    fn write(&mut self, world: &mut impl Reporting, worker: &Worker, used: Shares) -> Result<()> {
        let observation = Observation { slots: worker.slots, used, counts: self.counts };
        self.counts = Counts { pending: self.counts.pending, ..Counts::default() };
        let row = SeverityRow {
            state: digits(&used),
            forecast: self.forecaster.as_ref().map(|_| digits(&worker.forecast)),
            samples: MONITORS.map(|monitor| (monitor.sample(&observation).min(1.0) * 1000.0).round() / 1000.0),
        };
        if self.last_row.as_ref() == Some(&row) {
            return Ok(());
        }
        let (topology, row) = (world.topology().clone(), self.last_row.insert(row));
        let first = [
            world.now().into(),
            topology.name(worker.id.node()).into(),
            Cell::Text(&row.state),
            row.forecast.as_deref().into(),
        ];
        let cells: Vec<Cell> = first.into_iter().chain(row.samples.map(Cell::Number)).collect();
        world.record_row(&Table { name: "severities", columns: &COLUMNS }, &cells)
    }
}
