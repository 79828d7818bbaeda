//! The Rust API as a program outside the crate uses it: scenarios from values, flows as values, and more kinds of policy.

use std::sync::{Arc, Mutex};

use rackem::policy::{ContainerPlacer, Forecaster, NoSettings, Proposal, Registry, Situation, Stowage, VmPlacer};
use rackem::{Bytes, FlowResult, HostId, Loader, Mode, Network, Rate, Result, Run, Scenario, Time, Transfer, Workload};

use crate::support::{Sandbox, assert_near, number};

const MB: Bytes = Bytes::new(1_000_000);
const RATE: Rate = Rate::from_bytes_per_sec(1e6);

fn flows_of(scenario: &Scenario) -> Result<Vec<FlowResult>> {
    let mut flows = Vec::new();
    Run::new(scenario).on_flow(|flow| flows.push(flow)).execute()?;
    flows.sort_by_key(|flow| flow.id);
    Ok(flows)
}

fn example(name: &str, registry: Registry, settings: &[&str]) -> Scenario {
    let loader = settings.iter().fold(Loader::new().registry(registry), |loader, &setting| loader.set(setting));
    loader.load(format!("{}/scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn a_built_scenario_gives_the_flows_that_its_file_does() {
    let transfers =
        [Transfer::new(1, 0, MB).coflow("a").weight(2.0), Transfer::new(2, 0, MB).start(Time::from_secs(1))];
    let scenario = Scenario::builder(Network::leaf_spine(2, 2, 1, RATE).delay(Time::ZERO))
        .mode(Mode::Flow)
        .seed(7)
        .duration(Time::from_millis(1500))
        .workload("my \"pair\".1", Workload::flows(transfers))
        .set("transport.header", Bytes::ZERO)
        .build()
        .unwrap();
    let flows = flows_of(&scenario).unwrap();
    assert_eq!((&*flows[0].workload, &*flows[0].coflow, flows[0].src), ("my \"pair\".1", "a", Some(HostId::new(1))));
    assert_near(flows[0].completion_time.unwrap().secs(), 1.0, 1e-9);
    assert_eq!((flows.len(), flows[1].end, flows[1].size), (2, None, MB));
    assert_near(flows[1].delivered.as_f64(), 5e5, 1e-5);

    let sandbox = Sandbox::with_scenario(&scenario.to_toml().unwrap());
    assert_eq!(number(&sandbox.json(&["run", "scenario.toml", "--out", "out"]), "seed"), 7.0);
    for (row, flow) in sandbox.rows("out/flows.csv").iter().zip(&flows) {
        assert_eq!(
            (row.number("delivered_bytes"), row.number("start_s")),
            (flow.delivered.as_f64(), flow.start.secs())
        );
    }
}

#[test]
fn every_constructor_runs_and_a_wrong_key_is_named() {
    let builder = Scenario::builder(Network::fat_tree(4, RATE).buffer(MB))
        .workload("burst", Workload::incast(3, Bytes::new(5000)))
        .workload("noise", Workload::poisson(0.1, Bytes::new(5000), 10));
    let flows = flows_of(&builder.clone().build().unwrap()).unwrap();
    assert!(flows.len() == 13 && flows.iter().all(|flow| flow.end.is_some() && flow.round_trip.is_some()));
    let error = builder.clone().set("topology.bufer", MB).build().unwrap_err();
    assert_eq!((error.key(), error.help()), (Some("topology.bufer"), Some("did you mean `buffer`?")));
    let error = builder.workload("x", Workload::incast(3, MB).set("size.min", MB)).build().unwrap_err();
    assert_eq!(error.key(), Some("workload.x.size.min"));
}

/// Foresees the same load always, and counts what it is shown.
struct Constant(f64, Arc<Mutex<usize>>);

impl Forecaster for Constant {
    fn observe(&mut self, metrics: &[f64]) {
        *self.1.lock().unwrap() += metrics.len();
    }

    fn forecast(&self, _: usize, into: &mut [f64]) {
        into.fill(self.0);
    }
}

#[test]
fn a_forecaster_from_outside_is_scored_in_a_run() {
    let scores = |load| {
        let (mut registry, seen) = (Registry::default(), Arc::new(Mutex::new(0)));
        let shared = seen.clone();
        registry.add_forecaster("constant", "", move |_: NoSettings, _| Ok(Constant(load, shared.clone())));
        let summary = Run::new(&example("queries", registry, &["policy.forecaster=constant"])).execute().unwrap();
        assert!(*seen.lock().unwrap() > 0);
        serde_json::to_value(summary).unwrap()["forecast"].take()
    };
    assert_eq!([1.0, f64::INFINITY, 0.0].map(|load| number(&scores(load), "recall")), [1.0, 1.0, 0.0]);
    let undecided = scores(f64::NAN);
    assert_eq!(undecided["alarms"], undecided["last"]["alarms"]);
}

/// Starts two VMs on the first host and on `second`, and then moves the second to where their bytes take the least time.
struct Closer {
    second: usize,
}

impl VmPlacer for Closer {
    fn place(&mut self, _: &Situation) -> Result<Vec<HostId>> {
        Ok(vec![HostId::new(0), HostId::new(self.second)])
    }

    fn improve(&mut self, situation: &Situation, hosts: &[HostId]) -> Result<Option<Proposal>> {
        let free = situation.topology().hosts().filter(|&host| situation.free_slots(host) > 0 && situation.vms() == 2);
        let priced = free.map(|host| vec![hosts[0], host]).map(|goal| (self.cost(situation, &goal), goal));
        let best = priced.min_by(|a, b| a.0.total_cmp(&b.0));
        Ok(best.map(|(cost, goal)| Proposal::new(goal, self.cost(situation, hosts), cost)))
    }

    fn cost(&self, situation: &Situation, hosts: &[HostId]) -> f64 {
        let demands = situation.demands().iter();
        demands.map(|demand| demand.bytes / situation.capacity(hosts[demand.src], hosts[demand.dst])).sum()
    }

    fn weighs_links(&self) -> bool {
        true
    }
}

#[test]
fn a_placer_of_vms_from_outside_places_and_moves_them_and_is_checked() {
    let hosts = |second, rebalance| {
        let mut registry = Registry::default();
        registry.add_vm_placer("closer", "", move |_: NoSettings, _| Ok(Closer { second }));
        let builder = Scenario::builder(Network::leaf_spine(2, 2, 1, RATE).set("uplink_rate", RATE * 0.001))
            .mode(Mode::Flow)
            .workload("app", Workload::of_kind("vms").set("count", 2).set("size", MB))
            .set("policy.placer", "closer")
            .set("policy.capacity", "oracle")
            .set("policy.migration.state", Bytes::ZERO)
            .set("policy.rebalance", rebalance);
        let flows = flows_of(&Loader::new().registry(registry).build(builder)?)?;
        Result::<_>::Ok([flows[0].src, flows[0].dst].map(|host| host.unwrap().index()))
    };
    assert_eq!([hosts(3, false).unwrap(), hosts(3, true).unwrap()], [[0, 3], [0, 1]]);
    for taken_or_absent in [0, 99] {
        assert!(hosts(taken_or_absent, false).unwrap_err().to_string().contains("did not give each VM a free slot"));
    }
}

/// Puts each container on the last node that admits it or, if it is not careful, on the last of all.
struct LastFit {
    is_careful: bool,
    chosen: Arc<Mutex<Vec<(String, String)>>>,
}

impl ContainerPlacer for LastFit {
    fn place(&mut self, stowage: &mut Stowage) -> Result<()> {
        assert_eq!((stowage.container_count(), stowage.traffic().map(|pair| pair.rate).sum::<f64>()), (17, 119.0));
        for container in stowage.unplaced() {
            let node =
                (0..stowage.node_count()).rfind(|&node| !self.is_careful || stowage.admits(container, node)).unwrap();
            let (asked, before) = (stowage.container(container), stowage.node(node));
            stowage.put(container, node)?;
            assert_eq!(before.free_cpu - stowage.node(node).free_cpu, asked.cpu);
            self.chosen.lock().unwrap().push((asked.name.into(), before.name.into()));
        }
        Ok(())
    }
}

#[test]
fn a_placer_of_containers_from_outside_places_them_and_is_checked() {
    let (sandbox, chosen) = (Sandbox::new(), Arc::new(Mutex::new(Vec::new())));
    let run = |is_careful| {
        let (mut registry, chosen) = (Registry::default(), chosen.clone());
        registry.add_container_placer("last-fit", "", move |_: NoSettings, _| {
            Ok(LastFit { is_careful, chosen: chosen.clone() })
        });
        Run::new(&example("services", registry, &["policy.placer=last-fit", "mode=flow"]))
            .out(sandbox.path("out"))
            .execute()
    };
    run(true).unwrap();
    let placed = sandbox.rows("out/containers.csv");
    let mut placed = Vec::from_iter(placed.iter().map(|row| (row["container"].to_owned(), row["host"].to_owned())));
    let mut expected = chosen.lock().unwrap().clone();
    [&mut placed, &mut expected].into_iter().for_each(|pairs| pairs.sort());
    assert!(placed.len() == 17 && placed == expected, "{placed:?}");
    assert!(run(false).unwrap_err().to_string().contains("does not admit it"));
}
