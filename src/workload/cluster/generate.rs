//! A cluster like the one in the Blender paper: unlike machines, VMs, and Zipf traffic inside each application.

use std::path::{Path, PathBuf};

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Resources;
use super::builder::{Builder, MAX_CONTAINERS};
use super::entries::{MachineEntry, ServiceEntry, TrafficEntry, VmEntry};
use crate::model::limits::{self, MAX_HOSTS};
use crate::model::random::{self, Stream};
use crate::model::settings::require;
use crate::model::text::{Document, Table};
use crate::model::{Rate, Result};

/// Cores and GiB.
const MACHINE_TYPES: [(f64, f64); 5] = [(32.0, 128.0), (48.0, 192.0), (64.0, 192.0), (64.0, 320.0), (96.0, 384.0)];
/// The sizes of a machine's VMs, relative to each other.
const VM_SIZES: [f64; 3] = [2.0, 3.0, 4.0];
const CONTAINER_SIZES: [f64; 4] = [1.0, 1.0, 2.0, 3.0];
/// The CPU and memory of a container, relative to its size: CPU-heavy, even, memory-heavy.
const CONTAINER_SHAPES: [(f64, f64); 3] = [(1.5, 0.5), (1.0, 1.0), (0.5, 1.5)];
/// The containers of the smallest and the largest of the five applications that have traffic in ByteDance's M3.
const PRODUCTION_SIZES: [f64; 2] = [10.0, 1522.0];
/// The services of a small application.
const SMALL_SIZES: std::ops::RangeInclusive<usize> = 10..=60;
const ALIBABA_COLUMNS: [&str; 7] = ["machine", "time", "domain_1", "domain_2", "cores", "memory", "status"];
/// Alibaba gives memory as a percentage of a size that it does not state.
const GIB_PER_PERCENT: f64 = 5.12;

/// How large applications are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Sizes {
    /// They have 10 to 1,522 containers, log-uniformly, which is the range in ByteDance's cluster M3.
    Production,
    /// They have 10 to 60 services, so that most fit on one machine.
    Small,
}

/// The generator makes up a cluster like that of the Blender paper.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "GeneratedCluster")]
pub struct Settings {
    /// The cluster has this many machines, of five types from 32 cores and 128 GiB to 96 cores and 384 GiB.
    machines: usize,
    /// If set, the machines come from the top of this `machine_meta.csv` of Alibaba's, with 100% of memory as 512 GiB.
    machines_path: Option<PathBuf>,
    /// Each rack holds this many machines.
    machines_per_rack: usize,
    /// The machines are divided into this many VMs, or none if it is 0. The default is 4.4 for each machine.
    vms: Option<usize>,
    /// The cluster has this many containers. The default is 25 for each machine.
    containers: Option<usize>,
    /// This chooses how large the applications are.
    applications: Sizes,
    /// Each service has this many containers.
    replicas: usize,
    /// The containers ask for this share of all CPU and memory.
    load: f64,
    /// An application's k-th busiest pair of services has traffic in proportion to k to the power of minus this.
    skew: f64,
    /// A container sends at this rate on average.
    rate_per_container: Rate,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            machines: 250,
            machines_path: None,
            machines_per_rack: 10,
            vms: None,
            containers: None,
            applications: Sizes::Production,
            replicas: 1,
            load: 0.6,
            skew: 2.0,
            rate_per_container: Rate::from_bits_per_sec(10e6),
        }
    }
}

impl Settings {
    fn vms(&self) -> usize {
        self.vms.unwrap_or(self.machines * 22 / 5)
    }

    fn containers(&self) -> usize {
        self.containers.unwrap_or(self.machines * 25)
    }

    fn validate(&self) -> Result<()> {
        let counted = |count: usize, limit, key| {
            require(count > 0, key, "must be at least 1")?;
            limits::check(count as f64, limit, key).map_err(|error| error.at_key(key))
        };
        counted(self.machines, MAX_HOSTS, "machines")?;
        counted(self.containers(), MAX_CONTAINERS, "containers")?;
        counted(self.vms().max(1), MAX_CONTAINERS, "vms")?;
        require(self.machines_per_rack > 0, "machines_per_rack", "must be at least 1")?;
        require(self.replicas > 0, "replicas", "must be at least 1")?;
        require(self.vms() == 0 || self.vms() >= self.machines, "vms", "must be 0, or at least one to a machine")?;
        require(self.load > 0.0 && self.load <= 1.0, "load", "must be a share above 0 and up to 1")?;
        require((0.0..=20.0).contains(&self.skew), "skew", "must be from 0 to 20")
    }

