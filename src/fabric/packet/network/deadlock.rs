//! Finds pauses that wait on one another, and so can never end.

use std::collections::{BTreeMap, BTreeSet};

use super::Network;
use crate::fabric::packet::event::{Event, Kind};
use crate::model::{LinkId, Time};

/// The least time between looks, and the least age of a pause that is suspected.
const PATIENCE: Time = Time::from_millis(1);

/// A link and a class.
type Pause = (usize, u8);

impl Network {
    pub(super) fn watch_for_deadlock(&mut self, from: Time) {
        if !std::mem::replace(&mut self.is_watching, true) {
            let look = Event { at: from + PATIENCE, kind: Kind::Watchdog, target: u32::MAX, ..Event::default() };
            self.calendar.schedule(look);
        }
    }

    /// Stops the run if there is a deadlock, and sets `deadlock`.
    #[cold]
    pub fn on_watchdog(&mut self, now: Time) {
        self.is_watching = false;
        let ingresses = self.nodes.iter().flat_map(|node| &node.pool).flat_map(|pool| &pool.ingresses);
        let pauses = ingresses.flat_map(|ingress| {
            let ages = (0..).zip(&ingress.accounts);
            ages.filter_map(|(class, account)| Some(((ingress.link, class), now - account.pausing_since?)))
        });
        let ages: BTreeMap<Pause, Time> = pauses.collect();
        // The frame of such a pause has arrived, and so has all that was sent before it.
        let is_settled =
            |link: usize, age: Time| age >= PATIENCE + (self.wires[link].delay + self.wires[link ^ 1].delay) * 2.0;
        let suspects = ages.iter().filter(|&(&(link, _), &age)| is_settled(link, age)).map(|(&pause, _)| pause);
        if let Some(cycle) = find_cycle(self.waits_of(suspects.collect())) {
            self.deadlock = Some((now, cycle));
            self.calendar.set_limit(now);
        } else if let Some(&oldest) = ages.values().max() {
            self.watch_for_deadlock(now + oldest);
        }
    }

    /// For each of `pauses`, the queues that hold the packets which keep it up.
    fn waits_of(&self, pauses: BTreeSet<Pause>) -> BTreeMap<Pause, BTreeSet<Pause>> {
        let mut waits = BTreeMap::<Pause, BTreeSet<Pause>>::new();
        let switches = self.nodes.iter().filter(|node| node.pool.is_some() && !pauses.is_empty());
        for packet in switches.flat_map(|node| node.buffer.packets()) {
            let pause = (self.paths.link_before(packet.hop), packet.target as u8);
            if pauses.contains(&pause) {
                let queue = (self.paths.target(packet.hop) as usize, self.flows[packet.hop as usize].class);
                waits.entry(pause).or_default().insert(queue);
            }
        }
        waits
    }
}

/// The links of a cycle among the pauses that wait on nothing that can move.
fn find_cycle(mut waits: BTreeMap<Pause, BTreeSet<Pause>>) -> Option<Vec<LinkId>> {
    loop {
        let stuck: BTreeSet<Pause> = waits.keys().copied().collect();
        waits.retain(|_, queues| queues.is_subset(&stuck));
        if waits.len() == stuck.len() {
            break;
        }
    }
    let mut walk = vec![*waits.keys().next()?];
    loop {
        let next = *waits[walk.last()?].first()?;
        if let Some(start) = walk.iter().position(|&pause| pause == next) {
            return Some(walk[start..].iter().map(|&(link, _)| LinkId::new(link)).collect());
        }
        walk.push(next);
    }
}
