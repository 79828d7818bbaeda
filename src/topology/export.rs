//! A network as GraphML or DOT, which `kind = "graph"` reads back.

use maud::{PreEscaped, html};

use super::{Link, Topology};
use crate::model::NodeId;

impl Topology {
    fn roles(&self) -> impl Iterator<Item = (&str, &'static str)> {
        (0..self.node_count())
            .map(NodeId::new)
            .map(|node| (self.name(node), if self.is_host(node) { "host" } else { "router" }))
    }

    /// Each by its first direction.
    fn cables(&self) -> impl Iterator<Item = &Link> {
        self.links().iter().step_by(2)
    }

    pub(crate) fn to_graphml(&self) -> String {
        let keys = [("type", "node", "string"), ("rate_bps", "edge", "double"), ("delay_s", "edge", "double")];
        let file = html! {
            (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
            graphml xmlns="http://graphml.graphdrawing.org/xmlns" {
                "\n"
                @for (name, owner, kind) in keys {
                    (PreEscaped(format!("<key id=\"{name}\" for=\"{owner}\" attr.name=\"{name}\" attr.type=\"{kind}\"/>\n")))
                }
                graph edgedefault="undirected" {
                    "\n"
                    @for (name, role) in self.roles() { node id=(name) { data key="type" { (role) } } "\n" }
                    @for link in self.cables() {
                        edge source=(self.name(link.from)) target=(self.name(link.to)) {
                            data key="rate_bps" { (link.rate.bits_per_sec()) }
                            data key="delay_s" { (link.delay.secs()) }
                        }
                        "\n"
                    }
                }
            }
        };
        file.into_string() + "\n"
    }

    pub(crate) fn to_dot(&self) -> String {
        let quoted = |name: &str| format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""));
        let nodes = self.roles().map(|(name, role)| format!("  {} [type={role}];\n", quoted(name)));
        let edges = self.cables().map(|link| {
            let [from, to] = [link.from, link.to].map(|node| quoted(self.name(node)));
            format!("  {from} -- {to} [rate_bps={}, delay_s={}];\n", link.rate.bits_per_sec(), link.delay.secs())
        });
        format!("graph {{\n{}}}\n", nodes.chain(edges).collect::<String>())
    }
}
