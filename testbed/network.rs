//! Builds a plan: a namespace for each node, and a shaped veth pair for each cable. On an emulated network only hosts
//! are namespaces, and their cables end at the wire.

use std::io;
use std::time::Duration;

use crate::testbed::address::{self, LOOPBACK_INDEX};
use crate::testbed::error::{Context, Result};
use crate::testbed::namespace::{self, Namespace};
use crate::testbed::netlink::link::{self, End};
use crate::testbed::netlink::route::{self, Prefix};
use crate::testbed::netlink::{Netlink, Request};
use crate::testbed::patch_panel::PatchPanel;
use crate::testbed::plan::{Link, Plan, Sizes, Tcp};
use crate::testbed::port::{Counters, Port};
use crate::testbed::relay::Relay;
use crate::testbed::routes::{self, Table};
use crate::testbed::wire::{Punctuality, Wire};
use crate::testbed::{congestion, settings};

pub struct Network {
    pub plan: Plan,
    /// Whether each link has failed.
    pub down: Vec<bool>,
    pub nodes: Vec<Namespace>,
    /// Only those of links that leave a namespace are used.
    ports: Vec<Port>,
    interface_names: Vec<String>,
    sizes: Sizes,
    /// Made when a cable first needs it.
    pub relay: Option<Relay>,
    /// Whether each cable passes through the relay.
    relayed: Vec<bool>,
    pub wire: Option<Wire>,
    /// The routes that each namespace has for programs.
    tables: Vec<Table>,
    /// Whether routes must name the congestion control, since it cannot be the hosts' default.
    routes_congestion: bool,
}

impl Network {
    /// The calling thread must be in a new namespace.
    pub fn build(plan: Plan) -> Result<Self> {
        plan.tcps().try_for_each(|tcp| congestion::check(&tcp.congestion))?;
        let routes_congestion = plan.is_open && !congestion::can_be_default(&plan.tcp.congestion);
        namespace::reserve_descriptors(plan.namespace_count())?;
        let nodes = Namespace::many(&settings::of_nodes(&plan))?;
        let wake = |node: &Namespace| node.netlink.apply([link::bring_up(LOOPBACK_INDEX)]);
        nodes.iter().try_for_each(wake).to("bring up a loopback interface")?;
        let (sizes, links) = (plan.sizes(), plan.links.len());
        let port = |(index, link)| Port::new(index, link, sizes, plan.idle_burst());
        let mut network = Self {
            down: vec![false; links],
            ports: plan.links.iter().enumerate().map(port).collect(),
            interface_names: plan.interface_names(),
            relay: None,
            relayed: vec![false; links / 2],
            wire: plan.is_emulated().then(|| Wire::start(&plan)).transpose()?,
            tables: vec![Table::new(); nodes.len()],
            plan,
            nodes,
            sizes,
            routes_congestion,
        };
        (0..links).step_by(2).try_for_each(|link| network.lay_cable(link))?;
        (0..links).try_for_each(|link| network.introduce(link))?;
        network.route_programs()?;
        Ok(network)
    }

    /// Whether `link` leaves a namespace.
    pub fn has_port(&self, link: usize) -> bool {
        self.plan.links[link].from < self.nodes.len()
    }

    fn netlink(&self, link: usize) -> &Netlink {
        &self.nodes[self.plan.links[link].from].netlink
    }

    /// The kernel's port of `link`, and the socket that reaches it.
    pub fn port(&mut self, link: usize) -> Option<(&mut Port, &Netlink)> {
        Some((&mut self.ports[link], &self.nodes.get(self.plan.links[link].from)?.netlink))
    }

    fn end(&self, link: usize) -> End {
        let node = self.plan.links[link].from;
        End {
            namespace: self.nodes[node].descriptor(),
            index: address::interface(link),
            name: self.interface_names[link].clone(),
            hardware: Some(address::hardware(node).into()),
            mtu: self.plan.tcp.mtu(),
        }
    }

    /// Where `link` ends, if not at its far node.
    fn panel(&self, link: usize) -> Option<&PatchPanel> {
        let relay = self.relay.as_ref().filter(|_| self.relayed[link / 2]);
        relay.map(|relay| &relay.panel).or(self.wire.as_ref().map(|wire| &wire.panel))
    }

