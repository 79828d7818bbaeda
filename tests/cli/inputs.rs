//! Topologies, workloads and users' files, through the command.

use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, assert_near, data, number};

const SWITCH: &str = "kind = 'switch'\nhosts = 8";

/// Flow mode on links that carry exactly 1 MB of payload a second, with no delay.
fn scenario(topology: &str, workload: &str) -> Sandbox {
    let links = "rate = '1MB/s'\ndelay = '0s'\n[transport]\nheader = '0B'";
    Sandbox::with_scenario(&format!("mode = 'flow'\n[topology]\n{topology}\n{links}\n[workload.w]\n{workload}"))
}

fn run(sandbox: &Sandbox) -> Value {
    sandbox.json(&["run", "scenario.toml", "--out", "out"])
}

fn assert_times(sandbox: &Sandbox, column: &str, expected: &[f64]) {
    let flows = sandbox.rows("out/flows.csv");
    assert_eq!(flows.len(), expected.len());
    flows.iter().zip(expected).for_each(|(flow, &expected)| assert_near(flow.number(column), expected, 1e-6));
}

#[test]
fn the_fixed_patterns_take_their_ideal_times_on_a_switch() {
    for (workload, flows, seconds) in [
        ("kind = 'incast'\nsenders = 5", 5.0, 40.0),
        ("kind = 'permutation'", 8.0, 8.0),
        ("kind = 'all-to-all'", 56.0, 56.0),
        ("kind = 'ring-allreduce'\ncount = 2\ngap = '3s'", 224.0, 14.0 + 3.0 + 14.0),
    ] {
        let summary = run(&scenario(SWITCH, &format!("{workload}\nsize = '8MB'")));
        assert_eq!(number(&summary, "flows.finished"), flows, "{workload}");
        assert_near(number(&summary, "elapsed_s"), seconds, 1e-6);
    }
}

#[test]
fn cross_traffic_takes_its_rate_while_it_lasts() {
    let cross = "[workload.x]\nkind = 'constant-rate'\nsrc = 'h2'\ndst = 'h0'\nrate = '0.75MB/s'\nduration = '2s'";
    let summary = run(&scenario(SWITCH, &format!("kind = 'incast'\nsenders = 1\nsize = '1MB'\n{cross}")));
    assert_near(number(&summary, "coflows.max_s"), 2.5, 1e-6);
}

#[test]
fn generated_traffic_follows_the_seed_and_reruns_from_its_resolved_scenario() {
    let sizes = "size = { kind = 'pareto', mean = '10kB', shape = 2 }\nload = 0.3\ncount = 40";
    for kind in ["kind = 'poisson'", "kind = 'coflows'\nskew = { kind = 'uniform', min = 0, max = 1 }"] {
        let sandbox = scenario("kind = 'fat-tree'\nk = 4", &format!("{kind}\n{sizes}"));
        assert_eq!(number(&run(&sandbox), "coflows.finished"), 40.0);
        sandbox.ok(&["run", "out/scenario.toml", "--out", "again"]);
        sandbox.ok(&["run", "scenario.toml", "--set", "seed=2", "--out", "other"]);
        assert_eq!(sandbox.read("out/flows.csv"), sandbox.read("again/flows.csv"));
        assert_ne!(sandbox.read("out/flows.csv"), sandbox.read("other/flows.csv"));
    }
}

#[test]
fn triggered_flows_start_when_others_end() {
    let sandbox = scenario(SWITCH, "kind = 'flows'\npath = 'm.cm'");
    let matrix = "Nodes 8\nConnections 3\nTriggers 1\n4->5 id 3 trigger 1 size 1000000 prio 2\n\
        0->1 id 1 start 500000000000 size 1000000 recv_done_trigger 1\n\
        2->3 id 2 start 0 size 2000000 recv_done_trigger 1\ntrigger id 1 barrier count 2\n";
    sandbox.write("m.cm", matrix);
    assert!(run(&sandbox)["approximations"].to_string().contains("m.cm: `prio` is not used"));
    assert_times(&sandbox, "end_s", &[3.0, 1.5, 2.0]);
}