    pub fn add_machines(&self, builder: &mut Builder, seed: u64) -> Result<()> {
        self.validate()?;
        let mut random = random::stream(seed, "cluster.machines");
        let machines = match &self.machines_path {
            Some(path) => alibaba_machines(path, self.machines).map_err(|error| error.at_key("machines_path"))?,
            None => (0..self.machines).map(|index| (format!("m{index}"), pick(&MACHINE_TYPES, &mut random))).collect(),
        };
        for (index, (machine, (cores, memory_gib))) in machines.into_iter().enumerate() {
            let rack = Some(format!("rack{}", index / self.machines_per_rack));
            builder.add_machine(MachineEntry { machine, rack, cores, memory_gib })?;
        }
        self.add_vms(builder, &mut random)
    }

    /// Each machine is cut into at least one VM, and larger machines into more.
    fn add_vms(&self, builder: &mut Builder, random: &mut Stream) -> Result<()> {
        let Some(spare) = self.vms().checked_sub(self.machines) else { return Ok(()) };
        let machines = builder.cluster.machines.clone();
        let all_cores: f64 = machines.iter().map(|machine| machine.capacity.cpu).sum();
        let (mut cores_so_far, mut dealt) = (0.0, 0);
        for machine in machines {
            cores_so_far += machine.capacity.cpu;
            let due = (spare as f64 * cores_so_far / all_cores).round() as usize;
            let sizes: Vec<f64> = (dealt..=due).map(|_| pick(&VM_SIZES, random)).collect();
            let whole: f64 = sizes.iter().sum();
            for (index, size) in sizes.iter().enumerate() {
                let Resources { cpu: cores, memory: memory_gib } = machine.capacity * (size / whole);
                let vm = format!("{}-vm{index}", machine.name);
                builder.add_vm(VmEntry { vm, machine: machine.name.clone(), cores, memory_gib })?;
            }
            dealt = due;
        }
        Ok(())
    }

    pub fn add_services(&self, builder: &mut Builder, seed: u64) -> Result<()> {
        let [mut for_services, mut for_traffic] =
            ["cluster.services", "cluster.traffic"].map(|name| random::stream(seed, name));
        let mut applications = self.applications(&mut for_services);
        let asked: Resources = applications.iter().flatten().map(total_demand).sum();
        let offered: Resources = builder.cluster.machines.iter().map(|machine| machine.capacity).sum();
        let scale = (offered * self.load).share_of(asked);
        for services in &mut applications {
            for service in services.iter_mut() {
                (service.cores, service.memory_gib) = (service.cores * scale.cpu, service.memory_gib * scale.memory);
                builder.add_service(service.clone())?;
            }
            self.traffic(services, &mut for_traffic).into_iter().try_for_each(|pair| builder.add_traffic(pair))?;
        }
        Ok(())
    }

    /// How many services an application has.
    fn draw_services(&self, random: &mut Stream) -> usize {
        match self.applications {
            Sizes::Small => random.random_range(SMALL_SIZES),
            Sizes::Production => {
                let [least, most] = PRODUCTION_SIZES;
                let containers = least * (most / least).powf(random.random());
                (containers.round() as usize).div_ceil(self.replicas).max(2)
            }
        }
    }

    /// With demands that are still relative.
    fn applications(&self, random: &mut Stream) -> Vec<Vec<ServiceEntry>> {
        let (mut applications, mut left) = (Vec::new(), self.containers());
        while left > 0 {
            let name = format!("app{}", applications.len());
            let services = (0..self.draw_services(random)).map_while(|index| {
                let replicas = Some(self.replicas.min(left)).filter(|&replicas| replicas > 0)?;
                left -= replicas;
                let (size, (cpu, memory)) = (pick(&CONTAINER_SIZES, random), pick(&CONTAINER_SHAPES, random));
                Some(ServiceEntry {
                    service: format!("{name}-svc{index}"),
                    application: Some(name.clone()),
                    replicas: Some(replicas as u32),
                    cores: size * cpu,
                    memory_gib: size * memory,
                    ..ServiceEntry::default()
                })
            });
            applications.push(services.collect());
        }
        applications
    }

