//! Samples of the delivery rate (draft-cheng-iccrg-delivery-rate-estimation), for the algorithms that read them.

use std::collections::VecDeque;
use std::ops::Range;

use crate::model::{Rate, Time};
use crate::transport::Delivery;

/// How things stood when a segment was last sent.
#[derive(Clone, Copy, Debug, Default)]
struct Record {
    sent_at: Time,
    /// When the segment was sent whose ACK was the latest.
    flight_began: Time,
    delivered: u64,
    delivered_at: Time,
    is_limited: bool,
    is_resent: bool,
    has_arrived: bool,
}

#[derive(Debug, Default)]
pub struct Sampler {
    /// The segments from `first` on that are not acknowledged.
    records: VecDeque<Record>,
    first: u64,
    flight_began: Time,
    delivered: u64,
    delivered_at: Time,
    /// Until this many are delivered, what is sent is limited by the application.
    limited_until: u64,
    least_round_trip: Option<Time>,
    /// The latest to be sent of the segments that the present ACK covers.
    newest: Option<Record>,
}

impl Sampler {
    pub fn on_sent(&mut self, segments: Range<u64>, now: Time) {
        if self.records.is_empty() {
            (self.flight_began, self.delivered_at) = (now, now);
        }
        let Self { flight_began, delivered, delivered_at, .. } = *self;
        let is_limited = delivered < self.limited_until;
        let record = Record { sent_at: now, flight_began, delivered, delivered_at, is_limited, ..Record::default() };
        for seq in segments {
            match self.records.get_mut((seq - self.first) as usize) {
                Some(earlier) => *earlier = Record { is_resent: true, ..record },
                None => self.records.push_back(record),
            }
        }
    }

    pub fn on_application_limited(&mut self, in_flight: u64) {
        self.limited_until = self.delivered + in_flight + 1;
    }

    /// Notes that `seq` has arrived, and returns whether that is news.
    pub fn on_arrived(&mut self, seq: u64) -> bool {
        let record = seq.checked_sub(self.first).and_then(|index| self.records.get_mut(index as usize));
        let Some(record) = record.filter(|record| !record.has_arrived) else { return false };
        record.has_arrived = true;
        if self.newest.is_none_or(|newest| record.sent_at >= newest.sent_at) {
            self.newest = Some(*record);
        }
        true
    }

    /// Ends an ACK that is the first to report `count` segments, and acknowledges all below `next`.
    /// Returns the round trip and the rate that it shows.
    pub fn on_ack(&mut self, next: u64, count: u32, now: Time, mss: u16) -> (Option<Time>, Option<Delivery>) {
        while self.first < next {
            self.on_arrived(self.first);
            self.records.pop_front();
            self.first += 1;
        }
        if count > 0 {
            (self.delivered, self.delivered_at) = (self.delivered + u64::from(count), now);
        }
        let Some(newest) = self.newest.take() else { return (None, None) };
        self.flight_began = newest.sent_at;
        let round_trip = (!newest.is_resent).then(|| now - newest.sent_at);
        self.least_round_trip = self.least_round_trip.into_iter().chain(round_trip).min();
        // ACKs may bunch, and so may segments; the slower of the two is the rate that the path kept up.
        let span = (newest.sent_at - newest.flight_began).max(now - newest.delivered_at);
        let delivery = self.least_round_trip.filter(|&least| span >= least && span > Time::ZERO).map(|_| Delivery {
            rate: Rate::from_bytes_per_sec((self.delivered - newest.delivered) as f64 * f64::from(mss) / span.secs()),
            delivered_before: newest.delivered,
            is_application_limited: newest.is_limited,
        });
        (round_trip, delivery)
    }
}
