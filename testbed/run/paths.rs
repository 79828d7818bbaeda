//! Pins each flow to its path with a host route at every hop, for its data and for its ACKs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::{Domain, Socket, Type};

use crate::testbed::address;
use crate::testbed::error::{Context, Result};
use crate::testbed::netlink::route;
use crate::testbed::network::{Network, needs};
use crate::testbed::plan::{Link, Tcp};

struct Pinned {
    route: Vec<usize>,
    class: u8,
    tcp: Tcp,
    /// Every link that the flow's data has been sent over. An old path stays set up, for the packets still on it.
    crossed: BTreeSet<usize>,
}

#[derive(Default)]
pub struct Paths {
    flows: HashMap<usize, Pinned>,
    /// How many flows send data over each link, for the links that have any.
    pub loaded: BTreeMap<usize, usize>,
    /// Every link that has ever been on a flow's way, out or back.
    pub used: BTreeSet<usize>,
}

impl Paths {
    /// Pins a new flow, and returns a bound socket at its sender and one at its receiver.
    pub fn open(
        &mut self,
        network: &mut Network,
        flow: usize,
        route: Vec<usize>,
        tcp: Tcp,
        kind: Type,
    ) -> Result<[Socket; 2]> {
        let [sender, receiver] = ends(network, flow, &route).map(|(node, address)| -> io::Result<Socket> {
            let node = &network.nodes[node];
            node.netlink.apply([route::claim(address)])?;
            node.enter()?;
            let socket = Socket::new(Domain::IPV4, kind.nonblocking(), None)?;
            socket.bind(&SocketAddrV4::new(address, 0).into())?;
            Ok(socket)
        });
        self.flows.insert(flow, Pinned { route: Vec::new(), class: 0, tcp, crossed: BTreeSet::new() });
        self.reroute(network, flow, route)?;
        Ok([sender.to("open a flow's socket")?, receiver.to("open a flow's socket")?])
    }

    pub fn reroute(&mut self, network: &mut Network, flow: usize, route: Vec<usize>) -> Result<()> {
        let Some(pinned) = self.flows.get_mut(&flow) else { return Ok(()) };
        admit(network, flow, &route, pinned.class)?;
        network.wire.iter().for_each(|wire| wire.pin(flow, Some(route.clone())));
        // Each direction is set from its far end, so that no packet meets a router that is not ready.
        let data = route.iter().rev().map(|&link| (link, address::of_receiver(flow)));
        let acks = route.iter().map(|&link| (link ^ 1, address::of_sender(flow)));
        for (link, destination) in data.chain(acks).filter(|&(link, _)| network.has_port(link)) {
            network.route(destination.into(), &[link], &pinned.tcp, true).to("pin a flow's path")?;
            self.used.insert(link);
        }
        pinned.crossed.extend(&route);
        route.iter().for_each(|&link| *self.loaded.entry(link).or_default() += 1);
        let old = std::mem::replace(&mut pinned.route, route);
        self.unload(network, &old)
    }

    /// Pins again the flows on a cable that has been laid anew.
    pub fn restore(&mut self, network: &mut Network, cable: usize) -> Result<()> {
        let crossing = self.flows.iter().filter(|(_, pinned)| pinned.route.iter().any(|link| link | 1 == cable | 1));
        let routes: Vec<_> = crossing.map(|(&flow, pinned)| (flow, pinned.route.clone())).collect();
        routes.into_iter().try_for_each(|(flow, route)| self.reroute(network, flow, route))
    }

    /// Readies the queues that `flow` will use in `class`.
    pub fn reclass(&mut self, network: &mut Network, flow: usize, class: u8) -> Result<()> {
        let Some(pinned) = self.flows.get_mut(&flow) else { return Ok(()) };
        pinned.class = class;
        admit(network, flow, &pinned.route, class)
    }

    pub fn close(&mut self, network: &mut Network, flow: usize) -> Result<()> {
        let Some(pinned) = self.flows.remove(&flow) else { return Ok(()) };
        self.unload(network, &pinned.route)?;
        network.wire.iter().for_each(|wire| wire.pin(flow, None));
        let mut routes = BTreeSet::new();
        for link in pinned.crossed {
            let Link { from, to, .. } = network.plan.links[link];
            routes.extend([(from, address::of_receiver(flow)), (to, address::of_sender(flow))]);
            network
                .port(link)
                .map_or(Ok(()), |(port, netlink)| port.dismiss(netlink, flow))
                .to("free a flow's queue")?;
        }
        let routes = routes.into_iter().map(|(node, address)| (node, route::remove(address.into())));
        let addresses = ends(network, flow, &pinned.route).map(|(node, address)| (node, route::release(address)));
        let apply =
            |(node, request): (usize, _)| match network.nodes.get(node).map(|node| node.netlink.apply([request])) {
                // A route goes with its cable, when that is laid anew.
                Some(Err(cause)) if cause.raw_os_error() != Some(libc::ESRCH) => Err(cause),
                _ => Ok(()),
            };
        routes.chain(addresses).try_for_each(apply).to("release a flow's path")
    }

    pub fn close_all(&mut self, network: &mut Network) -> Result<()> {
        let flows: Vec<usize> = self.flows.keys().copied().collect();
        flows.into_iter().try_for_each(|flow| self.close(network, flow))
    }

    fn unload(&mut self, network: &mut Network, route: &[usize]) -> Result<()> {
        for &link in route {
            if let Some(count @ 2..) = self.loaded.get_mut(&link) {
                *count -= 1;
            } else {
                self.loaded.remove(&link);
                network.set_burst(link, network.plan.idle_burst())?;
            }
        }
        Ok(())
    }
}

/// The node and the address of the sender, then of the receiver.
fn ends(network: &Network, flow: usize, route: &[usize]) -> [(usize, Ipv4Addr); 2] {
    let links = &network.plan.links;
    [(links[route[0]].from, address::of_sender(flow)), (links[route[route.len() - 1]].to, address::of_receiver(flow))]
}

fn admit(network: &mut Network, flow: usize, route: &[usize], class: u8) -> Result<()> {
    route.iter().try_for_each(|&link| {
        let admitted = network.port(link).map_or(Ok(()), |(port, netlink)| port.admit(netlink, flow, class));
        needs("cls_u32", admitted, "give a flow its queue")
    })
}
