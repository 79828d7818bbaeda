use std::sync::Arc;

use rand::RngExt;

use super::cost::{Cost, Scorer};
use super::search::{Anneal, Settings};
use super::*;
use crate::model::{Bytes, Time, random};

const COSTS: [Cost; 5] = [Cost::FinishTime, Cost::VmTime, Cost::Linear, Cost::Utilization, Cost::Shared];

struct Case {
    map: Arc<Map>,
    capacities: Capacities,
    migration: MigrationSettings,
    demands: Vec<Demand>,
    free: Vec<u32>,
}

impl Case {
    /// Every host has one slot free, and `share` gives each merged link's by its name.
    fn new(map: Arc<Map>, demands: Vec<Demand>, mut share: impl FnMut(&str) -> f64) -> Self {
        let shares: Vec<f64> = map.links.iter().map(|link| share(&link.name())).collect();
        let capacities = Capacities::new(&map, |cable| shares[map.merged(cable)]);
        Self { free: vec![1; map.topology.host_count()], map, capacities, migration: Default::default(), demands }
    }

    fn situation(&self) -> Situation<'_> {
        let vms = self.demands.iter().map(|demand| demand.src.max(demand.dst) + 1).max().unwrap();
        let Self { map, capacities, migration, demands, free } = self;
        Situation { map, capacities, migration, vms, demands, free }
    }

    fn cost(&self, cost: Cost, home: Option<&[HostId]>, hosts: &[HostId]) -> f64 {
        Scorer::new(&self.situation(), &Settings { cost, ..Settings::default() }, home).score(hosts).cost
    }
}

fn demand(src: usize, dst: usize, bytes: f64) -> Demand {
    Demand { src, dst, bytes, top_rate: f64::INFINITY, utilization: 1.0 }
}

fn all_to_all(vms: usize, bytes: f64) -> Vec<Demand> {
    let pairs = (0..vms).flat_map(|src| (0..vms).map(move |dst| demand(src, dst, bytes)));
    pairs.filter(|demand| demand.src != demand.dst).collect()
}

fn anneal(settings: Settings, seed: u64) -> Anneal {
    Anneal::new(settings, random::stream(seed, "test")).unwrap()
}

#[test]
fn each_cost_is_what_its_formula_gives() {
    let slow = Demand { utilization: 0.5, ..demand(1, 2, 30.0) };
    let demands = vec![demand(0, 1, 100.0), demand(0, 2, 20.0), slow, demand(0, 3, 25.0)];
    let mut case = Case::new(Map::for_test(1, 2, 2), demands, |name| {
        if name.contains("tor1") && name.contains("agg") { 0.25 } else { 1.0 }
    });
    let hosts = [0, 1, 2, 3].map(HostId::new);
    // Alone, the pairs take 100, 80, 120 and 100 s. Shared, h0 sends for 145 s and rack1 receives for 75 / 0.5 s.
    let linear = (175.0 - 1.75 * 8.0) / 1e9;
    for (cost, expected) in COSTS.into_iter().zip([120.0, 440.0, linear, 380.0, 600.0]) {
        let found = case.cost(cost, None, &hosts);
        assert!((found / expected - 1.0).abs() < 1e-12, "{cost:?}: {found}");
    }
    (case.migration.pause, case.migration.state) = (Time::from_secs(3), Bytes::new(10));
    let home = [0, 1, 0, 3].map(HostId::new);
    assert_eq!(case.cost(Cost::FinishTime, Some(&home), &hosts), 120.0 + 3.0 + 40.0);
    case.demands[0].top_rate = 0.5;
    assert_eq!(case.cost(Cost::FinishTime, None, &hosts), 200.0);
}

