//! `rackem place`, and the `services` workload.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Sandbox, assert_near, case, data, number, rows};

const QUICK: [&str; 2] = ["--set", "policy.affinity.effort=0.1"];

/// Two racks of two machines, and a `web` that talks to a `db`.
fn small_cluster() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/c.toml", "machines = 'm.csv'\nservices = 's.csv'\ntraffic = 't.csv'\nrate = '1Gbit/s'\n");
    sandbox.write("in/m.csv", "machine,rack,cores,memory_gib\na,r0,4,8\nb,r0,4,8\nc,r1,4,8\n=d,r1,4,8\n");
    sandbox.write("in/s.csv", "service,replicas,cores,memory_gib\nweb,2,1,1\ndb,2,1,2\n");
    sandbox.write("in/t.csv", "from,to,mbit_per_s\nweb,db,100\n");
    sandbox.write("now.csv", "container,service,host\nweb.x,web,a\nweb.y,web,b\ndb.x,db,c\ndb.y,db,=d\n");
    sandbox
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn the_three_placements_of_m3_have_their_known_scores() {
    let m3 = data("bytedance/M3.json");
    for (traffic, expected) in [("even", [1.4, 43.9, 44.0]), ("local-first", [7.0, 84.9, 58.2])] {
        let [a, b] = ["a", "b"].map(|name| {
            let file = data(&format!("bytedance/published-placement-{name}.json"));
            Sandbox::new().json(&["place", &m3, "--score", &file, "--traffic", traffic])
        });
        let kept = [number(&a, "current.on_machine"), number(&a, "scores.on_machine"), number(&b, "scores.on_machine")];
        assert_eq!(kept.map(|share| (share * 1000.0).round() / 10.0), expected);
    }
}

#[test]
fn affinity_has_the_lowest_cost_and_overloads_no_link() {
    let (sandbox, cluster) = (Sandbox::new(), case("cluster/cluster.toml"));
    let place =
        |placer| sandbox.json(&[&["place", &cluster, "--placer", placer, "--out", "p.csv"], &QUICK[..]].concat());
    let others = ["random", "blender", "sbp", "ca-wfd"].map(|placer| number(&place(placer), "scores.cost"));
    let ours = place("affinity");
    assert!(others.iter().all(|&cost| number(&ours, "scores.cost") < cost), "{others:?} {ours:#}");
    assert_eq!(number(&ours, "scores.overloaded_links"), 0.0);

    let machines = rows(case("cluster/machines.csv"));
    let mut racks = BTreeMap::<String, BTreeSet<&str>>::new();
    for row in sandbox.rows("p.csv") {
        let machine = machines.iter().find(|machine| machine["machine"] == row["host"]).unwrap();
        racks.entry(row["service"].into()).or_default().insert(&machine["rack"]);
    }
    assert!(racks.len() == 300 && racks.values().all(|racks| racks.len() >= 2));
    assert_eq!(sandbox.json(&["place", &cluster, "--score", "p.csv"])["scores"], ours["scores"]);
}

#[test]
fn a_generated_cluster_repeats_and_its_vms_read_back() {
    let sandbox = Sandbox::new();
    let cluster = ["place", "generated", "--set", "generate.machines=20"];
    let place = |seed, out| sandbox.json(&[&cluster[..], &QUICK, &["--seed", seed, "--out", out]].concat());
    let (first, _, _) = (place("1", "a.csv"), place("1", "b.csv"), place("2", "c.csv"));
    assert!(sandbox.read("a.csv") == sandbox.read("b.csv") && sandbox.read("a.csv") != sandbox.read("c.csv"));
    assert_eq!(sandbox.json(&[&cluster[..], &["--score", "a.csv"]].concat())["scores"], first["scores"]);
}

