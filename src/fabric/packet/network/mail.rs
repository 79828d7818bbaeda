//! Events on their way from one part to another. Each part collects what it sends in a window, and the others read
//! that when the next window begins, in the order of the senders.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Network;
use super::telemetry::{Record, Records};
use crate::fabric::packet::event::{Event, flag};
use crate::fabric::packet::prefetch;
use crate::fabric::packet::target::{MOST_PARTS, PartSet};

/// How many events ahead of the one that is read the next are asked for.
const READ_AHEAD: usize = 8;

#[derive(Default)]
pub struct Outbox {
    /// By the part that they go to.
    events: Vec<Vec<Event>>,
    records: Vec<Record>,
    pub addressees: PartSet,
    /// Those whose events have been read, and not yet cleared away. The owner does that, in its own thread's cache.
    stale: PartSet,
}

impl Outbox {
    pub fn new(parts: usize) -> Self {
        Self { events: vec![Vec::new(); parts], ..Self::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, mut event: Event, records: &mut Records) {
        if event.has(flag::TELEMETRY) {
            event.options = self.enclose(records, event.options);
        }
        let part = event.target.site().part();
        self.addressees.insert(part);
        let events = &mut self.events[part];
        prefetch::element(events, events.len() + 4, 1);
        events.push(event);
    }

    #[inline(never)]
    fn enclose(&mut self, records: &mut Records, place: u64) -> u64 {
        self.records.push(records.remove(place).clone());
        self.records.len() as u64 - 1
    }

    pub fn clear_stale(&mut self) {
        if !self.stale.is_empty() {
            std::mem::take(&mut self.stale).iter().for_each(|part| self.events[part].clear());
            self.records.clear();
        }
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.addressees.iter().flat_map(|part| &self.events[part])
    }
}

/// What was sent in one window.
#[derive(Clone)]
pub struct Mail {
    /// By sender.
    outboxes: Arc<Vec<Outbox>>,
    senders: PartSet,
    pub addressees: PartSet,
}

impl Mail {
    pub fn new(parts: usize) -> Self {
        let outboxes = Arc::new((0..parts).map(|_| Outbox::new(parts)).collect());
        Self { outboxes, senders: PartSet::default(), addressees: PartSet::default() }
    }

    /// Takes what `senders` have sent, in place of the last window's mail.
    pub fn collect(&mut self, senders: PartSet, networks: &mut [Box<Network>]) {
        let outboxes = Arc::get_mut(&mut self.outboxes).expect("no round is under way");
        (self.senders, self.addressees) = (senders, PartSet::default());
        for part in senders.iter() {
            let own = &mut networks[part].outbox;
            std::mem::swap(own, &mut outboxes[part]);
            own.stale.add_all(std::mem::take(&mut own.addressees));
            self.addressees.add_all(outboxes[part].addressees);
        }
    }
}

impl Network {
    pub fn receive(&mut self, mail: &Mail) {
        let outboxes = mail.senders.iter().map(|sender| &mail.outboxes[sender]);
        let outboxes = outboxes.filter(|outbox| outbox.addressees.contains(self.part));
        let outboxes =
            SmallVec::<[_; MOST_PARTS]>::from_iter(outboxes.map(|outbox| (&outbox.events[self.part], &outbox.records)));
        outboxes.iter().for_each(|(events, _)| prefetch::element(events, 0, READ_AHEAD / 2));
        for (events, records) in outboxes {
            for (position, &event) in events.iter().enumerate() {
                prefetch::element(events, position + READ_AHEAD, 1);
                let options = match event.has(flag::TELEMETRY) {
                    true => self.records.insert(&records[event.options as usize]),
                    false => event.options,
                };
                self.calendar.schedule(Event { options, ..event });
            }
        }
    }
}
