//! What one playing of flows adds to a network, which a lab outlives.

use std::collections::BTreeMap;

use super::messages::Findings;
use super::monitor::Monitor;
use super::paths::Paths;
use crate::testbed::error::Result;
use crate::testbed::network::Network;
use crate::testbed::port::Counters;
use crate::testbed::wire::Punctuality;

pub struct Session {
    pub paths: Paths,
    monitor: Monitor,
    /// What had been counted before.
    counted: BTreeMap<usize, Counters>,
    punctuality: Punctuality,
    /// For each link that the player has changed: its own rate, and whether it was down.
    changed: BTreeMap<usize, (f64, bool)>,
}

impl Session {
    pub fn new(network: &Network) -> Result<Self> {
        let (paths, counted, changed) = Default::default();
        let mut session =
            Self { paths, monitor: Monitor::new(&network.plan), counted, punctuality: network.punctuality()?, changed };
        session.counted = session.counters(network)?.into_iter().collect();
        Ok(session)
    }

    pub fn clear(mut self, network: &mut Network) -> Result<()> {
        self.paths.close_all(network)?;
        self.changed.into_iter().try_for_each(|(link, (rate, down))| network.set_rate(link, rate, down))?;
        (0..network.plan.links.len()).try_for_each(|link| network.set_burst(link, network.plan.idle_burst()))?;
        network.route_programs()
    }

    /// Leaves a link a share of its own rate. Zero is a failure.
    pub fn set_share(&mut self, network: &mut Network, link: usize, share: f64) -> Result<()> {
        let was_down = network.down[link];
        let (rate, _) = *self.changed.entry(link).or_insert((network.plan.links[link].rate, was_down));
        let down = share <= 0.0;
        network.set_rate(link, if down { rate } else { rate * share }, down)?;
        if down == was_down { Ok(()) } else { network.route_programs() }
    }

    /// Takes note that somebody else has set a link, and perhaps laid its cable again.
    pub fn follow_change(&mut self, network: &mut Network, link: usize, is_replaced: bool) -> Result<()> {
        self.changed.remove(&link);
        if is_replaced { self.paths.restore(network, link) } else { Ok(()) }
    }

    pub fn sample(&mut self, network: &mut Network) -> Result<()> {
        if network.plan.is_open {
            self.monitor.sample(network, |first| first..usize::MAX)
        } else {
            self.monitor.sample(network, |first| self.paths.loaded.range(first..).map(|(&link, _)| link))
        }
    }

    /// Those of every link that may have carried something.
    pub fn counters(&self, network: &Network) -> Result<Vec<(usize, Counters)>> {
        let links: Vec<usize> = match network.plan.is_open || network.wire.is_some() {
            true => (0..network.plan.links.len()).collect(),
            false => self.paths.used.iter().copied().collect(),
        };
        let since =
            |(&link, now): (&usize, Counters)| (link, self.counted.get(&link).map_or(now, |then| now.since(then)));
        Ok(links.iter().zip(network.counters(&links)?).map(since).collect())
    }

    /// Adds what the network knows to `findings`.
    pub fn complete(&self, network: &Network, mut findings: Findings) -> Result<Findings> {
        findings.links.clone_from(&self.monitor.links);
        for (link, counters) in self.counters(network)? {
            // The wire counts its own queues, and the kernel's are sampled.
            let sampled = std::mem::replace(&mut findings.links[link].counters, counters);
            findings.links[link].counters.queued_byte_seconds += sampled.queued_byte_seconds;
            findings.links[link].counters.most_queued += sampled.most_queued;
        }
        findings.punctuality = network.punctuality()?.since(self.punctuality);
        network.wire.iter().try_for_each(|wire| wire.finish_captures())?;
        Ok(findings)
    }
}
