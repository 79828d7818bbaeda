//! A setting that is either one value or a distribution of values.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

use super::empirical::Empirical;
use crate::model::limits::MAX_SIZE;
use crate::model::random::Stream;
use crate::model::settings::{self, require, require_positive};
use crate::model::text::Document;
use crate::model::{Bytes, Error, Result};

/// One value, or a table such as `{ kind = "uniform", min = "1kB", max = "1MB" }`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Distribution<T> {
    Fixed(T),
    Random(Parameters<T>),
}

/// A value that is drawn at random is a table such as `{ kind = "uniform", min = "1kB", max = "1MB" }`.
/// Where the value is a size, `min`, `max` and `mean` have units.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parameters<T> {
    /// This chooses the family of the distribution.
    kind: Family,
    /// This is the least value of `uniform` and `log-uniform`.
    min: Option<T>,
    /// This is the greatest value of `uniform` and `log-uniform`.
    max: Option<T>,
    /// This is the mean of `exponential`, `lognormal` and `pareto`.
    mean: Option<T>,
    /// For `lognormal`, this is the standard deviation of the logarithm, up to 10.
    sigma: Option<f64>,
    /// For `pareto`, this is the tail index, above 1. A lower one gives a heavier tail.
    shape: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Family {
    Uniform,
    LogUniform,
    Exponential,
    Lognormal,
    Pareto,
}

/// A distribution that has been checked.
#[derive(Clone, Debug)]
pub enum Sampler {
    Uniform { min: f64, max: f64 },
    LogUniform { min: f64, max: f64 },
    Exponential { mean: f64 },
    Lognormal { mean: f64, sigma: f64 },
    Pareto { mean: f64, shape: f64 },
    Measured(Empirical),
}

impl<T: Copy> Distribution<T> {
    /// Checks the setting, whose values `amount` turns into numbers. None of them may be below `least`.
    pub fn sampler(&self, amount: fn(T) -> f64, least: f64) -> Result<Sampler> {
        let checked = |value: T| match amount(value) {
            value if value >= least && value.is_finite() => Ok(value),
            _ if least == f64::MIN_POSITIVE => Err(Error::input("must be above zero")),
            _ => Err(Error::input(format!("must be at least {least}"))),
        };
        let Parameters { kind, min, max, mean, sigma, shape } = match *self {
            Self::Fixed(value) => return checked(value).map(|value| Sampler::Uniform { min: value, max: value }),
            Self::Random(ref parameters) => parameters.clone(),
        };
        let given = |value: Option<T>, key| value.map(checked).transpose().map_err(|error| error.at_key(key));
        Sampler::new(kind, (given(min, "min")?, given(max, "max")?, given(mean, "mean")?, sigma, shape))
    }
}

impl Sampler {
    /// Sizes from the key `size` or from the file at the key `path`, which counts in the key `size_unit`.
    pub fn of_sizes(
        size: Option<&Distribution<Bytes>>,
        path: Option<&Path>,
        unit: Option<Bytes>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        require(unit.is_none() || path.is_some(), "size_unit", "applies only to the file at `path`")?;
        require(unit != Some(Bytes::ZERO), "size_unit", "must be at least 1B")?;
        match (size, path) {
            (Some(_), Some(_)) => Err(Error::input("give either `size` or `path`, not both").at_key("size")),
            (Some(size), None) => size.sampler(Bytes::as_f64, 1.0).map(Some).map_err(|error| error.at_key("size")),
            (None, Some(path)) => {
                let document = Document::read(path).map_err(|error| error.at_key("path"))?;
                Ok(Some(Self::Measured(Empirical::read(&document, unit, notes)?)))
            }
            (None, None) => Ok(None),
        }
    }

    fn new(kind: Family, (min, max, mean, sigma, shape): Given) -> Result<Self> {
        match (kind, min.zip(max), mean, sigma, shape) {
            _ if min.is_some() != max.is_some() => Err(kind.wrong_keys()),
            (_, Some((min, max)), ..) if max < min => Err(Error::input("must be at least `min`").at_key("max")),
            (Family::Uniform, Some((min, max)), None, None, None) => Ok(Self::Uniform { min, max }),
            (Family::LogUniform, Some((min, max)), None, None, None) => {
                require_positive(min, "min").map(|()| Self::LogUniform { min, max })
            }
            (Family::Exponential, None, Some(mean), None, None) => Ok(Self::Exponential { mean }),
            (Family::Lognormal, None, Some(mean), Some(sigma), None) => {
                require((0.0..=10.0).contains(&sigma), "sigma", "must be from 0 to 10")?;
                Ok(Self::Lognormal { mean, sigma })
            }
            (Family::Pareto, None, Some(mean), None, Some(shape)) => {
                require(shape > 1.0 && shape.is_finite(), "shape", "must be above 1, or there is no mean")?;
                Ok(Self::Pareto { mean, shape })
            }
            _ => Err(kind.wrong_keys()),
        }
    }

