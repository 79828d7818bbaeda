//! Whether a host listens on a port. The kernel is asked, since a trial connection would be a server's first client.

use std::fs::{self, File};
use std::io;

use nix::sched::{CloneFlags, setns};

/// The state of a listening TCP socket, and that of a UDP socket without a peer.
const TABLES: [(&str, &str); 4] = [("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")];

/// Leaves the calling thread in `network`.
pub fn is_open(network: &File, port: u16) -> io::Result<bool> {
    setns(network, CloneFlags::CLONE_NEWNET)?;
    // A kernel without IPv6 lacks two of the tables.
    let read = |name| fs::read_to_string(format!("/proc/thread-self/net/{name}")).unwrap_or_default();
    Ok(TABLES.iter().any(|&(name, state)| lists(&read(name), port, state)))
}

fn lists(table: &str, port: u16, state: &str) -> bool {
    let port = format!(":{port:04X}");
    table.lines().any(|line| {
        let fields: Vec<&str> = line.split_whitespace().take(4).collect();
        matches!(fields[..], [_, local, _, found] if local.ends_with(&port) && found == state)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_listener_on_that_port_counts() {
        let table = "  sl  local_address rem_address   st\n   0: 00000000:18EB 00000000:0000 0A 0\n\
                     1: 0100000A:0050 0200000A:1451 01 0\n";
        assert_eq!([6379, 80, 5201].map(|port| super::lists(table, port, "0A")), [true, false, false]);
    }
}
