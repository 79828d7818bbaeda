//! How many flows will pile up, and how much work they will make for the policies. These are orders of magnitude.

use super::Engine;
use crate::model::Time;
use crate::policy::Reschedule;
use crate::policy::schedule::Crowd;
use crate::workload::Extent;

/// A run of a scheduler costs as much as so many looks at a flow, whatever it finds.
const LOOKS_IN_ANY_RUN: f64 = 10.0;
/// Fitted to Poisson flows at twice the load.
const LOOKS_FOR_A_SHARE: f64 = 0.1;
/// Work that grows by more than this when the flows double does not keep in step with them.
const IN_STEP: f64 = 3.0;

#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// The most flows that are in progress at once.
    pub flows: f64,
    /// How many coflows those are.
    pub coflows: f64,
    /// The least time in which the hosts' links can carry the workloads.
    pub span: Time,
    /// How many times a policy looks at a flow.
    pub looks: f64,
    /// What makes that grow faster than the flows do, each with its looks.
    pub causes: Vec<(String, f64)>,
}

impl Engine<'_> {
    /// Whether any policy looks at the flows in progress.
    pub(super) fn is_viewed(&self) -> bool {
        !self.steering.is_passive() || self.drivers.iter().any(|driver| driver.views_traffic())
    }

    pub fn demand(&self) -> Demand {
        let (extent, settings) = (self.extent(), &self.experiment.policies.settings);
        let (crowd, coflows, span) = self.crowd();
        let mut demand = Demand { flows: crowd.flows, coflows, span, ..Demand::default() };
        let piles_up = crowd.flows > 2.0 * crowd.hosts;
        let about = crowd.flows.round();
        // Flows that pile up are there half the time, on average.
        let crowd = Crowd { flows: crowd.flows / 2.0, ..crowd };
        if self.drivers.iter().any(|driver| driver.views_traffic()) {
            let cause =
                format!("the placer looks at every flow in progress for each coflow, and up to about {about} will be");
            demand.add(extent.coflows as f64 * crowd.flows, piles_up.then_some(cause));
        }
        if self.steering.is_passive() {
            if piles_up && about > extent.at_once as f64 {
                // Flows between the same two hosts change their rates together.
                let pairs = crowd.hosts * crowd.hosts;
                let cause = format!(
                    "exact fair shares in flow mode cost more for each flow in progress, and up to about {about} will be"
                );
                let events = 2.0 * extent.all_flows() as f64;
                demand.add(events * crowd.flows.min(pairs) * LOOKS_FOR_A_SHARE, (crowd.flows < pairs).then_some(cause));
            }
            return demand;
        }
        let (name, looks) = (&settings.scheduler, |crowd| self.steering.scheduler().looks(crowd) + LOOKS_IN_ANY_RUN);
        let ends = if settings.reschedule == Reschedule::Flow { extent.all_flows() } else { extent.coflows };
        let runs = extent.coflows as f64 + extent.latecomers as f64 + ends as f64;
        let grows = 2.0 * looks(Crowd { flows: 2.0 * crowd.flows, ..crowd }) > IN_STEP * looks(crowd);
        let cause = format!(
            "`{name}` runs about {runs} times and looks at every flow in progress each time, and up to about {about} will be"
        );
        demand.add(runs * looks(crowd), (piles_up && grows).then_some(cause));
        if let Some(interval) = settings.interval {
            let runs = span.secs() / interval.secs();
            demand.looks += runs * looks(crowd);
            demand
                .causes
                .push((format!("`policy.interval` makes `{name}` run about {runs:.0} times"), runs * looks(crowd)));
        }
        demand
    }

    /// The flows in progress when there are most, how many coflows they are, and how long the workloads take at least.
    fn crowd(&self) -> (Crowd, f64, Time) {
        let topology = &self.setup.topology;
        let host_links = topology.links().iter().filter(|link| topology.is_host(link.from));
        let all_hosts = topology.host_count() as f64;
        let host_rate = (host_links.map(|link| link.rate.bytes_per_sec()).sum::<f64>() / all_hosts).max(1.0);
        let (mut crowd, mut coflows, mut span) = (Crowd { flows: 0.0, width: 1.0, hosts: 1.0 }, 0.0, Time::ZERO);
        for extent in self.drivers.iter().map(|driver| driver.extent()).filter(|extent| extent.bytes > 0.0) {
            let Extent { bytes, last_arrival, at_once, hosts, .. } = extent;
            let flows = extent.all_flows() as f64;
            let hosts = [hosts as f64, flows].into_iter().filter(|&known| known > 0.0).fold(all_hosts, f64::min);
            let (carrying, arriving) = (bytes / (hosts * host_rate), last_arrival.secs());
            let arrived = if last_arrival > self.setup.duration { self.setup.duration.secs() / arriving } else { 1.0 };
            let behind = flows * arrived * (1.0 - arriving / carrying);
            let most = if at_once == 0 { hosts } else { behind.max(at_once as f64).max(hosts.min(flows) / 2.0) };
            crowd.flows += most;
            coflows += most / extent.width();
            crowd.width = crowd.width.max(extent.width());
            crowd.hosts = crowd.hosts.max(hosts);
            span = span.max(Time::from_secs_f64(carrying)).max(last_arrival);
        }
        (crowd, coflows, span.min(self.setup.duration))
    }
}

impl Demand {
    fn add(&mut self, looks: f64, cause: Option<String>) {
        self.looks += looks;
        let explained = |cause| (format!("{cause}, so twice the flows take at least four times as long"), looks);
        self.causes.extend(cause.map(explained));
    }
}
