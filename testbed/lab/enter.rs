//! Programs inside a lab: starting them, and finding them again.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Lab, Request};
use crate::testbed::error::{Context, Error, ErrorKind, Result};
use crate::testbed::identity;

pub fn exec(lab: &Lab, node: usize, name: &str, program: &OsString, arguments: &[OsString]) -> Result<Infallible> {
    let (holder, namespace) = (lab.holder()?, lab.ask::<RawFd>(&Request::Host(node))?);
    let hosts = lab.folder.hosts().ok_or_else(|| Error::failed("the lab's list of hosts has been removed"))?;
    let network = File::open(format!("/proc/{holder}/fd/{namespace}")).to(format_args!("enter {name}"));
    let network = network.map_err(|error| error.with_help("a program in one lab cannot enter another"))?;
    let enter = || -> io::Result<()> {
        identity::join_users_of(holder)?;
        identity::own_mounts()?;
        identity::use_hosts_file(&hosts)?;
        identity::assume(&network, name)
    };
    enter().to(format_args!("enter {name}"))?;
    let cause = Command::new(program).args(arguments).exec();
    Err(Error::new(ErrorKind::Input, format!("cannot run `{}`: {cause}", program.display())))
}

/// Ends every process that has `hosts` as its /etc/hosts. That finds daemons too, and needs no holder.
pub fn end_programs(hosts: &Path) -> io::Result<()> {
    const ROUNDS: usize = 200;
    let name = hosts.file_name().unwrap_or_default().display();
    let marks = ["", "//deleted"].map(|state| format!("/{name}{state} /etc/hosts "));
    let is_inside = |pid: &Pid| {
        let mounts = fs::read(format!("/proc/{pid}/mountinfo"));
        *pid != Pid::this()
            && mounts.is_ok_and(|mounts| marks.iter().any(|mark| String::from_utf8_lossy(&mounts).contains(mark)))
    };
    // A program may start another before it is reached, and takes a moment to end.
    for _ in 0..ROUNDS {
        let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        if pids.map(Pid::from_raw).filter(is_inside).filter(|&pid| kill(pid, Signal::SIGKILL).is_ok()).count() == 0 {
            break;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
