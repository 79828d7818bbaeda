//! The shaper and the queues in front of one link.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::testbed::address;
use crate::testbed::netlink::tc::{self, DEFAULT_LEAF, Field};
use crate::testbed::netlink::{Netlink, Request};
use crate::testbed::plan::{Link, Sizes};

const DESTINATION: Field = Field { offset: 16, mask: u32::MAX };
/// The top three bits of the DSCP.
const CLASS: Field = Field { offset: 0, mask: 0x00e0_0000 };
const CLASSES: u8 = 8;
/// The kernel numbers an interface's queues with 15 bits.
const MOST_LEAVES: usize = 32_000;
/// More than senders that are held back ever queue.
const BOTTOMLESS: u64 = 1 << 30;

/// The IP type-of-service byte that puts a packet in `class`.
pub fn type_of_service(class: u8) -> u32 {
    u32::from(class) << 5
}

/// A bit of that byte, which says that a handshake is not timed. Its loss would only cost its flow a timeout.
pub const UNTIMED: u8 = 4;

/// What a link has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub bytes: u64,
    pub drops: u64,
    pub marks: u64,
    /// The bytes that wait now.
    pub queued: u64,
    /// The queue summed over time, and at its longest. The kernel's ports know neither.
    pub queued_byte_seconds: f64,
    pub most_queued: u64,
}

impl Counters {
    pub(in crate::testbed) fn since(self, earlier: &Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(earlier.bytes),
            drops: self.drops.saturating_sub(earlier.drops),
            marks: self.marks.saturating_sub(earlier.marks),
            queued_byte_seconds: (self.queued_byte_seconds - earlier.queued_byte_seconds).max(0.0),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
struct Room {
    packet: u32,
    /// In the default leaf, and in each of the others.
    shared: u32,
    band: u32,
}

impl Room {
    fn new(link: &Link, sizes: Sizes) -> Self {
        // A queue that could not take one packet would pass nothing.
        let room = |bytes: Option<u64>| bytes.unwrap_or(BOTTOMLESS).clamp(sizes.packet.into(), BOTTOMLESS) as u32;
        let band = if link.fair { link.buffer.map(|buffer| buffer.min(sizes.flow_buffer)) } else { link.buffer };
        Self { packet: sizes.packet, shared: room(link.buffer), band: room(band) }
    }
}

/// The packets that share a queue: those of one class and, at a fair port, one flow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Band {
    class: u8,
    key: u16,
}

impl Band {
    /// Where its filter is in the table: the row, and the place in that row.
    fn filter(self) -> (u8, u16) {
        (self.key as u8, 1 + (self.key >> 8) * u16::from(CLASSES) + u16::from(self.class))
    }
}

pub struct Port {
    interface: u32,
    fair: bool,
    failed: bool,
    /// Takes effect with the next rate.
    pub burst: Duration,
    room: Room,
    /// The class of each leaf after the default one.
    leaves: Vec<u8>,
    bands: HashMap<Band, u16>,
    /// The leaves of each class that no band has now. Making a leaf gets slower with every one on the machine.
    spare: [Vec<u16>; CLASSES as usize],
    has_table: bool,
    admits_programs: bool,
    /// What this port counted on interfaces that have been replaced.
    earlier: Counters,
}

impl Port {
    /// How many queues a fair port has for programs.
    pub const HASHED_BANDS: u32 = 32;

    pub fn new(index: usize, link: &Link, sizes: Sizes, burst: Duration) -> Self {
        let (leaves, bands, spare, has_table, admits_programs, earlier) = Default::default();
        let (interface, room) = (address::interface(index), Room::new(link, sizes));
        Self {
            interface,
            fair: link.fair,
            failed: false,
            burst,
            room,
            leaves,
            bands,
            spare,
            has_table,
            admits_programs,
            earlier,
        }
    }

    /// Shapes a new interface. This is far quicker while it is still down.
    pub fn install(&self, netlink: &Netlink, rate: f64) -> io::Result<()> {
        netlink.apply([tc::add_tree(self.interface)])?;
        self.set_rate(netlink, rate)?;
        netlink.apply(self.leaf(DEFAULT_LEAF, 0))
    }

    /// Forgets the interface, which is about to be replaced, but for its counters.
    pub fn retire(&mut self, netlink: &Netlink) -> io::Result<()> {
        self.earlier = self.counters(netlink)?;
        (self.leaves, self.bands, self.spare, self.has_table, self.admits_programs) = Default::default();
        Ok(())
    }

