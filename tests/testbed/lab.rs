//! An ordinary user's own programs in a lab.

use serde_json::Value;

use crate::harness::{User, assert_within, eventually};
use crate::support::number;

pub const PAYLOAD_SHARE: f64 = 1448.0 / 1514.0;

/// A lab called `lab`, with h0 and h1 in one rack and h2 and h3 in the other.
pub fn lab(settings: &str) -> User {
    let user =
        User::new("topology = { kind = 'leaf-spine', racks = 2, hosts_per_rack = 2, cores = 2, rate = '50Mbit/s' }");
    user.ok(&format!("rackem lab up scenario.toml --name lab {settings}"));
    user
}

pub fn serve(user: &User, host: &str, port: u16) {
    user.ok(&format!("rackem lab exec lab {host} -- iperf3 --server --daemon --port {port}"));
    eventually("iperf3 listens", || {
        user.ok(&format!("rackem lab exec lab {host} -- ss -ltn")).contains(&format!(":{port}"))
    });
}

pub fn received_rate(report: &Value) -> f64 {
    number(report, "end.sum_received.bits_per_second")
}

/// The shortest of a few round trips from h0 to h3, in milliseconds.
pub fn round_trip_ms(user: &User) -> f64 {
    let report = user.ok("rackem lab exec lab h0 -- ping -q -c 5 -i 0.02 h3");
    report.rsplit("= ").next().unwrap().split('/').next().unwrap().parse().unwrap()
}

pub fn link<'a>(stats: &'a Value, from: &str, to: &str) -> &'a Value {
    stats["links"].as_array().unwrap().iter().find(|link| link["from"] == from && link["to"] == to).unwrap()
}

fn hosts_are_reached_by_name_and_programs_keep_their_status() {
    let user = lab("");
    assert_eq!(user.ok("rackem lab exec lab h2 -- uname -n"), "h2\n");
    assert_eq!(user.ok("echo 'a  b' | rackem lab exec lab tor0 -- cat"), "a  b\n");
    user.ok("rackem lab exec lab h0 -- ping -c 1 h3 && rackem lab exec lab h3 ping -c 1 core1");
    user.expect("rackem lab exec lab h0 -- sh -c 'exit 7'", 7);
    assert_eq!(user.json("rackem lab list --json")[0]["hosts"], 4);
}

fn iperf3_gets_the_rate_and_follows_a_change() {
    let user = lab("");
    serve(&user, "h3", 5201);
    let measure = || user.json("rackem lab exec lab h0 -- iperf3 --client h3 --time 1 --json");
    let report = measure();
    assert_within(received_rate(&report) / (50e6 * PAYLOAD_SHARE), 0.75..=1.03);
    assert_eq!(report["end"]["sender_tcp_congestion"], "cubic");
    assert_within(number(link(&user.json("rackem lab stats lab --json"), "tor1", "h3"), "bytes"), 4e6..=9e6);
    user.ok("rackem lab link lab tor1 h3 --rate 10Mbit/s");
    assert_within(received_rate(&measure()) / (10e6 * PAYLOAD_SHARE), 0.6..=1.03);
}

/// The second pair of server ports is among those that Linux gives to clients. By their servers' ports the two
/// connections would share a queue.
fn a_fair_port_protects_a_connection_from_a_flood() {
    let user = lab("--set topology.queue=fair --set topology.uplink_rate=1Gbit/s");
    user.ok("rackem lab link lab h1 --rate 200Mbit/s; rackem lab link lab h0 --rate 200Mbit/s");
    for (first, second) in [(5201, 5265), (50_000, 50_064)] {
        serve(&user, "h0", first);
        serve(&user, "h1", second);
        let report = user.json(&format!(
            "client='rackem lab exec lab h3 -- iperf3 --reverse --time 1'
            $client --client h1 --port {second} --cport 40002 --udp --bitrate 100M >/dev/null &
            $client --client h0 --port {first} --cport 40000 --json; wait"
        ));
        assert_within(received_rate(&report) / (50e6 * PAYLOAD_SHARE), 0.35..=0.75);
    }
}

fn delay_and_loss_can_be_added_and_taken_away() {
    let user = lab("");
    assert_within(round_trip_ms(&user), 0.0..=2.0);
    user.ok("rackem lab link lab h3 --delay 10ms");
    assert_within(round_trip_ms(&user), 20.0..=26.0);
    user.ok("rackem lab link lab h3 --delay 0s --loss 100% --one-way");
    user.expect("rackem lab exec lab h0 -- ping -c 1 -W 0.2 h3", 1);
    let stats = user.json("rackem lab stats lab --json");
    assert_eq!(link(&stats, "h3", "tor1")["drops"], 1);
    assert_eq!(link(&stats, "h3", "tor1")["bytes"], 11 * 98);
    user.ok("rackem lab link lab h3 --loss 0");
    assert_within(round_trip_ms(&user), 10.0..=16.0);
}

