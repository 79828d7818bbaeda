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

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, sethostname};

use super::registry::is_plain;
use super::{Lab, Request};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::sys;

const NONE: Option<&str> = None;

pub fn exec(lab: &Lab, node: usize, name: &str, program: &OsString, arguments: &[OsString]) -> Result<Infallible> {
    let (holder, namespace) = (format!("/proc/{}", lab.holder()?), lab.ask::<RawFd>(&Request::Host(node))?);
    let hosts = lab.folder.hosts().ok_or_else(|| Error::failed("the lab's list of hosts has been removed"))?;
    let enter = || -> io::Result<()> {
        let network = File::open(format!("{holder}/fd/{namespace}"))?;
        let users = format!("{holder}/ns/user");
        let is_guest = fs::read_link(&users)? != fs::read_link("/proc/self/ns/user")?;
        if is_guest {
            setns(File::open(users)?, CloneFlags::CLONE_NEWUSER)?;
        }
        setns(network, CloneFlags::CLONE_NEWNET)?;
        take_identity(name, &hosts)?;
        if is_guest { sys::keep_network_capabilities() } else { Ok(()) }
    };
    enter().to(format_args!("enter {name}"))?;
    let cause = Command::new(program).args(arguments).exec();
    Err(Error::new(ErrorKind::Input, format!("cannot run `{}`: {cause}", program.display())))
}

/// Gives this process the node's name and the lab's /etc/hosts, in namespaces that nothing else sees.
fn take_identity(name: &str, hosts: &Path) -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    mount(Some(hosts), "/etc/hosts", NONE, MsFlags::MS_BIND, NONE)?;
    // This makes /sys/class/net show the node's interfaces. Containers may refuse it, and few programs look there.
    let _ = mount(Some("sysfs"), "/sys", Some("sysfs"), MsFlags::empty(), NONE);
    if is_plain(name) { sethostname(name) } else { Ok(()) }
}

/// Ends every process that has `hosts` as its /etc/hosts. That finds daemons too, and needs no holder.
pub fn end_programs(hosts: &Path) -> io::Result<()> {
    const ROUNDS: usize = 200;
    let mount = format!("/{} /etc/hosts ", hosts.file_name().unwrap_or_default().display());
    let is_inside = |pid: &Pid| {
        let mounts = fs::read(format!("/proc/{pid}/mountinfo"));
        *pid != Pid::this() && mounts.is_ok_and(|mounts| String::from_utf8_lossy(&mounts).contains(&mount))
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
