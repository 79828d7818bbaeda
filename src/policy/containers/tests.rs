//! What holds for every placer, on small clusters that can be worked out by hand and on random ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use rand::RngExt;

use super::ledger::Ledger;
use super::packing::Packing;
use super::*;
use crate::model::random;
use crate::policy::Context;
use crate::workload::cluster::{self, Balancing};

const PLACERS: [&str; 5] = ["random", "blender", "sbp", "ca-wfd", "affinity"];

/// Machines `m0`.. with these cores, two to a rack, and one application of services `s0`.. with these replicas of one
/// core each. Memory is plentiful.
pub fn cluster_of(cores: &[f64], replicas: &[u32], traffic: &[(usize, usize, f64)], keys: &str) -> Cluster {
    let machines = cores.iter().zip(0..).map(|(cores, index)| {
        format!("{{ machine = 'm{index}', rack = 'rack{}', cores = {cores}, memory_gib = 1000 }}", index / 2)
    });
    let services = replicas.iter().zip(0..).map(|(replicas, index)| {
        format!("{{ service = 's{index}', application = 'a', replicas = {replicas}, cores = 1, memory_gib = 1 }}")
    });
    cluster::from_toml(&lists(machines, services, traffic, keys)).unwrap()
}

fn lists(
    machines: impl Iterator<Item = String>,
    services: impl Iterator<Item = String>,
    traffic: &[(usize, usize, f64)],
    keys: &str,
) -> String {
    let traffic =
        traffic.iter().map(|(from, to, rate)| format!("{{ from = 's{from}', to = 's{to}', mbit_per_s = {rate} }}"));
    let [machines, services, traffic] =
        [machines.collect::<Vec<_>>(), services.collect(), traffic.collect()].map(|list| list.join(","));
    format!("machines = [{machines}]\nservices = [{services}]\ntraffic = [{traffic}]\n{keys}")
}

fn placer(name: &str, seed: u64) -> Box<dyn ClusterPlacer> {
    let topology = Arc::new(crate::topology::from_toml("kind = 'switch'\nhosts = 1\nrate = '1Gbit/s'").unwrap());
    let settings = if name == "affinity" { "effort = 0.05" } else { "" };
    Registry::default()
        .build(name, settings.parse().unwrap(), &Context { topology, seed, scope: String::new() })
        .unwrap()
}

fn scores(cluster: &Cluster, placement: &Placement) -> Scores {
    Assessment::new(cluster, placement).scores()
}

#[test]
fn scores_follow_the_way_that_traffic_spreads() {
    // The caller is half on m0 and half on m2; the callee is a quarter on m0, half on m1 and a quarter on m3.
    let mut cluster = cluster_of(&[4.0; 4], &[2, 4], &[(0, 1, 80.0)], "rate = '100Mbit/s'\nuplink_rate = '25Mbit/s'");
    let placement = Placement(vec![0, 2, 0, 1, 1, 3]);
    let even = scores(&cluster, &placement);
    assert_eq!((even.on_machine, even.in_rack, even.cost), (Some(0.125), Some(0.5), 80.0 * (2.0 * 0.375 + 4.0 * 0.5)));
    assert_eq!((even.busiest_uplink.unwrap().utilization, even.overloaded_links), (Some(1.2), Some(2)));
    assert_eq!((even.cpu.mean, even.cpu.variance, even.services_lost_with_a_rack), (0.375, 1.0 / 64.0, Some(0)));
    cluster.balancing = Balancing::LocalFirst;
    let local = scores(&cluster, &placement);
    assert_eq!((local.on_machine, local.in_rack, local.cost), (Some(0.25), Some(0.75), 80.0 * 2.0));
    assert_eq!((local.busiest_uplink.unwrap().traffic, local.overloaded_links), (20.0, Some(0)));
}

#[test]
fn traffic_between_pods_crosses_six_links() {
    let topology = "topology = { kind = 'fat-tree', k = 4, rate = '1Gbit/s' }";
    let cluster = cluster_of(&[4.0; 6], &[1, 1], &[(0, 1, 1.0)], topology);
    assert_eq!([0, 1, 2, 4].map(|other| scores(&cluster, &Placement(vec![0, other])).cost), [0.0, 2.0, 4.0, 6.0]);
}

