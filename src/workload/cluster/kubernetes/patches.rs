//! A placement as strategic merge patches, which hold each workload to its nodes by a required node affinity.

use std::collections::BTreeMap;

use serde_json::json;

use super::objects::{HOSTNAME, Node};
use super::selectors::{Labels, NodeTerm, Operator, Requirement};
use super::workloads::{Workload, node_terms};
use crate::model::{Error, Result};
use crate::workload::cluster::{Cluster, Placement};

/// Lists `NODE=REPLICAS`. It marks the requirement that a patch added, which a later placement is free to replace.
const ANNOTATION: &str = "rackem/nodes";

/// `None` for a kind whose pods no patch can move.
pub fn api_version(kind: &str) -> Option<&'static str> {
    match kind {
        "Deployment" | "StatefulSet" | "ReplicaSet" => Some("apps/v1"),
        "Pod" | "ReplicationController" => Some("v1"),
        _ => None,
    }
}

fn on_nodes<'a>(hostnames: impl Iterator<Item = &'a str>) -> Requirement {
    Requirement { key: HOSTNAME.into(), operator: Operator::In, values: hostnames.map(String::from).collect() }
}

/// `term` without what an earlier patch added to it.
pub fn undo(mut term: NodeTerm, annotations: &Labels) -> NodeTerm {
    if let Some(nodes) = annotations.get(ANNOTATION) {
        let added = on_nodes(nodes.split(',').filter_map(|part| part.split('=').next()));
        term.match_expressions.pop_if(|last| *last == added);
    }
    term
}

/// What Kubernetes calls a cluster's machines and services.
#[derive(Clone, Debug)]
pub struct Targets {
    hostnames: Vec<String>,
    objects: Vec<Object>,
}

#[derive(Clone, Debug)]
struct Object {
    kind: String,
    namespace: Option<String>,
    name: String,
    /// A patch replaces the whole list of terms, so it must repeat the user's own.
    terms: Vec<NodeTerm>,
}

impl Targets {
    pub(super) fn of(nodes: &[Node]) -> Self {
        Self { hostnames: nodes.iter().map(|node| node.hostname().clone()).collect(), objects: Vec::new() }
    }

    pub(super) fn add(&mut self, workload: &Workload) {
        let (kind, namespace, name) = (workload.kind.into(), Some(workload.namespace.into()), workload.name.into());
        self.objects.push(Object { kind, namespace, name, terms: node_terms(workload.pods[0]) });
    }

    /// For a cluster from elsewhere: each service is a Deployment, and each VM or bare machine a node.
    fn by_name(cluster: &Cluster) -> Result<Self> {
        let object = |title: &String| {
            let (namespace, name) = title.split_once('/').map_or((None, &**title), |(space, name)| (Some(space), name));
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
            if name.is_empty() || !name.chars().all(is_plain) {
                return Err(Error::input(format!("the service `{title}` cannot be the name of a Deployment"))
                    .with_help("use lower-case letters, digits and `-`; or write the placement to a .csv file"));
            }
            Ok(Object {
                kind: "Deployment".into(),
                namespace: namespace.map(String::from),
                name: name.into(),
                terms: Vec::new(),
            })
        };
        Ok(Self {
            hostnames: (0..cluster.nodes.len()).map(|node| cluster.node_name(node).into()).collect(),
            objects: cluster.services.iter().map(|service| object(&service.name)).collect::<Result<_>>()?,
        })
    }
}

pub struct Patches(Targets);

impl Patches {
    /// How every file of patches starts.
    pub const HEADING: &str = "# Patches from `rackem place`.";

    pub fn new(cluster: &Cluster) -> Result<Self> {
        cluster.targets.clone().map_or_else(|| Targets::by_name(cluster), Ok).map(Self)
    }

    /// A YAML document for each service that moves, and what the user should know before applying them.
    pub fn write(&self, cluster: &Cluster, placement: &Placement) -> (String, Vec<String>) {
        let (mut text, mut uneven, mut bare) = (format!("{}\n", Self::HEADING), Vec::new(), Vec::new());
        let mut patched = 0;
        for (service, object) in cluster.services.iter().zip(&self.0.objects) {
            let counts = |placement: &Placement| {
                let mut counts = BTreeMap::<&str, usize>::new();
                let nodes = service.containers.clone().map(|container| placement[container]);
                nodes.for_each(|node| *counts.entry(&self.0.hostnames[node]).or_default() += 1);
                counts
            };
            let wanted = counts(placement);
            let is_pinned =
                cluster.targets.is_some() && service.containers.clone().all(|c| cluster.containers[c].pin.is_some());
            if is_pinned || cluster.current.as_ref().is_some_and(|current| counts(current) == wanted) {
                continue;
            }
            text += &object.patch(&wanted);
            patched += 1;
            let gap = wanted.values().max().zip(wanted.values().min()).map_or(0, |(most, least)| most - least);
            uneven.extend((gap > 0).then(|| format!("`{}`", service.name)));
            bare.extend((object.kind == "Pod").then(|| format!("`{}`", service.name)));
        }
        let about =
            |names: Vec<String>, note: &str| (!names.is_empty()).then(|| format!("{note}: {}", names.join(", ")));
        let notes = [
            (patched == 0).then(|| "no service moves, so the file has no patches".into()),
            cluster.targets.is_none().then(|| "the patches take each service for a Deployment of the same name".into()),
            about(
                uneven,
                "a patch names the nodes, and leaves it to the scheduler how many replicas each gets; the placement has unequal numbers for",
            ),
            about(bare, "a running pod takes no new affinity; patch the manifests of these, and create them again"),
        ];
        (text, notes.into_iter().flatten().collect())
    }
}

impl Object {
    /// Values are written as JSON, which is YAML in which no name can pass for a number or a truth value.
    fn patch(&self, replicas: &BTreeMap<&str, usize>) -> String {
        let Self { kind, namespace, name, terms } = self;
        let listed: Vec<String> = replicas.iter().map(|(node, count)| format!("{node}={count}")).collect();
        let annotation = format!("  annotations:\n    {ANNOTATION}: {}\n", json!(listed.join(",")));
        let mut spec = "spec:\n  affinity:\n    nodeAffinity:\n".to_owned();
        spec += "      requiredDuringSchedulingIgnoredDuringExecution:\n        nodeSelectorTerms:\n";
        for mut term in if terms.is_empty() { vec![NodeTerm::default()] } else { terms.clone() } {
            term.match_expressions.push(on_nodes(replicas.keys().copied()));
            spec += &format!("        - {}\n", json!(term));
        }
        let version = api_version(kind).unwrap_or_default();
        let mut text = format!("---\napiVersion: {version}\nkind: {kind}\nmetadata:\n  name: {}\n", json!(name));
        text.extend(namespace.iter().map(|namespace| format!("  namespace: {}\n", json!(namespace))));
        if kind == "Pod" {
            return text + &annotation + &spec;
        }
        text += "spec:\n  template:\n";
        text.extend(format!("metadata:\n{annotation}{spec}").lines().map(|line| format!("    {line}\n")));
        text
    }
}
