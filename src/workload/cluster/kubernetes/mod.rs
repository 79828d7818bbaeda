//! A cluster from the output of `kubectl get nodes,pods -o json`. A node is a machine, a pod is a container, and the
//! pods of one controller are a service.

mod objects;
mod patches;
mod quantity;
mod selectors;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use patches::{Patches, Targets};

use self::objects::{Node, Pod};
use self::workloads::{Rulebook, Workload};
use super::builder::{Builder, Names};
use super::entries::{MachineEntry, ServiceEntry};
use super::traffic::Alias;
use super::{Cluster, Level, Placement};
use crate::model::settings::require;
use crate::model::{Error, Result};

const ZONE: &str = "topology.kubernetes.io/zone";
const APP_LABELS: [&str; 3] = ["app.kubernetes.io/name", "app", "k8s-app"];
const HOW_TO_LIST: &str = "save the output of `kubectl get nodes,pods --all-namespaces -o json`";

/// What kubectl prints. Any other JSON has no `items`.
#[derive(Deserialize)]
pub struct List {
    pub items: Option<Vec<Value>>,
}

pub struct Listing {
    nodes: Vec<Node>,
    pods: Vec<Pod>,
    rack_label: Option<String>,
}

fn read_items<T: DeserializeOwned>(items: &[Value], kind: &str) -> Result<Vec<T>> {
    let read = |(index, item): (usize, &Value)| {
        serde_path_to_error::deserialize(item).map_err(|cause| {
            let name = item["metadata"]["name"].as_str().map_or(format!("item {index}"), |name| format!("`{name}`"));
            Error::input(format!("the {kind} {name}: {cause}"))
        })
    };
    let found: Vec<T> =
        items.iter().enumerate().filter(|(_, item)| item["kind"] == kind).map(read).collect::<Result<_>>()?;
    if found.is_empty() {
        Err(Error::input(format!("the file lists no {kind}")).with_help(HOW_TO_LIST))
    } else {
        Ok(found)
    }
}

impl Listing {
    /// With no `rack_label`, zones are the racks if the nodes have any.
    pub fn new(items: &[Value], rack_label: Option<&str>) -> Result<Self> {
        let (nodes, mut pods): (Vec<Node>, Vec<Pod>) = (read_items(items, "Node")?, read_items(items, "Pod")?);
        pods.retain(|pod| !pod.is_over());
        let labels: BTreeSet<&str> =
            nodes.iter().flat_map(|node| node.metadata.labels.keys()).map(String::as_str).collect();
        let rack_label = match rack_label {
            Some(label) if !labels.contains(label) => return Err(Error::unknown("label of the nodes", label, labels)),
            given => given.or(labels.contains(ZONE).then_some(ZONE)).map(String::from),
        };
        Ok(Self { nodes, pods, rack_label })
    }

    pub fn add_machines(&self, builder: &mut Builder) -> Result<()> {
        builder.cluster.names_containers = true;
        for Node { metadata, status, .. } in &self.nodes {
            let (name, room) = (&metadata.name, objects::resources(&status.allocatable));
            let rack = self.rack_label.as_ref().map(|label| {
                metadata.labels.get(label).cloned().unwrap_or_else(|| {
                    builder.cluster.notes.push(format!("`{name}` has no label `{label}`, and is a rack of its own"));
                    name.clone()
                })
            });
            let entry = MachineEntry { machine: name.clone(), rack, cores: room.cpu, memory_gib: room.memory };
            require(!name.trim().is_empty(), "metadata.name", "is empty for a node")?;
            builder.add_machine(entry).map_err(|error| error.at_key(name))?;
            let most = status.allocatable.get("pods").map(|pods| pods.0 as usize);
            builder.cluster.machines.last_mut().into_iter().for_each(|machine| machine.max_containers = most);
        }
        Ok(())
    }

    /// Returns where each pod is, if it is anywhere.
    pub fn add_services(&self, builder: &mut Builder) -> Result<Vec<Option<usize>>> {
        let nodes = Names::of(self.nodes.iter().map(|node| &node.metadata.name));
        let is_in_sight = |pod: &&Pod| pod.spec.node_name.as_ref().is_none_or(|name| nodes.get(name).is_some());
        let Rulebook { workloads, notes, .. } =
            Rulebook::new(&self.nodes, self.pods.iter().filter(is_in_sight), self.rack_label.as_deref());
        let unseen = self.pods.iter().filter(|pod| !is_in_sight(pod)).count();
        builder
            .cluster
            .notes
            .extend((unseen > 0).then(|| format!("pods on nodes that are not listed are left out: {unseen}")));
        builder.cluster.notes.extend(notes);

        let present: Vec<usize> = (0..workloads.len()).filter(|&index| !workloads[index].pods.is_empty()).collect();
        let (mut seats, mut targets) = (Vec::new(), Targets::of(&self.nodes));
        for (service, &index) in present.iter().enumerate() {
            let workload = &workloads[index];
            let entry = self.entry(workload, index, builder.has_service(&workload.title()));
            for (container, pod) in builder.add_service(entry)?.iter_mut().zip(&workload.pods) {
                let seat = pod.spec.node_name.as_ref().and_then(|name| nodes.get(name));
                container.name = format!("{}/{}", pod.namespace(), pod.metadata.name);
                container.pin = seat.filter(|_| workload.stays).map(|node| node..node + 1);
                seats.push(seat);
            }
            let binds = |&&(other, _): &&(usize, Level)| other != index && !(workload.stays && workloads[other].stays);
            let apart = workload.apart.iter().filter(binds);
            builder.cluster.services[service].apart =
                apart.filter_map(|&(other, level)| Some((present.binary_search(&other).ok()?, level))).collect();
            targets.add(workload);
        }
        add_aliases(builder, &present.iter().map(|&index| &workloads[index]).collect::<Vec<_>>());
        builder.cluster.targets = Some(targets);
        Ok(seats)
    }

