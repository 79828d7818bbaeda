//! `rackem run`, `check` and `example` on good input.

use std::process::Stdio;
use std::time::Duration;

use crate::support::{Sandbox, assert_near, case, facebook_trace, number, two_racks_errors};

/// Two racks and two cores at 1 MB/s of payload, so that times can be worked out by hand.
const SLOW: &str = r#"
mode = "flow"
topology = { kind = "leaf-spine", racks = 2, hosts_per_rack = 2, cores = 2, rate = "8Mbit/s", delay = "0s" }
transport = { header = "0B" }
"#;

fn slow(flows: &str, rest: &str) -> Sandbox {
    let sandbox =
        Sandbox::with_scenario(&format!("{SLOW}workload.w = {{ kind = 'flows', path = 'flows.csv' }}\n{rest}"));
    sandbox.write("flows.csv", flows);
    sandbox
}

fn ends(sandbox: &Sandbox) -> Vec<f64> {
    sandbox.ok(&["run", "scenario.toml", "--out", "out"]);
    sandbox.rows("out/flows.csv").iter().map(|flow| (flow.number("end_s") * 1e6).round() / 1e6).collect()
}

#[test]
fn two_racks_matches_exact_max_min() {
    let sandbox = Sandbox::new();
    assert!(two_racks_errors(&sandbox, "flow")[11] < 0.001);
    let errors = two_racks_errors(&sandbox, "packet");
    assert!(f64::midpoint(errors[5], errors[6]) <= 0.02, "{errors:?}");
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn the_facebook_trace_runs_on_racks() {
    let trace = facebook_trace();
    let (sandbox, scenario) = (Sandbox::new(), case("modes/facebook-racks.toml"));
    for (mode, tolerance) in [("flow", 0.001), ("packet", 0.15)] {
        let run = ["run", &scenario, "--set", &trace, "--mode", mode];
        let summary = sandbox.json(&run);
        assert_eq!(summary["flows"]["finished"], 316);
        assert_near(number(&summary, "coflows.mean_s"), 0.3214, tolerance);
        assert_near(number(&summary, "elapsed_s"), 11.26, 0.03);
        let steered =
            sandbox.json(&[&run[..], &["--set", "policy.placer=2d", "--set", "policy.scheduler=varys"]].concat());
        assert_eq!(steered["flows"]["finished"], 316);
    }
}

#[test]
fn rows_keep_the_order_of_the_input() {
    let sandbox = slow("src,dst,bytes,start_s\nh0,h1,1e6,5\nh1,h0,2e6,0\nh2,h2,9e9,1\n", "");
    assert_eq!(ends(&sandbox), [6.0, 2.0, 1.0]);
}

#[test]
fn a_coflow_has_its_shape_and_bound() {
    let sandbox = slow("src,dst,bytes,start_s,coflow\nh0,h1,1e6,1,=a\nh2,h1,3e6,2,=a\n", "");
    assert_eq!(ends(&sandbox), [2.0, 5.0]);
    let coflow = &sandbox.rows("out/coflows.csv")[0];
    let columns = ["arrival_s", "cct_s", "bound_s", "width", "bytes", "length_bytes", "skew"];
    columns
        .into_iter()
        .zip([1.0, 4.0, 4.0, 2.0, 4e6, 3e6, 0.5])
        .for_each(|(column, value)| assert_near(coflow.number(column), value, 1e-6));
    assert_eq!((&coflow["id"], &coflow["bottleneck"]), ("'=a", "tor0->h1"));
}

#[test]
fn an_event_slows_uplinks_until_the_next() {
    let events =
        "event = [{ at = '3s', on = 'rack0', uplink_share = 1.0 }, { at = '1s', on = 'rack0', uplink_share = 0.25 }]";
    assert_eq!(ends(&slow("src,dst,bytes\nh0,h2,3e6\nh3,h1,3e6\n", events)), [4.5, 4.5]);
}

#[test]
fn flows_move_off_a_failed_link_and_wait_for_one_that_heals() {
    for core in ["core0", "core1"] {
        let failure = format!("event = [{{ at = '1s', link = ['tor0', '{core}'], share = 0 }}]");
        assert_eq!(ends(&slow("src,dst,bytes\nh0,h2,3e6\n", &failure)), [3.0]);
    }
    let outage =
        "event = [{ at = '1s', link = ['h0', 'tor0'], share = 0 }, { at = '9s', link = ['h0', 'tor0'], share = 1 }]";
    for scheduler in ["fair", "varys"] {
        let sandbox = slow(
            "src,dst,bytes,start_s\nh0,h2,3e6,0\nh3,h0,1e6,2\n",
            &format!("{outage}\npolicy.scheduler = '{scheduler}'"),
        );
        assert_eq!(ends(&sandbox), [11.0, 10.0]);
    }
}

#[test]
fn duration_reports_unfinished_and_unstarted_flows() {
    let sandbox = slow("src,dst,bytes,start_s\nh0,h1,1e6,0\nh2,h3,5e6,0\nh1,h0,1e6,7\n", "duration = '2s'");
    let summary = sandbox.json(&["run", "scenario.toml", "--out", "out"]);
    assert_eq!([&summary["flows"]["count"], &summary["flows"]["finished"]], [3, 1]);
    let flows = sandbox.rows("out/flows.csv");
    assert_eq!((flows[1].number("delivered_bytes"), &flows[1]["end_s"], &flows[1]["fct_s"]), (2e6, "", ""));
    assert_eq!((flows[2].number("delivered_bytes"), &flows[2]["end_s"]), (0.0, ""));
}

#[test]
fn workloads_are_reported_apart() {
    let other = "workload.burst = { kind = 'incast', receiver = 'h3', senders = 2, size = '1MB' }";
    let sandbox = slow("src,dst,bytes\nh3,h2,5e6\n", other);
    let summary = sandbox.json(&["run", "scenario.toml", "--out", "out"]);
    assert_near(number(&summary, "workloads.w.flows.mean_s"), 5.0, 1e-6);
    assert_near(number(&summary, "workloads.burst.flows.mean_s"), 2.0, 1e-6);
    let owners: Vec<String> =
        sandbox.rows("out/flows.csv").iter().map(|flow| format!("{} {}", &flow["id"], &flow["workload"])).collect();
    assert_eq!(owners, ["0 w", "1 burst", "2 burst"]);
}

#[test]
fn the_resolved_scenario_gives_the_same_files_from_anywhere() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    for mode in ["flow", "packet"] {
        let overrides = ["--set", "topology.cores=3", "--set", "topology.queue=fifo", "--set", "seed=7"];
        first.ok(&[&["run", &case("modes/two-racks.toml"), "--mode", mode, "--out", "out"], &overrides[..]].concat());
        second.write("copy.toml", &first.read("out/scenario.toml"));
        second.ok(&["run", "copy.toml", "--out", "out"]);
        for file in ["out/flows.csv", "out/coflows.csv", "out/links.csv", "out/scenario.toml"] {
            assert_eq!(first.read(file), second.read(file), "{file} in {mode} mode");
        }
    }
}

