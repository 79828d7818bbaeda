//! The two ends of an NDP connection, and the queue of pulls by which a host shares its link among its senders.

use std::collections::VecDeque;

use super::queue_pair::SMALLEST_FRAME;
use super::receiving::ReceivingEnd;
use super::sending::Socket;
use super::timer::Timer;
use super::{Hosts, Tally};
use crate::fabric::packet::event::{Event, Kind, flag, widen};
use crate::fabric::packet::ndp::{Answer, Expiry, Sender};
use crate::fabric::packet::network::Network;
use crate::fabric::packet::tcp::Config;
use crate::model::{Bytes, Rate, Time};

/// Pulls ask for this share of the link, as in htsim, which lets a queue at the last hop drain.
const PULLED_SHARE: f64 = 0.99;

/// An answer that is about one segment, and not a pull alone; or a header that only asks for the count of pulls.
const ABOUT_SEGMENT: u8 = flag::PUSH;
const ASKS: u8 = flag::PUSH;

/// What a receiver has pulled, and has yet to.
#[derive(Clone, Copy, Default)]
pub struct Pulls {
    /// The position of its host's [`Puller`].
    pub puller: u32,
    sent: u32,
    owed: u32,
}

pub struct Puller {
    /// The receivers that owe pulls, in the order of their turns.
    round: VecDeque<u32>,
    picos_per_byte: f64,
    /// The time of the last pull, and the size of the packet that it asked for.
    last: (Time, u16),
    timer: Timer,
}

impl Default for Puller {
    fn default() -> Self {
        Self { round: VecDeque::new(), picos_per_byte: 0.0, last: (Time::ZERO, 0), timer: Timer::STOPPED }
    }
}

impl Puller {
    #[inline]
    fn ready_at(&self) -> Time {
        self.last.0 + Time::from_picos((f64::from(self.last.1) * self.picos_per_byte) as i64 as u64)
    }

    #[inline]
    fn await_turn(&mut self, index: u32, now: Time, network: &mut Network) {
        if !self.round.is_empty() {
            self.timer.set(self.ready_at().max(now), Kind::PullTimer, index, &mut network.calendar);
        }
    }
}

impl Hosts {
    /// Tells the puller of a receiver what its host can take in. One that is cut off keeps its pace.
    pub fn set_intake(&mut self, receiver: usize, intake: Rate, now: Time, network: &mut Network) {
        let index = self.receivers[receiver].pulls.puller;
        if intake > Rate::ZERO {
            const MANY: u64 = 1 << 16;
            let puller = &mut self.pullers[index as usize];
            puller.picos_per_byte = (intake * PULLED_SHARE).time_for(Bytes::new(MANY)).picos() as f64 / MANY as f64;
            puller.await_turn(index, now, network);
        }
    }

    /// Forgets the pulls that a receiver owes.
    pub fn cancel_pulls(&mut self, receiver: usize) {
        let pulls = &mut self.receivers[receiver].pulls;
        if std::mem::take(&mut pulls.owed) > 0 {
            self.pullers[pulls.puller as usize].round.retain(|&other| other as usize != receiver);
        }
    }

    /// Takes data or a header. Each is answered at once, and earns a pull, which goes with the answer if its turn is now.
    #[inline(never)]
    pub(super) fn on_ndp_data(&mut self, position: usize, network: &mut Network) {
        let packet = *network.calendar.event(position);
        let (index, is_trimmed) = (packet.target.index(), packet.kind == Kind::NdpHeader);
        let receiver = &mut self.receivers[index];
        if !receiver.is_open {
            return;
        }
        let (config, before) = (&self.configs[receiver.transport as usize], receiver.segments());
        if is_trimmed && packet.has(ASKS) {
            return receiver.answer_ndp(0, 0, packet.at, config, network);
        } else if !is_trimmed {
            let seq = widen(packet.seq, before);
            self.tally.counts.reordered += receiver.count_disorder(seq, packet.flags);
            receiver.accept(seq);
        }
        let (is_complete, pulls) = (receiver.segments() == receiver.span.end, &mut receiver.pulls);
        let puller = &mut self.pullers[pulls.puller as usize];
        if !is_complete && puller.round.is_empty() && puller.ready_at() <= packet.at {
            (puller.last, pulls.sent) = ((packet.at, config.packet()), pulls.sent.wrapping_add(1));
        } else if !is_complete {
            puller.round.extend((pulls.owed == 0).then_some(index as u32));
            pulls.owed += 1;
            puller.await_turn(pulls.puller, packet.at, network);
        }
        let flags = ABOUT_SEGMENT | (u8::from(is_trimmed) * flag::NEGATIVE);
        receiver.answer_ndp(packet.seq, flags, packet.at, config, network);
        self.tally.count_delivery(receiver, before, packet.at, network);
        if is_complete {
            self.cancel_pulls(index);
        }
    }

