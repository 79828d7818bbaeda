//! The process that holds a lab's namespaces and answers questions about them.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use super::registry::socket_in;
use super::routes::{self, Table};
use super::{Description, LinkState, Request};
use crate::error::{Context, Result};
use crate::namespace::{self, Setting};
use crate::netlink::route;
use crate::network::{Extras, Network, needs};
use crate::plan::{Link, Plan};
use crate::port::Counters;
use crate::process::Channel;
use crate::sys;

/// The standard output of a holder is its lab's folder, locked.
pub fn serve(parent: &mut Channel) -> Result<()> {
    let (plan, source) = parent.receive().to("reach the parent process")?;
    let socket = socket_in(io::stdout().as_raw_fd());
    let listener = UnixListener::bind(&socket).to("open a lab's socket")?;
    std::env::set_current_dir("/").to("leave the working directory")?;
    namespace::isolate()?;
    let mut holder = Holder::build(plan, source)?;
    parent.send(&Result::Ok(())).and_then(|()| parent.flush()).to("reach the parent process")?;
    // Without its socket nobody could find the lab, or take it down.
    while socket.exists() {
        if sys::await_input(&listener, Some(Duration::from_secs(1))).to("wait for a request")? {
            // A client that goes away is no reason to stop.
            let _ = listener.accept().and_then(|(client, _)| holder.attend(client));
        }
    }
    Ok(())
}

/// Makes a node choose among equal paths by connection.
fn spreading(node: usize) -> Vec<Setting> {
    const ADDRESSES_PROTOCOL_AND_PORTS: u32 = 0x37;
    let fields = Setting::new("ipv4/fib_multipath_hash_fields", ADDRESSES_PROTOCOL_AND_PORTS);
    // The usual policy reuses the sender's hash at every hop, which leaves some paths unused.
    let policy = Setting::new("ipv4/fib_multipath_hash_policy", if fields.is_known() { 3 } else { 1 });
    let seed = Setting::new("ipv4/fib_multipath_hash_seed", node + 1);
    [fields, policy, seed].into_iter().filter(Setting::is_known).collect()
}

struct Holder {
    network: Network,
    source: String,
    started: Instant,
    down: Vec<bool>,
    /// The routes that each node has.
    tables: Vec<Table>,
}

impl Holder {
    fn build(plan: Plan, source: String) -> Result<Self> {
        let (down, tables) = (vec![false; plan.links.len()], vec![Table::new(); plan.names.len()]);
        let window = Setting::new("ipv4/tcp_wmem", format!("4096 16384 {}", plan.tcp.max_window.max(16_384)));
        let extras = Extras { hosts: vec![window], junctions: spreading, burst: Link::LAB_BURST };
        let mut holder = Self { network: Network::build(plan, extras)?, source, started: Instant::now(), down, tables };
        holder.open_ports(|plan, link| link.from.min(link.to) >= plan.host_count)?;
        holder.route()?;
        Ok(holder)
    }

    /// Makes the queues of fair ports. They take a while, so those of a host wait until a program runs there.
    fn open_ports(&mut self, wanted: impl Fn(&Plan, &Link) -> bool) -> Result<()> {
        for link in 0..self.down.len() {
            if wanted(&self.network.plan, &self.network.plan.links[link]) {
                let (port, netlink) = self.network.port(link);
                needs("cls_u32", port.admit_anyone(netlink), "make a fair port")?;
            }
        }
        Ok(())
    }

    /// Readies `node` for a program, and returns this process's descriptor for its namespace.
    fn host(&mut self, node: usize) -> Result<RawFd> {
        self.open_ports(|_, link| link.from == node || link.to == node)?;
        Ok(self.network.nodes[node].descriptor())
    }

    /// Brings the routes up to date with the links that work.
    fn route(&mut self) -> Result<()> {
        for (node, table) in routes::tables(&self.network.plan, &self.down).into_iter().enumerate() {
            let old = &self.tables[node];
            let mut changed = table.iter().filter(|&(prefix, links)| old.get(prefix) != Some(links));
            changed.try_for_each(|(&prefix, links)| self.network.route(prefix, links)).to("set a route")?;
            let stale = old.keys().filter(|prefix| !table.contains_key(prefix)).map(|&prefix| route::remove(prefix));
            self.network.nodes[node].netlink.apply(stale).to("remove a route")?;
            self.tables[node] = table;
        }
        Ok(())
    }

    fn attend(&mut self, client: UnixStream) -> io::Result<()> {
        const PATIENCE: Option<Duration> = Some(Duration::from_secs(5));
        client.set_read_timeout(PATIENCE)?;
        client.set_write_timeout(PATIENCE)?;
        let mut client = Channel::new(client)?;
        match client.receive()? {
            Request::Describe => client.send(&Result::Ok(self.describe())),
            Request::Host(node) => client.send(&self.host(node)),
            Request::Counters => client.send(&self.counters()),
            Request::Change(links) => client.send(&self.change(&links)),
        }?;
        client.flush()
    }

    fn describe(&self) -> Description {
        Description {
            source: self.source.clone(),
            plan: self.network.plan.clone(),
            down: self.down.clone(),
            uptime: self.started.elapsed(),
        }
    }

    fn counters(&self) -> Result<Vec<Counters>> {
        (0..self.down.len()).map(|link| self.network.counters(link)).collect()
    }

    fn change(&mut self, links: &[LinkState]) -> Result<()> {
        for &LinkState { link, settings, down } in links {
            if self.network.change(link, settings)? {
                self.host(settings.from)?;
                for link in [link, link ^ 1] {
                    self.tables[self.network.plan.links[link].from].retain(|_, links| !links.contains(&link));
                }
            }
            self.down[link] = down;
            let (port, netlink) = self.network.port(link);
            port.set_failed(netlink, down).to("take a link down or up")?;
        }
        self.route()
    }
}
