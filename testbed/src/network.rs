//! Builds a plan: a namespace for each node, and a shaped veth pair for each cable.

use std::io;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::address::{self, LOOPBACK_INDEX};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::namespace::{self, Namespace, Setting};
use crate::netlink::link::{self, End};
use crate::netlink::route::{self, Prefix};
use crate::netlink::{Netlink, Request};
use crate::plan::{Link, Plan, Sizes, Tcp};
use crate::port::{Counters, Port};
use crate::relay::Relay;

/// What a run or a lab asks for beyond the plan.
pub struct Extras {
    pub hosts: Vec<Setting>,
    /// For a node that has several links, given its index.
    pub junctions: fn(usize) -> Vec<Setting>,
    /// How much unused time a shaper makes up for, to begin with.
    pub burst: Duration,
}

pub struct Network {
    pub plan: Plan,
    pub nodes: Vec<Namespace>,
    ports: Vec<Port>,
    interface_names: Vec<String>,
    sizes: Sizes,
    /// Made when a cable first needs it.
    pub relay: Option<Relay>,
    /// Whether each cable passes through the relay.
    relayed: Vec<bool>,
}

impl Network {
    /// Builds the network with no routes. The calling thread must be in a new namespace.
    pub fn build(plan: Plan, extra: Extras) -> Result<Self> {
        plan.tcps().try_for_each(|tcp| check_congestion(&tcp.congestion))?;
        namespace::reserve_descriptors(plan.names.len())?;
        let nodes = Namespace::many(&node_settings(&plan, &extra))?;
        let wake = |node: &Namespace| node.netlink.apply([link::bring_up(LOOPBACK_INDEX)]);
        nodes.iter().try_for_each(wake).to("bring up a loopback interface")?;
        let sizes = plan.sizes();
        let ports =
            plan.links.iter().enumerate().map(|(index, link)| Port::new(index, link, sizes, extra.burst)).collect();
        let (interface_names, relayed) = (plan.interface_names(), vec![false; plan.links.len() / 2]);
        let mut network = Self { plan, nodes, ports, interface_names, sizes, relay: None, relayed };
        (0..network.ports.len()).step_by(2).try_for_each(|link| network.lay_cable(link))?;
        Ok(network)
    }

    fn netlink(&self, link: usize) -> &Netlink {
        &self.nodes[self.plan.links[link].from].netlink
    }

    /// The port of `link`, and the socket that reaches it.
    pub fn port(&mut self, link: usize) -> (&mut Port, &Netlink) {
        (&mut self.ports[link], &self.nodes[self.plan.links[link].from].netlink)
    }

    fn end(&self, link: usize) -> End {
        let node = self.plan.links[link].from;
        End {
            namespace: self.nodes[node].descriptor(),
            index: address::interface(link),
            name: self.interface_names[link].clone(),
            hardware: Some(address::hardware(node)),
            mtu: self.plan.tcp.mtu(),
        }
    }

    fn lay_cable(&mut self, link: usize) -> Result<()> {
        let both = [link, link ^ 1];
        if both.iter().any(|&link| self.plan.links[link].is_impaired()) {
            self.relayed[link / 2] = true;
            let ends = both.map(|link| self.end(link));
            let relay = match &mut self.relay {
                Some(relay) => relay,
                none => none.insert(Relay::start(&self.plan)?),
            };
            for (link, end) in both.into_iter().zip(ends) {
                needs("veth", relay.attach(link, end), "make a cable")?;
                relay.impair(link, &self.plan.links[link]);
            }
        } else {
            let pair = link::add_pair(self.end(link), self.end(link ^ 1));
            needs("veth", self.netlink(link).apply([pair]), "make a cable")?;
        }
        for link in both {
            let rate = self.plan.links[link].rate;
            let (port, netlink) = self.port(link);
            needs("sch_htb", port.install(netlink, rate), "shape a link")?;
            let up = [self.segment_limit(link), link::bring_up(address::interface(link))];
            self.netlink(link).apply(up).to("bring up a link")?;
        }
        both.into_iter().try_for_each(|link| self.introduce(link).to("give a link its addresses"))
    }

    /// Packets are split before a link that loses them or records them, so that each segment stands alone.
    fn segment_limit(&self, link: usize) -> Request {
        let captured = self.plan.captures.iter().any(|&(captured, _)| captured | 1 == link | 1);
        let segments = if captured || self.plan.links[link].loss > 0.0 { 1 } else { self.sizes.segments };
        link::limit_segments(address::interface(link), segments)
    }

    fn introduce(&self, link: usize) -> io::Result<()> {
        let (interface, ends) = (address::interface(link), &self.plan.links[link]);
        // The kernel may take a second to notice a carrier, and drops packets meanwhile; asking makes it look now.
        self.netlink(link).ask(link::get(interface))?;
        self.netlink(link).apply([
            link::add_address(interface, address::of_node(ends.from)),
            link::add_neighbour(interface, address::of_node(ends.to), address::hardware(ends.to)),
        ])
    }

    /// Sends `prefix` over `links`, which leave one node.
    pub fn route(&self, prefix: Prefix, links: &[usize]) -> io::Result<()> {
        self.route_with(prefix, links, &self.plan.tcp)
    }

