//! The two ends of a RoCE connection, between its protocol and their NICs.

use std::num::NonZeroU64;

use super::Tally;
use super::receiving::ReceivingEnd;
use super::sending::Socket;
use crate::fabric::packet::event::{Event, Kind, flag, widen};
use crate::fabric::packet::network::{Network, Record};
use crate::fabric::packet::roce::{Sender, Stamp};
use crate::fabric::packet::tcp::Config;
use crate::model::{Recovery, Time};

/// Ethernet's shortest frame, without its checksum.
pub const SMALLEST_FRAME: u16 = 60;

/// A sender has at most one packet at its NIC, which so serves its queue pairs in turn.
pub struct QueuePair {
    pub sender: Sender,
    /// Whether that packet was waiting when last seen.
    is_waiting: bool,
}

impl QueuePair {
    pub fn new(sender: Sender) -> Self {
        Self { sender, is_waiting: false }
    }

    #[inline]
    pub fn on_ack(&mut self, socket: &Socket, ack: &Event, config: &Config, network: &mut Network) {
        let record = ack.has(flag::TELEMETRY).then(|| network.records.remove(ack.options));
        let (stamp, hops) =
            (Stamp(record.map_or(ack.options, |record| record.options)), record.map(|record| &*record.hops));
        self.sender.on_ack(widen(ack.seq, socket.next), ack.flags, stamp, hops, ack.at, config);
    }

    /// Sends a packet if one may go now, and sets the timers for the rest.
    pub fn send(&mut self, socket: &mut Socket, now: Time, config: &Config, network: &mut Network, tally: &mut Tally) {
        loop {
            let was_waiting = std::mem::replace(&mut self.is_waiting, socket.backlog(network).packets > 0);
            if self.is_waiting {
                break;
            } else if was_waiting {
                self.sender.last_sent = Some(now);
            }
            let supply = socket.supply(now, config, network).segments;
            let Some(seq) = self.sender.peek(supply) else {
                if supply == 0 {
                    socket.await_credit(config, network);
                }
                break;
            };
            let release_at = self.sender.release_at(config);
            if release_at > now {
                break socket.wake(release_at, network);
            }
            let flags =
                self.sender.send(seq, supply, now, config) | (u8::from(config.reads_telemetry) * flag::TELEMETRY);
            let size = socket.account(seq, 1, flags, now, config, tally);
            let (mut options, hop) = (Stamp::new(now).0, socket.path.out());
            if config.reads_telemetry {
                options = network.records.insert(&Record { options, ..Record::default() });
            }
            network.launch(Event {
                at: now,
                options,
                target: Default::default(),
                hop,
                seq: seq as u32,
                size,
                kind: Kind::RoceData,
                flags,
            });
        }
        socket.expect_deadline(self.sender.deadline, network);
        if let Some(fault) = self.sender.fault {
            tally.on_fault(socket.transport, fault, now, network);
        }
    }

    /// Returns whether there may be something to send.
    pub fn expire(
        &mut self,
        socket: &mut Socket,
        now: Time,
        config: &Config,
        network: &mut Network,
        tally: &mut Tally,
    ) -> bool {
        if self.sender.deadline > now {
            socket.expect_deadline(self.sender.deadline, network);
            return false;
        }
        tally.counts.timeouts += 1;
        // As a TCP flow does, it sleeps until its path changes.
        !(self.sender.on_timeout(now, config) && network.is_cut(socket.path))
    }
}

impl ReceivingEnd {
    #[inline]
    pub fn on_roce_data(&mut self, packet: &Event, seq: u64, config: &Config, network: &mut Network) {
        let (before, mut flags) = (self.segments(), packet.flags & flag::MARKED);
        let is_answered = if seq > before && config.roce == Some(Recovery::GoBackN) {
            // One refusal for a gap, and another whenever the sender has gone back and the gap is still there.
            let is_first =
                std::mem::replace(&mut self.last_refused, NonZeroU64::new(seq)).is_none_or(|last| seq <= last.get());
            flags |= u8::from(is_first) * flag::NEGATIVE;
            is_first
        } else {
            self.accept(seq);
            self.last_refused.take_if(|_| seq == before);
            packet.has(flag::PUSH) || self.segments() != before + 1
        };
        if is_answered || flags != 0 {
            let (hop, size, flags) =
                (self.path.back(), config.header.max(SMALLEST_FRAME), flags | packet.flags & flag::TELEMETRY);
            let mut ack = Event { hop, seq: self.segments() as u32, size, kind: Kind::RoceAck, flags, ..*packet };
            let options = network.records.options_of(&mut ack);
            *options = Stamp(*options).answered(seq.saturating_sub(self.segments())).0;
            network.launch(ack);
        } else if packet.has(flag::TELEMETRY) {
            network.records.remove(packet.options);
        }
    }
}
