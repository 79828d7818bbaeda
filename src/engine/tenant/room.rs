//! Whether a tenant's VMs fit where they may start.

use crate::engine::Experiment;
use crate::engine::access::Hosting;
use crate::engine::slots::Slots;
use crate::model::{Error, HostId, Result, Time, random};
use crate::workload::vms::Settings;

pub struct Room {
    /// The hosts of `start_on`.
    pub only: Option<Vec<HostId>>,
    vms: usize,
}

impl Room {
    /// Refuses before the run what the scenario alone shows cannot fit.
    pub fn new(settings: &Settings, vms: usize, placed_at: Time, experiment: &Experiment) -> Result<Self> {
        let topology = &experiment.topology;
        let only = settings.start_on.as_ref().map(|selector| selector.hosts(topology)).transpose();
        let room = Self { only: only.map_err(|error| error.at_key("start_on"))?, vms };
        let mut slots = Slots::new(topology, &experiment.hosts, random::stream(experiment.seed, "slots"));
        let earlier = || experiment.events.iter().filter(|event| event.at <= placed_at && !event.free_slots.is_empty());
        // What a later event leaves depends on what the scenario's own tenants hold by then.
        if earlier().all(|event| event.at == Time::ZERO) {
            earlier()
                .flat_map(|event| &event.free_slots)
                .for_each(|&(rack, free)| slots.leave_free(topology, rack, free));
        }
        room.require(room.count(topology.hosts(), |host| slots.free(host)), placed_at)?;
        Ok(room)
    }

    /// Each host's slots that the VMs may start in; `None` if there will be enough only when some probes have ended.
    pub fn free_now(&self, world: &impl Hosting) -> Result<Option<Vec<u32>>> {
        let (hosts, slots) = (world.topology().hosts(), world.slots());
        self.require(self.count(hosts.clone(), |host| slots.free(host) + slots.borrowed(host)), world.now())?;
        let mut free = vec![0; hosts.len()];
        self.hosts(hosts.clone()).into_iter().for_each(|host| free[host.index()] = slots.free(host));
        Ok((self.count(hosts, |host| slots.free(host)) >= self.vms as u64).then_some(free))
    }

    fn hosts(&self, all: impl Iterator<Item = HostId>) -> Vec<HostId> {
        self.only.clone().unwrap_or_else(|| all.collect())
    }

    fn count(&self, all: impl Iterator<Item = HostId>, slots: impl Fn(HostId) -> u32) -> u64 {
        self.hosts(all).into_iter().map(|host| u64::from(slots(host))).sum()
    }

    fn require(&self, free: u64, when: Time) -> Result<()> {
        if free >= self.vms as u64 {
            return Ok(());
        }
        let (place, wider) = if self.only.is_some() { (" in `start_on`", "widen `start_on`, ") } else { ("", "") };
        let message = format!("{} VMs need a slot each, but at {when} the free slots{place} number {free}", self.vms);
        let help =
            format!("{wider}lower `count`, or raise `slots` in [hosts.NAME] or an event's `free_slots_per_rack`");
        Err(Error::input(message).with_help(help).at_key("count"))
    }
}
