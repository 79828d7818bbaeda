//! A cluster as its user describes it: in a file of its own, or inside a scenario.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Table;

use super::builder::{Builder, Constraints};
use super::bytedance::{self, Dataset};
use super::entries::{Entry, HostEntry, List, MachineEntry, ServiceEntry, TrafficEntry, VmEntry};
use super::kubernetes::{self, Listing};
use super::{Balancing, Cluster, generate, traffic};
use crate::model::settings::{self, require};
use crate::model::source::Source;
use crate::model::text::Document;
use crate::model::{Error, Rate, Result};
use crate::topology::{self, Topology};

/// A cluster has machines, services and the traffic between the services. Each list is either a TOML list, or the name
/// of a CSV file with the same keys as its columns.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Cluster")]
pub struct Settings {
    /// These are the machines.
    machines: Option<List<MachineEntry>>,
    /// These are the VMs. A machine that has none holds containers itself.
    vms: Option<List<VmEntry>>,
    /// These are the services.
    services: Option<List<ServiceEntry>>,
    /// This is the traffic between the services.
    traffic: Option<List<TrafficEntry>>,
    /// This makes up a cluster, in place of the lists.
    generate: Option<generate::Settings>,
    /// This names the output of `kubectl get nodes,pods -o json`, or a file of ByteDance's cluster dataset, in place of
    /// the lists. For Kubernetes, `traffic` adds the traffic.
    json_path: Option<PathBuf>,
    /// This label of a Kubernetes node names its rack. The default is its zone.
    rack_label: Option<String>,
    /// This says where every container is now.
    current: Option<List<HostEntry>>,
    /// These containers must be on the given machine or VM.
    pinned: Option<List<HostEntry>>,
    /// Each machine's link has this rate, unless a topology gives it. With neither, links have no limit.
    rate: Option<Rate>,
    /// Each rack's uplinks together have this rate, unless a topology gives it. The default is `rate`.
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
                Some(_) if key == "traffic" && self.json_path.is_some() => {}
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
        let (dataset, listing) = self.read_json()?;
        let (mut builder, seed) =
            (Builder::new(constraints.validate().map_err(in_constraints)?), self.surroundings.seed);

        dataset.iter().try_for_each(|dataset| dataset.add_machines(&mut builder)).map_err(in_json)?;
        listing.iter().try_for_each(|listing| listing.add_machines(&mut builder)).map_err(in_json)?;
        generate.iter().try_for_each(|generate| generate.add_machines(&mut builder, seed)).map_err(in_generate)?;
        self.add_list("machines", &self.settings.machines, &mut builder, Builder::add_machine)?;
        require(!builder.cluster.machines.is_empty(), "machines", "the cluster has none")?;
        self.add_list("vms", &self.settings.vms, &mut builder, Builder::add_vm)?;
        self.connect(&mut builder)?;
        constraints.check_racks(&builder.cluster).map_err(in_constraints)?;

        dataset.iter().try_for_each(|dataset| dataset.add_services(&mut builder)).map_err(in_json)?;
        let seats = listing.map(|listing| listing.add_services(&mut builder)).transpose().map_err(in_json)?;
        generate.iter().try_for_each(|generate| generate.add_services(&mut builder, seed)).map_err(in_generate)?;
        let add_service = |builder: &mut Builder, entry| builder.add_service(entry).map(drop);
        self.add_list("services", &self.settings.services, &mut builder, add_service)?;
        require(!builder.cluster.services.is_empty(), "services", "the cluster has none")?;
        self.add_traffic(&mut builder).map_err(|error| error.at_key("traffic"))?;

        let mut cluster = builder.finish();
        dataset.into_iter().try_for_each(|dataset| dataset.set_current(&mut cluster)).map_err(in_json)?;
        seats.into_iter().for_each(|seats| kubernetes::set_current(&mut cluster, seats));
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

