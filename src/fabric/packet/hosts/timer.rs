//! A lazy timer.
//!
//! A deadline that moves later, as one does with nearly every ACK, costs nothing: the event comes early, and the timer
//! is set again. A deadline that moves earlier gets a new event, and the old one is ignored.

use crate::fabric::packet::calendar::Calendar;
use crate::fabric::packet::event::{Event, Kind};
use crate::fabric::packet::target::{Role, Target};
use crate::model::Time;

/// When its earliest event is due.
#[derive(Clone, Copy, Debug)]
pub struct Timer(Time);

impl Timer {
    pub const STOPPED: Self = Self(Time::NEVER);

    /// Makes sure that an event of this kind comes to the end at `index` no later than `at`.
    #[inline(always)]
    pub fn set(&mut self, at: Time, kind: Kind, index: u32, calendar: &mut Calendar) {
        if at < self.0 {
            self.schedule(at, kind, index, calendar);
        }
    }

    #[inline(never)]
    fn schedule(&mut self, at: Time, kind: Kind, index: u32, calendar: &mut Calendar) {
        self.0 = at;
        calendar.schedule(Event { at, target: Target::local(Role::End, index as usize), kind, ..Event::default() });
    }

    pub fn expects(self, at: Time) -> bool {
        self.0 == at
    }

    /// Whether an event `at` this time was expected, which it then is no more.
    #[inline]
    pub fn fire(&mut self, at: Time) -> bool {
        let expected = self.expects(at);
        if expected {
            *self = Self::STOPPED;
        }
        expected
    }
}
