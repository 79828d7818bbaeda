//! The `[hosts.NAME]` tables: what each host has, and what other work takes of it.

mod background;
mod loads;
mod surroundings;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use loads::{Loads, left_by};
pub use surroundings::Surroundings;

use self::background::{Background, BackgroundSettings};
use crate::model::settings::{require, require_positive};
use crate::model::{Bytes, HostId, Power, Rate, Result};
use crate::topology::{Selector, Topology};

/// Each table describes some hosts. Where tables overlap, the later one holds for each key that it sets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostSettings {
    /// The table applies to these hosts.
    pub on: Selector,
    /// Each host holds this many tasks or VMs at once. It holds one if no table sets this.
    pub slots: Option<u32>,
    /// Each host has this many cores, for tasks that ask for `cores`.
    cpu: Option<f64>,
    /// Each host has this much memory, for tasks that ask for `memory_bytes`.
    memory: Option<Bytes>,
    /// The monitors of real programs take this rate for a fully used disk.
    disk_rate: Option<Rate>,
    /// All the slots of a host together compute this many GFLOP a second. Each slot has an equal part.
    gflops: Option<f64>,
    /// A host draws this power with every slot in use. If no table sets it, it equals the idle power.
    busy_power: Option<Power>,
    /// A host draws this power with no slot in use. It is 0W if no table sets it.
    idle_power: Option<Power>,
    /// This describes other work, which takes its share of each resource before the tasks do.
    background: Option<BackgroundSettings>,
}

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub slots: u32,
    pub cores: Option<f64>,
    pub memory: Option<Bytes>,
    pub disk_rate: Option<Rate>,
    pub gflops: Option<f64>,
    pub busy_watts: Option<f64>,
    pub idle_watts: f64,
    background: Option<Arc<Background>>,
}

#[derive(Debug)]
pub struct Hosts {
    all: Vec<Host>,
    /// What had to be assumed of their backgrounds' files.
    pub notes: Vec<String>,
}

impl Hosts {
    pub fn new(topology: &Topology) -> Self {
        Self { all: vec![Host { slots: 1, ..Host::default() }; topology.host_count()], notes: Vec::new() }
    }

    pub fn apply(&mut self, settings: &HostSettings, topology: &Topology) -> Result<()> {
        settings.cpu.map_or(Ok(()), |cores| require_positive(cores, "cpu"))?;
        require(settings.memory != Some(Bytes::ZERO), "memory", "must be above zero")?;
        require(settings.disk_rate != Some(Rate::ZERO), "disk_rate", "must be above zero")?;
        settings.gflops.map_or(Ok(()), |gflops| require_positive(gflops, "gflops"))?;
        let background = settings.background.as_ref().map(|background| background.resolve(&mut self.notes)).transpose();
        let background = background.map_err(|error| error.at_key("background"))?.map(Arc::new);
        for id in settings.on.hosts(topology).map_err(|error| error.at_key("on"))? {
            let host = &mut self.all[id.index()];
            *host = Host {
                slots: settings.slots.unwrap_or(host.slots),
                cores: settings.cpu.or(host.cores),
                memory: settings.memory.or(host.memory),
                disk_rate: settings.disk_rate.or(host.disk_rate),
                gflops: settings.gflops.or(host.gflops),
                busy_watts: settings.busy_power.map(Power::watts).or(host.busy_watts),
                idle_watts: settings.idle_power.map_or(host.idle_watts, Power::watts),
                background: background.clone().or(host.background.take()),
            };
            let (name, key) = (topology.name(id.node()), settings.idle_power.map_or("busy_power", |_| "idle_power"));
            let is_sound = host.busy_watts.is_none_or(|busy| busy >= host.idle_watts);
            require(is_sound, key, format_args!("{name} would draw more when idle than when busy"))?;
        }
        Ok(())
    }

    pub fn get(&self, host: HostId) -> &Host {
        &self.all[host.index()]
    }

    pub fn iter(&self) -> impl Iterator<Item = (HostId, &Host)> {
        self.all.iter().enumerate().map(|(index, host)| (HostId::new(index), host))
    }
}
