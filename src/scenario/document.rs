//! The top level of a scenario, and the checks that join its parts.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::engine::{EventSettings, Experiment, HostSettings, Hosts, Workload, WorkloadKind};
use crate::fabric::TestbedSettings;
use crate::model::settings::{self, require};
use crate::model::{Error, Mode, Protocol, Result, Time, Transport};
use crate::policy::{self, Policies, Registry};
use crate::topology::{self, Topology};

/// A scenario describes a network, its traffic and its policies.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Scenario")]
pub struct Document {
    /// This chooses how the network is modelled. `--mode` overrides it.
    #[serde(default)]
    pub mode: Mode,
    /// Every random choice follows from this number.
    #[serde(default = "first_seed")]
    pub seed: u64,
    /// The run stops at this time, and reports the flows that are unfinished. If left out, it runs until all work has
    /// ended.
    duration: Option<Time>,
    /// This describes the network. It may also be the name of a topology file or of another scenario.
    #[schemars(with = "topology::Settings")]
    topology: Table,
    /// These keys set how senders and receivers behave.
    #[serde(default)]
    #[schemars(with = "Transport")]
    transport: Table,
    /// These keys set how the testbed runs the scenario.
    #[serde(default)]
    pub testbed: TestbedSettings,
    /// These tables, which may have any names, give hosts slots, resources, background load and power.
    #[serde(default, skip_serializing_if = "Table::is_empty")]
    #[schemars(with = "BTreeMap<String, HostSettings>")]
    hosts: Table,
    /// These tables, which may have any names, describe the traffic. They run together and are reported apart.
    #[serde(default, skip_serializing_if = "Table::is_empty")]
    #[schemars(with = "BTreeMap<String, WorkloadKind>")]
    workload: Table,
    /// Events change the network during the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    event: Vec<EventSettings>,
    /// These keys choose the policies and hold their settings.
    #[serde(default)]
    #[schemars(with = "policy::Settings")]
    policy: Table,
}

fn first_seed() -> u64 {
    1
}

impl Document {
    /// Checks `table`, and returns it with its defaults filled in beside the experiment that it describes.
    pub fn resolve(table: Table, registry: &Arc<Registry>) -> Result<(Self, Experiment)> {
        if table.contains_key("kind") && !table.contains_key("topology") {
            let help = "name this file in a scenario, as in `topology = \"FILE\"`";
            return Err(Error::input("this is a topology, not a scenario").with_help(help).at_key("kind"));
        }
        let mut document: Self = settings::read(table)?;
        require(document.duration != Some(Time::ZERO), "duration", "must be above zero")?;
        document.testbed.validate().map_err(|error| error.at_key("testbed"))?;
        let transport = registry.congestion.read(document.transport).map_err(|error| error.at_key("transport"))?;
        document.transport = transport.resolved()?;
        let mut workload_transports = Vec::new();
        let workloads = each_table(&mut document.workload, "workload", |name, table| {
            let workload = Workload::read(name, std::mem::take(table))?;
            if let Some(placer) = &workload.placer {
                registry.check_name("placer", placer).map_err(|error| error.at_key("placer"))?;
            }
            workload_transports.extend(workload.own_transport(&document.transport, &registry.congestion)?);
            *table = workload.resolved()?;
            Ok(workload)
        })?;
        let own_placers: Vec<&str> = workloads.iter().filter_map(|workload| workload.placer.as_deref()).collect();
        let policies = Policies::read(std::mem::take(&mut document.policy), registry.clone(), &own_placers)
            .map_err(|error| error.at_key("policy"))?;
        document.policy = policies.resolved()?;

        let network = read_topology(&mut document.topology, registry, transport.protocol);
        let (topology, variation) = network.map_err(|error| error.at_key("topology"))?;
        let mut hosts = Hosts::new(&topology);
        each_table(&mut document.hosts, "hosts", |_, table| {
            let group: HostSettings = settings::read(std::mem::take(table))?;
            *table = settings::to_table(&group)?;
            hosts.apply(&group, &topology)
        })?;
        let events = document.event.iter().enumerate();
        let events =
            events.map(|(index, event)| event.resolve(&topology).map_err(|error| error.at_key(index).at_key("event")));
        let mut events = events.collect::<Result<Vec<_>>>()?;
        events.sort_by_key(|event| event.at);

        let experiment = Experiment {
            mode: document.mode,
            seed: document.seed,
            allows_exec: false,
            duration: document.duration,
            topology,
            variation,
            transport,
            workload_transports,
            congestion: registry.congestion.clone(),
            testbed: document.testbed,
            workloads,
            hosts: Arc::new(hosts),
            events,
            policies,
        };
        Ok((document, experiment))
    }
}

/// Builds the network, and fills in the defaults of its table. Returns how far its rates wander too.
fn read_topology(table: &mut Table, registry: &Registry, protocol: Protocol) -> Result<(Arc<Topology>, f64)> {
    let (balance, of_balance) = registry.congestion.read_balance(table, protocol)?;
    let taken = Vec::from_iter(std::iter::once("balance").chain(registry.congestion.balancers.names()));
    let shape: topology::Settings = settings::read_beside(std::mem::take(table), &taken)?;
    *table = settings::overlay(settings::to_table(&shape)?, of_balance);
    let mut topology = shape.build()?;
    topology.balance = balance;
    Ok((Arc::new(topology), shape.variation()))
}

/// Reads each `[KEY.NAME]` table in the order of the file.
fn each_table<T>(tables: &mut Table, key: &str, mut read: impl FnMut(&str, &mut Table) -> Result<T>) -> Result<Vec<T>> {
    let results = tables.iter_mut().map(|(name, value)| {
        let problem = if value.is_table() { "has a blank name" } else { "is not a table" };
        let unnamed = || Error::input(problem).with_help(format!("give the table a name, as in `[{key}.main]`"));
        let table = value.as_table_mut().filter(|_| !name.trim().is_empty()).ok_or_else(unnamed);
        table.and_then(|table| read(name, table)).map_err(|error| error.at_key(name).at_key(key))
    });
    results.collect()
}
