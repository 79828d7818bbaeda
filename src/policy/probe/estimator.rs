//! Turns what a tenant's flows reached into beliefs about links, and those into rates to plan with.
//!
//! Where both ends of most paths are slow, the readings cannot say whether the way up or the way down is, and beliefs
//! about single directions stay wide. So a second filter takes the two directions to be equal, and holds for a link
//! until it is on a slow path that equal directions cannot explain, and one of its own has carried clearly more.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Capacities, InferSettings, Map};
use crate::infer::links::{Estimate, Filter, Reading};
use crate::model::random::Stream;
use crate::model::{HostId, LinkId};

/// A link that carried less than this share is read as having carried this.
const LEAST_USE: f64 = 0.001;

/// Two directions differ if one has this many times as much.
const CLEARLY_MORE: f64 = 1.5;

/// A direction is judged by the best of so many batches of sightings, since in one it may have had little to carry.
const RECENT: usize = 3;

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
    each_way: Beliefs,
    both_ways: Beliefs,
    /// By link, whether it was on a slow path that equal directions could not explain.
    was_puzzling: Vec<bool>,
    random: Stream,
    pub steps: u64,
}

struct Beliefs {
    /// How many merged links count as one: 1, or 2 for both directions.
    ways: usize,
    filter: Filter,
    readings: Vec<Reading>,
    /// The largest share that each link has been seen to carry.
    proven: Vec<f64>,
    /// The same in each of the last batches of sightings that crossed it, the newest first.
    recent: Vec<[f64; RECENT]>,
}

impl Beliefs {
    fn new(map: &Map, settings: &InferSettings, ways: usize) -> Self {
        let links = map.links.len() / ways;
        let filter = Filter::new(links, settings.concentration, settings.jump);
        Self { ways, filter, readings: Vec::new(), proven: vec![LEAST_USE; links], recent: vec![[0.0; RECENT]; links] }
    }

    fn note(&mut self, map: &Map, sightings: &[Sighting], noise: f64) {
        let mut by_racks = BTreeMap::<_, (BTreeMap<usize, f64>, bool)>::new();
        let mut carried = BTreeMap::<usize, f64>::new();
        for Sighting { src, dst, crossed, flat_out } in sightings {
            let (from, to) = (map.topology.rack_of(*src), map.topology.rack_of(*dst));
            let racks = if self.ways == 1 { (from, to) } else { (from.min(to), from.max(to)) };
            let (used, any_flat_out) = by_racks.entry(racks).or_default();
            *any_flat_out |= flat_out;
            let cut = map.between(*src, *dst).filter(|_| crossed.is_empty()).map(|link| (link, 0.0));
            let loads = crossed.iter().map(|&(link, load)| (map.merged(link), load / map.nominal(link)));
            for (link, share) in loads.chain(cut).map(|(link, share)| (link / self.ways, share)) {
                let most = used.entry(link).or_insert(LEAST_USE);
                *most = share.clamp(*most, 1.0);
                let carried = carried.entry(link).or_insert(*most);
                *carried = carried.max(*most);
            }
        }
        for (link, share) in carried {
            self.proven[link] = self.proven[link].max(share);
            self.recent[link].rotate_right(1);
            self.recent[link][0] = share;
        }
        // Rates are in units of the flow's own, which makes the noise a share of it.
        self.readings.extend(by_racks.into_values().map(|(used, flat_out)| Reading {
            path: used.into_iter().map(|(link, share)| (link, 1.0 / share)).collect(),
            value: 1.0,
            sigma: noise,
            is_floor: !flat_out,
        }));
    }

    fn carried_lately(&self, link: usize) -> f64 {
        self.recent[link].into_iter().fold(0.0, f64::max)
    }

    /// Returns the steps taken.
    fn end_round(&mut self, sweeps: u32, random: &mut Stream) -> u64 {
        self.filter.advance();
        let readings = std::mem::take(&mut self.readings);
        if readings.is_empty() { 0 } else { self.filter.observe(&readings, sweeps, random) }
    }
}

impl Estimator {
    pub fn new(map: Arc<Map>, settings: &InferSettings, random: Stream) -> Self {
        let [each_way, both_ways] = [1, 2].map(|ways| Beliefs::new(&map, settings, ways));
        let was_puzzling = vec![false; map.links.len()];
        Self { map, settings: settings.clone(), each_way, both_ways, was_puzzling, random, steps: 0 }
    }