#[test]
fn sbp_halves_an_application_that_fits_no_machine() {
    let cluster = cluster_of(&[1.0, 3.0, 2.0], &[1; 4], &[], "");
    assert_eq!(placer("sbp", 1).propose(&cluster).unwrap().0, [1, 1, 2, 2]);
}

#[test]
fn ca_wfd_joins_its_application_only_among_the_emptiest_machines() {
    let place = |machines| placer("ca-wfd", 1).propose(&cluster_of(&vec![4.0; machines], &[1; 3], &[], "")).unwrap().0;
    assert_eq!((place(2), place(3)), (vec![0, 0, 0], vec![0, 1, 0]));
}

#[test]
fn affinity_pays_a_higher_cost_to_keep_a_link_under_its_rate() {
    // With the hub s0 beside s1, 120 leave its machine. Beside s2, 60 leave and 70 arrive.
    let traffic = [(1, 0, 70.0), (0, 2, 60.0), (0, 3, 60.0)];
    let place = |rate| {
        let cluster = cluster_of(&[2.0, 2.0], &[1; 4], &traffic, &format!("rate = '{rate}Mbit/s'"));
        let scores = scores(&cluster, &placer("affinity", 1).propose(&cluster).unwrap());
        (scores.cost, scores.overloaded_links)
    };
    assert_eq!((place(1000), place(100)), ((240.0, Some(0)), (260.0, Some(0))));
}

#[test]
fn an_exchange_between_full_machines_parks_a_container() {
    let cluster = cluster_of(&[2.0, 2.0, 1.0], &[1; 4], &[(0, 2, 9.0), (1, 3, 5.0)], "");
    let (current, goal) = (Placement(vec![0, 0, 1, 1]), Placement(vec![0, 1, 0, 1]));
    let way = |most| migration::plan(&cluster, &current, &goal, most).iter().map(|step| step.to).collect::<Vec<_>>();
    assert_eq!((way(3), way(2), way(1)), (vec![2, 0, 1], vec![2, 0], vec![]));
}

/// A random cluster with every kind of constraint, built around a placement that meets them, which is its current one.
fn feasible_cluster(seed: u64) -> Cluster {
    let mut random = random::stream(seed, "cluster");
    let (machine_count, vms) = (random.random_range(2..9), random.random_range(1..3));
    let mut used = vec![[0.0; 2]; machine_count * vms];
    let (mut services, mut current, mut pinned) = (Vec::new(), Vec::new(), Vec::new());
    for service in 0..random.random_range(1..10) {
        let demand = [(); 2].map(|()| f64::from(random.random_range(0..9)) / 4.0);
        let nodes: Vec<usize> = (0..random.random_range(1..6)).map(|_| random.random_range(0..used.len())).collect();
        let mut on_machine = BTreeMap::<usize, u32>::new();
        for (replica, &node) in nodes.iter().enumerate() {
            used[node] = [used[node][0] + demand[0], used[node][1] + demand[1]];
            *on_machine.entry(node / vms).or_default() += 1;
            current.push(format!("{{ container = 's{service}-{replica}', host = 'v{node}' }}"));
            pinned.extend(current.last().filter(|_| random.random_ratio(1, 10)).cloned());
        }
        let allowed: Vec<String> = on_machine.keys().chain(&[0]).map(|machine| format!("'m{machine}'")).collect();
        let rules = [
            format!(", max_per_machine = {}", on_machine.values().max().unwrap()),
            format!(", min_racks = {}", on_machine.keys().map(|machine| machine / 2).collect::<BTreeSet<_>>().len()),
            format!(", allowed = [{}]", allowed.join(",")),
        ];
        let rules: String = rules.into_iter().filter(|_| random.random_ratio(1, 3)).collect();
        let ([cores, memory], replicas) = (demand, nodes.len());
        services.push(format!(
            "{{ service = 's{service}', replicas = {replicas}, cores = {cores}, memory_gib = {memory}{rules} }}"
        ));
    }
    let vm = |(node, used): (usize, &[f64; 2])| {
        let [cores, memory] = used.map(|used| (used + random.random_range(0.5..2.0)) / 0.8);
        format!("{{ vm = 'v{node}', machine = 'm{}', cores = {cores}, memory_gib = {memory} }}", node / vms)
    };
    let [vms, current, pinned] =
        [used.iter().enumerate().map(vm).collect(), current, pinned].map(|list| list.join(","));
    let keys = format!("vms = [{vms}]\ncurrent = [{current}]\npinned = [{pinned}]\nconstraints.max_use = 0.8");
    let machines = (0..machine_count)
        .map(|index| format!("{{ machine = 'm{index}', rack = 'r{}', cores = 999, memory_gib = 999 }}", index / 2));
    let ends = 0..services.len();
    let pair = |rate| (random.random_range(ends.clone()), random.random_range(ends.clone()), f64::from(rate));
    let traffic: Vec<_> = (1..8).map(pair).collect();
    let mut cluster = cluster::from_toml(&lists(machines, services.into_iter(), &traffic, &keys)).unwrap();
    cluster.balancing = if random.random() { Balancing::Even } else { Balancing::LocalFirst };
    cluster
}

