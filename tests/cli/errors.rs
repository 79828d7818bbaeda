//! Bad scenarios: each gets an error that names the place and the cause, and no result files.

use crate::support::Sandbox;

const GOOD: &str = r#"mode = "flow"
[topology]
kind = "leaf-spine"
racks = 2
hosts_per_rack = 2
cores = 1
rate = "1Gbit/s"
[workload.burst]
kind = "incast"
receiver = "h0"
senders = 3
size = "1MB"
"#;

#[track_caller]
fn assert_refused(sandbox: &Sandbox, extra: &[&str], expected: &[&str]) {
    for command in [&["run", "scenario.toml", "--out", "out"][..], &["check", "scenario.toml"]] {
        let error = sandbox.refused(&[command, extra].concat());
        assert!(expected.iter().all(|part| error.contains(part)), "{expected:?} is not all in: {error}");
        assert!(!sandbox.path("out").exists());
    }
}

#[track_caller]
fn assert_edit_refused(from: &str, to: &str, expected: &[&str]) {
    assert_refused(&Sandbox::with_scenario(&GOOD.replace(from, to)), &[], expected);
}

#[track_caller]
fn assert_addition_refused(addition: &str, expected: &[&str]) {
    assert_refused(&Sandbox::with_scenario(&format!("{GOOD}{addition}")), &[], expected);
}

#[test]
fn an_unknown_name_is_shown_with_the_nearest() {
    assert_edit_refused("cores", "coers", &["scenario.toml:6:", "coers = 1", "`cores`"]);
    assert_edit_refused("incast", "incst", &["scenario.toml:9:", "`incast`"]);
    assert_addition_refused("plaser = '2d'", &["scenario.toml:13:", "`placer`"]);
    assert_addition_refused("[policy]\nscheduler = 'vary'", &["scenario.toml:14:", "`varys`"]);
    assert_addition_refused("[policy.varys]\nspeed = 1", &["scenario.toml:14:", "policy.varys.speed"]);
    assert_edit_refused("\"h0\"", "\"h9\"", &["scenario.toml:10:", "h9"]);
}

#[test]
fn a_quantity_needs_a_plain_unit() {
    assert_edit_refused("\"1Gbit/s\"", "1000", &["scenario.toml:7:", "topology.rate", "has no unit"]);
    assert_edit_refused("\"1Gbit/s\"", "1Gbit/s", &["scenario.toml:7:", "\"1Gbit/s\""]);
    assert_edit_refused("1MB", "1mb", &["scenario.toml:12:", "\"1MB\" or \"1Mbit\""]);
}

#[test]
fn a_missing_key_points_at_its_table() {
    assert_edit_refused("racks = 2\n", "", &["scenario.toml:2:", "`racks` is missing"]);
    assert_edit_refused("[workload.burst]", "[workload]", &["scenario.toml:9:", "[workload.main]"]);
}

#[test]
fn a_bad_event_points_at_its_own_line() {
    let first = "[[event]]\nat = '1s'\non = 'all'\nuplink_share = 0.5\n[[event]]\nat = '2s'\n";
    assert_addition_refused(&format!("{first}on = 'rack0'\nuplink_share = 2"), &["scenario.toml:20:", "from 0 to 1"]);
    assert_addition_refused(&format!("{first}link = ['h0', 'h1']\nshare = 0"), &["scenario.toml:19:", "h1"]);
    assert_addition_refused(first, &["scenario.toml:17:", "`on` or `link`"]);
}

#[test]
fn a_bad_override_is_blamed_on_the_command_line() {
    let sandbox = Sandbox::with_scenario(GOOD);
    assert_refused(&sandbox, &["--set", "topology.rate=5"], &["--set: topology.rate:", "has no unit"]);
    assert_refused(&sandbox, &["--set", "polcy.scheduler=varys"], &["--set: polcy:", "`policy`"]);
    assert_refused(&sandbox, &["--set", "seed"], &["KEY=VALUE"]);
    assert_refused(&sandbox, &["--set", "mode.fast=1"], &["`mode` is a single value"]);
}

#[test]
fn an_error_in_a_topology_file_points_there() {
    let sandbox = Sandbox::with_scenario(GOOD);
    sandbox.write("net.toml", "kind = 'switch'\nhosts = 4\nrate = 'fast'");
    assert_refused(&sandbox, &["--set", "topology=net.toml"], &["net.toml:3:", "`fast` is not a rate"]);
}

#[test]
fn a_truncated_trace_is_refused() {
    let sandbox = Sandbox::with_scenario(&format!("{GOOD}[workload.trace]\nkind = 'coflow-trace'\npath = 'trace.txt'"));
    sandbox.write("trace.txt", "4 3\n1 0 1 0 1 1:1.0\n2 5 1 2 1 3:1.0\n");
    assert_refused(&sandbox, &[], &["trace.txt", "declares 3"]);
}

