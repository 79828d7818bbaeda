//! Kubernetes' way to write amounts: `250m`, `2Gi`, `1e9`.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Quantity(pub f64);

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let amount = value.as_f64().or_else(|| parse(value.as_str()?));
        let amount = amount.filter(|amount| (0.0..f64::INFINITY).contains(amount));
        amount.map(Self).ok_or_else(|| format!("{value} is not a quantity such as \"250m\" or \"2Gi\""))
    }
}

fn parse(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let (amount, suffix) = (number.parse::<f64>().ok()?, &text[number.len()..]);
    let power = |suffixes: &[&str]| suffixes.iter().position(|&known| known == suffix).map(|power| power as i32);
    let binary = power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| amount * 1024f64.powi(power));
    binary
        .or(power(&["", "k", "M", "G", "T", "P", "E"]).map(|power| amount * 1000f64.powi(power)))
        .or(power(&["", "m", "u", "n"]).map(|power| amount / 1000f64.powi(power)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_every_form_and_no_other() {
        let read = ["250m", "2", "0.5", "1.5Gi", "129M", "129e6", "1E3", "2E", "100k"].map(super::parse);
        assert_eq!(read, [0.25, 2.0, 0.5, 1_610_612_736.0, 129e6, 129e6, 1e3, 2e18, 1e5].map(Some));
        assert_eq!(["2GB", "1K", "Gi", "", "inf"].map(super::parse), [None; 5]);
    }
}
