//! Turns what a tenant's flows reached into beliefs about links, and those into rates to plan with.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Capacities, InferSettings, Map};
use crate::infer::links::{Estimate, Filter, Reading};
use crate::model::random::Stream;
use crate::model::{HostId, LinkId};

/// A link that carried less than this share is read as having carried this.
const LEAST_USE: f64 = 0.001;

/// One flow over some span of time.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub src: HostId,
    pub dst: HostId,
    /// Each link that may have held it back, with the bytes a second that all of the tenant's flows put on it. Empty if
    /// the two hosts are cut off from each other.
    pub crossed: SmallVec<[(LinkId, f64); 6]>,
    /// It sent as fast as it could, so one of those links was full.
    pub flat_out: bool,
}

pub struct Estimator {
    map: Arc<Map>,
    settings: InferSettings,
    filter: Filter,
    readings: Vec<Reading>,
    /// The largest share that each link has been seen to carry.
    proven: Vec<f64>,
    random: Stream,
    pub steps: u64,
}

impl Estimator {
    pub fn new(map: Arc<Map>, settings: &InferSettings, random: Stream) -> Self {
        let filter = Filter::new(map.links.len(), settings.concentration, settings.jump);
        let proven = vec![LEAST_USE; map.links.len()];
        Self { proven, map, settings: settings.clone(), filter, readings: Vec::new(), random, steps: 0 }
    }

    /// Notes flows that ran side by side. Those between the same two racks say the same, and count once.
    ///
    /// A flow is read by the tenant's whole load on each link and not by its own rate, or the tenant would take its own
    /// traffic for congestion, and flee from itself.
    pub fn note(&mut self, sightings: impl IntoIterator<Item = Sighting>) {
        let map = &*self.map;
        let mut by_racks = BTreeMap::<_, (BTreeMap<usize, f64>, bool)>::new();
        for Sighting { src, dst, crossed, flat_out } in sightings {
            let (from, to) = (map.topology.rack_of(src), map.topology.rack_of(dst));
            let (used, any_flat_out) = by_racks.entry((from.min(to), from.max(to))).or_default();
            *any_flat_out |= flat_out;
            let cut = map.between(src, dst).filter(|_| crossed.is_empty()).map(|link| (link, 0.0));
            let loads = crossed.iter().map(|&(link, load)| (map.merged(link), load / map.nominal(link)));
            for (link, share) in loads.chain(cut) {
                let most = used.entry(link).or_insert(LEAST_USE);
                *most = share.clamp(*most, 1.0);
                self.proven[link] = self.proven[link].max(*most);
            }
        }
        // Rates are in units of the flow's own, which makes the noise a share of it.
        self.readings.extend(by_racks.into_values().map(|(used, flat_out)| Reading {
            path: used.into_iter().map(|(link, share)| (link, 1.0 / share)).collect(),
            value: 1.0,
            sigma: self.settings.noise,
            is_floor: !flat_out,
        }));
    }

    /// Ends a round, and returns whether anything was measured in it.
    pub fn end_round(&mut self) -> bool {
        self.filter.advance();
        let readings = std::mem::take(&mut self.readings);
        if !readings.is_empty() {
            self.steps += self.filter.observe(&readings, self.settings.sweeps, &mut self.random);
        }
        !readings.is_empty()
    }

    pub fn estimate(&self, link: usize) -> Estimate {
        self.filter.estimate(link)
    }

    /// Whether a flow found far more room than the links on its path were believed to have.
    pub fn is_good_news(&self, sighting: &Sighting) -> bool {
        const FAR_MORE: f64 = 1.5;
        let expected = |link| self.estimate(self.map.merged(link)).mean * self.map.nominal(link);
        sighting.crossed.iter().any(|&(link, load)| load > FAR_MORE * expected(link))
    }

    /// Each link at its mean.
    pub fn expected(&self) -> Capacities {
        self.at_shares(&(0..self.proven.len()).map(|link| self.estimate(link).mean).collect::<Vec<_>>())
    }

    /// Two views for a tenant whose pairs of hosts are `in_use`: one with their links at their means, and a sceptical
    /// one that counts on no more of them than they were seen to carry.
    ///
    /// Both have any other link at the low end of its interval, and no higher than it was seen. A belief that is old, or
    /// only a lower bound, is wide, and at its mean any such link would look better than a congested one.
    pub fn cautious(&self, in_use: impl IntoIterator<Item = (HostId, HostId)>) -> [Capacities; 2] {
        let estimates: Vec<Estimate> = (0..self.proven.len()).map(|link| self.estimate(link)).collect();
        let mut hopeful: Vec<f64> =
            estimates.iter().zip(&self.proven).map(|(link, seen)| link.low.min(*seen)).collect();
        for link in in_use.into_iter().flat_map(|(src, dst)| self.map.between(src, dst)) {
            hopeful[link] = estimates[link].mean;
        }
        let sceptical: Vec<f64> = hopeful.iter().zip(&self.proven).map(|(share, seen)| share.min(*seen)).collect();
        [self.at_shares(&hopeful), self.at_shares(&sceptical)]
    }

    fn at_shares(&self, shares: &[f64]) -> Capacities {
        Capacities::new(&self.map, |cable| shares[self.map.merged(cable)] * self.map.nominal(cable))
    }
}
