//! A graph as its file has it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::Result;
use crate::model::text::Document;

/// By their names in lower case.
pub type Attributes = BTreeMap<String, String>;

#[derive(Default)]
pub struct Drawing {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    positions: FxHashMap<String, usize>,
}

pub struct Node {
    pub id: String,
    pub attributes: Attributes,
}

pub struct Edge {
    /// Positions among the nodes.
    pub ends: [usize; 2],
    pub is_directed: bool,
    pub attributes: Attributes,
    pub line: usize,
}

impl Drawing {
    pub fn position(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    /// The position of the node `id`, which is added with `defaults` if it is new.
    pub fn node(&mut self, id: &str, defaults: &Attributes) -> usize {
        *self.positions.entry(id.into()).or_insert_with(|| {
            self.nodes.push(Node { id: id.into(), attributes: defaults.clone() });
            self.nodes.len() - 1
        })
    }

    /// Leaves an edge for each cable, which carries both directions. Returns what that loses.
    pub fn tidy(&mut self) -> Option<String> {
        let loops = self.edges.extract_if(.., |edge| edge.ends[0] == edge.ends[1]).count();
        let mut unanswered = FxHashMap::<[usize; 2], usize>::default();
        self.edges.retain(|&Edge { ends: [from, to], is_directed, .. }| {
            if let Some(count) = unanswered.get_mut(&[to, from]).filter(|count| is_directed && **count > 0) {
                *count -= 1;
                return false;
            }
            *unanswered.entry([from, to]).or_default() += usize::from(is_directed);
            true
        });
        (loops > 0).then(|| format!("edges from a node to itself are left out ({loops})"))
    }

    pub fn require_connected(&self, names: &[String], document: &Document) -> Result<()> {
        if self.edges.is_empty() {
            return Err(document.error("the graph has no edges"));
        }
        let mut neighbours = vec![Vec::new(); self.nodes.len()];
        for &Edge { ends: [from, to], .. } in &self.edges {
            neighbours[from].push(to);
            neighbours[to].push(from);
        }
        let first = (0..neighbours.len()).rev().max_by_key(|&node| neighbours[node].len()).unwrap_or(0);
        let (mut is_reached, mut frontier) = (vec![false; self.nodes.len()], vec![first]);
        while let Some(node) = frontier.pop() {
            if !std::mem::replace(&mut is_reached[node], true) {
                frontier.append(&mut neighbours[node]);
            }
        }
        let Some(lost) = is_reached.iter().position(|&is| !is) else { return Ok(()) };
        let (from, to, count) = (&names[first], &names[lost], is_reached.iter().filter(|&&is| !is).count());
        let problem = format_args!("the graph is not connected: no path leads from `{from}` to `{to}`");
        Err(document.error(problem).with_help(format!("join or remove the nodes that it does not reach ({count})")))
    }
}
