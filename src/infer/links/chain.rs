//! Metropolis-Hastings over the shares of the links that one round's readings cross.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Reading;
use super::belief::{Belief, CELLS, cell_of};
use crate::model::random::Stream;

pub struct Chain<'a> {
    priors: &'a [&'a Belief],
    /// With links numbered as in `priors`.
    readings: Vec<Reading>,
    /// For each link, the readings that cross it, and its rate in each.
    crossing: Vec<Vec<(usize, f64)>>,
    shares: Vec<f64>,
    /// Each reading's negative log likelihood at `shares`.
    misfits: Vec<f64>,
    /// The misfits that a proposal has replaced.
    replaced: Vec<(usize, f64)>,
}

impl<'a> Chain<'a> {
    /// `links` is sorted, and has every link of `readings`.
    pub fn new(links: &[usize], priors: &'a [&'a Belief], readings: &[Reading]) -> Self {
        let mut readings = readings.to_vec();
        let mut crossing = vec![Vec::new(); links.len()];
        // The least shares that allow every reading fit them all, however far a link has jumped from its prior.
        let mut shares = vec![1e-6; links.len()];
        for (index, reading) in readings.iter_mut().enumerate() {
            for (link, rate) in &mut reading.path {
                *link = links.partition_point(|other| other < link);
                crossing[*link].push((index, *rate));
                shares[*link] = (reading.value / *rate).clamp(shares[*link], 1.0 - 1e-6);
            }
        }
        let misfits = readings.iter().map(|reading| misfit(reading, &shares)).collect();
        Self { priors, readings, crossing, shares, misfits, replaced: Vec::new() }
    }

    /// Each link's marginal.
    pub fn sample(self, sweeps: u32, random: &mut Stream) -> Vec<Belief> {
        let mut visits = vec![[0.0; CELLS]; self.shares.len()];
        self.run(sweeps, random, |shares| {
            visits.iter_mut().zip(shares).for_each(|(visits, &share)| visits[cell_of(share)] += 1.0);
        });
        visits.into_iter().map(Belief::from_weights).collect()
    }

    /// Shows `visit` the shares after each sweep but the first fifth, which only forget the start.
    pub fn run(mut self, sweeps: u32, random: &mut Stream, mut visit: impl FnMut(&[f64])) {
        for sweep in 0..sweeps {
            for link in 0..self.shares.len() {
                match random.random_range(0..4) {
                    0 => self.walk(link, random),
                    1 => self.hand_over(random),
                    _ => self.redraw(link, random),
                }
            }
            if sweep >= sweeps / 5 {
                visit(&self.shares);
            }
        }
    }

    /// A small step in proportion, which explores a share that the readings pin down.
    fn walk(&mut self, link: usize, random: &mut Stream) {
        let factor = random.random_range(-0.2..0.2_f64).exp();
        let (prior, old) = (self.priors[link], self.shares[link]);
        self.propose([(link, old * factor)], factor * prior.density(old * factor) / prior.density(old), random);
    }

    /// A draw from the prior, which explores a share that is only bounded from below.
    fn redraw(&mut self, link: usize, random: &mut Stream) {
        self.propose([(link, self.priors[link].quantile(random.random()))], 1.0, random);
    }

    /// One link of a path takes another's place as its bottleneck. One link at a time could get there only
    /// through a state in which both are slow, which the priors may all but rule out.
    fn hand_over(&mut self, random: &mut Stream) {
        let link = random.random_range(0..self.shares.len());
        let Some(&(reading, rate)) = self.crossing[link].choose(random) else { return };
        let Some(&(other, other_rate)) = self.readings[reading].path.choose(random) else { return };
        if other == link {
            return;
        }
        let (old, stretch) = (self.shares[link], rate / other_rate);
        // The way back starts at `other`, which picks this reading from among its own.
        let way_back = self.crossing[link].len() as f64 / self.crossing[other].len() as f64;
        let odds = way_back * stretch * self.priors[other].density(old * stretch) / self.priors[link].density(old);
        self.propose([(other, old * stretch), (link, self.priors[link].quantile(random.random()))], odds, random);
    }

    /// `odds` is all of the Hastings ratio but the likelihoods.
    fn propose<const N: usize>(&mut self, changes: [(usize, f64); N], odds: f64, random: &mut Stream) {
        if odds.is_nan() || odds == 0.0 {
            return;
        }
        let before = changes.map(|(link, share)| (link, std::mem::replace(&mut self.shares[link], share)));
        let mut worsening = 0.0;
        self.replaced.clear();
        for &(reading, _) in changes.iter().flat_map(|&(link, _)| &self.crossing[link]) {
            let new = misfit(&self.readings[reading], &self.shares);
            let old = std::mem::replace(&mut self.misfits[reading], new);
            if new != old {
                worsening += new - old;
                self.replaced.push((reading, old));
            }
        }
        if random.random::<f64>() >= odds * (-worsening).exp() {
            before.into_iter().for_each(|(link, share)| self.shares[link] = share);
            self.replaced.iter().for_each(|&(reading, old)| self.misfits[reading] = old);
        }
    }
}

fn misfit(reading: &Reading, shares: &[f64]) -> f64 {
    let capacity = reading.path.iter().map(|&(link, rate)| shares[link] * rate).fold(f64::INFINITY, f64::min);
    let excess = (reading.value - capacity) / reading.sigma;
    if reading.is_floor && excess < 0.0 { 0.0 } else { excess * excess / 2.0 }
}
