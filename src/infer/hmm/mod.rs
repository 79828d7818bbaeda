//! Discrete hidden Markov models, with the scaled forward and backward recursions.
//!
//! A step may hold several symbols, one for each channel; given the state they are independent.

mod sliding;

use serde::{Deserialize, Serialize};

pub use sliding::Sliding;

use super::linear::dot;

/// Probabilities; or expected counts, which have the same shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hmm {
    pub states: usize,
    pub channels: usize,
    pub symbols: usize,
    pub start: Vec<f64>,
    /// By the state before, then the state after.
    pub transition: Vec<f64>,
    /// By state, then channel, then symbol.
    pub emission: Vec<f64>,
}

/// Makes `values` sum to 1, and returns what they summed to. If that is nothing, they become equal.
fn normalize(values: &mut [f64]) -> f64 {
    let (sum, count) = (values.iter().sum::<f64>(), values.len() as f64);
    if sum > 1e-300 {
        let scale = 1.0 / sum;
        values.iter_mut().for_each(|value| *value *= scale);
    } else {
        values.fill(1.0 / count);
    }
    sum
}

impl Hmm {
    /// The model whose probabilities are in proportion to these counts.
    pub fn normalized(mut self) -> Self {
        let rows = self.transition.chunks_mut(self.states).chain(self.emission.chunks_mut(self.symbols));
        for row in rows.chain([&mut self.start[..]]) {
            normalize(row);
        }
        self
    }

    /// Where `emission` has the symbols of `step` for `state`.
    fn emission_cells(&self, state: usize, step: &[u8]) -> impl Iterator<Item = usize> {
        let (first, symbols) = (state * self.channels, self.symbols);
        step.iter().zip(first..).map(move |(&symbol, row)| row * symbols + usize::from(symbol))
    }

    /// Multiplies each state's weight by the chance that it emits `step`.
    fn weigh(&self, weights: &mut [f64], step: &[u8]) {
        for (state, weight) in weights.iter_mut().enumerate() {
            *weight *= self.emission_cells(state, step).map(|cell| self.emission[cell]).product::<f64>();
        }
    }

    /// The chance of each state one step after `belief`.
    fn advance(&self, belief: &[f64]) -> Vec<f64> {
        let mut next = vec![0.0; self.states];
        for (chance, row) in belief.iter().zip(self.transition.chunks(self.states)) {
            next.iter_mut().zip(row).for_each(|(next, transition)| *next += chance * transition);
        }
        next
    }

    /// The chance of each state once `step` is seen, and the chance of `step`. `belief` is empty at the first step.
    pub fn filter(&self, belief: &[f64], step: &[u8]) -> (Vec<f64>, f64) {
        let mut next = if belief.is_empty() { self.start.clone() } else { self.advance(belief) };
        self.weigh(&mut next, step);
        let chance = normalize(&mut next);
        (next, chance)
    }

    /// The belief after each of `steps`, and their log-likelihood.
    pub fn forward(&self, steps: &[u8]) -> (Vec<Vec<f64>>, f64) {
        let (mut beliefs, mut likelihood) = (Vec::<Vec<f64>>::new(), 0.0);
        for step in steps.chunks(self.channels) {
            let (belief, chance) = self.filter(beliefs.last().map_or(&[], Vec::as_slice), step);
            beliefs.push(belief);
            likelihood += chance.ln();
        }
        (beliefs, likelihood)
    }

    /// From how well each state explains a step and all after it, how well each state before that step does.
    fn retreat(&self, evidence: &[f64]) -> Vec<f64> {
        let mut earlier: Vec<f64> = self.transition.chunks(self.states).map(|row| dot(row, evidence)).collect();
        normalize(&mut earlier);
        earlier
    }

    /// The chance of each transition into a step, given the `belief` before it and the `evidence` from it on.
    fn transitions(&self, belief: &[f64], evidence: &[f64], into: &mut Vec<f64>) {
        into.clone_from(&self.transition);
        for (chance, row) in belief.iter().zip(into.chunks_mut(self.states)) {
            row.iter_mut().zip(evidence).for_each(|(transition, evidence)| *transition *= chance * evidence);
        }
        normalize(into);
    }

    /// One step of Baum-Welch. The expected counts are added to `prior`, which has this model's shape.
    pub fn reestimate(&self, steps: &[u8], prior: &Self) -> Self {
        let (beliefs, _) = self.forward(steps);
        let (mut counts, mut evidence, mut transitions) = (prior.clone(), vec![1.0; self.states], Vec::new());
        for (time, step) in steps.chunks(self.channels).enumerate().rev() {
            let mut occupancy: Vec<f64> = beliefs[time].iter().zip(&evidence).map(|(a, b)| a * b).collect();
            normalize(&mut occupancy);
            for (state, chance) in occupancy.iter().enumerate() {
                self.emission_cells(state, step).for_each(|cell| counts.emission[cell] += chance);
            }
            self.weigh(&mut evidence, step);
            let (sums, found) = match time.checked_sub(1) {
                Some(before) => {
                    self.transitions(&beliefs[before], &evidence, &mut transitions);
                    (&mut counts.transition, &transitions)
                }
                None => (&mut counts.start, &occupancy),
            };
            sums.iter_mut().zip(found).for_each(|(sum, count)| *sum += count);
            evidence = self.retreat(&evidence);
        }
        counts.normalized()
    }

    /// The chance of each symbol of each channel, `steps` steps after `belief`.
    pub fn predict(&self, belief: &[f64], steps: usize) -> Vec<f64> {
        let belief = (1..steps).fold(self.advance(belief), |belief, _| self.advance(&belief));
        let mut chances = vec![0.0; self.channels * self.symbols];
        for (chance, row) in belief.iter().zip(self.emission.chunks(chances.len())) {
            chances.iter_mut().zip(row).for_each(|(sum, emission)| *sum += chance * emission);
        }
        chances
    }
}
