//! The network that fabrics are tested on.

use std::sync::Arc;

use crate::fabric::Setup;
use crate::model::{Bytes, LinkId, NodeId, Rate, Route, Time, Transport};
use crate::topology::{Link, Port, Queue, Topology};

/// Two racks joined through two cores, with one rate everywhere and `fair` ports.
pub struct TwoRacks {
    pub topology: Arc<Topology>,
    hosts_per_rack: usize,
}

impl TwoRacks {
    pub fn new(hosts_per_rack: usize, rate: Rate, delay: Time) -> Self {
        let hosts = 2 * hosts_per_rack;
        let routers = ["tor0", "tor1", "core0", "core1"].map(String::from);
        let names = (0..hosts).map(|host| format!("h{host}")).chain(routers).collect();
        let host_cables = (0..hosts).map(|host| (host, hosts + host / hosts_per_rack));
        let uplinks = (0..4).map(|uplink| (hosts + uplink / 2, hosts + 2 + uplink % 2));
        let link = |from: usize, to: usize| {
            let buffer = (from >= hosts).then_some(Bytes::new(150_000));
            let port = Port { buffer, queue: Queue::Fair, ..Port::default() };
            Link {
                from: NodeId::new(from),
                to: NodeId::new(to),
                rate,
                delay,
                loss: 0.0,
                jitter: Time::ZERO,
                reorder: 0.0,
                port,
            }
        };
        let links = host_cables.chain(uplinks).flat_map(|(a, b)| [link(a, b), link(b, a)]).collect();
        Self { topology: Arc::new(Topology::new(hosts, names, links, |_| 0)), hosts_per_rack }
    }

    pub fn setup(&self) -> Setup {
        let topology = Arc::clone(&self.topology);
        Setup { uses_classes: true, ..Setup::new(topology, Transport::default(), 1) }
    }

    /// From one host to another, through `core` if they are in different racks.
    pub fn route(&self, from: usize, to: usize, core: usize) -> Route {
        let (from_rack, to_rack) = (from / self.hosts_per_rack, to / self.hosts_per_rack);
        let host_link = |host: usize| LinkId::new(2 * host);
        let uplink = |rack: usize| LinkId::new(2 * (self.topology.host_count() + 2 * rack + core));
        let mut route = Route::from_slice(&[host_link(from)]);
        if from_rack != to_rack {
            route.extend([uplink(from_rack), uplink(to_rack).reverse()]);
        }
        route.push(host_link(to).reverse());
        route
    }
}
