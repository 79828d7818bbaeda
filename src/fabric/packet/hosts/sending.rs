//! Turns what TCP wants to send into packets, as far as the cap and the host's port allow.

use super::Shared;
use super::connection::{Connection, Life};
use crate::fabric::packet::event::{Event, Kind, flag};
use crate::fabric::packet::network::{Network, Outlet};
use crate::fabric::packet::tcp::{Congestion, Expiry, Transmission};
use crate::model::Time;

/// How many segments of one flow may wait at a port that holds senders back.
const MOST_HELD: u32 = 2;

impl<C: Congestion> Connection<C> {
    /// Sends all that may be sent now, and sets the alarms for the rest.
    #[inline(always)]
    pub fn send(&mut self, slot: usize, now: Time, shared: &mut Shared, network: &mut Network) {
        while let Some(transmission) = self.sender.poll(&shared.config) {
            let (kind, seq, resent) = match transmission {
                Transmission::New(seq) => (Kind::Data, seq, false),
                Transmission::Again(seq) => (Kind::Data, seq, true),
                Transmission::Syn => (Kind::Syn, 0, false),
                Transmission::Confirm => (Kind::Confirm, 0, false),
            };
            let full = if seq + 1 == self.sender.total() { self.last_payload } else { shared.mss };
            let payload = if kind == Kind::Data { full } else { 0 };
            // A cap counts payload once, so what is sent again is free.
            if !self.may_send(slot, if resent { 0 } else { payload }, now, shared, network) {
                break;
            }
            let push = self.sender.on_sent(transmission, now, &shared.config);
            shared.counts.retransmits += u64::from(resent);
            let flags = (u8::from(push) * flag::PUSH)
                | (u8::from(resent) * flag::RESENT)
                | (u8::from(C::USES_ECN && kind == Kind::Data) * flag::MARKABLE);
            let size = payload + shared.header;
            self.emit(Event { at: now, seq: seq as u32, size, kind, flags, ..Event::default() }, network);
        }
        self.alarms.set(Kind::RetransmitAlarm, self.sender.deadline(), slot, &mut network.calendar);
    }

    /// Sends, whatever the connection carries.
    #[inline(never)]
    pub fn resume(&mut self, slot: usize, now: Time, shared: &mut Shared, network: &mut Network) {
        if self.life != Life::Open {
            return;
        }
        if self.datagrams.is_none() {
            return self.send(slot, now, shared, network);
        }
        while self.may_send(slot, shared.mss, now, shared, network) {
            let size = shared.mss + shared.header;
            self.emit(Event { at: now, size, kind: Kind::Datagram, ..Event::default() }, network);
        }
    }

    #[inline(always)]
    fn emit(&mut self, packet: Event, network: &mut Network) {
        if self.outlet == Outlet::Timed {
            self.leaving = [self.leaving[1], network.idle_at(self.path).max(packet.at)];
        }
        self.packets += 1;
        network.launch(Event { hop: self.path.out(), ..packet });
    }

    /// If not, something is bound to resume the connection when it may.
    #[inline(always)]
    fn may_send(&mut self, slot: usize, payload: u16, now: Time, shared: &Shared, network: &mut Network) -> bool {
        let retry_at = match self.outlet {
            // By then both have left, so one alarm serves for two segments.
            Outlet::Timed if self.leaving[0] > now => self.leaving[1],
            Outlet::Queued if network.queued(self.path) >= MOST_HELD => return false,
            _ if self.pacer.is_unlimited() => return true,
            _ if self.pacer.is_paused() => return false,
            _ if payload == 0 => return true,
            _ => match self.pacer.pay(payload, now, shared.mss) {
                Ok(()) => return true,
                Err(ready) => ready,
            },
        };
        self.alarms.set(Kind::SendAlarm, retry_at, slot, &mut network.calendar);
        false
    }

    /// The host's port has sent a segment, or has changed: a timer that was waiting for it runs again.
    pub fn on_outlet_moved(&mut self, now: Time, shared: &Shared) {
        if std::mem::take(&mut self.timer_held) {
            self.sender.restart_timer(now, &shared.config);
        }
    }

    /// Has the connection look, as soon as the run goes on, whether it can send.
    pub fn wake(&mut self, slot: usize, now: Time, shared: &Shared, network: &mut Network) {
        self.on_outlet_moved(now, shared);
        self.alarms.set(Kind::SendAlarm, now, slot, &mut network.calendar);
    }

    #[inline(never)]
    pub fn on_retransmit_alarm(&mut self, slot: usize, now: Time, shared: &mut Shared, network: &mut Network) {
        if self.sender.deadline() > now {
            return self.alarms.set(Kind::RetransmitAlarm, self.sender.deadline(), slot, &mut network.calendar);
        }
        // As in Linux, a segment that is still in its own host is not taken for lost.
        if self.outlet == Outlet::Timed && self.leaving[1] > now {
            self.sender.restart_timer(self.leaving[1], &shared.config);
        } else if self.outlet == Outlet::Queued && network.queued(self.path) > 0 {
            self.timer_held = true;
            self.sender.suspend_timer();
        } else if self.sender.on_deadline() == Expiry::Timeout {
            shared.counts.timeouts += 1;
            // The flow sleeps until its path changes, so that a run which can never finish comes to rest.
            if self.sender.rtt().is_fully_backed_off() && network.is_cut(self.path) {
                return;
            }
        }
        self.resume(slot, now, shared, network);
    }
}
