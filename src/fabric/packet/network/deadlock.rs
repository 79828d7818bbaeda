//! Finds pauses that wait on one another, and so can never end.

use std::collections::{BTreeMap, BTreeSet};

use super::buffer::NONE;
use super::managed::Account;
use super::{Network, WholeNetwork};
use crate::fabric::packet::event::{Event, Kind};
use crate::fabric::packet::target::{Role, Target};
use crate::model::{LinkId, Time};

/// The least time between looks, and the least age of a pause that is suspected.
const PATIENCE: Time = Time::from_millis(1);

/// A link and a class.
type Pause = (LinkId, u8);

impl Network {
    pub(super) fn watch_for_deadlock(&mut self, from: Time) {
        if !std::mem::replace(&mut self.is_watching, true) {
            let (at, target) = (from + PATIENCE, Target::local(Role::Port, 0));
            self.calendar.schedule(Event { at, kind: Kind::Watchdog, target, ..Event::default() });
        }
    }

    /// The pauses that this part's switches keep up, with their ages.
    fn pauses_imposed(&self, now: Time) -> impl Iterator<Item = (Pause, Time)> {
        self.pools.iter().flat_map(|pool| &pool.ingresses).flat_map(move |ingress| {
            let accounts = (0..).zip(&ingress.accounts);
            accounts.filter_map(move |(class, account)| Some(((ingress.link, class), now - account.pausing_since?)))
        })
    }

    /// Those whose frames have arrived, as has all that was sent before them.
    fn settled_pauses(&self, now: Time) -> impl Iterator<Item = Pause> {
        let delay = |link| self.layout.topology.link(link).delay;
        let is_settled = move |link: LinkId, age| age >= PATIENCE + (delay(link) + delay(link.reverse())) * 2.0;
        self.pauses_imposed(now).filter(move |&((link, _), age)| is_settled(link, age)).map(|(pause, _)| pause)
    }

    /// Sets `suspects_deadlock` if a pause has lasted. Only the whole network can tell.
    #[cold]
    pub fn on_watchdog(&mut self, now: Time) {
        self.is_watching = false;
        if self.settled_pauses(now).next().is_some() {
            self.suspects_deadlock = Some(now);
            self.interrupt(now);
        }
        if let Some(oldest) = self.pauses_imposed(now).map(|(_, age)| age).max() {
            self.watch_for_deadlock(now + oldest);
        }
    }

    /// Adds, for each of this part's settled pauses, the queues that hold the packets which keep it up.
    fn add_waits(&self, now: Time, waits: &mut BTreeMap<Pause, BTreeSet<Pause>>) {
        let (pauses, links) = (BTreeSet::from_iter(self.settled_pauses(now)), &self.layout.links[self.part]);
        let pooled = (0..self.managed.len()).filter(|&index| self.managed[index].pool != NONE && !pauses.is_empty());
        for index in pooled {
            for (class, packet) in self.ports[index].queue.iter().flat_map(|queue| queue.packets(&self.store)) {
                let account = Account::of(packet);
                let pause = (links[account.ingress].reverse(), account.class);
                if pauses.contains(&pause) {
                    waits.entry(pause).or_default().insert((links[index], class));
                }
            }
        }
    }
}

impl WholeNetwork {
    /// The links of a deadlock, in order.
    pub fn find_deadlock(&self, now: Time) -> Option<Vec<LinkId>> {
        let mut waits = BTreeMap::new();
        self.parts.iter().for_each(|part| part.add_waits(now, &mut waits));
        find_cycle(waits)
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
            return Some(walk[start..].iter().map(|&(link, _)| link).collect());
        }
        walk.push(next);
    }
}
