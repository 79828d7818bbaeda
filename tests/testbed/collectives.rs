//! Collectives over real TCP.

use crate::support::{Sandbox, assert_near, number};

fn a_ring_keeps_its_connections_and_comes_near_its_closed_form() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'testbed'
        topology = { kind = 'switch', hosts = 3, rate = '100Mbit/s' }
        workload.sum = { kind = 'collective', op = 'all-reduce', size = '6MB' }",
    );
    let summary = sandbox.json(&["run", "scenario.toml", "--out", "out", "--pcap", "h0"]);
    assert_near(number(&summary, "jobs.mean_s"), 8e6 / (12.5e6 * 1448.0 / 1514.0), 0.25);
    assert!(sandbox.rows("out/flows.csv").iter().all(|flow| flow["delivered_bytes"] == *"2000000"));
    // A capture has a flow for each connection.
    sandbox.write(
        "seen.toml",
        "topology = { kind = 'switch', hosts = 4, rate = '1Gbit/s' }
        workload.seen = { kind = 'flows', path = 'out/h0-tor0.pcap', idle_gap = '10s' }",
    );
    assert_eq!(number(&sandbox.json(&["check", "seen.toml"]), "flows"), 2.0);
}

tests![a_ring_keeps_its_connections_and_comes_near_its_closed_form];