    /// The JSON file, as the one of the two kinds that it is.
    fn read_json(&self) -> Result<(Option<Dataset>, Option<Listing>)> {
        let Settings { json_path, rack_label, traffic, .. } = self.settings;
        let document =
            json_path.as_deref().map(Document::read).transpose().map_err(|error| error.at_key("json_path"))?;
        let list: Option<kubernetes::List> = document.as_ref().map(bytedance::parse).transpose()?;
        if let Some((items, document)) = list.and_then(|list| list.items).zip(document.as_ref()) {
            let listing = Listing::new(&items, rack_label.as_deref()).map_err(|error| error.in_file(document.path()));
            return Ok((None, Some(listing?)));
        }
        require(rack_label.is_none(), "rack_label", "is only for a cluster from Kubernetes")?;
        require(document.is_none() || traffic.is_none(), "traffic", "cannot be used with a file that has its own")?;
        Ok((document.as_ref().map(bytedance::parse).transpose()?, None))
    }

    fn add_traffic(&self, builder: &mut Builder) -> Result<()> {
        let Some(list) = &self.settings.traffic else { return Ok(()) };
        let file = list.inline(self.folder_of("traffic"), |entry| builder.add_traffic(entry))?;
        file.map_or(Ok(()), |path| traffic::read(&path, builder))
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

fn take<T: serde::de::DeserializeOwned>(table: &mut Table, key: &str) -> Result<Option<T>> {
    table.remove(key).map(settings::read).transpose().map_err(|error| error.at_key(key))
}

/// A cluster's own file, which may also hold a topology and the settings of placers.
pub struct ClusterFile {
    settings: Settings,
    topology: Option<topology::Settings>,
    pub policy: Table,
    /// How traffic spreads over replicas, and the most moves from the current placement, where no flag says.
    pub balancing: Balancing,
    pub max_moves: Option<usize>,
    pub source: Source,
    path: PathBuf,
}

impl ClusterFile {
    /// Whether `path` is a JSON file, or a TOML file with a key that only a cluster has.
    pub fn is_at(path: &Path) -> bool {
        let table = || Document::read(path).ok()?.text().parse::<Table>().ok();
        let has_machines =
            |table: Table| ["machines", "generate", "json_path"].iter().any(|&key| table.contains_key(key));
        bytedance::is_json(path) || table().is_some_and(has_machines)
    }

    /// Reads a TOML file, or a JSON one. `overrides` are `KEY=VALUE`.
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
        let topology = take(&mut table, "topology").map_err(locate)?;
        let policy = take(&mut table, "policy").map_err(locate)?.unwrap_or_default();
        let balancing = take(&mut table, "balancing").map_err(locate)?.unwrap_or_default();
        let max_moves = take(&mut table, "max_moves").map_err(locate)?;
        let settings =
            settings::read_beside(table, &["topology", "policy", "balancing", "max_moves"]).map_err(locate)?;
        Ok(Self { settings, topology, policy, balancing, max_moves, source, path })
    }

    /// A topology among the `surroundings` takes the place of the file's own.
    pub fn build(&self, surroundings: Surroundings) -> Result<Cluster> {
        let own = self.topology.as_ref().filter(|_| surroundings.topology.is_none());
        let own = own.map(topology::Settings::build).transpose();
        let own = own.map_err(|error| self.source.locate(error.at_key("topology")))?;
        let surroundings = Surroundings { topology: surroundings.topology.or(own.as_ref()), ..surroundings };
        let reading = Reading { settings: &self.settings, source: Some(&self.source), surroundings };
        let cluster = reading.cluster().map_err(|error| self.source.locate(error).in_file(&self.path))?;
        Ok(Cluster { balancing: self.balancing, ..cluster })
    }

    /// Whether it holds a table that a scenario has its own of.
    pub fn has_own_setup(&self) -> bool {
        self.topology.is_some() || !self.policy.is_empty()
    }
}
