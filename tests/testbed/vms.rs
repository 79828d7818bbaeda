//! A tenant of VMs, and the inference of links, on real sockets.

use serde_json::Value;

use crate::harness::assert_within;
use crate::lab::{lab, serve};
use crate::support::{Sandbox, number};

fn real_floods_find_the_throttled_rack_and_the_vms_leave_it() {
    let sandbox = Sandbox::with_scenario(include_str!("../../scenarios/vms-throttled-rack.toml"));
    let summary = sandbox.json(&["run", "scenario.toml", "--mode", "testbed", "--out", "out"]);
    // Staying, 20 MB would have to leave rack0 at 10 Mbit/s.
    assert!(number(&summary, "jobs.max_s") < 16.0, "{summary:#}");
    assert!(sandbox.rows("out/flows.csv").iter().all(|flow| flow["delivered_bytes"] == flow["bytes"]));
    assert!(sandbox.rows("out/vm_probes.csv").iter().any(|probe| probe.number("bytes") > 0.0));
    let stays = sandbox.rows("out/vm_locations.csv");
    for vm in ["0", "1", "2", "3"] {
        assert_ne!(&stays.iter().rfind(|stay| &stay["vm"] == vm).unwrap()["rack"], "rack0");
    }
}

/// Streams from h0 to h2 and h3 take 35 Mbit/s of its link together, and less of any other.
fn assert_finds_the_link_out_of_h0(inferred: &Value) {
    let narrowest = &inferred["links"][0];
    assert_eq!([&narrowest["from"], &narrowest["to"], &narrowest["status"]], ["h0", "tor0", "congested"], "{inferred:#}");
    assert_within(number(narrowest, "bits_per_second"), 5e6..=25e6);
    let back = inferred["links"].as_array().unwrap().iter().find(|link| link["to"] == "h0").unwrap();
    assert_within(number(back, "bits_per_second"), 35e6..=50e6);
}

fn a_link_that_is_congested_one_way_is_found() {
    let sandbox = Sandbox::with_scenario(
        "topology = { kind = 'switch', hosts = 4, rate = '50Mbit/s' }
        workload.cross = { kind = 'constant-rate', src = 'h0', dst = 'h2..h3', rate = '17.5Mbit/s' }",
    );
    assert_finds_the_link_out_of_h0(&sandbox.json(&["probe", "scenario.toml", "--infer", "--mode", "testbed", "--window", "500ms"]));
}

fn a_lab_is_probed_beside_its_programs() {
    let user = lab("--set topology.uplink_rate=200Mbit/s");
    for host in ["h2", "h3"] {
        serve(&user, host, 5201);
        user.ok(&format!("rackem lab exec lab h0 -- sh -c 'iperf3 -c {host} -u -b 17.5M -t 60 >/dev/null 2>&1 &'"));
    }
    assert_finds_the_link_out_of_h0(&user.json("rackem probe --lab lab --infer --window 500ms --json"));
}

tests![
    a_link_that_is_congested_one_way_is_found,
    a_lab_is_probed_beside_its_programs: ["iperf3", "ss"],
    real_floods_find_the_throttled_rack_and_the_vms_leave_it,
];
