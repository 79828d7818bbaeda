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
    for (times, cause) in [
        ("id,fct_s\n0,1\n0,2\n", "line 2 of times.csv"),
        ("id,fct_s\n9,1\n", "no row"),
        ("id,fct_s\n", "no row has a time"),
        ("src,fct_s\nh0,1\n", "`dst`"),
    ] {
        let error = measured(times).refused(&MEASURED);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_limit_fails_when_many_rows_match_nothing() {
    let (sandbox, limited) =
        (measured("id,fct_s\n1,4\n0,2\n7,1\n8,1\n"), [&MEASURED[..], &["--max-error", "5%"]].concat());
    sandbox.ok(&MEASURED);
    assert!(
        String::from_utf8_lossy(&sandbox.expect(&limited, 1).stderr).contains("2 of 4 measured rows match no flow")
    );
    measured("id,fct_s\n1,4\n0,2\n").ok(&limited);
}

#[test]
fn a_class_has_the_error_of_each_statistic_and_several_files_may_name_addresses() {
    // The simulated times are the measured ones in another order, so every flow is wrong and every statistic right.
    let sandbox = measured("src,dst,bytes,fct_s\n10.0.0.1,192.168.7.7,2e6,4\n10.0.0.1,192.168.7.7,2e6,2\n");
    sandbox.write("more.csv", "src,dst,bytes,fct_s\nh2,h3,4e6,2\nh2,h3,5,1\n");
    let validation = sandbox.json(&[&MEASURED[..], &["more.csv", "--address", "192.168.7.7=h1"]].concat());
    assert_near(number(&validation, "modes.flow.by_size.0.median_error"), 0.5, 1e-6);
    for statistic in ["mean", "p50", "p90", "p99"] {
        assert!(number(&validation, &format!("modes.flow.by_size.0.{statistic}_error")).abs() < 1e-6);
    }
    assert_eq!(validation["measured"]["unmatched"], serde_json::json!(["line 3 of more.csv"]));
}

/// Parts of what iperf3 writes at a client that receives.
const IPERF3: &str = r#"{
  "start": {
    "connected": [{ "socket": 5, "local_host": "10.0.0.4", "local_port": 40000, "remote_host": "10.0.0.3", "remote_port": 5201 }],
    "timestamp": { "time": "Tue, 01 Sep 2026 10:00:00 GMT", "timesecs": 1788256800 },
    "test_start": { "protocol": "TCP", "num_streams": 1, "bytes": 4000000, "reverse": 1 }
  },
  "intervals": [],
  "end": { "streams": [{
    "sender": { "socket": 5, "seconds": 2.0, "bytes": 4000000, "sender": false },
    "receiver": { "socket": 5, "seconds": 2.5, "bytes": 2000000, "sender": false }
  }] }
}"#;

