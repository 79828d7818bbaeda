//! Quantities as text: `1Gbit/s`, `150kB`, `5us`, `118W`.
//!
//! `{}` writes a form that reads back as the same value; `{:.3}` rounds to that many significant digits.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::limits::{MAX_SIZE, MAX_TIME};
use super::{Bytes, Error, Power, Rate, Result, Time};

trait Quantity: Copy + PartialEq {
    const NAME: &str;
    const EXAMPLES: [&str; 2];
    /// The units to write in, rising, as multiples of the first.
    const UNITS: &[(&str, f64)];

    /// How many of the first unit make one `unit`.
    fn scale(unit: &str) -> Option<f64>;
    fn from_base(amount: f64) -> Result<Self>;
    fn base(self) -> f64;

    /// What a `unit` that could mean several things could mean.
    fn readings(_unit: &str) -> Option<[String; 2]> {
        None
    }
}

impl Quantity for Time {
    const NAME: &str = "time";
    const EXAMPLES: [&str; 2] = ["ms", "s"];
    const UNITS: &[(&str, f64)] = &[("ps", 1.0), ("ns", 1e3), ("us", 1e6), ("ms", 1e9), ("s", 1e12)];

    fn scale(unit: &str) -> Option<f64> {
        match unit {
            "µs" | "μs" => Some(1e6),
            "sec" => Some(1e12),
            "min" => Some(60e12),
            "h" => Some(3600e12),
            "d" => Some(86_400e12),
            _ => listed::<Self>(unit),
        }
    }

    fn from_base(picos: f64) -> Result<Self> {
        if picos > MAX_TIME.picos() as f64 {
            return Err(Error::input("is longer than the limit of 100 days"));
        }
        Ok(Self::from_picos(picos.round() as u64))
    }

    fn base(self) -> f64 {
        self.picos() as f64
    }
}

impl Quantity for Bytes {
    const NAME: &str = "size";
    const EXAMPLES: [&str; 2] = ["kB", "MB"];
    const UNITS: &[(&str, f64)] = &[("B", 1.0), ("kB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12)];

    fn scale(unit: &str) -> Option<f64> {
        bits_in(unit).map(|bits| bits / 8.0)
    }

    fn from_base(count: f64) -> Result<Self> {
        if count > MAX_SIZE.as_f64() {
            return Err(Error::input(format!("is larger than the limit of {MAX_SIZE:.1}")));
        }
        Ok(Self::new(count.round() as u64))
    }

    fn base(self) -> f64 {
        self.as_f64()
    }

    fn readings(unit: &str) -> Option<[String; 2]> {
        unclear_prefix(unit).map(|prefix| [format!("{prefix}B"), format!("{prefix}bit")])
    }
}

impl Quantity for Rate {
    const NAME: &str = "rate";
    const EXAMPLES: [&str; 2] = ["Mbit/s", "Gbit/s"];
    const UNITS: &[(&str, f64)] =
        &[("bit/s", 1.0), ("kbit/s", 1e3), ("Mbit/s", 1e6), ("Gbit/s", 1e9), ("Tbit/s", 1e12)];

    fn scale(unit: &str) -> Option<f64> {
        let amount = unit.strip_suffix("/s").or_else(|| unit.strip_suffix("ps"))?;
        // `Gbps` and `Mb/s` are bits by convention; to tc, `mbps` is bytes, so lower case stays refused.
        bits_in(amount).or_else(|| prefix_scale(amount.strip_suffix('b')?))
    }

    fn from_base(bits: f64) -> Result<Self> {
        if bits > 1e15 {
            return Err(Error::input("is faster than the limit of 1000Tbit/s"));
        }
        Ok(Self::from_bits_per_sec(bits))
    }

    fn base(self) -> f64 {
        self.bits_per_sec()
    }

    fn readings(unit: &str) -> Option<[String; 2]> {
        let amount = unit.strip_suffix("/s").or_else(|| unit.strip_suffix("ps")).unwrap_or(unit);
        unclear_prefix(amount).map(|prefix| [format!("{prefix}bit/s"), format!("{prefix}B/s")])
    }
}

impl Quantity for Power {
    const NAME: &str = "power";
    const EXAMPLES: [&str; 2] = ["W", "kW"];
    const UNITS: &[(&str, f64)] = &[("W", 1.0), ("kW", 1e3), ("MW", 1e6)];

    fn scale(unit: &str) -> Option<f64> {
        listed::<Self>(unit)
    }

    fn from_base(watts: f64) -> Result<Self> {
        Ok(Self::from_watts(watts))
    }

    fn base(self) -> f64 {
        self.watts()
    }
}

fn listed<Q: Quantity>(unit: &str) -> Option<f64> {
    Q::UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, scale)| scale)
}

