//! Switches that choose each packet's next hop as it arrives.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Network;
use super::layout::Layout;
use super::paths::Goal;
use crate::fabric::Setup;
use crate::fabric::packet::target::Site;
use crate::model::{Bytes, NodeId, Result, Time, random};
use crate::transport::{self, Balancer, NextHop, NextHops, Packet};

const AT_HOST: u32 = u32::MAX;

/// Empty under ECMP.
#[derive(Default)]
pub struct Balancing {
    /// By port: a position in `switches`.
    switch_of: Vec<u32>,
    switches: Vec<Switch>,
    /// Sets of ports, end to end. Most of a switch's destinations share one.
    ports: Vec<u32>,
    sets: FxHashMap<Vec<u32>, Range<u32>>,
    /// The first position that a balancer gave beyond its next hops, with their number and the time.
    pub fault: Option<(usize, usize, Time)>,
}

struct Switch {
    node: NodeId,
    balancer: Box<dyn Balancer>,
    /// By gateway: where the next hops are in `ports`. It is empty if there are none, or they have not been sought.
    table: Vec<Range<u32>>,
}

impl Balancing {
    pub fn new(setup: &Setup, layout: &Layout, part: usize) -> Result<Self> {
        let (mut balancing, topology) = (Self::default(), &setup.topology);
        let Some(make) = setup.congestion.balancer(&topology.balance)? else { return Ok(balancing) };
        let seed = random::derive(setup.seed, "packet.balancers");
        for node in layout.links[part].iter().map(|&link| topology.link(link).from) {
            if !topology.is_host(node) && balancing.switches.last().is_none_or(|last| last.node != node) {
                let balancer = make(&transport::Switch { node, seed: random::mix(seed, node.0.into()) });
                let balancer = balancer.map_err(|error| error.at_key(&topology.balance.name).at_key("topology"))?;
                balancing.switches.push(Switch { node, balancer, table: Vec::new() });
            }
            balancing.switch_of.push(if topology.is_host(node) {
                AT_HOST
            } else {
                balancing.switches.len() as u32 - 1
            });
        }
        Ok(balancing)
    }

    /// A link has failed or come back.
    pub fn forget_routes(&mut self) {
        self.switches.iter_mut().for_each(|switch| switch.table.clear());
    }

    #[cold]
    fn learn_route(&mut self, switch: usize, Goal { gateway, gateway_index, .. }: Goal, layout: &Layout) -> Range<u32> {
        let switch = &mut self.switches[switch];
        let links = layout.router().map(|mut router| router.next_hops(switch.node, gateway)).unwrap_or_default();
        let set = self.sets.entry(links.into_iter().map(|link| layout.site(link).index() as u32).collect());
        let set = set.or_insert_with_key(|ports| {
            self.ports.extend(ports);
            (self.ports.len() - ports.len()) as u32..self.ports.len() as u32
        });
        switch.table.resize(switch.table.len().max(gateway_index as usize + 1), 0..0);
        switch.table[gateway_index as usize] = set.clone();
        set.clone()
    }
}

impl Network {
    /// As [`Network::forward`], for a packet that has come in by the port that is its target.
    #[inline(never)]
    pub(super) fn balance(&mut self, position: usize) -> bool {
        let packet = *self.calendar.event(position);
        let (ingress, goal) = (packet.target.index(), self.paths.goal(packet.hop));
        let switch = self.balancing.switch_of[ingress] as usize;
        let Some(Switch { node, table, .. }) = self.balancing.switches.get(switch) else {
            self.calendar.event_mut(position).target = goal.end;
            return false;
        };
        let port = if *node == goal.gateway {
            Some(goal.last_port.index())
        } else {
            let known = table.get(goal.gateway_index as usize).filter(|set| !set.is_empty()).cloned();
            let set =
                known.unwrap_or_else(|| self.balancing.learn_route(switch, self.paths.goal(packet.hop), &self.layout));
            let (size, flow) = (Bytes::new(packet.size.into()), goal.flow_hash.into());
            let seen = Packet { now: packet.at, flow, destination: goal.host, size, is_data: packet.kind.is_data() };
            self.choose(switch, set, &seen)
        };
        match port {
            Some(port) => self.send::<false>(port, position, packet.hop, self.far_ends[port]),
            None => self.ports[ingress].drops += 1,
        }
        true
    }

    /// `None` if the switch is cut off from the packet's destination.
    #[inline(always)]
    fn choose(&mut self, switch: usize, set: Range<u32>, packet: &Packet) -> Option<usize> {
        let choices = &self.balancing.ports[set.start as usize..set.end as usize];
        if choices.len() < 2 {
            return choices.first().map(|&port| port as usize);
        }
        let look = |position: usize| {
            let index = choices[position] as usize;
            let (wire, port) = (&self.wires[index], &self.ports[index]);
            let queue = port.bytes_in(wire.idle_at - packet.now) + port.queued();
            NextHop {
                link: self.layout.link(Site::new(self.part, index)),
                queue,
                rate: port.rate(),
                is_paused: port.paused != 0,
            }
        };
        let position = self.balancing.switches[switch].balancer.choose(packet, &NextHops::new(choices.len(), &look));
        let port = choices.get(position).map(|&port| port as usize);
        if port.is_none() {
            self.balancing.fault.get_or_insert((position, choices.len(), packet.now));
            self.interrupt(packet.now);
        }
        port
    }
}
