//! Packet mode as a user meets it: failures, marks and refusals.

use crate::support::{Sandbox, assert_near, case, number};

const INCAST: &str = include_str!("../cases/packets/small-incast.toml");

#[test]
fn flows_outlive_a_failed_core_and_random_loss() {
    for core in ["core0", "core1"] {
        let failure = format!("[[event]]\nat = '1ms'\nlink = ['tor0', '{core}']\nshare = 0");
        let sandbox = Sandbox::with_scenario(&format!("{INCAST}{failure}"));
        let summary = sandbox.json(&["run", "scenario.toml", "--set", "topology.loss=0.02"]);
        assert_eq!(number(&summary, "flows.finished"), 4.0);
        assert_eq!(number(&summary, "packets.delivered"), 4.0 * 208.0);
        assert!(number(&summary, "packets.retransmits") > 20.0, "{summary:#}");
    }
}

#[test]
fn the_star_gives_the_time_that_ns3_gives() {
    let summary = Sandbox::new().json(&["run", &case("packets/star.toml")]);
    assert_near(number(&summary, "flows.max_s"), 8.398_528e-3, 0.02);
}

#[test]
fn settings_that_do_nothing_are_named_and_impossible_ones_refused() {
    let sandbox = Sandbox::with_scenario(INCAST);
    for set in ["transport.congestion=dctcp", "topology.ecn_threshold=20kB"] {
        let summary = sandbox.json(&["run", "scenario.toml", "--set", set]);
        assert!(summary["approximations"].to_string().contains("ecn_threshold"), "{summary:#}");
    }
    let error = sandbox.refused(&["run", "scenario.toml", "--set", "transport.mss=50kB"]);
    assert!(error.contains("scenario.toml:8") && error.contains("cannot hold one packet"), "{error}");
}
