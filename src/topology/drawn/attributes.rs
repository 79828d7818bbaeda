//! What the usual attributes of nodes and edges mean.

use super::drawing::Attributes;
use crate::model::limits::MAX_TIME;
use crate::model::{Error, Rate, Result, Time};

/// The mean radius of the Earth over the speed of light in glass.
const SECONDS_PER_RADIAN: f64 = 6_371_000.0 / 2e8;

pub fn label(node: &Attributes) -> Option<&str> {
    // Graphviz writes `\N` for the node's own id.
    node.get("label").map(|label| label.trim()).filter(|label| !label.contains('\\'))
}

/// `None` unless an attribute says.
pub fn is_host(node: &Attributes) -> Option<bool> {
    ["type", "kind", "role"].into_iter().find_map(|key| match node.get(key)?.trim().to_lowercase().as_str() {
        "host" | "server" => Some(true),
        "router" | "switch" => Some(false),
        _ => None,
    })
}

/// `own` is the attribute that the scenario names, in which a bare number counts `unit`s.
pub fn rate(edge: &Attributes, own: Option<&str>, unit: Rate) -> Result<Option<Rate>> {
    let bit = Some(Rate::from_bits_per_sec(1.0));
    let usual = [("rate_bps", bit), ("linkspeedraw", bit), ("rate", None), ("bandwidth", None), ("capacity", None)];
    let mut keys = own.map(|key| (key, Some(unit))).into_iter().chain(usual);
    let Some((key, unit, text)) = keys.find_map(|(key, unit)| Some((key, unit, edge.get(&key.to_lowercase())?.trim())))
    else {
        return Ok(None);
    };
    // The Topology Zoo has a speed of zero for one that is not known.
    let rate: Result<Rate> = match (text.parse::<f64>(), unit) {
        (Ok(0.0), Some(_)) => return Ok(None),
        (Ok(number), Some(unit)) => format!("{}bit/s", number * unit.bits_per_sec()).parse(),
        (Ok(_), None) => Err(Error::input(format!("`{text}` has no unit"))
            .with_help(format!("set `rate_attribute = \"{key}\"` and a `rate_unit` such as \"1Gbit/s\""))),
        (Err(_), _) => text.parse(),
    };
    rate.map(Some).map_err(|error| error.at_key(key))
}

pub fn delay(edge: &Attributes) -> Result<Option<Time>> {
    if let Some(text) = edge.get("delay_s") {
        let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=MAX_TIME.secs()).contains(seconds));
        let wrong = || Error::input(format!("`{text}` is not a number of seconds")).at_key("delay_s");
        return seconds.map(|seconds| Some(Time::from_secs_f64(seconds))).ok_or_else(wrong);
    }
    edge.get("delay").map(|text| text.trim().parse().map_err(|error: Error| error.at_key("delay"))).transpose()
}

/// The time that light takes through fibre along a great circle, if both nodes have a place and those differ.
pub fn light_time(nodes: [&Attributes; 2]) -> Option<Time> {
    let angle = |node: &Attributes, key| {
        node.get(key)?.trim().parse().ok().filter(|it: &f64| it.is_finite()).map(f64::to_radians)
    };
    let [from, to] = nodes.map(|node| angle(node, "latitude").zip(angle(node, "longitude")));
    let ((from, to), haversine) = (from.zip(to)?, |angle: f64| (angle / 2.0).sin().powi(2));
    let of_arc = haversine(to.0 - from.0) + from.0.cos() * to.0.cos() * haversine(to.1 - from.1);
    (of_arc > 0.0).then(|| Time::from_secs_f64(2.0 * of_arc.min(1.0).sqrt().asin() * SECONDS_PER_RADIAN))
}
