//! A hidden Markov model that learns from a sliding window at a fixed cost a step.
//!
//! Each step's expected counts are worked out once, a few steps later so that they can look ahead as Baum-Welch does.
//! They are added to the window's sums, and taken off again when the step leaves the window.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Hmm, normalize};

/// How many later steps a step's counts take into account.
const LOOKAHEAD: usize = 2;
/// Once a step has come this many times in a row the belief has settled, and only one in so many is worked out afresh.
const SETTLED: usize = 16;
/// Counts are whole multiples of this, so that what is taken off is exactly what was added. Most round to nothing.
const UNIT: f64 = 1.0 / 4096.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sliding {
    model: Hmm,
    window: usize,
    /// Counts that are always there.
    prior: Hmm,
    /// The window's counts, in units: of transitions, then of emissions.
    sums: Vec<u32>,
    /// What each step in the window added to `sums`, and where.
    counted: VecDeque<Box<[(u16, u16)]>>,
    /// The steps that are not yet counted, each with the belief before it.
    recent: VecDeque<(Vec<f64>, Vec<u8>)>,
    belief: Vec<f64>,
    /// How many times the latest step has repeated the one before.
    repeats: usize,
}

impl Sliding {
    /// `window` must be below a million, and the model must have fewer than 65,536 probabilities.
    pub fn new(prior: Hmm, window: usize) -> Self {
        let (model, sums) = (prior.clone().normalized(), vec![0; prior.transition.len() + prior.emission.len()]);
        Self {
            belief: model.start.clone(),
            model,
            window,
            prior,
            sums,
            counted: VecDeque::new(),
            recent: VecDeque::new(),
            repeats: 0,
        }
    }

    pub fn model(&self) -> &Hmm {
        &self.model
    }

    pub fn belief(&self) -> &[f64] {
        &self.belief
    }

    pub fn observe(&mut self, step: Vec<u8>) {
        let is_repeat = self.recent.back().is_some_and(|(_, last)| *last == step);
        self.repeats = if is_repeat { self.repeats + 1 } else { 0 };
        let is_settled = self.repeats > SETTLED && !self.repeats.is_multiple_of(SETTLED);
        let newest = match self.counted.back() {
            Some(last) if is_settled => last.to_vec(),
            _ => {
                let (belief, _) = self.model.filter(&self.belief, &step);
                self.recent.push_back((std::mem::replace(&mut self.belief, belief), step));
                if self.recent.len() <= LOOKAHEAD {
                    return;
                }
                self.count_oldest_recent()
            }
        };
        let oldest =
            (self.counted.len() == self.window).then(|| self.counted.pop_front()).flatten().unwrap_or_default();
        newest.iter().for_each(|&(cell, units)| self.sums[usize::from(cell)] += u32::from(units));
        oldest.iter().for_each(|&(cell, units)| self.sums[usize::from(cell)] -= u32::from(units));
        self.refresh(&newest);
        self.refresh(&oldest);
        self.counted.push_back(newest.into());
    }

    fn count_oldest_recent(&mut self) -> Vec<(u16, u16)> {
        let (model, Some((before, step))) = (&self.model, self.recent.pop_front()) else { return Vec::new() };
        let mut evidence = vec![1.0; model.states];
        for (_, later) in self.recent.iter().rev() {
            model.weigh(&mut evidence, later);
            evidence = model.retreat(&evidence);
        }
        model.weigh(&mut evidence, &step);
        let (mut transitions, mut occupancy) = (Vec::new(), vec![0.0; model.states]);
        model.transitions(&before, &evidence, &mut transitions);
        for row in transitions.chunks(model.states) {
            occupancy.iter_mut().zip(row).for_each(|(sum, chance)| *sum += chance);
        }
        let emissions = occupancy.iter().enumerate().flat_map(|(state, &chance)| {
            model.emission_cells(state, &step).map(move |cell| (model.transition.len() + cell, chance))
        });
        let counts = transitions.into_iter().enumerate().chain(emissions).filter(|&(_, chance)| chance >= UNIT / 2.0);
        counts.map(|(cell, chance)| (cell as u16, (chance / UNIT + 0.5) as u16)).collect()
    }

    /// Works out again the rows of the model that hold these cells.
    fn refresh(&mut self, cells: &[(u16, u16)]) {
        let (Self { model, prior, sums, .. }, mut done) = (self, 0..0);
        let (transition_sums, emission_sums) = sums.split_at(prior.transition.len());
        for cell in cells.iter().map(|&(cell, _)| usize::from(cell)) {
            if done.contains(&cell) {
                continue;
            }
            let (chances, prior, sums, width, within) = match cell.checked_sub(transition_sums.len()) {
                None => (&mut model.transition, &prior.transition, transition_sums, prior.states, cell),
                Some(within) => (&mut model.emission, &prior.emission, emission_sums, prior.symbols, within),
            };
            let (first, column) = (within - within % width, within % width);
            let row = &mut chances[first..][..width];
            for (chance, (prior, &sum)) in row.iter_mut().zip(prior[first..].iter().zip(&sums[first..])) {
                *chance = prior + f64::from(sum) * UNIT;
            }
            normalize(row);
            done = cell - column..cell - column + width;
        }
    }
}
