//! ARIMA models, fitted by conditional least squares. Moving-average terms enter with a plus sign.

mod select;

use serde::{Deserialize, Serialize};

pub use select::select;

use super::correlation::{acf, differences, is_stable, mean, pacf, raise_order};
use super::linear::Regression;

const MOST_ITERATIONS: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arima {
    pub differences: usize,
    /// Zero once the series is differenced: there is no drift.
    pub mean: f64,
    /// The most recent lag first.
    pub ar: Vec<f64>,
    pub ma: Vec<f64>,
}

fn differenced(series: &[f64], times: usize) -> Vec<f64> {
    (0..times).fold(series.to_vec(), |series, _| differences(&series))
}

/// The sum of each coefficient times the value so many steps back from the end of `past`.
fn lagged(coefficients: &[f64], past: &[f64]) -> f64 {
    coefficients.iter().zip(past.iter().rev()).map(|(coefficient, value)| coefficient * value).sum()
}

impl Arima {
    /// ARIMA(0, 1, 0), which forecasts the last value.
    pub const RANDOM_WALK: Self = Self { differences: 1, mean: 0.0, ar: Vec::new(), ma: Vec::new() };

    /// Fits ARIMA(`p`, `d`, `q`) until a step lowers the sum of squares by less than the share `tolerance`. The first
    /// `p` values are taken as given, and the errors before them as zero.
    pub fn fit(series: &[f64], (p, d, q): (usize, usize, usize), tolerance: f64) -> Self {
        let series = differenced(series, d);
        let ar = pacf(&acf(&series, p))[1..].iter().fold(Vec::new(), |ar, &reflection| raise_order(&ar, reflection));
        let mut model = Self { differences: d, mean: if d == 0 { mean(&series) } else { 0.0 }, ar, ma: vec![0.0; q] };
        let squares = |errors: &[f64]| errors.iter().map(|error| error * error).sum::<f64>();
        let mut errors = model.errors_of(&series);
        for _ in 0..MOST_ITERATIONS {
            let (regression, before) = (model.linearize(&series, &errors), squares(&errors));
            let mut attempts = [0.0, 0.01, 0.1, 1.0, 10.0, 100.0].into_iter().filter_map(|damping| {
                let moved = model.moved(&regression.solve(damping)?).filter(Self::is_sound)?;
                Some((moved.errors_of(&series), moved)).filter(|(errors, _)| squares(errors) < before)
            });
            let Some(better) = attempts.next() else { break };
            (errors, model) = better;
            if before - squares(&errors) < tolerance * before {
                break;
            }
        }
        model
    }

    /// The one-step errors, one for each value of the differenced series.
    pub fn errors(&self, series: &[f64]) -> Vec<f64> {
        self.errors_of(&differenced(series, self.differences))
    }

    /// How many of the latest values a forecast needs.
    pub fn memory(&self) -> usize {
        self.ar.len() + self.differences
    }

    /// The value `steps` steps after `series`, whose latest one-step errors are at the end of `errors`.
    pub fn forecast(&self, series: &[f64], errors: &[f64], steps: usize) -> f64 {
        let recent = &series[series.len().saturating_sub(self.memory().max(1))..];
        let mut values: Vec<f64> =
            differenced(recent, self.differences).iter().map(|value| value - self.mean).collect();
        // The last value of the series, of its differences, and so on.
        let last_of = |times| differenced(recent, times).last().copied().unwrap_or_default();
        let mut lasts: Vec<f64> = (0..self.differences).map(last_of).collect();
        let mut forecast = f64::NAN;
        for step in 0..steps {
            let next = lagged(&self.ar, &values) + lagged(self.ma.get(step..).unwrap_or_default(), errors);
            values.push(next);
            forecast = lasts.iter_mut().rev().fold(next + self.mean, |change, last| {
                *last += change;
                *last
            });
        }
        forecast
    }

    fn errors_of(&self, differenced: &[f64]) -> Vec<f64> {
        let values: Vec<f64> = differenced.iter().map(|value| value - self.mean).collect();
        let mut errors = vec![0.0; values.len()];
        for time in self.ar.len()..values.len() {
            errors[time] = values[time] - lagged(&self.ar, &values[..time]) - lagged(&self.ma, &errors[..time]);
        }
        errors
    }

    /// The errors regressed on the slopes of the forecasts: its solution is a Gauss-Newton step.
    fn linearize(&self, differenced: &[f64], errors: &[f64]) -> Regression {
        let (p, q) = (self.ar.len(), self.ma.len());
        let size = p + q + usize::from(self.differences == 0);
        let (mut regression, mut slopes) = (Regression::new(size), vec![0.0; size * errors.len()]);
        let slope_in_mean = 1.0 - self.ar.iter().sum::<f64>();
        for time in p..errors.len() {
            let (earlier, row) = slopes[..(time + 1) * size].split_at_mut(time * size);
            let values = differenced[..time].iter().rev().take(p).map(|value| value - self.mean);
            let past_errors = (1..=q).map(|lag| time.checked_sub(lag).map_or(0.0, |then| errors[then]));
            row.iter_mut()
                .zip(values.chain(past_errors).chain([slope_in_mean]))
                .for_each(|(cell, slope)| *cell = slope);
            for (weight, then) in self.ma.iter().zip(earlier.rchunks(size.max(1))) {
                row.iter_mut().zip(then).for_each(|(cell, slope)| *cell -= weight * slope);
            }
            regression.add(row, errors[time]);
        }
        regression
    }

    fn moved(&self, step: &[f64]) -> Option<Self> {
        let mut moved = self.clone();
        let coefficients = moved.ar.iter_mut().chain(&mut moved.ma).chain([&mut moved.mean]);
        coefficients.zip(step).for_each(|(coefficient, change)| *coefficient += change);
        moved.mean.is_finite().then_some(moved)
    }

    /// Stationary, so that forecasts stay bounded, and invertible, so that errors do.
    fn is_sound(&self) -> bool {
        is_stable(&self.ar) && is_stable(&self.ma.iter().map(|weight| -weight).collect::<Vec<_>>())
    }
}
