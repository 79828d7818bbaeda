//! The `.topo` files of htsim: a fat-tree of two or three tiers, each by its radix, speed and latency.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Topology;
use super::builder::{Builder, Tier};
use super::link_keys::{LinkKeys, with_link_keys};
use crate::model::limits::MAX_HOSTS;
use crate::model::text::{Document, Field};
use crate::model::{Error, Rate, Result, Time};

const HEADER_KEYS: [&str; 3] = ["nodes", "tiers", "podsize"];
const TIER_KEYS: [&str; 9] = [
    "downlink_speed_gbps",
    "downlink_latency_ns",
    "switch_latency_ns",
    "radix_down",
    "radix_up",
    "oversubscribed",
    "bundle",
    "queue_up",
    "queue_down",
];

with_link_keys! {
    pub layer Htsim {
        /// This names the file. A link key that is given here replaces the file's value on every link.
        path: PathBuf,
    }
}

/// The values of the header, which has no tier, and of each tier.
struct File<'a> {
    document: &'a Document,
    values: BTreeMap<(Option<u64>, &'static str), Field<'a>>,
}

impl Htsim {
    pub(super) fn build(&self) -> Result<Topology> {
        let (keys, document) = (self.link_keys()?, Document::read(&self.path).map_err(|error| error.at_key("path"))?);
        let file = File::read(&document)?;
        let has_cores = match file.count(None, "tiers")? {
            tiers @ (2 | 3) => tiers == 3,
            _ => return Err(file.get(None, "tiers")?.error("must be 2 or 3")),
        };
        let (hosts, pod_size) = (file.count(None, "nodes")?, file.count(None, "podsize")?);
        let pods = file.divide(hosts, "hosts", None, "podsize")?;
        let racks = file.divide(pod_size, "hosts of a pod", Some(0), "radix_down")?;
        let (aggs, to_aggs) = file.uplinks(0)?;
        file.require_radix(1, racks * to_aggs)?;
        let (cores_per_agg, to_cores) = if has_cores { file.uplinks(1)? } else { (0, 0) };
        if has_cores {
            file.require_radix(2, pods * to_cores)?;
        } else if pods > 1 {
            return Err(file.get(None, "podsize")?.error("must equal `Nodes`, since two tiers make one pod"));
        }
        let uplinks = (pods * aggs) as f64 * (racks * to_aggs + cores_per_agg * to_cores) as f64;
        let mut builder =
            Builder::new(hosts as f64, hosts as f64 + uplinks).map_err(|error| error.in_file(&self.path))?;
        let (hosts, tors) = (builder.tier("h", hosts), builder.tier("tor", pods * racks));
        let middle = builder.tier(if has_cores { "agg" } else { "core" }, pods * aggs);
        let cores = builder.tier("core", aggs * cores_per_agg);
        let mut join = |lower: Tier, upper: Tier, tier: u64, bundle: usize| {
            let (up, down) = file.links(tier)?;
            let cables =
                lower.nodes().flat_map(|a| upper.nodes().flat_map(move |b| std::iter::repeat_n((a, b), bundle)));
            cables
                .into_iter()
                .try_for_each(|(a, b)| builder.join_listed_unevenly(a, b, &keys.over(up), &keys.over(down)))
        };
        (0..pods * racks).try_for_each(|rack| join(hosts.part(rack, pod_size / racks), tors.part(rack, 1), 0, 1))?;
        (0..pods).try_for_each(|pod| join(tors.part(pod, racks), middle.part(pod, aggs), 1, to_aggs))?;
        for agg in 0..if has_cores { pods * aggs } else { 0 } {
            join(middle.part(agg, 1), cores.part(agg % aggs, cores_per_agg), 2, to_cores)?;
        }
        let mut topology = builder.finish(|tor| tors.position(tor) / racks);
        if file.values.keys().any(|(_, key)| key.starts_with("queue")) {
            topology.notes.push(document.remark("`Queue_Up` and `Queue_Down` are not used; set `buffer`"));
        }
        Ok(topology)
    }
}

impl<'a> File<'a> {
    fn read(document: &'a Document) -> Result<Self> {
        let (mut values, mut tier) = (BTreeMap::new(), None);
        let is_known = |word: &str| HEADER_KEYS.iter().any(|key| key.eq_ignore_ascii_case(word));
        let is_title =
            |mut line: crate::model::text::Line| line.optional("keyword").is_none_or(|word| !is_known(word.text()));
        for mut line in document.lines().skip_while(|&line| is_title(line)) {
            let word = line.word("keyword")?.text().to_lowercase();
            let known = if tier.is_some() { &TIER_KEYS[..] } else { &HEADER_KEYS };
            if word == "tier" {
                tier = Some(line.word("tier")?.whole()?);
            } else {
                let key = known.iter().find(|&&key| key == word);
                let key = *key.ok_or_else(|| line.locate(Error::unknown("keyword", &word, known.iter().copied())))?;
                if values.insert((tier, key), line.word(key)?).is_some() {
                    return Err(line.error(format_args!("`{key}` is given twice")));
                }
            }
            line.end("KEYWORD NUMBER")?;
        }
        Ok(Self { document, values })
    }

