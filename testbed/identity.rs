//! What makes a process a program at a node: the node's network, its name, and the names of the others.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::sethostname;
use rustix::thread::{CapabilitySet, CapabilitySets, configure_capability_in_ambient_set, set_capabilities};

use crate::testbed::address;

pub const NONE: Option<&str> = None;

/// Whether a name is safe as that of a file and of a host.
pub fn is_plain(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// The text of an /etc/hosts for the first nodes of a network.
pub fn hosts_file(names: &[String]) -> String {
    let named = names.iter().enumerate().filter(|(_, name)| is_plain(name));
    let lines: String = named.map(|(node, name)| format!("{} {name}\n", address::of_node(node))).collect();
    format!("127.0.0.1 localhost\n{lines}")
}

/// Gives this process, which must have one thread, the powers of `worker` over its network.
pub fn join_users_of(worker: u32) -> io::Result<()> {
    let users = format!("/proc/{worker}/ns/user");
    if fs::read_link(&users)? == fs::read_link("/proc/self/ns/user")? {
        return Ok(());
    }
    Ok(setns(File::open(users)?, CloneFlags::CLONE_NEWUSER)?)
}

/// Gives this process mounts of its own, which nothing else sees.
pub fn own_mounts() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
}

pub fn use_hosts_file(hosts: &Path) -> nix::Result<()> {
    mount(Some(hosts), "/etc/hosts", NONE, MsFlags::MS_BIND, NONE)
}

/// Moves this process to the node with this `network` and `name`, ready to run a program there.
pub fn assume(network: &File, name: &str) -> io::Result<()> {
    setns(network, CloneFlags::CLONE_NEWNET)?;
    own_mounts()?;
    // This makes /sys/class/net show the node's interfaces. Containers may refuse it, and few programs look there.
    let _ = mount(Some("sysfs"), "/sys", Some("sysfs"), MsFlags::empty(), NONE);
    unshare(CloneFlags::CLONE_NEWUTS)?;
    if is_plain(name) {
        sethostname(name)?;
    }
    pass_on_capabilities()
}

/// Lets the next program run by this process keep its power over the testbed's namespaces, though its user is not root.
fn pass_on_capabilities() -> io::Result<()> {
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    let at_the_node = CapabilitySet::NET_BIND_SERVICE | CapabilitySet::NET_ADMIN | CapabilitySet::NET_RAW;
    let to_enter_other_nodes = CapabilitySet::SYS_PTRACE | CapabilitySet::SYS_ADMIN;
    let kept = at_the_node | to_enter_other_nodes;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: kept })?;
    Ok(kept.iter().try_for_each(|capability| configure_capability_in_ambient_set(capability, true))?)
}
