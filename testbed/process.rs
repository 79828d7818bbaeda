//! The worker process: this program, run again, because a user namespace can be entered only before any thread starts.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::testbed::error::{Context, Error, Result};
use crate::testbed::wire::{MAKE_SWITCHES, MakeSwitches};
use crate::testbed::{programs, sys};

const WORKER_NAME: &str = "rackem-testbed";
pub const RUN: &str = "--run";
pub const LAB: &str = "--lab";
pub const PROGRAMS: &str = "--programs";

/// Call this first in `main`. It returns at once, unless this process was started as a worker: then it never returns.
pub fn serve_if_worker(make_switches: MakeSwitches) {
    MAKE_SWITCHES.get_or_init(|| make_switches);
    let mut arguments = std::env::args_os();
    match arguments.next().as_deref().map(Path::new).and_then(Path::file_name) {
        Some(name) if name == WORKER_NAME => {}
        Some(name) if name == programs::RSH => programs::serve_rsh(arguments),
        _ => return,
    }
    let serve = match arguments.next() {
        Some(role) if role == RUN => crate::testbed::run::serve,
        Some(role) if role == LAB => crate::testbed::lab::serve,
        Some(role) if role == PROGRAMS => programs::serve,
        _ => return,
    };
    sys::close_inherited();
    // Only so that `ps` shows something better than "exe".
    let _ = nix::sys::prctl::set_name(c"rackem-testbed");
    let Ok(mut parent) = io::stdin().as_fd().try_clone_to_owned().and_then(|socket| Channel::new(socket.into())) else {
        std::process::exit(1)
    };
    if let Err(error) = serve(&mut parent) {
        // If this fails too, the parent is gone and nobody is left to tell.
        let _ = parent.fail(error);
        std::process::exit(1);
    }
    std::process::exit(0)
}

/// Starts a worker in a session of its own, where the terminal's Ctrl-C does not reach it.
pub fn spawn(role: &str, stdout: Stdio, stderr: Stdio) -> Result<(Child, Channel)> {
    // Otherwise this program, run again, would start over.
    if MAKE_SWITCHES.get().is_none() {
        return Err(Error::failed("this program cannot act as the testbed's worker")
            .with_help("call `rackem::serve_if_worker()` on the first line of `main`"));
    }
    let start = || -> io::Result<_> {
        let (ours, theirs) = UnixStream::pair()?;
        // This path holds even if the program's file has been replaced since it started.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(WORKER_NAME).arg(role).stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr);
        sys::detach(&mut command);
        let channel = Channel::new(ours)?;
        Ok((command.spawn()?, channel))
    };
    start().to("start the testbed's worker")
}

/// Sends TERM to a child that has not been waited for.
pub fn ask_to_end(child: &Child) {
    // It may have ended this instant.
    let _ = kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM);
}

/// Messages over a Unix socket, one line of JSON each.
pub struct Channel {
    reader: BufReader<UnixStream>,
    writer: BufWriter<UnixStream>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Ok(Self { reader: BufReader::new(socket.try_clone()?), writer: BufWriter::new(socket) })
    }

    pub fn socket(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    /// Queues a message until the next [`Channel::flush`].
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.writer, message)?;
        self.writer.write_all(b"\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    /// Sends `error` in place of whatever answer is awaited.
    pub fn fail(&mut self, error: Error) -> io::Result<()> {
        self.send(&Err::<(), _>(error)).and_then(|()| self.flush())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        if self.reader.read_line(&mut line)? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the process has ended"));
        }
        Ok(serde_json::from_str(&line)?)
    }

    /// Whether a message arrives within `patience`. A signal ends the wait early.
    pub fn is_ready(&self, patience: Duration) -> io::Result<bool> {
        Ok(!self.reader.buffer().is_empty() || sys::await_input(self.socket(), Some(patience))?)
    }
}

/// Ends this process as soon as `parent` hangs up, whatever its other threads are doing.
pub fn exit_with(parent: &Channel) -> Result<()> {
    let socket = parent.socket().try_clone().to("watch the parent process")?;
    let watch = move || {
        while ppoll(&mut [PollFd::new(socket.as_fd(), PollFlags::empty())], None, None) == Err(Errno::EINTR) {}
        std::process::exit(0)
    };
    std::thread::Builder::new().name("lifeline".into()).spawn(watch).map(drop).to("start a thread")
}
