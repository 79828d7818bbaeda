//! RoCE as a user meets it.

use crate::support::{Sandbox, case, number};

#[test]
fn the_files_of_hpcc_s_simulator_run_as_they_are() {
    let summary = Sandbox::new().json(&["run", &case("rdma/websearch.toml"), "--set", "duration=2.002s"]);
    assert!(number(&summary, "flows.finished") > 50.0 && number(&summary, "packets.drops") == 0.0, "{summary:#}");
}

#[test]
fn pauses_are_counted_and_timed() {
    let sandbox = Sandbox::new();
    let sets = ["--set", "topology.shared_buffer=2MiB", "--set", "transport.congestion=none", "--out", "out"];
    let summary = sandbox.json(&[&["run", &case("rdma/star.toml")], &sets[..]].concat());
    assert!(number(&summary, "packets.pauses") > 0.0 && number(&summary, "packets.drops") == 0.0, "{summary:#}");
    // Each of eight senders sends for an eighth of the time.
    let paused = sandbox.rows("out/links.csv").into_iter().map(|row| row.number("paused_s")).filter(|&time| time > 0.0);
    let shares = Vec::from_iter(paused.map(|time| time / (16e6 * 1.048 / 12.5e9)));
    assert!(shares.len() == 8 && shares.iter().all(|share| (0.75..0.88).contains(share)), "{shares:?}");
    assert_eq!(sandbox.json(&["run", "out/scenario.toml"])["packets"], summary["packets"]);
}

#[test]
fn what_cannot_run_is_refused_by_its_key() {
    let (sandbox, star) = (Sandbox::new(), case("rdma/star.toml"));
    for (sets, words) in [
        (&["transport.congestion=cubic"][..], "`cubic` does not run over `roce`"),
        (&["transport.protocol=tcp"], "protocol = \"roce\""),
        (&["transport.handshake=true"], "transport.handshake"),
        (&["transport.hpcc.utilization=2"], "transport.hpcc.utilization"),
        (&["topology.buffer=1MB"], "takes its place"),
        (&["topology.host_buffer=1MB"], "topology.host_buffer"),
        (&["topology.shared_buffer=100kB"], "at least 724948B"),
        (&["topology.ecn.min=2MB"], "topology.ecn.min"),
        (&["mode=testbed"], "cannot run RoCE"),
        (&["mode=flow", "transport.fluid=tcp"], "cannot run RoCE"),
    ] {
        let arguments = Vec::from_iter(["run", &star].into_iter().chain(sets.iter().flat_map(|set| ["--set", set])));
        let error = sandbox.refused(&arguments);
        assert!(error.contains(words), "{sets:?}: {error}");
    }
    let summary = sandbox.json(&["run", &star, "--mode", "flow"]);
    assert!(summary["approximations"].to_string().contains("RoCE shares links ideally"), "{summary:#}");
}
