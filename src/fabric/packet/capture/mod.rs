//! Capture files. A packet is recorded when it reaches the far end of a captured link, so a lost one is missing.

mod frame;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use frame::{Conversation, Layout};
use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter};

use super::event::Event;
use crate::fabric::{Load, Setup};
use crate::model::{Error, LinkId, Result, Time};
use crate::topology::Topology;

#[derive(Clone)]
struct Frame {
    at: Time,
    bytes: Vec<u8>,
    /// The length of the TCP payload, which is not stored.
    left_out: u16,
}

struct Tap {
    path: PathBuf,
    writer: PcapWriter<BufWriter<File>>,
    /// The events of a tick are not in order of time, so frames wait here until their tick is over.
    pending: Vec<Frame>,
}

impl Tap {
    fn create(path: &Path) -> Result<Self> {
        let header = PcapHeader {
            snaplen: frame::LONGEST_FRAME as u32,
            datalink: DataLink::ETHERNET,
            ts_resolution: PcapTsResolution::NanoSecond,
            ..PcapHeader::default()
        };
        let file = BufWriter::new(File::create(path).map_err(|cause| Error::unwritable(path, cause))?);
        let writer = PcapWriter::with_header(file, header).map_err(|cause| Error::unwritable(path, cause))?;
        Ok(Self { path: path.to_owned(), writer, pending: Vec::new() })
    }

    fn write_before(&mut self, time: Time) -> Result<()> {
        self.pending.sort_by_key(|frame| frame.at);
        for Frame { at, bytes, left_out } in self.pending.drain(..self.pending.partition_point(|f| f.at < time)) {
            let packet = PcapPacket::new(at.into(), bytes.len() as u32 + u32::from(left_out), bytes);
            let packet = packet.map_err(|cause| Error::unwritable(&self.path, cause))?;
            self.writer.write_packet(&packet).map_err(|cause| Error::unwritable(&self.path, cause))?;
        }
        Ok(())
    }
}

pub struct Captures {
    topology: Arc<Topology>,
    /// By position among the run's transports.
    layouts: Vec<Layout>,
    /// By cable, which is half a link's index.
    taps: BTreeMap<usize, Vec<Tap>>,
    /// By connection slot.
    conversations: Vec<Conversation>,
    opened: u64,
}

impl Captures {
    /// `None` if nothing is captured.
    pub fn create(setup: &Setup) -> Result<Option<Self>> {
        let mut taps = BTreeMap::<usize, Vec<Tap>>::new();
        for (link, path) in &setup.captures {
            taps.entry(link.index() / 2).or_default().push(Tap::create(path)?);
        }
        let (topology, layouts) = (setup.topology.clone(), setup.transports().map(Layout::new).collect());
        Ok((!taps.is_empty()).then(|| Self { topology, layouts, taps, conversations: Vec::new(), opened: 0 }))
    }

    /// Notes a transfer on the connection in `slot`, which gets addresses and ports if it is new.
    pub fn open(&mut self, slot: usize, is_new: bool, route: &[LinkId], load: Load, transport: usize) {
        if is_new {
            let (sender, receiver) = (self.topology.link(route[0]).from, self.topology.link(route[route.len() - 1]).to);
            self.conversations.resize(self.conversations.len().max(slot + 1), Conversation::default());
            self.conversations[slot] =
                Conversation { sender, receiver, transport, serial: self.opened, ends: Vec::new() };
            self.opened += 1;
        }
        if let Load::Sized(size) = load {
            self.layouts[transport].add_transfer(&mut self.conversations[slot], size.count());
        }
    }

    /// `progress` is a segment number near those that the connection in `slot` has in the network.
    pub fn record(&mut self, packet: Event, link: LinkId, slot: usize, progress: u64) {
        let conversation = &self.conversations[slot];
        let frame =
            self.layouts[conversation.transport].frame(packet, self.topology.link(link), conversation, progress);
        let taps = self.taps.get_mut(&(link.index() / 2)).into_iter().flatten();
        taps.for_each(|tap| tap.pending.push(frame.clone()));
    }

    pub fn write_before(&mut self, time: Time) -> Result<()> {
        self.taps.values_mut().flatten().try_for_each(|tap| tap.write_before(time))
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_before(Time::NEVER)?;
        let mut taps = self.taps.values_mut().flatten();
        taps.try_for_each(|tap| tap.writer.flush().map_err(|cause| Error::unwritable(&tap.path, cause)))
    }
}
