//! RACK (RFC 8985 §6): a segment is lost once a later one has arrived, and it has had time enough to follow.

use super::rtt::Rtt;
use super::scoreboard::Scoreboard;
use crate::model::Time;

/// RFC 5681 §3.2.
pub const DUPLICATE_THRESHOLD: u64 = 3;
/// For how many recoveries a widened reordering window is kept.
const PERSISTENCE: u8 = 16;

#[derive(Debug, Default)]
pub struct Rack {
    /// When the latest to be sent of the segments that have arrived was sent, and its number.
    newest: (Time, u64),
    /// The round trip of the last segment to arrive.
    pub round_trip: Time,
    pub has_seen_reordering: bool,
    /// The reordering window is a quarter of the least round trip, and this many quarters more.
    widenings: u8,
    recoveries_left: u8,
    /// It is widened at most once a round trip: not again until this segment is acknowledged.
    widened_until: u64,
}

/// What a look for losses found.
#[derive(Default)]
pub struct Verdict {
    pub lost: u64,
    pub includes_retransmission: bool,
    /// How much longer an overtaken segment has.
    pub grace: Option<Time>,
}

impl Rack {
    #[inline(always)]
    pub fn on_arrival(&mut self, seq: u64, sent_at: Time, now: Time) {
        self.round_trip = now - sent_at;
        self.newest = self.newest.max((sent_at, seq));
    }

    /// As `on_arrival`, for a segment that no other has overtaken.
    #[inline(always)]
    pub fn on_arrival_in_order(&mut self, seq: u64, sent_at: Time, now: Time) {
        (self.round_trip, self.newest) = (now - sent_at, (sent_at, seq));
    }

    /// A retransmission was needless (§6.2, step 4).
    pub fn on_duplicate(&mut self, scoreboard: &Scoreboard) {
        if self.has_seen_reordering && scoreboard.first() >= self.widened_until {
            self.widenings = self.widenings.saturating_add(1);
            (self.recoveries_left, self.widened_until) = (PERSISTENCE, scoreboard.next());
        }
    }

    /// A recovery has ended, and was needed.
    pub fn on_recovered(&mut self) {
        self.recoveries_left = self.recoveries_left.saturating_sub(1);
        self.widenings = if self.recoveries_left == 0 { 0 } else { self.widenings };
    }

    pub fn find_losses(&self, scoreboard: &mut Scoreboard, rtt: &Rtt, is_recovering: bool, now: Time) -> Verdict {
        let is_sure = !self.has_seen_reordering && (is_recovering || scoreboard.arrived >= DUPLICATE_THRESHOLD);
        let window = (rtt.least * (f64::from(self.widenings) / 4.0 + 0.25)).min(rtt.smoothed());
        let patience = self.round_trip + if is_sure { Time::ZERO } else { window };
        let (mut verdict, repairing) = (Verdict::default(), scoreboard.repairing);
        while let Some((sent_at, seq)) = scoreboard.oldest_in_flight().filter(|&oldest| oldest < self.newest) {
            if sent_at + patience > now {
                verdict.grace = Some(sent_at + patience - now);
                break;
            }
            verdict.lost += u64::from(scoreboard.mark_lost(seq));
        }
        Verdict { includes_retransmission: scoreboard.repairing < repairing, ..verdict }
    }
}