#[test]
fn an_iperf3_report_is_matched_by_what_was_asked_or_else_replayed() {
    let sandbox = measured(IPERF3);
    for (flags, flows, bytes) in [(&[][..], 3, 4_000_000), (&["--replay"], 1, 2_000_000)] {
        let validation = sandbox.json(&[&MEASURED[..], flags].concat());
        let worst = &validation["modes"]["flow"]["worst"][0];
        assert!(validation["flow_count"] == flows && worst["src"] == "h2" && worst["bytes"] == bytes, "{validation}");
        assert_near(number(worst, "error"), -0.2, 1e-6);
    }
    for (report, cause) in [
        (r#"{ "start": {}, "end": {}, "error": "unable to connect" }"#, "iperf3 reported: unable to connect"),
        (r#"{ "start": { "test_start": { "protocol": "UDP" } }, "end": {} }"#, "a test is over UDP"),
        (&IPERF3[..200], "this is not a report of iperf3"),
    ] {
        let error = measured(report).refused(&MEASURED);
        assert!(error.contains(cause), "{error}");
    }
}

const WEB: &str = r#"
topology = { kind = "switch", hosts = 4, rate = "100Mbit/s", delay = "1ms", buffer = "60kB" }
workload.w = { kind = "poisson", load = 0.5, count = 600, size = { kind = "lognormal", mean = "60kB", sigma = 1.5 } }
"#;

#[test]
fn a_capture_is_matched_to_its_scenario_or_else_replayed() {
    let sandbox = Sandbox::with_scenario(WEB);
    let light = ["scenario.toml", "--set", "workload.w.count=60", "--set", "topology.buffer=5MB"];
    let taps = ["h0", "h1", "h2", "h3"].map(|host| format!("--pcap={host}"));
    sandbox.ok(&[&["run"], &light[..], &["--out", "run"], &taps.each_ref().map(String::as_str)].concat());
    let files = ["h0", "h1", "h2", "h3"].map(|host| format!("run/{host}-tor0.pcap"));
    let validate = [&["validate"], &light[..], &["--measured"], &files.each_ref().map(String::as_str)].concat();
    for (seed, is_replayed) in [("seed=1", false), ("seed=2", true)] {
        let validation = sandbox.json(&[&validate[..], &["--set", seed]].concat());
        assert_eq!(validation["measured"]["matched"], 60);
        assert_eq!(validation["measured"]["notes"][0].as_str().unwrap().contains("are sent"), is_replayed);
        assert!(number(&validation, "modes.packet.by_size.2.p50_error").abs() < 0.2, "{validation}");
    }
    sandbox.write("text.pcap", "no capture");
    assert!(sandbox.refused(&["validate", "scenario.toml", "--measured", "text.pcap"]).contains("not a pcap"));
}

#[test]
fn a_fit_finds_a_delay_and_a_buffer_from_the_first_half() {
    let sandbox = Sandbox::with_scenario(WEB);
    let validate = ["validate", "scenario.toml", "--measured", "run/flows.csv", "--modes", "packet", "--fit"];
    let wrong =
        ["delay,topology.buffer", "--set", "topology.delay=3ms", "--set", "topology.buffer=20kB", "--out", "out"];
    let mut buffers = ["seed=1", "seed=2", "seed=3"].map(|seed| {
        sandbox.ok(&["run", "scenario.toml", "--set", seed, "--out", "run"]);
        let validation = sandbox.json(&[&validate[..], &wrong, &["--set", seed]].concat());
        let found = |key: &str| validation["fit"]["settings"][key]["after"].as_str().unwrap();
        assert_near(found("topology.delay").parse::<rackem::Time>().unwrap().secs(), 1e-3, 0.25);
        assert!(
            number(&validation, "fit.after.flows.median_error")
                < number(&validation, "fit.before.flows.median_error") / 3.0
        );
        assert_eq!(validation["modes"]["packet"]["flows"]["count"], 300);
        assert!(sandbox.read("out/scenario.toml").contains(found("topology.buffer")));
        assert!(sandbox.read("out/scenario.toml").contains("mode = \"packet\""));
        found("topology.buffer").parse::<rackem::Bytes>().unwrap()
    });
    // A buffer shows only in a few losses, so about one fit in five is a third off.
    buffers.sort();
    assert_near(buffers[1].as_f64(), 60e3, 0.25);
    for (key, cause) in
        [("dely", "did you mean `delay`"), ("loss", "is zero"), ("hosts", "is not a time"), ("host_buffer", "no value")]
    {
        let error = sandbox.refused(&[&validate[..], &[key]].concat());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_tcp_fluid_agrees_with_packet_mode_where_the_ideal_one_does_not() {
    let sandbox = Sandbox::with_scenario(WEB);
    let validate =
        ["validate", "scenario.toml", "--reference", "packet", "--modes", "flow", "--set", "workload.w.count=6000"];
    let ideal = sandbox.json(&validate);
    assert!(number(&ideal, "modes.flow.by_size.1.p50_error") < -0.3, "{ideal}");
    assert!(ideal["modes"]["flow"]["approximations"].to_string().contains("transport.fluid"));
    let tcp = sandbox.json(&[&validate[..], &["--set", "transport.fluid=tcp", "--out", "out"]].concat());
    for class in 0..3 {
        assert!(number(&tcp, &format!("modes.flow.by_size.{class}.p50_error")).abs() < 0.12, "{tcp}");
        assert!(number(&tcp, &format!("modes.flow.by_size.{class}.p90_error")).abs() < 0.25, "{tcp}");
    }
    sandbox.ok(&["report", "out"]);
    let page = sandbox.read("out/report.html");
    assert!(page.contains("Flows: 10 kB to 100 kB") && page.contains("Flow mode can be trusted for flows"));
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