#[test]
fn a_cut_network_names_the_flow_that_is_stuck() {
    for (at, mode) in [("0s", "flow"), ("1ms", "flow"), ("0s", "packet"), ("1ms", "packet")] {
        let sandbox =
            Sandbox::with_scenario(&format!("{GOOD}[[event]]\nat = '{at}'\nlink = ['tor1', 'core0']\nshare = 0"));
        assert_refused(&sandbox, &["--mode", mode], &["flow 1 can never finish", "h2 to h0"]);
    }
    let apart = "topology = { kind = 'custom', hosts = ['a', 'b', 'c'], routers = ['r', 's'], rate = '1Gbit/s', links = [\
                 { between = ['a', 'r'] }, { between = ['b', 'r'] }, { between = ['c', 's'] }] }\n\
                 workload.w = { kind = 'incast', receiver = 'a', senders = 2, size = '1MB' }";
    assert_refused(&Sandbox::with_scenario(apart), &[], &["flow 1 can never finish", "c to a"]);
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let sandbox = Sandbox::with_scenario(GOOD);
    sandbox.write("out/flows.csv", "mine");
    assert!(sandbox.refused(&["run", "scenario.toml", "--out", "out"]).contains("not part of an earlier result"));
    assert_eq!(sandbox.read("out/flows.csv"), "mine");
}

#[test]
fn flow_mode_refuses_a_capture_and_leaves_no_folder() {
    let sandbox = Sandbox::with_scenario(GOOD);
    assert!(sandbox.refused(&["run", "scenario.toml", "--out", "out", "--pcap", "h0"]).contains("--mode packet"));
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_topology_alone_can_be_checked_but_not_run() {
    let sandbox = Sandbox::with_scenario("kind = 'switch'\nhosts = 2\nrate = '1Gbit/s'");
    assert!(sandbox.refused(&["run", "scenario.toml"]).contains("a topology, not a scenario"));
    assert_eq!(sandbox.json(&["check", "scenario.toml"])["hosts"], 2);
}

#[test]
fn a_blank_name_is_refused() {
    assert_refused(&Sandbox::with_scenario(&GOOD.replace("workload.burst", "workload.' '")), &[], &["blank name"]);
}

#[test]
fn a_row_of_totals_in_a_result_is_not_plotted() {
    let sandbox = Sandbox::with_scenario(GOOD);
    sandbox.ok(&["run", "scenario.toml", "--out", "out"]);
    sandbox.write("out/flows.csv", &(sandbox.read("out/flows.csv") + "Total,,,,,3e6,3e6,0,9,9,9,9,,\n"));
    let error = sandbox.refused(&["report", "out"]);
    assert!(error.contains("flows.csv:5") && error.contains("workload"), "{error}");
}

#[test]
fn programs_are_checked_before_anything_starts() {
    let refusal = |entries: &str, flags: &[&str]| {
        let network = "mode = 'testbed'\ntopology = { kind = 'switch', hosts = 2, rate = '1Mbit/s' }";
        let scenario = format!("{network}\n[workload.w]\nkind = 'programs'\n[workload.w.run]\n{entries}");
        Sandbox::with_scenario(&scenario).refused(&[&["run", "scenario.toml"], flags].concat())
    };
    let entry = |name: &str, keys: &str| format!("{name} = {{ command = ['true'], {keys} }}\n");
    let plain = entry("a", "on = 'h0'");
    assert!(refusal(&plain, &[]).contains("--allow-exec"));
    assert!(refusal(&plain, &["--allow-exec", "--mode", "packet"]).contains("use `--mode testbed`"));
    let cycle = [("a", "b"), ("b", "c"), ("c", "b")]
        .map(|(name, other)| entry(name, &format!("count = 1, after = ['{other}']")));
    for (entries, words) in [
        (cycle.concat(), "run.b.after: none can start, since these wait in a cycle: b after c after b"),
        (plain + &entry("client", "on = 'h1', after = ['A']"), "unknown program `A`"),
        (entry("a", "on = 'h0', count = 2"), "either `on` or `count`"),
        (entry("a", "on = 'h0', ready_port = 80"), "goes with `daemon = true`"),
        (entry("host", "on = 'h0'"), "cannot be called `host`"),
        (entry("a", "on = 'h7'"), "run.a.on: unknown"),
    ] {
        let message = refusal(&entries, &["--allow-exec"]);
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_dilation_is_a_factor_from_one_or_auto() {
    for (value, words) in [("0.5", "must be from 1 to"), ("nan", "must be from 1 to"), ("fast", "or \"auto\"")] {
        let message = Sandbox::new().refused(&["check", "two-racks", "--set", &format!("testbed.dilation={value}")]);
        assert!(message.contains("testbed.dilation") && message.contains(words), "{message}");
    }
}
