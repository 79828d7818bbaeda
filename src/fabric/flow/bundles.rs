//! Which flows cross each port, bundled by the port that holds them.

use rustc_hash::FxHashMap;

use super::port::{PortId, UNHELD};
use super::shares::Row;
use crate::model::FlowId;
use crate::model::rows::Rows;

/// The flows of one holder through one port.
#[derive(Default)]
pub struct Bundle {
    pub holder: PortId,
    pub flows: Vec<FlowId>,
    port: PortId,
    place_in_reach: usize,
    place_at_port: usize,
}

/// A bundle as its holder sees it.
#[derive(Clone, Copy)]
pub struct Reach {
    pub port: PortId,
    bundle: u32,
    pub weight: f64,
}

#[derive(Clone, Copy, Default)]
struct Seat {
    bundle: u32,
    place: u32,
}

#[derive(Default)]
pub struct Bundles {
    pool: Vec<Bundle>,
    spare: Vec<u32>,
    by_holder_and_port: FxHashMap<(PortId, PortId), u32>,
    reach: Vec<Vec<Reach>>,
    at_port: Vec<Vec<u32>>,
    /// By flow, one for each port that it crosses.
    seats: Rows<Seat>,
}

impl Bundles {
    pub fn add_port(&mut self) {
        self.reach.push(Vec::new());
        self.at_port.push(Vec::new());
    }

    /// Every port that the flows of `holder` cross, itself included.
    pub fn reach(&self, holder: PortId) -> &[Reach] {
        &self.reach[holder as usize]
    }

    pub fn at(&self, port: PortId) -> impl Iterator<Item = &Bundle> {
        self.at_port[port as usize].iter().map(|&bundle| &self.pool[bundle as usize])
    }

    /// Of a bundle that has a holder.
    pub fn weight(&self, bundle: &Bundle) -> f64 {
        self.reach[bundle.holder as usize][bundle.place_in_reach].weight
    }

    pub fn flows(&self, holder: PortId, port: PortId) -> &[FlowId] {
        self.by_holder_and_port.get(&(holder, port)).map_or(&[], |&bundle| &self.pool[bundle as usize].flows)
    }

    pub fn insert(&mut self, flow: FlowId, holder: PortId, ports: &[PortId], shares: Row) {
        self.seats.renew(flow.index(), ports.len());
        for (hop, &port) in ports.iter().enumerate() {
            let id = self.by_holder_and_port.get(&(holder, port)).copied().unwrap_or_else(|| self.open(holder, port));
            let bundle = &mut self.pool[id as usize];
            self.seats.get_mut(flow.index())[hop] = Seat { bundle: id, place: bundle.flows.len() as u32 };
            bundle.flows.push(flow);
            if holder != UNHELD {
                self.reach[holder as usize][bundle.place_in_reach].weight += shares.get(hop);
            }
        }
    }

    pub fn remove(&mut self, flow: FlowId, shares: Row) {
        for hop in 0..self.seats.get(flow.index()).len() {
            let seat = self.seats.get(flow.index())[hop];
            let bundle = &mut self.pool[seat.bundle as usize];
            bundle.flows.swap_remove(seat.place as usize);
            if let Some(moved) = bundle.flows.get(seat.place as usize)
                && let Some(theirs) =
                    self.seats.get_mut(moved.index()).iter_mut().find(|theirs| theirs.bundle == seat.bundle)
            {
                theirs.place = seat.place;
            }
            if bundle.holder != UNHELD {
                self.reach[bundle.holder as usize][bundle.place_in_reach].weight -= shares.get(hop);
            }
            if bundle.flows.is_empty() {
                self.close(seat.bundle);
            }
        }
    }

    fn open(&mut self, holder: PortId, port: PortId) -> u32 {
        let id = self.spare.pop().unwrap_or_else(|| {
            self.pool.push(Bundle::default());
            self.pool.len() as u32 - 1
        });
        let bundle = &mut self.pool[id as usize];
        (bundle.holder, bundle.port, bundle.place_at_port) = (holder, port, self.at_port[port as usize].len());
        self.at_port[port as usize].push(id);
        if holder != UNHELD {
            bundle.place_in_reach = self.reach[holder as usize].len();
            self.reach[holder as usize].push(Reach { port, weight: 0.0, bundle: id });
        }
        self.by_holder_and_port.insert((holder, port), id);
        id
    }

    fn close(&mut self, id: u32) {
        let Bundle { holder, port, place_in_reach, place_at_port, ref mut flows } = self.pool[id as usize];
        // Or every spare bundle would come to keep the memory of the largest.
        flows.shrink_to(8);
        let at_port = &mut self.at_port[port as usize];
        at_port.swap_remove(place_at_port);
        if let Some(&moved) = at_port.get(place_at_port) {
            self.pool[moved as usize].place_at_port = place_at_port;
        }
        if holder != UNHELD {
            let reach = &mut self.reach[holder as usize];
            reach.swap_remove(place_in_reach);
            if let Some(moved) = reach.get(place_in_reach) {
                self.pool[moved.bundle as usize].place_in_reach = place_in_reach;
            }
        }
        self.by_holder_and_port.remove(&(holder, port));
        self.spare.push(id);
    }
}
