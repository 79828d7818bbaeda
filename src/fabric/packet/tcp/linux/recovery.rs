//! How a Linux sender lowers its window after a mark or a loss, and raises it again after a false alarm.

use super::Sender;
use super::input::News;
use super::rack::{DUPLICATE_THRESHOLD, Verdict};
use super::timeouts::TIMER_SLACK;
use super::timer::{Purpose, Timer};
use crate::fabric::packet::event::flag;
use crate::fabric::packet::tcp::{Ack, Config};
use crate::model::Time;
use crate::transport::{Control, Phase, Signal};

/// One window of congestion.
#[derive(Debug, Default)]
pub struct Episode {
    /// It lasts until all below this is acknowledged.
    pub until: u64,
    /// The window when it began, and the segments delivered and sent since (RFC 6937).
    window: u64,
    delivered: u64,
    pub sent: u64,
    /// The first ACK after a timeout may show that the originals were only late (RFC 5682).
    pub may_be_spurious: bool,
    /// To tell, new segments go first when the retransmission has been acknowledged.
    pub tries_new: bool,
    undo: Option<Box<Undo>>,
}

/// What it takes to find that nothing was lost, and to go back.
#[derive(Debug)]
struct Undo {
    /// `None` if a mark has shown congestion anyway.
    before: Option<Control>,
    from: u64,
    first_resent_at: Option<Time>,
    /// Retransmissions that are not known to have been needless.
    resent: u64,
}

impl Episode {
    pub fn on_resent(&mut self, count: u64, now: Time) {
        self.sent += count;
        if let Some(undo) = &mut self.undo {
            undo.first_resent_at.get_or_insert(now);
            undo.resent += count;
        }
    }

    /// Every retransmission came back as a duplicate (RFC 3708).
    fn was_needless(&self) -> bool {
        self.undo.as_ref().is_some_and(|undo| undo.first_resent_at.is_some() && undo.resent == 0)
    }

    /// This ACK answers an original, which was therefore only late (RFC 3522).
    fn was_premature(&self, ack: &Ack, news: &News) -> bool {
        let is_late = |undo: &Undo| undo.first_resent_at.is_none_or(|time| news.answers_before(ack, time));
        news.acked > 0 && self.undo.as_deref().is_some_and(is_late)
    }
}

impl Sender {
    #[inline(always)]
    pub(super) fn is_recovering(&self) -> bool {
        matches!(self.phase, Phase::Recovery | Phase::Timeout)
    }

    /// Takes an ACK that is not plain progress.
    pub(super) fn react(&mut self, ack: &Ack, news: &mut News, now: Time, config: &Config) {
        if let Some(seq) = news.duplicate {
            self.rack.on_duplicate(&self.scoreboard);
            let undo = self.episode.undo.as_mut().filter(|undo| seq >= undo.from);
            undo.into_iter().for_each(|undo| undo.resent = undo.resent.saturating_sub(1));
        }
        if let Some(undo) = self.episode.undo.as_mut().filter(|_| ack.has(flag::MARKED)) {
            undo.before = None;
        }
        self.review_episode(ack, news, config);
        news.restarts_timer |= self.timer.purpose == Purpose::Stopped;
        let verdict = self.find_losses(news.acked > 0, now, config);
        if let Some(grace) = verdict.grace {
            (self.timer, news.restarts_timer) = (Timer::new(Purpose::Reordering, now, grace + TIMER_SLACK), false);
        }
        let has_new_loss = match self.phase {
            Phase::Recovery => false,
            Phase::Timeout => verdict.includes_retransmission,
            _ => self.scoreboard.lost > 0,
        };
        if has_new_loss {
            self.begin_recovery(ack.has(flag::MARKED), config);
        } else if ack.has(flag::MARKED) && self.phase == Phase::Open {
            self.episode.undo = None;
            self.begin_reduction(Signal::Mark, config);
            self.phase = Phase::Reduction;
        }
    }

