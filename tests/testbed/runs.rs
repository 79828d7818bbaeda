//! Whole scenarios over real TCP.

use crate::harness::{User, assert_within};
use crate::support::{Sandbox, assert_near, case, facebook_trace, number, two_racks_errors};

/// One flow from h0 to h1 across a switch; `topology` and `rest` add keys to their tables.
pub fn one_flow(topology: &str, size: &str, rest: &str) -> String {
    format!(
        "mode = 'testbed'\ntopology = {{ kind = 'switch', hosts = 2, {topology} }}\n\
         workload.one = {{ kind = 'incast', receiver = 'h1', senders = 1, size = '{size}' }}\n{rest}"
    )
}

/// The time of the longest flow.
pub fn time_of(scenario: &str) -> f64 {
    number(&Sandbox::with_scenario(scenario).json(&["run", "scenario.toml"]), "flows.max_s")
}

fn two_racks_agrees_with_max_min() {
    let sandbox = Sandbox::new();
    let errors = two_racks_errors(&sandbox, "testbed");
    assert!(errors[errors.len() / 2] < 0.1, "{errors:?}");
    for flow in sandbox.rows("out/flows.csv") {
        assert_eq!(flow["delivered_bytes"], flow["bytes"]);
    }
}

fn the_facebook_trace_finishes_under_each_policy() {
    let trace = facebook_trace();
    let run = ["run", &case("modes/facebook-racks.toml"), "--mode", "testbed", "--set", &trace];
    let plain = Sandbox::new().json(&run);
    assert_eq!(number(&plain, "flows.finished"), 316.0);
    assert_near(number(&plain, "coflows.mean_s"), 0.3214, 0.4);
    assert_near(number(&plain, "elapsed_s"), 11.26, 0.1);
    let policies = ["--set", "policy.placer=2d", "--set", "policy.scheduler=varys"];
    assert_eq!(number(&Sandbox::new().json(&[&run[..], &policies].concat()), "flows.finished"), 316.0);
}

/// A wait that spins keeps the worker busy for as long as flows wait to connect.
fn timed_handshakes_cost_no_cpu() {
    let user = User::new(
        "mode = 'testbed'
        topology = { kind = 'switch', hosts = 9, rate = '10Mbit/s' }
        transport.handshake = true
        workload.in = { kind = 'incast', size = '150kB', start = '400ms' }",
    );
    let times = user.ok("TIMEFORMAT='%U %S'; { time rackem run scenario.toml >/dev/null; } 2>&1");
    assert_within(times.split_whitespace().map(|time| time.parse::<f64>().unwrap()).sum(), 0.0..=0.4);
}

/// A first packet that meets a cable without its carrier is lost, and sent again only after a second.
fn no_run_stalls_at_its_start() {
    for delay in ["5us", "200us"] {
        let scenario = one_flow(&format!("rate = '100Mbit/s', delay = '{delay}'"), "1kB", "transport.handshake = true");
        (0..60).for_each(|_| assert_within(time_of(&scenario), 0.0..=0.3));
    }
}

fn a_scheduler_steers_real_flows() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'testbed'
        topology = { kind = 'switch', hosts = 3, rate = '100Mbit/s' }
        workload.small = { kind = 'flows', list = [{ src = 'h0', dst = 'h2', bytes = '4MB' }] }
        workload.large = { kind = 'flows', list = [{ src = 'h1', dst = 'h2', bytes = '6MB' }] }
        policy.scheduler = 'varys'",
    );
    // Sharing the link, the small one would take 0.67 s.
    assert_within(number(&sandbox.json(&["run", "scenario.toml"]), "workloads.small.flows.max_s"), 0.32..=0.5);
}

fn every_example_for_the_testbed_finishes() {
    let sandbox = Sandbox::new();
    let examples = sandbox.json(&["example"]);
    let names = examples.as_array().unwrap().iter().map(|example| example["name"].as_str().unwrap());
    let is_real = |name: &&str| {
        sandbox.ok(&["example", name]).parse::<toml::Table>().unwrap().get("mode") == Some(&"testbed".into())
    };
    let names: Vec<&str> = names.filter(is_real).collect();
    assert!(!names.is_empty());
    for name in names {
        let summary = sandbox.json(&["run", name]);
        assert_eq!(summary["flows"]["finished"], summary["flows"]["count"], "{name}");
    }
}

fn flows_leave_a_failed_link() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'testbed'
        topology = { kind = 'leaf-spine', racks = 2, hosts_per_rack = 8, cores = 2, rate = '100Mbit/s' }
        workload.in = { kind = 'incast', receiver = 'h8', senders = 8, size = '1MB' }
        event = [{ at = '200ms', link = ['tor0', 'core0'], share = 0 }]",
    );
    let summary = sandbox.json(&["run", "scenario.toml", "--out", "out"]);
    assert_eq!(number(&summary, "flows.finished"), 8.0);
    let links = sandbox.rows("out/links.csv");
    let failed = links.iter().find(|link| &link["from"] == "tor0" && &link["to"] == "core0").unwrap();
    assert_within(failed.number("bytes"), 1.0..=4e6);
}

