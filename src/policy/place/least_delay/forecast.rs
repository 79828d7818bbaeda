//! What the newcomer's bytes on each cut would add to the weighted sum of completion times.
//!
//! Bytes delay a coflow for certain where they take a cut past the time at which the coflow would end anyway. Short of
//! that they only may: a flow needs all its links at once, and later arrivals use up slack. Such a risk counts for a
//! part of the bytes' time, more the nearer the cut is to being the coflow's bottleneck.

use super::cuts::{Cut, Cuts};
use crate::model::statistics::unit_of;
use crate::policy::View;
use crate::policy::schedule::Outline;

/// What a possible delay counts for, against a certain one.
const RISK: f64 = 0.2;

/// A coflow that would wait for the newcomer on some cut. Times are in seconds.
#[derive(Clone, Copy)]
struct Rival {
    weight: f64,
    /// The share of the newcomer's bytes that it waits for.
    exposure: f64,
    time_here: f64,
    bottleneck: f64,
}

impl Rival {
    fn delay(&self, newcomer_time: f64) -> f64 {
        let wait = self.exposure * newcomer_time;
        let certain = (self.time_here + wait - self.bottleneck).max(0.0);
        self.weight * (certain + RISK * wait * self.time_here / self.bottleneck)
    }
}

#[derive(Clone, Default)]
struct CutState {
    seconds_per_byte: f64,
    /// The newcomer's bytes, and the seconds that it would wait before them.
    load: f64,
    wait: f64,
    rivals: Vec<Rival>,
}

impl CutState {
    /// When the newcomer would be done with `load` bytes here. Less than one is what rounding leaves of none.
    fn done_at(&self, load: f64) -> f64 {
        if load < 0.5 { 0.0 } else { self.wait + load * self.seconds_per_byte }
    }
}

#[derive(Clone)]
pub struct Forecast {
    cuts: Vec<CutState>,
    weight: f64,
    /// The newcomer's bottleneck as it was expected to be, and its end as placed so far.
    expected_bottleneck: f64,
    end: f64,
}

impl Forecast {
    pub fn new(view: &View, cuts: &Cuts, newcomer: &Outline, weight: f64) -> Self {
        // Only the ratios of the weights matter, and their products with times must stay finite.
        let unit = unit_of(view.coflows().iter().map(|coflow| coflow.weight()).fold(weight, f64::max));
        let blank = |seconds_per_byte| CutState { seconds_per_byte, ..CutState::default() };
        let mut states: Vec<CutState> = cuts.seconds_per_byte(view.capacities()).into_iter().map(blank).collect();
        for coflow in view.coflows() {
            let mut times: Vec<(Cut, f64)> = Vec::new();
            for load in coflow.loads() {
                times.extend(cuts.of(load.link).map(|cut| (cut, load.left * states[cut].seconds_per_byte)));
            }
            times.sort_by_key(|&(cut, _)| cut);
            let by_cut = times
                .chunk_by(|a, b| a.0 == b.0)
                .map(|links| (links[0].0, links.iter().map(|link| link.1).sum::<f64>()));
            let times: Vec<(Cut, f64)> = by_cut.collect();
            let bottleneck = times.iter().map(|&(_, time)| time).fold(0.0, f64::max);
            let ahead = view.order.share_ahead(&coflow.outline(), newcomer);
            let exposure = view.order.share_ahead(newcomer, &coflow.outline());
            for (cut, time_here) in times {
                states[cut].wait += ahead * time_here;
                if exposure > 0.0 {
                    states[cut].rivals.push(Rival { weight: coflow.weight() / unit, exposure, time_here, bottleneck });
                }
            }
        }
        Self { cuts: states, weight: weight / unit, expected_bottleneck: newcomer.bottleneck.max(1e-12), end: 0.0 }
    }

    /// What `load` of the newcomer's bytes on a cut cost, but for moving its own end.
    fn side_effects(&self, cut: &CutState, load: f64) -> f64 {
        let time = load * cut.seconds_per_byte;
        let own_risk = self.weight * RISK * cut.wait * time / self.expected_bottleneck;
        cut.rivals.iter().fold(own_risk, |cost, rival| cost + rival.delay(time))
    }

    /// What it would cost if the newcomer had `bytes` more on `cut`.
    pub fn cost(&self, cut: Cut, bytes: f64) -> f64 {
        let cut = &self.cuts[cut];
        let (before, after) = (cut.load, cut.load + bytes);
        let later_by = self.end.max(cut.done_at(after)) - self.end.max(cut.done_at(before));
        self.weight * later_by + (self.side_effects(cut, after) - self.side_effects(cut, before))
    }

    pub fn add(&mut self, cut: Cut, bytes: f64) {
        let cut = &mut self.cuts[cut];
        cut.load += bytes;
        self.end = self.end.max(cut.done_at(cut.load));
    }

    /// The cost of all that has been added.
    pub fn total(&self) -> f64 {
        let end = self.cuts.iter().map(|cut| cut.done_at(cut.load)).fold(0.0, f64::max);
        self.weight * end + self.cuts.iter().map(|cut| self.side_effects(cut, cut.load)).sum::<f64>()
    }

    /// The newcomer's bottleneck as placed so far.
    pub fn bottleneck(&self) -> f64 {
        self.cuts.iter().map(|cut| cut.load * cut.seconds_per_byte).fold(0.0, f64::max)
    }
}
