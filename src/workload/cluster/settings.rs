//! A cluster as its user describes it: in a file of its own, or inside a scenario.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Table;

use super::builder::{Builder, Constraints};
use super::bytedance::{self, Dataset};
use super::entries::{Entry, HostEntry, List, MachineEntry, ServiceEntry, TrafficEntry, VmEntry};
use super::{Cluster, generate};
use crate::model::settings::{self, require};
use crate::model::source::Source;
use crate::model::text::Document;
use crate::model::{Error, Rate, Result};
use crate::topology::{self, Topology};

/// Machines, services and their traffic: listed, generated, or from a JSON file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Cluster")]
pub struct Settings {
    machines: Option<List<MachineEntry>>,
    /// Machines that have no VMs hold containers themselves.
    vms: Option<List<VmEntry>>,
    services: Option<List<ServiceEntry>>,
    traffic: Option<List<TrafficEntry>>,
    /// In place of the lists, makes a cluster up.
    generate: Option<generate::Settings>,
    /// In place of the lists, a file in the format of ByteDance's cluster dataset.
    json_path: Option<PathBuf>,
    /// Where the containers are now.
    current: Option<List<HostEntry>>,
    /// Containers that must be on a given machine or VM.
    pinned: Option<List<HostEntry>>,
    /// The rate of each machine's link, where no topology gives it.
    rate: Option<Rate>,
    /// The rate of each rack's uplinks together, where no topology gives it; `rate` if left out.
    uplink_rate: Option<Rate>,
    #[serde(default)]
    constraints: Constraints,
}

/// What a cluster takes from whoever uses it.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub seed: u64,
    /// Its hosts become the machines.
    pub topology: Option<&'a Topology>,
    /// Scales the traffic to this sum.
    pub total_rate: Option<Rate>,
}

impl Surroundings<'_> {
    pub fn seeded(seed: u64) -> Self {
        Self { seed, topology: None, total_rate: None }
    }
}

impl Settings {
    /// Builds a cluster that is part of a scenario. An error's key is relative to its table.
    pub fn build(&self, surroundings: Surroundings) -> Result<Cluster> {
        Reading { settings: self, source: None, surroundings }.cluster()
    }

    fn validate(&self) -> Result<()> {
        let lists = [
            ("machines", self.machines.is_some()),
            ("services", self.services.is_some()),
            ("traffic", self.traffic.is_some()),
            ("vms", self.vms.is_some()),
        ];
        let other = match (&self.generate, &self.json_path) {
            (Some(_), Some(_)) => return Err(Error::input("cannot be used with a JSON file").at_key("generate")),
            (Some(_), None) => Some("`generate`"),
            (None, Some(_)) => Some("a JSON file"),
            (None, None) => None,
        };
        for (key, is_given) in lists {
            match other {
                Some(other) => require(!is_given, key, format_args!("cannot be used with {other}"))?,
                None if is_given || key == "vms" => {}
                None => {
                    return Err(Error::input(format!("the key `{key}` is missing"))
                        .with_help("a cluster has `machines`, `services` and `traffic`, or else `generate`"));
                }
            }
        }
        require(self.rate != Some(Rate::ZERO), "rate", "must be above zero")?;
        require(self.uplink_rate != Some(Rate::ZERO), "uplink_rate", "must be above zero")
    }
}

struct Reading<'a> {
    settings: &'a Settings,
    /// The cluster's own file, if it has one.
    source: Option<&'a Source>,
    surroundings: Surroundings<'a>,
}

