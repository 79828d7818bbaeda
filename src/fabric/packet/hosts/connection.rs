//! One flow's state at both of its hosts.

use super::pacer::Pacer;
use crate::fabric::packet::calendar::Calendar;
use crate::fabric::packet::event::{Event, Kind, connection_target};
use crate::fabric::packet::network::{Outlet, Path};
use crate::fabric::packet::tcp::{Congestion, Receiver, Sender};
use crate::model::{FlowId, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Prepared or started.
    Open,
    /// The receiver has the last byte, and the engine is yet to be told.
    Complete,
    /// Ended or stopped. The slot is free once the last packet has left the network.
    Gone,
}

#[derive(Debug)]
pub struct Connection<C> {
    pub sender: Sender<C>,
    pub receiver: Receiver,
    pub pacer: Pacer,
    pub alarms: Alarms,
    pub path: Path,
    /// When the last two segments start to leave a [`Outlet::Timed`] port, the older first.
    pub leaving: [Time; 2],
    /// How long an ACK may linger at the receiver, and when the latest one leaves.
    pub phase_period: Time,
    pub last_ack_at: Time,
    /// Datagrams that have arrived; `None` for TCP.
    pub datagrams: Option<u64>,
    pub flow: FlowId,
    /// Packets in the network, which still need the path and the slot.
    pub packets: u32,
    /// The payload of the last segment.
    pub last_payload: u16,
    pub class: u8,
    pub outlet: Outlet,
    /// Whether the retransmission timer waits for a segment to leave the host.
    pub timer_held: bool,
    pub life: Life,
}

impl<C: Congestion> Connection<C> {
    /// Reads fields from all over the connection, to bring it into the cache.
    #[inline(always)]
    pub fn warm(&self) -> u64 {
        let Self { sender, receiver, .. } = self;
        let sending = sender.acked() ^ sender.rtt().timeout().picos() ^ sender.window().to_bits();
        sending
            ^ receiver.delivered()
            ^ self.leaving[0].picos()
            ^ u64::from(self.packets)
            ^ u64::from(self.pacer.is_paused())
    }
}

/// For each kind of alarm, when its earliest event is due.
///
/// Alarms are lazy. A deadline that moves later, as one does with nearly every ACK, costs nothing: the event comes
/// early, and is set again. A deadline that moves earlier gets a new event, and the old one is ignored.
#[derive(Clone, Copy, Debug)]
pub struct Alarms([Time; 3]);

impl Default for Alarms {
    fn default() -> Self {
        Self([Time::NEVER; 3])
    }
}

impl Alarms {
    #[inline(always)]
    fn index(kind: Kind) -> usize {
        kind as usize - Kind::SendAlarm as usize
    }

    /// Makes sure that an event of this kind comes no later than `at`.
    #[inline(always)]
    pub fn set(&mut self, kind: Kind, at: Time, slot: usize, calendar: &mut Calendar) {
        if at < self.0[Self::index(kind)] {
            self.schedule(kind, at, slot, calendar);
        }
    }

    #[inline(never)]
    fn schedule(&mut self, kind: Kind, at: Time, slot: usize, calendar: &mut Calendar) {
        self.0[Self::index(kind)] = at;
        calendar.schedule(Event { at, target: connection_target(slot), kind, ..Event::default() });
    }

    pub fn expects(&self, alarm: &Event) -> bool {
        self.0[Self::index(alarm.kind)] == alarm.at
    }

    /// Whether `alarm` was expected, which it then is no more.
    #[inline]
    pub fn ring(&mut self, alarm: &Event) -> bool {
        let expected = self.expects(alarm);
        if expected {
            self.0[Self::index(alarm.kind)] = Time::NEVER;
        }
        expected
    }
}
