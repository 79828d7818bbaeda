//! What is believed of one link's share, and how that fades from round to round.

/// Cells are even in the square root of the share: fine where links are congested, and as wide as a Beta step.
pub const CELLS: usize = 100;

fn edge(cell: usize) -> f64 {
    (cell as f64 / CELLS as f64).powi(2)
}

fn width(cell: usize) -> f64 {
    edge(cell + 1) - edge(cell)
}

fn centre(cell: usize) -> f64 {
    edge(cell).midpoint(edge(cell + 1))
}

pub fn cell_of(share: f64) -> usize {
    ((share.sqrt() * CELLS as f64) as usize).min(CELLS - 1)
}

/// A distribution on (0, 1) that is flat within each cell.
#[derive(Clone, Debug)]
pub struct Belief {
    /// The chance of each cell and those below it.
    cumulative: [f64; CELLS],
    mass: [f64; CELLS],
}

impl Belief {
    pub fn uniform() -> Self {
        Self::from_weights(std::array::from_fn(width))
    }

    /// Wholly free with this `chance`, and else anything.
    pub fn free_with(chance: f64) -> Self {
        Self::from_weights(std::array::from_fn(|cell| {
            (1.0 - chance) * width(cell) + chance * f64::from(cell == CELLS - 1)
        }))
    }

    pub fn from_weights(weights: [f64; CELLS]) -> Self {
        let total: f64 = weights.iter().sum();
        let mass = weights.map(|weight| weight / total);
        let mut below = 0.0;
        let cumulative = mass.map(|mass| {
            below += mass;
            below
        });
        Self { cumulative, mass }
    }

    pub fn density(&self, share: f64) -> f64 {
        let cell = cell_of(share);
        if share > 0.0 && share < 1.0 { self.mass[cell] / width(cell) } else { 0.0 }
    }

    pub fn mean(&self) -> f64 {
        self.mass.iter().enumerate().map(|(cell, mass)| mass * centre(cell)).sum()
    }

    pub fn quantile(&self, chance: f64) -> f64 {
        let cell = self.cumulative.partition_point(|&below| below <= chance).min(CELLS - 1);
        let from_top = (self.cumulative[cell] - chance) / self.mass[cell];
        edge(cell + 1) - width(cell) * from_top.clamp(0.0, 1.0)
    }
}

/// One round's change.
pub struct Drift {
    /// For each cell, the first cell that it can step to, and the chances from there on.
    steps: Vec<(usize, Vec<f64>)>,
    jump: f64,
}

impl Drift {
    pub fn new(concentration: f64, jump: f64) -> Self {
        Self { steps: (0..CELLS).map(|cell| beta_step(centre(cell), concentration)).collect(), jump }
    }

    pub fn apply(&self, belief: &Belief) -> Belief {
        let mut weights: [f64; CELLS] = std::array::from_fn(|cell| self.jump * width(cell));
        for (mass, (first, chances)) in belief.mass.iter().zip(&self.steps) {
            let staying = mass * (1.0 - self.jump);
            weights[*first..].iter_mut().zip(chances).for_each(|(weight, chance)| *weight += staying * chance);
        }
        Belief::from_weights(weights)
    }
}

/// Beta(cR, c(1 − R)) over the cells, less those that it all but never reaches.
fn beta_step(share: f64, concentration: f64) -> (usize, Vec<f64>) {
    const NEGLIGIBLE: f64 = 1e-9;
    let (alpha, beta) = (concentration * share, concentration * (1.0 - share));
    let logs: [f64; CELLS] = std::array::from_fn(|cell| {
        (alpha - 1.0) * centre(cell).ln() + (beta - 1.0) * (1.0 - centre(cell)).ln() + width(cell).ln()
    });
    let peak = logs.into_iter().fold(f64::MIN, f64::max);
    let mass = Belief::from_weights(logs.map(|log| (log - peak).exp())).mass;
    let first = mass.iter().position(|&mass| mass > NEGLIGIBLE).unwrap_or(0);
    let last = mass.iter().rposition(|&mass| mass > NEGLIGIBLE).unwrap_or(CELLS - 1);
    (first, mass[first..=last].to_vec())
}
