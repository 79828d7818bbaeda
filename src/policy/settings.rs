//! The `[policy]` table.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::dispatch::{LateBinding, MonitorSettings};
use super::probe::{Capacity, InferSettings, MigrationSettings, ProbeSettings};
use super::{Context, Registry, Slot, forecast};
use crate::model::settings::{self, require};
use crate::model::{Result, Time};

/// These keys choose the policies. A policy's own settings go in a table with its name.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Policy")]
pub struct Settings {
    /// The placer chooses hosts for each workload that names no placer of its own. A workload that it does not suit
    /// keeps its hosts.
    pub placer: String,
    /// The scheduler decides each flow's rate and priority class.
    pub scheduler: String,
    /// If set, the scheduler also runs this long after its last run.
    pub interval: Option<Time>,
    /// This chooses which endings make the scheduler run.
    pub reschedule: Reschedule,
    /// Schedulers and placers see each flow's size multiplied by a random factor within 1 ± this. The factors are the
    /// same under every policy.
    pub size_error: f64,
    /// The dispatcher decides which task runs where, and when.
    pub dispatcher: String,
    /// The forecaster predicts each host's load, and learns during the run. The default is `last` if the dispatcher
    /// uses forecasts, and otherwise none.
    pub forecaster: Option<String>,
    /// The forecaster looks this many reports ahead, up to 1000. The dispatcher sees the higher of that forecast and
    /// the one for the next report.
    pub horizon: usize,
    /// If true, a host that has a bottleneck may send a task back. `"always"` applies the rule of the Lube paper.
    pub late_binding: LateBinding,
    /// This chooses what a tenant of VMs knows of the links' capacities.
    pub capacity: Capacity,
    /// If true, VMs and containers may move after their first placement.
    pub rebalance: bool,
    pub monitor: MonitorSettings,
    pub probe: ProbeSettings,
    pub infer: InferSettings,
    pub migration: MigrationSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reschedule {
    /// It runs when a coflow ends.
    #[default]
    Coflow,
    /// It runs when any flow ends, which is slow on large workloads.
    Flow,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            placer: "given".into(),
            scheduler: "fair".into(),
            interval: None,
            reschedule: Reschedule::default(),
            size_error: 0.0,
            dispatcher: "locality".into(),
            forecaster: None,
            horizon: 1,
            late_binding: LateBinding::Flagged(false),
            capacity: Capacity::default(),
            rebalance: false,
            monitor: MonitorSettings::default(),
            probe: ProbeSettings::default(),
            infer: InferSettings::default(),
            migration: MigrationSettings::default(),
        }
    }
}

impl Settings {
    /// Each key that names a policy, with that name.
    fn choices(&self) -> Vec<(&'static str, &str)> {
        let always = [("placer", &self.placer), ("scheduler", &self.scheduler), ("dispatcher", &self.dispatcher)];
        let forecaster = self.forecaster.as_ref().map(|name| ("forecaster", name));
        always.into_iter().chain(forecaster).map(|(key, name)| (key, name.as_str())).collect()
    }

    fn validate(&self) -> Result<()> {
        forecast::check_horizon(self.horizon, "horizon")?;
        settings::require_share(self.size_error, "size_error")?;
        self.monitor.validate().map_err(|error| error.at_key("monitor"))?;
        self.probe.validate().map_err(|error| error.at_key("probe"))?;
        self.infer.validate().map_err(|error| error.at_key("infer"))?;
        self.migration.validate().map_err(|error| error.at_key("migration"))?;
        require(self.interval != Some(Time::ZERO), "interval", "must be above zero; leave it out for no interval")
    }
}

/// A checked `[policy]` table, and the means to make what it names.
#[derive(Clone, Debug)]
pub struct Policies {
    pub settings: Settings,
    registry: Arc<Registry>,
    /// Each `[policy.NAME]`, with its defaults filled in.
    tables: Table,
}

impl Policies {
    /// `also_used` are the policies that workloads name themselves.
    pub fn read(table: Table, registry: Arc<Registry>, also_used: &[&str]) -> Result<Self> {
        let names = || registry.entries().iter().map(|entry| entry.name.as_str());
        let (mut tables, common): (Table, Table) =
            table.into_iter().partition(|(key, _)| names().any(|name| name == key));
        let settings: Settings = settings::read_beside(common, &names().collect::<Vec<_>>())?;
        settings.validate()?;
        for (key, name) in settings.choices() {
            registry.check_name(key, name).map_err(|error| error.at_key(key))?;
        }
        for name in settings.choices().iter().map(|&(_, name)| name).chain(also_used.iter().copied()) {
            tables.entry(name).or_insert_with(|| Table::new().into());
        }
        let mut resolved = Table::new();
        for (name, value) in tables {
            let table = resolve(&registry, &name, value).map_err(|error| error.at_key(&name))?;
            if !table.is_empty() {
                resolved.insert(name, table.into());
            }
        }
        Ok(Self { settings, registry, tables: resolved })
    }

    /// The table with every default filled in.
    pub fn resolved(&self) -> Result<Table> {
        let mut table = settings::to_table(&self.settings)?;
        table.extend(self.tables.clone());
        Ok(table)
    }

    /// Whether `name` is a policy of the kind `P`.
    pub fn offers<P: Slot + ?Sized>(&self, name: &str) -> bool {
        self.registry.find::<P>(name).is_ok()
    }

    /// Makes the policy `name`, which the scenario key `chosen_at` chose.
    pub fn build<P: Slot + ?Sized>(&self, name: &str, chosen_at: &str, context: &Context) -> Result<Box<P>> {
        let entry = self.registry.find::<P>(name).map_err(|error| error.at_root_key(chosen_at))?;
        let shared = self.tables.get(name).and_then(Value::as_table).cloned().unwrap_or_default();
        let table = self.registry.part_for(entry, shared);
        self.registry.build(name, table, context).map_err(|error| error.at_root_key(format_args!("policy.{name}")))
    }
}

/// Policies in different slots may share a name, and so a table.
fn resolve(registry: &Registry, name: &str, value: Value) -> Result<Table> {
    let (table, mut resolved): (Table, _) = (settings::read(value)?, Table::new());
    for entry in registry.named(name) {
        resolved.extend((entry.resolve)(registry.part_for(entry, table.clone()))?);
    }
    Ok(resolved)
}
