//! A placement in the making, which knows where each container may go. Every placer works through it.

use std::cmp::Reverse;

use super::counts::Counts;
use crate::model::{Error, Result};
use crate::workload::cluster::{Cluster, Level, Placement, Resources};

/// What is taken of a node or a machine, and what may be.
#[derive(Clone, Copy, Default)]
pub struct Fill {
    pub used: Resources,
    pub room: Resources,
}

impl Fill {
    #[inline]
    pub fn takes(self, demand: Resources) -> bool {
        (self.used + demand).fits_in(self.room)
    }

    /// How full it would be with `demand`, in its fuller resource.
    #[inline]
    pub fn share_with(self, demand: Resources) -> f64 {
        (self.used + demand).dominant_share(self.room)
    }
}

#[derive(Clone, Copy)]
struct Seat {
    node: usize,
    /// Its position among the node's residents.
    position: usize,
}

pub struct Packing<'a> {
    pub cluster: &'a Cluster,
    seats: Vec<Option<Seat>>,
    residents: Vec<Vec<usize>>,
    nodes: Vec<Fill>,
    machines: Vec<Fill>,
    /// How many more containers each machine takes.
    vacancies: Vec<isize>,
    /// These three are kept only for services that have a rule about them.
    on_machine: Counts,
    in_rack: Counts,
    /// The most racks that a service can still come to be on: those it is on, and one for each unplaced replica.
    reach: Vec<u32>,
}

impl<'a> Packing<'a> {
    fn empty(cluster: &'a Cluster) -> Self {
        let nodes: Vec<Fill> =
            (0..cluster.nodes.len()).map(|node| Fill { used: Resources::ZERO, room: cluster.room(node) }).collect();
        let machines = cluster.machines.iter().map(|machine| Fill {
            used: Resources::ZERO,
            room: machine.nodes.clone().map(|node| cluster.room(node)).sum(),
        });
        Self {
            cluster,
            seats: vec![None; cluster.containers.len()],
            residents: vec![Vec::new(); nodes.len()],
            nodes,
            machines: machines.collect(),
            vacancies: cluster
                .machines
                .iter()
                .map(|machine| machine.max_containers.map_or(isize::MAX, |most| most.min(u32::MAX as usize) as isize))
                .collect(),
            on_machine: Counts::new(cluster.services.len(), cluster.machines.len()),
            in_rack: Counts::new(cluster.services.len(), cluster.racks.len()),
            reach: cluster.services.iter().map(|service| service.replicas() as u32).collect(),
        }
    }

    /// With only the pinned containers placed.
    pub fn new(cluster: &'a Cluster) -> Result<Self> {
        let mut packing = Self::empty(cluster);
        let mut pinned: Vec<_> =
            packing.largest_first().into_iter().filter_map(|c| Some((c, cluster.containers[c].pin.clone()?))).collect();
        let present = |container: usize| cluster.current.as_ref().map(|current| current[container]);
        // Those with no choice of VM go first, and then those that are in place already.
        pinned.sort_by_key(|(c, pin)| (pin.len() > 1, present(*c).is_none_or(|node| !pin.contains(&node))));
        for (container, pin) in pinned {
            let node = present(container).into_iter().chain(pin.clone()).find(|&node| packing.admits(container, node));
            packing.put(container, node.ok_or_else(|| packing.refuse_pin(container, pin.start))?);
        }
        Ok(packing)
    }

    fn refuse_pin(&self, container: usize, node: usize) -> Error {
        let (cluster, Fill { used, room }) = (self.cluster, self.nodes[node]);
        let service = cluster.service_of(container);
        let reason = match (used + service.demand).shortage(room, cluster.has_units) {
            Some((resource, needed, offered)) => format!("that takes {needed} of {resource}, and there are {offered}"),
            None => format!(
                "that breaks a rule on where `{}` may be, such as `allowed`, `max_per_machine` or `min_racks`",
                service.name
            ),
        };
        let (name, host) = (&cluster.containers[container].name, &cluster.machine_of(node).name);
        Error::input(format!("`{name}` is pinned to `{host}`, but {reason}"))
    }