    /// Ends the episode if it is over, or was a false alarm.
    fn review_episode(&mut self, ack: &Ack, news: &News, config: &Config) {
        let (first, until) = (self.scoreboard.first(), self.episode.until);
        // Without SACK, the last retransmissions' duplicates would look like a new loss (RFC 6582 §4.2).
        let is_over = first > until || (first == until && config.sack && self.is_recovering());
        let is_premature = self.episode.was_premature(ack, news);
        let is_false_alarm = match self.phase {
            Phase::Recovery => is_premature && (is_over || self.scoreboard.repairing == 0),
            Phase::Timeout => is_premature || (self.episode.may_be_spurious && news.first_original < until),
            _ => false,
        };
        self.rack.has_seen_reordering |= is_premature && self.phase == Phase::Recovery && !is_over;
        // Once a new segment is out, the next ACK decides.
        let is_undecided = self.episode.may_be_spurious && self.scoreboard.next() == until && !is_over;
        self.episode.may_be_spurious = is_undecided;
        self.episode.tries_new = is_undecided && news.acked > 0 && self.phase == Phase::Timeout;
        if is_false_alarm || (self.episode.was_needless() && self.phase != Phase::Reduction) {
            if is_false_alarm {
                self.scoreboard.unmark_losses();
            }
            if let Some(before) = self.episode.undo.take().and_then(|undo| undo.before) {
                self.controller.undo(before, config);
            }
            self.phase = Phase::Open;
        } else if is_over && self.phase != Phase::Open {
            if self.phase != Phase::Timeout && !config.manages_recovery {
                self.controller.control.window =
                    self.controller.control.threshold.min(self.episode.window.max(2) as f64);
            }
            if self.is_recovering() {
                self.rack.on_recovered();
            }
            self.scoreboard.forget_duplicate_acks();
            self.phase = Phase::Open;
        }
    }

    pub(super) fn find_losses(&mut self, has_advanced: bool, now: Time, config: &Config) -> Verdict {
        let is_recovering = self.is_recovering();
        let verdict = if config.sack {
            self.rack.find_losses(&mut self.scoreboard, &self.rtt, is_recovering, now)
        } else {
            // NewReno (RFC 6582 §3.2).
            let (first, has_duplicates) = (self.scoreboard.first(), self.scoreboard.arrived >= DUPLICATE_THRESHOLD);
            let is_partial = self.phase == Phase::Recovery && has_advanced && first < self.episode.until;
            let is_lost = (is_partial || (has_duplicates && !is_recovering)) && self.scoreboard.lost == 0;
            Verdict { lost: u64::from(is_lost && self.scoreboard.mark_lost(first)), ..Verdict::default() }
        };
        self.untold_losses += verdict.lost;
        verdict
    }

    pub(super) fn begin_recovery(&mut self, is_marked: bool, config: &Config) {
        let is_reducing = self.phase == Phase::Reduction;
        self.prepare_undo(!is_reducing && !is_marked);
        if !is_reducing {
            self.begin_reduction(Signal::Loss, config);
        }
        self.phase = Phase::Recovery;
    }

    pub(super) fn prepare_undo(&mut self, restores_window: bool) {
        let control = self.controller.control;
        let before =
            restores_window.then_some(Control { threshold: control.threshold.max(control.window * 0.75), ..control });
        self.episode.undo =
            Some(Box::new(Undo { before, from: self.scoreboard.first(), first_resent_at: None, resent: 0 }));
    }

    pub(super) fn begin_reduction(&mut self, signal: Signal, config: &Config) {
        let (until, window) = (self.scoreboard.next(), self.controller.window());
        self.episode = Episode { until, window, undo: self.episode.undo.take(), ..Episode::default() };
        self.probe = None;
        self.controller.on_congestion(signal, config);
    }

    /// Proportional rate reduction (RFC 6937): the window comes down to the threshold over a round trip, and if losses
    /// have taken more than that, it goes back up no faster than in slow start.
    pub(super) fn reduce_in_proportion(&mut self, delivered: u64, is_clean_progress: bool, config: &Config) {
        if config.manages_recovery {
            return;
        }
        let (episode, in_flight) = (&mut self.episode, self.scoreboard.in_flight());
        let target = (self.controller.control.threshold as u64).min(episode.window.max(2));
        episode.delivered += delivered;
        let allowed = if in_flight > target {
            (episode.delivered * target).div_ceil(episode.window).saturating_sub(episode.sent)
        } else {
            let owed = episode.delivered.saturating_sub(episode.sent).max(delivered);
            (owed + u64::from(is_clean_progress)).min(target - in_flight)
        };
        self.controller.control.window = (in_flight + allowed.max(u64::from(episode.sent == 0))).max(1) as f64;
    }
}
