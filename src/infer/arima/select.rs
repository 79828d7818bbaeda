//! Chooses a model's orders, after Box and Jenkins.
//!
//! d is the fewest differences after which the augmented Dickey-Fuller test rejects a unit root. The last significant
//! lags of the PACF and the ACF bound p and q, the least AIC wins, and the Ljung-Box test judges its residuals.

use super::{Arima, differenced};
use crate::infer::correlation::{Adf, acf, centred, is_white, mean, pacf, raise_order};
use crate::infer::linear::dot;

/// A shorter series is taken for a random walk.
const SHORTEST: usize = 20;
const MOST_DIFFERENCES: usize = 2;
const MOST_P: usize = 3;
const MOST_Q: usize = 2;
const TOLERANCE: f64 = 1e-4;

/// The best model of `series`. If short ones leave correlated errors, as a cycle does, an autoregression of up to
/// `longest` lags competes with them.
pub fn select(series: &[f64], longest: usize) -> Arima {
    if series.len() < SHORTEST || series.iter().all(|&value| (value - series[0]).abs() < 1e-9) {
        return Arima::RANDOM_WALK;
    }
    let d = (0..MOST_DIFFERENCES).find(|&d| is_stationary(&differenced(series, d))).unwrap_or(MOST_DIFFERENCES);
    let stationary = differenced(series, d);
    let correlations = acf(&stationary, MOST_P.max(MOST_Q));
    let last_significant = |correlations: &[f64]| {
        correlations.iter().rposition(|r| r.abs() > 1.96 / (stationary.len() as f64).sqrt()).unwrap_or(0)
    };
    let (most_p, most_q) =
        (last_significant(&pacf(&correlations)[..=MOST_P]), last_significant(&correlations[..=MOST_Q]));
    let orders = (0..=most_p).flat_map(|p| (0..=most_q).map(move |q| (p, d, q)));
    let short = least_aic(orders.map(|order| Arima::fit(series, order, TOLERANCE)).collect(), series);

    let longest = longest.min(series.len() / 4);
    if is_white(&short.errors(series)[short.ar.len()..], longest, short.ar.len() + short.ma.len()) {
        return short;
    }
    let mean = if d == 0 { mean(series) } else { 0.0 };
    let long = Arima {
        differences: d,
        mean,
        ar: burg(if d == 0 { centred(series) } else { stationary }, longest),
        ma: Vec::new(),
    };
    least_aic(vec![short, long], series)
}

/// A series too regular to test, such as the differences of a straight line, needs no more differencing.
fn is_stationary(series: &[f64]) -> bool {
    let lags = (4.0 * (series.len() as f64 / 100.0).powf(0.25)) as usize;
    Adf::new(series, lags).or_else(|| Adf::new(series, 0)).is_none_or(|test| test.is_stationary())
}

fn aic(squares: f64, count: usize, coefficients: usize) -> f64 {
    count as f64 * (squares / count as f64).max(1e-18).ln() + 2.0 * coefficients as f64
}

/// All are judged on the same steps.
fn least_aic(models: Vec<Arima>, series: &[f64]) -> Arima {
    let skipped = models.iter().map(|model| model.ar.len()).max().unwrap_or(0);
    let judged = models.into_iter().map(|model| {
        let errors = &model.errors(series)[skipped..];
        (aic(dot(errors, errors), errors.len(), model.ar.len() + model.ma.len()), model)
    });
    judged.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Arima::RANDOM_WALK, |(_, model)| model)
}

/// The autoregression with the least AIC, by Burg's method, which is always stable and finds every order in one pass.
fn burg(mut forward: Vec<f64>, longest: usize) -> Vec<f64> {
    let (count, mut backward, mut squares) = (forward.len(), forward.clone(), dot(&forward, &forward));
    let (mut ar, mut best) = (Vec::new(), (aic(squares, count, 0), Vec::new()));
    for order in 1..=longest {
        let (ahead, behind) = (&mut forward[order..], &mut backward[..count - order]);
        let reflection = 2.0 * dot(ahead, behind) / (dot(ahead, ahead) + dot(behind, behind)).max(f64::MIN_POSITIVE);
        for (a, b) in ahead.iter_mut().zip(behind) {
            (*a, *b) = (*a - reflection * *b, *b - reflection * *a);
        }
        ar = raise_order(&ar, reflection);
        squares *= 1.0 - reflection * reflection;
        if aic(squares, count, order) < best.0 {
            best = (aic(squares, count, order), ar.clone());
        }
    }
    best.1
}
