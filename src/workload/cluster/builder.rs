//! Checks entries one by one, wherever they came from, and joins them into a cluster.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entries::{MachineEntry, ServiceEntry, TrafficEntry, VmEntry};
use super::traffic::{self, Alias, End};
use super::{Cluster, Container, Machine, Node, Pair, Rack, Resources, Service};
use crate::model::limits::{self, MAX_HOSTS};
use crate::model::settings::require;
use crate::model::{Error, Result};

pub const MAX_CONTAINERS: u64 = 2_000_000;
/// Keeps every sum and product of amounts finite.
const MAX_AMOUNT: f64 = 1e18;

/// Every placement must meet these constraints.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Constraints {
    /// Containers may take this share of the CPU and memory of each machine or VM.
    max_use: f64,
    /// One machine holds at most this many replicas of one service.
    max_per_machine: Option<u32>,
    /// Each service is spread over at least this many racks. One with fewer replicas has each on its own rack.
    min_racks: u32,
}

impl Default for Constraints {
    fn default() -> Self {
        Self { max_use: 1.0, max_per_machine: None, min_racks: 1 }
    }
}

impl Constraints {
    pub fn validate(self) -> Result<Self> {
        let Self { max_use, max_per_machine, min_racks } = self;
        let problem = format_args!("must be a share above 0 and up to 1, such as 0.9, not {max_use}");
        require(max_use > 0.0 && max_use <= 1.0, "max_use", problem)?;
        require(max_per_machine != Some(0), "max_per_machine", "must be at least 1")?;
        require(min_racks > 0, "min_racks", "must be at least 1")?;
        Ok(self)
    }

    /// Refuses a spread over more racks than `cluster` has.
    pub fn check_racks(self, cluster: &Cluster) -> Result<()> {
        check_racks(self.min_racks, cluster)
    }
}

fn check_racks(min_racks: u32, cluster: &Cluster) -> Result<()> {
    let racks = if cluster.has_racks { cluster.racks.len().to_string() } else { "none".into() };
    let problem = format_args!("asks for {min_racks} racks, but the cluster has {racks}");
    require(min_racks as usize <= cluster.racks.len(), "min_racks", problem)
}

/// Positions by name.
#[derive(Default)]
pub struct Names(FxHashMap<String, usize>);

impl Names {
    pub fn of<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        Self(names.cloned().zip(0..).collect())
    }

    pub fn get(&self, name: &str) -> Option<usize> {
        self.0.get(name).copied()
    }

    pub fn find(&self, kind: &str, name: &str) -> Result<usize> {
        self.get(name).ok_or_else(|| {
            let mut known: Vec<&str> = self.0.keys().map(String::as_str).collect();
            known.sort_unstable();
            Error::unknown(kind, name, known)
        })
    }

    /// Gives a new name the next position.
    pub fn add(&mut self, kind: &str, name: &str) -> Result<usize> {
        require(!name.trim().is_empty(), kind, "is empty")?;
        require(self.get(name).is_none(), kind, format_args!("`{name}` is listed twice"))?;
        Ok(self.get_or_add(name))
    }

    fn get_or_add(&mut self, name: &str) -> usize {
        let next = self.0.len();
        *self.0.entry(name.into()).or_insert(next)
    }
}

/// Takes the machines first, then VMs, services and traffic. An error's key is the entry's own.
#[derive(Default)]
pub struct Builder {
    pub cluster: Cluster,
    constraints: Constraints,
    machines: Names,
    racks: Names,
    vms: Names,
    services: Names,
    aliases: FxHashMap<String, Alias>,
    /// Whether traffic has named a machine that holds several services.
    has_guessed: bool,
    /// What the VMs of each machine take of it.
    in_vms: Vec<Resources>,
    /// The application that each service names.
    applications: Vec<Option<String>>,
    pairs: BTreeMap<(usize, usize), usize>,
}

impl Builder {
    pub fn new(constraints: Constraints) -> Self {
        let cluster = Cluster { max_use: constraints.max_use, has_units: true, ..Cluster::default() };
        Self { cluster, constraints, ..Self::default() }
    }

    pub fn add_machine(&mut self, entry: MachineEntry) -> Result<()> {
        let capacity = capacity(entry.cores, entry.memory_gib)?;
        refuse_total(&entry.machine, entry.cores, self.cluster.machines.iter().map(|machine| machine.capacity.cpu))?;
        let machine = self.machines.add("machine", &entry.machine)?;
        limits::check(machine as f64 + 1.0, MAX_HOSTS, "machines")?;
        let cluster = &mut self.cluster;
        let like_the_rest = machine == 0 || cluster.has_racks == entry.rack.is_some();
        require(like_the_rest, "rack", "must be given for every machine or for none")?;
        cluster.has_racks = entry.rack.is_some();
        let name = entry.rack.unwrap_or_default();
        let rack = self.racks.get_or_add(&name);
        cluster.racks.extend((rack == cluster.racks.len()).then(|| Rack { name, ..Rack::default() }));
        cluster.racks[rack].machines.push(machine);
        let (max_containers, nodes, rate, host) = Default::default();
        cluster.machines.push(Machine { name: entry.machine, rack, capacity, max_containers, nodes, rate, host });
        self.in_vms.push(Resources::ZERO);
        Ok(())
    }

