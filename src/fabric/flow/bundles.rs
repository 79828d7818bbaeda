//! Which flows cross each port, bundled by the port that holds them.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::port::{PortId, UNHELD};
use super::shares::Row;
use crate::model::FlowId;
use crate::model::rows::{Rows, lengthen};

const NONE: u32 = u32::MAX;
/// A larger pool is given back once it is empty.
const MOST_IDLE: usize = 1 << 16;

/// The flows of one holder through one port. An all-to-all has a bundle for each flow, so it is small.
#[derive(Clone, Copy, Default)]
pub struct Bundle {
    pub holder: PortId,
    port: PortId,
    /// Its flow, unless it has had several at once and so has a list.
    only: FlowId,
    list: u32,
    place_in_reach: u32,
    /// In a bundle that is not in use, the next such one.
    place_at_port: u32,
}

/// A bundle as its holder sees it.
#[derive(Clone, Copy)]
pub struct Reach {
    pub port: PortId,
    bundle: u32,
    pub weight: f64,
}

/// Those of one holder. The ports of the first `awake` are not dormant.
#[derive(Default)]
struct Reaches {
    all: Vec<Reach>,
    awake: usize,
}

#[derive(Clone, Copy, Default)]
struct Seat {
    bundle: u32,
    place: u32,
}

#[derive(Default)]
pub struct Bundles {
    pool: Vec<Bundle>,
    first_spare: Option<u32>,
    lists: Vec<Vec<FlowId>>,
    spare_lists: Vec<u32>,
    by_holder_and_port: HashTable<u32>,
    reach: Vec<Reaches>,
    at_port: Vec<Vec<u32>>,
    /// By flow, one for each port that it crosses.
    seats: Rows<Seat>,
}

#[inline]
fn hash(holder: PortId, port: PortId) -> u64 {
    FxBuildHasher.hash_one((holder, port))
}

/// Gives back most of a long list that has become short, since its flows are now in others.
#[inline]
fn trim<T>(list: &mut Vec<T>) {
    if list.capacity() > 4 * list.len() + 256 {
        list.shrink_to(2 * list.len());
    }
}

impl Bundles {
    pub fn add_port(&mut self) {
        self.reach.push(Reaches::default());
        self.at_port.push(Vec::new());
    }

    /// Every port that the flows of `holder` cross, itself included, but for the dormant ones.
    #[inline]
    pub fn reach(&self, holder: PortId) -> &[Reach] {
        let Reaches { all, awake } = &self.reach[holder as usize];
        &all[..*awake]
    }

    pub fn dormant_reach(&self, holder: PortId) -> &[Reach] {
        let Reaches { all, awake } = &self.reach[holder as usize];
        &all[*awake..]
    }

    pub fn at(&self, port: PortId) -> impl ExactSizeIterator<Item = &Bundle> + Clone {
        self.at_port[port as usize].iter().map(|&bundle| &self.pool[bundle as usize])
    }

    /// Of a bundle that has a holder.
    #[inline]
    pub fn weight(&self, bundle: &Bundle) -> f64 {
        self.reach[bundle.holder as usize].all[bundle.place_in_reach as usize].weight
    }

    #[inline]
    pub fn flows_of<'a>(&'a self, bundle: &'a Bundle) -> &'a [FlowId] {
        if bundle.list == NONE { std::slice::from_ref(&bundle.only) } else { &self.lists[bundle.list as usize] }
    }

    pub fn flows(&self, holder: PortId, port: PortId) -> &[FlowId] {
        self.find(holder, port).map_or(&[], |id| self.flows_of(&self.pool[id as usize]))
    }

    #[inline]
    fn find(&self, holder: PortId, port: PortId) -> Option<u32> {
        let is_it = |&id: &u32| (self.pool[id as usize].holder, self.pool[id as usize].port) == (holder, port);
        self.by_holder_and_port.find(hash(holder, port), is_it).copied()
    }

    /// None of `ports` is dormant.
    pub fn insert(&mut self, flow: FlowId, holder: PortId, ports: &[PortId], shares: Row) {
        self.seats.renew(flow.index(), ports.len());
        for (hop, &port) in ports.iter().enumerate() {
            let seat = match self.find(holder, port) {
                Some(id) => Seat { bundle: id, place: self.join(id, flow) },
                None => Seat { bundle: self.open(holder, port, flow), place: 0 },
            };
            self.seats.get_mut(flow.index())[hop] = seat;
            self.weigh(seat.bundle, shares.get(hop));
        }
    }

    /// None of its ports is dormant.
    pub fn remove(&mut self, flow: FlowId, shares: Row) {
        for hop in 0..self.seats.get(flow.index()).len() {
            let seat = self.seats.get(flow.index())[hop];
            let list = self.lists.get_mut(self.pool[seat.bundle as usize].list as usize);
            let Some(flows) = list.filter(|flows| flows.len() > 1) else {
                self.close(seat.bundle);
                continue;
            };
            flows.swap_remove(seat.place as usize);
            trim(flows);
            if let Some(moved) = flows.get(seat.place as usize)
                && let Some(theirs) =
                    self.seats.get_mut(moved.index()).iter_mut().find(|theirs| theirs.bundle == seat.bundle)
            {
                theirs.place = seat.place;
            }
            self.weigh(seat.bundle, -shares.get(hop));
        }
    }