    #[inline]
    pub(super) fn on_pull_timer(&mut self, &Event { at: now, target, .. }: &Event, network: &mut Network) {
        let puller = &mut self.pullers[target.index()];
        if !puller.timer.fire(now) {
            return;
        }
        if puller.ready_at() <= now
            && let Some(index) = puller.round.pop_front()
        {
            let receiver = &mut self.receivers[index as usize];
            let (config, pulls) = (&self.configs[receiver.transport as usize], &mut receiver.pulls);
            (puller.last, pulls.sent, pulls.owed) =
                ((now, config.packet()), pulls.sent.wrapping_add(1), pulls.owed - 1);
            puller.round.extend((pulls.owed > 0).then_some(index));
            receiver.answer_ndp(0, 0, now, config, network);
        }
        puller.await_turn(target.index() as u32, now, network);
    }
}

impl ReceivingEnd {
    #[inline(always)]
    fn answer_ndp(&self, about: u32, flags: u8, at: Time, config: &Config, network: &mut Network) {
        let options = u64::from(self.pulls.sent) << u32::BITS | u64::from(about);
        let (hop, seq, size) = (self.path.back(), self.segments() as u32, config.header.max(SMALLEST_FRAME));
        network.launch(Event { at, options, hop, seq, size, kind: Kind::NdpAnswer, flags, ..Event::default() });
    }
}

impl Socket {
    #[inline]
    pub fn on_ndp_answer(&mut self, ndp: &mut Sender, packet: &Event) {
        let about = (widen(packet.options as u32, self.next), packet.has(flag::NEGATIVE));
        let (missing, pulls) = (widen(packet.seq, self.next), (packet.options >> u32::BITS) as u32);
        ndp.on_answer(Answer { missing, pulls, about: packet.has(ABOUT_SEGMENT).then_some(about) }, packet.at);
    }

    /// Sends what has been pulled. With at most one packet of each sender at the NIC, that serves them in turn.
    #[inline]
    pub fn send_ndp(&mut self, ndp: &mut Sender, now: Time, config: &Config, network: &mut Network, tally: &mut Tally) {
        loop {
            let supply = self.supply(now, config, network);
            let next = if supply.backlog.packets == 0 { ndp.peek(supply.segments, config) } else { None };
            let Some(seq) = next else {
                if supply.segments == 0 {
                    self.await_credit(config, network);
                }
                break;
            };
            let flags = ndp.send(seq, now);
            let size = self.account(seq, 1, flags, now, config, tally);
            // A switch that trims it finds the size of its header in its options.
            let (options, hop, seq) = (config.header.into(), self.path.out(), seq as u32);
            network.launch(Event { at: now, options, hop, seq, size, kind: Kind::NdpData, flags, ..Event::default() });
        }
        ndp.keep_timer(self.next < self.span.end, now, config);
        self.expect_deadline(ndp.deadline, network);
    }

    /// Returns whether there may be something to send.
    pub fn expire_ndp(
        &mut self,
        ndp: &mut Sender,
        now: Time,
        config: &Config,
        network: &mut Network,
        tally: &mut Tally,
    ) -> bool {
        // As a TCP flow does, it sleeps until its path changes.
        let sleeps = ndp.round_trip.is_fully_backed_off(config) && network.is_cut(self.path);
        match ndp.on_deadline(self.next < self.span.end, now, config) {
            Expiry::Nothing => return true,
            Expiry::Timeout => tally.counts.timeouts += 1,
            Expiry::Ask => {
                let (hop, size) = (self.path.out(), config.header);
                network.launch(Event { at: now, hop, size, kind: Kind::NdpHeader, flags: ASKS, ..Event::default() });
            }
        }
        if sleeps {
            ndp.deadline = Time::NEVER;
        }
        !sleeps
    }
}