    /// To be called when a topology has given the machines other racks.
    pub fn reread_racks(&mut self) {
        self.racks = Names::of(self.cluster.racks.iter().map(|rack| &rack.name));
    }

    pub fn add_vm(&mut self, entry: VmEntry) -> Result<()> {
        let capacity = capacity(entry.cores, entry.memory_gib)?;
        let machine = self.machines.find("machine", &entry.machine).map_err(|error| error.at_key("machine"))?;
        require(self.machines.get(&entry.vm).is_none(), "vm", format_args!("`{}` is a machine's name", entry.vm))?;
        self.vms.add("vm", &entry.vm)?;
        self.in_vms[machine] += capacity;
        if let Some((resource, taken, whole)) =
            self.in_vms[machine].shortage(self.cluster.machines[machine].capacity, true)
        {
            let VmEntry { vm, machine, .. } = entry;
            return Err(Error::input(format!(
                "with `{vm}`, the VMs of `{machine}` take {taken} of {resource}, but it has {whole}"
            )));
        }
        self.cluster.nodes.push(Node { vm: Some(entry.vm), machine, capacity });
        Ok(())
    }

    /// Returns the new service's containers.
    pub fn add_service(&mut self, entry: ServiceEntry) -> Result<&mut [Container]> {
        let demand = Resources { cpu: amount(entry.cores, "cores")?, memory: amount(entry.memory_gib, "memory_gib")? };
        let (first, replicas) = (self.cluster.containers.len(), entry.replicas.unwrap_or(1));
        refuse_total(&entry.service, entry.cores, self.cluster.services.iter().map(|service| service.demand.cpu))?;
        require(replicas > 0, "replicas", "must be at least 1")?;
        limits::check(first as f64 + f64::from(replicas), MAX_CONTAINERS, "containers")?;
        require(entry.max_per_machine != Some(0), "max_per_machine", "must be at least 1")?;
        let own_racks = entry.min_racks.unwrap_or(1);
        let problem = format_args!("must be from 1 to the number of replicas, {replicas}");
        require((1..=replicas).contains(&own_racks), "min_racks", problem)?;
        check_racks(own_racks, &self.cluster)?;
        let allowed = entry.allowed.map(|names| self.machines_named(&names).map_err(|error| error.at_key("allowed")));
        let (allowed, service) = (allowed.transpose()?, self.services.add("service", &entry.service)?);
        let named = |replica| Container { name: format!("{}-{replica}", entry.service), service, pin: None };
        self.cluster.containers.extend((0..replicas).map(named));
        self.applications.push(entry.application);
        self.cluster.services.push(Service {
            name: entry.service,
            application: 0,
            demand,
            containers: first..self.cluster.containers.len(),
            allowed,
            max_per_machine: entry.max_per_machine.or(self.constraints.max_per_machine).filter(|&most| most < replicas),
            min_racks: entry.min_racks.unwrap_or(self.constraints.min_racks.min(replicas)),
            apart: Vec::new(),
        });
        Ok(&mut self.cluster.containers[first..])
    }

    fn machines_named(&self, names: &[String]) -> Result<Vec<usize>> {
        let mut machines = Vec::new();
        for name in names {
            match self.racks.get(name).filter(|_| self.machines.get(name).is_none()) {
                Some(rack) => machines.extend(&self.cluster.racks[rack].machines),
                None => machines.push(self.machines.find("machine or rack", name)?),
            }
        }
        machines.sort_unstable();
        machines.dedup();
        if machines.is_empty() { Err(Error::input("names no machine")) } else { Ok(machines) }
    }

    pub fn has_service(&self, name: &str) -> bool {
        self.services.get(name).is_some()
    }

    /// A name that has a meaning keeps it.
    pub fn add_alias(&mut self, name: String, alias: Alias) {
        self.aliases.entry(name).or_insert(alias);
    }

    /// What traffic means by `name`.
    pub fn end(&mut self, name: &str) -> Result<End> {
        match self.aliases.get(name).filter(|_| !self.has_service(name)) {
            None => Ok(vec![(self.services.find("service", name)?, 1.0)]),
            Some(Alias::Unclear(meanings)) => Err(traffic::unclear(name, meanings)),
            Some(Alias::Replicas(services)) => Ok(traffic::shared_among(services)),
            Some(Alias::Residents(services)) => {
                let end = traffic::shared_among(services);
                if end.len() > 1 && !std::mem::replace(&mut self.has_guessed, true) {
                    let note = format!("the traffic of a node such as `{name}` is shared out evenly over its pods");
                    self.cluster.notes.push(note);
                }
                Ok(end)
            }
        }
    }