fn prefix_scale(prefix: &str) -> Option<f64> {
    let (base, power): (f64, i32) = match prefix {
        "" => (1.0, 0),
        "k" | "K" => (1000.0, 1),
        "M" => (1000.0, 2),
        "G" => (1000.0, 3),
        "T" => (1000.0, 4),
        "Ki" => (1024.0, 1),
        "Mi" => (1024.0, 2),
        "Gi" => (1024.0, 3),
        "Ti" => (1024.0, 4),
        _ => return None,
    };
    Some(base.powi(power))
}

fn bits_in(unit: &str) -> Option<f64> {
    match unit.strip_suffix('B') {
        Some(prefix) => prefix_scale(prefix).map(|scale| scale * 8.0),
        None => prefix_scale(unit.strip_suffix("bit")?),
    }
}

/// The prefix of a unit such as `mb` or `G`, which does not say plainly whether it counts bits or bytes.
fn unclear_prefix(unit: &str) -> Option<&'static str> {
    let unit = unit.to_lowercase();
    let prefix = unit.strip_suffix("bit").or_else(|| unit.strip_suffix('b')).unwrap_or(&unit);
    ["", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti"].into_iter().find(|known| known.eq_ignore_ascii_case(prefix))
}

/// Splits `1.5e3 kB` after its number.
fn split_number(text: &str) -> (&str, &str) {
    let end = text.rfind(|c: char| c.is_ascii_digit() || c == '.').map_or(0, |last| last + 1);
    (text[..end].trim(), text[end..].trim())
}

fn parse<Q: Quantity>(text: &str) -> Result<Q> {
    let (number, unit) = split_number(text);
    let [small, large] = Q::EXAMPLES;
    let amount = number.replace('_', "").parse::<f64>().ok().filter(|amount| amount.is_finite());
    let Some(amount) = amount else {
        return Err(Error::input(format!("`{text}` is not a {}; write one such as \"10{large}\"", Q::NAME)));
    };
    if amount < 0.0 {
        return Err(Error::input(format!("`{text}` is negative, and a {} cannot be", Q::NAME)));
    }
    let problem = match (Q::scale(unit), Q::readings(unit)) {
        (Some(scale), _) => {
            return Q::from_base(amount * scale).map_err(|error| Error::input(format!("`{text}` {error}")));
        }
        _ if unit.is_empty() => {
            format!("has no unit; write a {} such as \"{number}{small}\" or \"{number}{large}\"", Q::NAME)
        }
        (None, Some([first, second])) => format!("is unclear; write \"{number}{first}\" or \"{number}{second}\""),
        (None, None) => {
            format!("has an unknown unit; write a {} such as \"{number}{small}\" or \"{number}{large}\"", Q::NAME)
        }
    };
    Err(Error::input(format!("`{text}` {problem}")))
}

fn write<Q: Quantity>(quantity: Q, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let base = quantity.base();
    let mut fitting = Q::UNITS.iter().rev().filter(|(_, scale)| base >= *scale);
    let (base_unit, _) = Q::UNITS[0];
    if base == 0.0 {
        return write!(f, "0{}", if Q::NAME == Time::NAME { "s" } else { base_unit });
    }
    if let Some(digits) = f.precision() {
        let &(unit, scale) = fitting.next().unwrap_or(&Q::UNITS[0]);
        let whole_digits = (base / scale).log10().floor().max(0.0) as usize + 1;
        let rounded = format!("{:.*}", digits.saturating_sub(whole_digits), base / scale);
        let number = if rounded.contains('.') { rounded.trim_end_matches('0').trim_end_matches('.') } else { &rounded };
        return write!(f, "{number} {unit}");
    }
    let exact = fitting
        .map(|(unit, scale)| format!("{}{unit}", base / scale))
        .find(|text| parse::<Q>(text).is_ok_and(|read| read == quantity));
    f.write_str(&exact.unwrap_or_else(|| format!("{base}{base_unit}")))
}

