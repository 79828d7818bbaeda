//! Leaving the machine's network, and making namespaces that only a descriptor holds.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{getegid, geteuid};

use crate::testbed::error::{Context, Error, ErrorKind, Result};
use crate::testbed::netlink::Netlink;
use crate::testbed::plan::Plan;

/// Moves this process, which must have one thread, to an empty network in which it may make more.
pub fn isolate() -> Result<()> {
    if unshare(CloneFlags::CLONE_NEWNET).is_ok() {
        return Ok(());
    }
    let (user, group) = (geteuid(), getegid());
    let enter = || -> io::Result<()> {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        // The user stays who they are: tcpdump, run as a make-believe root, would try to change user and fail.
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        Ok(unshare(CloneFlags::CLONE_NEWNET)?)
    };
    // Read first: inside a new user namespace, the limits are that namespace's own.
    let remedy = remedy(|name| fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok());
    enter().map_err(|cause| {
        let cause = match cause.raw_os_error() {
            Some(libc::ENOSPC) => "the limit on them is reached".to_owned(),
            _ => cause.to_string(),
        };
        Error::new(ErrorKind::Refused, format!("this machine refuses the namespaces that the testbed needs: {cause}"))
            .with_help(format!("{remedy}; the flow and packet modes need no namespaces"))
    })
}

/// What to do about a refusal, given a way to read the kernel's settings.
fn remedy(setting: impl Fn(&str) -> Option<String>) -> String {
    const OBSTACLES: [(&str, &str, &str); 4] = [
        ("user.max_net_namespaces", "0", "65536"),
        ("user.max_user_namespaces", "0", "65536"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ];
    match OBSTACLES.iter().find(|(name, bad, _)| setting(name).is_some_and(|value| value.trim() == *bad)) {
        Some((name @ "user.max_net_namespaces", bad, good)) => {
            format!("{name} is {bad}: allow them with `sudo sysctl -w {name}={good}`")
        }
        Some((name, bad, good)) => {
            format!("{name} is {bad}: allow them with `sudo sysctl -w {name}={good}`, or run rackem with sudo")
        }
        None => "run rackem with sudo, or start its container with `--security-opt seccomp=unconfined \
                 --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
            .to_owned(),
    }
}

/// The hard limit on open files.
pub fn most_open_files() -> Result<u64> {
    getrlimit(Resource::RLIMIT_NOFILE).map(|(_, hard)| hard).to("read the limit on open files")
}

/// Raises the limit on open files as far as it goes, and checks that `nodes` namespaces fit.
pub fn reserve_descriptors(nodes: usize) -> Result<()> {
    let (most, needed) = (most_open_files()?, 2 * nodes as u64 + Plan::SPARE_FILES);
    if most < needed {
        let message = format!("{nodes} hosts and routers need {needed} open files, and the limit is {most}");
        return Err(Error::failed(message).with_help("raise the hard limit (`ulimit -Hn`); each flow needs two more"));
    }
    setrlimit(Resource::RLIMIT_NOFILE, most, most).to("raise the limit on open files")
}

/// One network stack.
pub struct Namespace {
    file: File,
    pub netlink: Netlink,
}

impl Namespace {
    /// Makes a namespace, and leaves the calling thread in it.
    pub fn new(settings: &[Setting]) -> Result<Self> {
        match unshare(CloneFlags::CLONE_NEWNET) {
            Err(Errno::ENOSPC) => {
                return Err(Error::failed("the limit on network namespaces is reached")
                    .with_help("use fewer hosts, or raise user.max_net_namespaces with `sudo sysctl -w`"));
            }
            made => made.to("make a network namespace")?,
        }
        settings.iter().try_for_each(Setting::apply)?;
        let file = File::open("/proc/thread-self/ns/net").to("hold a network namespace")?;
        Ok(Self { file, netlink: Netlink::open().to("open a netlink socket")? })
    }

    /// Makes one namespace for each list of settings, in order, on several threads.
    pub fn many(settings: &[Vec<Setting>]) -> Result<Vec<Self>> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        let make = |part: &[Vec<Setting>]| part.iter().map(|settings| Self::new(settings)).collect::<Result<Vec<_>>>();
        std::thread::scope(|scope| {
            let parts = settings.chunks(settings.len().div_ceil(threads).max(1));
            let makers: Vec<_> = parts.map(|part| scope.spawn(move || make(part))).collect();
            let mut all = Vec::with_capacity(settings.len());
            for maker in makers {
                all.extend(maker.join().map_err(|_| Error::failed("a thread stopped unexpectedly"))??);
            }
            Ok(all)
        })
    }

    /// Moves the calling thread here. Sockets stay in the namespace that they were made in.
    pub fn enter(&self) -> io::Result<()> {
        Ok(setns(&self.file, CloneFlags::CLONE_NEWNET)?)
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

/// A kernel setting of one namespace, by its path under /proc/sys/net.
#[derive(Clone)]
pub struct Setting(&'static str, String);

impl Setting {
    pub fn new(name: &'static str, value: impl ToString) -> Self {
        Self(name, value.to_string())
    }

    /// What the calling thread's namespace has, if this kernel knows the setting.
    fn current(&self) -> Option<String> {
        fs::read_to_string(format!("/proc/sys/net/{}", self.0)).ok()
    }

    /// A number that follows from the one that the calling thread's namespace has, if this kernel knows the setting.
    pub fn changed(name: &'static str, change: impl Fn(f64) -> f64) -> Option<Self> {
        Some(Self::new(name, change(Self::new(name, "").current()?.trim().parse().ok()?)))
    }

    pub fn is_known(&self) -> bool {
        self.current().is_some()
    }

    /// Whether applying it would change the calling thread's namespace.
    pub fn matters(&self) -> bool {
        self.current().is_some_and(|current| !current.split_whitespace().eq(self.1.split_whitespace()))
    }

    pub fn no_ipv6() -> Self {
        Self::new("ipv6/conf/default/disable_ipv6", 1)
    }

    fn apply(&self) -> Result<()> {
        let Self(name, value) = self;
        fs::write(format!("/proc/sys/net/{name}"), value).to(format_args!("set net/{name} in a namespace"))
    }
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn ubuntus_restriction_is_named_with_both_ways_round_it() {
        let ubuntu = |name: &str| Some(if name.starts_with("user.") { "63000\n" } else { "1\n" }.to_owned());
        let advice = remedy(ubuntu);
        assert!(advice.contains("sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"), "{advice}");
        assert!(advice.contains("run rackem with sudo"), "{advice}");
    }

    #[test]
    fn with_no_setting_at_fault_the_container_is_suspected() {
        assert!(remedy(|_| None).contains("seccomp"));
    }
}
