//! The network in layers, with its cables coloured by load, and the busiest links.

use std::collections::{BTreeMap, VecDeque};

use super::Page;
use super::plot::{Axis, Ink, Mark, Plot, Point, Unit};
use super::stored::{Cells, Groups, Stored, greatest};
use crate::model::statistics::{Mean, mean};
use crate::model::{NodeId, Result};
use crate::results::terminal::count;
use crate::topology::Topology;

/// Beyond these, neighbours in a layer are drawn as one.
const MOST_HOSTS: usize = 128;
const MOST_ROUTERS: usize = 24;
const MOST_LAYERS: usize = 8;
const BUSIEST: usize = 10;

struct Link {
    ends: [usize; 2],
    utilization: f64,
}

/// Each node's name and neighbours.
type Nodes = [(String, Vec<usize>)];
/// A layer from the bottom, and a place in it.
type Spot = (usize, usize);

pub fn add(stored: &Stored, page: &mut Page) -> Result<()> {
    let mut nodes: Groups<Vec<usize>> = Groups::default();
    let links = stored.rows("links.csv", &["from", "to", "utilization"], |row| {
        let ends = [row.name("from")?, row.name("to")?].map(|end| nodes.position(end));
        nodes.list[ends[0]].1.push(ends[1]);
        Ok(Link { ends, utilization: row.number("utilization")? })
    })?;
    let layout = Layout::new(&nodes.list, |node| looks_like_host(&nodes.list[node]));
    let merged = if layout.is_merged() { " Neighbours are drawn as one, with the mean of their cables." } else { "" };
    let caption = format!("Each cable by the mean utilization of its busier direction over the run.{merged}");
    page.plot("topology", "Topology and load", caption, &layout.plot(&links))?;

    let busiest = greatest(links.iter().filter(|link| link.utilization > 0.0), BUSIEST, |link| link.utilization);
    let names = busiest.iter().map(|link| link.ends.map(|end| nodes.list[end].0.as_str()).join("→")).collect();
    let shares = busiest.iter().map(|link| Some(link.utilization)).collect();
    let plot = Plot::bars(Axis::linear("Mean utilization", Unit::Share), names, &[("", shares)]);
    page.plot("busiest-links", "Busiest links", "The share of its nominal rate that each carried over the run.", &plot)
}

/// The network by itself, as SVG.
pub fn draw_network(topology: &Topology) -> Result<String> {
    let neighbours = |node| topology.links_from(node).iter().map(|&link| topology.link(link).to.index()).collect();
    let nodes =
        Vec::from_iter((0..topology.node_count()).map(NodeId::new).map(|node| (String::new(), neighbours(node))));
    let links =
        topology.links().iter().map(|link| Link { ends: [link.from.index(), link.to.index()], utilization: 0.0 });
    let layout = Layout::new(&nodes, |node| topology.is_host(NodeId::new(node)));
    let mut plot = layout.frame();
    let cables = layout.loads(&links.collect::<Vec<_>>()).into_keys().map(|ends| layout.cable(ends));
    plot.add("", Ink::GREY, Mark::Strokes(cables.collect()));
    layout.with_nodes(plot).to_svg()
}

struct Layout {
    /// By node.
    spots: Vec<Spot>,
    /// By layer: how many nodes it has, and in how many places they are drawn.
    sizes: Vec<(usize, usize)>,
}

impl Layout {
    /// A node's layer is its distance from a host, and it stands above the middle of its neighbours below.
    fn new(nodes: &Nodes, is_host: impl Fn(usize) -> bool) -> Self {
        let layers = layers(nodes, is_host);
        let mut layout = Self { spots: vec![(0, 0); nodes.len()], sizes: Vec::new() };
        for layer in 0..layers.iter().max().map_or(0, |top| top + 1) {
            let rank = |node: usize| {
                let neighbours = nodes[node].1.iter().copied();
                let below = neighbours.clone().filter(|&other| layers[other] < layer);
                let middle = mean(&below.map(|other| layout.at(layout.spots[other]).0).collect::<Vec<_>>());
                middle.unwrap_or(neighbours.min().unwrap_or(0) as f64)
            };
            let members =
                greatest((0..nodes.len()).filter(|&node| layers[node] == layer), usize::MAX, |&node| -rank(node));
            let together = members.len().div_ceil(if layer == 0 { MOST_HOSTS } else { MOST_ROUTERS }).max(1);
            layout.sizes.push((members.len(), members.len().div_ceil(together)));
            members.iter().enumerate().for_each(|(order, &node)| layout.spots[node] = (layer, order / together));
        }
        layout
    }

