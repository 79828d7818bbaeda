//! A network that stays up, under a name, for other programs. [`Lab`] is the client's side.

mod enter;
mod holder;
mod registry;
mod routes;

use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

pub(crate) use holder::serve;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;
use registry::{Folder, Registry};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::plan::{Link, Plan};
use crate::port::{Counters, Port};
use crate::process::{self, Channel};

/// A lab as it is now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// What the lab was made from, in its maker's words.
    pub source: String,
    pub plan: Plan,
    /// Whether each link is down.
    pub down: Vec<bool>,
    pub uptime: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LinkState {
    pub link: usize,
    pub settings: Link,
    pub down: bool,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Describe,
    Host(usize),
    Counters,
    Change(Vec<LinkState>),
}

pub struct Lab {
    pub name: String,
    folder: Folder,
}

impl Lab {
    /// How many queues the connections at a fair port are spread over.
    pub const FAIR_QUEUES: u32 = Port::HASHED_LANES;

    /// Builds `plan` in a process that stays until [`Lab::down`].
    pub fn up(name: &str, plan: &Plan, source: &str) -> Result<Self> {
        let (folder, lock) = Registry::open()?.claim(name)?;
        let lab = Self { name: name.to_owned(), folder };
        let start = || -> Result<()> {
            lab.folder.write_hosts(plan)?;
            let (mut holder, mut channel) = process::spawn(process::LAB, lock.into(), Stdio::null())?;
            let started = lab.exchange(&mut channel, &(plan, source));
            if started.is_err() {
                // Both fail only if the holder is gone already.
                let _ = holder.kill().and_then(|()| holder.wait());
            }
            started
        };
        let started = start();
        if started.is_err() {
            Registry::open()?.sweep()?;
        }
        started.map(|()| lab)
    }

    /// The labs that are up, by name; and the names of those whose holder has died, which are cleared away.
    pub fn all() -> Result<(Vec<Self>, Vec<String>)> {
        Registry::open()?.sweep()
    }

    pub fn describe(&self) -> Result<Description> {
        self.ask(&Request::Describe)
    }

    /// Those of every link.
    pub fn counters(&self) -> Result<Vec<Counters>> {
        self.ask(&Request::Counters)
    }

    pub fn change(&self, links: Vec<LinkState>) -> Result<()> {
        self.ask(&Request::Change(links))
    }

    /// The process that holds the namespaces.
    pub fn holder(&self) -> Result<u32> {
        let peer = getsockopt(&self.connect()?, PeerCredentials).to("identify a lab's process")?;
        let pid = u32::try_from(peer.pid()).ok().filter(|&pid| pid > 0);
        pid.ok_or_else(|| Error::failed(format!("the lab `{}` belongs to another container", self.name)))
    }

    /// Replaces this process, which must have one thread, with a program at `node`. Returns only if that fails.
    pub fn exec(&self, node: usize, name: &str, program: &OsString, arguments: &[OsString]) -> Error {
        let Err(error) = enter::exec(self, node, name, program, arguments);
        error
    }

    /// Ends the holder, without its help, and every program that runs in the lab.
    pub fn down(self) -> Result<()> {
        kill(Pid::from_raw(self.holder()? as i32), Signal::SIGKILL).to("end a lab's process")?;
        self.folder.await_release()?;
        Registry::open()?.clear_if_dead(&self.folder).map(drop)
    }

    fn connect(&self) -> Result<UnixStream> {
        UnixStream::connect(self.folder.socket()).to(format_args!("reach the lab `{}`", self.name))
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        const PATIENCE: Duration = Duration::from_secs(20);
        let socket = self.connect()?;
        let channel = socket.set_read_timeout(Some(PATIENCE)).and_then(|()| Channel::new(socket));
        self.exchange(&mut channel.to("open a channel to a lab")?, request)
    }

    fn exchange<T: DeserializeOwned>(&self, channel: &mut Channel, request: &impl Serialize) -> Result<T> {
        let answer = channel.send(request).and_then(|()| channel.flush()).and_then(|()| channel.receive::<Result<T>>());
        let remedy = |error: Error| error.with_help(format!("`rackem lab down {}` removes it", self.name));
        answer.to(format_args!("get an answer from the lab `{}`", self.name)).map_err(remedy)?
    }
}
