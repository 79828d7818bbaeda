//! Least squares with a handful of unknowns.

/// The normal equations of a regression, gathered one observation at a time.
pub struct Regression {
    size: usize,
    /// The lower triangle of XᵀX, in a square.
    gram: Vec<f64>,
    /// Xᵀy.
    moments: Vec<f64>,
}

impl Regression {
    pub fn new(size: usize) -> Self {
        Self { size, gram: vec![0.0; size * size], moments: vec![0.0; size] }
    }

    pub fn add(&mut self, regressors: &[f64], target: f64) {
        for (row, &value) in regressors.iter().enumerate() {
            self.moments[row] += value * target;
            let cells = &mut self.gram[row * self.size..][..=row];
            cells.iter_mut().zip(regressors).for_each(|(cell, other)| *cell += value * other);
        }
    }

    /// The coefficients; `None` if the regressors are collinear. `damping` scales the diagonal up, as Marquardt's does.
    pub fn solve(&self, damping: f64) -> Option<Vec<f64>> {
        self.solve_for(self.moments.clone(), damping)
    }

    /// The variance of one coefficient, for errors of variance 1.
    pub fn variance_of(&self, coefficient: usize) -> Option<f64> {
        let unit = (0..self.size).map(|row| f64::from(row == coefficient)).collect();
        Some(self.solve_for(unit, 0.0)?[coefficient])
    }

    fn solve_for(&self, mut values: Vec<f64>, damping: f64) -> Option<Vec<f64>> {
        let (size, lower) = (self.size, self.cholesky(damping)?);
        for row in 0..size {
            values[row] = (values[row] - dot(&lower[row * size..][..row], &values)) / lower[row * size + row];
        }
        for row in (0..size).rev() {
            let known: f64 = (row + 1..size).map(|below| lower[below * size + row] * values[below]).sum();
            values[row] = (values[row] - known) / lower[row * size + row];
        }
        Some(values)
    }

    fn cholesky(&self, damping: f64) -> Option<Vec<f64>> {
        let (size, mut lower) = (self.size, self.gram.clone());
        for row in 0..size {
            let diagonal = row * size + row;
            for column in 0..row {
                let known = dot(&lower[row * size..][..column], &lower[column * size..]);
                lower[row * size + column] = (lower[row * size + column] - known) / lower[column * size + column];
            }
            let pivot = lower[diagonal] * (1.0 + damping) - dot(&lower[row * size..diagonal], &lower[row * size..]);
            lower[diagonal] = (pivot > 1e-12 * self.gram[diagonal]).then(|| pivot.sqrt())?;
        }
        Some(lower)
    }
}

/// Over the length of the shorter.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
