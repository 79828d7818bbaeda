//! Pods by their controller, and what their scheduling rules become.
//!
//! A rule that a cluster cannot express holds today, so the pods that it concerns stay where they are.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{HOSTNAME, Node, Pod, PodTerm};
use super::patches;
use super::selectors::{NodeTerm, has_all};
use crate::workload::cluster::{Level, Resources};

/// Placements are not told of the room on a node's disk, which moving a pod rarely exhausts.
const STORAGE: &str = "ephemeral-storage";

pub struct Workload<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub pods: Vec<&'a Pod>,
    /// The nodes that its pods may go to, in rising order.
    pub allowed: Vec<usize>,
    /// The workloads, perhaps itself among them, with which it may not share a node or a rack.
    pub apart: Vec<(usize, Level)>,
    pub stays: bool,
}

impl<'a> Workload<'a> {
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn demand(&self) -> Resources {
        self.pods.iter().map(|pod| pod.demand()).fold(Resources::ZERO, Resources::max)
    }

    /// In the middle of a rollout its pods may have different ones.
    fn terms(&self, of: impl Fn(&'a Pod) -> &'a [PodTerm]) -> Vec<&'a PodTerm> {
        let mut terms = Vec::new();
        for term in self.pods.iter().flat_map(|&pod| of(pod)) {
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        terms
    }

    /// A rule of its own that cannot be honoured, in words.
    fn obstacle(&self) -> Option<String> {
        self.pods.iter().find_map(|pod| {
            let spec = &pod.spec;
            let spread =
                spec.topology_spread_constraints.iter().find(|rule| rule.when_unsatisfiable != "ScheduleAnyway");
            let has_volume = spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some());
            (spread.map(|rule| format!("its topologySpreadConstraints on `{}`", rule.topology_key)))
                .or(pod.other_resources().find(|name| name != STORAGE).map(|name| format!("its request for `{name}`")))
                .or(has_volume.then(|| "the nodes that its persistentVolumeClaim can reach".into()))
                .or((!spec.resource_claims.is_empty()).then(|| "its resourceClaims".into()))
        })
    }
}

/// The user's own required node affinity: any one of these terms, or no rule if there are none.
pub fn node_terms(pod: &Pod) -> Vec<NodeTerm> {
    let required = pod.spec.affinity.node_affinity.required.iter();
    let terms = required.flat_map(|selector| &selector.node_selector_terms).cloned();
    terms.map(|term| patches::undo(term, &pod.metadata.annotations)).filter(|term| !term.is_empty()).collect()
}

pub struct Rulebook<'a> {
    nodes: &'a [Node],
    rack_label: Option<&'a str>,
    pub workloads: Vec<Workload<'a>>,
    pub notes: Vec<String>,
}

impl<'a> Rulebook<'a> {
    pub fn new(nodes: &'a [Node], pods: impl Iterator<Item = &'a Pod>, rack_label: Option<&'a str>) -> Self {
        let mut by_controller = BTreeMap::<_, Vec<&Pod>>::new();
        for pod in pods {
            let (kind, name) = pod.controller();
            by_controller.entry((pod.namespace(), name, kind)).or_default().push(pod);
        }
        let workloads = by_controller.into_iter().map(|((namespace, name, kind), pods)| {
            let stays = matches!(kind, "DaemonSet" | "Node");
            Workload { kind, namespace, name, allowed: allowed(nodes, &pods), pods, apart: Vec::new(), stays }
        });
        let mut book = Self { nodes, rack_label, workloads: workloads.collect(), notes: Vec::new() };
        for index in 0..book.workloads.len() {
            book.read_own_rules(index);
            book.read_rules_on_pods(index);
        }
        book.separate_host_ports();
        (0..book.workloads.len()).for_each(|index| book.check_room(index));
        book.note_what_is_passed_over();
        book
    }

    fn keep_in_place(&mut self, index: usize, reason: &str) {
        let workload = &mut self.workloads[index];
        if !std::mem::replace(&mut workload.stays, true) {
            self.notes.push(format!("`{}` stays where it is: {reason}", workload.title()));
        }
    }

    fn read_own_rules(&mut self, index: usize) {
        let workload = &self.workloads[index];
        let unpatchable = patches::api_version(workload.kind).is_none();
        let reason = (workload.obstacle().map(|rule| format!("rackem cannot honour {rule}")))
            .or(unpatchable.then(|| format!("the pods of a {} cannot be moved by a patch", workload.kind)));
        reason.into_iter().for_each(|reason| self.keep_in_place(index, &reason));
    }

