//! DCQCN (Zhu et al., SIGCOMM 2015) as HPCC's simulator runs it: ACKs echo the marks, and there is no byte counter.
//!
//! Its three timers are not events. They catch up whenever the rate is about to matter. Rates are shares of the line's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Congestion, Connection, Control, Protocol};
use crate::{Rate, Result, Time, require};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Dcqcn")]
pub struct Settings {
    /// Each interval has this weight in alpha, the moving share of intervals that saw a mark.
    gain: f64,
    /// Alpha is updated this often.
    alpha_interval: Time,
    /// The rate is cut at most this often.
    decrease_interval: Time,
    /// The rate rises this long after a cut, and as often from then on.
    increase_interval: Time,
    /// After a cut, this many rises only move back towards the earlier rate.
    fast_recovery_steps: u32,
    /// The next rise adds this to the target rate. The default is 0.02% of the line rate.
    additive_increase: Option<Rate>,
    /// Each later rise adds this. The default is 0.2% of the line rate.
    hyper_increase: Option<Rate>,
    /// The rate never falls below this. The default is 1% of the line rate.
    min_rate: Option<Rate>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            gain: 1.0 / 256.0,
            alpha_interval: Time::from_micros(1),
            decrease_interval: Time::from_micros(4),
            increase_interval: Time::from_micros(300),
            fast_recovery_steps: 1,
            additive_increase: None,
            hyper_increase: None,
            min_rate: None,
        }
    }
}

pub struct Dcqcn {
    settings: Settings,
    connection: Connection,
    rate: f64,
    target: f64,
    /// How many rises have come since the last cut.
    rises: u32,
    /// The intervals of alpha and of cuts count from here.
    first_mark: Option<Time>,
    alpha: f64,
    /// How many intervals `alpha` covers, and whether the next has seen a mark.
    intervals: u64,
    saw_mark: bool,
    cut_at: Time,
    rise_at: Time,
}

impl Dcqcn {
    pub fn new(settings: &Settings, connection: &Connection) -> Result<Self> {
        require(settings.gain > 0.0 && settings.gain <= 1.0, "gain", "must be above 0 and at most 1")?;
        for (key, is_positive) in [
            ("alpha_interval", settings.alpha_interval > Time::ZERO),
            ("decrease_interval", settings.decrease_interval > Time::ZERO),
            ("increase_interval", settings.increase_interval > Time::ZERO),
            ("hyper_increase", settings.hyper_increase != Some(Rate::ZERO)),
            ("min_rate", settings.min_rate != Some(Rate::ZERO)),
        ] {
            require(is_positive, key, "must be above zero")?;
        }
        Ok(Self {
            settings: *settings,
            connection: connection.clone(),
            rate: 1.0,
            target: 1.0,
            rises: 0,
            first_mark: None,
            alpha: 1.0,
            intervals: 0,
            saw_mark: false,
            cut_at: Time::NEVER,
            rise_at: Time::NEVER,
        })
    }

    fn share(&self, rate: Option<Rate>, default: f64) -> f64 {
        rate.map_or(default, |rate| self.connection.share_of_line(rate))
    }

    fn update_alpha(&mut self, now: Time) {
        let (gain, age) = (self.settings.gain, now - self.first_mark.unwrap_or(now));
        let passed = (age.picos() / self.settings.alpha_interval.picos()).saturating_sub(self.intervals);
        if passed > 0 {
            self.alpha += gain * (f64::from(u8::from(self.saw_mark)) - self.alpha);
            self.alpha *= (1.0 - gain).powi((passed - 1).try_into().unwrap_or(i32::MAX));
            (self.intervals, self.saw_mark) = (self.intervals + passed, false);
        }
    }

    fn cut(&mut self) {
        self.update_alpha(self.cut_at);
        if self.rises > 0 {
            self.target = self.rate;
        }
        self.rate = (self.rate * (1.0 - self.alpha / 2.0)).max(self.share(self.settings.min_rate, 0.01)).min(1.0);
        (self.rises, self.rise_at, self.cut_at) = (0, self.cut_at + self.settings.increase_interval, Time::NEVER);
    }

    fn rise(&mut self) {
        let step = match self.rises.checked_sub(self.settings.fast_recovery_steps) {
            None => 0.0,
            Some(0) => self.share(self.settings.additive_increase, 2e-4),
            Some(_) => self.share(self.settings.hyper_increase, 2e-3),
        };
        self.target = (self.target + step).min(1.0);
        self.rate = self.rate.midpoint(self.target);
        self.rises = self.rises.saturating_add(1);
        self.rise_at = if self.rate < 1.0 { self.rise_at + self.settings.increase_interval } else { Time::NEVER };
    }
}

impl Congestion for Dcqcn {
    fn on_send(&mut self, now: Time, control: &mut Control) {
        while self.cut_at.min(self.rise_at) <= now {
            if self.cut_at <= self.rise_at { self.cut() } else { self.rise() }
        }
        control.pacing_rate = Some(self.connection.line_rate * self.rate);
    }

    fn on_ack(&mut self, ack: &Ack, control: &mut Control) {
        self.on_send(ack.now, control);
        if ack.marked {
            self.update_alpha(ack.now);
            self.saw_mark = self.first_mark.is_some();
            let (first, interval) = (*self.first_mark.get_or_insert(ack.now), self.settings.decrease_interval.picos());
            self.cut_at = ack.now + Time::from_picos(interval - (ack.now - first).picos() % interval);
        }
    }

    fn counts_marks(&self) -> bool {
        true
    }

    fn protocol(&self) -> Protocol {
        Protocol::Roce
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_halves_the_rate_and_each_rise_halves_what_is_missing() {
        let (connection, mut control) = (Connection::default(), Control::default());
        let mut dcqcn = Dcqcn::new(&Settings::default(), &connection).unwrap();
        dcqcn.on_ack(&Ack { marked: true, ..Ack::default() }, &mut control);
        let cut = (255.0_f64 / 256.0).powi(4) / 2.0;
        for (micros, missing) in [(3, 0.0), (4, cut), (303, cut), (304, cut / 2.0), (604, cut / 4.0), (1 << 40, 0.0)] {
            dcqcn.on_send(Time::from_micros(micros), &mut control);
            let share = control.pacing_rate.unwrap().bits_per_sec() / connection.line_rate.bits_per_sec();
            assert!((1.0 - share - missing).abs() < 1e-12, "{share} after {micros} us");
        }
    }
}
