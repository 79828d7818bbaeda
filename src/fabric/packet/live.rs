//! The network without simulated hosts: it carries packets that come from outside, by a clock that is not its own.

use std::collections::BTreeMap;

use slab::Slab;

use super::calendar::{Calendar, Clock};
use super::event::{Event, Kind, flag};
use super::network::{Partition, Path, WholeNetwork};
use super::target::Site;
use crate::fabric::{LinkReport, Setup};
use crate::model::{Bytes, LinkId, Result, Time};
use crate::topology::Link;

/// How many ticks ahead the calendar is quick.
const WHEEL_TICKS: f64 = 16_384.0;
/// Ports tell nobody of a drop, which keeps them fast. So after this many ticks, a search finds which packets are gone.
const TICKS_BETWEEN_SEARCHES: f64 = 20_000.0;

/// A route and the same cables back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathId(usize);

#[derive(Clone, Copy, Debug)]
pub struct LivePacket {
    /// The caller's name for it, a small number.
    pub tag: u32,
    pub size: u16,
    pub is_back: bool,
    /// That of its path's way out, from now on.
    pub class: u8,
    pub is_markable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LiveEvent {
    /// It has reached the far end of a link that is watched, or of its last.
    Crossed {
        link: LinkId,
        at: Time,
        is_marked: bool,
        is_last: bool,
    },
    Lost,
}

struct OpenPath {
    path: Path,
    class: u8,
    /// Its packets that are under way, and one more until it is closed.
    users: usize,
}

pub struct LiveNetwork {
    /// It is all one part.
    network: WholeNetwork,
    now: Time,
    open_paths: Slab<OpenPath>,
    /// By tag: the path of each packet that is under way.
    under_way: Vec<Option<PathId>>,
    count: usize,
    search_every: Time,
    next_search: Time,
}

impl LiveNetwork {
    /// A packet's fate may be told up to a `tick` early.
    pub fn new(setup: &Setup, tick: Time) -> Result<Self> {
        let mut network = WholeNetwork::new(setup, &Partition::whole(&setup.topology), false)?;
        network.clock = Clock::new(tick);
        network.parts[0].calendar = Calendar::new(network.clock, tick * WHEEL_TICKS);
        let (now, open_paths, under_way, count, next_search) = Default::default();
        Ok(Self {
            network,
            now,
            open_paths,
            under_way,
            count,
            search_every: tick * TICKS_BETWEEN_SEARCHES,
            next_search,
        })
    }

    pub fn open(&mut self, route: &[LinkId]) -> PathId {
        let slot = self.open_paths.insert(OpenPath { path: Path::default(), class: 0, users: 1 });
        self.open_paths[slot].path = self.network.add_path(route, [Site::default(); 2], slot, 0);
        PathId(slot)
    }

    /// Packets that are on it still arrive.
    pub fn close(&mut self, PathId(slot): PathId) {
        self.open_paths[slot].users -= 1;
        if self.open_paths[slot].users == 0 {
            self.network.remove_path(self.open_paths.remove(slot).path);
        }
    }

    /// Whether no packet is on `path`, which is open.
    pub fn is_idle(&self, PathId(slot): PathId) -> bool {
        self.open_paths[slot].users == 1
    }

    /// Gives a packet to its host's port, at the time that has been reached.
    pub fn send(&mut self, path: PathId, LivePacket { tag, size, is_back, class, is_markable }: LivePacket) {
        let open = &mut self.open_paths[path.0];
        if !is_back && std::mem::replace(&mut open.class, class) != class {
            self.network.set_class(open.path, class, self.now);
        }
        (open.users, self.count) = (open.users + 1, self.count + 1);
        self.under_way.resize(self.under_way.len().max(tag as usize + 1), None);
        self.under_way[tag as usize] = Some(path);
        let (hop, kind) = if is_back { (open.path.back(), Kind::Ack) } else { (open.path.out(), Kind::Data) };
        let flags = if is_markable { flag::MARKABLE } else { 0 };
        self.network.parts[0].launch(Event { at: self.now, hop, seq: tag, size, kind, flags, ..Event::default() });
    }

