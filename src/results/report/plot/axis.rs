//! What an axis measures, and the range and ticks that suit its data.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

/// About how many ticks an axis of numbers has.
const TICKS: f64 = 6.0;
const MOST_NAMED_ROWS: usize = 24;
/// Anything beyond this, or below its inverse on a logarithmic axis, is no measurement.
const LARGEST: f64 = 1e24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Plain,
    /// A fraction of 1, shown as a percentage.
    Share,
    Seconds,
    Bytes,
    BitRate,
    Joules,
}

impl Unit {
    /// The unit that a key of the results ends in.
    pub fn of_key(key: &str) -> Self {
        let endings =
            [("_s", Self::Seconds), ("bytes", Self::Bytes), ("_bps", Self::BitRate), ("joules", Self::Joules)];
        endings.into_iter().find(|(ending, _)| key.ends_with(ending)).map_or(Self::Plain, |(_, unit)| unit)
    }

    /// The size and the symbol of the multiple in which `value` reads best.
    fn multiple(self, value: f64) -> (f64, String) {
        const PREFIXES: [&str; 10] = ["p", "n", "µ", "m", "", "k", "M", "G", "T", "P"];
        let (symbol, least, most) = match self {
            Self::Plain => return (1.0, String::new()),
            Self::Share => return (0.01, "%".into()),
            Self::Seconds => ("s", -4.0, 0.0),
            Self::Bytes => ("B", 0.0, 5.0),
            Self::BitRate => ("bit/s", 0.0, 5.0),
            Self::Joules => ("J", -1.0, 5.0),
        };
        let thousands = ((value * 1.000_001).log10() / 3.0).floor().clamp(least, most);
        (1000f64.powf(thousands), format!("{}{symbol}", PREFIXES[(thousands + 4.0) as usize]))
    }
}

#[derive(Clone)]
pub struct Axis {
    title: String,
    unit: Unit,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    FromZero,
    Tight,
    Log,
    Rows(Vec<String>),
    Hidden,
}

/// An axis that has been fitted to its data.
#[derive(Clone)]
pub struct Scale {
    pub title: String,
    pub ticks: Vec<(f64, String)>,
    /// The values at the left and right, or at the bottom and top.
    pub ends: (f64, f64),
    is_log: bool,
}

impl Axis {
    /// Takes in zero.
    pub fn linear(title: impl Into<String>, unit: Unit) -> Self {
        Self { title: title.into(), unit, kind: Kind::FromZero }
    }

    /// Only as long as the data.
    pub fn tight(title: impl Into<String>, unit: Unit) -> Self {
        Self { title: title.into(), unit, kind: Kind::Tight }
    }

    /// Linear after all if the data span less than a factor of 20. Values from zero down are left out.
    pub fn log(title: impl Into<String>, unit: Unit) -> Self {
        Self { title: title.into(), unit, kind: Kind::Log }
    }

    /// Row `n` from the top is centred on the value `n`.
    pub fn rows(title: &str, names: Vec<String>) -> Self {
        Self { title: title.into(), unit: Unit::Plain, kind: Kind::Rows(names) }
    }

    /// From 0 to 1, with no ticks.
    pub fn hidden() -> Self {
        Self { title: String::new(), unit: Unit::Plain, kind: Kind::Hidden }
    }

    pub fn time() -> Self {
        Self::linear("Time", Unit::Seconds)
    }

    pub(super) fn row_count(&self) -> Option<usize> {
        if let Kind::Rows(names) = &self.kind { Some(names.len()) } else { None }
    }

    pub(super) fn is_hidden(&self) -> bool {
        matches!(self.kind, Kind::Hidden)
    }

    pub(super) fn admits(&self, value: f64) -> bool {
        value.abs() < LARGEST && (value > 1.0 / LARGEST || !matches!(self.kind, Kind::Log))
    }