    /// Moves the bundles at `port`, which all have holders, out of their holders' reach or back into it.
    pub fn set_dormant(&mut self, port: PortId, is_dormant: bool) {
        for position in 0..self.at_port[port as usize].len() {
            let Bundle { holder, place_in_reach, .. } = self.pool[self.at_port[port as usize][position] as usize];
            let awake = &mut self.reach[holder as usize].awake;
            let boundary = *awake - usize::from(is_dormant);
            *awake = boundary + usize::from(!is_dormant);
            self.swap_in_reach(holder, place_in_reach as usize, boundary);
        }
    }

    #[inline]
    fn weigh(&mut self, id: u32, share: f64) {
        let bundle = &self.pool[id as usize];
        if bundle.holder != UNHELD {
            self.reach[bundle.holder as usize].all[bundle.place_in_reach as usize].weight += share;
        }
    }

    #[inline]
    fn swap_in_reach(&mut self, holder: PortId, one: usize, other: usize) {
        if one != other {
            let all = &mut self.reach[holder as usize].all;
            all.swap(one, other);
            self.pool[all[one].bundle as usize].place_in_reach = one as u32;
            self.pool[all[other].bundle as usize].place_in_reach = other as u32;
        }
    }

    /// Returns the flow's place.
    #[inline]
    fn join(&mut self, id: u32, flow: FlowId) -> u32 {
        let bundle = &mut self.pool[id as usize];
        if bundle.list == NONE {
            bundle.list = self.spare_lists.pop().unwrap_or_else(|| {
                self.lists.push(Vec::new());
                self.lists.len() as u32 - 1
            });
            self.lists[bundle.list as usize].push(bundle.only);
        }
        let flows = &mut self.lists[bundle.list as usize];
        flows.push(flow);
        flows.len() as u32 - 1
    }

    fn open(&mut self, holder: PortId, port: PortId, only: FlowId) -> u32 {
        let id = self.first_spare.unwrap_or(self.pool.len() as u32);
        lengthen(&mut self.pool, id as usize + 1, Bundle { place_at_port: NONE, ..Bundle::default() });
        self.first_spare = Some(self.pool[id as usize].place_at_port).filter(|&next| next != NONE);
        let place_at_port = self.at_port[port as usize].len() as u32;
        self.at_port[port as usize].push(id);
        self.pool[id as usize] = Bundle { holder, port, only, list: NONE, place_in_reach: 0, place_at_port };
        if holder != UNHELD {
            let Reaches { all, awake } = &mut self.reach[holder as usize];
            let (last, boundary) = (all.len(), *awake);
            all.push(Reach { port, weight: 0.0, bundle: id });
            (*awake, self.pool[id as usize].place_in_reach) = (boundary + 1, last as u32);
            self.swap_in_reach(holder, last, boundary);
        }
        let hash_of = |&id: &u32| hash(self.pool[id as usize].holder, self.pool[id as usize].port);
        self.by_holder_and_port.insert_unique(hash(holder, port), id, hash_of);
        id
    }

    fn close(&mut self, id: u32) {
        let Bundle { holder, port, list, place_in_reach, place_at_port, .. } = self.pool[id as usize];
        if let Some(flows) = self.lists.get_mut(list as usize) {
            flows.clear();
            // Or every spare list would come to keep the memory of the longest.
            flows.shrink_to(8);
            self.spare_lists.push(list);
        }
        let at_port = &mut self.at_port[port as usize];
        at_port.swap_remove(place_at_port as usize);
        if let Some(&moved) = at_port.get(place_at_port as usize) {
            self.pool[moved as usize].place_at_port = place_at_port;
        }
        trim(at_port);
        if holder != UNHELD {
            let Reaches { all, awake } = &mut self.reach[holder as usize];
            *awake -= 1;
            let (boundary, last) = (*awake, all.len() - 1);
            self.swap_in_reach(holder, place_in_reach as usize, boundary);
            self.swap_in_reach(holder, boundary, last);
            self.reach[holder as usize].all.pop();
            trim(&mut self.reach[holder as usize].all);
        }
        if let Ok(entry) = self.by_holder_and_port.find_entry(hash(holder, port), |&other| other == id) {
            entry.remove();
        }
        self.pool[id as usize].place_at_port = self.first_spare.replace(id).unwrap_or(NONE);
        if self.by_holder_and_port.is_empty() && self.pool.len() > MOST_IDLE {
            (self.pool, self.first_spare, self.by_holder_and_port) = Default::default();
        }
    }
}
