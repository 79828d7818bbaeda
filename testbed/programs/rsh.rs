//! `rackem-rsh HOST WORD...`, with which a program starts another at any host, as MPI's launchers do with ssh.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use super::Hosts;
use super::supervisor::FOLDER;
use crate::testbed::process::Channel;
use crate::testbed::{address, identity};

pub const NAME: &str = "rackem-rsh";

/// The supervisor's descriptor for a host's namespace, and that host's name.
type Found = Option<(RawFd, String)>;

fn socket_path() -> String {
    format!("{FOLDER}/rsh")
}

/// Where the supervisor is asked for hosts.
pub struct RshServer(UnixListener);

impl RshServer {
    pub fn open() -> io::Result<Self> {
        let listener = UnixListener::bind(socket_path())?;
        listener.set_nonblocking(true).map(|()| Self(listener))
    }

    /// The next client that waits. One that does not say what it wants is passed over.
    pub fn accept(&self) -> Option<RshClient> {
        let (socket, _) = self.0.accept().ok()?;
        socket.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        let mut channel = Channel::new(socket).ok()?;
        Some(RshClient { wanted: channel.receive().ok()?, channel })
    }
}

impl AsFd for RshServer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct RshClient {
    channel: Channel,
    /// A host's name or address.
    wanted: String,
}

impl RshClient {
    pub fn host(&self, hosts: &Hosts) -> Option<usize> {
        let is_wanted =
            |&host: &usize| hosts.names[host] == self.wanted || self.wanted.parse() == Ok(address::of_node(host));
        (0..hosts.namespaces.len()).find(is_wanted)
    }

    pub fn answer(mut self, host: Option<(&File, &str)>) {
        let found: Found = host.map(|(network, name)| (network.as_raw_fd(), name.to_owned()));
        // A client that has gone needs no answer.
        let _ = self.channel.send(&found).and_then(|()| self.channel.flush());
    }
}

/// As with ssh, a shell reads the words, and the status is 255 if the host is not reached.
pub fn serve(arguments: impl Iterator<Item = OsString>) -> ! {
    let Err(cause) = run(&arguments.collect::<Vec<_>>());
    eprintln!("{NAME}: {cause}");
    std::process::exit(255)
}

fn run(arguments: &[OsString]) -> io::Result<Infallible> {
    let Some((host, words)) = arguments.split_first().filter(|(_, words)| !words.is_empty()) else {
        return Err(io::Error::other(format!("usage: {NAME} HOST COMMAND...")));
    };
    let host = host.to_string_lossy();
    let mut supervisor = Channel::new(UnixStream::connect(socket_path())?)?;
    supervisor.send(&host).and_then(|()| supervisor.flush())?;
    let (network, name) =
        supervisor.receive::<Found>()?.ok_or_else(|| io::Error::other(format!("unknown host `{host}`")))?;
    identity::assume(&File::open(format!("/proc/1/fd/{network}"))?, &name)?;
    Err(Command::new("/bin/sh").arg("-c").arg(words.join(OsStr::new(" "))).exec())
}