#[test]
fn an_htsim_flow_of_size_zero_lasts_the_whole_run() {
    let sandbox = scenario(SWITCH, "kind = 'flows'\npath = 'm.cm'");
    sandbox.write("m.cm", "Nodes 8\nConnections 1\n0->1 start 0 size 0\n");
    sandbox.ok(&["run", "scenario.toml", "--set", "duration=3s", "--out", "out"]);
    assert_times(&sandbox, "delivered_bytes", &[3e6]);
}

#[test]
fn an_empty_flow_ends_as_it_starts() {
    let sandbox = scenario(SWITCH, "kind = 'flows'\npath = 'f.csv'");
    sandbox.write("f.csv", "src,dst,bytes,start_s\n0,1,0,2\n0,1,1e6,0\n");
    run(&sandbox);
    assert_times(&sandbox, "end_s", &[2.0, 1.0]);
}

#[test]
fn a_spreadsheets_file_gives_the_same_results_as_a_plain_one() {
    let sandbox = scenario(SWITCH, "kind = 'flows'\npath = 'f.csv'");
    let results = [
        "src,dst,bytes,start_s\nh0,h1,2000000,0\nh2,h1,1000000,0.5\n",
        "\u{feff}My flows;;;\r\n;;;\r\nBytes;Start (s);SRC;DST\r\n2,00E+06;0; h0 ;h1\r\n1.000.000;0,5;2;1\r\n;;;\r\n",
    ]
    .map(|text| {
        sandbox.write("f.csv", text);
        run(&sandbox);
        sandbox.read("out/flows.csv")
    });
    assert_eq!(results[0], results[1]);
    assert_times(&sandbox, "end_s", &[3.0, 2.5]);
}

#[test]
fn a_result_file_reads_back_as_the_same_flows_and_holds_no_formula() {
    let topology = "kind = 'custom'\nhosts = ['=A1', '@b']\nlinks = [{ between = ['=A1', '@b'] }]";
    let listed =
        scenario(topology, "kind = 'flows'\nlist = [{ src = '=A1', dst = '@b', size = '1MB', coflow = '-x' }]");
    run(&listed);
    let flow = &listed.rows("out/flows.csv")[0];
    assert_eq!([&flow["src"], &flow["dst"], &flow["coflow"]], ["'=A1", "'@b", "'-x"]);
    let replayed = scenario(topology, "kind = 'flows'\npath = 'f.csv'");
    replayed.write("f.csv", &listed.read("out/flows.csv"));
    run(&replayed);
    assert_eq!(replayed.read("out/flows.csv"), listed.read("out/flows.csv"));
}

