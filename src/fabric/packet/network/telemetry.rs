//! What switches write into a RoCE packet, which is too much for an [`Event`]. The packet's `options` say where that
//! is, and its ACK takes them over.

use smallvec::SmallVec;

use super::Network;
use crate::fabric::packet::event::{Event, flag};
use crate::transport::Hop;

/// Those of lost packets are looked for when there are twice as many as after the last search, and at least this many.
const FEWEST_SEARCHED: usize = 4096;

#[derive(Clone, Default)]
pub struct Record {
    /// What the packet would have in its `options` without telemetry.
    pub options: u64,
    pub hops: SmallVec<[Hop; 5]>,
}

#[derive(Default)]
pub struct Records {
    all: Vec<Record>,
    free: Vec<usize>,
    search_at: usize,
}

impl Records {
    pub fn insert(&mut self, record: &Record) -> u64 {
        let place = self.free.pop().unwrap_or_else(|| {
            self.all.push(Record::default());
            self.all.len() - 1
        });
        let Record { options, hops } = &mut self.all[place];
        *options = record.options;
        hops.clear();
        hops.extend_from_slice(&record.hops);
        place as u64
    }

    pub fn get_mut(&mut self, place: u64) -> &mut Record {
        &mut self.all[place as usize]
    }

    /// Gives it for a last look.
    pub fn remove(&mut self, place: u64) -> &Record {
        self.free.push(place as usize);
        &self.all[place as usize]
    }

    /// The options of `packet`, wherever they are.
    pub fn options_of<'a>(&'a mut self, packet: &'a mut Event) -> &'a mut u64 {
        if packet.has(flag::TELEMETRY) { &mut self.get_mut(packet.options).options } else { &mut packet.options }
    }
}

impl Network {
    /// Frees the records of packets that are gone. No tick may be under way.
    #[inline]
    pub fn sweep_telemetry(&mut self) {
        let Records { all, free, search_at } = &self.records;
        if all.len() - free.len() < FEWEST_SEARCHED.max(*search_at) {
            return;
        }
        let (mut is_free, mut packets) = (vec![true; all.len()], 0);
        self.for_each_packet(|packet| {
            packets += 1;
            if packet.has(flag::TELEMETRY) {
                is_free[packet.options as usize] = false;
            }
        });
        self.records.free = (0..is_free.len()).filter(|&place| is_free[place]).collect();
        self.records.search_at = (2 * packets).max(is_free.len() / 2);
    }
}