#[test]
fn finds_the_exhaustive_optimum_of_small_cases() {
    for seed in 0..20 {
        let mut random = random::stream(seed, "case");
        let mut demands = all_to_all(4, 0.0);
        for demand in &mut demands {
            (demand.bytes, demand.utilization) = (random.random_range(1.0..100.0), random.random_range(0.1..1.0));
        }
        // A link's two directions come one after the other, and get the same share.
        let mut shares = std::iter::repeat_with(|| [random.random_range(0.05..1.0); 2]).flatten();
        let mut case = Case::new(Map::for_test(2, 2, 2), demands, |_| shares.next().unwrap());
        case.free = vec![1, 1, 2, 0, 1, 1, 0, 1];
        let fits = |hosts: &[HostId]| {
            hosts
                .iter()
                .all(|host| hosts.iter().filter(|&other| other == host).count() as u32 <= case.free[host.index()])
        };
        let all = (0..8usize.pow(4)).map(|code| [0, 3, 6, 9].map(|shift| HostId::new(code >> shift & 7)));
        let all: Vec<_> = all.filter(|hosts| fits(hosts)).collect();
        for cost in COSTS {
            let least = all.iter().map(|hosts| case.cost(cost, None, hosts)).fold(f64::MAX, f64::min);
            let found = anneal(Settings { cost, ..Settings::default() }, seed).place(&case.situation()).unwrap();
            assert!(fits(&found));
            let found = case.cost(cost, None, &found);
            assert!(found - least <= 1e-9 * least.abs(), "seed {seed}, {cost:?}: {found}, not {least}");
        }
    }
}

#[test]
fn only_the_group_move_leaves_a_rack_for_a_better_one() {
    // Any VM that goes ahead alone must talk to the rest over trunks that are slower still.
    let share = |name: &str| {
        if name.contains("rack1") {
            1.0
        } else if name.contains("rack0") {
            0.2
        } else {
            0.01
        }
    };
    let mut case = Case::new(Map::for_test(2, 1, 10), all_to_all(10, 1000.0), share);
    case.free[..10].fill(0);
    let home: Vec<HostId> = (0..10).map(HostId::new).collect();
    for seed in 0..10 {
        let alone = Settings { group_moves: 0.0, ..Settings::default() };
        assert!(anneal(alone, seed).improve(&case.situation(), &home).unwrap().is_none());
        let proposal = anneal(Settings::default(), seed).improve(&case.situation(), &home).unwrap().unwrap();
        assert!(proposal.hosts.iter().all(|host| host.index() >= 10) && proposal.gain() > 0.79);
    }
}

#[test]
fn where_all_links_are_alike_it_takes_the_fewest_racks_and_pods() {
    let case = Case::new(Map::for_test(4, 6, 2), all_to_all(10, 1000.0), |_| 1.0);
    let pods = (0..20).map(|seed| {
        let hosts = anneal(Settings::default(), seed).place(&case.situation()).unwrap();
        let mut racks: Vec<usize> = hosts.iter().map(|host| host.index() / 2).collect();
        racks.sort_unstable();
        racks.dedup();
        assert!(racks.len() == 5 && racks[0] / 6 == racks[4] / 6, "{racks:?}");
        racks[0] / 6
    });
    assert_eq!(pods.collect::<std::collections::BTreeSet<_>>().len(), 4);
}

#[test]
fn moves_no_vm_that_need_not() {
    let share = |name: &str| if name.contains("tor2") && name.contains("agg") { 0.1 } else { 1.0 };
    let mut case = Case::new(Map::for_test(1, 4, 2), all_to_all(5, 1000.0), share);
    case.free[..5].fill(0);
    let home: Vec<HostId> = (0..5).map(HostId::new).collect();
    let proposal = anneal(Settings::default(), 1).improve(&case.situation(), &home).unwrap().unwrap();
    assert!(proposal.hosts[..4] == home[..4] && proposal.hosts[4].index() >= 6, "{proposal:?}");
}

#[test]
fn the_simple_placers_keep_to_the_free_slots() {
    let (map, free) = (Map::for_test(1, 3, 2), [1, 2, 0, 0, 0, 1]);
    assert_eq!(deal(&map.topology, &free, 4), [1, 5, 0, 1].map(HostId::new));
    let mut scattered = simple::scatter(&free, 4, &mut random::stream(1, "test"));
    scattered.sort_unstable();
    assert_eq!(scattered, [0, 1, 1, 5].map(HostId::new));
}
