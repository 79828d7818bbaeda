//! Infers the share of each link that is available from the rates that flows reached.
//!
//! Between rounds a share R becomes Beta(cR, c(1 − R)) or, with a small chance, starts afresh anywhere. Within a round
//! Metropolis-Hastings samples the links' joint posterior, of which each link's marginal is carried to the next.

mod belief;
mod chain;
pub mod snapshot;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use crate::model::random::Stream;
use belief::{Belief, Drift};
use chain::Chain;

/// A rate that is Normal(the least share × rate on its path, sigma²).
#[derive(Clone, Debug)]
pub struct Reading {
    /// Each link, once, with what the flow would get from it at a share of 1.
    pub path: SmallVec<[(usize, f64); 6]>,
    pub value: f64,
    pub sigma: f64,
    /// The sender held back, so the path may have more to give.
    pub is_floor: bool,
}

/// A link's mean share, and its 90% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

pub struct Filter {
    drift: Drift,
    beliefs: Vec<Belief>,
}

impl Filter {
    /// Every share starts uniform. `concentration` is c, and `jump` the chance of a fresh start in a round.
    pub fn new(links: usize, concentration: f64, jump: f64) -> Self {
        Self { drift: Drift::new(concentration, jump), beliefs: vec![Belief::uniform(); links] }
    }

    /// Takes in one round's readings, with `sweeps` steps for each link that they cross. Returns the steps taken.
    pub fn observe(&mut self, readings: &[Reading], sweeps: u32, random: &mut Stream) -> u64 {
        let mut links: Vec<usize> = readings.iter().flat_map(|reading| &reading.path).map(|&(link, _)| link).collect();
        links.sort_unstable();
        links.dedup();
        let priors: Vec<&Belief> = links.iter().map(|&link| &self.beliefs[link]).collect();
        let posteriors = Chain::new(&links, &priors, readings).sample(sweeps, random);
        for (&link, posterior) in links.iter().zip(posteriors) {
            self.beliefs[link] = posterior;
        }
        links.len() as u64 * u64::from(sweeps)
    }

    /// Lets a round pass.
    pub fn advance(&mut self) {
        self.beliefs.iter_mut().for_each(|belief| *belief = self.drift.apply(belief));
    }

    /// The share that a link has less than, with this `chance`.
    pub fn quantile(&self, link: usize, chance: f64) -> f64 {
        self.beliefs[link].quantile(chance)
    }

    pub fn estimate(&self, link: usize) -> Estimate {
        let belief = &self.beliefs[link];
        Estimate { mean: belief.mean(), low: belief.quantile(0.05), high: belief.quantile(0.95) }
    }
}
