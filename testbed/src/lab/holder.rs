//! The process that holds a lab's namespaces and answers questions about them.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::fstat;

use super::registry::socket_in;
use super::routes::{self, Table};
use super::{Description, LinkState, Request};
use crate::error::{Context, Result};
use crate::namespace::{self, Namespace, set, set_if_known};
use crate::netlink::route;
use crate::network::{Network, needs};
use crate::plan::Plan;
use crate::port::Counters;
use crate::process::Channel;

/// The standard output of a holder is its lab's folder, locked.
pub fn serve(parent: &mut Channel) -> Result<()> {
    let (plan, source) = parent.receive().to("reach the parent process")?;
    let folder = io::stdout();
    let listener = UnixListener::bind(socket_in(folder.as_raw_fd())).to("open a lab's socket")?;
    std::env::set_current_dir("/").to("leave the working directory")?;
    namespace::isolate()?;
    let mut holder = Holder::build(plan, source)?;
    parent.send(&Result::Ok(())).and_then(|()| parent.flush()).to("reach the parent process")?;
    // Without its folder nobody could find the lab, or take it down.
    while fstat(&folder).is_ok_and(|folder| folder.st_nlink > 0) {
        if poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], 1000_u16) == Ok(1) {
            // A client that goes away is no reason to stop.
            let _ = listener.accept().and_then(|(client, _)| holder.attend(client));
        }
    }
    Ok(())
}

fn prepare_node(plan: &Plan, node: usize) -> Result<()> {
    const ADDRESSES_PROTOCOL_AND_PORTS: &str = "55";
    if node < plan.host_count {
        set("ipv4/tcp_wmem", &format!("4096 16384 {}", plan.tcp.max_window.max(16_384)))?;
    } else {
        // Routers that all hashed alike would leave some paths unused.
        set_if_known("ipv4/fib_multipath_hash_seed", &node.to_string())?;
        if set("ipv4/fib_multipath_hash_fields", ADDRESSES_PROTOCOL_AND_PORTS).is_ok() {
            return set("ipv4/fib_multipath_hash_policy", "3");
        }
    }
    set_if_known("ipv4/fib_multipath_hash_policy", "1")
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
        let mut holder =
            Self { network: Network::build(plan, prepare_node)?, source, started: Instant::now(), down, tables };
        (0..holder.down.len()).try_for_each(|link| holder.open_port(link))?;
        holder.route()?;
        Ok(holder)
    }

    fn open_port(&mut self, link: usize) -> Result<()> {
        let (port, netlink) = self.network.port(link);
        needs("cls_u32", port.admit_anyone(netlink), "make a fair port")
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
            namespaces: self.network.nodes.iter().map(Namespace::descriptor).collect(),
        }
    }

    fn counters(&self) -> Result<Vec<Counters>> {
        (0..self.down.len()).map(|link| self.network.counters(link)).collect()
    }

    fn change(&mut self, links: &[LinkState]) -> Result<()> {
        for &LinkState { link, settings, down } in links {
            if self.network.change(link, settings)? {
                for link in [link, link ^ 1] {
                    self.open_port(link)?;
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