#[test]
fn a_plan_keeps_to_its_budget_and_the_users_names() {
    let sandbox = small_cluster();
    let migrate = ["place", "in/c.toml", "--current", "now.csv", "--max-moves", "2", "--plan", "plan.csv"];
    let report = sandbox.json(&[&migrate[..], &["--traffic", "local-first", "--results", "out"], &QUICK].concat());
    assert_eq!((number(&report, "current.cost"), number(&report, "scores.cost")), (400.0, 0.0));
    let plan = sandbox.rows("plan.csv");
    assert!(plan.len() == 2 && plan.iter().all(|step| step["container"].contains('.')), "{plan:?}");
    assert_eq!(sandbox.read("out/moves.csv"), sandbox.read("plan.csv"));
    let racks = sandbox.rows("out/racks.csv");
    assert_eq!(racks.iter().map(|rack| rack.number("uplink_use")).collect::<Vec<_>>(), [0.1, 0.1, 0.0, 0.0]);
    assert!(sandbox.read("out/machines.csv").contains("current,'=d,"));
}

#[test]
fn a_broken_constraint_is_listed_and_a_plan_mends_it() {
    let sandbox = small_cluster();
    let spread = ["place", "in/c.toml", "--set", "constraints.min_racks=2"];
    let scored = sandbox.ok(&[&spread[..], &["--score", "now.csv"]].concat());
    assert!(scored.contains("`web` is on 1 of the 2 racks"), "{scored}");
    let migrate = |most| [&spread[..], &QUICK, &["--current", "now.csv", "--max-moves", most]].concat();
    assert!(sandbox.refused(&migrate("1")).contains("allow more moves"));
    assert_eq!(number(&sandbox.json(&migrate("2")), "scores.services_lost_with_a_rack"), 0.0);
}

#[test]
fn bad_input_names_its_place_and_its_cause() {
    let services = |rows: &str| format!("service,replicas,cores,memory_gib\n{rows}\ndb,2,1,2\n");
    let keys = |keys: &str| format!("machines = 'm.csv'\nservices = 's.csv'\ntraffic = 't.csv'\n{keys}\n");
    for (file, text, expected) in [
        ("t.csv", "from,to,mbit_per_s\nweb,dbs,1\n".into(), "t.csv:2: to: unknown service `dbs`"),
        ("t.csv", "from,to,mbit_per_s\nweb,db,-1\n".into(), "t.csv:2: mbit_per_s: `-1` is negative"),
        ("s.csv", services("web,2,-1,1"), "s.csv:2: cores: `-1` is negative"),
        ("s.csv", services("web,1,1,1") + "Total,3,2,3", "s.csv:4: `Total` is the sum of the rows above"),
        ("s.csv", services("db,1,1,1"), "s.csv:3: service: `db` is listed twice"),
        ("s.csv", services("web,4000000000,1,1"), "s.csv:2: this makes 4000000000 containers"),
        ("s.csv", services("web,20,1,1"), "need 22 cores of CPU, but it offers 16 cores; `web-16` is the first"),
        ("s.csv", services("web,1,1,9"), "`web-0` fits nowhere: it needs 9 GiB of memory"),
        ("s.csv", services("web,5,0.1,5"), "no machine that may hold it has the memory left"),
        ("m.csv", "machine,rack,cores,memory_gib\na,r0,4,8\nb,,4,8\n".into(), "m.csv:3: rack: must be given for every"),
        ("c.toml", keys("[constraints]\nmax_use = 90"), "c.toml:5: constraints.max_use: must be a share"),
        ("c.toml", keys("[constraints]\nmin_rack = 2"), "did you mean `min_racks`?"),
        ("c.toml", keys("constraints.min_racks = 3"), "asks for 3 racks, but the cluster has 2"),
        ("c.toml", keys("pinned = [{ container = 'web-0', host = 'z' }]"), "c.toml:4: pinned.0.host: unknown machine"),
        ("c.toml", keys("current = [{ container = 'web-0', host = 'a' }]"), "3 of the 4 containers have no host"),
        ("c.toml", keys("policy.affinity.effort = -1"), "c.toml:4: policy.affinity.effort: must be from 0"),
        ("c.toml", keys("vms = 'none.csv'"), "c.toml:4: vms: cannot read"),
    ] {
        let sandbox = small_cluster();
        sandbox.write(&format!("in/{file}"), &text);
        let error = sandbox
            .refused(&[&["place", "in/c.toml", "--out", "p.csv"], &QUICK[..usize::from(file == "s.csv") * 2]].concat());
        assert!(error.contains(expected), "{error}");
        assert!(!sandbox.path("p.csv").exists());
    }
}