fn the_window_and_the_handshake_are_honoured() {
    let network = "rate = '100Mbit/s', delay = '5ms'";
    // 50 kB in each round trip of 20 ms.
    assert_within(time_of(&one_flow(network, "1MB", "transport.max_window = '50kB'")), 0.38..=0.8);
    // One window, with and without a round trip before it.
    assert_within(
        time_of(&one_flow("rate = '100Mbit/s', delay = '50ms'", "60kB", "transport.initial_window = 44")),
        0.1..=0.25,
    );
    assert_within(
        time_of(&one_flow("rate = '100Mbit/s', delay = '50ms'", "1kB", "transport.handshake = true")),
        0.3..=0.45,
    );
}

fn another_header_or_segment_size_changes_the_payload_rate() {
    let time = time_of(&one_flow("rate = '40Mbit/s'", "1MB", "transport = { mss = '500B', header = '500B' }"));
    assert_within(time, 0.39..=0.55);
}

fn what_would_change_the_experiment_is_refused() {
    let sandbox = Sandbox::with_scenario(&one_flow("rate = '100Mbit/s'", "1MB", ""));
    let settings =
        ["transport.congestion=dctcp", "transport.congestion=nonesuch", "transport.header=20B", "topology.hosts=9000"];
    for setting in settings {
        let message = sandbox.refused(&["run", "scenario.toml", "--set", setting, "--out", "out"]);
        assert!(message.contains(setting.split(['=']).next().unwrap().trim_end_matches(".hosts")), "{message}");
        assert!(!sandbox.path("out").exists());
    }
}

fn a_capture_holds_every_segment() {
    let sandbox = Sandbox::with_scenario(&one_flow("rate = '20Mbit/s'", "144800B", ""));
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--pcap", "h1"]);
    let files = std::fs::read_dir(sandbox.path("out")).unwrap().map(|entry| entry.unwrap().path());
    let path = files.into_iter().find(|path| path.extension().is_some_and(|end| end == "pcap")).unwrap();
    let mut reader = pcap_file::pcap::PcapReader::new(std::fs::File::open(path).unwrap()).unwrap();
    let mut lengths = Vec::new();
    while let Some(packet) = reader.next_packet() {
        lengths.push(packet.unwrap().orig_len());
    }
    assert_within(lengths.iter().filter(|&&length| length == 1514).count() as f64, 100.0..=120.0);
    assert!(lengths.contains(&66), "no ACK in {lengths:?}");
}

fn repeats_give_every_error_a_noise_floor() {
    let sandbox = Sandbox::with_scenario(&one_flow("rate = '50Mbit/s'", "1MB", ""));
    let printed = sandbox.ok(&["validate", "scenario.toml", "--reference", "testbed", "--repeat", "3", "--out", "out"]);
    assert!(printed.contains("against testbed mode") && printed.contains("one of 3 testbed runs"), "{printed}");
    let row = &sandbox.rows("out/validation-flows.csv")[0];
    let times = ["testbed_s", "testbed_2_s", "testbed_3_s"].map(|column| row.number(column));
    let against_the_rest = times.map(|time| (time / ((times.iter().sum::<f64>() - time) / 2.0) - 1.0).abs());
    let validation = serde_json::from_str(&sandbox.read("out/validation.json")).unwrap();
    let floor = number(&validation, "noise_floor.by_size.0.mean_error");
    assert_near(floor, against_the_rest.into_iter().fold(0.0, f64::max), 0.01);
    let error = row.number("packet_s") / (times.iter().sum::<f64>() / 3.0) - 1.0;
    assert_near(number(&validation, "modes.packet.by_size.0.mean_error"), error, 0.01);
    sandbox.ok(&["report", "out"]);
    assert!(sandbox.read("out/plots/distribution-4.svg").contains("testbed"));
}

tests![
    repeats_give_every_error_a_noise_floor,
    two_racks_agrees_with_max_min,
    the_facebook_trace_finishes_under_each_policy => if cfg!(public_data),
    timed_handshakes_cost_no_cpu,
    no_run_stalls_at_its_start,
    a_scheduler_steers_real_flows,
    every_example_for_the_testbed_finishes,
    flows_leave_a_failed_link,
    the_window_and_the_handshake_are_honoured,
    another_header_or_segment_size_changes_the_payload_rate,
    what_would_change_the_experiment_is_refused,
    a_capture_holds_every_segment,
];
