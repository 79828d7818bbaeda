//! Users' programs at a network's hosts. [`Programs`] is the parent's side; the other modules run in the supervisor.
//!
//! The supervisor is the first process of a PID namespace that holds every program. The kernel ends them all when it
//! ends, and it ends with its parent, so no program outlives a run however that stops.

mod listening;
mod rsh;
mod supervisor;
mod tap;
mod transfers;
mod usage;

use std::net::Shutdown;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

pub(in crate::testbed) use rsh::{NAME as RSH, serve as serve_rsh};
use serde::{Deserialize, Serialize};
pub(in crate::testbed) use supervisor::serve;
pub use transfers::Transfer;
pub use usage::Usage;

use crate::testbed::error::{Context, Error, Result};
use crate::testbed::process::{self, Channel};

const REACH: &str = "reach the programs' supervisor";
const WRONG_ANSWER: &str = "the programs' supervisor answered another question";

/// Where a network's hosts are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hosts {
    /// The process that holds the namespaces, and its descriptor for that of each host.
    pub worker: u32,
    pub namespaces: Vec<RawFd>,
    /// Of the nodes that have addresses, hosts first.
    pub names: Vec<String>,
    pub mss: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub host: usize,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Where it runs, and the file that takes its output. Both are absolute.
    pub folder: PathBuf,
    pub log: PathBuf,
    /// It is ready once its host listens on this port.
    pub ready_port: Option<u16>,
}

/// What has become of a program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Started,
    /// It could not be started, for this reason.
    Refused(String),
    Ready,
    Ended(Exit),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(i32),
    /// The signal's name.
    Signal(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct News {
    pub program: usize,
    /// By [`now`](crate::testbed::now).
    pub at: Duration,
    pub change: Change,
}

/// What programs sent over TCP.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub transfers: Vec<Transfer>,
    /// Packets that went by unseen.
    pub missed: u64,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Watch(Vec<usize>),
    Launch(usize, Launch),
    Stop(usize),
    Usage,
    Finish,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Done,
    Traffic(Traffic),
    Usage(Vec<Usage>),
    /// Comes unasked.
    News(News),
}

/// Dropping this ends every program.
pub struct Programs {
    supervisor: Child,
    channel: Channel,
    news: Vec<News>,
}

impl Programs {
    pub fn start(site: &Hosts) -> Result<Self> {
        let (supervisor, channel) = process::spawn(process::PROGRAMS, Stdio::null(), Stdio::inherit())?;
        let mut programs = Self { supervisor, channel, news: Vec::new() };
        programs.tell(site)?;
        programs.answer()?;
        Ok(programs)
    }

    /// Readies hosts for programs. It takes a moment, which would otherwise delay each host's first.
    pub fn expect(&mut self, hosts: Vec<usize>) -> Result<()> {
        self.tell(&Request::Watch(hosts))?;
        self.answer().map(drop)
    }

    /// `program` is any number by which the caller will know it.
    pub fn launch(&mut self, program: usize, launch: Launch) -> Result<()> {
        self.tell(&Request::Launch(program, launch))
    }

    /// Sends TERM to a program's process group, and KILL if it lingers.
    pub fn stop(&mut self, program: usize) -> Result<()> {
        self.tell(&Request::Stop(program))
    }

    /// What has happened since this was last asked.
    pub fn news(&mut self) -> Result<Vec<News>> {
        while self.channel.is_ready(Duration::ZERO).to(REACH)? {
            self.receive()?;
        }
        Ok(std::mem::take(&mut self.news))
    }

    /// What each program has used since this was last asked.
    pub fn usage(&mut self) -> Result<Vec<Usage>> {
        self.tell(&Request::Usage)?;
        match self.answer()? {
            Answer::Usage(usage) => Ok(usage),
            _ => Err(Error::failed(WRONG_ANSWER)),
        }
    }

    /// Stops every program and waits for it. [`Programs::news`] then tells how each ended.
    pub fn finish(&mut self) -> Result<Traffic> {
        self.tell(&Request::Finish)?;
        match self.answer()? {
            Answer::Traffic(traffic) => Ok(traffic),
            _ => Err(Error::failed(WRONG_ANSWER)),
        }
    }

    fn tell(&mut self, message: &impl Serialize) -> Result<()> {
        self.channel.send(message).and_then(|()| self.channel.flush()).to(REACH)
    }

    fn answer(&mut self) -> Result<Answer> {
        loop {
            if let Some(answer) = self.receive()? {
                return Ok(answer);
            }
        }
    }

    fn receive(&mut self) -> Result<Option<Answer>> {
        match self.channel.receive::<Result<Answer>>().to(REACH)?? {
            Answer::News(news) => self.news.push(news),
            answer => return Ok(Some(answer)),
        }
        Ok(None)
    }
}

impl Drop for Programs {
    fn drop(&mut self) {
        // Both fail only if the supervisor is gone already.
        let _ = self.channel.socket().shutdown(Shutdown::Both);
        let _ = self.supervisor.wait();
    }
}