    /// As `route`, for connections with these settings.
    pub fn route_with(&self, prefix: Prefix, links: &[usize], tcp: &Tcp) -> io::Result<()> {
        let gateways = links.iter().map(|&link| (address::interface(link), address::of_node(self.plan.links[link].to)));
        let from_host = self.plan.links[links[0]].from < self.plan.host_count;
        self.netlink(links[0]).apply([route::set(prefix, gateways, from_host.then_some(tcp))])
    }

    /// A rate of zero is a failure.
    pub fn set_rate(&mut self, link: usize, rate: f64) -> Result<()> {
        self.plan.links[link].rate = rate;
        let (port, netlink) = self.port(link);
        let shaped = if rate > 0.0 { port.set_rate(netlink, rate) } else { Ok(()) };
        shaped.and_then(|()| port.set_failed(netlink, rate <= 0.0)).to("change a link's rate")
    }

    pub fn set_burst(&mut self, link: usize, burst: Duration) -> Result<()> {
        let rate = self.plan.links[link].rate;
        let (port, netlink) = self.port(link);
        let changed = std::mem::replace(&mut port.burst, burst) != burst;
        if changed && rate > 0.0 { port.set_rate(netlink, rate).to("change a link's burst") } else { Ok(()) }
    }

    /// Gives a link new settings. Returns whether its cable had to be laid again, which loses the routes over it.
    pub fn change(&mut self, link: usize, settings: Link) -> Result<bool> {
        self.plan.links[link] = settings;
        let replaced = settings.is_impaired() && !self.relayed[link / 2];
        if replaced {
            for link in [link, link ^ 1] {
                let (port, netlink) = self.port(link);
                port.retire(netlink).to("read a link's counters")?;
            }
            self.netlink(link).apply([link::remove(address::interface(link))]).to("remove a cable")?;
            self.lay_cable(link)?;
        }
        self.relay.iter().for_each(|relay| relay.impair(link, &settings));
        self.ports[link].set_rate(self.netlink(link), settings.rate).to("change a link's rate")?;
        let sizes = self.plan.sizes();
        let resized =
            if std::mem::replace(&mut self.sizes, sizes) == sizes { link..link + 1 } else { 0..self.ports.len() };
        for link in resized {
            let (settings, limit) = (self.plan.links[link], self.segment_limit(link));
            let (port, netlink) = self.port(link);
            port.resize(netlink, &settings, sizes)
                .and_then(|()| netlink.apply([limit]))
                .to("resize a link's queues")?;
        }
        Ok(replaced)
    }

    pub fn counters(&self, link: usize) -> Result<Counters> {
        let mut counters = self.ports[link].counters(self.netlink(link)).to("read a link's counters")?;
        counters.drops += self.relay.as_ref().map_or(0, |relay| relay.lost(link));
        Ok(counters)
    }
}

/// Names the kernel module whose absence would explain a failure.
pub fn needs<T>(module: &str, result: io::Result<T>, action: &str) -> Result<T> {
    let unknown =
        matches!(result.as_ref().map_err(io::Error::raw_os_error), Err(Some(libc::ENOENT | libc::EOPNOTSUPP)));
    result.to(action).map_err(|error| match unknown {
        true => error.with_help(format!("the kernel needs {module}; try `sudo modprobe {module}`")),
        false => error,
    })
}

/// Trying it also makes the kernel load its module.
fn check_congestion(name: &str) -> Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).to("open a socket")?;
    if socket.set_tcp_congestion(name.as_bytes()).is_ok() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Input, format!("this kernel has no congestion control `{name}`")))
}

/// A new namespace copies some settings from the machine, so none that matters is taken for granted. Each write gets
/// slower with the number of namespaces, so those that would change nothing are left out.
fn node_settings(plan: &Plan, extra: &Extras) -> Vec<Vec<Setting>> {
    let needed = |is_router: bool, own: &[Setting]| -> Vec<Setting> {
        let common = [
            Setting::no_ipv6(),
            Setting::new("ipv4/ip_forward", u8::from(is_router)),
            Setting::new("ipv4/conf/all/rp_filter", 0),
            Setting::new("ipv4/conf/default/rp_filter", 0),
        ];
        common.iter().chain(own).filter(|setting| setting.matters()).cloned().collect()
    };
    let tcp = [
        Setting::new("ipv4/tcp_no_metrics_save", 1),
        Setting::new("ipv4/tcp_sack", u8::from(plan.tcp.sack)),
        Setting::new("ipv4/tcp_early_retrans", if plan.tcp.tail_loss_probe { 3 } else { 0 }),
    ];
    let (host, router) = (needed(false, &[&tcp[..], &extra.hosts].concat()), needed(true, &[]));
    let of_node = |(node, links): (usize, Vec<usize>)| {
        let junction = if links.len() > 1 { (extra.junctions)(node) } else { Vec::new() };
        [if node < plan.host_count { &host[..] } else { &router }, &junction].concat()
    };
    plan.links_by_node().into_iter().enumerate().map(of_node).collect()
}
