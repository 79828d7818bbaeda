//! Real TCP through packet mode's switches, and dilation.

use crate::harness::{assert_within, text};
use crate::lab::{PAYLOAD_SHARE, lab, link, received_rate, round_trip_ms, serve};
use crate::runs::one_flow;
use crate::support::{Sandbox, number};

const EMULATED: &str = "testbed.network = 'emulated'\n";

/// The shortest of a few real times, over packet mode's. Other programs can only make a run slower.
fn against_packet_mode(scenario: &str) -> f64 {
    let sandbox = Sandbox::with_scenario(scenario);
    let time = |mode| number(&sandbox.json(&["run", "scenario.toml", "--mode", mode]), "flows.max_s");
    (0..3).map(|_| time("testbed")).fold(f64::INFINITY, f64::min) / time("packet")
}

fn short_flows_do_not_end_early() {
    for size in ["2kB", "20kB", "200kB"] {
        assert_within(against_packet_mode(&one_flow("rate = '10Mbit/s'", size, EMULATED)), 0.95..=1.5);
    }
}

fn dilation_reaches_datacenter_rates_on_either_network() {
    let scenario = |network| one_flow("rate = '10Gbit/s'", "2MB", &format!("testbed = {{ network = '{network}', dilation = 200 }}"));
    assert_within(against_packet_mode(&scenario("emulated")), 0.97..=1.3);
    assert_within(against_packet_mode(&scenario("kernel")), 0.9..=1.3);
    let summary = Sandbox::with_scenario(&scenario("emulated")).json(&["run", "scenario.toml"]);
    assert_eq!(summary["dilation"], 200.0);
    assert!(number(&summary, "wall_s") > 200.0 * number(&summary, "elapsed_s"));
    assert!(summary["approximations"].to_string().contains("200 times too soon"), "{summary:#}");
}

fn auto_follows_the_traffic_and_check_tells_the_time() {
    let checked = |rate: &str| {
        let scenario = one_flow(&format!("rate = '{rate}'"), "100MB", "testbed = { network = 'emulated', dilation = 'auto' }");
        Sandbox::with_scenario(&scenario).json(&["check", "scenario.toml"])["modes"]["testbed"].clone()
    };
    assert_eq!(checked("1Mbit/s")["dilation"], 1.0);
    let fast = checked("400Gbit/s");
    assert_within(number(&fast, "dilation"), 20.0..=100_000.0);
    assert_within(number(&fast, "estimated_wall_s") / number(&fast, "dilation") / 0.002, 0.9..=1.1);
}

fn ports_mark_and_any_cable_can_be_captured() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'testbed'
        topology = { kind = 'leaf-spine', racks = 2, hosts_per_rack = 2, cores = 1, rate = '50Mbit/s', buffer = '1MB', ecn_threshold = '20kB' }
        transport.ecn = true
        testbed.network = 'emulated'
        workload.in = { kind = 'incast', receiver = 'h3', senders = 2, size = '1MB' }",
    );
    sandbox.ok(&["run", "scenario.toml", "--out", "out", "--pcap", "core0,tor1"]);
    let links = sandbox.rows("out/links.csv");
    let uplink = links.iter().find(|link| &link["from"] == "tor0" && &link["to"] == "core0").unwrap();
    assert!(uplink.number("marks") > 0.0 && uplink.number("drops") == 0.0);
    assert_within(uplink.number("mean_queue_bytes"), 2e3..=60e3);
    let mut marked = std::process::Command::new("tcpdump");
    let marked = marked.args(["-nr"]).arg(sandbox.path("out/core0-tor1.pcap")).arg("ip[1] & 3 == 3").output().unwrap();
    assert_within(text(&marked.stdout).lines().count() as f64 / uplink.number("marks"), 1.0..=1.2);
}

fn a_lost_handshake_costs_nothing_unless_it_is_timed() {
    let sandbox = Sandbox::with_scenario(&format!(
        "mode = 'testbed'\n{EMULATED}topology = {{ kind = 'switch', hosts = 21, rate = '100Mbit/s', loss = 0.1 }}
        workload.in = {{ kind = 'incast', size = '1B' }}"
    ));
    let summary = sandbox.json(&["run", "scenario.toml"]);
    assert!(!summary["fidelity"].to_string().contains("for their connections"), "{summary:#}");
}

fn a_lab_can_use_it() {
    let user = lab("--set testbed.network=emulated");
    serve(&user, "h3", 5201);
    let measure = || received_rate(&user.json("rackem lab exec lab h0 -- iperf3 --client h3 --time 1 --json"));
    assert_within(measure() / (50e6 * PAYLOAD_SHARE), 0.75..=1.03);
    user.ok("rackem lab link lab tor1 h3 --rate 10Mbit/s --buffer 20kB");
    assert_within(measure() / (10e6 * PAYLOAD_SHARE), 0.6..=1.03);
    let stats = user.json("rackem lab stats lab --json");
    assert!(stats["fidelity"]["ok"].is_boolean() && number(link(&stats, "tor1", "h3"), "drops") > 0.0);
    assert_eq!(link(&stats, "tor1", "h3")["marks"], 0);
    user.ok("rackem lab link lab h3 --delay 2ms; rackem lab link lab tor0 core0 --down");
    assert_within(round_trip_ms(&user), 4.0..=7.0);
    user.ok("rackem lab exec lab h0 -- ping -c 1 -s 5000 h3");
    user.fails("rackem lab exec lab tor0 -- true", 2, &["router", "emulated"]);
}

tests![
    short_flows_do_not_end_early,
    dilation_reaches_datacenter_rates_on_either_network,
    auto_follows_the_traffic_and_check_tells_the_time,
    ports_mark_and_any_cable_can_be_captured: ["tcpdump"],
    a_lost_handshake_costs_nothing_unless_it_is_timed,
    a_lab_can_use_it: ["iperf3", "ss", "ping"],
];
