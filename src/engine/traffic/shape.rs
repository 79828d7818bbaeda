//! What a coflow's result says of its flows and its links.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::engine::network::Network;
use crate::model::{Bytes, LinkId, Route, Time};

/// Links that were busy for times within this share of each other held a coflow up equally.
const EQUALLY_BUSY: f64 = 0.01;

#[derive(Debug, Default)]
pub struct Shape {
    pub width: u64,
    pub size: Bytes,
    /// The largest flow.
    pub length: Bytes,
    squares: f64,
    slowest_alone: Time,
    finds_bottleneck: bool,
    /// The route of its only flow so far, which `links` lacks unless the bottleneck is to be found.
    lone_route: Route,
    links: FxHashMap<LinkId, LinkUse>,
}

#[derive(Clone, Copy, Debug, Default)]
struct LinkUse {
    size: Bytes,
    /// How many of the coflow's flows are on it now.
    flows: u32,
    /// The link's own count of busy seconds when they came.
    busy_before: f64,
    /// For how many seconds it was sending anyone's bytes while the coflow had some left for it.
    busy: f64,
}

impl Shape {
    pub fn new(finds_bottleneck: bool) -> Self {
        Self { finds_bottleneck, ..Self::default() }
    }

    /// Counts a transfer that would take `alone` by itself.
    pub fn count(&mut self, size: Bytes, route: &[LinkId], alone: Time) {
        for link in std::mem::take(&mut self.lone_route) {
            self.links.entry(link).or_default().size += self.size;
        }
        if self.width == 0 && !self.finds_bottleneck {
            self.lone_route = Route::from_slice(route);
        } else {
            route.iter().for_each(|&link| self.links.entry(link).or_default().size += size);
        }
        self.width += 1;
        self.size += size;
        self.squares += size.as_f64().powi(2);
        self.length = self.length.max(size);
        self.slowest_alone = self.slowest_alone.max(alone);
    }

    pub fn enter(&mut self, route: &[LinkId], network: &mut Network) {
        for &link in if self.finds_bottleneck { route } else { &[] } {
            let used = self.links.entry(link).or_default();
            if used.flows == 0 {
                used.busy_before = network.busy_seconds(link);
            }
            used.flows += 1;
        }
    }

    pub fn leave(&mut self, route: &[LinkId], network: &mut Network) {
        for &link in if self.finds_bottleneck { route } else { &[] } {
            let used = self.links.entry(link).or_default();
            used.flows -= 1;
            if used.flows == 0 {
                used.busy += network.busy_seconds(link) - used.busy_before;
            }
        }
    }

    /// The coefficient of variation of the flows' sizes.
    pub fn skew(&self) -> f64 {
        let mean = self.size.as_f64() / self.width as f64;
        let variance = (self.squares / self.width as f64 - mean * mean).max(0.0);
        if mean > 0.0 { variance.sqrt() / mean } else { 0.0 }
    }

    /// The coflow's time alone on the network.
    pub fn bound(&self, network: &Network) -> Time {
        self.links
            .iter()
            .map(|(&link, used)| network.nominal(link).time_for(used.size))
            .fold(self.slowest_alone, Time::max)
    }

    /// The link that was busy longest while the coflow needed it; of equals, the one that it needed longest itself.
    pub fn bottleneck(&self, network: &Network) -> Option<LinkId> {
        if !self.finds_bottleneck {
            return None;
        }
        let times = || {
            self.links.iter().map(|(&link, used)| {
                let own = network.nominal(link).time_for(used.size);
                (used.busy.max(own.secs()), own, link)
            })
        };
        let longest = times().map(|(busy, ..)| busy).fold(0.0, f64::max);
        let busiest = times().filter(|&(busy, ..)| busy >= longest * (1.0 - EQUALLY_BUSY));
        busiest.max_by_key(|&(_, own, link)| (own, Reverse(link))).map(|(.., link)| link)
    }
}
