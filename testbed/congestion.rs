//! The kernel's congestion controls.

use std::{fs, io};

use socket2::{Domain, Socket, Type};

use crate::testbed::error::{Error, ErrorKind, Result};

fn listed(name: &str) -> Vec<String> {
    let names = fs::read_to_string(format!("/proc/sys/net/ipv4/tcp_{name}_congestion_control")).unwrap_or_default();
    names.split_whitespace().map(str::to_owned).collect()
}

/// Those that the kernel has ready.
pub fn loaded() -> Vec<String> {
    listed("available")
}

/// Those that the machine allows to every user. Only these can be a namespace's default.
pub fn allowed() -> Vec<String> {
    listed("allowed")
}

/// Asks the calling thread's namespace, which must be a new one, by trying it.
pub(in crate::testbed) fn can_be_default(name: &str) -> bool {
    const DEFAULT: &str = "/proc/sys/net/ipv4/tcp_congestion_control";
    let Ok(before) = fs::read_to_string(DEFAULT) else { return false };
    fs::write(DEFAULT, name).and_then(|()| fs::write(DEFAULT, before)).is_ok()
}

/// Says how to get a congestion control that the kernel does not offer.
pub fn missing(name: &str) -> Error {
    let offered = loaded().join(", ");
    Error::new(ErrorKind::Congestion, format!("this kernel has not loaded a congestion control `{name}`"))
        .with_help(format!("it offers {offered}; if it has this one as a module, `sudo modprobe tcp_{name}` loads it"))
}

/// Gives it to a socket that is never connected. For root, the kernel then loads its module if there is one.
fn try_out(name: &str) -> io::Result<()> {
    Socket::new(Domain::IPV4, Type::STREAM, None)?.set_tcp_congestion(name.as_bytes())
}

/// Whether the kernel has it, though perhaps not for this user outside a namespace of their own.
pub fn exists(name: &str) -> bool {
    !try_out(name).is_err_and(|cause| cause.raw_os_error() != Some(libc::EPERM))
}

/// Whether the calling thread may use it.
pub(in crate::testbed) fn check(name: &str) -> Result<()> {
    try_out(name).map_err(|cause| match cause.raw_os_error() {
        Some(libc::EPERM) => Error::new(ErrorKind::Congestion, format!("this machine does not allow you `{name}`"))
            .with_help("add it to net.ipv4.tcp_allowed_congestion_control with `sudo sysctl -w`"),
        _ => missing(name),
    })
}
