//! The process that holds a lab's namespaces and answers questions about them.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::registry::socket_in;
use super::{Description, Lifetime, LinkState, Origin, Request, Startup, enter};
use crate::testbed::error::{Context, Result};
use crate::testbed::namespace;
use crate::testbed::network::Network;
use crate::testbed::process::Channel;
use crate::testbed::run::{self, Control, Session};

/// The standard output of a holder is its lab's folder, locked.
pub fn serve(parent: &mut Channel) -> Result<()> {
    let Startup { plan, origin, lifetime, hosts_file } = parent.receive().to("reach the parent process")?;
    let socket = socket_in(io::stdout().as_raw_fd());
    let listener = UnixListener::bind(&socket).to("open a lab's socket")?;
    std::env::set_current_dir("/").to("leave the working directory")?;
    namespace::isolate()?;
    let mut network = Network::build(plan)?;
    let host_count = network.plan.host_count;
    network.admit_programs(|link| link.from.min(link.to) >= host_count)?;
    let holder = Holder { control: Control::start(network)?, origin, started: Instant::now() };
    parent.send(&Result::Ok(())).and_then(|()| parent.flush()).to("reach the parent process")?;
    // Without its socket nobody could find the lab, or take it down.
    while socket.exists() {
        let mut sources = [listener.as_fd(), parent.socket().as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let watched = if lifetime == Lifetime::OfThisProcess { 2 } else { 1 };
        // However the wait ends, the loop looks again.
        let _ = poll(&mut sources[..watched], PollTimeout::from(1000_u16));
        if sources[1].any() == Some(true) {
            break;
        }
        if sources[0].any() == Some(true) {
            // A client that goes away is no reason to stop.
            let _ = listener.accept().and_then(|(client, _)| holder.attend(client));
        }
    }
    enter::end_programs(&hosts_file).to("end a lab's programs")?;
    // If this folder is gone, one of the same name is another lab's.
    let folder = hosts_file.parent().filter(|_| hosts_file.exists());
    folder.map_or(Ok(()), fs::remove_dir_all).to("remove a lab's folder")
}

struct Holder {
    control: Control,
    origin: Origin,
    started: Instant,
}

impl Holder {
    fn attend(&self, client: UnixStream) -> io::Result<()> {
        const PATIENCE: Option<Duration> = Some(Duration::from_secs(5));
        client.set_read_timeout(PATIENCE)?;
        client.set_write_timeout(PATIENCE)?;
        let (mut client, control) = (Channel::new(client)?, &self.control);
        match client.receive()? {
            Request::Describe => client.send(&self.describe()),
            Request::Host(node) => client.send(&control.with_network(move |network, _| admit(network, node))),
            Request::Counters => client.send(
                &control
                    .with_network(|network, _| network.counters(&(0..network.plan.links.len()).collect::<Vec<_>>())),
            ),
            Request::Change(links) => {
                client.send(&control.with_network(move |network, session| change(network, session, &links)))
            }
            Request::Play => {
                let control = control.clone();
                let play = move || run::play(&client, &control, Vec::new()).or_else(|error| client.fail(error));
                return std::thread::Builder::new().name("player".into()).spawn(play).map(drop);
            }
        }?;
        client.flush()
    }

    fn describe(&self) -> Result<Description> {
        let (origin, uptime) = (self.origin.clone(), self.started.elapsed());
        self.control.with_network(move |network, _| {
            let (plan, down, punctuality) = (network.plan.clone(), network.down.clone(), network.punctuality()?);
            Ok(Description { origin, plan, down, uptime, punctuality })
        })
    }
}

/// Readies `node` for a program, and returns this process's descriptor for its namespace.
fn admit(network: &mut Network, node: usize) -> Result<RawFd> {
    network.admit_programs(|link| link.from == node || link.to == node)?;
    Ok(network.nodes[node].descriptor())
}

fn change(network: &mut Network, mut session: Option<&mut Session>, links: &[LinkState]) -> Result<()> {
    for &LinkState { link, settings, down } in links {
        let is_replaced = network.change(link, settings, down)?;
        session.iter_mut().try_for_each(|session| session.follow_change(network, link, is_replaced))?;
    }
    network.route_programs()
}
