//! Faults that users of other emulators and of `tc` report. Those of a crash are in `cleanup`.

use crate::harness::{User, assert_within, eventually, signal};
use crate::runs::{one_flow, time_of};
use crate::support::{Sandbox, number};

const SMALL: &str = "topology = { kind = 'switch', hosts = 2, rate = '100Mbit/s' }";

fn a_lab_whose_holder_died_is_cleared_with_its_programs() {
    let user = User::new(SMALL);
    let holder = user.json("rackem lab up scenario.toml --name old --json")["pid"].clone();
    user.ok("rackem lab exec old h0 -- setsid --fork sleep 60 >/dev/null 2>&1");
    signal("KILL", holder);
    eventually("only the daemon is left", || user.processes().len() == 1);
    eventually("the lab is noticed", || user.ok("rackem lab list 2>&1").contains("`old` had died"));
    eventually("the daemon is gone", || user.processes().is_empty());
    user.ok("rackem lab up scenario.toml --name old");
}

fn a_lab_that_does_not_answer_can_still_be_removed() {
    let user = User::new(SMALL);
    signal("STOP", &user.json("rackem lab up scenario.toml --name stuck --json")["pid"]);
    user.ok("rackem lab down stuck");
    eventually("the holder is gone", || user.processes().is_empty());
}

fn a_lab_whose_files_are_removed_ends_itself() {
    let user = User::new(SMALL);
    user.ok("rackem lab up scenario.toml && rm -r rackem-labs-*");
    eventually("the holder is gone", || user.processes().is_empty());
}

/// The ARP table that all namespaces share holds 1,024 entries.
fn a_thousand_flows_at_once_over_more_neighbours_than_arp_holds() {
    let user = User::new(
        "mode = 'testbed'
        topology = { kind = 'leaf-spine', racks = 25, hosts_per_rack = 40, cores = 2, rate = '100kbit/s', uplink_rate = '10Mbit/s', queue = 'fair' }
        workload.all = { kind = 'permutation', size = '15kB' }",
    );
    let summary = user.json("rackem run scenario.toml --json");
    assert_eq!(number(&summary, "flows.finished"), 1000.0);
    assert_within(number(&summary, "flows.p50_s"), 0.9..=4.0);
}

fn descriptors_are_raised_or_asked_for() {
    let user = User::new(
        "mode = 'testbed'
        topology = { kind = 'switch', hosts = 40, rate = '100Mbit/s' }
        workload.in = { kind = 'incast', receiver = 'h0', senders = 39, size = '1kB' }",
    );
    user.ok("ulimit -Sn 64; rackem run scenario.toml");
    user.fails("ulimit -n 64; rackem run scenario.toml", 1, &["need 114 open files", "ulimit -Hn"]);
    user.fails("ulimit -n 64; rackem lab up scenario.toml", 1, &["need 114 open files"]);
    user.fails("ulimit -n 128; rackem run scenario.toml", 1, &["Too many open files", "ulimit -Hn"]);
    eventually("no process is left", || user.processes().is_empty());
}

fn a_rate_or_delay_is_never_ignored_in_silence() {
    let user = User::new(&one_flow("rate = '100Mbit/s', delay = '20us'", "10kB", ""));
    let notes = user.json("rackem run scenario.toml --json")["approximations"].to_string();
    assert!(notes.contains("delays under 100"), "{notes}");
    user.fails("rackem run scenario.toml --set topology.rate=10bit/s", 2, &["shapes rates from"]);
    user.ok("rackem lab up scenario.toml --name lab");
    user.fails("rackem lab link lab h0 --delay 20us", 2, &["--delay", "under 100"]);
    user.fails("rackem lab link lab h0 --rate 0bit/s", 2, &["--rate"]);
    user.fails("rackem lab link lab h0 --loss 5", 2, &["--loss"]);
}

/// A burst of 50 kB, usual in recipes for `tc`, would halve this time.
fn the_burst_does_not_flatter_a_short_measurement() {
    assert_within(time_of(&one_flow("rate = '10Mbit/s'", "100kB", "")) / 0.083_65, 0.95..=2.0);
}

fn bits_are_not_taken_for_bytes() {
    for rate in ["8Mbit/s", "1MB/s"] {
        assert_within(time_of(&one_flow(&format!("rate = '{rate}'"), "200kB", "")), 0.2..=0.4);
    }
    let user = User::new(SMALL);
    user.ok("rackem lab up scenario.toml --name lab");
    user.fails("rackem lab link lab h0 --rate 100mb", 2, &["bit/s", "B/s"]);
    assert_eq!(number(&user.json("rackem lab link lab h0 --rate 1MB/s --json"), "links.0.rate_bps"), 8e6);
}

/// In 32 bits, this many bytes a second would wrap to 40 Mbit/s, and the flow would take 4 s.
fn a_rate_above_34_gigabits_does_not_wrap() {
    assert_within(time_of(&one_flow("rate = '34.4Gbit/s'", "20MB", "")), 0.0..=1.0);
    let user = User::new(SMALL);
    let shaper = user.ok("rackem lab up scenario.toml --name lab --set topology.rate=400Gbit/s >/dev/null
        rackem lab exec lab h0 -- tc class show dev eth0");
    assert!(shaper.contains("rate 400Gbit"), "{shaper}");
}

/// The limit is that of a user namespace made for the test, so the machine's own is untouched.
fn a_refusal_names_the_setting_and_sudo() {
    let user = User::new(&one_flow("rate = '100Mbit/s'", "10kB", ""));
    let refused = |command| {
        let restrict = "echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-all --inh-caps=-all";
        format!("unshare --user --map-root-user sh -c '{restrict} rackem {command} >&2'")
    };
    for command in ["run scenario.toml --out out", "lab up scenario.toml", "doctor"] {
        user.fails(&refused(command), 1, &["refuses the namespaces", "user.max_user_namespaces", "with sudo"]);
    }
    assert!(!user.sandbox.path("out").exists());
}

fn delay_and_loss_need_no_netem() {
    assert_within(time_of(&one_flow("rate = '100Mbit/s', delay = '20ms'", "1kB", "")), 0.04..=0.075);
    let sandbox =
        Sandbox::with_scenario(&one_flow("rate = '100Mbit/s', loss = 0.01", "3MB", "transport.min_rto = '20ms'"));
    assert_eq!(number(&sandbox.json(&["run", "scenario.toml", "--out", "out"]), "flows.finished"), 1.0);
    let links = sandbox.rows("out/links.csv");
    let first = links.iter().find(|link| &link["from"] == "h0").unwrap();
    assert_within(first.number("drops") / (first.number("bytes") / 1514.0), 0.003..=0.02);
}

tests![
    a_lab_whose_holder_died_is_cleared_with_its_programs,
    a_lab_that_does_not_answer_can_still_be_removed,
    a_lab_whose_files_are_removed_ends_itself,
    a_thousand_flows_at_once_over_more_neighbours_than_arp_holds,
    descriptors_are_raised_or_asked_for,
    a_rate_or_delay_is_never_ignored_in_silence,
    the_burst_does_not_flatter_a_short_measurement,
    bits_are_not_taken_for_bytes,
    a_rate_above_34_gigabits_does_not_wrap: ["tc"],
    a_refusal_names_the_setting_and_sudo,
    delay_and_loss_need_no_netem,
];
