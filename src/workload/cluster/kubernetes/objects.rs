//! The parts of Kubernetes' nodes and pods that bear on where a pod may run.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::quantity::Quantity;
use super::selectors::{LabelSelector, Labels, NodeTerm, Taint, Toleration};
use crate::workload::cluster::Resources;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
const GIB: f64 = (1u64 << 30) as f64;

pub type Amounts = BTreeMap<String, Quantity>;

/// The CPU in cores, and the memory in GiB.
pub fn resources(amounts: &Amounts) -> Resources {
    let amount = |name| amounts.get(name).map_or(0.0, |quantity| quantity.0);
    Resources { cpu: amount("cpu"), memory: amount("memory") / GIB }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    namespace: Option<String>,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub annotations: Labels,
    #[serde(default)]
    owner_references: Vec<Owner>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
    name: String,
    controller: Option<bool>,
}

#[derive(Deserialize)]
pub struct Node {
    pub metadata: Metadata,
    #[serde(default)]
    spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Deserialize)]
pub struct NodeStatus {
    pub allocatable: Amounts,
}

impl Node {
    pub fn hostname(&self) -> &String {
        self.metadata.labels.get(HOSTNAME).unwrap_or(&self.metadata.name)
    }

    /// Whether its taints, and its being cordoned, let a pod with these `tolerations` on.
    pub fn admits(&self, tolerations: &[Toleration]) -> bool {
        let cordon = self.spec.unschedulable.then(Taint::of_a_cordon);
        self.spec.taints.iter().chain(&cordon).all(|taint| taint.admits(tolerations))
    }
}

#[derive(Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    #[serde(default)]
    pub status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    pub address: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Amounts,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub affinity: Affinity,
    pub topology_spread_constraints: Vec<Spread>,
    pub volumes: Vec<Volume>,
    pub resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    restart_policy: String,
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Amounts,
    limits: Amounts,
}

impl Requirements {
    /// A limit with no request is a request too.
    fn requested(&self) -> Amounts {
        self.limits.iter().chain(&self.requests).map(|(name, amount)| (name.clone(), *amount)).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: u16,
    protocol: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub persistent_volume_claim: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub topology_key: String,
    pub when_unsatisfiable: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Rules<Option<NodeSelector>>,
    pub pod_affinity: Rules<Vec<PodTerm>>,
    pub pod_anti_affinity: Rules<Vec<PodTerm>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rules<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: T,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeTerm>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct PodTerm {
    label_selector: Option<LabelSelector>,
    #[serde(default)]
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
    pub topology_key: String,
}

impl PodTerm {
    /// Whether this term of a pod in the namespace `own` is about `pod`. The file has no labels of namespaces, so a
    /// selector of them is taken to select all.
    pub fn selects(&self, own: &str, pod: &Pod) -> bool {
        let is_listed = self.namespaces.iter().any(|name| name == pod.namespace());
        let is_in_scope =
            self.namespace_selector.is_some() || is_listed || (self.namespaces.is_empty() && own == pod.namespace());
        is_in_scope && self.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }
}

impl Pod {
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }

    /// Whether it has ended or is about to, and so needs no room.
    pub fn is_over(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed") || self.metadata.deletion_timestamp.is_some()
    }

    /// The kind and the name of what made it. A Deployment names its ReplicaSets by the hash that their pods bear.
    pub fn controller(&self) -> (&str, &str) {
        let Metadata { name, labels, owner_references, .. } = &self.metadata;
        let Some(owner) = owner_references.iter().find(|owner| owner.controller != Some(false)) else {
            return ("Pod", name);
        };
        let hash = labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
        match hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')) {
            Some(deployment) => ("Deployment", deployment),
            None if owner.kind == "Node" => ("Node", name),
            None => (&owner.kind, &owner.name),
        }
    }

    /// What the scheduler counts: the containers and sidecars together, or any init container if that needs more.
    pub fn demand(&self) -> Resources {
        let asked = |container: &Container| resources(&container.resources.requested());
        let (mut sidecars, mut starting) = (Resources::ZERO, Resources::ZERO);
        for container in &self.spec.init_containers {
            starting = starting.max(sidecars + asked(container));
            if container.restart_policy == "Always" {
                sidecars += asked(container);
            }
        }
        let running = sidecars + self.spec.containers.iter().map(asked).sum();
        running.max(starting).max(resources(&self.spec.resources.requests)) + resources(&self.spec.overhead)
    }

    /// The resources other than CPU and memory that it asks for.
    pub fn other_resources(&self) -> impl Iterator<Item = String> {
        let all = self.spec.containers.iter().chain(&self.spec.init_containers);
        let asked = all.flat_map(|container| container.resources.requested());
        asked.filter(|(name, amount)| amount.0 > 0.0 && name != "cpu" && name != "memory").map(|(name, _)| name)
    }

    /// The ports of its node that it takes, each with its protocol.
    pub fn host_ports(&self) -> impl Iterator<Item = (u16, &str)> {
        let ports = self.spec.containers.iter().flat_map(|container| &container.ports);
        ports.filter(|port| port.host_port > 0).map(|port| (port.host_port, port.protocol.as_deref().unwrap_or("TCP")))
    }
}
