//! Gives a cluster's machines their hosts, racks and link rates.

use super::builder::Names;
use super::{Cluster, Rack};
use crate::model::{Error, HostId, LinkId, RackId, Rate, Result};
use crate::topology::Topology;

fn mbit_per_s(rate: Rate) -> f64 {
    rate.bits_per_sec() / 1e6
}

impl Cluster {
    /// Gives every machine and every rack a link. Relative traffic cannot be held against a rate.
    pub(super) fn set_rates(&mut self, host: Option<Rate>, uplink: Option<Rate>) {
        let known = |rate: Option<Rate>| rate.filter(|_| self.has_units).map(mbit_per_s);
        let (host, uplink) = (known(host), known(uplink.or(host)).filter(|_| self.has_racks));
        self.machines.iter_mut().for_each(|machine| machine.rate = host);
        self.racks.iter_mut().for_each(|rack| rack.rate = uplink);
    }

    /// Makes each machine a host of `topology`, and takes the racks, pods and rates from there.
    pub(super) fn sit_in(&mut self, topology: &Topology) -> Result<()> {
        let hosts = self.choose_hosts(topology)?;
        let has_units = self.has_units;
        let rate_of = |links: &mut dyn Iterator<Item = LinkId>| {
            let total: f64 = links.map(|link| mbit_per_s(topology.link(link).rate)).sum();
            (has_units && total > 0.0).then_some(total)
        };
        let named = std::mem::take(&mut self.racks);
        let mut position_of = vec![None; topology.racks().len()];
        for (index, (machine, host)) in self.machines.iter_mut().zip(hosts).enumerate() {
            let rack = topology.rack_of(host);
            machine.rack = *position_of[rack.index()].get_or_insert_with(|| {
                let own = Some(named[machine.rack].name.clone()).filter(|_| self.has_racks);
                let name = own.unwrap_or_else(|| format!("rack{}", rack.index()));
                let rate = rate_of(&mut topology.uplinks(rack));
                self.racks.push(Rack { name, pod: topology.pod_of(rack), rate, machines: Vec::new() });
                self.racks.len() - 1
            });
            self.racks[machine.rack].machines.push(index);
            machine.rate = rate_of(&mut topology.links_from(host.node()).iter().copied());
            machine.host = Some(host);
        }
        self.has_racks = true;
        Ok(())
    }

    /// By name if every machine has a host's name; else rack by rack, if the machines have racks; else in order.
    fn choose_hosts(&self, topology: &Topology) -> Result<Vec<HostId>> {
        let by_name = self.machines.iter().map(|machine| {
            topology.find_host(&machine.name).ok().filter(|host| topology.name(host.node()) == machine.name)
        });
        match by_name.collect::<Option<Vec<HostId>>>() {
            Some(hosts) => self.check_racks_agree(&hosts, topology).map(|()| hosts),
            None if self.has_racks => self.hosts_by_rack(topology),
            None if self.machines.len() <= topology.host_count() => {
                Ok(topology.hosts().take(self.machines.len()).collect())
            }
            None => Err(too_small("the cluster", self.machines.len(), "machines", topology.host_count(), "hosts")),
        }
    }

    fn check_racks_agree(&self, hosts: &[HostId], topology: &Topology) -> Result<()> {
        let mut first_in = vec![None; topology.racks().len()];
        for (index, machine) in self.machines.iter().enumerate().filter(|_| self.has_racks) {
            let rack_of = |machine: usize| topology.rack_of(hosts[machine]);
            let neighbours =
                [*first_in[rack_of(index).index()].get_or_insert(index), self.racks[machine.rack].machines[0]];
            let disagrees =
                |&other: &usize| (self.machines[other].rack == machine.rack) != (rack_of(other) == rack_of(index));
            if let Some(other) = neighbours.into_iter().find(disagrees) {
                let (one, other) = (&machine.name, &self.machines[other].name);
                return Err(Error::input(format!(
                    "the cluster and the topology disagree on whether `{one}` and `{other}` share a rack"
                ))
                .with_help("correct the machines' racks, or leave them out to take the topology's"));
            }
        }
        Ok(())
    }

    fn hosts_by_rack(&self, topology: &Topology) -> Result<Vec<HostId>> {
        let available = topology.racks().len();
        if self.racks.len() > available {
            return Err(too_small("the cluster", self.racks.len(), "racks", available, "racks"));
        }
        let names: Vec<String> = (0..available).map(|rack| format!("rack{rack}")).collect();
        let names = Names::of(names.iter());
        let by_name: Option<Vec<usize>> = self.racks.iter().map(|rack| names.get(&rack.name)).collect();
        let mut hosts = vec![HostId::default(); self.machines.len()];
        for (rack, position) in self.racks.iter().zip(by_name.unwrap_or_else(|| (0..available).collect())) {
            let free = topology.hosts_in(RackId::new(position));
            if rack.machines.len() > free.len() {
                let (name, there) = (format!("the rack `{}`", rack.name), format!("hosts in rack{position}"));
                return Err(too_small(&name, rack.machines.len(), "machines", free.len(), &there));
            }
            rack.machines.iter().zip(free).for_each(|(&machine, &host)| hosts[machine] = host);
        }
        Ok(hosts)
    }
}

fn too_small(whole: &str, needed: usize, things: &str, available: usize, places: &str) -> Error {
    Error::input(format!("{whole} has {needed} {things}, but the topology has {available} {places}"))
        .with_help("give the topology a host for each machine")
}
