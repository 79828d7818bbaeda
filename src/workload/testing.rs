//! Opens workloads for the tests of this module.

use serde::de::DeserializeOwned;

use super::{Arrivals, Coflow, Context, Source, Transfer};
use crate::model::{Result, Transport, random, settings};
use crate::topology;

pub struct Opened {
    pub arrivals: Box<dyn Arrivals>,
    pub notes: Vec<String>,
}

/// Opens the workload with these `keys` on 16 hosts at 1 Gbit/s, in four racks.
pub fn open<S: Source + DeserializeOwned>(keys: &str) -> Result<Opened> {
    let topology = "kind = 'leaf-spine'\nracks = 4\nhosts_per_rack = 4\ncores = 1\nrate = '1Gbit/s'";
    let (topology, transport) = (topology::from_toml(topology)?, Transport::default());
    let (random, mut notes) = (random::stream(1, "test"), Vec::new());
    let mut context = Context { topology: &topology, transport: &transport, random, duration: None, notes: &mut notes };
    let arrivals = settings::read::<S>(keys.parse::<toml::Table>().unwrap())?.open(&mut context)?;
    Ok(Opened { arrivals, notes })
}

/// As [`open`], with `path` set to a file called `name` that holds `text`.
pub fn open_file<S: Source + DeserializeOwned>(name: &str, text: impl AsRef<[u8]>, keys: &str) -> Result<Opened> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    open::<S>(&format!("path = '{}'\n{keys}", path.display()))
}

/// The message with which a workload was refused.
pub fn refusal(opened: Result<Opened>) -> String {
    opened.err().expect("the workload should be refused").to_string()
}

impl Opened {
    /// Every coflow, with each transfer ending as it starts. Checks what every workload promises.
    pub fn coflows(mut self) -> Vec<Coflow> {
        let (extent, mut coflows) = (self.arrivals.extent(), Vec::<Coflow>::new());
        while let Some(arrival) = self.arrivals.next_arrival() {
            let coflow = self.arrivals.take().unwrap();
            assert!(coflow.arrival() == arrival && !coflow.transfers.is_empty());
            assert!(coflows.last().is_none_or(|last| last.arrival() <= arrival));
            coflow.transfers.iter().for_each(|transfer| self.arrivals.transfer_ended(transfer.index, arrival));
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
