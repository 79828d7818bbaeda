//! A graph that another tool has written: GraphML or DOT.

mod attributes;
mod dot;
mod drawing;
mod graphml;

use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use self::drawing::{Drawing, Edge};
use super::Topology;
use super::builder::Builder;
use super::link_keys::{LinkKeys, with_link_keys};
use super::names::check_name;
use crate::model::settings::require;
use crate::model::text::Document;
use crate::model::{Error, NodeId, Rate, Result};

with_link_keys! {
    pub struct Drawn {
        /// This names the file. The link keys hold wherever the file says nothing.
        path: PathBuf,
        /// These nodes are the hosts. If left out, the hosts are the nodes whose attributes say so, and the nodes with
        /// one cable.
        hosts: Option<Vec<String>>,
        /// If set, every node becomes a router with this many hosts. It is 1 if the file has no hosts.
        hosts_per_router: Option<usize>,
        /// This attribute holds an edge's rate, if none of the usual ones does.
        rate_attribute: Option<String>,
        /// A bare number in that attribute counts in this unit. The default is `1bit/s`.
        rate_unit: Option<Rate>,
    }
}

impl Drawn {
    pub(super) fn build(&self) -> Result<Topology> {
        let keys = self.link_keys()?;
        require(
            self.hosts.is_none() || self.hosts_per_router.is_none(),
            "hosts",
            "cannot stand beside `hosts_per_router`",
        )?;
        require(self.hosts_per_router != Some(0), "hosts_per_router", "must be at least 1")?;
        let document = Document::read(&self.path).map_err(|error| error.at_key("path"))?;
        let is_xml = document.text().trim_start().starts_with('<');
        let mut drawing = if is_xml { graphml::read(&document) } else { dot::read(&document) }?;
        let mut notes = Vec::from_iter(drawing.tidy().map(|remark| document.remark(remark)));
        let names = names(&drawing);
        drawing.require_connected(&names, &document)?;
        let is_host = self.roles(&drawing, &names)?;
        let lacks_hosts = !is_host.contains(&true);
        let added = self.hosts_per_router.unwrap_or(lacks_hosts.into());
        if lacks_hosts && self.hosts_per_router.is_none() {
            notes.push(document.remark("no node is a host, so each router gets one; `hosts_per_router` sets how many"));
        }
        let (own, extra) = (is_host.iter().filter(|&&is| is).count(), added as f64 * names.len() as f64);
        let mut builder = Builder::new(own as f64 + extra, drawing.edges.len() as f64 + extra)?;
        let stem = if added > 0 && names.iter().any(|name| super::names::numbered(name, "h").is_some()) {
            "host"
        } else {
            "h"
        };
        let added_hosts = builder.tier(stem, extra as usize);
        let mut nodes = vec![NodeId::default(); names.len()];
        for wanted in [true, false] {
            (0..names.len())
                .filter(|&at| is_host[at] == wanted)
                .for_each(|at| nodes[at] = builder.node(names[at].clone()));
        }
        for (position, host) in added_hosts.nodes().enumerate() {
            builder.join(host, nodes[position / added], &keys)?;
        }
        for edge in &drawing.edges {
            let laid = self
                .keys_of(edge, &drawing, &names, keys)
                .and_then(|own| builder.join_listed(nodes[edge.ends[0]], nodes[edge.ends[1]], &own));
            laid.map_err(|error| error.at_line(document.path(), edge.line))?;
        }
        let mut topology = builder.finish(|_| 0);
        topology.notes.extend(notes);
        Ok(topology)
    }

    /// Whether each node is a host.
    fn roles(&self, drawing: &Drawing, names: &[String]) -> Result<Vec<bool>> {
        let mut is_host = vec![false; names.len()];
        if let Some(hosts) = &self.hosts {
            for (position, host) in hosts.iter().enumerate() {
                let found = names.iter().position(|name| name == host).or_else(|| drawing.position(host));
                let unknown =
                    || Error::unknown("node", host, names.iter().map(String::as_str)).at_key(position).at_key("hosts");
                is_host[found.ok_or_else(unknown)?] = true;
            }
        } else if self.hosts_per_router.is_none() {
            let mut cables = vec![0; names.len()];
            drawing.edges.iter().flat_map(|edge| edge.ends).for_each(|end| cables[end] += 1);
            let said = drawing.nodes.iter().map(|node| attributes::is_host(&node.attributes));
            is_host = said.zip(cables).map(|(said, cables)| said.unwrap_or(cables == 1)).collect();
        }
        Ok(is_host)
    }