    pub(super) fn fit(&self, values: impl Iterator<Item = f64>) -> Scale {
        let (low, high) =
            values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let plain = |ends, ticks| Scale { title: self.title.clone(), ticks, ends, is_log: false };
        match &self.kind {
            Kind::Hidden => plain((0.0, 1.0), Vec::new()),
            Kind::Rows(names) => {
                let named = names.iter().enumerate().step_by(names.len().div_ceil(MOST_NAMED_ROWS).max(1));
                plain((names.len() as f64 - 0.5, -0.5), named.map(|(row, name)| (row as f64, name.clone())).collect())
            }
            Kind::Log if high > low * 20.0 => self.decades(low, high),
            Kind::Log | Kind::Tight if high - low > high.abs() * 1e-3 => self.even(low, high),
            _ => self.even(low.min(0.0), high.max(0.0)),
        }
    }

    fn even(&self, low: f64, high: f64) -> Scale {
        let high = if high - low > 1.0 / LARGEST { high } else { low + 1.0 };
        let least = (high - low) / TICKS;
        let decade = 10f64.powf(least.log10().floor());
        let step = decade * [1.0, 2.0, 5.0].into_iter().find(|times| decade * times >= least).unwrap_or(10.0);
        // An axis ends on a tick if one is near, and otherwise just past the data.
        let end = |at: f64, outward: f64| {
            let tick = (at / step * outward - 0.01).ceil() * outward * step;
            if (tick - at).abs() < (high - low) * 0.1 { tick } else { at + outward * (high - low) * 0.03 }
        };
        let ends = (end(low, -1.0), end(high, 1.0));
        let (first, last) = ((ends.0 / step - 0.001).ceil() as i64, (ends.1 / step + 0.001).floor() as i64);
        let (size, symbol) = self.unit.multiple(high.abs().max(low.abs()) / 2.0);
        let decimals = (-(step / size * 1.001).log10().floor()).max(0.0) as usize;
        let ticks = (first..=last).map(|count| count as f64 * step).map(|at| (at, format!("{:.decimals$}", at / size)));
        let title = if symbol.is_empty() { self.title.clone() } else { format!("{} ({symbol})", self.title) };
        Scale { title, ticks: ticks.collect(), ends, is_log: false }
    }

    fn decades(&self, low: f64, high: f64) -> Scale {
        // Data that only just passes a power of ten is not given a whole decade more.
        const SLACK: f64 = 0.15;
        let (first, last) = ((low.log10() + SLACK).floor(), (high.log10() - SLACK).ceil());
        let powers = (first as i32..=last as i32).step_by(((last - first) / TICKS).ceil() as usize);
        let ticks = powers.map(|power| 10f64.powi(power)).map(|at| {
            let (size, symbol) = self.unit.multiple(at);
            (at, format!("{} {symbol}", (at / size) as f32).trim_end().to_owned())
        });
        let end = |power: f64, at: f64, outward: f64| {
            10f64.powf(if (at.log10() - power) * outward > 0.001 { at.log10() + outward * 0.05 } else { power })
        };
        let (title, ends) = (format!("{} (log scale)", self.title), (end(first, low, -1.0), end(last, high, 1.0)));
        Scale { title, ticks: ticks.collect(), ends, is_log: true }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let [value, start, end] = [*value, self.ends.0, self.ends.1].map(|at| if self.is_log { at.ln() } else { at });
        from + (((value - start) / (end - start)).clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        self.ends.0..self.ends.1
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == *value).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis, values: &[f64]) -> String {
        let scale = axis.fit(values.iter().copied());
        format!("{}: {}", scale.title, scale.ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn ticks_are_round_and_carry_their_unit() {
        assert_eq!(labels(&Axis::time(), &[0.0123, 0.047]), "Time (ms): 0, 10, 20, 30, 40, 50");
        assert_eq!(labels(&Axis::linear("Error", Unit::Share), &[-0.004, 0.012]), "Error (%): -0.5, 0.0, 0.5, 1.0");
        let size = Axis::log("Size", Unit::Bytes);
        assert_eq!(labels(&size, &[150.0, 1e5]), "Size (log scale): 100 B, 1 kB, 10 kB, 100 kB");
        assert_eq!(labels(&size, &[970.0, 1.1e5]), "Size (log scale): 1 kB, 10 kB, 100 kB");
        let (start, end) = size.fit([970.0, 1.1e5].into_iter()).ends;
        assert!((800.0..970.0).contains(&start) && (1.1e5..1.3e5).contains(&end), "{start} to {end}");
        assert_eq!(labels(&size, &[3e6, 3e6]), "Size (MB): 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0");
    }
}
