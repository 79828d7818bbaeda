//! From a name to the host, router or link.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::Topology;
use crate::model::{Error, HostId, LinkId, NodeId, Result};

#[derive(Debug, Default)]
pub(super) struct Directory {
    /// Every node in the order of its name. Most runs never need it.
    sorted: OnceLock<Vec<NodeId>>,
    /// A bare number `N` is the host `hN` and not a position, because the topology's file numbered the nodes.
    pub keeps_numbers: bool,
    /// By cable, which is half a link's index: its number, if others join the same two nodes.
    pub parallel: FxHashMap<usize, u32>,
}

impl Topology {
    /// The host with this name, or with this index if `name` is a bare number.
    pub fn find_host(&self, name: &str) -> Result<HostId> {
        let node = match name.parse::<usize>() {
            Ok(number) if self.directory.keeps_numbers => self.lookup(&format!("h{number}")),
            Ok(index) => (index < self.host_count()).then(|| NodeId::new(index)),
            Err(_) => self.lookup(name),
        };
        match node {
            Some(node) if self.is_host(node) => Ok(HostId::new(node.index())),
            Some(_) => Err(Error::input(format!("`{name}` is a router, not a host")).with_help(self.host_span())),
            None => Err(self.unknown("host", name, self.host_count())),
        }
    }

    /// The host or router with this name.
    pub fn find_node(&self, name: &str) -> Result<NodeId> {
        self.lookup(name).ok_or_else(|| self.unknown("host or router", name, self.node_count()))
    }

    /// Which of several cables between its two nodes `link` is on, from 0. `None` if there is only one.
    pub(crate) fn cable_number(&self, link: LinkId) -> Option<u32> {
        self.directory.parallel.get(&(link.index() / 2)).copied()
    }

    /// The link from one named node to another. Of several it is the first, unless `to` has a number, as in `core0#1`.
    pub fn find_link(&self, from: &str, to: &str) -> Result<LinkId> {
        self.find_links(from, to).map(|links| links[0])
    }

    /// Every link from one named node to another, or the one that `to` gives the number of. There is at least one.
    pub(crate) fn find_links(&self, from: &str, to: &str) -> Result<Vec<LinkId>> {
        let numbered = to.rsplit_once('#').filter(|_| self.lookup(to).is_none());
        let Some((to, Ok(number))) = numbered.map(|(name, number)| (name, number.parse::<usize>())) else {
            return self.links_between(from, to);
        };
        let links = self.links_between(from, to)?;
        links.get(number).map(|&link| vec![link]).ok_or_else(|| {
            let error = Error::input(format!("there is no cable #{number} between `{from}` and `{to}`"));
            error.with_help(format!("they are numbered from 0, and the last is #{}", links.len() - 1))
        })
    }

    fn links_between(&self, from: &str, to: &str) -> Result<Vec<LinkId>> {
        const MOST_LISTED: usize = 8;
        let (leaving, end) = (self.links_from(self.find_node(from)?), self.find_node(to)?);
        let links = Vec::from_iter(leaving.iter().copied().filter(|&link| self.link(link).to == end));
        Some(links).filter(|links| !links.is_empty()).ok_or_else(|| {
            let ends = leaving.iter().rev().take(MOST_LISTED).rev().map(|&link| self.name(self.link(link).to));
            let help = match leaving.len() {
                0 => format!("`{from}` has no links"),
                1..=MOST_LISTED => format!("`{from}` is joined to {}", ends.collect::<Vec<_>>().join(", ")),
                _ => format!("`{from}` is joined to {} and others", ends.collect::<Vec<_>>().join(", ")),
            };
            Error::input(format!("no link joins `{from}` and `{to}`")).with_help(help)
        })
    }

