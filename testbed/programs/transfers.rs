//! Cuts the bytes of TCP connections into transfers, each from when its first byte left to when its last had arrived.
//!
//! New bytes join the transfer before them while any of that is still on its way. Once all has arrived they begin
//! another if the other side has replied, or if the sender paused after a short segment. After a full one it was only
//! waiting for its window.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddrV4;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::testbed::address;

/// A shorter gap is a program between two writes.
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// The two hosts.
    pub from: usize,
    pub to: usize,
    /// The payload that arrived.
    pub bytes: u64,
    /// By [`now`](crate::testbed::now).
    pub start: Duration,
    pub end: Duration,
}

/// A segment, as its sender or its receiver saw it.
#[derive(Clone, Copy)]
pub struct Segment {
    pub at: Duration,
    pub is_leaving: bool,
    pub from: SocketAddrV4,
    pub to: SocketAddrV4,
    pub sequence: u32,
    pub length: u32,
    pub opens: bool,
    pub is_pushed: bool,
}

/// One direction of a connection. Positions count its payload from 0.
struct Stream {
    hosts: [usize; 2],
    first_sequence: u32,
    sent: u64,
    /// What has arrived in order, and when the last of that did.
    arrived: u64,
    arrived_at: Duration,
    /// The ends of what has arrived behind a gap, by their starts.
    ahead: BTreeMap<u64, u64>,
    /// Where the present transfer began, and when.
    begun: Option<(u64, Duration)>,
    was_pushed: bool,
    was_short: bool,
    is_answered: bool,
}

impl Stream {
    fn new(hosts: [usize; 2], first_sequence: u32) -> Self {
        let (sent, arrived, arrived_at, ahead, begun, was_pushed, was_short, is_answered) = Default::default();
        Self { hosts, first_sequence, sent, arrived, arrived_at, ahead, begun, was_pushed, was_short, is_answered }
    }

    fn position(&self, sequence: u32) -> u64 {
        let beyond = sequence.wrapping_sub(self.first_sequence).wrapping_sub(self.sent as u32) as i32;
        self.sent.saturating_add_signed(beyond.into())
    }

    fn leave(&mut self, segment: &Segment, mss: u32) -> Option<Transfer> {
        let end = self.position(segment.sequence) + u64::from(segment.length);
        if end <= self.sent {
            return None;
        }
        let has_paused = self.was_short && segment.at >= self.arrived_at + PAUSE;
        let had_stopped = self.arrived >= self.sent && self.was_pushed && (self.is_answered || has_paused);
        let ended = if had_stopped { self.close() } else { None };
        self.begun.get_or_insert((self.sent, segment.at));
        (self.sent, self.is_answered) = (end, false);
        (self.was_pushed, self.was_short) = (segment.is_pushed, !segment.length.is_multiple_of(mss));
        ended
    }

    fn arrive(&mut self, segment: &Segment) {
        let start = self.position(segment.sequence);
        let end = self.ahead.entry(start).or_default();
        *end = (*end).max(start + u64::from(segment.length));
        while let Some(next) = self.ahead.first_entry().filter(|next| *next.key() <= self.arrived) {
            let end = next.remove();
            if end > self.arrived {
                (self.arrived, self.arrived_at) = (end, segment.at);
            }
        }
    }

    fn close(&mut self) -> Option<Transfer> {
        let ((position, start), [from, to]) = (self.begun.take()?, self.hosts);
        let bytes = self.arrived.checked_sub(position).filter(|&bytes| bytes > 0)?;
        Some(Transfer { from, to, bytes, start, end: self.arrived_at.max(start) })
    }
}

pub struct Transfers {
    host_count: usize,
    mss: u32,
    streams: HashMap<(SocketAddrV4, SocketAddrV4), Stream>,
    ended: Vec<Transfer>,
}

impl Transfers {
    pub fn new(host_count: usize, mss: u32) -> Self {
        Self { host_count, mss, streams: HashMap::new(), ended: Vec::new() }
    }

