//! NDP, balancers and parallel cables as a user meets them.

use crate::support::{Sandbox, assert_near, case, example_program, number};

const TWO_RACKS: &str = r#"
    topology = { kind = "leaf-spine", racks = 2, hosts_per_rack = 4, cores = 2, rate = "1Gbit/s", uplink_rate = "200Mbit/s" }
    workload.one = { kind = "flows", list = [{ src = "h0", dst = "h4", size = "2MB" }] }
"#;
/// The time of that flow over one uplink.
const ON_ONE_UPLINK: f64 = 2e6 * 1514.0 / 1448.0 / 25e6;

#[test]
fn ndp_agrees_with_htsim() {
    let sandbox = Sandbox::new();
    for (scenario, theirs) in [(case("rdma/ndp.toml"), 204e-6), ("ndp-incast".into(), 5284e-6)] {
        let summary = sandbox.json(&["run", &scenario, "--out", "out"]);
        assert_near(number(&summary, "flows.max_s"), theirs, 0.1);
        assert!(number(&summary, "packets.trims") > 0.0 && number(&summary, "packets.drops") == 0.0, "{summary:#}");
        assert_eq!(sandbox.json(&["run", "out/scenario.toml"])["packets"], summary["packets"]);
    }
}

#[test]
fn ndp_sprays_unless_it_is_told_otherwise() {
    let sandbox = Sandbox::with_scenario(TWO_RACKS);
    for (more, uplinks) in [("seed=1", 2.0), ("topology.balance=ecmp", 1.0)] {
        let sets = ["--set", "transport.protocol=ndp", "--set", "transport.min_rto=1s", "--set", more];
        let summary = sandbox.json(&[&["run", "scenario.toml"], &sets[..]].concat());
        assert_near(number(&summary, "flows.max_s"), ON_ONE_UPLINK / uplinks, 0.03);
        assert_eq!(summary["approximations"].to_string().contains("on one path"), uplinks == 1.0);
    }
}

#[test]
fn flow_mode_splits_evenly_over_the_paths_that_work_and_says_so() {
    for (share, uplinks) in [(1.0, 4.0), (0.5, 2.0), (0.0, 3.0)] {
        let event = format!("[[event]]\nat = '0s'\nlink = ['tor0', 'core1#0']\nshare = {share:?}");
        let sandbox = Sandbox::with_scenario(&format!("{TWO_RACKS}\n{event}"));
        let sets =
            ["--set", "topology.balance=spray", "--set", "topology.parallel=2", "--mode", "flow", "--out", "out"];
        let summary = sandbox.json(&[&["run", "scenario.toml"], &sets[..]].concat());
        assert_near(number(&summary, "flows.max_s"), ON_ONE_UPLINK / uplinks, 0.002);
        assert!(summary["approximations"].to_string().contains("evenly"), "{summary:#}");
        let links = sandbox.rows("out/links.csv");
        let cables = Vec::from_iter(links.iter().filter(|row| &row["from"] == "tor0" && &row["to"] == "core1"));
        assert_eq!([&cables[0]["cable"], &cables[1]["cable"], &links[0]["cable"]], ["0", "1", ""]);
        assert_near(cables[1].number("bytes"), ON_ONE_UPLINK * 25e6 / if share > 0.0 { 4.0 } else { 3.0 }, 0.001);
    }
}

#[test]
fn what_cannot_balance_or_trim_is_refused_by_its_key() {
    let sandbox = Sandbox::with_scenario(TWO_RACKS);
    for (sets, words) in [
        (&["topology.balance=spary"][..], "did you mean `spray`"),
        (&["topology.balanse=spray"], "did you mean `balance`"),
        (&["topology.flowlet.gap=3"], "topology.flowlet.gap"),
        (&["topology.balance=flowlet", "mode=testbed"], "topology.balance: the testbed cannot run"),
        (&["topology.balance=spray", "mode=flow", "transport.fluid=tcp"], "topology.balance"),
        (&["transport.protocol=ndp", "mode=testbed"], "cannot run NDP"),
        (&["transport.protocol=ndp", "transport.congestion=dcqcn"], "leave `congestion` out"),
    ] {
        let arguments = ["run", "scenario.toml"].into_iter().chain(sets.iter().flat_map(|set| ["--set", set]));
        let error = sandbox.refused(&Vec::from_iter(arguments));
        assert!(error.contains(words), "{sets:?}: {error}");
    }
}

#[test]
fn the_example_balancer_is_compared_and_uses_both_uplinks() {
    let (program, sandbox) = (example_program("own_balancer"), Sandbox::with_scenario(TWO_RACKS));
    let run = |args: &str| {
        std::process::Command::new(&program).args(args.split(' ')).current_dir(sandbox.path("")).output().unwrap()
    };
    let output = run(
        "compare scenario.toml --set transport.protocol=ndp --vary topology.balance=ecmp,best-of --metric flows.max_s --json",
    );
    let comparison = serde_json::from_slice(&output.stdout).unwrap();
    assert!(number(&comparison, "rows.1.metrics.0.ratio") < 0.6, "{comparison:#}");

    let output = run("run scenario.toml --set topology.best-of.draws=0");
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && error.contains("topology.best-of.draws: must be"), "{error}");
}