    fn is_merged(&self) -> bool {
        self.sizes.iter().any(|(nodes, places)| nodes > places)
    }

    fn at(&self, (layer, place): Spot) -> Point {
        ((place as f64 + 0.5) / self.sizes[layer].1 as f64, (self.sizes.len() - 1 - layer) as f64)
    }

    /// Of each line that is drawn: the mean over its cables, each by its busier direction.
    fn loads(&self, links: &[Link]) -> BTreeMap<[Spot; 2], f64> {
        let mut cables: BTreeMap<[usize; 2], f64> = BTreeMap::new();
        for &Link { ends: [from, to], utilization } in links {
            let load = cables.entry([from.min(to), from.max(to)]).or_default();
            *load = load.max(utilization);
        }
        let mut lines: BTreeMap<[Spot; 2], Mean> = BTreeMap::new();
        for (ends, load) in cables {
            let [from, to] = ends.map(|end| self.spots[end]);
            lines.entry([from.min(to), from.max(to)]).or_default().add(load, 1.0);
        }
        lines.into_iter().filter_map(|(ends, loads)| Some((ends, loads.value()?))).collect()
    }

    fn frame(&self) -> Plot {
        let names = self.sizes.iter().enumerate().rev().map(|(layer, &(nodes, _))| {
            let kind = if layer == 0 { "host" } else { "router" };
            format!("{} {kind}{}", count(nodes as u64), if nodes == 1 { "" } else { "s" })
        });
        Plot::new(Axis::hidden(), Axis::rows("", names.collect()))
    }

    fn plot(&self, links: &[Link]) -> Plot {
        let (cables, mut plot) = (self.loads(links), self.frame().with_legend_title("Load (%)"));
        let highest = cables.values().copied().fold(0.0, f64::max) * 100.0;
        let steps = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0];
        let step = steps.into_iter().find(|step| step * Ink::LEVELS as f64 >= highest).unwrap_or(20.0);
        for level in 0..Ink::LEVELS {
            let alike =
                cables.iter().filter(|&(_, load)| ((load * 100.0 / step) as usize).min(Ink::LEVELS - 1) == level);
            let [from, to] = [level, level + 1].map(|level| (level as f64 * step) as f32);
            let strokes = alike.map(|(&ends, _)| self.cable(ends)).collect();
            plot.add(format!("{from}–{to}"), Ink::level(level), Mark::Strokes(strokes));
        }
        self.with_nodes(plot)
    }

    fn with_nodes(&self, mut plot: Plot) -> Plot {
        for (layer, &(_, places)) in self.sizes.iter().enumerate() {
            let dots = (0..places).map(|place| self.at((layer, place))).collect();
            plot.add("", if layer == 0 { Ink::GREY } else { Ink::DARK }, Mark::Dots(dots));
        }
        plot
    }

    /// Straight between layers, and an arch within one.
    fn cable(&self, ends: [Spot; 2]) -> Vec<Point> {
        const PIECES: u8 = 12;
        let [from, to] = ends.map(|spot| self.at(spot));
        if ends[0].0 != ends[1].0 {
            return vec![from, to];
        }
        let (span, shares) = (to.0 - from.0, (0..=PIECES).map(|piece| f64::from(piece) / f64::from(PIECES)));
        shares.map(|share| (from.0 + span * share, from.1 - 2.0 * span * share * (1.0 - share))).collect()
    }
}

/// The results do not say which nodes are hosts: they are those named like one, or else those with one cable.
fn looks_like_host((name, neighbours): &(String, Vec<usize>)) -> bool {
    let is_numbered = |name: &str, stem| name.strip_prefix(stem).is_some_and(|rest| rest.parse::<u32>().is_ok());
    is_numbered(name, "h") || (neighbours.len() == 1 && !is_numbered(name, "core") && !is_numbered(name, "agg"))
}

fn layers(nodes: &Nodes, is_host: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut layers: Vec<Option<usize>> = (0..nodes.len()).map(|node| is_host(node).then_some(0)).collect();
    let mut queue: VecDeque<(usize, usize)> = (0..nodes.len()).filter_map(|node| Some((node, layers[node]?))).collect();
    while let Some((node, layer)) = queue.pop_front() {
        for &neighbour in &nodes[node].1 {
            if layers[neighbour].is_none() {
                layers[neighbour] = Some((layer + 1).min(MOST_LAYERS - 1));
                queue.push_back((neighbour, layer + 1));
            }
        }
    }
    layers.into_iter().map(Option::unwrap_or_default).collect()
}
