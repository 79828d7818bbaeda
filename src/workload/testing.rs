//! Opens workloads for the tests of this module.

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::arrivals::in_order;
use super::flows::{self, Flows};
use super::graph::{JobGraph, Walk};
use super::{Arrivals, Coflow, Context, Extent, GraphSource, Layout, Source, Transfer};
use crate::model::{Result, Transport, random, settings};
use crate::topology;

pub struct Opened {
    pub arrivals: Box<dyn Arrivals>,
    pub notes: Vec<String>,
}

/// Opens settings with these `keys` on 16 hosts at 1 Gbit/s, in four racks. Returns the notes too.
pub fn in_context<S: DeserializeOwned, T>(
    keys: &str,
    open: impl FnOnce(&S, &mut Context) -> Result<T>,
) -> Result<(T, Vec<String>)> {
    let topology = "kind = 'leaf-spine'\nracks = 4\nhosts_per_rack = 4\ncores = 1\nrate = '1Gbit/s'";
    let (topology, transport) = (topology::from_toml(topology)?, Transport::default());
    let (random, mut notes) = (random::stream(1, "test"), Vec::new());
    let mut context = Context { topology: &topology, transport: &transport, random, duration: None, notes: &mut notes };
    Ok((open(&settings::read::<S>(keys.parse::<toml::Table>().unwrap())?, &mut context)?, notes))
}

pub fn open<S: Source + DeserializeOwned>(keys: &str) -> Result<Opened> {
    in_context(keys, S::open).map(|(arrivals, notes)| Opened { arrivals, notes })
}

/// With the coflows that the graph has if transfers take no time.
pub fn open_graph<S: GraphSource + DeserializeOwned>(keys: &str) -> Result<Opened> {
    in_context(keys, S::open).map(|((graph, layout), notes)| Opened { arrivals: rehearsed(graph, &layout), notes })
}

impl Source for flows::Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        Ok(match self.read(context)? {
            Flows::Timed(arrivals) => arrivals,
            Flows::Triggered(matrix) => rehearsed(matrix.clone(), &matrix.layout()),
        })
    }
}

fn rehearsed<G: JobGraph>(graph: G, layout: &Layout) -> Box<dyn Arrivals> {
    let (extent, mut coflows, mut positions) = (graph.extent(), Vec::new(), FxHashMap::default());
    if extent.all_flows() > 10_000 {
        return in_order(Extent { flows: extent.all_flows(), ..extent }, coflows.into_iter());
    }
    Walk::rehearse(graph, |graph, now, due| {
        for begun in due.transfers {
            let (message, node) = (begun.message, begun.message.coflow.unwrap_or(begun.node));
            let position = *positions.entry(node).or_insert(coflows.len());
            coflows.resize_with(coflows.len().max(position + 1), || Coflow::new(graph.label(node), []));
            let [src, dst] = [message.from, message.to].map(|rank| layout.hosts[layout.seat_of(rank)]);
            coflows[position].transfers.push(Transfer::new(begun.index, src, dst, message.size, now));
        }
    });
    in_order(Extent { flows: extent.all_flows(), ..extent }, coflows.into_iter())
}

/// Calls `open` with `path` set to a file called `name` that holds `text`.
pub fn with_file<T>(name: &str, text: impl AsRef<[u8]>, keys: &str, open: impl FnOnce(&str) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    open(&format!("path = '{}'\n{keys}", path.display()))
}

pub fn open_file<S: Source + DeserializeOwned>(name: &str, text: impl AsRef<[u8]>, keys: &str) -> Result<Opened> {
    with_file(name, text, keys, open::<S>)
}

/// The message with which a workload was refused.
pub fn refusal(opened: Result<Opened>) -> String {
    opened.err().expect("the workload should be refused").to_string()
}

impl Opened {
    /// Every coflow. Checks what every workload promises.
    pub fn coflows(mut self) -> Vec<Coflow> {
        let (extent, mut coflows) = (self.arrivals.extent(), Vec::<Coflow>::new());
        while let Some(arrival) = self.arrivals.next_arrival() {
            let coflow = self.arrivals.take().unwrap();
            assert!(coflow.arrival() == arrival && !coflow.transfers.is_empty());
            assert!(coflows.last().is_none_or(|last| last.arrival() <= arrival));
            coflows.push(coflow);
        }
        let mut indices: Vec<u64> = coflows.iter().flat_map(|c| &c.transfers).map(|transfer| transfer.index).collect();
        indices.sort_unstable();
        assert!(indices.into_iter().eq(0..extent.flows) && coflows.len() as u64 == extent.coflows);
        coflows
    }

    pub fn transfers(self) -> Vec<Transfer> {
        self.coflows().into_iter().flat_map(|coflow| coflow.transfers).collect()
    }

    /// The index, sender, receiver, bytes and start in seconds of every transfer.
    pub fn rows(self) -> Vec<(u64, usize, usize, f64, f64)> {
        self.transfers().iter().map(|t| (t.index, t.src.index(), t.dst.index(), t.bytes(), t.start.secs())).collect()
    }
}
