//! Which host each measured address stands for.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Error, HostId, Result};
use crate::topology::Topology;

/// The first host's in a lab, and in the captures of packet mode.
const FIRST_IN_A_LAB: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const MOST_NAMED: usize = 6;

pub struct Addresses {
    hosts: FxHashMap<IpAddr, HostId>,
    /// How they were chosen, for the summary.
    pub account: String,
}

impl Addresses {
    /// Gives a host to each address `seen`: the one that is `given`, else the one that has it in a lab, else the first
    /// that is free.
    pub fn assign(
        seen: impl IntoIterator<Item = IpAddr>,
        given: &BTreeMap<String, String>,
        topology: &Topology,
    ) -> Result<Self> {
        let mut hosts = FxHashMap::default();
        for (address, host) in given {
            let refuse = |_| Error::input(format!("`{address}` is not an IPv4 or IPv6 address"));
            hosts.insert(address.parse::<IpAddr>().map_err(refuse)?.to_canonical(), topology.find_host(host)?);
        }
        let mut known = FxHashSet::default();
        let seen = seen.into_iter().map(|address| address.to_canonical()).filter(|&address| known.insert(address));
        let (named, rest): (Vec<IpAddr>, Vec<IpAddr>) = seen.partition(|address| hosts.contains_key(address));
        let mut taken: FxHashSet<HostId> = hosts.values().copied().collect();
        let (of_lab, others): (Vec<IpAddr>, Vec<IpAddr>) = rest.into_iter().partition(|&address| {
            let host = in_a_lab(address, topology).filter(|&host| taken.insert(host));
            hosts.extend(host.map(|host| (address, host)));
            host.is_some()
        });
        hosts.extend(others.iter().copied().zip(topology.hosts().filter(|host| !taken.contains(host))));
        if let Some(address) = others.iter().find(|address| !hosts.contains_key(address)) {
            let (count, room) = (named.len() + of_lab.len() + others.len(), topology.host_count());
            return Err(Error::input(format!("no host is left for {address}: {count} addresses, and {room} hosts"))
                .with_help("use a larger topology, or name the addresses' hosts; several may share one"));
        }
        let ways = [("as given", named), ("as in a lab", of_lab), ("in order of appearance", others)];
        let ways = ways.iter().filter(|(_, addresses)| !addresses.is_empty()).map(|(way, addresses)| {
            let pair = |address: &IpAddr| format!("{address} is {}", topology.name(hosts[address].node()));
            let pairs: Vec<String> = addresses.iter().take(MOST_NAMED).map(pair).collect();
            let more = addresses.len() - pairs.len();
            format!("{way} ({}{})", pairs.join(", "), if more > 0 { format!(", and {more} more") } else { "".into() })
        });
        let account = format!("addresses are hosts {}", ways.collect::<Vec<_>>().join("; "));
        Ok(Self { hosts, account })
    }

    /// The host of an address that was seen.
    pub fn host(&self, address: IpAddr) -> HostId {
        self.hosts[&address.to_canonical()]
    }
}

fn in_a_lab(address: IpAddr, topology: &Topology) -> Option<HostId> {
    let IpAddr::V4(address) = address else { return None };
    let index = address.to_bits().checked_sub(FIRST_IN_A_LAB.to_bits())? as usize;
    (index < topology.host_count()).then(|| HostId::new(index))
}
