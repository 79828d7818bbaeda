//! Packet mode's captures, as Wireshark reads them. These tests are skipped where tshark is not installed.

#[path = "cli/support.rs"]
pub mod support;
#[macro_use]
#[path = "testbed/trials.rs"]
mod trials;

use std::process::Command;

use support::{Sandbox, number};

const INCAST: &str = include_str!("cases/packets/small-incast.toml");

/// The fields of the frames that pass `filter`, a line each.
fn tshark(sandbox: &Sandbox, filter: &str, fields: &[&str]) -> Vec<String> {
    let mut command = Command::new("tshark");
    command.arg("-r").arg(sandbox.path("out/h0-tor0.pcap"));
    command.args(["-n", "-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE", "-Y", filter, "-T", "fields"]);
    let output = command.args(fields.iter().flat_map(|field| ["-e", field])).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

fn a_clean_capture_has_every_packet_and_draws_no_complaint() {
    let cross_traffic = "[workload.cross]\nkind = 'constant-rate'\nsrc = 'h5'\ndst = 'h0'\nrate = '10Mbit/s'";
    let sandbox = Sandbox::with_scenario(&format!("{INCAST}{cross_traffic}"));
    for handshake in ["transport.handshake=true", "transport.handshake=false"] {
        let sets = ["--set", handshake, "--set", "topology.buffer=2MB"];
        let summary = sandbox.json(&[&["run", "scenario.toml", "--out", "out", "--pcap", "h0"], &sets[..]].concat());
        assert_eq!(number(&summary, "packets.drops"), 0.0);
        let complaints = "_ws.expert.severity > chat || _ws.malformed || _ws.short || frame.time_delta < 0";
        let complaints = tshark(&sandbox, complaints, &["_ws.expert.message"]);
        assert_eq!(complaints, [""; 0]);

        let frames = tshark(&sandbox, "tcp.len > 0", &["tcp.stream", "tcp.len", "frame.len"]);
        let mut payloads = [0; 4];
        for frame in &frames {
            let fields: Vec<usize> = frame.split('\t').map(|field| field.parse().unwrap()).collect();
            payloads[fields[0]] += fields[1];
            assert_eq!(fields[2], fields[1] + 66);
        }
        assert_eq!(payloads, [300_000; 4]);
    }
}

fn a_capture_shows_sack_blocks_and_marks_and_changes_no_result() {
    let sandbox = Sandbox::with_scenario(&format!("{INCAST}[transport]\ncongestion = 'dctcp'"));
    let run = ["run", "scenario.toml", "--out", "out", "--set", "topology.ecn_threshold=40kB"];
    sandbox.ok(&run);
    let uncaptured = sandbox.read("out/flows.csv");
    sandbox.ok(&[&run[..], &["--pcap", "h0"]].concat());
    assert_eq!(sandbox.read("out/flows.csv"), uncaptured);

    let fields = ["tcp.options.sack_le", "ip.dsfield.ecn", "tcp.flags.ece"];
    let filter = "!_ws.malformed && (tcp.options.sack_le > tcp.ack || ip.dsfield.ecn == 3 || tcp.flags.ece == 1)";
    let frames = tshark(&sandbox, filter, &fields);
    assert!(frames.iter().any(|frame| !frame.starts_with('\t')), "no SACK block");
    assert!(frames.iter().any(|frame| frame.starts_with("\t3")), "no mark");
    assert!(frames.iter().any(|frame| frame.ends_with('1') || frame.ends_with("True")), "no echo");
}

tests![
    a_clean_capture_has_every_packet_and_draws_no_complaint: ["tshark"],
    a_capture_shows_sack_blocks_and_marks_and_changes_no_result: ["tshark"],
];

fn main() {
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials()).exit();
}