#[test]
fn every_topology_file_carries_a_permutation() {
    let files: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/topologies")).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let topology = format!("topology = '{}'", file.unwrap().path().display());
        let workload = "workload.w = { kind = 'permutation', size = '1kB' }";
        let summary = run(&Sandbox::with_scenario(&format!("mode = 'flow'\n{topology}\n{workload}")));
        assert!(summary["complete"] == true && number(&summary, "flows.finished") >= 4.0, "{topology}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn what_is_too_large_is_refused_within_a_gigabyte() {
    let pair = "kind = 'incast'\nsize = '1kB'";
    let wide = format!("8 1\n1 0 9000 {} 9000 {}\n", "0 ".repeat(9000), "1:1 ".repeat(9000));
    for (topology, workload, file) in [
        ("kind = 'switch'\nhosts = 1000001", pair, ""),
        ("kind = 'fat-tree'\nk = 1000000", pair, ""),
        ("kind = 'leaf-spine'\nracks = 900000\nhosts_per_rack = 1\ncores = 900000", pair, ""),
        ("kind = 'hpcc'\npath = 'f'", pair, "4000000000 1 1\n0\n0 1 1Gbps 1us 0\n"),
        ("kind = 'switch'\nhosts = 20000", "kind = 'all-to-all'\nsize = '1kB'", ""),
        ("kind = 'switch'\nhosts = 9000", "kind = 'all-to-all'\nsize = '1kB'", ""),
        (SWITCH, "kind = 'ring-allreduce'\nsize = '1kB'\ncount = 1000000", ""),
        (SWITCH, "kind = 'poisson'\nsize = '1B'\nload = 1\nduration = '1h'", ""),
        (SWITCH, "kind = 'coflows'\nload = 1\nwidth = 16\ncount = 10000000", ""),
        (SWITCH, "kind = 'flows'\npath = 'f'\nformat = 'htsim'", "Nodes 8\nConnections 4000000000\n"),
        (SWITCH, "kind = 'flows'\npath = 'f'\nformat = 'hpcc'", "4000000000\n"),
        (SWITCH, "kind = 'coflow-trace'\npath = 'f'", wide.as_str()),
    ] {
        let sandbox = scenario(topology, workload);
        sandbox.write("f", file);
        let mut capped = Command::new("sh");
        capped.args(["-c", "ulimit -v 1000000 && exec \"$0\" run scenario.toml", env!("CARGO_BIN_EXE_rackem")]);
        let output = capped.current_dir(sandbox.path("")).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && message.contains("the limit is"),
            "{topology} {workload}: {message}"
        );
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn htsims_own_matrices_run() {
    for (name, flows) in [("bidir", 2.0), ("incast", 15.0), ("outcast_incast", 21.0), ("perm_32n_32c_2MB", 32.0)] {
        let path = data(&format!("htsim/{name}.cm"));
        let summary = run(&scenario("kind = 'fat-tree'\nk = 8", &format!("kind = 'flows'\npath = '{path}'")));
        assert_eq!(number(&summary, "flows.finished"), flows, "{name}");
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn hpccs_own_files_run() {
    let folder = data("hpcc");
    let on = |topology: &str, workload: &str| {
        let topology = format!("topology = {{ kind = 'hpcc', path = '{folder}/{topology}' }}");
        Sandbox::with_scenario(&format!("mode = 'flow'\n{topology}\n[workload.w]\n{workload}"))
    };
    let star = on("topology.txt", &format!("kind = 'flows'\nformat = 'hpcc'\npath = '{folder}/flow.txt'"));
    let notes = run(&star)["approximations"].to_string();
    assert!(notes.contains("declares 65 links") && notes.contains("declares 2 flows"), "{notes}");
    let first = &star.rows("out/flows.csv")[0];
    assert_eq!([&first["src"], &first["dst"]], ["h2", "h1"]);
    assert_near(first.number("fct_s"), 400e6 * 8.0 / 100e9 * 1514.0 / 1448.0, 1e-3);
    for sizes in ["WebSearch", "FbHdp"] {
        let workload = format!("kind = 'poisson'\nload = 0.3\ncount = 500\npath = '{folder}/{sizes}_distribution.txt'");
        assert_eq!(number(&run(&on("fat.txt", &workload)), "flows.finished"), 500.0);
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn a_flow_between_ec2_regions_is_bound_by_its_window() {
    let path = data("ec2-regions/nine_regions.csv");
    let topology =
        format!("topology = {{ kind = 'regions', path = '{path}', hosts_per_region = 1, rate = '10Gbit/s' }}");
    let workload = "workload.w = { kind = 'flows', list = [{ src = 'h0', dst = 'h1', size = '4GiB' }] }";
    let summary = run(&Sandbox::with_scenario(&format!("mode = 'flow'\n{topology}\n{workload}")));
    assert_near(number(&summary, "flows.max_s"), 1024.0 * 0.032_875, 0.02);
}
