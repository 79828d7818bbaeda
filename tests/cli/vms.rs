//! Tenants of VMs: measuring, placing and moving.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::support::{Row, Sandbox, assert_near, case, number};

/// Four racks of three hosts with one slot each, and a controller that is ten times as quick as the default.
const SMALL: &str = r#"
mode = "flow"
topology = { kind = "leaf-spine", racks = 4, hosts_per_rack = 3, cores = 1, rate = "1Gbit/s", uplink_rate = "4Gbit/s" }
event = [{ at = "0s", on = "rack0", uplink_share = 0.025 }]
workload.app = { kind = "vms", count = 4, size = "500MB", start_on = "rack0..rack1" }

[policy]
placer = "anneal"
rebalance = true
probe = { rate = 900, length = "100ms", interval = "1s" }
infer = { round = "200ms", sweeps = 200 }
migration = { pause = "100ms" }
"#;

fn small_with_matrix(matrix: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(&SMALL.replace(r#"size = "500MB""#, r#"path = "pairs.csv""#));
    sandbox.write("pairs.csv", matrix);
    sandbox
}

fn example(name: &str) -> Sandbox {
    let path = format!("{}/scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    Sandbox::with_scenario(&std::fs::read_to_string(path).unwrap())
}

fn arguments<'a>(settings: &[&'a str]) -> Vec<&'a str> {
    let settings = settings.iter().flat_map(|&setting| ["--set", setting]);
    ["run", "scenario.toml", "--out", "out"].into_iter().chain(settings).collect()
}

fn run(sandbox: &Sandbox, settings: &[&str]) -> Value {
    sandbox.json(&arguments(settings))
}

fn bill(summary: &Value, key: &str) -> f64 {
    number(summary, &format!("workloads.app.vms.{key}"))
}

fn assert_all_delivered(sandbox: &Sandbox, flows: usize) {
    let rows = sandbox.rows("out/flows.csv");
    assert_eq!(rows.len(), flows);
    assert!(rows.iter().all(|row| row["bytes"] == row["delivered_bytes"] && !row["end_s"].is_empty()));
}

fn rack(row: &Row, column: &str) -> u32 {
    row[column].trim_start_matches("rack").parse().unwrap()
}

#[test]
fn follows_the_clear_pod_nearly_as_well_as_an_oracle() {
    let sandbox = Sandbox::with_scenario(&std::fs::read_to_string(case("policies/moving-congestion.toml")).unwrap());
    let oracle = run(&sandbox, &["policy.capacity=oracle"]);
    let random = run(&sandbox, &["policy.placer=random", "policy.rebalance=false"]);
    let inferred = run(&sandbox, &[]);
    assert_all_delivered(&sandbox, 90);
    let [oracle_s, random_s, inferred_s] = [&oracle, &random, &inferred].map(|run| number(run, "jobs.max_s"));
    assert!(inferred_s < 1.5 * oracle_s && 8.0 * inferred_s < random_s, "{oracle_s}, {inferred_s}, {random_s}");
    assert_eq!([bill(&oracle, "probes"), bill(&random, "probes"), bill(&random, "master_vm_s")], [0.0; 3]);
    assert_near(bill(&inferred, "probe_share"), 0.119, 0.2);
    assert_near(bill(&inferred, "master_vm_s"), inferred_s, 1e-9);

    let estimates = sandbox.rows("out/vm_estimates.csv");
    let covers = |row: &&Row| (row.number("low_bps")..=1.02 * row.number("high_bps")).contains(&row.number("true_bps"));
    assert!(estimates.iter().filter(covers).count() * 2 > estimates.len());
    let last = sandbox.rows("out/vm_moves.csv").into_iter().find(|row| row.number("time_s") > 180.0).unwrap();
    let seen = estimates
        .iter()
        .rfind(|row| row["link"] == last["bottleneck"] && row.number("time_s") <= last.number("time_s"));
    assert_near(seen.unwrap().number("true_bps"), 0.05 * seen.unwrap().number("rate_bps"), 1e-6);
    assert!(last["reason"].contains(&last["bottleneck"]) && last.number("gain") >= 0.05, "{last:?}");
}

