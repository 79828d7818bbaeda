//! What the stack does around a congestion control, for a train of ACKs at a time.

use super::constants::HYSTART_SAMPLES;
use super::train::Train;
use crate::fabric::flow::moment::{Moment, rounded};
use crate::model::numbers::{larger, smaller};
use crate::model::{Bytes, Rate};
use crate::transport::{Ack, Congestion, Control, Delivery, Phase, Signal};

pub struct Window {
    /// A flow that fits in its first window needs none.
    pub congestion: Option<Box<dyn Congestion>>,
    pub control: Control,
    /// `transport.max_window`, in segments.
    pub most: f64,
    pub phase: Phase,
    pub round_trip: Moment,
    /// Counts of segments, repeats included.
    pub sent: u64,
    pub delivered: u64,
    pub in_flight: u64,
    pub last_sent: Moment,
    /// When the last ACK so far arrives. A train's are all taken when its first does.
    pub last_ack: Moment,
    /// A cut is over when a train that was sent from here on is acknowledged.
    cut_at: u64,
    /// What the window is being cut to, as a share of what it was.
    cut_to: f64,
    /// The window limited what was sent up to here.
    limited_until: u64,
    /// The most in flight of late, which holds until the segment sent then is acknowledged.
    most_in_flight: (u64, u64),
}

impl Window {
    pub fn new(congestion: Option<Box<dyn Congestion>>, control: Control, most: f64, round_trip: Moment) -> Self {
        Self {
            congestion,
            control,
            most,
            phase: Phase::Open,
            round_trip,
            sent: 0,
            delivered: 0,
            in_flight: 0,
            last_sent: 0.0,
            last_ack: 0.0,
            cut_at: 0,
            cut_to: 1.0,
            limited_until: 0,
            most_in_flight: (0, 0),
        }
    }

    pub fn size(&self) -> f64 {
        larger(smaller(self.control.window, self.most), 1.0)
    }

    /// How many more segments may be in flight.
    pub fn room(&self) -> u64 {
        (self.size() as u64).saturating_sub(self.in_flight)
    }

    pub fn note_full(&mut self) {
        self.limited_until = self.sent;
    }

    pub fn note_sent(&mut self, now: Moment, segments: u64) {
        (self.sent, self.in_flight, self.last_sent) = (self.sent + segments, self.in_flight + segments, now);
        if self.in_flight >= self.most_in_flight.0 || self.sent - self.in_flight >= self.most_in_flight.1 {
            self.most_in_flight = (self.in_flight, self.sent);
        }
    }

    /// Halves the window for each timeout's length that nothing was sent (RFC 5681 §4.1).
    pub fn resume(&mut self, now: Moment, timeout: Moment, first_window: f64) {
        let Some(congestion) = &mut self.congestion else { return };
        let (idle, Control { window, threshold, .. }) = (now - self.last_sent, &mut self.control);
        if idle > timeout && !congestion.manages_recovery() {
            *threshold = threshold.max(0.75 * *window);
            *window = (*window / (idle / timeout).floor().exp2()).max(first_window.min(*window));
        }
        congestion.on_resume(rounded(now), rounded(idle), &mut self.control);
    }

    pub fn time_out(&mut self, now: Moment, lost: u64) {
        if self.phase == Phase::Open {
            self.cut(Signal::Timeout);
        }
        self.congestion.iter_mut().for_each(|congestion| congestion.on_timeout(rounded(now)));
        (self.phase, self.control.window, self.cut_at) = (Phase::Timeout, 1.0, self.sent + lost.saturating_sub(1));
        self.in_flight -= lost;
    }

    fn cut(&mut self, signal: Signal) {
        let before = self.size();
        let after = self.congestion.as_mut().map_or(before / 2.0, |it| it.on_congestion(signal, &self.control));
        self.control.threshold = after.floor().max(2.0);
        (self.cut_at, self.cut_to) = (self.sent, self.control.threshold / before);
    }

