//! Max-min sharing for the usual case of short flows: a few on each link, in one class and with no caps.
//!
//! The method is that of `solve`. There a link's flows are bundled, so that thousands cost as little as one. Here
//! they are few and keep changing, and some 16 links get a new level at every event, so what counts is to have no
//! tables to keep and no branches to mispredict.

mod ends;
mod waiting;

use std::hint::select_unpredictable;

use ends::Ends;
use waiting::Waiting;

use super::moment::{Moment, moment};
use super::port::TIE;
use super::solve::NOISE;
use crate::model::numbers::{larger, smaller};
use crate::model::{FlowId, LinkId, Route, Time};

/// On one link. With more, bundles are faster.
pub const MOST_FLOWS: usize = 64;
/// As across a fat-tree.
pub const LONGEST_ROUTE: usize = 6;
const MOST_REACHED: usize = (MOST_FLOWS * LONGEST_ROUTE).next_power_of_two();
/// The low bits of a rate, in which a contest carries a flow's place among those of a link.
const PLACE: u64 = MOST_FLOWS as u64 - 1;

/// What a change of rate touches. Rates are in bytes a picosecond.
#[derive(Clone, Copy)]
struct Load {
    /// The capacity that no flow uses.
    spare: f64,
    /// The link must be settled when `spare` changes to less than this.
    trigger: f64,
    /// No flow that another link holds is faster.
    fastest_other: f64,
    /// The rate of the flows that it holds.
    level: f64,
}

/// Triggers: any change concerns a link that holds flows, and none concerns one that waits to be settled.
const ALWAYS: f64 = f64::INFINITY;
const NEVER: f64 = f64::NEG_INFINITY;

#[derive(Clone, Default)]
struct Link {
    capacity: f64,
    /// What a flow held here all along would have sent by `since`.
    service: f64,
    since: Moment,
    /// The least `finish` among `held`.
    first_finish: f64,
    held: Vec<Held>,
    flows: Vec<FlowId>,
    /// What flows that have left it carried.
    carried: f64,
}

#[derive(Clone, Copy)]
struct Held {
    /// The rest of its route, filled up with a link that is none.
    others: [u32; LONGEST_ROUTE - 1],
    flow: FlowId,
    /// The holder's service when it will end.
    finish: f64,
}

#[derive(Clone, Default)]
struct Flow {
    route: Route,
    /// What it had left when it entered.
    size: f64,
}

/// The load of each link, and the links that changes have unsettled.
struct Loads {
    by_link: Vec<Load>,
    unsettled: Vec<u32>,
    unsettled_count: usize,
}

pub struct Sparse {
    loads: Loads,
    links: Vec<Link>,
    flows: Vec<Flow>,
    /// By flow.
    holders: Vec<u32>,
    waiting: Waiting,
    /// Space for the links that one new level unsettles, some more than once.
    reached: Box<[u32; MOST_REACHED]>,
    ends: Ends,
    pub now: Moment,
}

impl Load {
    /// As bits.
    #[inline(always)]
    fn likely_level(&self) -> u64 {
        select_unpredictable(self.level > 0.0, self.level.to_bits(), self.fastest_other.to_bits())
    }

    /// Adds `rise`, for a flow that now has `rate`. Returns whether the link must be settled.
    #[inline(always)]
    fn add(&mut self, rise: f64, rate: f64) -> bool {
        (self.spare, self.fastest_other) = (self.spare - rise, larger(self.fastest_other, rate));
        self.spare < self.trigger
    }
}

impl Loads {
    #[inline(always)]
    fn add_load(&mut self, link: u32, rise: f64, rate: f64) {
        let load = &mut self.by_link[link as usize];
        let is_unsettled = load.add(rise, rate);
        load.trigger = f64::from_bits(select_unpredictable(is_unsettled, NEVER.to_bits(), load.trigger.to_bits()));
        self.unsettled[self.unsettled_count] = link;
        self.unsettled_count += usize::from(is_unsettled);
    }

    fn set_trigger(&mut self, link: usize, trigger: f64) {
        let load = &mut self.by_link[link];
        load.trigger = if load.trigger == NEVER { NEVER } else { trigger };
    }
}

impl Sparse {
    /// Capacities are in bytes a second.
    pub fn new(capacities: impl Iterator<Item = f64>) -> Self {
        let link = |capacity| Link { capacity: capacity * 1e-12, first_finish: f64::INFINITY, ..Link::default() };
        let links: Vec<Link> = capacities.map(link).collect();
        let load = |spare: f64, trigger| Load { spare, trigger, fastest_other: 0.0, level: 0.0 };
        let by_link = links.iter().map(|link| load(link.capacity, -link.capacity * TIE)).chain([load(0.0, NEVER)]);
        Self {
            loads: Loads { by_link: by_link.collect(), unsettled: vec![0; links.len() + 1], unsettled_count: 0 },
            waiting: Waiting::new(links.iter().map(|link| link.capacity), MOST_FLOWS),
            ends: Ends::new(links.len()),
            links,
            reached: Box::new([0; _]),
            flows: Vec::new(),
            holders: Vec::new(),
            now: 0.0,
        }
    }