    pub fn mean(&self) -> f64 {
        match *self {
            Self::LogUniform { min, max } if max > min => (max - min) / (max / min).ln(),
            Self::Uniform { min, max } | Self::LogUniform { min, max } => min.midpoint(max),
            Self::Exponential { mean } | Self::Lognormal { mean, .. } | Self::Pareto { mean, .. } => mean,
            Self::Measured(ref curve) => curve.mean(),
        }
    }

    pub fn draw(&self, random: &mut Stream) -> f64 {
        match *self {
            Self::Uniform { min, max } => min + (max - min) * random.random::<f64>(),
            Self::LogUniform { min, max } => min * (max / min).powf(random.random()),
            Self::Exponential { mean } => mean * random.sample::<f64, _>(Exp1),
            Self::Lognormal { mean, sigma } => {
                mean * (sigma * (random.sample::<f64, _>(StandardNormal) - sigma / 2.0)).exp()
            }
            Self::Pareto { mean, shape } => mean * (1.0 - 1.0 / shape) * (random.sample::<f64, _>(Exp1) / shape).exp(),
            Self::Measured(ref curve) => curve.quantile(random.random()),
        }
    }
}

/// `min`, `max`, `mean`, `sigma` and `shape`.
type Given = (Option<f64>, Option<f64>, Option<f64>, Option<f64>, Option<f64>);

impl Family {
    fn wrong_keys(self) -> Error {
        let keys = match self {
            Self::Uniform | Self::LogUniform => "`min` and `max`",
            Self::Exponential => "`mean`",
            Self::Lognormal => "`mean` and `sigma`",
            Self::Pareto => "`mean` and `shape`",
        };
        Error::input(format!("this kind of distribution takes {keys}, and nothing else"))
    }
}

/// The nearest size that a flow can have.
pub fn whole_bytes(amount: f64) -> Bytes {
    Bytes::new(amount.round() as u64).clamp(Bytes::new(1), MAX_SIZE)
}

struct DistributionVisitor<T>(PhantomData<T>);

impl<'de, T: DeserializeOwned> de::Visitor<'de> for DistributionVisitor<T> {
    type Value = Distribution<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, or a distribution such as { kind = \"uniform\", min = ..., max = ... }")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
        settings::read(value).map(Distribution::Fixed).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        T::deserialize(value.into_deserializer()).map(Distribution::Fixed)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        T::deserialize(value.into_deserializer()).map(Distribution::Fixed)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Parameters::deserialize(MapAccessDeserializer::new(map)).map(Distribution::Random)
    }
}

/// By hand, because `untagged` would replace every error with one that names no cause.
impl<'de, T: DeserializeOwned> Deserialize<'de> for Distribution<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DistributionVisitor(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::random;

    fn sampler(text: &str) -> Result<Sampler> {
        settings::read::<Distribution<Bytes>>(text.parse::<toml::Value>().unwrap())?.sampler(Bytes::as_f64, 1.0)
    }

    #[test]
    fn draws_have_the_stated_mean() {
        for (text, mean) in [
            ("'5kB'", 5000.0),
            ("{ kind = 'uniform', min = '1kB', max = '3kB' }", 2000.0),
            ("{ kind = 'log-uniform', min = '1kB', max = '100kB' }", 21_497.6),
            ("{ kind = 'exponential', mean = '1kB' }", 1000.0),
            ("{ kind = 'lognormal', mean = '1kB', sigma = 1 }", 1000.0),
            ("{ kind = 'pareto', mean = '1kB', shape = 2.5 }", 1000.0),
        ] {
            let (sampler, mut random) = (sampler(text).unwrap(), random::stream(1, text));
            let drawn = (0..100_000).map(|_| sampler.draw(&mut random)).sum::<f64>() / 1e5;
            assert!((sampler.mean() - mean).abs() < 0.1 && (drawn / mean - 1.0).abs() < 0.02, "{text}: {drawn}");
        }
    }

    #[test]
    fn refuses_wrong_parameters() {
        for (text, message) in [
            ("1000", "has no unit"),
            ("'0B'", "must be at least 1"),
            ("{ kind = 'uniform', min = '2kB', max = '1kB' }", "max: must be at least `min`"),
            ("{ kind = 'exponential', mean = '1kB', max = '9kB' }", "takes `mean`, and nothing else"),
            ("{ kind = 'pareto', mean = '1kB', shape = 1 }", "shape: must be above 1"),
            ("{ kind = 'paretto' }", "did you mean `pareto`?"),
        ] {
            let error = sampler(text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
