//! Traffic that wanders: each pair's rate is multiplied by a factor whose logarithm is an Ornstein-Uhlenbeck process.

use rand::RngExt;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::random::Stream;
use crate::model::settings::require;
use crate::model::{Result, Time};

/// How often the factors change within the drift's `time`.
const STEPS: f64 = 20.0;

/// Each pair's rate is multiplied by a factor that starts at 1 and wanders. The sum of the rates stays the same.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Drift")]
pub struct Settings {
    /// The factor forgets all but 1/e of its past in this time.
    time: Time,
    /// In the long run, the factor's natural logarithm has this standard deviation.
    #[serde(default = "super::source::one::<f64>")]
    spread: f64,
}

pub struct Drift {
    settings: Settings,
    /// Each pair's rate, and the logarithm of its factor.
    pairs: Vec<(f64, f64)>,
    /// In seconds.
    updated: f64,
    random: Stream,
}

impl Drift {
    /// Every factor is 1 at `start`.
    pub fn new(settings: Settings, rates: impl Iterator<Item = f64>, start: Time, random: Stream) -> Result<Self> {
        require(settings.time >= Time::from_millis(1), "time", "must be at least 1ms")?;
        require((0.0..=10.0).contains(&settings.spread), "spread", "must be from 0 to 10")?;
        Ok(Self { settings, pairs: rates.map(|rate| (rate, 0.0)).collect(), updated: start.secs(), random })
    }

    /// The pairs' weights from the second `now` on, if they have changed.
    pub fn advance(&mut self, now: f64) -> Option<Vec<f64>> {
        let Settings { time, spread } = self.settings;
        let passed = Some((now - self.updated) / time.secs()).filter(|passed| passed * STEPS >= 1.0)?;
        let kept = (-passed).exp();
        self.updated = now;
        let weights = self.pairs.iter_mut().map(|(rate, logarithm)| {
            let step: f64 = self.random.sample(StandardNormal);
            *logarithm = kept * *logarithm + spread * (1.0 - kept * kept).sqrt() * step;
            *rate * logarithm.exp()
        });
        Some(weights.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::random;

    #[test]
    fn factors_reach_their_spread_and_forget_in_their_time() {
        let settings = Settings { time: Time::from_secs(10), spread: 2.0 };
        let mut drift =
            Drift::new(settings, std::iter::repeat_n(1.0, 5000), Time::ZERO, random::stream(1, "test")).unwrap();
        assert!(drift.advance(0.1).is_none());
        let [early, late] = [100.0, 110.0].map(|now| drift.advance(now).unwrap());
        let moment = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a.ln() * b.ln()).sum::<f64>() / 5000.0;
        assert!((moment(&late, &late) - 4.0).abs() < 0.3 && (moment(&early, &late) - 4.0 / 1f64.exp()).abs() < 0.2);
    }
}