    /// Only while no flow is here.
    pub fn set_capacity(&mut self, link: LinkId, capacity: f64) {
        self.solve();
        let (capacity, load) = (capacity * 1e-12, &mut self.loads.by_link[link.index()]);
        (self.links[link.index()].capacity, load.spare, load.trigger) = (capacity, capacity, -capacity * TIE);
    }

    /// Whether a flow with this cap can be here.
    pub fn suits(&self, route: &[LinkId], cap: f64) -> bool {
        let links = || route.iter().map(|link| &self.links[link.index()]);
        let slowest = links().map(|link| link.capacity).fold(f64::INFINITY, smaller);
        let has_room = links().all(|link| link.flows.len() < MOST_FLOWS);
        route.len() <= LONGEST_ROUTE && slowest > 0.0 && slowest <= cap * 1e-12 && has_room
    }

    pub fn enter(&mut self, flow: FlowId, route: &[LinkId], size: f64) {
        if flow.index() >= self.flows.len() {
            self.flows.resize(flow.index() + 1, Flow::default());
            self.holders.resize(flow.index() + 1, 0);
        }
        self.flows[flow.index()] = Flow { route: Route::from_slice(route), size };
        // Any holder is put right by `solve`; a good one saves it work.
        let (mut share, mut holder) = (f64::INFINITY, 0);
        for id in route.iter().map(|link| link.index()) {
            let (link, load) = (&mut self.links[id], &self.loads.by_link[id]);
            link.flows.push(flow);
            let held = link.held.len() as f64;
            let own = larger(link.capacity / link.flows.len() as f64, (load.level * held + load.spare) / (held + 1.0));
            (share, holder) = (smaller(own, share), select_unpredictable(own < share, id, holder));
        }
        self.hold(flow, holder, size, 0.0, share);
    }

    /// Returns what the flow has yet to send.
    pub fn leave(&mut self, flow: FlowId) -> f64 {
        let (left, rate) = self.release(flow);
        let Flow { route, size } = &self.flows[flow.index()];
        for id in route {
            self.loads.add_load(id.0, -rate, 0.0);
            let link = &mut self.links[id.index()];
            let place = link.flows.iter().position(|&other| other == flow).expect("a flow is on its links");
            link.flows.swap_remove(place);
            link.carried += size - left;
            // An empty link starts afresh, so that rounding cannot build up.
            let spare = &mut self.loads.by_link[id.index()].spare;
            *spare = if link.flows.is_empty() { link.capacity } else { *spare };
        }
        left
    }

    pub fn left(&self, flow: FlowId) -> f64 {
        let holder = self.holders[flow.index()] as usize;
        self.links[holder].held[self.place(flow, holder)].finish - self.service(holder)
    }

    pub fn has_flows(&self, link: LinkId) -> bool {
        !self.links[link.index()].flows.is_empty()
    }

    /// The payload that a link has carried.
    pub fn carried(&self, link: LinkId) -> f64 {
        let link = &self.links[link.index()];
        link.carried + link.flows.iter().map(|&flow| self.flows[flow.index()].size - self.left(flow)).sum::<f64>()
    }

    /// When a flow will next send its last byte if nothing changes, unless that is after `limit`.
    pub fn next_end(&mut self, limit: Time) -> Moment {
        self.solve();
        self.ends.first_by(moment(limit)).map_or(Moment::INFINITY, |(due, _)| due)
    }

    /// Takes off their links the flows that send their last byte by `time`.
    pub fn take_ends(&mut self, time: Time, finished: &mut Vec<usize>) {
        while let Some((_, id)) = self.ends.first_by(moment(time) + 0.5) {
            let link = &self.links[id];
            let first =
                link.held.iter().find(|held| held.finish == link.first_finish).expect("a link that is due holds");
            finished.push(first.flow.index());
            self.leave(first.flow);
            self.ends.set(id, self.first_end(id));
        }
    }

    #[inline]
    fn service(&self, link: usize) -> f64 {
        self.links[link].service + self.loads.by_link[link].level * (self.now - self.links[link].since)
    }

    #[inline]
    fn first_end(&self, link: usize) -> Moment {
        self.now + larger(self.links[link].first_finish - self.service(link), 0.0) / self.loads.by_link[link].level
    }

    fn place(&self, flow: FlowId, holder: usize) -> usize {
        self.links[holder].held.iter().position(|held| held.flow == flow).expect("a flow is with its holder")
    }