#[test]
fn a_json_cluster_keeps_its_names_and_its_compatible_machines() {
    let sandbox = Sandbox::new();
    let text = r#"{"ServiceList": [
        {"Service": "A", "RequestCPU": 0.1, "RequestMem": 0.1, "ContainerList": ["x"], "CompatibleMachines": "*"},
        {"Service": "B", "RequestCPU": 0.2, "RequestMem": 0.1, "ContainerList": ["y"], "CompatibleMachines": ["n"]}],
      "MachineList": [
        {"MachineIP": "m", "TotalCPU": 0.5, "TotalMem": 0.5, "InitialDeployingContainers": ["x"]},
        {"MachineIP": "n", "TotalCPU": 0.3, "TotalMem": 0.5, "InitialDeployingContainers": ["y"]}],
      "TrafficList": [{"Service1": "A", "Service2": "B", "Traffic": 1}]}"#;
    sandbox.write("c.json", text);
    assert_eq!(number(&sandbox.json(&["place", "c.json", "--out", "p.csv"]), "moved"), 1.0);
    assert_eq!(sandbox.read("p.csv"), "container,service,host\nx,A,n\ny,B,n\n");
    sandbox.write("c.json", &text.replace("0.2", "-0.2"));
    assert!(sandbox.refused(&["place", "c.json"]).contains("c.json: ServiceList.1.RequestCPU: `-0.2` is negative"));
}

#[test]
fn the_combined_example_finishes_in_both_simulated_modes() {
    for mode in ["flow", "packet"] {
        let summary = Sandbox::new().json(&["run", "combined", "--mode", mode]);
        assert_eq!(summary["workloads"]["services"]["services"]["placer"], "blender");
        assert_eq!(number(&summary, "workloads.queries.jobs.finished"), 6.0);
        assert_eq!(summary["flows"]["finished"], summary["flows"]["count"]);
    }
}

#[test]
fn an_input_is_never_written_over() {
    let sandbox = small_cluster();
    let before = sandbox.read("in/m.csv");
    assert!(sandbox.refused(&["place", "in/c.toml", "--out", "in/m.csv"]).contains("is not an earlier placement"));
    assert_eq!(sandbox.read("in/m.csv"), before);
}

#[test]
fn a_run_sends_what_the_scores_say() {
    let sandbox = small_cluster();
    sandbox.write("given.csv", "container,host\nweb-0,a\nweb-1,c\ndb-0,a\ndb-1,b\n");
    sandbox.write(
        "run.toml",
        "mode = 'flow'\ntopology = { kind = 'leaf-spine', racks = 2, hosts_per_rack = 2, cores = 1, rate = '1Gbit/s' }
        [workload.app]\nkind = 'services'\npath = 'in/c.toml'\nplacement_path = 'given.csv'\nduration = '4s'
        request_size = '9kB'\nresponse_size = '1kB'",
    );
    for (traffic, kept) in [("even", 0.25), ("local-first", 0.5)] {
        let summary =
            sandbox.json(&["run", "run.toml", "--set", &format!("workload.app.traffic={traffic}"), "--out", "out"]);
        let (calls, flows) = (&sandbox.rows("out/calls.csv")[0], sandbox.rows("out/flows.csv"));
        assert_eq!(number(&summary, "workloads.app.services.scores.on_machine"), kept);
        assert_near(calls.number("on_machine"), kept, 0.08);
        assert_near(calls.number("finished"), 5000.0, 0.05);
        assert_eq!(flows.len() as f64, 2.0 * calls.number("calls"));
        assert_near(calls.number("p99_s"), number(&summary, "jobs.p99_s"), 1e-9);
        let leaving_rack = flows.iter().filter(|flow| &flow["src"] == "h2").map(|flow| flow.number("bytes"));
        assert_near(leaving_rack.sum::<f64>() * 8.0 / 4.0, 45e6, 0.08);
    }
}