    fn needs_relay(&self, link: usize) -> bool {
        self.wire.is_none() && [link, link ^ 1].iter().any(|&link| self.plan.links[link].is_impaired())
    }

    fn lay_cable(&mut self, link: usize) -> Result<()> {
        let ends: Vec<usize> = [link, link ^ 1].into_iter().filter(|&link| self.has_port(link)).collect();
        if self.needs_relay(link) {
            self.relayed[link / 2] = true;
            let relay = match &mut self.relay {
                Some(relay) => relay,
                none => none.insert(Relay::start(&self.plan)?),
            };
            ends.iter().for_each(|&link| relay.impair(link, &self.plan.links[link]));
        }
        let laid = match self.panel(link) {
            Some(panel) => ends.iter().try_for_each(|&link| panel.attach(link, self.end(link))),
            None => self.netlink(link).apply([link::add_pair(self.end(link), self.end(link ^ 1))]),
        };
        needs("veth", laid, "make a cable")?;
        for link in ends {
            let installed = self.ports[link].install(self.netlink(link), self.plan.links[link].rate);
            needs("sch_htb", installed, "shape a link")?;
            let up = [self.segment_limit(link), link::bring_up(address::interface(link))];
            self.netlink(link).apply(up).to("bring up a link")?;
        }
        Ok(())
    }

    /// Packets are split before a link that loses them or records them, so that each segment stands alone. The wire
    /// splits them itself.
    fn segment_limit(&self, link: usize) -> Request {
        let captured = self.plan.captures.iter().any(|&(captured, _)| captured | 1 == link | 1);
        let is_split = self.wire.is_none() && (captured || self.plan.links[link].picks_segments());
        link::limit_segments(address::interface(link), if is_split { 1 } else { self.sizes.segments })
    }

    /// Waits until a link that has been laid carries packets, and gives it its addresses.
    fn introduce(&self, link: usize) -> Result<()> {
        if !self.has_port(link) {
            return Ok(());
        }
        let (interface, ends, netlink) = (address::interface(link), &self.plan.links[link], self.netlink(link));
        let far_end = self.panel(link).map_or(Ok(()), |panel| panel.await_carrier(link));
        far_end.and_then(|()| netlink.await_carrier(interface)).to("bring up a link")?;
        let addresses = [
            link::add_address(interface, address::of_node(ends.from)),
            link::add_neighbour(interface, address::of_node(ends.to), address::hardware(ends.to).into()),
        ];
        netlink.apply(addresses).to("give a link its addresses")
    }

    /// Sends `prefix` over `links`, which leave one node. At a host, connections that way take `tcp`'s settings.
    pub fn route(&self, prefix: Prefix, links: &[usize], tcp: &Tcp, with_congestion: bool) -> io::Result<()> {
        let gateways = links.iter().map(|&link| (address::interface(link), address::of_node(self.plan.links[link].to)));
        let from_host = self.plan.links[links[0]].from < self.plan.host_count;
        let metrics = from_host.then(|| route::metrics(tcp, with_congestion));
        self.netlink(links[0]).apply([route::set(prefix, gateways, metrics)])
    }

    /// Brings the routes that programs use up to date with the links that work.
    pub fn route_programs(&mut self) -> Result<()> {
        if !self.plan.is_open {
            return Ok(());
        }
        for (node, table) in routes::tables(&self.plan, &self.down).into_iter().enumerate() {
            let old = &self.tables[node];
            for (&prefix, links) in table.iter().filter(|&(prefix, links)| old.get(prefix) != Some(links)) {
                self.route(prefix, links, &self.plan.tcp, self.routes_congestion).to("set a route")?;
            }
            let stale = old.keys().filter(|prefix| !table.contains_key(prefix)).map(|&prefix| route::remove(prefix));
            self.nodes[node].netlink.apply(stale).to("remove a route")?;
            self.tables[node] = table;
        }
        Ok(())
    }

    /// Gives programs their queues at some fair ports. That takes a while, so it waits until they are needed.
    pub fn admit_programs(&mut self, wanted: impl Fn(&Link) -> bool) -> Result<()> {
        for link in 0..self.ports.len() {
            if wanted(&self.plan.links[link])
                && let Some((port, netlink)) = self.port(link)
            {
                needs("cls_bpf", port.admit_programs(netlink), "make a fair port")?;
            }
        }
        Ok(())
    }