struct QuantityVisitor<Q>(PhantomData<Q>);

impl<Q: Quantity> de::Visitor<'_> for QuantityVisitor<Q> {
    type Value = Q;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} such as \"10{}\"", Q::NAME, Q::EXAMPLES[1])
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Q, E> {
        parse(text).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, bare: i64) -> Result<Q, E> {
        self.visit_str(&bare.to_string())
    }

    fn visit_f64<E: de::Error>(self, bare: f64) -> Result<Q, E> {
        self.visit_str(&bare.to_string())
    }
}

macro_rules! as_text {
    ($($name:ident),*) => {$(
        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                parse(text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write(*self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(QuantityVisitor(PhantomData))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({
                    "type": "string",
                    "pattern": r"^\s*[0-9.][0-9._eE+-]*\s*[A-Za-zµμ/]+\s*$",
                    "examples": Self::EXAMPLES.map(|unit| format!("10{unit}")),
                })
            }
        }
    )*};
}
as_text!(Time, Bytes, Rate, Power);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn refusal<Q: Quantity + fmt::Debug>(text: &str) -> String {
        parse::<Q>(text).unwrap_err().to_string()
    }

    #[test]
    fn reads_every_documented_spelling() {
        for (text, bits) in
            [("1Gbit/s", 1e9), ("10 Gbps", 1e10), ("125MB/s", 1e9), ("1e2Mb/s", 1e8), ("1KiB/s", 8192.0)]
        {
            assert_eq!(parse::<Rate>(text).unwrap().bits_per_sec(), bits, "{text}");
        }
        for (text, count) in [("150kB", 150_000), ("1MiB", 1 << 20), ("8Mbit", 1_000_000), (" 1_500 B ", 1500)] {
            assert_eq!(parse::<Bytes>(text).unwrap().count(), count, "{text}");
        }
        for (text, micros) in [("5us", 5), ("5µs", 5), ("2min", 120_000_000), ("0.001ms", 1), ("0s", 0)] {
            assert_eq!(parse::<Time>(text).unwrap(), Time::from_micros(micros), "{text}");
        }
        assert_eq!(parse::<Power>("118W").unwrap().watts(), 118.0);
    }

    #[test]
    fn refuses_what_could_be_bits_or_bytes() {
        assert_eq!(refusal::<Bytes>("100mb"), "`100mb` is unclear; write \"100MB\" or \"100Mbit\"");
        assert_eq!(refusal::<Bytes>("100Mb"), "`100Mb` is unclear; write \"100MB\" or \"100Mbit\"");
        assert_eq!(refusal::<Rate>("100mbps"), "`100mbps` is unclear; write \"100Mbit/s\" or \"100MB/s\"");
        assert_eq!(refusal::<Rate>("10G"), "`10G` is unclear; write \"10Gbit/s\" or \"10GB/s\"");
    }

    #[test]
    fn refuses_bare_negative_and_huge_amounts() {
        assert!(refusal::<Rate>("100").contains("has no unit"));
        assert!(refusal::<Time>("-1s").contains("negative"));
        assert!(refusal::<Time>("1e9h").contains("100 days"));
        assert!(refusal::<Bytes>("1e999B").contains("is not a size"));
        assert!(refusal::<Bytes>("1,5MB").contains("is not a size"));
    }

    #[test]
    fn rounds_to_significant_digits_for_people() {
        assert_eq!(format!("{:.4}", Time::from_secs_f64(0.321_44)), "321.4 ms");
        assert_eq!(format!("{:.3}", Bytes::new(100_000_000)), "100 MB");
        assert_eq!(format!("{:.3}", Rate::from_bits_per_sec(1.5e9)), "1.5 Gbit/s");
    }

    proptest! {
        #[test]
        fn text_reads_back_as_the_same_value(count in 0..1u64 << 53, bits in 0.0..1e13) {
            let (time, size, rate) = (Time::from_picos(count), Bytes::new(count), Rate::from_bits_per_sec(bits));
            prop_assert_eq!(parse::<Time>(&time.to_string()).unwrap(), time);
            prop_assert_eq!(parse::<Bytes>(&size.to_string()).unwrap(), size);
            prop_assert_eq!(parse::<Rate>(&rate.to_string()).unwrap(), rate);
        }
    }
}
