//! Packet mode as a user meets it: failures, marks, refusals, and captures that Wireshark reads.

use std::process::Command;

use crate::support::{Sandbox, assert_near, case, number};

const INCAST: &str = r#"
[topology]
kind = "leaf-spine"
racks = 2
hosts_per_rack = 3
cores = 2
rate = "1Gbit/s"
buffer = "45kB"

[workload.answers]
kind = "incast"
receiver = "h0"
senders = 4
size = "300kB"
"#;

/// The fields of the frames that pass `filter`, a line each; `None` where tshark is not installed.
fn tshark(sandbox: &Sandbox, filter: &str, fields: &[&str]) -> Option<Vec<String>> {
    let mut command = Command::new("tshark");
    command.arg("-r").arg(sandbox.path("out/h0-tor0.pcap"));
    command.args(["-n", "-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE", "-Y", filter, "-T", "fields"]);
    let Ok(output) = command.args(fields.iter().flat_map(|field| ["-e", field])).output() else {
        eprintln!("skipped: tshark is not installed");
        return None;
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect())
}

#[test]
fn a_clean_capture_has_every_packet_and_draws_no_complaint() {
    let cross_traffic = "[workload.cross]\nkind = 'constant-rate'\nsrc = 'h5'\ndst = 'h0'\nrate = '10Mbit/s'";
    let sandbox = Sandbox::with_scenario(&format!("{INCAST}{cross_traffic}"));
    for handshake in ["transport.handshake=true", "transport.handshake=false"] {
        let sets = ["--set", handshake, "--set", "topology.buffer=2MB"];
        let summary = sandbox.json(&[&["run", "scenario.toml", "--out", "out", "--pcap", "h0"], &sets[..]].concat());
        assert_eq!(number(&summary, "packets.drops"), 0.0);
        let complaints = "_ws.expert.severity > chat || _ws.malformed || _ws.short || frame.time_delta < 0";
        let Some(complaints) = tshark(&sandbox, complaints, &["_ws.expert.message"]) else { return };
        assert_eq!(complaints, [""; 0]);

        let frames = tshark(&sandbox, "tcp.len > 0", &["tcp.stream", "tcp.len", "frame.len"]).unwrap();
        let mut payloads = [0; 4];
        for frame in &frames {
            let fields: Vec<usize> = frame.split('\t').map(|field| field.parse().unwrap()).collect();
            payloads[fields[0]] += fields[1];
            assert_eq!(fields[2], fields[1] + 66);
        }
        assert_eq!(payloads, [300_000; 4]);
    }
}

#[test]
fn a_capture_shows_sack_blocks_and_marks_and_changes_no_result() {
    let sandbox = Sandbox::with_scenario(&format!("{INCAST}[transport]\ncongestion = 'dctcp'"));
    let run = ["run", "scenario.toml", "--out", "out", "--set", "topology.ecn_threshold=40kB"];
    sandbox.ok(&run);
    let uncaptured = sandbox.read("out/flows.csv");
    sandbox.ok(&[&run[..], &["--pcap", "h0"]].concat());
    assert_eq!(sandbox.read("out/flows.csv"), uncaptured);

    let fields = ["tcp.options.sack_le", "ip.dsfield.ecn", "tcp.flags.ece"];
    let filter = "!_ws.malformed && (tcp.options.sack_le > tcp.ack || ip.dsfield.ecn == 3 || tcp.flags.ece == 1)";
    let Some(frames) = tshark(&sandbox, filter, &fields) else { return };
    assert!(frames.iter().any(|frame| !frame.starts_with('\t')), "no SACK block");
    assert!(frames.iter().any(|frame| frame.starts_with("\t3")), "no mark");
    assert!(frames.iter().any(|frame| frame.ends_with('1') || frame.ends_with("True")), "no echo");
}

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
