//! The TCP segments of a pcap or pcapng file, one at a time.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pcap_file::DataLink;
use pcap_file::pcap::{PcapReadError, PcapReader, PcapTsResolution};
use pcap_file::pcapng::PcapNgReadError;
use pcap_file::pcapng::{Block, PcapNgReader};

use super::{Framing, Segment};
use crate::model::{Error, Result};

/// No packet is longer, even one that the card is to cut up. A record that says so is damaged, and not cut off.
const LONGEST_RECORD: usize = 1 << 21;

enum Reader {
    Pcap(PcapReader<File>),
    Pcapng(PcapNgReader<File>),
}

pub struct CaptureFile {
    pub path: PathBuf,
    reader: Reader,
    /// Shares its position with the reader's.
    file: File,
    pub packets: u64,
    pub segments: u64,
    /// The last record is incomplete, as when the capturing program was killed.
    pub is_truncated: bool,
    /// A kind of link whose frames could not be read.
    pub foreign_link: Option<DataLink>,
}

/// Why there is no further packet.
enum Stop {
    End,
    Short,
    Damaged(String),
}

/// Whether the file starts as a capture does.
pub fn is_capture(path: &Path) -> bool {
    magic(path).is_ok_and(|magic| is_pcap(magic) || magic == PCAPNG)
}

const PCAPNG: u32 = 0x0a0d_0d0a;

fn is_pcap(magic: u32) -> bool {
    [magic, magic.swap_bytes()].iter().any(|magic| matches!(magic, 0xa1b2_c3d4 | 0xa1b2_3c4d))
}

fn magic(path: &Path) -> Result<u32> {
    let unreadable = |cause| Error::unreadable(path, cause);
    // A pipe or a device might never end.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(Error::unreadable(path, "it is not a regular file"));
    }
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).map_err(unreadable)?;
    Ok(start.try_into().map_or(0, u32::from_be_bytes))
}

impl CaptureFile {
    pub fn open(path: &Path) -> Result<Self> {
        let (magic, unreadable) = (magic(path)?, |cause| Error::unreadable(path, cause));
        let file = File::open(path).map_err(unreadable)?;
        let input = file.try_clone().map_err(unreadable)?;
        let reader = if is_pcap(magic) {
            PcapReader::with_capacity(input, LONGEST_RECORD).map(Reader::Pcap).ok()
        } else if magic == PCAPNG {
            PcapNgReader::with_capacity(input, LONGEST_RECORD).map(Reader::Pcapng).ok()
        } else {
            return Err(Error::input("this is not a pcap or pcapng capture")
                .with_help("write one with `tcpdump -w FILE`; unpack one that is compressed")
                .in_file(path));
        };
        let reader = reader.ok_or_else(|| Error::input("the capture's header is cut off or damaged").in_file(path))?;
        Ok(Self { path: path.into(), reader, file, packets: 0, segments: 0, is_truncated: false, foreign_link: None })
    }

    pub fn next_segment(&mut self) -> Result<Option<Segment>> {
        loop {
            let problem = match self.next_packet() {
                Ok(None) => continue,
                Ok(segment) => {
                    self.segments += 1;
                    return Ok(segment);
                }
                Err(Stop::End) => return Ok(None),
                Err(Stop::Short) if self.is_read_to_its_end() => {
                    self.is_truncated = true;
                    return Ok(None);
                }
                Err(Stop::Short) => "a record is longer than any packet".into(),
                Err(Stop::Damaged(cause)) => cause,
            };
            return Err(Error::input(format!("the capture is damaged after packet {}: {problem}", self.packets))
                .with_help(format!("`editcap -r FILE NEW 1-{}` keeps the packets before that", self.packets))
                .in_file(&self.path));
        }
    }

    fn is_read_to_its_end(&mut self) -> bool {
        self.file.stream_position().is_ok_and(|position| self.file.metadata().is_ok_and(|all| position >= all.len()))
    }

    fn next_packet(&mut self) -> Result<Option<Segment>, Stop> {
        let mut parse = |at, link, captured: &[u8], wire_length: u32| {
            self.packets += 1;
            let framing = framing(link);
            self.foreign_link = self.foreign_link.or(framing.is_none().then_some(link));
            Segment::parse(at, framing?, captured, wire_length as usize)
        };
        match &mut self.reader {
            Reader::Pcap(reader) => {
                let header = reader.header();
                let packet = reader.next_raw_packet().ok_or(Stop::End)?.map_err(|error| match error {
                    PcapReadError::Io(cause) => stop_for(cause),
                    other => Stop::Damaged(other.to_string()),
                })?;
                let tick = if header.ts_resolution == PcapTsResolution::MicroSecond { 1000 } else { 1 };
                let at = Duration::from_secs(packet.ts_sec.into()) + Duration::from_nanos(packet.ts_frac.into()) * tick;
                Ok(parse(at, header.datalink, &packet.data, packet.orig_len))
            }
            Reader::Pcapng(reader) => {
                let (block, state) = reader.next_block().ok_or(Stop::End)?.map_err(|error| match error {
                    PcapNgReadError::Io(cause) => stop_for(cause),
                    other => Stop::Damaged(other.to_string()),
                })?;
                let (interface, at, captured, wire_length) = match &block {
                    Block::EnhancedPacket(it) => (it.interface_id as usize, it.timestamp, &it.data, it.original_len),
                    Block::Packet(it) => (it.interface_id.into(), it.timestamp, &it.data, it.original_len),
                    Block::SimplePacket(_) => return Err(Stop::Damaged("a packet has no time".into())),
                    _ => return Ok(None),
                };
                let interface = state.interfaces().get(interface);
                let link = interface.ok_or_else(|| Stop::Damaged("a packet has no interface".into()))?.linktype;
                if at.as_secs() > u32::MAX.into() {
                    return Err(Stop::Damaged("a packet's time is out of range".into()));
                }
                Ok(parse(at, link, captured, wire_length))
            }
        }
    }
}

fn stop_for(cause: io::Error) -> Stop {
    if cause.kind() == ErrorKind::UnexpectedEof { Stop::Short } else { Stop::Damaged(cause.to_string()) }
}

fn framing(link: DataLink) -> Option<Framing> {
    // The high bits may tell of a checksum after each frame. Raw IP has had three numbers.
    match DataLink::from(u32::from(link) & 0xffff) {
        DataLink::ETHERNET => Some(Framing::Ethernet),
        DataLink::LINUX_SLL => Some(Framing::Cooked),
        DataLink::LINUX_SLL2 => Some(Framing::Cooked2),
        DataLink::NULL | DataLink::LOOP => Some(Framing::Loopback),
        DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 | DataLink::Unknown(12 | 14) => Some(Framing::RawIp),
        _ => None,
    }
}
