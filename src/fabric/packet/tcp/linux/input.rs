//! What a Linux sender learns from an ACK.

use super::Sender;
use super::rack::Rack;
use super::scoreboard::Sent;
use crate::fabric::packet::event::flag;
use crate::fabric::packet::tcp::{Ack, Config};
use crate::model::{Bytes, Time};
use crate::transport::{self, Phase};

/// What one ACK is the first to tell.
pub struct News {
    /// How far it moves the first missing segment on.
    pub acked: u64,
    pub delivered: u64,
    /// The lowest of the delivered segments that were sent only once, and when the first and last of those were sent.
    pub first_original: u64,
    sent: [Time; 2],
    /// When a retransmission that it acknowledges was sent.
    resent_at: Option<Time>,
    /// Whether it answers a segment that came twice, and that segment.
    pub duplicate: Option<u64>,
    /// Whether the timer starts again.
    pub restarts_timer: bool,
}

impl News {
    #[inline(always)]
    fn on_original(&mut self, seq: u64, sent: Sent) {
        self.first_original = self.first_original.min(seq);
        self.sent = [self.sent[0].min(sent.at()), self.sent[1].max(sent.at())];
    }

    /// Whether the ACK answers something that was sent before `time`, as its timestamp would show.
    pub fn answers_before(&self, ack: &Ack, time: Time) -> bool {
        !ack.has(flag::RESENT) && self.sent[1] < time
    }
}

impl Sender {
    #[inline(always)]
    pub(super) fn read_ack(&mut self, ack: &Ack, now: Time, config: &Config) {
        let is_calm = self.phase == Phase::Open && self.probe.is_none() && self.scoreboard.is_spotless();
        if is_calm && ack.next > self.scoreboard.first() && ack.sack.is_empty() && ack.flags == 0 {
            self.learn::<true>(ack, now, config);
        } else if ack.next >= self.scoreboard.first() || !ack.sack.is_empty() {
            self.read_unusual_ack(ack, now, config);
        }
    }

    #[inline(never)]
    fn read_unusual_ack(&mut self, ack: &Ack, now: Time, config: &Config) {
        self.learn::<false>(ack, now, config);
    }

    /// Nearly every ACK is `PLAIN` progress, and is compiled apart.
    #[inline(always)]
    fn learn<const PLAIN: bool>(&mut self, ack: &Ack, now: Time, config: &Config) {
        let acked = ack.next.saturating_sub(self.scoreboard.first());
        let mut news = News {
            acked,
            delivered: 0,
            first_original: u64::MAX,
            sent: [Time::NEVER, Time::ZERO],
            resent_at: None,
            duplicate: None,
            restarts_timer: acked > 0,
        };
        if PLAIN {
            (news.first_original, news.delivered) = (self.scoreboard.first(), acked);
            news.sent = self.scoreboard.acknowledge_spotless(acked);
            self.rack.on_arrival_in_order(ack.next - 1, news.sent[1], now);
        } else {
            self.read_arrivals(ack, now, &mut news, config);
        }
        let round_trip = self.measure_round_trip(ack, &news, now, config);
        if !PLAIN {
            self.judge_probe(ack, &news, config);
            self.react(ack, &mut news, now, config);
        }
        if news.restarts_timer && !self.schedule_probe(now, true, config) {
            self.rearm(now);
        }
        self.control::<PLAIN>(ack, &news, round_trip, now, config);
    }