    /// Does all that is due by `time`, and tells the tag and the fate of each packet that has met one.
    pub fn run_until(&mut self, time: Time, mut tell: impl FnMut(u32, LiveEvent)) {
        self.now = self.now.max(time);
        self.network.parts[0].calendar.set_limit(self.now);
        while let Some(mut batch) = self.network.parts[0].calendar.next_batch() {
            while !batch.is_empty() {
                let positions = self.network.parts[0].calendar.open_chunk(&mut batch);
                positions.clone().for_each(|position| self.run_event(position, &mut tell));
                self.network.parts[0].calendar.close_chunk(positions.start);
            }
        }
        if self.count > 0 && self.now >= self.next_search {
            self.next_search = self.now + self.search_every;
            self.find_lost(&mut tell);
        }
    }

    fn run_event(&mut self, position: usize, tell: &mut impl FnMut(u32, LiveEvent)) {
        let network = &mut self.network.parts[0];
        let event = *network.calendar.event(position);
        if event.kind == Kind::PortFree {
            network.on_port_free(event.target.index(), event.at);
            return;
        }
        let ((link, is_watched), is_last) = (network.link_of(&event), !network.forward::<true>(position));
        if is_last || is_watched {
            let is_marked = event.has(flag::MARKED);
            tell(event.seq, LiveEvent::Crossed { link, at: event.at, is_marked, is_last });
        }
        if is_last {
            self.forget(event.seq as usize);
        }
    }

    fn find_lost(&mut self, tell: &mut impl FnMut(u32, LiveEvent)) {
        let mut is_lost: Vec<bool> = self.under_way.iter().map(Option::is_some).collect();
        self.network.for_each_packet(|packet| is_lost[packet.seq as usize] = false);
        for tag in (0..is_lost.len()).filter(|&tag| is_lost[tag]) {
            self.forget(tag);
            tell(tag as u32, LiveEvent::Lost);
        }
    }

    fn forget(&mut self, tag: usize) {
        self.count -= 1;
        self.under_way[tag].take().into_iter().for_each(|path| self.close(path));
    }

    /// No later than when something is next due.
    pub fn next_event(&self) -> Option<Time> {
        let next_tick = self.network.parts[0].calendar.next_tick().map(|tick| self.network.clock.start_of(tick));
        next_tick.into_iter().chain((self.count > 0).then_some(self.next_search)).min()
    }

    /// Gives a link new settings. A rate of zero is a failure.
    pub fn change(&mut self, id: LinkId, link: &Link) {
        self.network.set_rates(BTreeMap::from([(id, link.rate)]), self.now);
        self.network.set_traits(id, link);
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// What a link has done so far, and what waits there now.
    pub fn report(&self, link: LinkId) -> (LinkReport, Bytes) {
        (self.network.report(link, self.now), self.network.backlog(link, self.now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Transport;

    #[test]
    fn every_packet_arrives_on_time_or_is_found_lost() {
        for queue in ["fifo", "fair"] {
            let text = format!(
                "kind = 'switch'\nhosts = 3\nrate = '8Mbit/s'\ndelay = '1ms'\nbuffer = '40kB'\necn_threshold = '5kB'\nqueue = '{queue}'"
            );
            let topology = crate::topology::from_toml(&text).unwrap();
            let mut live =
                LiveNetwork::new(&Setup::new(topology.into(), Transport::default(), 1), Time::from_micros(1)).unwrap();
            let paths = [0, 2].map(|first| live.open(&[LinkId::new(first), LinkId::new(5)]));
            for tag in 0..200 {
                let packet = LivePacket { tag, size: 1000, is_back: false, class: 0, is_markable: true };
                live.send(paths[tag as usize % 2], packet);
            }
            let mut events = BTreeMap::new();
            while let Some(next) = live.next_event() {
                live.run_until(next, |tag, event| assert_eq!(events.insert(tag, event), None));
            }
            let count = |test: fn(&LiveEvent) -> bool| events.values().filter(|event| test(event)).count() as u64;
            let (report, _) = live.report(LinkId::new(5));
            assert!(events.len() == 200 && report.drops > 50 && paths.iter().all(|&path| live.is_idle(path)));
            assert_eq!(count(|event| *event == LiveEvent::Lost), report.drops);
            assert!(count(|event| matches!(event, LiveEvent::Crossed { is_marked: true, .. })) > 50);
            assert!(
                matches!(events[&0], LiveEvent::Crossed { at, .. } if at == Time::from_millis(4)),
                "{:?}",
                events[&0]
            );
        }
    }
}