    fn get(&self, tier: Option<u64>, key: &'static str) -> Result<Field<'a>> {
        let place = tier.map_or("the header".into(), |tier| format!("tier {tier}"));
        self.values
            .get(&(tier, key))
            .copied()
            .ok_or_else(|| self.document.error(format_args!("{place} has no `{key}`")))
    }

    fn count(&self, tier: Option<u64>, key: &'static str) -> Result<usize> {
        let field = self.get(tier, key)?;
        match field.whole()? {
            count @ 1..=MAX_HOSTS => Ok(count as usize),
            _ => Err(field.error(format_args!("must be from 1 to {MAX_HOSTS}"))),
        }
    }

    fn divide(&self, whole: usize, things: &str, tier: Option<u64>, key: &'static str) -> Result<usize> {
        match self.count(tier, key)? {
            part if whole.is_multiple_of(part) => Ok(whole / part),
            _ => Err(self.get(tier, key)?.error(format_args!("does not divide the {whole} {things}"))),
        }
    }

    /// To how many switches one of `tier` leads up, and with how many cables to each.
    fn uplinks(&self, tier: u64) -> Result<(usize, usize)> {
        let radix = self.count(Some(tier), "radix_up")?;
        let is_bundled = self.values.contains_key(&(Some(tier + 1), "bundle"));
        let above =
            if is_bundled { self.divide(radix, "uplinks of a switch", Some(tier + 1), "bundle")? } else { radix };
        Ok((above, radix / above))
    }

    fn require_radix(&self, tier: u64, cables: usize) -> Result<()> {
        if self.count(Some(tier), "radix_down")? == cables {
            return Ok(());
        }
        Err(self
            .get(Some(tier), "radix_down")?
            .error(format_args!("must be {cables}, for the cables from the tier below")))
    }

    /// The keys of the links up to `tier` and down from it. A switch's latency is added to the links that enter it.
    fn links(&self, tier: u64) -> Result<(LinkKeys, LinkKeys)> {
        let time = |tier, key| {
            self.values.get(&(tier, key)).map_or(Ok(Time::ZERO), |field| field.time(Time::from_picos(1000)))
        };
        let speed = self.get(Some(tier), "downlink_speed_gbps")?;
        let gbps = speed.positive()?;
        let rate: Rate = speed.parse(|_| format!("{gbps}Gbit/s").parse())?;
        let wire = time(Some(tier), "downlink_latency_ns")?;
        let into = |tier| {
            let delay = Some(wire + time(tier, "switch_latency_ns")?);
            LinkKeys { rate: Some(rate), delay, ..LinkKeys::default() }.validated().map_err(|error| speed.locate(error))
        };
        Ok((into(Some(tier))?, into(tier.checked_sub(1))?))
    }
}

#[cfg(test)]
mod tests {
    use crate::topology::from_file;

    const TREE: &str = "# Two pods\nNodes 12\nTiers 3\nPodsize 6\n\
        Tier 0\nDownlink_speed_Gbps 100\nRadix_Down 3\nRadix_Up 2\nDownlink_Latency_ns 1000\nSwitch_Latency_ns 500\n\
        Tier 1\nDownlink_speed_Gbps 400\nRadix_Down 2\nRadix_Up 4\nDownlink_Latency_ns 2000\n\
        Tier 2\nDownlink_speed_Gbps 200\nRadix_Down 4\nBundle 2\n";

    #[test]
    fn radices_give_the_switches_and_bundles_the_cables() {
        let tree = from_file(TREE, "kind = 'htsim'").unwrap();
        assert_eq!((tree.host_count(), tree.node_count(), tree.links().len() / 2), (12, 12 + 4 + 4 + 4, 12 + 8 + 16));
        for (from, to, expected) in
            [("h11", "tor3", "100Gbit/s 1.5us"), ("tor3", "h11", "100Gbit/s 1us"), ("agg3", "tor2", "400Gbit/s 2.5us")]
        {
            let link = tree.link(tree.find_link(from, to).unwrap());
            assert_eq!(format!("{} {}", link.rate, link.delay), expected);
        }
        assert_eq!(tree.find_links("agg3", "core2").unwrap().len(), 2);
    }

    #[test]
    fn numbers_that_make_no_tree_are_named() {
        for (from, to, message) in [
            ("Podsize 6", "Podsize 5", ":4: podsize: `5` does not divide the 12 hosts"),
            ("Radix_Down 4", "Radix_Down 8", ":18: radix_down: `8` must be 4"),
            ("Downlink_speed_Gbps 400\n", "", "tier 1 has no `downlink_speed_gbps`"),
            ("Bundle", "Bundel", "did you mean `bundle`?"),
        ] {
            let error = from_file(TREE.replace(from, to), "kind = 'htsim'").unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