    /// Exactly `placement`, whether or not it meets the constraints.
    pub fn of(cluster: &'a Cluster, placement: &Placement) -> Self {
        let mut packing = Self::empty(cluster);
        placement.0.iter().enumerate().for_each(|(container, &node)| packing.put(container, node));
        packing
    }

    /// The containers that are not placed yet, in falling order of their dominant demand.
    pub fn largest_first(&self) -> Vec<usize> {
        let unplaced = (0..self.seats.len()).filter(|&container| self.seats[container].is_none());
        self.largest_groups_first(unplaced.map(|container| [container]).collect()).into_flattened()
    }

    /// Groups of containers in falling order of their dominant demand.
    pub fn largest_groups_first<G: AsRef<[usize]>>(&self, mut groups: Vec<G>) -> Vec<G> {
        let typical = self.cluster.typical_machine();
        // Numbers from zero up are in the same order as their bits.
        groups.sort_by_cached_key(|group| Reverse(self.demand_of(group.as_ref()).dominant_share(typical).to_bits()));
        groups
    }

    /// The containers of `services` that are not placed yet.
    pub fn unplaced_of(&self, services: &[usize]) -> Vec<usize> {
        let containers = services.iter().flat_map(|&service| self.cluster.services[service].containers.clone());
        containers.filter(|&container| self.seats[container].is_none()).collect()
    }

    #[inline]
    pub fn demand(&self, container: usize) -> Resources {
        self.cluster.service_of(container).demand
    }

    pub fn demand_of(&self, containers: &[usize]) -> Resources {
        containers.iter().map(|&container| self.demand(container)).sum()
    }

    #[inline]
    pub fn node_of(&self, container: usize) -> Option<usize> {
        self.seats[container].map(|seat| seat.node)
    }

    #[inline]
    pub fn machine_of(&self, container: usize) -> Option<usize> {
        self.node_of(container).map(|node| self.cluster.nodes[node].machine)
    }

    #[inline]
    pub fn residents(&self, node: usize) -> &[usize] {
        &self.residents[node]
    }

    #[inline]
    pub fn node(&self, node: usize) -> Fill {
        self.nodes[node]
    }

    #[inline]
    pub fn machine(&self, machine: usize) -> Fill {
        self.machines[machine]
    }

    /// Whether the rules other than capacity let an unplaced container go on `machine`.
    #[inline]
    pub fn permits(&self, container: usize, machine: usize) -> bool {
        let index = self.cluster.containers[container].service;
        let service = &self.cluster.services[index];
        let rack = self.cluster.machines[machine].rack;
        let is_absent = |&(other, level): &(usize, Level)| match level {
            Level::Machine => self.on_machine.get(other, machine) == 0,
            _ => self.in_rack.get(other, rack) == 0,
        };
        service.allows(machine)
            && service.apart.iter().all(is_absent)
            && service.max_per_machine.is_none_or(|most| self.on_machine.get(index, machine) < most)
            && (service.min_racks == 1 || self.reach[index] > service.min_racks || self.in_rack.get(index, rack) == 0)
    }

    /// How many more containers the machine of `node` takes, whatever their size.
    #[inline]
    pub fn vacancies(&self, node: usize) -> isize {
        self.vacancies[self.cluster.nodes[node].machine]
    }

    /// Whether an unplaced container may go on `node`.
    #[inline]
    pub fn admits(&self, container: usize, node: usize) -> bool {
        self.nodes[node].takes(self.demand(container))
            && self.vacancies(node) > 0
            && self.cluster.containers[container].pin.as_ref().is_none_or(|pin| pin.contains(&node))
            && self.permits(container, self.cluster.nodes[node].machine)
    }

    /// The first node of `machine` that admits an unplaced container.
    #[inline]
    pub fn node_on(&self, container: usize, machine: usize) -> Option<usize> {
        self.cluster.machines[machine].nodes.clone().find(|&node| self.admits(container, node))
    }

    #[inline]
    pub fn put(&mut self, container: usize, node: usize) {
        self.seats[container] = Some(Seat { node, position: self.residents[node].len() });
        self.residents[node].push(container);
        self.count(container, node, 1);
    }