/// Checks every constraint with none of the placers' own code.
#[track_caller]
fn assert_sound(cluster: &Cluster, placement: &Placement) {
    assert_eq!(placement.0.len(), cluster.containers.len());
    for (index, node) in cluster.nodes.iter().enumerate() {
        let here = (0..placement.0.len()).filter(|&container| placement[container] == index);
        let used: cluster::Resources = here.map(|container| cluster.service_of(container).demand).sum();
        assert!(used.dominant_share(node.capacity) <= cluster.max_use + 1e-9, "{used:?} on {node:?}");
    }
    for service in &cluster.services {
        let machines: Vec<usize> = service.containers.clone().map(|c| cluster.nodes[placement[c]].machine).collect();
        let racks: BTreeSet<usize> = machines.iter().map(|&machine| cluster.machines[machine].rack).collect();
        assert!(racks.len() >= service.min_racks as usize, "{service:?} on {machines:?}");
        for machine in &machines {
            let here = machines.iter().filter(|&other| other == machine).count() as u32;
            assert!(here <= service.max_per_machine.unwrap_or(here), "{service:?} on {machines:?}");
            assert!(service.allowed.iter().all(|allowed| allowed.contains(machine)), "{service:?} on {machines:?}");
        }
    }
    for (container, node) in cluster.containers.iter().zip(&placement.0) {
        assert!(container.pin.iter().all(|pin| pin.contains(node)), "{container:?} on {node}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_container_is_placed_once_and_no_constraint_is_broken(seed: u64) {
        let cluster = feasible_cluster(seed);
        for name in PLACERS {
            assert_sound(&cluster, &placer(name, seed).propose(&cluster).unwrap());
        }
    }

    #[test]
    fn each_step_of_a_plan_fits(seed: u64, max_moves in 0..30_usize) {
        let cluster = feasible_cluster(seed);
        let current = cluster.current.as_ref().unwrap();
        for name in PLACERS {
            let (end, moves) = placer(name, seed).migrate(&cluster, max_moves).unwrap();
            prop_assert!(moves.len() <= max_moves);
            let mut placement = current.clone();
            for Move { container, from, to } in moves {
                prop_assert!(placement[container] == from && from != to);
                placement.0[container] = to;
                assert_sound(&cluster, &placement);
            }
            prop_assert_eq!(&placement, &end);
            prop_assert!(name != "affinity" || scores(&cluster, &end).cost <= scores(&cluster, current).cost + 1e-9);
        }
    }

    #[test]
    fn the_running_cost_is_the_scored_cost(seed: u64) {
        let cluster = feasible_cluster(seed);
        let (current, other) = (cluster.current.as_ref().unwrap(), placer("random", seed).propose(&cluster).unwrap());
        let graph = graph::of(&cluster);
        let mut ledger = Ledger::new(&Packing::of(&cluster, current), &graph, 1.0, None);
        for (index, container) in cluster.containers.iter().enumerate() {
            let [from, to] = [current[index], other[index]].map(|node| cluster.nodes[node].machine);
            ledger.shift(container.service, 1, from, to);
        }
        prop_assert!((ledger.energy() - scores(&cluster, &other).cost).abs() < 1e-9);
        ledger.roll_back();
        prop_assert!((ledger.energy() - scores(&cluster, current).cost).abs() < 1e-9);
    }
}
