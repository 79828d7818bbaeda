//! The process that starts, watches and stops programs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::mount::{MsFlags, mount};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::stat::Mode;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::rsh::{self, RshServer};
use super::tap::Taps;
use super::usage::Accounts;
use super::{Answer, Change, Exit, Hosts, Launch, News, Request, listening};
use crate::testbed::error::{Context, Result};
use crate::testbed::identity::{self, NONE};
use crate::testbed::process::Channel;
use crate::testbed::{namespace, now, sys};

const REACH: &str = "reach the parent process";
/// How long a program has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
/// How often a port is looked for.
const GLANCE: Duration = Duration::from_millis(10);
/// In memory, and seen only by the programs, so that nothing is left of it.
pub const FOLDER: &str = "/dev/shm/rackem";

pub fn serve(parent: &mut Channel) -> Result<()> {
    let site: Hosts = parent.receive().to(REACH)?;
    namespace::reserve_descriptors(site.namespaces.len())?;
    let worker_files = File::open(format!("/proc/{}/fd", site.worker)).to("find the network's hosts")?;
    identity::join_users_of(site.worker).to("enter the network")?;
    unshare(CloneFlags::CLONE_NEWPID).to("make a namespace for programs")?;
    sys::continue_in_child().to("start a process")?;
    furnish(&site).to("set up the programs' files")?;
    let children = SigSet::from(Signal::SIGCHLD);
    let exits = children.thread_block().and_then(|()| SignalFd::with_flags(&children, SfdFlags::all()));
    let mut supervisor = Supervisor {
        exits: exits.to("watch for the ends of programs")?,
        rsh: RshServer::open().to("open a socket")?,
        taps: Taps::start(&site)?,
        networks: BTreeMap::new(),
        running: BTreeMap::new(),
        accounts: Accounts::new(),
        site,
        worker_files,
        parent,
    };
    let outcome = supervisor.tell(Answer::Done).and_then(|()| supervisor.work());
    // The kernel would do this too, but only after it has closed the taps, which takes a while.
    let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
    let _ = supervisor.taps.finish();
    outcome
}

/// Gives programs a /proc that shows their own processes, shared memory that ends with them, and the hosts' names.
fn furnish(site: &Hosts) -> io::Result<()> {
    identity::own_mounts()?;
    mount(Some("proc"), "/proc", Some("proc"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, NONE)?;
    mount(Some("tmpfs"), "/dev/shm", Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, NONE)?;
    let (folder, hosts) = (Path::new(FOLDER), Path::new(FOLDER).join("hosts"));
    fs::create_dir_all(folder.join("bin"))?;
    std::os::unix::fs::symlink("/proc/1/exe", folder.join("bin").join(rsh::NAME))?;
    fs::write(&hosts, identity::hosts_file(&site.names))?;
    Ok(identity::use_hosts_file(&hosts)?)
}

struct Running {
    /// Also its process group.
    pid: Pid,
    host: usize,
    awaited_port: Option<u16>,
    kill_at: Option<Instant>,
}

struct Supervisor<'a> {
    parent: &'a mut Channel,
    site: Hosts,
    worker_files: File,
    /// The namespaces of the hosts that programs use.
    networks: BTreeMap<usize, File>,
    running: BTreeMap<usize, Running>,
    accounts: Accounts,
    exits: SignalFd,
    rsh: RshServer,
    taps: Taps,
}

