//! The `[hosts.NAME]` tables: what each host has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{HostId, Result};
use crate::topology::{Selector, Topology};

/// What some hosts have. Where tables overlap, the later one holds for each key that it sets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostSettings {
    /// Which hosts.
    pub on: Selector,
    /// How many tasks or VMs each can hold at once; 1 if no table says.
    pub slots: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub slots: u32,
}

#[derive(Debug)]
pub struct Hosts(Vec<Host>);

impl Hosts {
    pub fn new(topology: &Topology) -> Self {
        Self(vec![Host { slots: 1 }; topology.host_count()])
    }

    pub fn apply(&mut self, settings: &HostSettings, topology: &Topology) -> Result<()> {
        for id in settings.on.hosts(topology).map_err(|error| error.at_key("on"))? {
            let host = &mut self.0[id.index()];
            host.slots = settings.slots.unwrap_or(host.slots);
        }
        Ok(())
    }

    pub fn get(&self, host: HostId) -> &Host {
        &self.0[host.index()]
    }
}
