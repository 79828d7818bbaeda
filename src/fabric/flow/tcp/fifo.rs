//! A FIFO queue as a fluid: trains flow in at their own rates, and the link drains it.

use super::meter::Meter;
use super::train::{Forecast, Owner, Train};
use crate::fabric::flow::moment::Moment;
use crate::model::numbers::{larger, smaller};

/// The rest of a train whose first segment has come.
#[derive(Clone, Copy)]
pub struct Inflow {
    pub owner: Owner,
    until: Moment,
    rate: f64,
    /// The backlog that its last segment will find, as far as is known; below zero if the link has time to spare.
    last_backlog: f64,
}

/// What a train that is coming in suffers from one that comes after it.
pub struct Interference {
    pub owner: Owner,
    /// What more the link sends before its last segment.
    pub bytes_ahead: f64,
    /// Its bytes that have yet to come, and the backlog that the last will find.
    pub to_come: f64,
    pub last_backlog: f64,
}

#[derive(Default)]
pub struct Fifo {
    pub backlog: f64,
    /// The one that ends first is last.
    inflows: Vec<Inflow>,
    /// The sum of their rates, and what they have yet to bring.
    inflow: f64,
    pub to_come: f64,
}

impl Fifo {
    #[inline(always)]
    pub fn catch_up(&mut self, now: Moment, rate: f64, meter: &mut Meter) {
        loop {
            let ended = self.inflows.pop_if(|inflow| inflow.until <= now);
            let until = ended.map_or(now, |inflow| inflow.until);
            self.to_come -= self.inflow * (until - meter.since);
            self.backlog = meter.follow(self.backlog, self.inflow - rate, until);
            let Some(ended) = ended else { break };
            self.inflow -= ended.rate;
        }
        // So that rounding cannot build up.
        let any = f64::from(u8::from(!self.inflows.is_empty()));
        (self.inflow, self.to_come) = (self.inflow * any, self.to_come * any);
    }

    #[inline(always)]
    pub fn forecast(&self, now: Moment, rate: f64, train: &Train) -> Forecast {
        let others: f64 = self.inflows.iter().map(|it| it.rate * smaller(it.until - now, train.span)).sum();
        let before_first = self.backlog + train.first();
        let before_last = larger(self.backlog + train.bytes() + others - rate * train.span, train.last);
        Forecast { before_first, before_last, queue: [before_first, before_last] }
    }

    #[inline(always)]
    pub fn admit(
        &mut self,
        now: Moment,
        rate: f64,
        slot: usize,
        train: &Train,
        mut interfere: impl FnMut(Interference),
    ) {
        let (first, rest, until) = (train.first(), train.bytes() - train.first(), now + train.span);
        // A shorter span is lost in the rounding of the clock.
        let is_sudden = train.span < 1.0 + now * 1e-12;
        let own_rate = rest / larger(until - now, 1.0);
        let mut last_backlog = self.backlog + train.bytes() - rate * train.span;
        for other in &mut self.inflows {
            let (left, before) = (other.until - now, other.last_backlog);
            last_backlog += other.rate * smaller(left, train.span);
            other.last_backlog += first + smaller(own_rate * left, rest);
            let bytes_ahead = other.last_backlog - larger(before, train.full);
            if bytes_ahead > 0.0 {
                interfere(Interference {
                    owner: other.owner,
                    bytes_ahead,
                    to_come: other.rate * left,
                    last_backlog: other.last_backlog,
                });
            }
        }
        if is_sudden {
            return self.backlog += train.bytes();
        }
        let owner = Owner { slot: slot as u32, flow: train.flow, serial: train.serial, position: train.position };
        let inflow = Inflow { owner, until, rate: own_rate, last_backlog };
        (self.backlog, self.inflow, self.to_come) =
            (self.backlog + train.first(), self.inflow + inflow.rate, self.to_come + rest);
        let mut place = self.inflows.len();
        self.inflows.push(inflow);
        while place > 0 && self.inflows[place - 1].until < until {
            self.inflows.swap(place - 1, place);
            place -= 1;
        }
    }

    /// The most that is certain to wait if `train` is admitted: when its last segment has come, or every other has.
    pub fn peak(&self, now: Moment, rate: f64, train: &Train) -> f64 {
        let by = |span: Moment| {
            let others: f64 = self.inflows.iter().map(|inflow| inflow.rate * smaller(inflow.until - now, span)).sum();
            self.backlog + train.bytes() + others - rate * span
        };
        larger(by(train.span), by(self.inflows.first().map_or(0.0, |last| last.until - now).max(train.span)))
    }

    /// The place of the inflow that brings this byte of all that are to come.
    pub fn inflow_with(&self, now: Moment, mut byte: f64) -> Option<(usize, Inflow)> {
        self.inflows.iter().copied().enumerate().find(|(_, inflow)| {
            byte -= inflow.rate * (inflow.until - now);
            byte < 0.0
        })
    }

    /// Takes a lost segment out of an inflow.
    pub fn thin(&mut self, now: Moment, place: usize, bytes: f64) {
        let inflow = &mut self.inflows[place];
        let less = smaller(bytes / (inflow.until - now), inflow.rate);
        let spared = less * (inflow.until - now);
        (inflow.rate, self.inflow, self.to_come) = (inflow.rate - less, self.inflow - less, self.to_come - spared);
        self.backlog = larger(self.backlog - (bytes - spared), 0.0);
        self.inflows.iter_mut().for_each(|inflow| inflow.last_backlog -= bytes);
    }

    /// Returns the backlog `elapsed` after the last catching up, which is exact unless several inflows end meanwhile.
    /// ACKs that find none are gone before anything could wait for them.
    #[inline(always)]
    pub fn admit_acks(&mut self, elapsed: Moment, rate: f64, bytes: f64) -> f64 {
        let backlog = larger(self.backlog + smaller(self.inflow * elapsed, self.to_come) - rate * elapsed, 0.0);
        self.backlog += smaller(bytes, backlog);
        backlog
    }

    /// What has been admitted and not yet sent.
    pub fn unsent(&self) -> f64 {
        self.backlog + self.to_come
    }
}