impl Supervisor<'_> {
    /// Returns when the parent is gone.
    fn work(&mut self) -> Result<()> {
        loop {
            while self.parent.is_ready(Duration::ZERO).to(REACH)? {
                let Ok(request) = self.parent.receive() else { return Ok(()) };
                self.obey(request)?;
            }
            self.attend()?;
        }
    }

    fn obey(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Watch(hosts) => self.open(&hosts).and_then(|()| self.tell(Answer::Done)),
            Request::Launch(program, launch) => self.launch(program, &launch),
            Request::Stop(program) => {
                self.running.get_mut(&program).into_iter().for_each(Running::stop);
                Ok(())
            }
            Request::Usage => {
                let usage = self.accounts.read();
                self.tell(Answer::Usage(usage))
            }
            Request::Finish => {
                self.running.values_mut().for_each(Running::stop);
                // The parent has no more to say, so anything from it is its end.
                while !self.running.is_empty() && !self.parent.is_ready(Duration::ZERO).to(REACH)? {
                    self.attend()?;
                }
                let traffic = self.taps.finish()?;
                self.tell(Answer::Traffic(traffic))
            }
        }
    }

    /// Waits for something to happen, and deals with all but the parent's requests.
    fn attend(&mut self) -> Result<()> {
        let is_timed = |program: &Running| program.awaited_port.is_some() || program.kill_at.is_some();
        let patience = self.running.values().any(is_timed).then_some(GLANCE.into());
        let sources = [self.parent.socket().as_fd(), self.exits.as_fd(), self.rsh.as_fd()];
        match ppoll(&mut sources.map(|source| PollFd::new(source, PollFlags::POLLIN)), patience, None) {
            Err(Errno::EINTR) => {}
            waited => drop(waited.to("wait for programs")?),
        }
        self.find_ready()?;
        self.reap()?;
        for program in self.running.values().filter(|program| program.kill_at.is_some_and(|at| at <= Instant::now())) {
            // It may have ended this instant.
            let _ = killpg(program.pid, Signal::SIGKILL);
        }
        while let Some(client) = self.rsh.accept() {
            let host = client.host(&self.site);
            self.open(host.as_slice())?;
            client.answer(host.map(|host| (&self.networks[&host], self.site.names[host].as_str())));
        }
        Ok(())
    }

    fn find_ready(&mut self) -> Result<()> {
        let mut ready = Vec::new();
        for (&id, program) in &mut self.running {
            let Some(port) = program.awaited_port else { continue };
            if listening::is_open(&self.networks[&program.host], port).to("look for a program's port")? {
                program.awaited_port = None;
                ready.push(id);
            }
        }
        ready.into_iter().try_for_each(|program| self.report(program, now(), Change::Ready))
    }

    /// Orphans come to this process too, and are just buried.
    fn reap(&mut self) -> Result<()> {
        while let Ok(Some(_)) = self.exits.read_signal() {}
        loop {
            let (pid, exit) = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(pid, status)) => (pid, Exit::Status(status)),
                Ok(WaitStatus::Signaled(pid, signal, _)) => (pid, Exit::Signal(signal.to_string())),
                _ => return Ok(()),
            };
            self.accounts.bury(pid);
            let ended = self.running.extract_if(.., |_, program| program.pid == pid).next();
            ended.map_or(Ok(()), |(program, _)| self.report(program, now(), Change::Ended(exit)))?;
        }
    }

    /// Finds these hosts' namespaces, and starts to follow their traffic.
    fn open(&mut self, hosts: &[usize]) -> Result<()> {
        let mut fresh = BTreeMap::new();
        for &host in hosts.iter().filter(|host| !self.networks.contains_key(host)) {
            let (name, flags) = (self.site.namespaces[host].to_string(), OFlag::O_RDONLY | OFlag::O_CLOEXEC);
            let network = openat(&self.worker_files, name.as_str(), flags, Mode::empty()).to("find a host")?;
            fresh.insert(host, File::from(network));
        }
        self.taps.add(&fresh)?;
        self.networks.extend(fresh);
        Ok(())
    }

    fn launch(&mut self, program: usize, launch: &Launch) -> Result<()> {
        self.open(&[launch.host])?;
        let log = File::create(&launch.log).to(format_args!("write {}", launch.log.display()))?;
        let at = now();
        match self.command(launch, log).and_then(|mut command| command.spawn()) {
            Ok(child) => {
                let (pid, host) = (Pid::from_raw(child.id() as i32), launch.host);
                self.accounts.open(pid, program, host);
                self.running.insert(program, Running { pid, host, awaited_port: launch.ready_port, kill_at: None });
                self.report(program, at, Change::Started)
            }
            Err(cause) => self.report(program, at, Change::Refused(cause.to_string())),
        }
    }

    fn command(&self, launch: &Launch, log: File) -> io::Result<Command> {
        let (program, arguments) = launch.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let own_path = launch.env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.into());
        let mut path = own_path.or_else(|| std::env::var_os("PATH")).unwrap_or_else(|| "/usr/bin:/bin".into());
        path.push(format!(":{FOLDER}/bin"));
        let mut command = Command::new(program);
        command.args(arguments).envs(launch.env.iter().cloned()).env("PATH", path).current_dir(&launch.folder);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let (network, name) = (self.networks[&launch.host].try_clone()?, self.site.names[launch.host].clone());
        sys::move_to_node(command.process_group(0), network, name);
        Ok(command)
    }

    fn report(&mut self, program: usize, at: Duration, change: Change) -> Result<()> {
        self.tell(Answer::News(News { program, at, change }))
    }

    fn tell(&mut self, answer: Answer) -> Result<()> {
        self.parent.send(&Result::Ok(answer)).and_then(|()| self.parent.flush()).to(REACH)
    }
}

impl Running {
    fn stop(&mut self) {
        if self.kill_at.is_none() {
            (self.kill_at, self.awaited_port) = (Some(Instant::now() + GRACE), None);
            // It may have ended this instant.
            let _ = killpg(self.pid, Signal::SIGTERM);
        }
    }
}
