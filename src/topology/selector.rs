//! Sets of hosts or racks: a name, a range with both ends included, `all`, or a list of these.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::names::numbered;
use super::{Name, Topology};
use crate::model::{Error, HostId, RackId, Result};

/// Some of a topology's hosts or racks, such as `rack0..rack5` or `["h3", "pod1"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Selector(Vec<String>);

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Host,
    Rack,
    Pod,
}

impl Selector {
    pub fn all() -> Self {
        Self(vec!["all".into()])
    }

    fn new<'a>(items: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let items = items.into_iter().flat_map(|item| item.split(','));
        let items: Vec<String> = items.map(|item| item.trim().to_owned()).collect();
        if items.is_empty() || items.iter().any(String::is_empty) {
            return Err(Error::input("selects nothing; write a name, a range such as \"h0..h7\", or \"all\""));
        }
        Ok(Self(items))
    }

    /// The hosts in the order in which they are first named. There is at least one.
    pub fn hosts(&self, topology: &Topology) -> Result<Vec<HostId>> {
        let (mut hosts, mut seen) = (Vec::new(), vec![false; topology.host_count()]);
        let mut add = |host: HostId| hosts.extend((!std::mem::replace(&mut seen[host.index()], true)).then_some(host));
        for item in &self.0 {
            match span(item, topology)? {
                _ if item == "all" => topology.hosts().for_each(&mut add),
                (Level::Host, range) => range.map(HostId::new).for_each(&mut add),
                (level, range) => {
                    racks_in(level, range, topology)
                        .flat_map(|rack| topology.hosts_in(rack))
                        .copied()
                        .for_each(&mut add);
                }
            }
        }
        Ok(hosts)
    }

    /// The racks in the order in which they are first named. There is at least one.
    pub fn racks(&self, topology: &Topology) -> Result<Vec<RackId>> {
        let (mut racks, mut seen) = (Vec::new(), vec![false; topology.racks().len()]);
        for item in &self.0 {
            let (level, range) = span(item, topology)?;
            if level == Level::Host {
                let rack = topology.rack_of(HostId::new(*range.start())).index();
                return Err(Error::input(format!("`{item}` selects hosts, and racks are needed here"))
                    .with_help(format!("name a rack or a pod, such as \"rack{rack}\"")));
            }
            let named = racks_in(level, range, topology);
            racks.extend(named.filter(|rack| !std::mem::replace(&mut seen[rack.index()], true)));
        }
        Ok(racks)
    }
}

fn racks_in(level: Level, range: RangeInclusive<usize>, topology: &Topology) -> impl Iterator<Item = RackId> {
    let candidates = if level == Level::Rack { range.clone() } else { 0..=topology.racks().len() - 1 };
    candidates.map(RackId::new).filter(move |&rack| level == Level::Rack || range.contains(&topology.pod_of(rack)))
}

fn span(item: &str, topology: &Topology) -> Result<(Level, RangeInclusive<usize>)> {
    if item == "all" {
        return Ok((Level::Rack, 0..=topology.racks().len() - 1));
    }
    let (from, to) = item.split_once("..").map_or((item, item), |(from, to)| (from.trim(), to.trim()));
    let ((level, first), (last_level, last)) = (locate(from, topology)?, locate(to, topology)?);
    if level != last_level {
        return Err(Error::input(format!("the ends of `{item}` must both be hosts, racks or pods")));
    }
    if first > last {
        return Err(Error::input(format!("`{item}` runs backwards")).with_help(format!("write \"{to}..{from}\"")));
    }
    Ok((level, first..=last))
}

fn locate(name: &str, topology: &Topology) -> Result<(Level, usize)> {
    let node = topology.lookup(name);
    // The router at the top of a rack, such as a region's, stands for the rack.
    let router = node.filter(|&node| !topology.is_host(node));
    if let Some(rack) = router.and_then(|router| topology.racks().find(|&rack| topology.tor(rack) == router)) {
        return Ok((Level::Rack, rack.index()));
    }
    let last_rack = topology.racks().len() - 1;
    let last_pod = topology.pod_of(RackId::new(last_rack));
    for (level, prefix, last) in [(Level::Rack, "rack", last_rack), (Level::Pod, "pod", last_pod)] {
        match numbered(name, prefix).filter(|_| node.is_none()) {
            Some(number) if number <= last => return Ok((level, number)),
            Some(_) => {
                return Err(Error::unknown(prefix, name, []).with_help(format!("the last is {prefix}{last}")));
            }
            None => {}
        }
    }
    Ok((Level::Host, topology.find_host(name)?.index()))
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new([text])
    }
}

impl Serialize for Selector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [only] => only.serialize(serializer),
            items => items.serialize(serializer),
        }
    }
}

struct SelectorVisitor;

impl<'de> de::Visitor<'de> for SelectorVisitor {
    type Value = Selector;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name, a range such as \"h0..h7\", \"all\", or a list of these")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Selector, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Selector, A::Error> {
        let names = Vec::<Name>::deserialize(SeqAccessDeserializer::new(items))?;
        Selector::new(names.iter().map(|name| &**name)).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SelectorVisitor)
    }
}

impl JsonSchema for Selector {
    fn schema_name() -> Cow<'static, str> {
        "Selector".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "array"],
            "items": generator.subschema_for::<Name>(),
            "examples": ["all", "h0..h7", ["rack0", "pod2"]],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::from_toml;

    fn tree() -> Topology {
        from_toml("kind = 'fat-tree'\nk = 4\nrate = '1Gbit/s'").unwrap()
    }

    fn hosts(text: &str) -> Result<Vec<usize>> {
        Ok(text.parse::<Selector>()?.hosts(&tree())?.into_iter().map(HostId::index).collect())
    }

    #[test]
    fn keeps_the_order_of_first_mention() {
        assert_eq!(hosts("h5, rack2, 0..1, pod3, tor1").unwrap(), [5, 4, 0, 1, 12, 13, 14, 15, 2, 3]);
        assert_eq!(hosts("all").unwrap().len(), 16);
        let racks = "pod1..pod2, rack0".parse::<Selector>().unwrap().racks(&tree()).unwrap();
        assert_eq!(racks, [2, 3, 4, 5, 0].map(RackId::new));
    }

    #[test]
    fn refuses_what_selects_nothing() {
        for (text, message) in [
            ("h3..h1", "backwards"),
            ("h0..rack1", "both be"),
            ("rack8", "the last is rack7"),
            ("pod4", "the last is pod3"),
            ("core0", "a router"),
            ("h0,", "selects nothing"),
        ] {
            assert!(hosts(text).unwrap_err().to_string().contains(message), "{text}");
        }
        assert!("h2".parse::<Selector>().unwrap().racks(&tree()).unwrap_err().to_string().contains("rack1"));
    }
}