    fn keys_of(&self, edge: &Edge, drawing: &Drawing, names: &[String], common: LinkKeys) -> Result<LinkKeys> {
        let unit = self.rate_unit.unwrap_or(Rate::from_bits_per_sec(1.0));
        let rate = attributes::rate(&edge.attributes, self.rate_attribute.as_deref(), unit)?;
        if rate.or(common.rate).or(common.uplink_rate).is_none() {
            let [from, to] = edge.ends.map(|end| &names[end]);
            return Err(Error::input(format!("the link between `{from}` and `{to}` has no rate"))
                .with_help("set `rate` for the links that have none, or name their attribute in `rate_attribute`"));
        }
        let places = edge.ends.map(|end| &drawing.nodes[end].attributes);
        let delay = attributes::delay(&edge.attributes)?.or_else(|| attributes::light_time(places));
        Ok(LinkKeys { rate, delay, ..LinkKeys::default() }.validated()?.over(common))
    }
}

/// A node's label where that is a name which no other has, and else its id, made fit to be one.
fn names(drawing: &Drawing) -> Vec<String> {
    let mut uses = FxHashMap::<&str, usize>::default();
    let labels: Vec<Option<&str>> = drawing.nodes.iter().map(|node| attributes::label(&node.attributes)).collect();
    labels.iter().flatten().for_each(|label| *uses.entry(label).or_default() += 1);
    let mut taken = FxHashSet::default();
    let named = drawing.nodes.iter().zip(labels).map(|(node, label)| {
        let usable = label.filter(|&label| uses[label] == 1 && check_name(label).is_ok());
        let mut name = usable.unwrap_or(&node.id).to_owned();
        if check_name(&name).is_err() {
            let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            name = format!("n{}", words.collect::<Vec<_>>().join("-"));
        }
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    });
    named.collect()
}

#[cfg(test)]
mod tests {
    use crate::topology::{Topology, from_file};

    const GRAPHML: &str = r#"<?xml version="1.0"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="r" for="edge" attr.name="LinkSpeedRaw"/><key id="l" for="node" attr.name="label"/>
<key id="x" for="node" attr.name="Longitude"/><key id="y" for="node" attr.name="Latitude"><default>0</default></key>
<graph edgedefault="undirected">
<node id="0"><data key="l">Quito &amp; around</data><data key="x">0</data></node>
<node id="1"><data key="l">None</data><data key="x">90</data></node>
<node id="2"><data key="l">None</data></node>
<edge source="0" target="1"><data key="r">2.5e9</data></edge>
<edge source="1" target="2"/>
</graph></graphml>"#;

    const DOT: &str = "// a comment\nstrict digraph G { edge [rate=\"1Gbit/s\"]\n node [type=switch] s; t\n\
        subgraph hosts { node [type=host]; a; \"b c\" }\n {a \"b c\"} -> s -> t:n [delay=\"2us\"];\n s -> a; s -> s /* loop */ }";

    fn cables(graph: &Topology) -> Vec<String> {
        let ways = graph.link_ids().step_by(2);
        ways.map(|id| format!("{} {} {:.3}", graph.link_name(id), graph.link(id).rate, graph.link(id).delay)).collect()
    }

    #[test]
    fn graphml_gives_names_rates_and_distances() {
        let graph = from_file(GRAPHML, "kind = 'graph'\nrate = '1Gbit/s'").unwrap();
        assert_eq!(cables(&graph), ["Quito & around->n1 2.5Gbit/s 50 ms", "n1->n2 1Gbit/s 5 us"]);
        assert_eq!(graph.host_count(), 2);
        assert_eq!(
            from_file(GRAPHML, "kind = 'graph'\nrate = '1Gbit/s'\nhosts_per_router = 2").unwrap().host_count(),
            6
        );
    }

    #[test]
    fn dot_gives_roles_and_one_cable_for_both_directions() {
        let graph = from_file(DOT, "kind = 'graph'").unwrap();
        assert_eq!(cables(&graph), ["a->s 1Gbit/s 2 us", "b c->s 1Gbit/s 2 us", "s->t 1Gbit/s 2 us"]);
        assert!(graph.host_count() == 2 && graph.notes()[0].contains("itself"));
    }

    #[test]
    fn a_missing_rate_and_a_graph_in_pieces_are_named() {
        for (text, message) in [
            (GRAPHML.to_owned(), ":10: the link between `n1` and `n2` has no rate"),
            (GRAPHML.replace("<edge source=\"1\" target=\"2\"/>", ""), "no path leads from `Quito & around` to `n2`"),
            (GRAPHML.replace("target=\"2\"", "target=\"7\""), ":10: unknown node `7`"),
            (GRAPHML.replace("</graph>", ""), ":11: "),
            (DOT.replace("2us", "soon"), ":5: delay: "),
            (DOT.replace("*/ }", "*/"), "the file ends before"),
            ("graph { a -- b [bandwidth=10] }".to_owned(), "bandwidth: `10` has no unit"),
        ] {
            let error = from_file(text, "kind = 'graph'").unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