#[test]
fn a_hundred_vms_explore_and_then_start_in_clear_racks() {
    let sandbox = example("vms-first-placement");
    let summary = run(&sandbox, &["duration=21s"]);
    assert_near(bill(&summary, "probes"), 119.0, 0.3);
    let locations = sandbox.rows("out/vm_locations.csv");
    let racks: BTreeSet<u32> = locations.iter().map(|row| rack(row, "rack")).collect();
    assert!(racks.len() == 3 && racks.is_subset(&[15, 20, 21, 23].into()), "{racks:?}");
    assert!(locations.len() == 100 && locations.iter().all(|row| row.number("start_s") == 20.0));
}

#[test]
fn the_vms_move_into_the_freed_racks_only_once_probes_have_found_them() {
    let sandbox = example("vms-freed-racks");
    run(&sandbox, &[]);
    let is_fast = |probe: &Row| {
        probe["src_rack"] != probe["dst_rack"] && probe["rate_bps"].parse().is_ok_and(|rate: f64| rate > 5e9)
    };
    let found = sandbox.rows("out/vm_probes.csv").into_iter().find(is_fast).unwrap().number("end_s");
    let stays = sandbox.rows("out/vm_locations.csv");
    assert!(found > 120.0 && stays.iter().all(|stay| !(0.1..found).contains(&stay.number("start_s"))), "{found}");
    let last_racks: BTreeMap<&str, u32> = stays.iter().map(|stay| (&stay["vm"], rack(stay, "rack"))).collect();
    assert!(last_racks.len() == 10 && last_racks.values().all(|&rack| rack >= 18), "{last_racks:?}");
}

#[test]
fn racing_tenants_all_finish_and_never_share_a_slot() {
    // Oracles see the racks come free at the same instant, and every host has one slot.
    for capacity in ["policy.capacity=oracle", "policy.capacity=inferred"] {
        let sandbox = example("vms-race");
        let summary = run(&sandbox, &[capacity, "hosts.machines.slots=1", "policy.probe.rate=4125"]);
        assert_eq!(number(&summary, "jobs.finished"), 3.0);
        assert_all_delivered(&sandbox, 270);
        let mut stays = BTreeMap::<String, Vec<(f64, f64)>>::new();
        let mut hold = |row: &Row, host: &str| {
            stays.entry(row[host].into()).or_default().push((row.number("start_s"), row.number("end_s")));
        };
        sandbox.rows("out/vm_locations.csv").iter().for_each(|row| hold(row, "host"));
        if capacity.ends_with("oracle") {
            let moves = sandbox.rows("out/vm_moves.csv");
            let failed = moves.iter().find(|row| &row["outcome"] == "failed").unwrap();
            assert!(failed["reason"].contains("another tenant took the slot"));
            assert!(moves.iter().any(|row| row["workload"] == failed["workload"] && &row["outcome"] == "moved"));
        } else {
            for probe in sandbox.rows("out/vm_probes.csv") {
                let ends = [("src", "src_vm"), ("dst", "dst_vm")].into_iter();
                ends.filter(|(_, worker)| probe[worker].is_empty()).for_each(|(host, _)| hold(&probe, host));
            }
        }
        for (host, mut stays) in stays {
            stays.sort_by(|a, b| a.partial_cmp(b).unwrap());
            assert!(stays.windows(2).all(|pair| pair[0].1 <= pair[1].0), "{host}: {stays:?}");
        }
    }
}

#[test]
fn under_steady_even_congestion_the_vms_stay() {
    let sandbox = example("vms-freed-racks");
    let steady = run(&sandbox, &["event.1.at=10h", "duration=400s"]);
    assert!(bill(&steady, "probes") > 100.0);
    assert_eq!(bill(&steady, "moves"), 0.0);
    // Once most pairs have finished, it may pay to bring the last ones together.
    let [moving, staying] = ["policy.rebalance=true", "policy.rebalance=false"].map(|rebalance| {
        number(&run(&sandbox, &["event.1.at=10h", "workload.app.size=2GB", rebalance]), "jobs.mean_s")
    });
    assert!(moving <= staying * 1.001, "{moving} s against {staying} s");
}

#[test]
fn an_application_that_is_bound_by_its_processors_is_not_moved() {
    let sandbox = Sandbox::with_scenario(SMALL);
    for cost in ["finish-time", "vm-time", "linear", "utilization", "shared"] {
        let cost = format!("policy.anneal.cost={cost}");
        let bound = run(&sandbox, &[&cost, "workload.app.top_rate=10Mbit/s", "workload.app.size=10MB"]);
        assert_eq!(bill(&bound, "moves"), 0.0, "{cost}");
        assert!(bill(&run(&sandbox, &[&cost]), "moves") >= 1.0, "{cost}");
    }
}

