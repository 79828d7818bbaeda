//! Every host samples itself once a second, and for each report, and writes its severities.

use std::sync::LazyLock;

use super::commands::RealUse;
use super::episodes::Episodes;
use super::monitors::{Counts, MONITORS, Observation};
use super::processors::Processors;
use super::reports::Reports;
use crate::engine::access::{Clock, Measuring, Reporting};
use crate::engine::hosts::Loads;
use crate::engine::{Cell, Table};
use crate::infer::severity::{digits, is_bottleneck};
use crate::model::{Bytes, HostId, LinkId, Result, Time};
use crate::policy::Worker;
use crate::workload::jobs::{Resource, Shares, sum};

const INTERVAL: Time = Time::from_secs(1);
const NETWORK: usize = Resource::Network as usize;

static COLUMNS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    ["time_s", "host", "state", "forecast"].into_iter().chain(MONITORS.iter().map(|monitor| monitor.name())).collect()
});

pub struct Watch {
    pub next_sample: Time,
    last_sample: Time,
    pub reports: Reports,
    hosts: Vec<Watched>,
    link_bytes: Vec<Bytes>,
}

#[derive(Default)]
struct Watched {
    counts: Counts,
    /// The wire bytes sent and received by the last sample: in all, and for tasks.
    carried: [f64; 2],
    carried_for_tasks: [f64; 2],
    /// What the last sample found other workloads' flows and programs to take, and everything together.
    others: Shares,
    used: Shares,
    episodes: Episodes,
    last_row: Option<SeverityRow>,
}

#[derive(PartialEq)]
struct SeverityRow {
    state: String,
    forecast: Option<String>,
    samples: [f64; MONITORS.len()],
}

/// What a sample reads, besides the links' counters.
pub struct Sources<'a> {
    /// What each host has sent and received for tasks.
    pub for_tasks: &'a [[f64; 2]],
    /// By host; empty where no programs run.
    pub programs: &'a [RealUse],
    pub loads: &'a Loads,
    pub processors: &'a Processors,
}

impl Watch {
    pub fn new(hosts: usize, reports: Reports) -> Self {
        let hosts = (0..hosts).map(|_| Watched::default()).collect();
        Self { next_sample: Time::ZERO, last_sample: Time::ZERO, reports, hosts, link_bytes: Vec::new() }
    }

    pub fn counts(&mut self, host: HostId) -> &mut Counts {
        &mut self.hosts[host.index()].counts
    }

    pub fn episodes(&self, host: HostId) -> &Episodes {
        &self.hosts[host.index()].episodes
    }

    /// What `host` itself sees everything but the run's tasks take.
    pub fn own_view(&self, host: HostId, loads: &Loads) -> Shares {
        self.hosts[host.index()].load(loads.of(host))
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

    pub fn sample(
        &mut self,
        world: &mut (impl Measuring + Reporting),
        workers: &mut [Worker],
        sources: Sources,
    ) -> Result<()> {
        let (now, Sources { for_tasks, programs, loads, processors }) = (world.now(), sources);
        world.link_bytes(&mut self.link_bytes)?;
        for host in workers.iter().filter(|worker| worker.slots > 0).map(Worker::id) {
            let (all_traffic, other_traffic) = self.network_use(world, host, for_tasks[host.index()]);
            let (watched, real) =
                (&mut self.hosts[host.index()], programs.get(host.index()).copied().unwrap_or_default());
            (watched.others, watched.used) =
                (real.others, sum([loads.of(host), processors.demand(host), real.tasks, real.others]));
            watched.others[NETWORK] = other_traffic;
            watched.used[NETWORK] += all_traffic;
            watched.episodes.observe(now, watched.load(loads.of(host)).into_iter().any(is_bottleneck));
        }
        self.reports.send(now, self.hosts.iter().zip(&*workers).map(|(host, worker)| host.load(loads.of(worker.id))));
        self.reports.deliver(now, workers);
        for worker in workers.iter().filter(|worker| worker.slots > 0) {
            self.hosts[worker.id.index()].write(world, worker, self.reports.has_forecasts())?;
        }
        (self.last_sample, self.next_sample) = (now, now.next_multiple_of(INTERVAL).min(self.reports.next_report));
        Ok(())
    }
}

impl Watched {
    fn load(&self, background: Shares) -> Shares {
        sum([background, self.others]).map(|share| share.min(1.0))
    }

    /// Writes a row, unless it would repeat the host's last.
    fn write(&mut self, world: &mut impl Reporting, worker: &Worker, has_forecast: bool) -> Result<()> {
        let observation = Observation { slots: worker.slots, used: self.used, counts: self.counts };
        self.counts = Counts { pending: self.counts.pending, ..Counts::default() };
        let row = SeverityRow {
            state: digits(&self.used),
            forecast: has_forecast.then(|| digits(&worker.forecast)),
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
