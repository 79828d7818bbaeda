//! The JSON format of ByteDance's research cluster dataset. Its amounts are shares of the cluster's, with no units.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Cluster;
use super::builder::{Builder, Names, amount};
use super::entries::{MachineEntry, ServiceEntry, TrafficEntry};
use super::placement::Reader;
use crate::model::settings::require;
use crate::model::text::Document;
use crate::model::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Dataset {
    service_list: Vec<Service>,
    machine_list: Vec<Machine>,
    traffic_list: Vec<Traffic>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Service {
    service: String,
    #[serde(rename = "RequestCPU")]
    request_cpu: f64,
    request_mem: f64,
    container_list: Vec<String>,
    compatible_machines: Option<Compatible>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected \"*\" or a list of machines")]
enum Compatible {
    One(String),
    Listed(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Machine {
    #[serde(rename = "MachineIP")]
    name: String,
    #[serde(rename = "TotalCPU")]
    total_cpu: f64,
    total_mem: f64,
    #[serde(default)]
    initial_deploying_containers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Traffic {
    service1: String,
    service2: String,
    traffic: f64,
}

pub fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

pub fn parse<T: DeserializeOwned>(document: &Document) -> Result<T> {
    serde_json::from_str(document.text()).map_err(|cause| Error::input(&cause).at_line(document.path(), cause.line()))
}

/// Hands each item of the list `name` to `take`, and places its errors.
fn each<T>(name: &str, items: &[T], mut take: impl FnMut(&T) -> Result<()>) -> Result<()> {
    items.iter().zip(0..).try_for_each(|(item, index)| take(item).map_err(|error| error.at_key(index).at_key(name)))
}

impl Dataset {
    pub fn add_machines(&self, builder: &mut Builder) -> Result<()> {
        (builder.cluster.has_units, builder.cluster.names_containers) = (false, true);
        each("MachineList", &self.machine_list, |machine| {
            let (cores, memory_gib) = (amount(machine.total_cpu, "TotalCPU")?, amount(machine.total_mem, "TotalMem")?);
            builder.add_machine(MachineEntry { machine: machine.name.clone(), rack: None, cores, memory_gib })
        })
    }

    pub fn add_services(&self, builder: &mut Builder) -> Result<()> {
        let mut names = Names::default();
        each("ServiceList", &self.service_list, |service| {
            let containers = builder.add_service(service.entry()?)?;
            containers.iter_mut().zip(&service.container_list).try_for_each(|(container, name)| {
                container.name.clone_from(name);
                names.add("container", name).map(drop)
            })
        })?;
        each("TrafficList", &self.traffic_list, |pair| {
            let (from, to) = (pair.service1.clone(), pair.service2.clone());
            builder.add_traffic(TrafficEntry { from, to, mbit_per_s: amount(pair.traffic, "Traffic")? })
        })
    }

    /// Makes the placement in the file, if it has one, the current one.
    pub fn set_current(self, cluster: &mut Cluster) -> Result<()> {
        if self.machine_list.iter().all(|machine| machine.initial_deploying_containers.is_empty()) {
            return Ok(());
        }
        let mut reader = Reader::new(cluster);
        let lists = self.machine_list.into_iter().map(|machine| (machine.name, machine.initial_deploying_containers));
        let read = reader.take_lists(lists).and_then(|()| reader.finish());
        cluster.current = Some(read.map_err(|error| error.at_key("InitialDeployingContainers"))?.0);
        Ok(())
    }
}

impl Service {
    fn entry(&self) -> Result<ServiceEntry> {
        require(!self.container_list.is_empty(), "ContainerList", "is empty")?;
        Ok(ServiceEntry {
            service: self.service.clone(),
            replicas: Some(self.container_list.len().try_into().unwrap_or(u32::MAX)),
            cores: amount(self.request_cpu, "RequestCPU")?,
            memory_gib: amount(self.request_mem, "RequestMem")?,
            allowed: self.compatible_machines.clone().and_then(|compatible| match compatible {
                Compatible::One(name) => (name != "*").then(|| vec![name]),
                Compatible::Listed(names) => Some(names),
            }),
            ..ServiceEntry::default()
        })
    }
}