#[test]
fn a_move_that_costs_more_than_it_saves_is_not_made() {
    let sandbox = Sandbox::with_scenario(SMALL);
    for dear in ["policy.migration.pause=60s", "policy.migration.state=10GB", "policy.migration.min_gain=0.99"] {
        let summary = run(&sandbox, &["policy.capacity=oracle", dear]);
        assert_eq!(bill(&summary, "moves"), 0.0, "{dear}");
    }
}

#[test]
fn a_move_sends_the_state_and_then_pauses() {
    let sandbox = small_with_matrix("src,dst,bytes\n0,1,1GB\n");
    let settings =
        ["workload.app.count=2", "transport.header=0B", "policy.capacity=oracle", "policy.migration.state=25MB"];
    let summary = run(&sandbox, &settings);
    // 1.1 s at 12.5 MB/s, 2 s for the state at the same rate, the pause, and the rest at 125 MB/s.
    let moved = &sandbox.rows("out/vm_moves.csv")[0];
    assert_eq!((moved.number("time_s"), bill(&summary, "moved_vms"), bill(&summary, "state_bytes")), (1.1, 1.0, 25e6));
    assert_near(number(&summary, "jobs.max_s"), 1.1 + 2.0 + 0.1 + (1000.0 - 13.75) / 125.0, 1e-3);
    assert_all_delivered(&sandbox, 2);
}

#[test]
fn real_floods_find_the_throttled_rack_in_packet_mode() {
    let sandbox = example("vms-throttled-rack");
    let staying = run(&sandbox, &["policy.rebalance=false"]);
    let moving = run(&sandbox, &[]);
    assert!(number(&moving, "jobs.max_s") < 0.6 * number(&staying, "jobs.max_s"));
    assert_all_delivered(&sandbox, 12 + bill(&moving, "moved_vms") as usize);
    let last_racks: BTreeMap<String, u32> =
        sandbox.rows("out/vm_locations.csv").iter().map(|row| (row["vm"].into(), rack(row, "rack"))).collect();
    assert!(last_racks.len() == 4 && last_racks.values().all(|&rack| rack != 0), "{last_racks:?}");
    assert_eq!(run(&sandbox, &[])["workloads"], moving["workloads"]);
}

#[test]
fn stages_wait_for_each_other_and_idle_vms_shut_down() {
    let sandbox = small_with_matrix("src,dst,bytes,stage,top_rate_bps\nvm2,vm3,1MB,5,8e6\n0,1,2MB,,8Mbit/s\n1,1,0,,\n");
    run(&sandbox, &["workload.app.start=3s"]);
    let flows = sandbox.rows("out/flows.csv");
    for (flow, (start, end)) in flows.iter().zip([(5.0, 6.0), (3.0, 5.0)]) {
        assert_near(flow.number("start_s"), start, 0.15);
        assert_near(flow.number("end_s"), end, 0.15);
    }
    assert_eq!(flows[0]["start_s"], flows[1]["end_s"]);
    assert_near(bill(&run(&sandbox, &["policy.rebalance=false"]), "worker_vm_s"), 2.0 * 2.0 + 2.0 * 3.0, 1e-3);
    assert_eq!(number(&run(&sandbox, &["duration=1s"]), "flows.count"), 2.0);
}

#[test]
fn an_uneven_pattern_keeps_its_mean_and_stages_split_the_pairs() {
    let sandbox = Sandbox::with_scenario(SMALL);
    run(&sandbox, &["policy.rebalance=false", "workload.app.pattern=uneven", "workload.app.stages=3"]);
    let sizes: Vec<f64> = sandbox.rows("out/flows.csv").iter().map(|row| row.number("bytes")).collect();
    assert_near(sizes.iter().sum(), 12.0 * 500e6, 1e-6);
    assert!(sizes.iter().any(|&size| size > 1e9) && sizes.iter().any(|&size| size < 2e8));
    let widths: Vec<f64> = sandbox.rows("out/coflows.csv").iter().map(|row| row.number("width")).collect();
    assert_eq!(widths, [4.0; 3]);
}

