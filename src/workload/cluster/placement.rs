//! Where each container is, and the files that say so.

use std::collections::BTreeMap;
use std::ops::{Index, Range};
use std::path::Path;

use super::builder::Names;
use super::entries::{HostEntry, List};
use super::{Cluster, bytedance};
use crate::model::settings::require;
use crate::model::text::Document;
use crate::model::{Error, Result};

/// The node of each container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement(pub Vec<usize>);

impl Placement {
    /// How many containers are elsewhere in `other`.
    pub fn moves_to(&self, other: &Self) -> usize {
        self.0.iter().zip(&other.0).filter(|(here, there)| here != there).count()
    }
}

impl Index<usize> for Placement {
    type Output = usize;

    fn index(&self, container: usize) -> &usize {
        &self.0[container]
    }
}

/// Finds the containers and nodes that entries name.
pub(super) struct Reader<'a> {
    cluster: &'a Cluster,
    containers: Names,
    services: Names,
    /// Machines, and then nodes.
    hosts: Names,
    found: Vec<Option<Range<usize>>>,
    /// Containers that the cluster knows only as replicas of a service.
    strangers: Vec<(String, usize, Range<usize>)>,
    stranger_names: Names,
    listed: Vec<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let machines = cluster.machines.iter().map(|machine| &machine.name);
        // A bare machine's node has the machine's name and, coming later, stands for it.
        let nodes = cluster.nodes.iter().map(|node| node.vm.as_ref().unwrap_or(&cluster.machines[node.machine].name));
        Self {
            cluster,
            containers: Names::of(cluster.containers.iter().map(|container| &container.name)),
            services: Names::of(cluster.services.iter().map(|service| &service.name)),
            hosts: Names::of(machines.chain(nodes)),
            found: vec![None; cluster.containers.len()],
            strangers: Vec::new(),
            stranger_names: Names::default(),
            listed: vec![0; cluster.services.len()],
        }
    }

    fn nodes(&self, entry: &HostEntry) -> Result<Range<usize>> {
        let named = |kind, name: &str, key| -> Result<Range<usize>> {
            let position = self.hosts.find(kind, name).map_err(|error| error.at_key(key))?;
            let node = position.checked_sub(self.cluster.machines.len());
            Ok(node.map_or_else(|| self.cluster.machines[position].nodes.clone(), |node| node..node + 1))
        };
        let host = named("machine", &entry.host, "host")?;
        let Some(name) = &entry.vm else { return Ok(host) };
        let vm = named("VM", name, "vm")?;
        require(host.contains(&vm.start), "vm", format_args!("`{name}` is not on `{}`", entry.host))?;
        Ok(vm)
    }

    /// Takes an entry that may leave the choice of VM open.
    fn take_loosely(&mut self, entry: HostEntry) -> Result<Range<usize>> {
        let (nodes, name) = (self.nodes(&entry)?, entry.container);
        let stated = entry.service.map(|name| self.services.find("service", &name)).transpose();
        let stated = stated.map_err(|error| error.at_key("service"))?;
        let service = match stated {
            Some(service) if !self.cluster.names_containers && self.containers.get(&name).is_none() => {
                self.stranger_names.add("container", &name)?;
                self.strangers.push((name, service, nodes.clone()));
                service
            }
            _ => {
                let container = self.containers.find("container", &name).map_err(|error| error.at_key("container"))?;
                let (service, own) = (self.cluster.containers[container].service, self.cluster.service_of(container));
                let problem = format_args!("`{name}` belongs to `{}`", own.name);
                require(stated.is_none_or(|stated| stated == service), "service", problem)?;
                let is_new = self.found[container].replace(nodes.clone()).is_none();
                require(is_new, "container", format_args!("`{name}` is listed twice"))?;
                service
            }
        };
        self.listed[service] += 1;
        let (name, replicas) = (&self.cluster.services[service].name, self.cluster.services[service].replicas());
        let problem = format_args!("`{name}` has {replicas} replicas, and this is one more");
        require(self.listed[service] <= replicas, "service", problem).map(|()| nodes)
    }

    fn take(&mut self, entry: HostEntry) -> Result<()> {
        let host = entry.host.clone();
        let vms = self.take_loosely(entry)?.len();
        require(vms == 1, "vm", format_args!("is needed, since `{host}` has {vms} VMs"))
    }

    /// Takes lists of containers by machine.
    pub fn take_lists(&mut self, lists: impl IntoIterator<Item = (String, Vec<String>)>) -> Result<()> {
        for (host, containers) in lists {
            let entry = |container| HostEntry { container, service: None, host: host.clone(), vm: None };
            containers.into_iter().try_for_each(|container| self.take(entry(container)))?;
        }
        Ok(())
    }

    /// Makes each stranger a replica that no entry named, and returns those replicas with their new names.
    fn seat_strangers(&mut self) -> Vec<(usize, String)> {
        let mut unnamed: Vec<_> = self.cluster.services.iter().map(|service| service.containers.clone()).collect();
        let seated = std::mem::take(&mut self.strangers).into_iter().filter_map(|(name, service, nodes)| {
            let container = unnamed[service].find(|&container| self.found[container].is_none())?;
            self.found[container] = Some(nodes);
            Some((container, name))
        });
        seated.collect()
    }

    /// The placement, which must be whole, and the names that it gives to containers.
    pub fn finish(mut self) -> Result<(Placement, Vec<(usize, String)>)> {
        let names = self.seat_strangers();
        let mut missing = self.cluster.containers.iter().zip(&self.found).filter(|(_, nodes)| nodes.is_none());
        match missing.next() {
            None => Ok((Placement(self.found.into_iter().flatten().map(|nodes| nodes.start).collect()), names)),
            Some((first, _)) => {
                let (name, count, all) = (&first.name, 1 + missing.count(), self.found.len());
                Err(Error::input(format!("{count} of the {all} containers have no host; the first is `{name}`")))
            }
        }
    }
}