    /// Gives a flow that loads its links with `rate` to `holder`, which starts from `first_level` if it holds no other.
    fn hold(&mut self, flow: FlowId, holder: usize, left: f64, rate: f64, first_level: f64) {
        if self.links[holder].held.is_empty() {
            (self.loads.by_link[holder].level, self.links[holder].since) = (first_level, self.now);
        }
        let (level, finish) = (self.loads.by_link[holder].level, left + self.service(holder));
        self.loads.set_trigger(holder, ALWAYS);
        self.loads.add_load(holder as u32, level - rate, 0.0);
        let mut others = [self.links.len() as u32; _];
        let route = self.flows[flow.index()].route.iter().filter(|link| link.index() != holder);
        for (other, link) in others.iter_mut().zip(route) {
            *other = link.0;
            self.loads.add_load(link.0, level - rate, level);
        }
        let link = &mut self.links[holder];
        link.held.push(Held { others, flow, finish });
        (link.first_finish, self.holders[flow.index()]) = (smaller(link.first_finish, finish), holder as u32);
    }

    /// Takes a flow from its holder. Returns what it has left, and the rate with which it still loads its links.
    fn release(&mut self, flow: FlowId) -> (f64, f64) {
        let holder = self.holders[flow.index()] as usize;
        let (place, service, rate) = (self.place(flow, holder), self.service(holder), self.loads.by_link[holder].level);
        let link = &mut self.links[holder];
        let left = link.held.swap_remove(place).finish - service;
        link.first_finish = link.held.iter().map(|held| held.finish).fold(f64::INFINITY, smaller);
        if link.held.is_empty() {
            (link.service, self.loads.by_link[holder].level) = (0.0, 0.0);
            self.loads.set_trigger(holder, -link.capacity * TIE);
            self.ends.set(holder, Moment::INFINITY);
        }
        (left, rate)
    }

    fn solve(&mut self) {
        self.queue_unsettled();
        while let Some(link) = self.waiting.pop() {
            self.settle(link);
        }
    }

    #[inline]
    fn queue_unsettled(&mut self) {
        for &link in &self.loads.unsettled[..std::mem::take(&mut self.loads.unsettled_count)] {
            self.waiting.push(link, self.loads.by_link[link as usize].likely_level());
        }
    }

    #[inline(always)]
    fn fair_level(&self, link: usize) -> f64 {
        self.loads.by_link[link].level + self.loads.by_link[link].spare / self.links[link].held.len() as f64
    }

    #[inline(always)]
    fn settle(&mut self, id: usize) {
        let (link, load, mut level) = (&self.links[id], self.loads.by_link[id], self.fair_level(id));
        if link.held.is_empty() && load.spare >= -link.capacity * TIE {
            self.loads.by_link[id].trigger = -link.capacity * TIE;
            return;
        }
        if link.held.is_empty() || load.fastest_other > level * (1.0 + TIE) {
            level = self.contest(id);
            self.queue_unsettled();
        }
        let service = self.service(id);
        let (link, Loads { by_link, .. }) = (&mut self.links[id], &mut self.loads);
        let load = &mut by_link[id];
        (link.service, link.since, load.trigger) = (service, self.now, ALWAYS);
        let rise = level - load.level;
        if rise.abs() > link.capacity * NOISE {
            (load.level, load.spare) = (level, 0.0);
            let (by_link, reached, mut count) = (&mut by_link[..], &mut *self.reached, 0);
            for held in &link.held {
                for other in held.others {
                    reached[count % MOST_REACHED] = other;
                    count += usize::from(by_link[other as usize].add(rise, level));
                }
            }
            for &other in &reached[..count] {
                let load = &mut by_link[other as usize];
                if std::mem::replace(&mut load.trigger, NEVER) != NEVER {
                    self.waiting.push(other, load.likely_level());
                }
            }
        }
        self.ends.set(id, self.now + larger(link.first_finish - service, 0.0) / level);
    }

    /// Takes over the flows that are faster than the link's fair level, and returns that.
    fn contest(&mut self, id: usize) -> f64 {
        loop {
            let link = &self.links[id];
            let rivals = link.flows.iter().zip(0..).map(|(flow, place)| {
                let holder = self.holders[flow.index()] as usize;
                select_unpredictable(holder == id, 0, self.loads.by_link[holder].level.to_bits() & !PLACE | place)
            });
            // Positive numbers are ordered as their bits are.
            let fastest = rivals.fold(0, u64::max);
            let (rate, level) = (f64::from_bits(fastest), self.fair_level(id));
            if fastest == 0 || (!link.held.is_empty() && rate <= level * (1.0 + TIE)) {
                self.loads.by_link[id].fastest_other = rate;
                return level;
            }
            let flow = link.flows[(fastest & PLACE) as usize];
            let (left, rate) = self.release(flow);
            self.hold(flow, id, left, rate, rate);
        }
    }
}