#[test]
fn vms_that_were_never_placed_have_no_hosts() {
    let exploring = SMALL.replace(r#"start_on = "rack0..rack1""#, r#"explore_first = "10s""#);
    let sandbox = Sandbox::with_scenario(&exploring);
    assert_eq!(run(&sandbox, &["duration=1s"])["flows"]["finished"], 0);
    let flows = sandbox.rows("out/flows.csv");
    assert_eq!(flows.iter().filter(|row| row["src"].is_empty() && row["dst"].is_empty()).count(), 12);
    sandbox.ok(&["report", "out"]);
}

#[test]
fn settings_that_cannot_run_are_refused() {
    let sandbox = Sandbox::with_scenario(SMALL);
    for (settings, message) in [
        (&["workload.app.count=7"][..], "7 VMs need a slot each, but at 0s the free slots in `start_on` number 6"),
        (&["event.0.free_slots_per_rack=0"], "workload.app.count: 4 VMs need a slot each"),
        (&["event.0.free_slots_per_rack=0", "event.0.at=1s", "workload.app.start=2s"], "but at 2s the free slots"),
        (&["workload.app.count=1"], "count: must be from 2 to 1000"),
        (&["workload.app.stages=4"], "stages: must be from 1 to 3"),
        (&["workload.app.explore_first=1s"], "keep one of the two"),
        (&["workload.app.path=pairs.csv"], "size: does not go with `path`"),
        (&["policy.placer=2d"], "`2d` is not a placer of VMs"),
        (&["policy.probe.interval=0s"], "policy.probe.interval: must be at least 1ms"),
        (&["policy.infer.noise=nan"], "policy.infer.noise: must be from"),
        (&["policy.anneal.steps=0"], "policy.anneal.steps: must be from 1"),
    ] {
        let error = sandbox.refused(&arguments(settings));
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_malformed_matrix_is_refused_at_its_line() {
    for (matrix, message) in [
        ("src,dst\n0,1\n", "pairs.csv:1: the column `bytes` is missing"),
        ("src,dst,bytes\n0,4,5\n", "pairs.csv:2: dst: `4` is not a VM; they are numbered from 0 to 3"),
        ("src,dst,bytes\n0,1,-5\n", "pairs.csv:2: bytes: `-5` is negative"),
        ("src,dst,bytes\n0,1\n", "pairs.csv:2: the table has 3 columns, but this row has 2"),
        ("src,dst,bytes\n2,2,5\n", "pairs.csv:2: VM 2 sends to itself"),
        ("src,dst,bytes\n0,1,5\n0,1,6\n", "pairs.csv:3: line 2 already has the bytes from VM 0 to VM 1"),
        ("src,dst,bytes,top_rate_bps\n0,1,5,0\n", "pairs.csv:2: top_rate_bps: `0` must be at least 1bit/s"),
        ("src,dst,bytes\n0,1,0\n", "pairs.csv: no pair of VMs has any bytes"),
    ] {
        let error = small_with_matrix(matrix).refused(&["check", "scenario.toml"]);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_tenant_sees_cross_traffic_in_its_direction_and_so_does_the_truth() {
    let sandbox = example("vms-throttled-rack");
    let cross = "workload.cross={ kind = 'constant-rate', src = 'rack2', dst = 'rack3', rate = '40Mbit/s' }";
    run(&sandbox, &[cross, "mode=flow", "event=[]", "workload.app.size=40MB", "policy.migration.min_gain=1"]);
    let estimates = sandbox.rows("out/vm_estimates.csv");
    let last = |link: &str| estimates.iter().rfind(|row| &row["link"] == link).unwrap();
    let (there, back) = (last("rack2->tor2"), last("tor2->rack2"));
    assert_near(there.number("true_bps"), there.number("rate_bps") - 40e6, 0.01);
    assert_near(back.number("true_bps"), back.number("rate_bps"), 0.01);
    assert!(there.number("mean_bps") < 0.5 * back.number("mean_bps"), "{there:?} {back:?}");
}

#[test]
fn a_placer_of_vms_leaves_other_workloads_where_they_are() {
    let flows = "workload.other={ kind = 'flows', list = [{ src = 'h9', dst = 'h10', size = '1MB' }] }";
    let sandbox = Sandbox::with_scenario(SMALL);
    run(&sandbox, &[flows]);
    assert!(sandbox.rows("out/flows.csv").iter().any(|flow| &flow["workload"] == "other" && &flow["src"] == "h9"));
    assert!(
        sandbox.refused(&arguments(&[flows, "workload.other.placer=anneal"])).contains("is not a placer of coflows")
    );
}