    /// What `link` carries now; zero if it has failed.
    pub fn rate(&self, link: usize) -> f64 {
        if self.down[link] { 0.0 } else { self.plan.links[link].rate }
    }

    /// Leaves the routes of programs as they are.
    pub fn set_rate(&mut self, link: usize, rate: f64, down: bool) -> Result<()> {
        (self.plan.links[link].rate, self.down[link]) = (rate, down);
        self.wire.iter().for_each(|wire| wire.change(link, self.plan.links[link], down));
        let Some((port, netlink)) = self.port(link) else { return Ok(()) };
        port.set_rate(netlink, rate).and_then(|()| port.set_failed(netlink, down)).to("change a link's rate")
    }

    pub fn set_burst(&mut self, link: usize, burst: Duration) -> Result<()> {
        let rate = self.plan.links[link].rate;
        let Some((port, netlink)) = self.port(link) else { return Ok(()) };
        let changed = std::mem::replace(&mut port.burst, burst) != burst;
        if changed { port.set_rate(netlink, rate).to("change a link's burst") } else { Ok(()) }
    }

    /// Gives a link new settings. Returns whether its cable had to be laid again, which loses the routes over it.
    pub fn change(&mut self, link: usize, settings: Link, down: bool) -> Result<bool> {
        self.plan.links[link] = settings;
        let replaced = self.needs_relay(link) && !self.relayed[link / 2];
        if replaced {
            self.replace_cable(link)?;
        }
        self.relay.iter().for_each(|relay| relay.impair(link, &settings));
        self.set_rate(link, settings.rate, down)?;
        let sizes = self.plan.sizes();
        let resized =
            if std::mem::replace(&mut self.sizes, sizes) == sizes { link..link + 1 } else { 0..self.ports.len() };
        for link in resized {
            let (settings, limit) = (self.plan.links[link], self.segment_limit(link));
            let Some((port, netlink)) = self.port(link) else { continue };
            port.resize(netlink, &settings, sizes)
                .and_then(|()| netlink.apply([limit]))
                .to("resize a link's queues")?;
        }
        Ok(replaced)
    }

    fn replace_cable(&mut self, link: usize) -> Result<()> {
        for link in [link, link ^ 1] {
            let from = self.plan.links[link].from;
            self.ports[link].retire(&self.nodes[from].netlink).to("read a link's counters")?;
            self.tables[from].retain(|_, links| !links.contains(&link));
        }
        self.netlink(link).apply([link::remove(address::interface(link))]).to("remove a cable")?;
        self.lay_cable(link)?;
        [link, link ^ 1].into_iter().try_for_each(|link| self.introduce(link))?;
        let Link { from, to, .. } = self.plan.links[link];
        self.admit_programs(|other| [other.from, other.to] == [from, to] || [other.from, other.to] == [to, from])
    }

    /// That of the thread that holds frames, if there is one.
    pub fn punctuality(&self) -> Result<Punctuality> {
        let of_relay = || self.relay.as_ref().map(Relay::punctuality);
        Ok(self.wire.as_ref().map(Wire::punctuality).or_else(of_relay).transpose()?.unwrap_or_default())
    }

    /// What the kernel's port of `link` has counted, if it has one.
    pub fn port_counters(&self, link: usize) -> Result<Counters> {
        if !self.has_port(link) {
            return Ok(Counters::default());
        }
        let counters = self.ports[link].counters(self.netlink(link)).to("read a link's counters")?;
        Ok(Counters { drops: counters.drops + self.relay.as_ref().map_or(0, |relay| relay.lost(link)), ..counters })
    }

    /// The counters of each of `links`.
    pub fn counters(&self, links: &[usize]) -> Result<Vec<Counters>> {
        let kernel = links.iter().map(|&link| self.port_counters(link)).collect::<Result<Vec<_>>>()?;
        let Some(wire) = &self.wire else { return Ok(kernel) };
        let joined = |(own, kernel): (Counters, Counters)| Counters {
            drops: own.drops + kernel.drops,
            queued: own.queued + kernel.queued,
            ..own
        };
        Ok(wire.counters(links.to_vec())?.into_iter().zip(kernel).map(joined).collect())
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
