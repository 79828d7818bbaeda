//! BBR's estimates of the path's bandwidth, in segments a second, and of how far ACKs bunch.

use crate::Time;
use crate::transport::Ack;

/// The estimate is the highest sample of this round and of the ten before it.
const ROUNDS_KEPT: usize = 11;
/// Startup is over when the estimate has failed to grow by this factor for so many rounds.
const FULL_GROWTH: f64 = 1.25;
const FULL_ROUNDS: u32 = 3;

#[derive(Debug, Default)]
pub struct Bandwidth {
    delivered: u64,
    lost: u64,
    /// The round ends when a segment arrives that was sent after this many were delivered.
    round_end: u64,
    round: u64,
    /// The highest sample of each of the last rounds in which one counted, and the last of those rounds.
    by_round: [f64; ROUNDS_KEPT],
    sampled_round: u64,
    highest: f64,
    /// Segments sent before this many were delivered were held back on purpose.
    discounted_until: u64,
    plateau: f64,
    rounds_on_plateau: u32,
    has_filled_path: bool,
    policer: Policer,
}

impl Bandwidth {
    pub fn delivered(&self) -> u64 {
        self.delivered
    }

    pub fn highest(&self) -> f64 {
        self.highest
    }

    pub fn estimate(&self) -> f64 {
        self.policer.rate.unwrap_or(self.highest)
    }

    pub fn is_policed(&self) -> bool {
        self.policer.rate.is_some()
    }

    pub fn has_filled_path(&self) -> bool {
        self.has_filled_path
    }

    pub fn begin_round(&mut self) {
        self.round_end = self.delivered;
    }

    /// What is sent until the present flight has arrived may not lower the estimate.
    pub fn discount_flight(&mut self, in_flight: u32) {
        self.discounted_until = self.delivered + u64::from(in_flight) + 1;
    }

    /// Returns whether this ACK begins a round.
    pub fn update(&mut self, ack: &Ack) -> bool {
        self.delivered += u64::from(ack.segments);
        self.lost += u64::from(ack.lost);
        let Some(sample) = ack.delivery else { return false };
        let round_began = sample.delivered_before >= self.round_end;
        if round_began {
            (self.round_end, self.round) = (self.delivered, self.round + 1);
        }
        let is_limited = sample.is_application_limited || sample.delivered_before < self.discounted_until;
        self.policer.update(self.totals(ack.now), round_began, ack.lost > 0, is_limited);
        let rate = sample.rate.bytes_per_sec() / ack.mss.as_f64();
        if !is_limited || rate >= self.highest {
            self.record(rate);
        }
        if round_began && !is_limited && !self.has_filled_path {
            self.rounds_on_plateau += 1;
            if self.highest >= self.plateau * FULL_GROWTH {
                (self.plateau, self.rounds_on_plateau) = (self.highest, 0);
            }
            self.has_filled_path = self.rounds_on_plateau >= FULL_ROUNDS;
        }
        round_began
    }

    fn record(&mut self, rate: f64) {
        if self.sampled_round < self.round {
            for round in (self.sampled_round + 1..=self.round).take(ROUNDS_KEPT) {
                self.by_round[round as usize % ROUNDS_KEPT] = 0.0;
            }
            (self.sampled_round, self.highest) = (self.round, self.by_round.into_iter().fold(0.0, f64::max));
        }
        let of_round = &mut self.by_round[self.round as usize % ROUNDS_KEPT];
        (*of_round, self.highest) = (of_round.max(rate), self.highest.max(rate));
    }

    fn totals(&self, at: Time) -> Totals {
        Totals { at, delivered: self.delivered, lost: self.lost }
    }

    pub fn on_timeout(&mut self, now: Time) {
        self.plateau = 0.0;
        self.policer.update(self.totals(now), true, true, false);
    }

    pub fn forget_losses(&mut self) {
        (self.plateau, self.rounds_on_plateau, self.policer) = (0.0, 0, Policer::default());
    }
}

#[derive(Clone, Copy, Debug)]
struct Totals {
    at: Time,
    delivered: u64,
    lost: u64,
}

/// Takes two spells of heavy loss at one rate for a token bucket on the path, and keeps to that rate for a while.
#[derive(Debug, Default)]
struct Policer {
    rate: Option<f64>,
    spell_began: Option<Totals>,
    rounds: u32,
    last_spell_rate: Option<f64>,
}

impl Policer {
    const SPELL_ROUNDS: [u32; 2] = [4, 16];
    const HEAVY_LOSS: f64 = 0.2;
    const SAME_RATE: f64 = 0.125;
    const ROUNDS_OBEYED: u32 = 48;

    fn update(&mut self, totals: Totals, round_began: bool, has_losses: bool, is_limited: bool) {
        if self.rate.is_none() && self.spell_began.is_none() && !has_losses {
            return;
        }
        self.rounds += u32::from(round_began);
        let is_over = match self.rate {
            Some(_) => self.rounds >= Self::ROUNDS_OBEYED,
            None => is_limited || self.rounds > Self::SPELL_ROUNDS[1],
        };
        if is_over {
            *self = Self::default();
        } else if self.rate.is_none() {
            let began = *self.spell_began.get_or_insert(totals);
            let (delivered, lost) = ((totals.delivered - began.delivered) as f64, (totals.lost - began.lost) as f64);
            let is_heavy = has_losses && delivered > 0.0 && lost >= Self::HEAVY_LOSS * delivered;
            if is_heavy && self.rounds >= Self::SPELL_ROUNDS[0] && totals.at - began.at >= Time::from_millis(1) {
                let rate = delivered / (totals.at - began.at).secs();
                let same = self.last_spell_rate.filter(|last| (rate - last).abs() <= Self::SAME_RATE * last);
                let policed = same.map(|last| last.midpoint(rate));
                *self = Self { rate: policed, spell_began: Some(totals), rounds: 0, last_spell_rate: Some(rate) };
            }
        }
    }
}

/// The most segments by which ACKs have lately run ahead of the bandwidth. The window needs that much more to keep
/// sending through the silence before each bunch.
#[derive(Debug, Default)]
pub struct Aggregation {
    since: Time,
    acked: f64,
    /// In this span of rounds, and in the one before.
    most: [f64; 2],
    rounds: u32,
}

impl Aggregation {
    const SPAN_ROUNDS: u32 = 5;
    const LONGEST_SILENCE_S: f64 = 0.1;

    pub fn restart(&mut self, now: Time) {
        (self.since, self.acked) = (now, 0.0);
    }

    pub fn update(&mut self, ack: &Ack, round_began: bool, bandwidth: f64, window: f64) {
        if ack.segments == 0 || ack.delivery.is_none() {
            return;
        }
        self.rounds += u32::from(round_began);
        if self.rounds >= Self::SPAN_ROUNDS {
            (self.most, self.rounds) = ([0.0, self.most[0]], 0);
        }
        let mut expected = (bandwidth * (ack.now - self.since).secs()).floor();
        if self.acked <= expected {
            self.restart(ack.now);
            expected = 0.0;
        }
        self.acked += f64::from(ack.segments);
        self.most[0] = self.most[0].max((self.acked - expected).min(window));
    }

    pub fn allowance(&self, bandwidth: f64) -> f64 {
        self.most[0].max(self.most[1]).min((bandwidth * Self::LONGEST_SILENCE_S).floor())
    }
}
