//! `rackem validate` and `rackem probe`, in the two simulated modes.

use crate::support::{Sandbox, assert_near, case, number};

/// Flows 0 and 2 are alike but for their starts; at 1 MB/s the three take 2 s, 4 s and 2 s.
const THREE_FLOWS: &str = r#"
mode = "flow"
topology = { kind = "switch", hosts = 4, rate = "8Mbit/s", delay = "0s" }
transport = { header = "0B" }
workload.w = { kind = "flows", list = [
  { src = "h0", dst = "h1", size = "2MB", start = "9s" },
  { src = "h2", dst = "h3", size = "4MB" },
  { src = "h0", dst = "h1", size = "2MB" },
] }
"#;

const MEASURED: [&str; 6] = ["validate", "scenario.toml", "--modes", "flow", "--measured", "times.csv"];

fn measured(times: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(THREE_FLOWS);
    sandbox.write("times.csv", times);
    sandbox
}

#[test]
fn packet_mode_is_checked_against_flow_mode() {
    let sandbox = Sandbox::new();
    let validate = ["validate", &case("modes/two-racks.toml"), "--modes", "packet"];
    let validation = sandbox.json(&[&validate[..], &["--max-error", "2%", "--out", "out"]].concat());
    assert_eq!(validation["modes"]["packet"]["flows"]["count"], 12);
    assert!(validation["links"][0]["throughput_bps"]["packet"].as_array().unwrap().len() > 20);
    assert_near(sandbox.rows("out/validation-flows.csv")[0].number("flow_s"), 2.09116, 0.001);
    let failed = sandbox.expect(&[&validate[..], &["--max-error", "0.0001%"]].concat(), 1);
    assert!(String::from_utf8_lossy(&failed.stderr).contains("median error in packet mode"));
}

#[test]
fn every_mode_gets_the_hosts_and_paths_of_one_run() {
    let (sandbox, scenario) = (Sandbox::new(), case("modes/two-racks.toml"));
    let placed =
        [&scenario, "--set", "policy.placer=2d", "--set", "topology.cores=3", "--set", "topology.uplink_rate=50Mbit/s"];
    sandbox.ok(&[&["run"], &placed[..], &["--mode", "flow", "--out", "run"]].concat());
    let validation =
        sandbox.json(&[&["validate"], &placed[..], &["--modes", "flow", "--measured", "run/flows.csv"]].concat());
    assert_eq!(validation["measured"]["matched"], 12);
    assert!(number(&validation, "modes.flow.flows.max_error") < 1e-6);
}

#[test]
fn measured_rows_match_by_id_and_strays_are_named() {
    let validation = measured("id,fct_s\n1,5\n7,1\n0,2\n").json(&MEASURED);
    assert_near(number(&validation, "modes.flow.worst.0.error"), -0.2, 1e-6);
    assert_eq!(
        validation["measured"],
        serde_json::json!({ "matched": 2, "unmatched_lines": [3], "unmeasured_flows": [2] })
    );
}

#[test]
fn measured_rows_without_ids_match_in_start_order() {
    let validation = measured("src,dst,bytes,fct_s\nh0,h1,2e6,1\nh0,h1,2e6,2\nh0,h1,2e6,3\n").json(&MEASURED);
    assert_eq!(validation["modes"]["flow"]["worst"][0]["id"], 2);
    assert_near(number(&validation, "modes.flow.worst.0.error"), 1.0, 1e-6);
    assert_eq!(validation["measured"]["unmatched_lines"], serde_json::json!([4]));
}

#[test]
fn unusable_measurements_are_refused() {
    for (times, cause) in
        [("id,fct_s\n0,1\n0,2\n", "line 2 of times.csv"), ("id,fct_s\n9,1\n", "no row"), ("src,fct_s\nh0,1\n", "`dst`")]
    {
        let error = measured(times).refused(&MEASURED);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_probe_finds_the_payload_rate_or_a_fair_share() {
    let (sandbox, scenario) = (Sandbox::new(), case("modes/two-racks.toml"));
    let payload = 100e6 * 1448.0 / 1514.0;
    for mode in ["flow", "packet"] {
        let probe = ["probe", &scenario, "--mode", mode, "--from", "h1", "--to", "h0"];
        assert_near(number(&sandbox.json(&probe), "bits_per_second"), payload, 0.01);
        // One other flow goes to h0 in the first half second.
        let beside = sandbox.json(&[&probe[..], &["--with-traffic", "--window", "400ms"]].concat());
        assert_near(number(&beside, "bits_per_second"), payload / 2.0, 0.05);
    }
}

#[test]
fn the_matrix_shows_a_throttled_rack() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'flow'\ntransport = { header = '0B' }\nevent = [{ at = '5s', on = 'rack2', uplink_share = 0.1 }]\n\
         topology = { kind = 'leaf-spine', racks = 3, hosts_per_rack = 2, cores = 1, rate = '10Mbit/s' }",
    );
    let matrix = sandbox.json(&["probe", "scenario.toml", "--at", "6s"]);
    for (cell, rate) in [("0.1", 10e6), ("0.2", 1e6), ("2.1", 1e6), ("2.2", 10e6)] {
        assert_near(number(&matrix, &format!("bits_per_second.{cell}")), rate, 0.001);
    }
}