    /// Notes flows that ran side by side. Those between the same two racks say the same, and count once.
    ///
    /// A flow is read by the tenant's whole load on each link and not by its own rate, or the tenant would take its own
    /// traffic for congestion, and flee from itself.
    pub fn note(&mut self, sightings: &[Sighting]) {
        let earlier = self.each_way.readings.len();
        for beliefs in [&mut self.each_way, &mut self.both_ways] {
            beliefs.note(&self.map, sightings, self.settings.noise);
        }
        let either_way = |link| self.each_way.carried_lately(link).max(self.each_way.carried_lately(link ^ 1));
        for Reading { path, is_floor, .. } in &self.each_way.readings[earlier..] {
            if !is_floor && path.iter().all(|&(link, per_load)| either_way(link) * per_load > CLEARLY_MORE) {
                path.iter().for_each(|&(link, _)| self.was_puzzling[link] = true);
            }
        }
    }

    /// Ends a round, and returns whether anything was measured in it.
    pub fn end_round(&mut self) -> bool {
        let before = self.steps;
        for beliefs in [&mut self.each_way, &mut self.both_ways] {
            self.steps += beliefs.end_round(self.settings.sweeps, &mut self.random);
        }
        self.steps > before
    }

    /// The beliefs that hold for a link, and its position among them.
    fn beliefs_on(&self, link: usize) -> (&Beliefs, usize) {
        let (likely, carried) =
            (|link| self.each_way.filter.quantile(link, 0.25), |link| self.each_way.carried_lately(link));
        let is_narrower = |link: usize| {
            let back = likely(link ^ 1).min(carried(link ^ 1));
            self.was_puzzling[link] && CLEARLY_MORE * likely(link).max(carried(link)) < back
        };
        if is_narrower(link) || is_narrower(link ^ 1) { (&self.each_way, link) } else { (&self.both_ways, link / 2) }
    }

    pub fn estimate(&self, link: usize) -> Estimate {
        let (beliefs, position) = self.beliefs_on(link);
        beliefs.filter.estimate(position)
    }

    /// Whether a flow found far more room than the links on its path were believed to have.
    pub fn is_good_news(&self, sighting: &Sighting) -> bool {
        const FAR_MORE: f64 = 1.5;
        let expected = |link| self.estimate(self.map.merged(link)).mean * self.map.nominal(link);
        sighting.crossed.iter().any(|&(link, load)| load > FAR_MORE * expected(link))
    }

    /// Each link at its mean.
    pub fn expected(&self) -> Capacities {
        self.at_shares(&(0..self.map.links.len()).map(|link| self.estimate(link).mean).collect::<Vec<_>>())
    }

    /// Two views for a tenant whose pairs of hosts are `in_use`: one with their links at their means, and a sceptical
    /// one that counts on no more of them than they were seen to carry.
    ///
    /// Both have any other link at the low end of its interval, and no higher than it was seen. A belief that is old, or
    /// only a lower bound, is wide, and at its mean any such link would look better than a congested one.
    pub fn cautious(&self, in_use: impl IntoIterator<Item = (HostId, HostId)>) -> [Capacities; 2] {
        let estimates: Vec<Estimate> = (0..self.map.links.len()).map(|link| self.estimate(link)).collect();
        let beliefs = (0..self.map.links.len()).map(|link| self.beliefs_on(link));
        let proven: Vec<f64> = beliefs.map(|(beliefs, position)| beliefs.proven[position]).collect();
        let mut hopeful: Vec<f64> = estimates.iter().zip(&proven).map(|(link, seen)| link.low.min(*seen)).collect();
        for link in in_use.into_iter().flat_map(|(src, dst)| self.map.between(src, dst)) {
            hopeful[link] = estimates[link].mean;
        }
        let sceptical: Vec<f64> = hopeful.iter().zip(&proven).map(|(share, seen)| share.min(*seen)).collect();
        [self.at_shares(&hopeful), self.at_shares(&sceptical)]
    }

    fn at_shares(&self, shares: &[f64]) -> Capacities {
        Capacities::new(&self.map, |cable| shares[self.map.merged(cable)] * self.map.nominal(cable))
    }
}
