//! A network that stays up, under a name, for other programs. [`Lab`] is the client's side.

mod enter;
mod holder;
mod registry;

use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

pub(in crate::testbed) use holder::serve;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;
use registry::{Folder, Registry};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::testbed::error::{Context, Error, Result};
use crate::testbed::plan::{Link, Plan};
use crate::testbed::port::{Counters, Port};
use crate::testbed::process::{self, Channel};
use crate::testbed::run::Run;
use crate::testbed::wire::Punctuality;

/// A lab as it is now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub origin: Origin,
    pub plan: Plan,
    /// Whether each link is down.
    pub down: Vec<bool>,
    pub uptime: Duration,
    /// Of the thread that holds frames, since the lab came up.
    pub punctuality: Punctuality,
}

/// What a lab was made from, in its maker's words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub name: String,
    pub settings: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifetime {
    UntilDown,
    /// It also ends with the [`Lab`] that [`Lab::up`] returned, however that goes.
    OfThisProcess,
}

/// What a holder is told when it starts.
#[derive(Serialize, Deserialize)]
struct Startup {
    plan: Plan,
    origin: Origin,
    lifetime: Lifetime,
    hosts_file: PathBuf,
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
    Play,
}

pub struct Lab {
    pub name: String,
    folder: Folder,
    /// To the holder, in the process that started it.
    lifeline: Option<Channel>,
}

impl Lab {
    /// How many queues the connections at a fair port are spread over.
    pub const FAIR_QUEUES: u32 = Port::HASHED_BANDS;

    /// Builds `plan`, which is open, in a process of its own.
    pub fn up(name: &str, plan: Plan, origin: Origin, lifetime: Lifetime) -> Result<Self> {
        let (folder, lock) = Registry::open()?.claim(name)?;
        let lab = Self { name: name.to_owned(), folder, lifeline: None };
        let start = || -> Result<Channel> {
            let hosts_file = lab.folder.write_hosts(&plan)?;
            let (mut holder, mut channel) = process::spawn(process::LAB, lock.into(), Stdio::null())?;
            let started = lab.exchange(&mut channel, &Startup { plan, origin, lifetime, hosts_file });
            if started.is_err() {
                // Both fail only if the holder is gone already.
                let _ = holder.kill().and_then(|()| holder.wait());
            }
            started.map(|()| channel)
        };
        let started = start();
        if started.is_err() {
            Registry::open()?.sweep()?;
        }
        Ok(Self { lifeline: Some(started?), ..lab })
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

    /// Readies the lab for flows, of one caller at a time.
    pub fn play(&self) -> Result<Run> {
        let mut channel = Channel::new(self.connect()?).to("open a channel to a lab")?;
        channel.send(&Request::Play).to("open a channel to a lab")?;
        Run::in_lab(self.holder()?, channel)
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
        // Somebody else may be taking it down too.
        if !self.folder.is_released()? {
            kill(Pid::from_raw(self.holder()? as i32), Signal::SIGKILL).to("end a lab's process")?;
        }
        self.folder.await_release()?;
        drop(self.lifeline);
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