    /// Makes a leaf and its queue, or brings them up to date.
    fn leaf(&self, leaf: u16, class: u8) -> [Request; 2] {
        let (turn, room) = match leaf {
            // This one has the ACKs of all flows, so its turns are long.
            DEFAULT_LEAF if self.fair => (self.room.packet.max(1 << 16), self.room.shared),
            DEFAULT_LEAF => (self.room.packet, self.room.shared),
            _ => (self.room.packet, self.room.band),
        };
        let room = if self.failed { 0 } else { room };
        [tc::set_leaf(self.interface, leaf, class, turn), tc::set_queue(self.interface, leaf, room)]
    }

    fn refresh(&self, netlink: &Netlink) -> io::Result<()> {
        let classes = [0].iter().chain(&self.leaves);
        netlink.apply(classes.zip(DEFAULT_LEAF..).flat_map(|(&class, leaf)| self.leaf(leaf, class)))
    }

    pub fn set_rate(&self, netlink: &Netlink, rate: f64) -> io::Result<()> {
        netlink.apply([tc::set_rate(self.interface, rate, self.burst)])
    }

    /// A failed port loses what it holds and all that comes.
    pub fn set_failed(&mut self, netlink: &Netlink, failed: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.failed, failed) == failed { Ok(()) } else { self.refresh(netlink) }
    }

    pub fn resize(&mut self, netlink: &Netlink, link: &Link, sizes: Sizes) -> io::Result<()> {
        self.room = Room::new(link, sizes);
        self.refresh(netlink)
    }

    /// Makes sure that the data of `flow`, when in `class`, has the queue that it should.
    pub fn admit(&mut self, netlink: &Netlink, flow: usize, class: u8) -> io::Result<()> {
        let band = Band { class, key: if self.fair { flow as u16 } else { class.into() } };
        if (!self.fair && class == 0) || self.bands.contains_key(&band) {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_table, true) {
            let key = if self.fair { Field { mask: 0xff, ..DESTINATION } } else { CLASS };
            netlink.apply([tc::add_table(self.interface), tc::add_lookup(self.interface, key)])?;
        }
        let matches = [(CLASS, type_of_service(class) << 16), (DESTINATION, address::of_receiver(flow).to_bits())];
        self.add_band(netlink, band, if self.fair { &matches } else { &matches[..1] })
    }

    /// Frees the queues that `flow` had to itself.
    pub fn dismiss(&mut self, netlink: &Netlink, flow: usize) -> io::Result<()> {
        for band in (0..CLASSES).map(|class| Band { class, key: flow as u16 }) {
            if self.fair
                && let Some(leaf) = self.bands.remove(&band)
            {
                self.spare[usize::from(band.class)].push(leaf);
                netlink.apply([tc::remove_filter(self.interface, band.filter())])?;
            }
        }
        Ok(())
    }

    /// At a fair port, spreads connections that nobody announces over a fixed set of queues, by their ports.
    pub fn admit_programs(&mut self, netlink: &Netlink) -> io::Result<()> {
        if !self.fair || self.admits_programs {
            return Ok(());
        }
        let first = self.add_leaf(netlink, 0)?;
        (1..Self::HASHED_BANDS).try_for_each(|_| self.add_leaf(netlink, 0).map(drop))?;
        netlink.apply([tc::add_spreader(self.interface, first, Self::HASHED_BANDS)])?;
        self.admits_programs = true;
        Ok(())
    }

    fn add_band(&mut self, netlink: &Netlink, band: Band, matches: &[(Field, u32)]) -> io::Result<()> {
        let leaf = match self.spare[usize::from(band.class)].pop() {
            Some(leaf) => leaf,
            None => self.add_leaf(netlink, band.class)?,
        };
        self.bands.insert(band, leaf);
        netlink.apply([tc::add_filter(self.interface, band.filter(), matches, leaf)])
    }

    fn add_leaf(&mut self, netlink: &Netlink, class: u8) -> io::Result<u16> {
        if self.leaves.len() >= MOST_LEAVES {
            return Err(io::Error::other(format!("a port holds at most {MOST_LEAVES} queues")));
        }
        self.leaves.push(class);
        let leaf = DEFAULT_LEAF + self.leaves.len() as u16;
        netlink.apply(self.leaf(leaf, class)).map(|()| leaf)
    }

    pub fn counters(&self, netlink: &Netlink) -> io::Result<Counters> {
        let now = tc::counters(&netlink.ask(tc::get_counters(self.interface))?)?;
        Ok(Counters { bytes: now.bytes + self.earlier.bytes, drops: now.drops + self.earlier.drops, ..now })
    }
}
