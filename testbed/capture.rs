//! Writes the packets of one cable, both ways, to a pcap file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter};

use crate::testbed::address;
use crate::testbed::error::{Context, Error, Result};
use crate::testbed::network::Network;
use crate::testbed::sys::{self, Ring, Shape};

/// Enough for every header. The payload is all zeros.
const KEPT_BYTES: usize = 96;

pub struct Capture {
    path: PathBuf,
    stop: Arc<AtomicBool>,
    writer: JoinHandle<io::Result<u64>>,
}

impl Capture {
    /// Records at the sending end of `link`.
    pub fn start(network: &Network, link: usize, path: &Path) -> Result<Self> {
        let file = File::create(path).to(format_args!("write {}", path.display()))?;
        let entered = network.nodes[network.plan.links[link].from].enter();
        let (interface, protocol) = (address::interface(link), libc::ETH_P_ALL);
        let shape = Shape { interface, protocol, kept: KEPT_BYTES, slots: 1 << 15, offloads: false, filter: &[] };
        let ring = entered.and_then(|()| Ring::open(&shape)).to("open a packet socket")?;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let writer = std::thread::Builder::new().name("capture".into()).spawn(move || record(ring, file, &stopped));
        Ok(Self { path: path.to_owned(), stop, writer: writer.to("start a thread")? })
    }

    /// Completes the file, and returns how many packets it lacks.
    pub fn finish(self) -> Result<u64> {
        self.stop.store(true, Relaxed);
        let written = self.writer.join().map_err(|_| Error::failed("a capture stopped unexpectedly"))?;
        written.to(format_args!("write {}", self.path.display()))
    }
}

fn record(mut ring: Ring, file: File, stop: &AtomicBool) -> io::Result<u64> {
    let (mut pcap, mut stopping) = (Pcap::new(file)?, false);
    while !stopping {
        stopping = stop.load(Relaxed);
        while ring.take(|frame| pcap.write(frame.time, frame.length, frame.bytes)).transpose()?.is_some() {}
        sys::await_input(ring.socket(), Some(Duration::from_millis(10)))?;
    }
    pcap.finish()?;
    sys::frames_missed(ring.socket())
}

/// A capture file that keeps the start of each frame.
pub struct Pcap(PcapWriter<BufWriter<File>>);

impl Pcap {
    pub fn new(file: File) -> io::Result<Self> {
        let header = PcapHeader {
            snaplen: KEPT_BYTES as u32,
            ts_resolution: PcapTsResolution::NanoSecond,
            ..PcapHeader::default()
        };
        PcapWriter::with_header(BufWriter::new(file), header).map(Self).map_err(io::Error::other)
    }

    /// Adds a frame of `length` that starts with `bytes`.
    pub fn write(&mut self, time: Duration, length: usize, bytes: &[u8]) -> io::Result<()> {
        let packet = PcapPacket::new(time, length as u32, &bytes[..bytes.len().min(KEPT_BYTES)]);
        self.0.write_packet(&packet.map_err(io::Error::other)?).map(drop).map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.into_inner().flush()
    }
}
