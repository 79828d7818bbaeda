//! Decides by the clock whether sharing rounds among threads pays, which it does not when other programs have the cores.
//! No result depends on it.

use std::time::Duration;

/// Long enough for a thread that shares its core to be put off it a few times.
const SHARED_SPELL: Duration = Duration::from_millis(12);
const LONE_SPELL: Duration = Duration::from_millis(3);
/// Between two tries of the way that lost lies this many times the length of a try, and then twice as long each time.
const FIRST_PATIENCE: u32 = 16;
const MOST_PATIENCE: u32 = 256;
/// The threads must save a tenth, since they take cores from others.
const LEAST_GAIN: f64 = 0.9;

pub struct Governor {
    prefers_sharing: bool,
    is_trying: bool,
    /// Of the present spell.
    spent: Duration,
    events: u64,
    /// The seconds an event of the preferred way has lately taken.
    pace: Option<f64>,
    until_try: Duration,
    patience: u32,
}

impl Default for Governor {
    fn default() -> Self {
        let (spent, events, pace, until_try) = Default::default();
        Self { prefers_sharing: true, is_trying: false, spent, events, pace, until_try, patience: FIRST_PATIENCE }
    }
}

impl Governor {
    pub fn shares(&self) -> bool {
        self.prefers_sharing != self.is_trying
    }

    /// Takes the measure of a round that was run as [`shares`](Self::shares) said.
    pub fn observe(&mut self, events: u64, took: Duration) {
        (self.spent, self.events) = (self.spent + took, self.events + events);
        if self.spent < spell(self.shares()) {
            return;
        }
        let spent = std::mem::take(&mut self.spent);
        let pace = spent.as_secs_f64() / std::mem::take(&mut self.events).max(1) as f64;
        match self.pace.filter(|_| self.is_trying) {
            Some(preferred) => self.judge(preferred, pace, spent),
            None => {
                self.pace = Some(self.pace.map_or(pace, |before| before.midpoint(pace)));
                self.until_try = self.until_try.saturating_sub(spent);
                self.is_trying = self.until_try.is_zero();
            }
        }
    }

    fn judge(&mut self, preferred: f64, tried: f64, spent: Duration) {
        let (shared, lone) = if self.prefers_sharing { (preferred, tried) } else { (tried, preferred) };
        let sharing_wins = shared < lone * LEAST_GAIN;
        if sharing_wins == self.prefers_sharing {
            self.until_try = spent * self.patience;
            self.patience = MOST_PATIENCE.min(2 * self.patience);
        } else {
            (self.prefers_sharing, self.pace, self.patience) = (sharing_wins, Some(tried), FIRST_PATIENCE);
            self.until_try = spell(!sharing_wins) * FIRST_PATIENCE;
        }
        self.is_trying = false;
    }
}

fn spell(is_shared: bool) -> Duration {
    if is_shared { SHARED_SPELL } else { LONE_SPELL }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time of 20,000 rounds over that of the faster way, when a lone one takes 200 us.
    fn slowdown(governor: &mut Governor, shared_micros: u64) -> f64 {
        let times = (0..20_000).map(|_| {
            let micros = if governor.shares() { shared_micros } else { 200 };
            governor.observe(4000, Duration::from_micros(micros));
            micros
        });
        times.sum::<u64>() as f64 / (20_000 * shared_micros.min(200)) as f64
    }

    #[test]
    fn it_settles_on_the_faster_way_and_notices_a_change() {
        for shared_micros in [20, 110, 260, 3000] {
            assert!(slowdown(&mut Governor::default(), shared_micros) < 1.03, "{shared_micros}");
        }
        let mut governor = Governor::default();
        for shared_micros in [3000, 110, 3000] {
            slowdown(&mut governor, shared_micros);
            assert_eq!(governor.prefers_sharing, shared_micros < 200);
        }
    }
}
