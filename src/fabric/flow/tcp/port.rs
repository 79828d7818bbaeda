//! A link and the queue in front of it. Rates are bytes on the wire a picosecond.

use super::classes::Classes;
use super::constants::{LARGEST_OFFLOAD, OFFLOAD_TIME};
use super::fifo::{Fifo, Interference};
use super::meter::Meter;
use super::train::{Forecast, Train};
use crate::fabric::flow::moment::{Moment, moment};
use crate::model::numbers::{larger, smaller};
use crate::model::{LinkId, Transport};
use crate::topology::{Link, Queue};

/// The size of the packets that a host with a link of this rate leaves to its card to cut up.
pub fn offload(rate: f64) -> f64 {
    smaller(rate * OFFLOAD_TIME, LARGEST_OFFLOAD)
}

pub struct Port {
    pub rate: f64,
    /// One over `rate`.
    pub pace: f64,
    pub delay: Moment,
    /// Infinite where there is none.
    pub buffer: f64,
    /// The backlog above which it marks. That has the arriving segment in it, and the one on the wire.
    pub threshold: f64,
    pub loss: f64,
    pub fifo: Fifo,
    /// In place of `fifo`.
    pub classes: Option<Box<Classes>>,
    pub meter: Meter,
    pub admitted: f64,
    pub drops: u64,
    pub marks: f64,
}

impl Port {
    pub fn new(link: &Link, full_packet: f64, uses_classes: bool) -> Self {
        let is_fair = link.port.queue == Queue::Fair;
        let [buffer, threshold] =
            [link.port.buffer, link.port.ecn_threshold].map(|size| size.map_or(f64::INFINITY, |size| size.as_f64()));
        let rate = link.rate.bytes_per_sec() * 1e-12;
        // A host's port keeps an offloaded packet whole.
        let largest = if link.port.buffer.is_none() { larger(offload(rate), full_packet) } else { full_packet };
        Self {
            rate,
            pace: 1e12 / link.rate.bytes_per_sec(),
            delay: moment(link.delay),
            buffer,
            threshold: threshold + 2.0 * full_packet,
            loss: link.loss,
            fifo: Fifo::default(),
            classes: (is_fair || uses_classes).then(|| Box::new(Classes::new(is_fair, full_packet, largest))),
            meter: Meter { on_the_wire: full_packet, ..Meter::default() },
            admitted: 0.0,
            drops: 0,
            marks: 0.0,
        }
    }

    #[inline]
    pub fn catch_up(&mut self, now: Moment) {
        match &mut self.classes {
            None => self.fifo.catch_up(now, self.rate, &mut self.meter),
            Some(classes) => classes.catch_up(now, self.rate, &mut self.meter),
        }
    }

    pub fn set_rate(&mut self, now: Moment, rate: f64) {
        self.catch_up(now);
        (self.rate, self.pace) = (rate, 1.0 / rate);
        if rate == 0.0 {
            self.fifo = Fifo::default();
            self.classes.iter_mut().for_each(|classes| classes.serve(f64::MAX));
        }
    }

    #[inline]
    pub fn forecast(&self, now: Moment, train: &Train) -> Forecast {
        match &self.classes {
            None => self.fifo.forecast(now, self.rate, train),
            Some(classes) => classes.forecast(self.rate, train),
        }
    }

    /// What would not fit in the buffer with `train`.
    pub fn overflow(&self, now: Moment, train: &Train) -> f64 {
        let peak = match &self.classes {
            None => self.fifo.peak(now, self.rate, train),
            Some(classes) if classes.spares(train) => 0.0,
            Some(classes) => classes.forecast(self.rate, train).queue[1],
        };
        peak - self.buffer - self.meter.on_the_wire
    }

    #[inline]
    pub fn admit(&mut self, now: Moment, slot: usize, train: &Train, interfere: impl FnMut(Interference)) {
        self.admitted += train.bytes();
        match &mut self.classes {
            None => self.fifo.admit(now, self.rate, slot, train, interfere),
            Some(classes) => classes.admit(train),
        }
    }

    /// Returns what is sent before the first of them.
    #[inline]
    pub fn admit_acks(&mut self, now: Moment, bytes: f64) -> f64 {
        self.admitted += bytes;
        match &mut self.classes {
            None => smaller(self.fifo.admit_acks(now - self.meter.since, self.rate, bytes), self.buffer),
            Some(classes) => {
                classes.catch_up(now, self.rate, &mut self.meter);
                classes.admit_acks(bytes)
            }
        }
    }

    /// What waits, as of the last catching up.
    pub fn waiting(&self) -> f64 {
        let backlog = self.classes.as_ref().map_or(self.fifo.backlog, |classes| classes.backlog());
        larger(backlog - self.meter.on_the_wire, 0.0)
    }

    pub fn carried(&mut self, now: Moment) -> f64 {
        self.catch_up(now);
        self.admitted - self.classes.as_ref().map_or(self.fifo.unsent(), |classes| classes.backlog())
    }
}

/// How long the first of `count` bare headers takes across `links`, through the queues as they are `now`.
#[inline]
pub fn cross(
    ports: &mut [Port],
    links: impl Iterator<Item = LinkId>,
    now: Moment,
    count: f64,
    transport: &Transport,
) -> Moment {
    let (size, mut time) = (transport.header.as_f64(), 0.0);
    for link in links {
        time += match &mut ports[link.index()] {
            port if port.rate > 0.0 => (port.admit_acks(now, count * size) + size) * port.pace + port.delay,
            _ => moment(transport.min_rto),
        };
    }
    time
}