#[test]
fn paths_follow_the_file_or_the_command_line() {
    let sandbox = Sandbox::new();
    sandbox.write("a/scenario.toml", "topology = 'net/star.toml'\nworkload.w = { kind = 'flows', path = 'flows.csv' }");
    sandbox.write("a/net/star.toml", "kind = 'switch'\nhosts = 2\nrate = '1Gbit/s'");
    sandbox.write("a/flows.csv", "src,dst,bytes\nh0,h1,10\n");
    sandbox.write("flows.csv", "src,dst,bytes\nh0,h4,20\n");
    assert_eq!(number(&sandbox.json(&["check", "a/scenario.toml"]), "bytes"), 10.0);
    let checked =
        sandbox.json(&["check", "a/scenario.toml", "--set", "topology.hosts=5", "--set", "workload.w.path=flows.csv"]);
    assert_eq!((number(&checked, "hosts"), number(&checked, "bytes")), (5.0, 20.0));
}

#[test]
fn a_trace_samples_links_and_flows() {
    let sandbox = slow("src,dst,bytes\nh0,h1,2.5e6\n", "");
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--trace", "1s"]);
    let rates = sandbox.rows("out/trace-links.csv").into_iter().filter(|row| &row["from"] == "h0");
    assert_eq!(rates.map(|row| (row.number("throughput_bps") / 1e3).round()).collect::<Vec<_>>(), [8e3; 3]);
    assert_near(sandbox.rows("out/trace-flows.csv")[1].number("delivered_bytes"), 2e6, 1e-5);
}

#[test]
fn ctrl_c_keeps_the_results_so_far() {
    let sandbox = Sandbox::new();
    let run = ["run", &case("speed/fat-tree.toml"), "--set", "duration=100s", "--out", "out"];
    let mut child = sandbox.command(&run).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !sandbox.path("out").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(sandbox.read("out/summary.json").contains("\"complete\": false"));
    assert_eq!(sandbox.rows("out/flows.csv").len(), 128);
}

#[test]
fn every_example_is_written_out_and_runs() {
    let sandbox = Sandbox::new();
    let examples = sandbox.json(&["example"]);
    assert!(!examples.as_array().unwrap().is_empty());
    for name in examples.as_array().unwrap().iter().map(|example| example["name"].as_str().unwrap()) {
        let text = sandbox.ok(&["example", name]);
        sandbox.write("example.toml", &text);
        let mode = if text.contains("mode = \"testbed\"") { &["--mode", "flow"][..] } else { &[] };
        let summary = sandbox.json(&[&["run", "example.toml"], mode].concat());
        let has_cross_traffic = text.contains("constant-rate") && number(&summary, "busiest_utilization") > 0.0;
        assert!(number(&summary, "flows.count") > 0.0 || has_cross_traffic, "{name}");
        assert!(summary["flows"]["finished"] == summary["flows"]["count"] || text.contains("duration"), "{name}");
    }
}

#[test]
fn a_flow_that_is_alone_has_a_slowdown_of_one() {
    let sandbox = Sandbox::with_scenario(
        r#"
        topology = { kind = "leaf-spine", racks = 2, hosts_per_rack = 1, cores = 1, rate = "10Gbit/s", uplink_rate = "4Gbit/s" }
        workload.w = { kind = "flows", list = [
          { src = "h0", dst = "h1", size = "1kB" },
          { src = "h0", dst = "h1", size = "12kB", start = "1s" },
        ] }
        "#,
    );
    for (mode, fluid) in [("flow", "ideal"), ("flow", "tcp"), ("packet", "ideal")] {
        for handshake in ["transport.handshake=false", "transport.handshake=true"] {
            let fluid = format!("transport.fluid={fluid}");
            let summary = sandbox.json(&["run", "scenario.toml", "--mode", mode, "--set", &fluid, "--set", handshake]);
            assert_near(number(&summary, "slowdown.0.p50"), 1.0, 0.005);
            assert_near(number(&summary, "slowdown.1.p50"), 1.0, 0.02);
        }
    }
}
