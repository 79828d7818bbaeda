//! Writes the packets of one cable, both ways, to a pcap file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};
use socket2::Socket;

use crate::error::{Context, Error, Result};
use crate::frames::{self, Arrival};
use crate::network::Network;
use crate::{address, sys};

/// Enough for every header. The payload is all zeros.
const KEPT_BYTES: usize = 96;

pub struct Capture {
    path: PathBuf,
    stop: Arc<AtomicBool>,
    writer: JoinHandle<io::Result<u32>>,
}

impl Capture {
    /// Records at the sending end of `link`.
    pub fn start(network: &Network, link: usize, path: &Path) -> Result<Self> {
        let file = File::create(path).to(format_args!("write {}", path.display()))?;
        let entered = network.nodes[network.plan.links[link].from].enter();
        let socket = entered.and_then(|()| frames::open(address::interface(link), libc::ETH_P_ALL));
        let socket = socket.to("open a packet socket")?;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let writer = std::thread::Builder::new().name("capture".into()).spawn(move || record(&socket, file, &stopped));
        Ok(Self { path: path.to_owned(), stop, writer: writer.to("start a thread")? })
    }

    /// Completes the file, and returns how many packets it lacks.
    pub fn finish(self) -> Result<u32> {
        self.stop.store(true, Relaxed);
        let written = self.writer.join().map_err(|_| Error::failed("a capture stopped unexpectedly"))?;
        written.to(format_args!("write {}", self.path.display()))
    }
}

fn record(socket: &Socket, file: File, stop: &AtomicBool) -> io::Result<u32> {
    let header = PcapHeader { snaplen: KEPT_BYTES as u32, ..PcapHeader::default() };
    let mut pcap = PcapWriter::with_header(BufWriter::new(file), header).map_err(io::Error::other)?;
    let (mut frame, mut stopping) = ([0; KEPT_BYTES], false);
    while !stopping {
        stopping = stop.load(Relaxed);
        while let Some(Arrival { length, time, .. }) = frames::receive(socket, &mut frame)? {
            let packet = PcapPacket::new(time, length as u32, &frame[..length.min(KEPT_BYTES)]);
            pcap.write_packet(&packet.map_err(io::Error::other)?).map_err(io::Error::other)?;
        }
        sys::await_input(socket, Some(Duration::from_millis(10)))?;
    }
    pcap.into_inner().flush()?;
    sys::packets_missed(socket)
}
