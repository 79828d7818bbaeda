//! Tests and correlations of a time series.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::linear::{Regression, dot};

pub fn mean(series: &[f64]) -> f64 {
    series.iter().sum::<f64>() / series.len() as f64
}

pub fn differences(series: &[f64]) -> Vec<f64> {
    series.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

pub fn centred(series: &[f64]) -> Vec<f64> {
    let mean = mean(series);
    series.iter().map(|value| value - mean).collect()
}

/// The autocorrelations at lags 0 to `lags`, every lag divided by the whole length. A constant has none beyond 0.
pub fn acf(series: &[f64], lags: usize) -> Vec<f64> {
    let series = centred(series);
    let variance = dot(&series, &series).max(f64::MIN_POSITIVE);
    let at = |lag: usize| if lag == 0 { 1.0 } else { dot(&series, series.get(lag..).unwrap_or_default()) / variance };
    (0..=lags).map(at).collect()
}

/// The partial autocorrelations at the same lags, by the Levinson-Durbin recursion.
pub fn pacf(acf: &[f64]) -> Vec<f64> {
    let (mut partial, mut ar, mut variance) = (vec![1.0], Vec::new(), 1.0);
    for lag in 1..acf.len() {
        let explained: f64 = ar.iter().zip(acf[..lag].iter().rev()).map(|(a, r)| a * r).sum();
        let reflection = (acf[lag] - explained) / variance;
        ar = raise_order(&ar, reflection);
        variance *= 1.0 - reflection * reflection;
        partial.push(reflection);
    }
    partial
}

/// The autoregression of one order more whose last partial autocorrelation is `reflection`.
pub fn raise_order(ar: &[f64], reflection: f64) -> Vec<f64> {
    ar.iter().zip(ar.iter().rev()).map(|(a, mirrored)| a - reflection * mirrored).chain([reflection]).collect()
}

/// Whether every root of 1 − a₁z − a₂z² − … lies outside the unit circle.
pub fn is_stable(coefficients: &[f64]) -> bool {
    let mut ar = coefficients.to_vec();
    while let Some(reflection) = ar.pop() {
        if reflection.abs() >= 1.0 || reflection.is_nan() {
            return false;
        }
        let lowered = ar.iter().zip(ar.iter().rev()).map(|(a, mirrored)| a + reflection * mirrored);
        ar = lowered.map(|a| a / (1.0 - reflection * reflection)).collect();
    }
    true
}

/// The augmented Dickey-Fuller test, with a constant.
#[derive(Clone, Copy, Debug)]
pub struct Adf {
    pub statistic: f64,
    pub observations: usize,
}

impl Adf {
    /// With `lags` lagged differences. `None` if the series is too short or too regular to test.
    pub fn new(series: &[f64], lags: usize) -> Option<Self> {
        // The constant absorbs the mean, and the equations are better conditioned without it.
        let (levels, steps, unknowns) = (centred(series), differences(series), lags + 2);
        let observations = steps.len().checked_sub(lags).filter(|&count| count > unknowns)?;
        let (mut regression, mut row) = (Regression::new(unknowns), Vec::new());
        for time in lags..steps.len() {
            row.clear();
            row.extend([levels[time], 1.0].iter().chain(&steps[time - lags..time]));
            regression.add(&row, steps[time]);
        }
        let fit = regression.solve(0.0)?;
        let error = |time: usize| steps[time] - fit[0] * levels[time] - fit[1] - dot(&fit[2..], &steps[time - lags..]);
        let variance =
            (lags..steps.len()).map(|time| error(time).powi(2)).sum::<f64>() / (observations - unknowns) as f64;
        Some(Self { statistic: fit[0] / (variance * regression.variance_of(0)?).sqrt(), observations })
    }

    /// The statistic below which a unit root is rejected at 5%, by MacKinnon's response surface of 2010.
    pub fn critical_value(&self) -> f64 {
        let inverse = 1.0 / self.observations as f64;
        -2.86154 - inverse * (2.8903 + inverse * (4.234 + inverse * 40.04))
    }

    pub fn is_stationary(&self) -> bool {
        self.statistic < self.critical_value()
    }
}

/// The Ljung-Box test at 1%: whether the `residuals` of a model with so many `coefficients` pass for white noise.
pub fn is_white(residuals: &[f64], lags: usize, coefficients: usize) -> bool {
    let count = residuals.len() as f64;
    let terms = acf(residuals, lags).into_iter().zip(0..).skip(1).map(|(r, lag)| r * r / (count - f64::from(lag)));
    let statistic = count * (count + 2.0) * terms.sum::<f64>();
    let chance = ChiSquared::new(lags.saturating_sub(coefficients) as f64);
    !statistic.is_finite() || chance.is_err() || chance.is_ok_and(|chance| chance.sf(statistic.max(0.0)) > 0.01)
}
