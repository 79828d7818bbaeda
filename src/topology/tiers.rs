//! Link keys for one tier of a tree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::link_keys::{LinkKeys, with_link_keys};
use crate::model::{Error, Result};

/// A tier's link keys replace the topology's, in both directions of its cables.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tiers {
    /// These keys apply to the cables between hosts and their racks.
    host: Option<TierKeys>,
    /// These keys apply to the cables that lead up from racks.
    tor: Option<TierKeys>,
    /// These keys apply to the cables that lead up from aggregation routers.
    agg: Option<TierKeys>,
}

with_link_keys! {
    pub layer TierKeys {}
}

/// The keys of the lowest `N` tiers, from the hosts up. A tier above those is refused.
pub(super) fn keys<const N: usize>(tiers: Option<&Tiers>, common: LinkKeys) -> Result<[LinkKeys; N]> {
    let mut keys = [common; N];
    let Some(Tiers { host, tor, agg }) = tiers else { return Ok(keys) };
    for (level, (name, own)) in [("host", host), ("tor", tor), ("agg", agg)].into_iter().enumerate() {
        let (Some(own), at_tier) = (own, |error: Error| error.at_key(name).at_key("tier")) else { continue };
        let tier =
            keys.get_mut(level).ok_or_else(|| at_tier(Error::input("this kind of topology has no such tier")))?;
        *tier = own.link_keys().map_err(at_tier)?.over(common);
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use crate::model::Time;
    use crate::topology::from_toml;

    #[test]
    fn a_tier_keeps_the_keys_that_it_does_not_set() {
        let tiers = "tier.tor = { rate = '4Gbit/s', buffer = '1MB' }\ntier.agg.delay = '9us'";
        let tree = from_toml(&format!("kind = 'fat-tree'\nk = 4\nrate = '1Gbit/s'\nbuffer = '20kB'\n{tiers}")).unwrap();
        for (from, to, expected) in [
            ("tor0", "h0", (1e9, 20_000, 5)),
            ("tor0", "agg0", (4e9, 1_000_000, 5)),
            ("agg0", "tor0", (4e9, 1_000_000, 5)),
            ("core0", "agg0", (1e9, 20_000, 9)),
        ] {
            let link = tree.link(tree.find_link(from, to).unwrap());
            let found = (link.rate.bits_per_sec(), link.port.buffer.unwrap().count(), link.delay);
            assert_eq!(found, (expected.0, expected.1, Time::from_micros(expected.2)), "{from} to {to}");
        }
    }

    #[test]
    fn thresholds_grow_with_a_port_s_rate_over_the_reference_rate() {
        let keys = "rate = '100Gbit/s'\nuplink_rate = '400Gbit/s'\nreference_rate = '100Gbit/s'\nshared_buffer = '32MB'
            ecn = { min = '100kB', max = '400kB', probability = 0.2 }\necn_threshold = '30kB'";
        let tree = from_toml(&format!("kind = 'fat-tree'\nk = 4\n{keys}")).unwrap();
        for (to, scale) in [("h0", 1), ("agg0", 4)] {
            let port = tree.link(tree.find_link("tor0", to).unwrap()).port;
            let lengths = [port.red.unwrap().min, port.red.unwrap().max, port.ecn_threshold.unwrap()];
            assert_eq!(lengths.map(|length| length.count()), [100_000, 400_000, 30_000].map(|bytes| bytes * scale));
            assert_eq!(port.sharing.unwrap().alpha, 0.125 * scale as f32);
        }
    }

    #[test]
    fn a_bad_key_or_a_missing_tier_is_named() {
        let racks = "kind = 'leaf-spine'\nracks = 2\nhosts_per_rack = 1\ncores = 1\nrate = '1Gbit/s'";
        for key in ["tier.agg", "tier.tor.loss", "tier.core"] {
            let value = if key.ends_with("loss") { "2" } else { "{}" };
            assert_eq!(from_toml(&format!("{racks}\n{key} = {value}")).unwrap_err().key(), Some(key));
        }
    }
}
