//! The shaper and the queues in front of one link.

use std::collections::HashMap;
use std::io;

use serde::{Deserialize, Serialize};

use crate::address;
use crate::netlink::tc::{self, DEFAULT_LEAF, Field};
use crate::netlink::{Netlink, Request};
use crate::plan::Link;

const DESTINATION: Field = Field { offset: 16, mask: u32::MAX };
/// The top three bits of the DSCP.
const CLASS: Field = Field { offset: 0, mask: 0x00e0_0000 };
/// The kernel numbers an interface's queues with 15 bits.
const MOST_LEAVES: usize = 32_000;
/// More than senders that are held back ever queue.
const BOTTOMLESS: u64 = 1 << 30;

/// The IP type-of-service byte that puts a packet in `class`.
pub fn type_of_service(class: u8) -> u32 {
    u32::from(class) << 5
}

/// What a link has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub bytes: u64,
    pub drops: u64,
    /// The bytes that wait now.
    pub queued: u64,
}

pub struct Port {
    interface: u32,
    fair: bool,
    failed: bool,
    /// The largest packet.
    quantum: u32,
    /// The room in the default leaf, and in each of the others.
    buffer: u32,
    lane_buffer: u32,
    /// The leaf of each class and, at a fair port, each flow. Flow ids are reused, so lanes are kept.
    lanes: HashMap<(u8, usize), u16>,
    /// How many filters each row of the table has.
    rows: HashMap<u8, u16>,
}

impl Port {
    pub fn new(index: usize, link: &Link, quantum: u32, flow_buffer: impl Fn(u64) -> u64) -> Self {
        // Unlike a real port, the kernel's queue also holds the packet that is being sent.
        let room = |bytes: Option<u64>| bytes.unwrap_or(BOTTOMLESS).clamp(quantum.into(), BOTTOMLESS) as u32;
        Self {
            interface: address::interface(index),
            fair: link.fair,
            failed: false,
            quantum,
            buffer: room(link.buffer),
            lane_buffer: room(if link.fair { link.buffer.map(flow_buffer) } else { link.buffer }),
            lanes: HashMap::new(),
            rows: HashMap::new(),
        }
    }

    /// Shapes a new interface. This is far quicker while it is still down.
    pub fn install(&mut self, netlink: &Netlink, rate: f64) -> io::Result<()> {
        self.lanes.clear();
        self.rows.clear();
        // At a fair port the default leaf has the ACKs of all flows, so its turns are long.
        let quantum = if self.fair { self.quantum.max(1 << 16) } else { self.quantum };
        netlink.apply([
            tc::add_tree(self.interface),
            tc::set_rate(self.interface, rate, Link::BURST),
            tc::add_leaf(self.interface, DEFAULT_LEAF, 0, quantum),
            self.queue(DEFAULT_LEAF),
        ])
    }

    fn queue(&self, leaf: u16) -> Request {
        let room = if leaf == DEFAULT_LEAF { self.buffer } else { self.lane_buffer };
        tc::set_queue(self.interface, leaf, if self.failed { 0 } else { room })
    }

    /// At a rate of zero the port loses what it holds and all that comes.
    pub fn set_rate(&mut self, netlink: &Netlink, rate: f64) -> io::Result<()> {
        let failed = rate <= 0.0;
        if !failed {
            netlink.apply([tc::set_rate(self.interface, rate, Link::BURST)])?;
        }
        if std::mem::replace(&mut self.failed, failed) != failed {
            netlink.apply(self.lanes.values().chain(&[DEFAULT_LEAF]).map(|&leaf| self.queue(leaf)))?;
        }
        Ok(())
    }

    /// Makes sure that the data of `flow`, when in `class`, has the queue that it should.
    pub fn admit(&mut self, netlink: &Netlink, flow: usize, class: u8) -> io::Result<()> {
        let in_class = (CLASS, type_of_service(class) << 16);
        if self.fair {
            let to_receiver = (DESTINATION, address::of_receiver(flow).to_bits());
            self.add_lane(netlink, (class, flow), Field { mask: 0xff, ..DESTINATION }, &[to_receiver, in_class])
        } else if class > 0 {
            self.add_lane(netlink, (class, 0), CLASS, &[in_class])
        } else {
            Ok(())
        }
    }

    /// `key` is the same for every lane of a port, and is part of the first of `matches`.
    fn add_lane(
        &mut self,
        netlink: &Netlink,
        lane: (u8, usize),
        key: Field,
        matches: &[(Field, u32)],
    ) -> io::Result<()> {
        if self.lanes.contains_key(&lane) {
            return Ok(());
        }
        if self.lanes.len() >= MOST_LEAVES {
            return Err(io::Error::other(format!("a port holds at most {MOST_LEAVES} queues")));
        }
        if self.lanes.is_empty() {
            netlink.apply(tc::add_table(self.interface, key))?;
        }
        let leaf = DEFAULT_LEAF + 1 + self.lanes.len() as u16;
        self.lanes.insert(lane, leaf);
        let row = ((matches[0].1 & key.mask) >> key.mask.trailing_zeros()) as u8;
        let place = *self.rows.entry(row).and_modify(|count| *count += 1).or_insert(1);
        netlink.apply([
            tc::add_leaf(self.interface, leaf, lane.0, self.quantum),
            self.queue(leaf),
            tc::add_filter(self.interface, (row, place), matches, leaf),
        ])
    }

    pub fn counters(&self, netlink: &Netlink) -> io::Result<Counters> {
        tc::counters(&netlink.ask(tc::get_counters(self.interface))?)
    }
}