    /// Takes segments in order of time. Connections whose opening was not seen are left out.
    pub fn observe(&mut self, segment: &Segment) {
        let ends = (segment.from, segment.to);
        if segment.opens {
            return self.open(segment);
        }
        let Some(stream) = self.streams.get_mut(&ends).filter(|_| segment.length > 0) else { return };
        if !segment.is_leaving {
            return stream.arrive(segment);
        }
        self.ended.extend(stream.leave(segment, self.mss));
        // Bytes that set out before the other side's had arrived are no reply to them.
        self.streams.entry((ends.1, ends.0)).and_modify(|back| back.is_answered |= back.arrived >= back.sent);
    }

    fn open(&mut self, segment: &Segment) {
        let host = |end: SocketAddrV4| address::node_at(*end.ip()).filter(|&node| node < self.host_count);
        if let (true, Some(from), Some(to)) = (segment.is_leaving, host(segment.from), host(segment.to)) {
            let fresh = Stream::new([from, to], segment.sequence.wrapping_add(1));
            let earlier = self.streams.insert((segment.from, segment.to), fresh);
            self.ended.extend(earlier.and_then(|mut stream| stream.close()));
        }
    }

    /// In order of their starts.
    pub fn finish(mut self) -> Vec<Transfer> {
        self.ended.extend(self.streams.values_mut().filter_map(Stream::close));
        self.ended.sort_by_key(|transfer| transfer.start);
        self.ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a time in milliseconds, the sending host, whether it is seen leaving, a position and a length.
    fn transfers(steps: &[(u64, usize, bool, u32, u32)]) -> Vec<(usize, u64, u128, u128)> {
        const FIRST: u32 = u32::MAX - 1500;
        let end = |host| SocketAddrV4::new(address::of_node(host), 80);
        let segment = |&(at, host, is_leaving, position, length): &(u64, usize, bool, u32, u32)| Segment {
            at: Duration::from_millis(at),
            is_leaving,
            from: end(host),
            to: end(1 - host),
            sequence: FIRST.wrapping_add(position).wrapping_add((length > 0).into()),
            length,
            opens: length == 0,
            is_pushed: true,
        };
        let mut transfers = Transfers::new(2, 1000);
        [(0, 0, true, 0, 0), (0, 1, true, 0, 0)].iter().chain(steps).for_each(|step| transfers.observe(&segment(step)));
        let brief = |found: Transfer| (found.from, found.bytes, found.start.as_millis(), found.end.as_millis());
        transfers.finish().into_iter().map(brief).collect()
    }

    #[test]
    fn requests_and_replies_are_transfers_of_their_own() {
        let first = [(1, 0, true, 0, 1000), (2, 0, false, 0, 1000), (3, 1, true, 0, 5), (4, 1, false, 0, 5)];
        let second = [(5, 0, true, 1000, 30), (6, 0, false, 1000, 30), (7, 0, true, 1030, 9), (8, 0, false, 1030, 9)];
        assert_eq!(transfers(&[first, second].concat()), [(0, 1000, 1, 2), (1, 5, 3, 4), (0, 30, 5, 6), (0, 9, 7, 8)]);
    }

    #[test]
    fn a_wait_for_the_window_and_a_loss_are_part_of_one_transfer() {
        let first_flight = [(1, 0, true, 0, 2000), (2, 0, false, 0, 2000)];
        let lossy = [(9, 0, true, 2000, 1500), (10, 0, false, 3000, 500), (20, 0, true, 2000, 1000)];
        let repaired = [(21, 0, false, 2000, 1000), (30, 0, false, 3000, 500)];
        assert_eq!(transfers(&[&first_flight[..], &lossy, &repaired].concat()), [(0, 3500, 1, 21)]);
    }

    #[test]
    fn bytes_that_never_arrive_are_not_counted() {
        assert_eq!(transfers(&[(1, 0, true, 0, 3000), (2, 0, false, 0, 1000), (3, 1, true, 0, 7)]), [(0, 1000, 1, 2)]);
    }
}
