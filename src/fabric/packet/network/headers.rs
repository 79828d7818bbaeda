//! What a RoCE packet carries beyond an [`Event`]. Its `options` say where that is, and its ACK takes them over.

use super::Network;
use crate::fabric::packet::event::Kind;
use crate::model::Time;
use crate::transport::Hop;

/// Those of lost packets are looked for when there are twice as many as after the last search, and at least this many.
const FEWEST_SEARCHED: usize = 4096;

#[derive(Default)]
pub struct Header {
    pub seq: u64,
    /// When it left its NIC.
    pub sent_at: Time,
    pub collects_telemetry: bool,
    pub hops: Vec<Hop>,
}

#[derive(Default)]
pub struct Headers {
    all: Vec<Header>,
    free: Vec<usize>,
    search_at: usize,
}

impl Headers {
    pub fn add(&mut self, seq: u64, collects_telemetry: bool) -> u64 {
        let place = self.free.pop().unwrap_or_else(|| {
            self.all.push(Header::default());
            self.all.len() - 1
        });
        let header = &mut self.all[place];
        (header.seq, header.collects_telemetry) = (seq, collects_telemetry);
        header.hops.clear();
        place as u64
    }

    pub fn get_mut(&mut self, place: u64) -> &mut Header {
        &mut self.all[place as usize]
    }

    /// Gives it for a last look.
    pub fn remove(&mut self, place: u64) -> &Header {
        self.free.push(place as usize);
        &self.all[place as usize]
    }
}

impl Network {
    /// Frees the headers of packets that are gone. No tick may be under way.
    pub fn sweep_headers(&mut self) {
        let Headers { all, free, search_at } = &self.headers;
        if all.len() - free.len() < FEWEST_SEARCHED.max(*search_at) {
            return;
        }
        let (mut is_free, mut packets) = (vec![true; all.len()], 0);
        self.for_each_packet(|packet| {
            packets += 1;
            if matches!(packet.kind, Kind::RoceData | Kind::RoceAck) {
                is_free[packet.options as usize] = false;
            }
        });
        self.headers.free = (0..is_free.len()).filter(|&place| is_free[place]).collect();
        self.headers.search_at = (2 * packets).max(is_free.len() / 2);
    }
}