    pub(super) fn lookup(&self, name: &str) -> Option<NodeId> {
        let guess = numbered(name, "h").filter(|&index| index < self.host_count()).map(NodeId::new);
        guess.filter(|&node| self.name(node) == name).or_else(|| {
            let sorted = self.directory.sorted.get_or_init(|| {
                let mut nodes: Vec<NodeId> = (0..self.node_count()).map(NodeId::new).collect();
                nodes.sort_by_key(|&node| self.name(node));
                nodes
            });
            sorted.binary_search_by_key(&name, |&node| self.name(node)).ok().map(|position| sorted[position])
        })
    }

    /// `name` is none of the first `count` nodes.
    fn unknown(&self, kind: &str, name: &str, count: usize) -> Error {
        const LONGEST_SLIP: usize = 100;
        // The nearest spelling is no help for a number that is out of range, and slow to find for a page of text.
        let is_no_slip = numbered(name, "h").or(numbered(name, "")).is_some() || name.len() > LONGEST_SLIP;
        let candidates = (0..if is_no_slip { 0 } else { count }).map(|node| self.name(NodeId::new(node)));
        let error = Error::unknown(kind, name, candidates);
        if error.help().is_some() { error } else { error.with_help(self.host_span()) }
    }

    fn host_span(&self) -> String {
        let name = |index| self.name(NodeId::new(index));
        match self.host_count() {
            1 => format!("the only host is {}", name(0)),
            count => format!("the topology has {count} hosts, {} to {}", name(0), name(count - 1)),
        }
    }
}

/// The number in a name such as `rack12`.
pub(super) fn numbered(name: &str, prefix: &str) -> Option<usize> {
    name.strip_prefix(prefix)?.parse().ok()
}

/// Refuses a name that a selector or a data file would read as something else.
pub(super) fn check_name(name: &str) -> Result<()> {
    let problem = if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
        "it must not be empty, start or end with a space, or hold control characters"
    } else if name == "all" || name.contains("..") || name.contains(',') {
        "`all`, `..` and `,` select several hosts"
    } else if name.parse::<usize>().is_ok() {
        "a bare number is a host's index; put a letter in front"
    } else {
        return Ok(());
    };
    Err(Error::input(format!("`{}` cannot be a name: {problem}", name.escape_debug())))
}

/// A host in a scenario: its name, or its index with or without quotes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Name(pub(super) String);

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameVisitor;

        impl de::Visitor<'_> for NameVisitor {
            type Value = Name;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name such as \"h0\"")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Name, E> {
                Ok(Name(name.to_owned()))
            }

            fn visit_i64<E: de::Error>(self, index: i64) -> Result<Name, E> {
                Ok(Name(index.to_string()))
            }
        }

        deserializer.deserialize_any(NameVisitor)
    }
}

impl JsonSchema for Name {
    fn schema_name() -> Cow<'static, str> {
        "Name".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer"], "examples": ["h0"] })
    }
}

#[cfg(test)]
mod tests {
    use crate::topology::from_toml;

    #[test]
    fn finds_hosts_by_name_or_index_and_explains_the_rest() {
        let switch = from_toml("kind = 'switch'\nhosts = 30\nrate = '1Gbit/s'").unwrap();
        assert_eq!((switch.find_host("h17").unwrap().index(), switch.find_host("17").unwrap().index()), (17, 17));
        for name in ["h30", "30", "tor0", "-1", ""] {
            let error = switch.find_host(name).unwrap_err();
            assert_eq!(error.help(), Some("the topology has 30 hosts, h0 to h29"), "{name}");
        }
        assert_eq!(switch.link_name(switch.find_link("tor0", "h4").unwrap()), "tor0->h4");
        assert_eq!(switch.find_link("h1", "h2").unwrap_err().help(), Some("`h1` is joined to tor0"));
    }

    #[test]
    fn a_custom_name_wins_over_its_number() {
        let pair = from_toml("kind = 'custom'\nhosts = ['h1', 'h0']\nlinks = []").unwrap();
        assert_eq!((pair.find_host("h0").unwrap().index(), pair.find_host("0").unwrap().index()), (1, 0));
    }
}
