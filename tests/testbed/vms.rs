//! A tenant of VMs on real sockets.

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

tests![real_floods_find_the_throttled_rack_and_the_vms_leave_it];
