//! For how long the scenario's own tasks and VMs have held each host's slots.

use crate::model::{HostId, Time};

#[derive(Debug)]
pub struct SlotMeter {
    now: Time,
    hosts: Vec<Usage>,
    held: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    held: u32,
    since: Time,
    slot_seconds: f64,
}

impl SlotMeter {
    pub fn new(hosts: usize) -> Self {
        Self { now: Time::ZERO, hosts: vec![Usage::default(); hosts], held: 0 }
    }

    pub fn advance_to(&mut self, now: Time) {
        self.now = now;
    }

    /// `host` has this many more slots in use from now on.
    pub fn add(&mut self, host: HostId, slots: i32) {
        let held = self.hosts[host.index()].held.saturating_add_signed(slots);
        self.hosts[host.index()] = Usage { held, since: self.now, slot_seconds: self.slot_seconds(host) };
        self.held = self.held.saturating_add_signed(slots.into());
    }

    /// How many slots are in use on all hosts together.
    pub fn held(&self) -> u64 {
        self.held
    }

    pub fn slot_seconds(&self, host: HostId) -> f64 {
        let Usage { held, since, slot_seconds } = self.hosts[host.index()];
        slot_seconds + f64::from(held) * (self.now - since).secs()
    }
}