impl Cluster {
    /// Reads a placement from a CSV file, or from a JSON file of container names by machine.
    pub fn read_placement(&self, path: &Path) -> Result<Placement> {
        Ok(self.read_named(&List::File(path.into()), Some(Path::new("")))?.0)
    }

    /// Makes the placement in a file the current one.
    pub fn read_current(&mut self, path: &Path) -> Result<()> {
        self.set_current(&List::File(path.into()), Some(Path::new("")))
    }

    pub(super) fn set_current(&mut self, list: &List<HostEntry>, folder: Option<&Path>) -> Result<()> {
        let (placement, names) = self.read_named(list, folder)?;
        self.rename(names);
        self.current = Some(placement);
        Ok(())
    }

    pub(super) fn set_pins(&mut self, list: &List<HostEntry>, folder: Option<&Path>) -> Result<()> {
        let mut reader = Reader::new(self);
        let notes = list.each(folder, |entry| reader.take_loosely(entry).map(drop))?;
        let names = reader.seat_strangers();
        if let Some((_, name)) = names.first().filter(|_| self.current.is_some()) {
            return Err(Error::input(format!("`{name}` is pinned, but is not in the current placement")));
        }
        let pins = reader.found;
        self.containers.iter_mut().zip(pins).for_each(|(container, pin)| container.pin = pin.or(container.pin.take()));
        self.rename(names);
        self.notes.extend(notes);
        Ok(())
    }

    fn rename(&mut self, names: Vec<(usize, String)>) {
        names.into_iter().for_each(|(container, name)| self.containers[container].name = name);
    }

    fn read_named(&self, list: &List<HostEntry>, folder: Option<&Path>) -> Result<(Placement, Vec<(usize, String)>)> {
        let mut reader = Reader::new(self);
        let (List::File(name), Some(folder)) = (list, folder) else {
            list.each(folder, |entry| reader.take(entry))?;
            return reader.finish();
        };
        let path = folder.join(name);
        if bytedance::is_json(&path) {
            let lists: BTreeMap<String, Vec<String>> = bytedance::parse(&Document::read(&path)?)?;
            reader.take_lists(lists).map_err(|error| error.in_file(&path))?;
        } else {
            list.each(Some(folder), |entry| reader.take(entry))?;
        }
        reader.finish().map_err(|error| error.in_file(&path))
    }
}
