//! Turns TCP segments into flows. It reads no file and no clock.

use std::net::SocketAddr;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Segment;
use super::direction::{Direction, Ended};
use crate::model::{Bytes, Time};

/// Beyond this many connections, the quieter half are taken to be over.
const MOST_CONNECTIONS: usize = 200_000;

/// What one direction of a connection carried between two idle gaps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TcpFlow {
    pub src: SocketAddr,
    pub dst: SocketAddr,
    /// Each counts once, however often it was sent or seen.
    pub bytes: Bytes,
    /// When the sender sent its first byte, on the segments' clock.
    pub start: Duration,
    /// From then until the receiver had the last.
    pub time: Duration,
}

#[derive(Default)]
struct Connection {
    /// From the lower address first.
    directions: [Direction; 2],
    last_seen: Duration,
}

pub struct Tracker {
    idle_gap: Duration,
    connections: FxHashMap<[SocketAddr; 2], Box<Connection>>,
    found: Found,
}

#[derive(Debug, Default)]
pub struct Found {
    /// In order of their starts.
    pub flows: Vec<TcpFlow>,
    /// At least this much of them was in no segment, and is known from the sequence numbers alone.
    pub unseen: Bytes,
    /// Connections that were not yet idle when they had to be forgotten.
    pub cut_short: u64,
}

impl Tracker {
    /// Longer than a delayed ACK, which can stall a sender that has more to send.
    pub const USUAL_IDLE_GAP: Time = Time::from_millis(50);

    pub fn new(idle_gap: Time) -> Self {
        Self { idle_gap: idle_gap.into(), connections: FxHashMap::default(), found: Found::default() }
    }

    /// Segments come in order of time. One that is seen at several points of its path may come once for each.
    pub fn observe(&mut self, segment: &Segment) {
        if self.connections.len() >= MOST_CONNECTIONS {
            self.forget_quieter_half(segment.at);
        }
        let side = usize::from(segment.src > segment.dst);
        let ends = if side == 0 { [segment.src, segment.dst] } else { [segment.dst, segment.src] };
        let connection = self.connections.entry(ends).or_default();
        if connection.directions[side].is_stranger(segment) {
            self.found.close(ends, &mut std::mem::take(connection));
        }
        connection.last_seen = segment.at;
        connection.directions[1 - side].acknowledge(segment);
        // A sender that waits for ACKs is silent for a round trip.
        let to_sender = connection.directions[1 - side].round_trip();
        if let Some(ended) = connection.directions[side].send(segment, self.idle_gap + to_sender) {
            self.found.add([segment.src, segment.dst], ended, to_sender);
        }
    }

    #[cold]
    fn forget_quieter_half(&mut self, now: Duration) {
        let mut times: Vec<Duration> = self.connections.values().map(|connection| connection.last_seen).collect();
        let median = *times.select_nth_unstable(MOST_CONNECTIONS / 2).1;
        for (ends, mut connection) in self.connections.extract_if(|_, connection| connection.last_seen <= median) {
            let had_data = self.found.close(ends, &mut connection);
            self.found.cut_short += u64::from(had_data && now < connection.last_seen + self.idle_gap);
        }
    }

    pub fn finish(mut self) -> Found {
        for (ends, mut connection) in self.connections {
            self.found.close(ends, &mut connection);
        }
        self.found.flows.sort_unstable_by_key(|flow| (flow.start, flow.src, flow.dst, flow.bytes));
        self.found
    }
}

impl Found {
    /// Returns whether the connection had a flow under way.
    fn close(&mut self, ends: [SocketAddr; 2], connection: &mut Connection) -> bool {
        let before = self.flows.len();
        for side in 0..2 {
            if let Some(ended) = connection.directions[side].end() {
                self.add([ends[side], ends[1 - side]], ended, connection.directions[1 - side].round_trip());
            }
        }
        self.flows.len() > before
    }

    fn add(&mut self, [src, dst]: [SocketAddr; 2], ended: Ended, to_sender: Duration) {
        let start = ended.burst.first_seen.saturating_sub(to_sender / 2);
        let time = ended.arrived.saturating_sub(start);
        self.unseen += Bytes::new(ended.bytes.saturating_sub(ended.burst.seen));
        self.flows.push(TcpFlow { src, dst, bytes: Bytes::new(ended.bytes), start, time });
    }
}