#[test]
fn the_better_placement_has_the_shorter_calls() {
    for mode in ["flow", "packet"] {
        let [good, bad] = ["affinity", "random"].map(|placer| {
            let placer = format!("policy.placer={placer}");
            let summary =
                Sandbox::new().json(&[&["run", "services", "--mode", mode, "--set", &placer], &QUICK[..]].concat());
            number(&summary, "flows.mean_s")
        });
        assert!(good * 1.5 < bad, "{mode}: {good} against {bad}");
    }
}

#[test]
fn compare_sweeps_placers_and_blender_beats_both_baselines() {
    let sandbox = Sandbox::new();
    let sweep =
        ["compare", "generated", "--vary", "policy.placer=sbp,ca-wfd,blender", "--seeds", "2", "--out", "sweep"];
    let comparison = sandbox.json(&sweep);
    let mean = |row: usize, metric: usize| number(&comparison, &format!("rows.{row}.metrics.{metric}.mean"));
    assert!(mean(2, 0) < 0.78 * mean(0, 0) && mean(2, 0) < 0.68 * mean(1, 0), "{:#}", comparison["rows"]);
    assert!(mean(2, 2) < mean(0, 2));
    let alone = sandbox.json(&["place", "generated", "--placer", "blender", "--seed", "2"]);
    assert_eq!(comparison["rows"][2]["runs"][1]["scores"], alone["scores"]);
    sandbox.ok(&["report", "sweep"]);
}

#[test]
fn a_weight_for_balance_evens_the_load_at_some_cost() {
    let place = |balance: &str| {
        let settings = ["place", "generated", "--set", "generate.machines=20", "--set", balance];
        let report = Sandbox::new().json(&[&settings[..], &QUICK].concat());
        (
            number(&report, "scores.cpu.variance") + number(&report, "scores.memory.variance"),
            number(&report, "scores.mean_links"),
        )
    };
    let (plain, even) = (place("policy.affinity.balance=0"), place("policy.affinity.balance=100"));
    assert!(even.0 < plain.0 / 10.0 && even.1 < 0.5, "{plain:?} {even:?}");
}

#[test]
fn containers_follow_drifting_traffic_within_their_budget() {
    let sandbox = Sandbox::new();
    let run = |rebalance: &str| {
        sandbox.json(&[
            "run",
            "services-drift",
            "--set",
            "workload.shop.duration=15s",
            "--set",
            rebalance,
            "--out",
            "out",
        ])
    };
    let (fixed, moving) = (run("policy.rebalance=false"), run("policy.rebalance=true"));
    assert_eq!(fixed["jobs"]["finished"], moving["jobs"]["finished"]);
    assert!(
        number(&moving, "jobs.mean_s") < 0.8 * number(&fixed, "jobs.mean_s"),
        "{:#} {:#}",
        fixed["jobs"],
        moving["jobs"]
    );
    let moves = sandbox.rows("out/container_moves.csv");
    assert_eq!(moves.len() as f64, number(&moving, "workloads.shop.services.moves"));
    assert!(moves.chunk_by(|a, b| a["plan"] == b["plan"]).all(|plan| plan.len() <= 6));
    // 200 kB at 100 Mbit/s, and then the pause.
    assert!(moves.iter().all(|step| step.number("end_s") - step.number("start_s") > 0.216));
    let (last, containers) = (moves.last().unwrap(), sandbox.rows("out/containers.csv"));
    assert_eq!(containers.iter().find(|row| row["container"] == last["container"]).unwrap()["host"], last["to"]);
}