    /// The services are ranked at random, and each is called by up to two that rank above it. The higher its ends
    /// rank, the busier a pair is, so the traffic of single services is Zipf-like too.
    fn traffic(&self, services: &[ServiceEntry], random: &mut Stream) -> Vec<TrafficEntry> {
        let mut ranked: Vec<&ServiceEntry> = services.iter().collect();
        ranked.shuffle(random);
        let mut calls = Vec::new();
        for callee in 1..ranked.len() {
            let callers = [random.random_range(0..callee), random.random_range(0..callee)];
            calls.extend([(callers[0].min(callers[1]), callee), (callers[0].max(callers[1]), callee)]);
        }
        calls.dedup();
        let weight = |rank: usize| (rank as f64 + 1.0).powf(-self.skew);
        let containers: u32 = services.iter().filter_map(|service| service.replicas).sum();
        let total = f64::from(containers) * self.rate_per_container.bits_per_sec() / 1e6;
        let scale = total / (0..calls.len()).map(weight).sum::<f64>();
        let entry = |(rank, (caller, callee)): (usize, (usize, usize))| TrafficEntry {
            from: ranked[caller].service.clone(),
            to: ranked[callee].service.clone(),
            mbit_per_s: weight(rank) * scale,
        };
        calls.into_iter().enumerate().map(entry).collect()
    }
}

fn total_demand(service: &ServiceEntry) -> Resources {
    Resources { cpu: service.cores, memory: service.memory_gib } * service.replicas.map_or(1.0, f64::from)
}

fn pick<T: Copy>(choices: &[T], random: &mut Stream) -> T {
    *choices.choose(random).expect("there are choices")
}

/// The first `count` machines of a list that has a row for each change of a machine's state.
fn alibaba_machines(path: &Path, count: usize) -> Result<Vec<(String, (f64, f64))>> {
    let table = Table::headerless(Document::read(path)?, &ALIBABA_COLUMNS)?;
    let (mut seen, mut machines) = (FxHashSet::default(), Vec::new());
    for row in table.rows() {
        let row = row?;
        let name = row.get("machine")?.text().to_owned();
        if seen.insert(name.clone()) {
            machines.push((name, (row.get("cores")?.positive()?, row.get("memory")?.positive()? * GIB_PER_PERCENT)));
        }
        if machines.len() == count {
            return Ok(machines);
        }
    }
    Err(table.document().error(format_args!("the file lists {} machines, but {count} are asked for", machines.len())))
}

#[cfg(test)]
mod tests {
    use crate::workload::cluster::{Resources, from_toml};

    #[test]
    fn the_default_is_the_papers_setting() {
        let cluster = from_toml("[generate]").unwrap();
        assert_eq!((cluster.machines.len(), cluster.nodes.len(), cluster.containers.len()), (250, 1100, 6250));
        let asked: Resources = cluster.services.iter().map(|service| service.demand).sum();
        let load = asked.share_of(cluster.nodes.iter().map(|node| node.capacity).sum());
        assert!((load.cpu - 0.6).abs() < 1e-9 && (load.memory - 0.6).abs() < 1e-9, "{load:?}");
        assert!((cluster.total_traffic() - 62_500.0).abs() < 11.0);
    }

    #[test]
    fn most_containers_are_in_applications_that_fit_no_machine_unless_they_are_small() {
        let in_large = |keys: &str| {
            let cluster = from_toml(&format!("[generate]\n{keys}")).unwrap();
            cluster.applications.iter().map(Vec::len).filter(|&size| size > 100).sum::<usize>()
        };
        assert!(in_large("") > 5000 && in_large("applications = 'small'") == 0);
    }

    #[test]
    fn traffic_follows_zipf_inside_each_application() {
        let cluster = from_toml("generate = { machines = 10, skew = 2 }").unwrap();
        let application = |service: usize| cluster.services[service].application;
        assert!(cluster.pairs.iter().all(|pair| application(pair.from) == application(pair.to)));
        let first = cluster.pairs[0].traffic;
        assert!((1..9).all(|rank| (cluster.pairs[rank - 1].traffic * (rank * rank) as f64 / first - 1.0).abs() < 1e-9));
    }
}
