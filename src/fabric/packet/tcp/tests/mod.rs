//! A sender and a receiver joined by a pipe that delays, loses, copies and marks what a test says.

mod linux;
mod properties;
mod receiver;
mod rfc;

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::fabric::packet::event::flag;
use crate::model::{Rate, Stack, Transport};
use crate::transport::{Catalog, Connection};

const ONE_WAY: Time = Time::from_millis(1);

/// From the text of a `[transport]` table, in which `;` may end a line.
fn transport(keys: &str) -> Transport {
    Catalog::default().read(keys.replace(';', "\n").parse().unwrap()).unwrap()
}

fn ends(keys: &str) -> (Box<dyn Sender>, Receiver, Config) {
    let transport = transport(keys);
    let algorithm = Catalog::default().factory(&transport).unwrap()(&Connection::like(&transport)).unwrap();
    let config = Config::new(&transport, &*algorithm, 0);
    let controller = Controller::new(algorithm, &config);
    let sender: Box<dyn Sender> = match config.stack {
        Stack::Rfc => Box::new(super::rfc::Sender::new(controller, Time::ZERO, &config)),
        // So slow a NIC takes one segment at a time.
        Stack::Linux => Box::new(super::linux::Sender::new(controller, Rate::ZERO, ONE_WAY * 2.0, Time::ZERO, &config)),
    };
    (sender, Receiver::new(&config), config)
}

#[derive(Clone, Copy, Debug)]
enum Packet {
    Data(Segment),
    Ack(Ack),
}

/// What becomes of a packet that is sent at some time: each copy that arrives, with its time on the way.
type Fate<'a> = Box<dyn FnMut(Packet, Time) -> Vec<(Time, Packet)> + 'a>;

/// Each entry of `losses` loses one copy of that segment.
fn losing(losses: &[u64]) -> Fate<'static> {
    let mut losses = losses.to_vec();
    Box::new(move |packet, _| {
        let position = losses.iter().position(|&lost| matches!(packet, Packet::Data(segment) if segment.seq == lost));
        Vec::from_iter(position.map(|position| losses.remove(position)).is_none().then_some((ONE_WAY, packet)))
    })
}

struct Pipe<'a> {
    sender: Box<dyn Sender>,
    receiver: Receiver,
    config: Config,
    fate: Fate<'a>,
    /// By time of arrival, and then of sending.
    packets: BTreeMap<(Time, u64), Packet>,
    count: u64,
    now: Time,
    next: u64,
    arrived: BTreeSet<u64>,
    resent: Vec<u64>,
    timeouts: u32,
}

impl<'a> Pipe<'a> {
    fn new(keys: &str, fate: Fate<'a>) -> Self {
        let (sender, receiver, config) = ends(keys);
        let (packets, count, now, next, arrived, resent, timeouts) = Default::default();
        Self { sender, receiver, config, fate, packets, count, now, next, arrived, resent, timeouts }
    }

    fn put(&mut self, packet: Packet) {
        for (delay, packet) in (self.fate)(packet, self.now) {
            self.count += 1;
            self.packets.insert((self.now + delay, self.count), packet);
        }
    }

    fn send(&mut self, total: u64) {
        let supply = |next| Supply { segments: total - next, ends_transfer: true, ..Supply::default() };
        while let Some(sent) = self.sender.transmit(self.now, supply(self.next), &self.config) {
            for seq in sent.seq..sent.seq + u64::from(sent.count) {
                if sent.flags & flag::RESENT == 0 {
                    assert!(seq == self.next && seq < total, "{seq} is not the next segment");
                    self.next += 1;
                } else {
                    assert!(seq < self.next, "{seq} was never sent");
                    self.resent.push(seq);
                }
                self.put(Packet::Data(Segment { seq, flags: sent.flags | (u8::from(seq + 1 == total) * flag::PUSH) }));
            }
        }
    }

    /// Sends what it can of `total` segments, and does the next thing that is due. `false` if nothing is.
    fn step(&mut self, total: u64) -> bool {
        self.send(total);
        let arrival = self.packets.first_key_value().map_or(Time::NEVER, |(&(at, _), _)| at);
        let release = Some(self.sender.controller().release_at()).filter(|&at| at > self.now).unwrap_or(Time::NEVER);
        let due = arrival.min(self.sender.deadline()).min(self.receiver.deadline()).min(release);
        self.now = if due == Time::NEVER { return false } else { due };
        match self.packets.first_entry().filter(|_| arrival == due).map(|entry| entry.remove()) {
            Some(Packet::Data(segment)) => self.receive(segment),
            Some(Packet::Ack(ack)) => self.sender.on_ack(&ack, due, &self.config),
            None if self.receiver.deadline() == due => {
                let ack = self.receiver.acknowledge();
                self.put(Packet::Ack(ack));
            }
            None => {
                let expiry = self.sender.on_deadline(due, Backlog::default(), &self.config);
                self.timeouts += u32::from(matches!(expiry, Expiry::Timeout { .. }));
            }
        }
        true
    }

    fn receive(&mut self, segment: Segment) {
        let before = self.receiver.delivered();
        let first = self.receiver.before_segment(segment, &self.config);
        let acks = [first, self.receiver.on_segment(segment, self.now, &self.config)];
        self.arrived.insert(segment.seq);
        let first_missing = (before..).find(|seq| !self.arrived.contains(seq));
        assert_eq!(Some(self.receiver.delivered()), first_missing, "what is delivered is what has come in order");
        for ack in acks.into_iter().flatten() {
            assert!(ack.sack.blocks(ack.next).flatten().all(|seq| self.arrived.contains(&seq)), "{ack:?} is untrue");
            self.put(Packet::Ack(ack));
        }
    }

    /// Runs until the receiver has `total` segments, and returns the time in whole milliseconds.
    fn deliver(&mut self, total: u64) -> u64 {
        while self.receiver.delivered() < total {
            assert!(self.step(total), "stuck at segment {}", self.receiver.delivered());
        }
        self.now.picos() / ONE_WAY.picos()
    }

    /// Runs until nothing more is due.
    fn settle(&mut self) {
        while self.step(self.next) {}
    }

    fn window(&self) -> u64 {
        self.sender.controller().window()
    }
}

/// The pipe after a transfer of `total` segments with these `losses`, and the milliseconds that it took.
fn transfer(total: u64, keys: &str, losses: &[u64]) -> (Pipe<'static>, u64) {
    let mut pipe = Pipe::new(keys, losing(losses));
    let millis = pipe.deliver(total);
    (pipe, millis)
}