    /// Takes a container off its node, if it is on one.
    #[inline]
    pub fn lift(&mut self, container: usize) {
        let Some(Seat { node, position }) = self.seats[container].take() else { return };
        self.residents[node].swap_remove(position);
        if let Some(&last) = self.residents[node].get(position) {
            self.seats[last] = Some(Seat { node, position });
        }
        self.count(container, node, -1);
    }

    #[inline]
    fn count(&mut self, container: usize, node: usize, change: i32) {
        let (index, machine) = (self.cluster.containers[container].service, self.cluster.nodes[node].machine);
        let service = &self.cluster.services[index];
        self.nodes[node].used += service.demand * f64::from(change);
        self.machines[machine].used += service.demand * f64::from(change);
        self.vacancies[machine] -= change as isize;
        if service.max_per_machine.is_some() || !service.apart.is_empty() {
            self.on_machine.add(index, machine, change);
        }
        if service.min_racks > 1 || !service.apart.is_empty() {
            let after = self.in_rack.add(index, self.cluster.machines[machine].rack, change);
            let has_company = after > u32::from(change > 0);
            self.reach[index] = self.reach[index].wrapping_add_signed(if has_company { -change } else { 0 });
        }
    }

    /// Whether `machine` has room for `piece` as a whole, and can take its first container.
    #[inline]
    pub fn suits(&self, piece: &Piece, machine: usize) -> bool {
        self.machines[machine].takes(piece.demand) && self.node_on(piece.containers[0], machine).is_some()
    }

    /// Places containers that belong together. `choose` names a machine that [suits](Self::suits) a piece, or none
    /// to have the piece halved. What a rule keeps off that machine is a new piece; what fits nowhere stays unplaced.
    pub fn put_in_pieces(&mut self, containers: Vec<usize>, mut choose: impl FnMut(&Self, &Piece) -> Option<usize>) {
        let mut pieces = vec![containers];
        while let Some(containers) = pieces.pop() {
            if containers.is_empty() {
                continue;
            }
            let mut piece = Piece { demand: self.demand_of(&containers), containers };
            match choose(self, &piece) {
                Some(machine) => pieces.push(self.put_on(piece, machine)),
                None if piece.containers.len() == 1 => {}
                None => pieces.extend([piece.containers.split_off(piece.containers.len() / 2), piece.containers]),
            }
        }
    }

    /// Puts a piece in one VM if one has room, or else in the machine's VMs in turn. Returns what is left over.
    pub fn put_on(&mut self, mut piece: Piece, machine: usize) -> Vec<usize> {
        let whole = self.cluster.machines[machine].nodes.clone().find(|&node| self.nodes[node].takes(piece.demand));
        piece.containers.retain(|&container| {
            let node = whole.filter(|&node| self.admits(container, node)).or_else(|| self.node_on(container, machine));
            node.inspect(|&node| self.put(container, node)).is_none()
        });
        piece.containers
    }

    /// Puts each of these unplaced containers in turn where `current` has it, if it is still admitted there.
    pub fn keep_where_room(&mut self, containers: impl IntoIterator<Item = usize>, current: &Placement) {
        for container in containers {
            if self.admits(container, current[container]) {
                self.put(container, current[container]);
            }
        }
    }

    /// The placement, if every container is placed.
    pub fn placement(&self) -> Option<Placement> {
        self.seats.iter().map(|seat| Some(seat.as_ref()?.node)).collect::<Option<_>>().map(Placement)
    }
}

/// At least one container.
pub struct Piece {
    pub containers: Vec<usize>,
    pub demand: Resources,
}

/// Of the `places` that are `able`, the first with the lowest `share`. `able` is asked only where it matters.
#[inline]
pub fn emptiest(
    places: impl Iterator<Item = usize>,
    share: impl Fn(usize) -> f64,
    able: impl Fn(usize) -> bool,
) -> Option<usize> {
    let better = |best: (f64, Option<usize>), place| match share(place) {
        share if share < best.0 && able(place) => (share, Some(place)),
        _ => best,
    };
    places.fold((f64::INFINITY, None), better).1
}