    /// Takes the ACKs of `train`, which show `lost` segments to be missing. Marks and losses are taken to come last.
    pub fn acknowledge(&mut self, now: Moment, train: &Train, lost: u64, mss: Bytes) {
        let leads = !self.congestion.as_ref().is_some_and(|congestion| congestion.manages_recovery());
        if self.phase != Phase::Open && train.position >= self.cut_at {
            if leads && self.phase != Phase::Timeout {
                self.control.window = self.control.threshold;
            }
            self.phase = Phase::Open;
        }
        let segments = f64::from(train.segments);
        let round_trips = [now - train.sent[0], larger(now + train.span - train.sent[1], 1.0)];
        // Each second segment moves the average by an eighth.
        self.round_trip += ((round_trips[0] + round_trips[1]) / 2.0 - self.round_trip) * segments / (segments + 12.0);

        let marked = (train.marked_share * segments + 0.5) as u32;
        let troubled = if lost > u64::from(train.lost) {
            train.segments
        } else {
            marked.max(train.segments * train.lost / (train.lost + 1))
        };
        let clean = train.segments - troubled;
        let is_starting = self.control.window < self.control.threshold && self.control.pacing_rate.is_none();
        let parts = if is_starting { clean.div_ceil(2).min(HYSTART_SAMPLES) } else { clean.min(1) };
        let mut taken = 0;
        let mut take = |window: &mut Self, until: u32, marked: bool, lost: u64| {
            let along = f64::from(until) / segments;
            let round_trip = round_trips[0] + (round_trips[1] - round_trips[0]) * along;
            let ack = Ack { segments: until - taken, mss, lost: lost as u32, marked, ..Ack::default() };
            window.take(ack, train, until, now + train.span * along, round_trip);
            taken = until;
        };
        (1..=parts)
            .for_each(|part| take(self, (u64::from(clean) * u64::from(part) / u64::from(parts)) as u32, false, 0));
        if troubled > 0 || lost > 0 {
            if self.phase == Phase::Open {
                self.cut(if lost > 0 { Signal::Loss } else { Signal::Mark });
                self.phase = Phase::Reduction;
            }
            if lost > 0 && self.phase == Phase::Reduction {
                (self.phase, self.cut_at) = (Phase::Recovery, self.sent);
            }
            self.in_flight -= lost;
            take(self, train.segments, marked > 0, lost);
        }
        if leads && matches!(self.phase, Phase::Reduction | Phase::Recovery) {
            // Proportional rate reduction (RFC 6937).
            let (in_flight, threshold) = (self.in_flight as f64, self.control.threshold);
            let most =
                if self.phase == Phase::Recovery { in_flight + (1.5 * segments).ceil() } else { self.control.window };
            self.control.window = larger(threshold, in_flight + segments * self.cut_to).min(most);
        }
    }

    /// Gives the congestion control one ACK, which reaches `until` segments into `train`.
    fn take(&mut self, mut ack: Ack, train: &Train, until: u32, at: Moment, round_trip: Moment) {
        self.in_flight -= u64::from(ack.segments);
        (self.delivered, self.last_ack) = (self.delivered + u64::from(ack.segments), larger(self.last_ack, at));
        let Some(congestion) = &mut self.congestion else { return };
        let is_limited = train.position < self.limited_until;
        let Control { window, threshold, .. } = self.control;
        let could_be_limited = window < threshold && window < 2.0 * self.most_in_flight.0 as f64;
        (ack.now, ack.phase, ack.in_flight) = (rounded(self.last_ack), self.phase, self.in_flight as u32);
        (ack.round_trip, ack.smoothed_round_trip) = (Some(rounded(round_trip)), rounded(self.round_trip));
        ack.outstanding = train.position + u64::from(until)..self.sent;
        ack.may_grow = matches!(self.phase, Phase::Open | Phase::Timeout) && (is_limited || could_be_limited);
        if congestion.measures_delivery() {
            let (delivered_before, then) = train.delivered_before;
            let seconds = larger(self.last_ack - then, round_trip) * 1e-12;
            let rate =
                Rate::from_bytes_per_sec((self.delivered - delivered_before) as f64 * ack.mss.as_f64() / seconds);
            ack.delivery = Some(Delivery { rate, delivered_before, is_application_limited: !train.is_followed });
        }
        congestion.on_ack(&ack, &mut self.control);
        self.control.window = smaller(self.most, self.control.window);
    }
}
