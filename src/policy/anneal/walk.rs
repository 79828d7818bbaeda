//! A placement, and the three moves that change it.

use std::cmp::Reverse;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::Situation;
use crate::model::random::Stream;
use crate::model::{HostId, RackId};

pub struct Walk<'a> {
    situation: &'a Situation<'a>,
    pub hosts: Vec<HostId>,
    free: Vec<u32>,
    /// For each rack, the hosts that the tenant could use, the roomiest first.
    usable: Vec<Vec<HostId>>,
    /// The racks that have such hosts, each with its room.
    racks: Vec<(RackId, u64)>,
    /// The VMs that the last move took, and where from.
    undo: Vec<(usize, HostId)>,
}

impl<'a> Walk<'a> {
    /// `room` is each host's slots that are free or the tenant's own.
    pub fn new(situation: &'a Situation, room: Vec<u32>, hosts: Vec<HostId>, random: &mut Stream) -> Self {
        let topology = &situation.map.topology;
        let usable = topology.racks().map(|rack| {
            let mut hosts: Vec<_> = topology.hosts_in(rack).iter().copied().filter(|h| room[h.index()] > 0).collect();
            hosts.shuffle(random);
            hosts.sort_by_key(|host| Reverse(room[host.index()]));
            hosts
        });
        let usable: Vec<Vec<HostId>> = usable.collect();
        let room_in = |rack: RackId| usable[rack.index()].iter().map(|host| u64::from(room[host.index()])).sum();
        let racks = topology.racks().map(|rack| (rack, room_in(rack))).filter(|&(_, room)| room > 0).collect();
        let mut free = room;
        hosts.iter().for_each(|host| free[host.index()] -= 1);
        Self { situation, hosts, free, usable, racks, undo: Vec::new() }
    }

    /// Exchanges the hosts of two VMs. Like the other moves, it returns whether anything changed.
    pub fn swap(&mut self, random: &mut Stream) -> bool {
        let [a, b] = [(); 2].map(|()| random.random_range(0..self.hosts.len()));
        self.undo.clear();
        self.undo.extend([(a, self.hosts[a]), (b, self.hosts[b])]);
        self.hosts.swap(a, b);
        self.hosts[a] != self.hosts[b]
    }

    /// Moves one VM to a free slot, as often in the rack of another VM as in any rack.
    pub fn shift(&mut self, random: &mut Stream) -> bool {
        const TRIES: usize = 8;
        let vm = random.random_range(0..self.hosts.len());
        for _ in 0..TRIES {
            let rack = if random.random() {
                self.hosts.choose(random).map(|&host| self.situation.map.topology.rack_of(host))
            } else {
                self.racks.choose(random).map(|&(rack, _)| rack)
            };
            let host = rack.and_then(|rack| self.usable[rack.index()].choose(random)).copied();
            if host.is_some_and(|host| self.put(vm, host)) {
                return true;
            }
        }
        false
    }

    /// Moves one VM to `host`, if that is another and has a slot free.
    pub fn put(&mut self, vm: usize, host: HostId) -> bool {
        if self.free[host.index()] == 0 || self.hosts[vm] == host {
            return false;
        }
        self.undo.clear();
        self.lift(vm);
        self.set_down(vm, host);
        true
    }

    /// Moves a random subset of the VMs, or all of them, as close together as possible around a random rack.
    pub fn gather(&mut self, random: &mut Stream) -> bool {
        let mut vms: Vec<usize> = (0..self.hosts.len()).collect();
        vms.shuffle(random);
        if random.random() {
            vms.truncate(random.random_range(1..=vms.len()));
        }
        self.undo.clear();
        vms.iter().for_each(|&vm| self.lift(vm));
        self.sort_racks_around_one(random);
        let hosts = self.racks.iter().flat_map(|(rack, _)| &self.usable[rack.index()]);
        let slots = hosts.flat_map(|&host| std::iter::repeat_n(host, self.free[host.index()] as usize));
        let seats: Vec<(usize, HostId)> = vms.into_iter().zip(slots).collect();
        seats.into_iter().for_each(|(vm, host)| self.set_down(vm, host));
        true
    }

    /// Close means few hops or a wide path; the one decides, and the other breaks its ties.
    fn sort_racks_around_one(&mut self, random: &mut Stream) {
        let Situation { map, capacities, .. } = *self.situation;
        self.racks.shuffle(random);
        let (centre, hops_decide) = (self.racks[0].0, random.random::<bool>());
        self.racks.sort_by_cached_key(|&(rack, room)| {
            let hops = map.path(centre, rack).len();
            let [sending, receiving] = capacities.host(self.usable[rack.index()][0]);
            let width = capacities.across(map, centre, rack).min(sending).min(receiving);
            // The bits of a positive float are in the order of its value.
            (rack != centre, if hops_decide { hops } else { 0 }, Reverse(width.to_bits()), hops, Reverse(room))
        });
    }

    /// Takes the last move back.
    pub fn undo(&mut self) {
        let undo = std::mem::take(&mut self.undo);
        undo.iter().for_each(|&(vm, _)| self.free[self.hosts[vm].index()] += 1);
        undo.iter().for_each(|&(vm, host)| self.set_down(vm, host));
        self.undo = undo;
    }

    pub fn jump_to(&mut self, hosts: &[HostId]) {
        self.undo = hosts.iter().copied().enumerate().collect();
        self.undo();
    }

    fn lift(&mut self, vm: usize) {
        self.undo.push((vm, self.hosts[vm]));
        self.free[self.hosts[vm].index()] += 1;
    }

    fn set_down(&mut self, vm: usize, host: HostId) {
        self.hosts[vm] = host;
        self.free[host.index()] -= 1;
    }
}