impl Reading<'_> {
    fn cluster(&self) -> Result<Cluster> {
        let Settings { generate, json_path, constraints, current, pinned, .. } = self.settings;
        self.settings.validate()?;
        let in_constraints = |error: Error| error.at_key("constraints");
        let in_json = |error: Error| error.in_file(json_path.as_deref().unwrap_or(Path::new("")));
        let in_generate = |error: Error| error.at_key("generate");
        let document = json_path.as_deref().map(Document::read).transpose().map_err(|error| error.at_key("json_path"));
        let dataset: Option<Dataset> = document?.as_ref().map(bytedance::parse).transpose()?;
        let (mut builder, seed) =
            (Builder::new(constraints.validate().map_err(in_constraints)?), self.surroundings.seed);

        dataset.iter().try_for_each(|dataset| dataset.add_machines(&mut builder)).map_err(in_json)?;
        generate.iter().try_for_each(|generate| generate.add_machines(&mut builder, seed)).map_err(in_generate)?;
        self.add_list("machines", &self.settings.machines, &mut builder, Builder::add_machine)?;
        require(!builder.cluster.machines.is_empty(), "machines", "the cluster has none")?;
        self.add_list("vms", &self.settings.vms, &mut builder, Builder::add_vm)?;
        self.connect(&mut builder)?;
        constraints.check_racks(&builder.cluster).map_err(in_constraints)?;

        dataset.iter().try_for_each(|dataset| dataset.add_services(&mut builder)).map_err(in_json)?;
        generate.iter().try_for_each(|generate| generate.add_services(&mut builder, seed)).map_err(in_generate)?;
        let add_service = |builder: &mut Builder, entry| builder.add_service(entry).map(drop);
        self.add_list("services", &self.settings.services, &mut builder, add_service)?;
        require(!builder.cluster.services.is_empty(), "services", "the cluster has none")?;
        self.add_list("traffic", &self.settings.traffic, &mut builder, Builder::add_traffic)?;

        let mut cluster = builder.finish();
        dataset.into_iter().try_for_each(|dataset| dataset.set_current(&mut cluster)).map_err(in_json)?;
        if let Some(list) = current {
            cluster.set_current(list, self.folder_of("current")).map_err(|error| error.at_key("current"))?;
        }
        if let Some(list) = pinned {
            cluster.set_pins(list, self.folder_of("pinned")).map_err(|error| error.at_key("pinned"))?;
        }
        if let Some(rate) = self.surroundings.total_rate {
            let scale = rate.bits_per_sec() / 1e6 / cluster.total_traffic();
            cluster.pairs.iter_mut().for_each(|pair| pair.traffic *= scale);
        }
        Ok(cluster)
    }

    fn folder_of(&self, key: &str) -> Option<&Path> {
        self.source.map(|source| source.folder_of(key))
    }

    fn add_list<T: Entry>(
        &self,
        key: &str,
        list: &Option<List<T>>,
        builder: &mut Builder,
        add: impl Fn(&mut Builder, T) -> Result<()>,
    ) -> Result<()> {
        let Some(list) = list else { return Ok(()) };
        let notes = list.each(self.folder_of(key), |entry| add(builder, entry)).map_err(|error| error.at_key(key))?;
        builder.cluster.notes.extend(notes);
        Ok(())
    }

    fn connect(&self, builder: &mut Builder) -> Result<()> {
        let (cluster, Settings { rate, uplink_rate, .. }) = (&mut builder.cluster, self.settings);
        cluster.has_units |= self.surroundings.total_rate.is_some();
        let unused = match self.surroundings.topology {
            Some(topology) => cluster.sit_in(topology).map(|()| Some("the topology gives the rates"))?,
            None => {
                cluster.set_rates(*rate, *uplink_rate);
                (!cluster.has_units).then_some("the traffic has no unit")
            }
        };
        if let Some(reason) = unused.filter(|_| rate.or(*uplink_rate).is_some()) {
            cluster.notes.push(format!("the cluster's `rate` and `uplink_rate` are not used, since {reason}"));
        }
        builder.reread_racks();
        Ok(())
    }
}

/// A cluster's own file, which may also hold a topology and the settings of placers.
pub struct ClusterFile {
    settings: Settings,
    topology: Option<topology::Settings>,
    pub policy: Table,
    pub source: Source,
    path: PathBuf,
}

impl ClusterFile {
    /// Reads a TOML file, or ByteDance's JSON. `overrides` are `KEY=VALUE`.
    pub fn read(path: &Path, overrides: &[String]) -> Result<Self> {
        if !bytedance::is_json(path) {
            return Self::parse(Document::read(path)?, overrides);
        }
        std::fs::metadata(path).map_err(|cause| Error::unreadable(path, cause))?;
        let mut file = Self::parse(Document::new(path, ""), overrides)?;
        file.settings.json_path.get_or_insert(path.into());
        Ok(file)
    }

    pub fn parse(document: Document, overrides: &[String]) -> Result<Self> {
        let path = document.path().to_owned();
        let (source, mut table) = Source::assemble(document, overrides)?;
        let locate = |error: Error| source.locate(error).in_file(&path);
        if table.contains_key("workload") {
            return Err(locate(Error::input("this is a scenario, not a cluster").with_help("use `rackem run`")));
        }
        let topology = table.remove("topology").map(settings::read).transpose();
        let topology = topology.map_err(|error| locate(error.at_key("topology")))?;
        let policy = table.remove("policy").map(settings::read).transpose();
        let policy = policy.map_err(|error| locate(error.at_key("policy")))?.unwrap_or_default();
        let settings = settings::read_beside(table, &["topology", "policy"]).map_err(locate)?;
        Ok(Self { settings, topology, policy, source, path })
    }

    /// A topology among the `surroundings` takes the place of the file's own.
    pub fn build(&self, surroundings: Surroundings) -> Result<Cluster> {
        let own = self.topology.as_ref().filter(|_| surroundings.topology.is_none());
        let own = own.map(topology::Settings::build).transpose();
        let own = own.map_err(|error| self.source.locate(error.at_key("topology")))?;
        let surroundings = Surroundings { topology: surroundings.topology.or(own.as_ref()), ..surroundings };
        let reading = Reading { settings: &self.settings, source: Some(&self.source), surroundings };
        reading.cluster().map_err(|error| self.source.locate(error).in_file(&self.path))
    }

    /// Whether it holds a table that a scenario has its own of.
    pub fn has_own_setup(&self) -> bool {
        self.topology.is_some() || !self.policy.is_empty()
    }
}
