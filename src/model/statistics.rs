//! Means, percentiles and confidence intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Values in rising order.
pub struct Sorted(Vec<f64>);

impl FromIterator<f64> for Sorted {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_unstable_by(f64::total_cmp);
        Self(values)
    }
}

impl Sorted {
    pub fn values(&self) -> &[f64] {
        &self.0
    }

    /// The value that `share` of them lie below, interpolated between neighbours.
    pub fn percentile(&self, share: f64) -> Option<f64> {
        let rank = share * self.0.len().checked_sub(1)? as f64;
        let (below, above) = (self.0[rank.floor() as usize], self.0[rank.ceil() as usize]);
        Some(below + (above - below) * rank.fract())
    }

    /// As [`Sorted::percentile`], but the lower of the two neighbours.
    pub fn percentile_below(&self, share: f64) -> Option<f64> {
        Some(self.0[(share * self.0.len().checked_sub(1)? as f64) as usize])
    }

    pub fn median(&self) -> Option<f64> {
        self.percentile(0.5)
    }

    pub fn max(&self) -> Option<f64> {
        self.0.last().copied()
    }
}

/// A weighted mean, built up one value at a time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    /// Both count in `unit`s, so that no weight is too large or too small for them.
    sum: f64,
    weight: f64,
    unit: f64,
}

/// The power of two at or below `weight`. Weights that are divided by it keep their ratios exactly.
pub fn unit_of(weight: f64) -> f64 {
    f64::from_bits(weight.to_bits() & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE)
}

impl Mean {
    pub fn add(&mut self, value: f64, weight: f64) {
        let unit = unit_of(weight);
        *self = self.merged(Self { sum: value * (weight / unit), weight: weight / unit, unit });
    }

    #[must_use]
    pub fn merged(self, other: Self) -> Self {
        let unit = unit_of(self.unit.max(other.unit));
        let [own, others] = [self.unit / unit, other.unit / unit];
        Self { sum: self.sum * own + other.sum * others, weight: self.weight * own + other.weight * others, unit }
    }

    pub fn value(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Half the width of the 95% confidence interval of the mean (Student's t); `None` for fewer than two values.
pub fn margin(values: &[f64]) -> Option<f64> {
    let (center, count) = (mean(values)?, values.len() as f64);
    let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    let variance = values.iter().map(|value| (value - center).powi(2)).sum::<f64>() / (count - 1.0);
    Some(student.inverse_cdf(0.975) * (variance / count).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_interpolate() {
        let sorted: Sorted = [4.0, 1.0, 3.0, 2.0].into_iter().collect();
        assert_eq!(
            (sorted.median(), sorted.percentile(1.0), sorted.percentile(0.0)),
            (Some(2.5), Some(4.0), Some(1.0))
        );
        assert_eq!(Sorted::from_iter([]).median(), None);
    }

    #[test]
    fn the_margin_follows_the_t_table() {
        // Five values with a standard error of 1/sqrt(2), and t(0.975, 4) = 2.776.
        let margin = margin(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        assert!((margin - 2.776 / 2f64.sqrt()).abs() < 1e-3, "{margin}");
        assert_eq!(super::margin(&[1.0]), None);
    }
}
