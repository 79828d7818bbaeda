//! A setting that `--fit` may turn up or down.

use toml::{Table, Value};

use crate::model::{Bytes, Error, Rate, Result, Time};
use crate::scenario::Scenario;

pub struct Parameter {
    /// Dotted.
    pub key: String,
    first: Amount,
}

#[derive(Clone, Copy)]
enum Amount {
    Time(Time),
    Size(Bytes),
    Rate(Rate),
    Share(f64),
}

impl Parameter {
    /// A key with no dot is one of `[topology]`.
    pub fn find(key: &str, scenario: &Scenario, load: impl Fn(&[String]) -> Result<Scenario>) -> Result<Self> {
        let key = if key.contains('.') { key.to_owned() } else { format!("topology.{key}") };
        let refuse = |problem: &str| Error::input(format!("--fit: `{key}` {problem}"));
        if !key.starts_with("topology.") && !key.starts_with("transport.") {
            return Err(refuse("is not a key of `topology` or `transport`"));
        }
        let resolved = Value::Table(scenario.to_toml()?.parse::<Table>().map_err(Error::failed)?);
        let given = key
            .split('.')
            .try_fold(&resolved, |value, part| value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?)));
        let first = match given {
            Some(value) => Amount::of(value).ok_or_else(|| refuse("is not a time, a size, a rate or a share"))?,
            None => implied(&key, scenario).ok_or_else(|| match load(&[format!("{key}=0")]) {
                Err(error) if error.is_unknown_key() => {
                    error.help().into_iter().fold(refuse("is an unknown key"), Error::with_help)
                }
                _ => refuse("has no value to start from").with_help(format!("give it one with `--set {key}=VALUE`")),
            })?,
        };
        let parameter = Self { key: key.clone(), first };
        if parameter.text(1.0) == parameter.text(2.0) {
            return Err(
                refuse("is zero, and is fitted by factors").with_help(format!("start it with `--set {key}=VALUE`"))
            );
        }
        Ok(parameter)
    }

    /// Its first value times `factor`.
    pub fn text(&self, factor: f64) -> String {
        let text = match self.first {
            Amount::Time(time) => format!("{:.4}", time * factor),
            Amount::Size(size) => format!("{:.4}", Bytes::new((size.as_f64() * factor) as u64)),
            Amount::Rate(rate) => format!("{:.4}", rate * factor),
            Amount::Share(share) => format!("{:.3e}", share * factor),
        };
        text.replace(' ', "")
    }

    pub fn assignment(&self, factor: f64) -> String {
        format!("{}={}", self.key, self.text(factor))
    }
}

impl Amount {
    fn of(value: &Value) -> Option<Self> {
        let Value::String(text) = value else { return value.as_float().map(Self::Share) };
        text.parse().map(Self::Time).or(text.parse().map(Self::Size)).or(text.parse().map(Self::Rate)).ok()
    }
}

/// What the links have for a key whose default depends on other keys.
fn implied(key: &str, scenario: &Scenario) -> Option<Amount> {
    let topology = scenario.topology();
    let mut from_routers = topology.links().iter().filter(|link| !topology.is_host(link.from));
    match key {
        "topology.buffer" => from_routers.find_map(|link| link.port.buffer).map(Amount::Size),
        "topology.uplink_rate" => {
            from_routers.find(|link| !topology.is_host(link.to)).map(|link| Amount::Rate(link.rate))
        }
        _ => None,
    }
}