fn connections_spread_over_the_cores_and_avoid_a_failed_one() {
    let user = lab("");
    let spray = "rackem lab exec lab h0 -- bash -c 'for port in {1..64}; do echo > /dev/udp/h3/$port; done'";
    let sent = |core| number(link(&user.json("rackem lab stats lab --json"), core, "tor1"), "bytes");
    user.ok(spray);
    let before = [sent("core0"), sent("core1")];
    assert!(before.iter().all(|&bytes| bytes > 0.0), "{before:?}");
    user.ok(&format!("rackem lab link lab core0 tor1 --down; {spray}"));
    assert_eq!([sent("core0"), sent("core1")], [before[0], before[0] + 2.0 * before[1]]);
    user.ok("rackem lab link lab core1 tor1 --down");
    user.expect("rackem lab exec lab h0 -- ping -c 1 -W 0.2 h3", 1);
    user.ok("rackem lab link lab core0 tor1 --up; rackem lab exec lab h0 -- ping -c 1 h3");
}

fn tcpdump_sees_packets() {
    let user = lab("");
    let seen = user.ok("rackem lab exec lab h0 -- ping -i 0.05 -w 10 h3 >/dev/null 2>&1 &
        rackem lab exec lab h3 -- timeout 10 tcpdump -i eth0 --immediate-mode -c 2 icmp");
    assert!(seen.contains("h0 > h3: ICMP echo request"), "{seen}");
}

fn a_capture_and_a_report_of_iperf3_are_validated_as_they_are() {
    let user = lab("");
    serve(&user, "h3", 5201);
    user.ok("rackem lab exec lab h0 -- timeout 3 tcpdump -i any -s 128 --immediate-mode -w - tcp >seen.pcap 2>log &
        until grep -q listening log; do sleep 0.05; done
        rackem lab exec lab h0 -- iperf3 --client h3 --time 1 --json >report.json; wait");
    for file in ["seen.pcap", "report.json"] {
        let validation = user.json(&format!("rackem validate scenario.toml --measured {file} --json"));
        let largest = validation["modes"]["packet"]["by_size"].as_array().unwrap().last().unwrap().clone();
        assert!(largest["from_bytes"] == 1_000_000 && largest["count"] == 1, "{validation}");
        assert_within(number(&largest, "p50_error"), -0.3..=0.1);
        assert!(validation["measured"]["notes"].to_string().contains("10.0.0.4 is h3"), "{validation}");
    }
}

fn down_ends_the_labs_programs_and_no_others() {
    let user = lab("");
    user.ok(
        "rackem lab up scenario.toml --name other; rackem lab exec other h0 -- setsid --fork sleep 60 >/dev/null 2>&1",
    );
    let others = user.processes().len() - 1;
    serve(&user, "h3", 5201);
    user.ok("rackem lab down lab");
    eventually("only the other lab is left", || user.processes().len() == others);
    user.ok("rackem lab down --all");
    eventually("no process is left", || user.processes().is_empty());
    assert_eq!(user.ok("ls rackem-labs-*"), "");
}

fn a_second_down_is_no_error() {
    lab("").ok("rackem lab down lab; rackem lab down lab");
}

fn removing_a_labs_folder_ends_its_programs() {
    let user = lab("");
    serve(&user, "h3", 5201);
    user.ok("rm -r rackem-labs-*/lab");
    eventually("no process is left", || user.processes().is_empty());
}

fn a_program_in_a_lab_can_start_another_elsewhere() {
    let user = lab("");
    let nested = "rackem lab exec lab h0 -- rackem lab exec lab h3 -- sh -c 'uname -n; ping -c 1 h0 >/dev/null'";
    assert_eq!(user.ok(nested), "h3\n");
}

/// Every machine allows Reno as a default, so there no route may impose it.
fn a_programs_own_congestion_control_holds() {
    let allowed = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_allowed_congestion_control").unwrap();
    let user = lab("--set transport.congestion=reno");
    assert!(!user.ok("rackem lab exec lab h0 -- ip route").contains("congctl"));
    serve(&user, "h3", 5201);
    let used = |choice: &str| {
        let report = user.json(&format!("rackem lab exec lab h0 -- iperf3 --client h3 --bytes 10k --json {choice}"));
        report["end"]["sender_tcp_congestion"].clone()
    };
    assert_eq!([used(""), used("--congestion cubic")], ["reno", "cubic"]);
    let said = user.ok("rackem lab up scenario.toml --name other");
    assert_eq!(said.contains("routes impose cubic"), !allowed.contains("cubic"), "{said}");
}

fn a_rack_can_be_cut_off() {
    let user = lab("");
    let cut = user.json("rackem lab link lab rack1 --down --json");
    assert_eq!(cut["links"].as_array().unwrap().iter().filter(|link| link["up"] == false).count(), 4);
    user.ok("rackem lab exec lab h2 -- ping -c 1 h3");
    user.expect("rackem lab exec lab h0 -- ping -c 1 -W 0.2 h3", 1);
    user.ok("rackem lab link lab rack1 --up; rackem lab exec lab h0 -- ping -c 1 h3");
    user.fails("rackem lab link lab rack2 --down", 2, &["rack2"]);
}

fn jitter_and_reordering_can_be_added_on_either_network() {
    for network in ["kernel", "emulated"] {
        let user = lab(&format!("--set testbed.network={network}"));
        let pings = |change: &str| -> Vec<(u32, f64)> {
            user.ok(&format!("rackem lab link lab h0 --one-way {change}"));
            let report = user.ok("rackem lab exec lab h0 -- ping -n -c 40 -i 0.003 -l 3 h3");
            let field = |line: &str, name| Some(line.split_once(name)?.1.split(' ').next()?.to_owned());
            let read = |line| Some((field(line, "icmp_seq=")?.parse().ok()?, field(line, "time=")?.parse().ok()?));
            report.lines().filter_map(read).collect()
        };
        let jittered = pings("--jitter 4ms");
        assert!(jittered.len() == 40 && jittered.is_sorted_by_key(|ping| ping.0), "{jittered:?}");
        assert_within(jittered.iter().map(|ping| ping.1).sum::<f64>() / 40.0, 1.3..=8.0);
        let reordered = pings("--jitter 0s --delay 10ms --reorder 30%");
        assert!(!reordered.is_sorted_by_key(|ping| ping.0), "{reordered:?}");
    }
}

fn mistakes_are_named() {
    let user = lab("");
    user.fails("rackem lab up scenario.toml --name lab", 2, &["already up"]);
    user.fails("rackem lab up scenario.toml --name ../lab", 2, &["cannot be called"]);
    user.fails("rackem lab exec labb h0 -- true", 2, &["unknown lab `labb`", "`lab`"]);
    user.fails("rackem lab exec lab h9 -- true", 2, &["`h9`"]);
    user.fails("rackem lab exec lab h0 -- nonesuch", 2, &["cannot run `nonesuch`"]);
    user.fails("rackem lab link lab h0 h1 --down", 2, &["no cable", "tor0"]);
    user.fails("rackem lab link lab tor0 --down", 2, &["other end"]);
    user.fails("rackem lab down labb", 0, &["no lab `labb` is up", "`lab`"]);
}

fn a_topology_file_is_enough() {
    let user = User::new(include_str!("../../topologies/dumbbell.toml"));
    user.ok("rackem check scenario.toml; rackem lab up scenario.toml --name lab");
    assert_within(round_trip_ms(&user), 2.0..=6.0);
}

tests![
    hosts_are_reached_by_name_and_programs_keep_their_status: ["ping"],
    iperf3_gets_the_rate_and_follows_a_change: ["iperf3", "ss"],
    a_fair_port_protects_a_connection_from_a_flood: ["iperf3", "ss"],
    delay_and_loss_can_be_added_and_taken_away: ["ping"],
    connections_spread_over_the_cores_and_avoid_a_failed_one: ["ping"],
    tcpdump_sees_packets: ["ping", "tcpdump"],
    a_capture_and_a_report_of_iperf3_are_validated_as_they_are: ["iperf3", "ss", "tcpdump"],
    down_ends_the_labs_programs_and_no_others: ["iperf3", "ss"],
    a_second_down_is_no_error,
    removing_a_labs_folder_ends_its_programs: ["iperf3", "ss"],
    a_program_in_a_lab_can_start_another_elsewhere: ["ping"],
    a_programs_own_congestion_control_holds: ["iperf3", "ss"],
    a_rack_can_be_cut_off: ["ping"],
    jitter_and_reordering_can_be_added_on_either_network: ["ping"],
    mistakes_are_named,
    a_topology_file_is_enough: ["ping"],
];