    fn read_arrivals(&mut self, ack: &Ack, now: Time, news: &mut News, config: &Config) {
        let (rack, least, sacked_until) = (&mut self.rack, self.rtt.least, self.scoreboard.sacked_until());
        self.scoreboard.acknowledge(ack.next, |seq, sent| {
            news.resent_at = news.resent_at.or(sent.was_resent().then(|| sent.at()));
            on_arrival(seq, sent, ack.has(flag::RESENT) && now - sent.at() >= least, now, rack, news);
        });
        self.timeouts = if news.acked > 0 { 0 } else { self.timeouts };
        if !config.sack {
            return self.count_duplicates(news);
        }
        let mut blocks = ack.sack.blocks(ack.next).peekable();
        news.duplicate = blocks.peek().filter(|_| ack.has(flag::DUPLICATE)).map(|block| block.start);
        let sampler = &mut self.controller.sampler;
        for block in blocks {
            self.scoreboard.sack(block, |seq, sent| {
                sampler.iter_mut().for_each(|sampler| _ = sampler.on_arrived(seq));
                on_arrival(seq, sent, now - sent.at() >= least, now, rack, news);
            });
        }
        self.rack.has_seen_reordering |= news.first_original < sacked_until;
        // The first segment was sent after this one, so its time starts only now.
        news.restarts_timer |= self.scoreboard.head().is_some_and(|head| news.sent[0] < head.at());
    }

    /// Without SACK, each duplicate ACK stands for one segment beyond the gap.
    fn count_duplicates(&mut self, news: &mut News) {
        let board = &mut self.scoreboard;
        let before = board.arrived;
        let most = board.outstanding().saturating_sub(board.lost.max(1));
        board.arrived = match news.acked {
            0 => before + 1,
            acked if self.phase == Phase::Recovery => before.saturating_sub(acked - 1),
            _ => 0,
        }
        .min(most);
        news.delivered = match news.acked {
            0 => board.arrived.saturating_sub(before),
            acked => acked.saturating_sub(before).max(1),
        };
    }

    /// The timeout reckons with the oldest segment, which waited longest for this ACK; the algorithm gets the newest.
    #[inline(always)]
    fn measure_round_trip(&mut self, ack: &Ack, news: &News, now: Time, config: &Config) -> Option<Time> {
        let [oldest, newest] = match news.resent_at {
            None if news.first_original < u64::MAX => news.sent,
            Some(sent_at) if ack.has(flag::RESENT) && now - sent_at >= self.rtt.least => [sent_at; 2],
            Some(_) => {
                self.rtt.end_back_off();
                return None;
            }
            None => return None,
        };
        self.rtt.least = self.rtt.least.min(now - newest);
        self.rtt.sample(now - oldest, self.scoreboard.first()..self.scoreboard.next(), config.min_rto);
        Some(now - newest)
    }

    #[inline(always)]
    fn control<const PLAIN: bool>(
        &mut self,
        ack: &Ack,
        news: &News,
        round_trip: Option<Time>,
        now: Time,
        config: &Config,
    ) {
        let is_reducing = !PLAIN && matches!(self.phase, Phase::Reduction | Phase::Recovery);
        let lost = std::mem::take(&mut self.untold_losses);
        // Where packets overtake each other, a SACK is progress too.
        let has_progress = news.acked > 0 || (news.delivered > 0 && self.rack.has_seen_reordering);
        let mut seen = transport::Ack {
            now,
            segments: news.delivered as u32,
            mss: Bytes::new(config.mss.into()),
            lost: lost as u32,
            marked: ack.has(flag::MARKED),
            round_trip,
            smoothed_round_trip: self.rtt.smoothed(),
            delivery: None,
            in_flight: self.scoreboard.in_flight() as u32,
            outstanding: self.scoreboard.first()..self.scoreboard.next(),
            phase: self.phase,
            may_grow: has_progress && !is_reducing && self.needs_window(),
            stack: config.stack,
        };
        self.controller.on_ack(&mut seen, config);
        if is_reducing && news.delivered > 0 {
            self.reduce_in_proportion(news.delivered, news.acked > 0 && lost == 0, config);
        }
    }
}

/// The time of a segment that was sent twice is of use only if the ACK `answers_latest` of its copies.
#[inline(always)]
fn on_arrival(seq: u64, sent: Sent, answers_latest: bool, now: Time, rack: &mut Rack, news: &mut News) {
    news.delivered += 1;
    if !sent.was_resent() {
        news.on_original(seq, sent);
    }
    if !sent.was_resent() || answers_latest {
        rack.on_arrival(seq, sent.at(), now);
    }
}