    pub fn add_traffic(&mut self, entry: TrafficEntry) -> Result<()> {
        let mut end = |name, key| self.end(name).map_err(|error| error.at_key(key));
        let (from, to) = (end(&entry.from, "from")?, end(&entry.to, "to")?);
        self.add_between(&from, &to, entry.mbit_per_s)
    }

    /// Traffic between the same two services in the same direction adds up.
    pub fn add_between(&mut self, senders: &End, receivers: &End, mbit_per_s: f64) -> Result<()> {
        let (traffic, pairs) = (amount(mbit_per_s, "mbit_per_s")?, &mut self.cluster.pairs);
        for &(from, sent) in senders.iter().filter(|_| traffic > 0.0) {
            for &(to, received) in receivers {
                let pair = *self.pairs.entry((from, to)).or_insert(pairs.len());
                pairs.extend((pair == pairs.len()).then_some(Pair { from, to, traffic: 0.0 }));
                pairs[pair].traffic += traffic * sent * received;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Cluster {
        self.lay_out_nodes();
        self.group_applications();
        let asked = self.constraints.min_racks;
        let too_small = self.cluster.services.iter().filter(|service| service.replicas() < asked as usize).count();
        if too_small > 0 {
            self.cluster.notes.push(format!(
                "min_racks is {asked}, but {too_small} of the services have fewer replicas, and so are on fewer racks"
            ));
        }
        if self.cluster.pairs.is_empty() {
            self.cluster.notes.push("the cluster has no traffic, so every placement costs nothing".into());
        }
        self.cluster
    }

    fn lay_out_nodes(&mut self) {
        let Cluster { machines, nodes, .. } = &mut self.cluster;
        let bare = (0..machines.len()).filter(|&machine| self.in_vms[machine] == Resources::ZERO);
        nodes.extend(bare.map(|machine| Node { vm: None, machine, capacity: machines[machine].capacity }));
        nodes.sort_by_key(|node| node.machine);
        let start_of = |machine| nodes.partition_point(|node| node.machine < machine);
        machines.iter_mut().zip(0..).for_each(|(machine, index)| machine.nodes = start_of(index)..start_of(index + 1));
    }

    /// Services that name no application are grouped by the traffic among them.
    fn group_applications(&mut self) {
        let Cluster { services, pairs, applications, .. } = &mut self.cluster;
        let mut peers = vec![Vec::new(); services.len()];
        for pair in pairs.iter().filter(|pair| self.applications[pair.from].is_none()) {
            if self.applications[pair.to].is_none() {
                peers[pair.from].push(pair.to);
                peers[pair.to].push(pair.from);
            }
        }
        let mut by_name = FxHashMap::default();
        let mut grouped = vec![false; services.len()];
        for (first, name) in self.applications.iter().enumerate() {
            let next = applications.len();
            let application = name.as_ref().map_or(next, |name| *by_name.entry(name).or_insert(next));
            let mut reached = vec![first];
            while let Some(service) = reached.pop() {
                if !std::mem::replace(&mut grouped[service], true) {
                    applications.resize(applications.len().max(application + 1), Vec::new());
                    applications[application].push(service);
                    services[service].application = application;
                    reached.extend(&peers[service]);
                }
            }
        }
        applications.iter_mut().for_each(|services| services.sort_unstable());
    }
}

/// A spreadsheet's row of totals would pass for one more machine or service.
fn refuse_total(name: &str, cores: f64, above: impl ExactSizeIterator<Item = f64>) -> Result<()> {
    let is_named_so = ["total", "totals", "sum", "grand total"].iter().any(|total| name.eq_ignore_ascii_case(total));
    if is_named_so && above.len() > 1 && (above.sum::<f64>() / cores - 1.0).abs() < 1e-3 {
        return Err(Error::input(format!("`{name}` is the sum of the rows above it")).with_help("remove this row"));
    }
    Ok(())
}

pub fn amount(value: f64, key: &str) -> Result<f64> {
    require(value >= 0.0 || value.is_nan(), key, format_args!("`{value}` is negative"))?;
    require(value <= MAX_AMOUNT, key, format_args!("must be a number up to {MAX_AMOUNT:e}, not {value:e}"))?;
    Ok(value)
}

fn capacity(cores: f64, memory_gib: f64) -> Result<Resources> {
    let positive = |value, key| require(amount(value, key)? >= 1.0 / MAX_AMOUNT, key, "must be above zero");
    positive(cores, "cores")?;
    positive(memory_gib, "memory_gib")?;
    Ok(Resources { cpu: cores, memory: memory_gib })
}
