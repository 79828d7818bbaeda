//! Pins each flow to its path with a host route at every hop, for its data and for its ACKs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::{Domain, Socket, Type};

use crate::address;
use crate::error::{Context, Result};
use crate::netlink::route;
use crate::network::{Network, needs};
use crate::plan::{Link, Tcp};
use crate::port::Counters;

struct Pinned {
    route: Vec<usize>,
    tcp: Tcp,
    class: u8,
    /// Every link that the flow's data has been sent over. An old path stays set up, for the packets still on it.
    crossed: BTreeSet<usize>,
}

pub struct Paths {
    pub network: Network,
    flows: HashMap<usize, Pinned>,
    /// How many flows send data over each link, for the links that have any.
    pub loaded: BTreeMap<usize, usize>,
    /// Every link that has ever been on a flow's way, out or back.
    used: BTreeSet<usize>,
}

impl Paths {
    pub fn new(network: Network) -> Self {
        Self { network, flows: HashMap::new(), loaded: BTreeMap::new(), used: BTreeSet::new() }
    }

    /// The node and the address of the sender, then of the receiver.
    fn ends(&self, flow: usize, route: &[usize]) -> [(usize, Ipv4Addr); 2] {
        let links = &self.network.plan.links;
        [
            (links[route[0]].from, address::of_sender(flow)),
            (links[route[route.len() - 1]].to, address::of_receiver(flow)),
        ]
    }

    /// Pins a new flow, and returns a bound socket at its sender and one at its receiver.
    pub fn open(&mut self, flow: usize, route: Vec<usize>, kind: Type, tcp: Tcp) -> Result<[Socket; 2]> {
        let [sender, receiver] = self.ends(flow, &route).map(|(node, address)| -> io::Result<Socket> {
            let node = &self.network.nodes[node];
            node.netlink.apply([route::claim(address)])?;
            node.enter()?;
            let socket = Socket::new(Domain::IPV4, kind.nonblocking(), None)?;
            socket.bind(&SocketAddrV4::new(address, 0).into())?;
            Ok(socket)
        });
        self.flows.insert(flow, Pinned { route: Vec::new(), tcp, class: 0, crossed: BTreeSet::new() });
        self.reroute(flow, route)?;
        Ok([sender.to("open a flow's socket")?, receiver.to("open a flow's socket")?])
    }

    pub fn reroute(&mut self, flow: usize, route: Vec<usize>) -> Result<()> {
        let Some(pinned) = self.flows.get_mut(&flow) else { return Ok(()) };
        admit(&mut self.network, flow, &route, pinned.class)?;
        // Each direction is set from its far end, so that no packet meets a router that is not ready.
        let data = route.iter().rev().map(|&link| (link, address::of_receiver(flow)));
        let acks = route.iter().map(|&link| (link ^ 1, address::of_sender(flow)));
        for (link, destination) in data.chain(acks) {
            self.network.route_with(destination.into(), &[link], &pinned.tcp).to("pin a flow's path")?;
            self.used.insert(link);
        }
        pinned.crossed.extend(&route);
        route.iter().for_each(|&link| *self.loaded.entry(link).or_default() += 1);
        let old = std::mem::replace(&mut pinned.route, route);
        self.unload(&old)
    }

    /// Readies the queues that `flow` will use in `class`.
    pub fn reclass(&mut self, flow: usize, class: u8) -> Result<()> {
        let Some(pinned) = self.flows.get_mut(&flow) else { return Ok(()) };
        pinned.class = class;
        admit(&mut self.network, flow, &pinned.route, class)
    }

    pub fn close(&mut self, flow: usize) -> Result<()> {
        let Some(pinned) = self.flows.remove(&flow) else { return Ok(()) };
        self.unload(&pinned.route)?;
        let mut routes = BTreeSet::new();
        for link in pinned.crossed {
            let Link { from, to, .. } = self.network.plan.links[link];
            routes.extend([(from, address::of_receiver(flow)), (to, address::of_sender(flow))]);
            let (port, netlink) = self.network.port(link);
            port.dismiss(netlink, flow).to("free a flow's queue")?;
        }
        let routes = routes.into_iter().map(|(node, address)| (node, route::remove(address.into())));
        let addresses = self.ends(flow, &pinned.route).map(|(node, address)| (node, route::release(address)));
        let apply = |(node, request): (usize, _)| self.network.nodes[node].netlink.apply([request]);
        routes.chain(addresses).try_for_each(apply).to("release a flow's path")
    }

    pub fn counters(&self) -> Result<Vec<(usize, Counters)>> {
        self.used.iter().map(|&link| Ok((link, self.network.counters(link)?))).collect()
    }

    fn unload(&mut self, route: &[usize]) -> Result<()> {
        for &link in route {
            if let Some(count @ 2..) = self.loaded.get_mut(&link) {
                *count -= 1;
            } else {
                self.loaded.remove(&link);
                self.network.set_burst(link, Link::BURST)?;
            }
        }
        Ok(())
    }
}

fn admit(network: &mut Network, flow: usize, route: &[usize], class: u8) -> Result<()> {
    route.iter().try_for_each(|&link| {
        let (port, netlink) = network.port(link);
        needs("cls_u32", port.admit(netlink, flow, class), "give a flow its queue")
    })
}