    fn entry(&self, workload: &Workload, index: usize, has_namesake: bool) -> ServiceEntry {
        let (demand, replicas) = (workload.demand(), workload.pods.len() as u32);
        let is_apart = |level| !workload.stays && workload.apart.contains(&(index, level));
        let is_confined = !workload.stays && workload.allowed.len() < self.nodes.len();
        let allowed = workload.allowed.iter().map(|&node| self.nodes[node].metadata.name.clone());
        ServiceEntry {
            service: workload.title() + &if has_namesake { format!("/{}", workload.kind) } else { String::new() },
            application: None,
            replicas: Some(replicas),
            cores: demand.cpu,
            memory_gib: demand.memory,
            allowed: is_confined.then(|| allowed.collect()),
            // The cluster's own constraints must not ask the pods that stay to move.
            max_per_machine: is_apart(Level::Machine).then_some(1).or(workload.stays.then_some(replicas)),
            min_racks: is_apart(Level::Rack).then_some(replicas).or(workload.stays.then_some(1)),
        }
    }
}

type NameOf<'a> = &'a dyn Fn(&Workload, &Pod) -> Option<String>;

/// The other names by which traffic may know services. Of two that are the same, the first holds.
fn add_aliases(builder: &mut Builder, workloads: &[&Workload]) {
    let app = |pod: &Pod| APP_LABELS.iter().find_map(|&label| pod.metadata.labels.get(label)).cloned();
    let kinds: [NameOf; 3] =
        [&|workload, _| Some(workload.name.into()), &|_, pod| Some(pod.metadata.name.clone()), &|_, pod| app(pod)];
    let pods =
        || workloads.iter().zip(0..).flat_map(|(&one, service)| one.pods.iter().map(move |&pod| (one, pod, service)));
    for name_of in kinds {
        let mut named = BTreeMap::<String, BTreeMap<&str, Vec<usize>>>::new();
        for (workload, pod, service) in pods() {
            let Some(name) = name_of(workload, pod) else { continue };
            named.entry(name).or_default().entry(workload.namespace).or_default().push(service);
        }
        for (name, namespaces) in named {
            let full = |namespace: &&str| format!("{namespace}/{name}");
            let unclear = (namespaces.len() > 1).then(|| Alias::Unclear(namespaces.keys().map(full).collect()));
            unclear.into_iter().for_each(|alias| builder.add_alias(name.clone(), alias));
            for (namespace, services) in &namespaces {
                [full(namespace), name.clone()]
                    .into_iter()
                    .for_each(|name| builder.add_alias(name, Alias::Replicas(services.clone())));
            }
        }
    }
    let (mut addresses, mut nodes) = (BTreeMap::<_, Vec<usize>>::new(), BTreeMap::<_, Vec<(bool, usize)>>::new());
    for (workload, pod, service) in pods() {
        pod.status.address.iter().for_each(|address| addresses.entry(address).or_default().push(service));
        let is_daemon = matches!(workload.kind, "DaemonSet" | "Node");
        pod.spec.node_name.iter().for_each(|node| nodes.entry(node).or_default().push((is_daemon, service)));
    }
    addresses.into_iter().for_each(|(address, services)| builder.add_alias(address.clone(), Alias::Replicas(services)));
    for (node, residents) in nodes {
        let has_only_daemons = residents.iter().all(|&(is_daemon, _)| is_daemon);
        let services = residents.iter().filter(|&&(is_daemon, _)| has_only_daemons || !is_daemon);
        builder.add_alias(node.clone(), Alias::Residents(services.map(|&(_, service)| service).collect()));
    }
}

/// Makes `seats` the current placement, unless pods are pending.
pub fn set_current(cluster: &mut Cluster, seats: Vec<Option<usize>>) {
    let pending = seats.iter().filter(|seat| seat.is_none()).count();
    cluster.current = seats.into_iter().collect::<Option<_>>().map(Placement);
    if pending > 0 {
        cluster
            .notes
            .push(format!("{pending} of the pods are pending, so there is no current placement to compare with"));
    }
}
