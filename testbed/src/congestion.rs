//! The kernel's congestion controls.

use std::fs;

use socket2::{Domain, Socket, Type};

use crate::error::{Context, Error, ErrorKind, Result};

fn listed(name: &str) -> Vec<String> {
    let names = fs::read_to_string(format!("/proc/sys/net/ipv4/tcp_{name}_congestion_control")).unwrap_or_default();
    names.split_whitespace().map(str::to_owned).collect()
}

/// Those that the kernel has ready.
pub fn loaded() -> Vec<String> {
    listed("available")
}

/// Those that it has as modules, and has not loaded.
pub fn unloaded() -> Vec<String> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let modules = fs::read_to_string(format!("/lib/modules/{}/modules.dep", release.trim())).unwrap_or_default();
    let names = modules.lines().filter_map(|line| Some(line.split_once(".ko")?.0.split_once("/ipv4/tcp_")?.1));
    let loaded = loaded();
    names.filter(|&name| name != "diag" && !loaded.iter().any(|known| known == name)).map(str::to_owned).collect()
}

/// Those that the machine allows to every user. Only these can be a namespace's default.
pub fn allowed() -> Vec<String> {
    listed("allowed")
}

/// Asks the calling thread's namespace, which must be a new one, by trying it.
pub(crate) fn can_be_default(name: &str) -> bool {
    const DEFAULT: &str = "/proc/sys/net/ipv4/tcp_congestion_control";
    let Ok(before) = fs::read_to_string(DEFAULT) else { return false };
    fs::write(DEFAULT, name).and_then(|()| fs::write(DEFAULT, before)).is_ok()
}

/// Says why a congestion control is not among those that are loaded.
pub fn missing(name: &str) -> Error {
    let error = |problem: &str| Error::new(ErrorKind::Congestion, format!("{problem} `{name}`"));
    if unloaded().iter().any(|module| module == name) {
        return error("this kernel has not loaded the module of the congestion control")
            .with_help(format!("only root may load it: `sudo modprobe tcp_{name}`"));
    }
    error("this kernel has no congestion control").with_help(format!("it offers {}", loaded().join(", ")))
}

/// Tries a congestion control, which for root also loads its module.
pub(crate) fn check(name: &str) -> Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).to("open a socket")?;
    socket.set_tcp_congestion(name.as_bytes()).map_err(|cause| match cause.raw_os_error() {
        Some(libc::EPERM) => Error::new(ErrorKind::Congestion, format!("this machine does not allow you `{name}`"))
            .with_help("add it to net.ipv4.tcp_allowed_congestion_control with `sudo sysctl -w`"),
        _ => missing(name),
    })
}