    fn read_rules_on_pods(&mut self, index: usize) {
        let workload = &self.workloads[index];
        let (title, own) = (workload.title(), workload.namespace);
        let together = workload.terms(|pod| &pod.spec.affinity.pod_affinity.required);
        let apart = workload.terms(|pod| &pod.spec.affinity.pod_anti_affinity.required);
        for (rule, terms) in [("podAffinity", together), ("podAntiAffinity", apart)] {
            for term in terms {
                let is_selected = |&other: &usize| self.workloads[other].pods.iter().any(|pod| term.selects(own, pod));
                let others: Vec<usize> = (0..self.workloads.len()).filter(is_selected).collect();
                if let Some(level) = self.level_of(&term.topology_key).filter(|_| rule == "podAntiAffinity") {
                    others.into_iter().for_each(|other| self.separate(index, other, level));
                    continue;
                }
                let reason =
                    format!("rackem cannot honour the required {rule} of `{title}` on `{}`", term.topology_key);
                [index].into_iter().chain(others).for_each(|concerned| self.keep_in_place(concerned, &reason));
            }
        }
    }

    fn level_of(&self, label: &str) -> Option<Level> {
        (label == HOSTNAME).then_some(Level::Machine).or((Some(label) == self.rack_label).then_some(Level::Rack))
    }

    fn separate(&mut self, one: usize, other: usize, level: Level) {
        for (from, to) in [(one, other), (other, one)] {
            let apart = &mut self.workloads[from].apart;
            apart.extend((!apart.contains(&(to, level))).then_some((to, level)));
        }
    }

    fn separate_host_ports(&mut self) {
        let mut users = BTreeMap::<_, BTreeSet<usize>>::new();
        for (index, workload) in self.workloads.iter().enumerate() {
            for port in workload.pods.iter().flat_map(|&pod| pod.host_ports()) {
                users.entry(port).or_default().insert(index);
            }
        }
        for users in users.into_values() {
            users.iter().for_each(|&one| users.iter().for_each(|&other| self.separate(one, other, Level::Machine)));
        }
    }

    /// Pods for which the rules leave no node stay where they are, or are left out if they are pending.
    fn check_room(&mut self, index: usize) {
        let workload = &self.workloads[index];
        let demand = workload.demand();
        let able = workload.allowed.iter().map(|&node| &self.nodes[node]);
        let able: Vec<&Node> =
            able.filter(|node| demand.fits_in(super::objects::resources(&node.status.allocatable))).collect();
        let rack_of = |node: &&'a Node| node.metadata.labels.get(self.rack_label?);
        let most = match () {
            () if workload.apart.contains(&(index, Level::Rack)) => {
                able.iter().map(rack_of).collect::<BTreeSet<_>>().len()
            }
            () if workload.apart.contains(&(index, Level::Machine)) || able.is_empty() => able.len(),
            () => usize::MAX,
        };
        let running = workload.pods.iter().filter(|pod| pod.spec.node_name.is_some()).count();
        if running > most {
            self.keep_in_place(index, "its selectors, tolerations and anti-affinity leave too few nodes for its pods");
        }
        let workload = &mut self.workloads[index];
        workload.pods.sort_by_key(|pod| pod.spec.node_name.is_none());
        let kept = if workload.stays { running } else { most.min(workload.pods.len()) };
        for pod in workload.pods.split_off(kept) {
            let why = if workload.stays { "cannot be moved" } else { "has no node that it may run on" };
            self.notes.push(format!(
                "the pending pod `{}/{}` {why}, and is left out",
                pod.namespace(),
                pod.metadata.name
            ));
        }
    }

    fn note_what_is_passed_over(&mut self) {
        const MOST_NAMED: usize = 5;
        let prefers: fn(&Pod) -> bool = |pod| {
            let (spec, rules) = (&pod.spec, &pod.spec.affinity);
            let preferred =
                [&rules.node_affinity.preferred, &rules.pod_affinity.preferred, &rules.pod_anti_affinity.preferred];
            preferred.iter().any(|terms| !terms.is_empty()) || !spec.topology_spread_constraints.is_empty()
        };
        let stores: fn(&Pod) -> bool = |pod| pod.other_resources().any(|name| name == STORAGE);
        let rules = [("preferred affinities and spreads", prefers), ("requests for ephemeral-storage", stores)];
        for (rule, has_it) in rules {
            let concerned = self.workloads.iter().filter(|one| !one.stays && one.pods.iter().any(|pod| has_it(pod)));
            let names: Vec<String> = concerned.map(|workload| format!("`{}`", workload.title())).collect();
            let more = names.len().checked_sub(MOST_NAMED).filter(|&more| more > 0);
            let more = more.map_or(String::new(), |more| format!(" and {more} more"));
            let named = names[..names.len().min(MOST_NAMED)].join(", ");
            self.notes.extend((!names.is_empty()).then(|| format!("the {rule} of {named}{more} are not heeded")));
        }
    }
}

fn allowed(nodes: &[Node], pods: &[&Pod]) -> Vec<usize> {
    let mut allowed: Vec<usize> = (0..nodes.len()).collect();
    for pod in pods {
        let terms = node_terms(pod);
        allowed.retain(|&node| {
            let (name, labels) = (&nodes[node].metadata.name, &nodes[node].metadata.labels);
            has_all(labels, &pod.spec.node_selector)
                && (terms.is_empty() || terms.iter().any(|term| term.matches(name, labels)))
                && nodes[node].admits(&pod.spec.tolerations)
        });
    }
    allowed
}
