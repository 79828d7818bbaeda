//! The result files are the same bytes with any number of threads.

use std::collections::BTreeMap;
use std::fs;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Sandbox, number};

/// Each file that a run writes, without the time that it took.
fn files(sandbox: &Sandbox, arguments: &[&str], threads: &str) -> BTreeMap<String, Vec<u8>> {
    sandbox.ok(&[&["run", "--mode", "packet", "--out", "out", "--threads", threads], arguments].concat());
    let names =
        fs::read_dir(sandbox.path("out")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let contents = |name: &str| match name {
        "summary.json" => sandbox
            .read("out/summary.json")
            .lines()
            .filter(|line| !line.contains("\"wall_s\""))
            .collect::<String>()
            .into(),
        _ => fs::read(sandbox.path(&format!("out/{name}"))).unwrap(),
    };
    names.map(|name| (name.clone(), contents(&name))).collect()
}

fn assert_same_files(sandbox: &Sandbox, arguments: &[&str]) {
    let alone = files(sandbox, arguments, "1");
    for threads in ["2", "3", "8"] {
        let shared = files(sandbox, arguments, threads);
        let differing =
            Vec::from_iter(alone.keys().chain(shared.keys()).filter(|&name| alone.get(name) != shared.get(name)));
        assert!(differing.is_empty(), "{arguments:?} on {threads} threads: {differing:?}");
    }
}

#[test]
fn built_in_scenarios_give_the_same_files() {
    let sandbox = Sandbox::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap() {
        assert_same_files(
            &sandbox,
            &[entry.unwrap().path().to_str().unwrap(), "--set", "duration=6ms", "--trace", "1ms"],
        );
    }
}

/// A network that is large enough to be cut into parts, with something of everything on it.
fn random_scenario(seed: u64) -> (String, bool) {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    let transports = [
        "congestion = 'dctcp'",
        "protocol = 'roce'\ncongestion = 'hpcc'",
        "stack = 'rfc'",
        "protocol = 'ndp'",
        "reuse = true",
        "protocol = 'roce'",
    ];
    let transport = transports[seed as usize % transports.len()];
    let (failure, mended) = (random.random_range(5..30), random.random_range(30..55));
    let mut pick = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
    let shape = pick(&["kind = 'fat-tree'\nk = 8", "kind = 'leaf-spine'\nracks = 16\nhosts_per_rack = 8\ncores = 16"]);
    let lossless = "shared_buffer = '24MB'\npfc = true\nbuffer_alpha = 0.001\necn = { min = '5kB', max = '50kB', probability = 0.2 }";
    let ports = if seed.is_multiple_of(2) {
        pick(&["buffer = '30kB'\necn_threshold = '9kB'", "queue = 'fair'\nloss = 0.001"])
    } else {
        lossless
    };
    let (balance, placer) = (pick(&["ecmp", "ecmp", "spray", "flowlet", "adaptive"]), pick(&["random", "2d"]));
    let (scheduler, upper) =
        (pick(&["fair", "varys", "aalo", "sincronia"]), if shape.contains("fat") { "agg0" } else { "core0" });
    let text = format!(
        "seed = {seed}\nduration = '60us'
         [topology]\n{shape}\nrate = '100Gbit/s'\ndelay = '1us'\n{ports}\nbalance = '{balance}'
         [transport]\n{transport}
         [policy]\nscheduler = '{scheduler}'
         [workload.short]\nkind = 'poisson'\nload = 0.4\nsize = '20kB'\ncount = 1500
         [workload.burst]\nkind = 'incast'\nreceiver = 'h0'\nsenders = 30\nsize = '100kB'
         [workload.placed]\nkind = 'permutation'\nsize = '100kB'\nplacer = '{placer}'
         [[event]]\nat = '{failure}us'\nlink = ['tor0', '{upper}']\nshare = 0.0
         [[event]]\nat = '{mended}us'\nlink = ['tor0', '{upper}']\nshare = 0.5"
    );
    (text, !transport.contains("protocol"))
}

#[test]
fn random_scenarios_with_failures_policies_pauses_captures_and_traces_give_the_same_files() {
    let mut pauses = 0.0;
    for seed in 0..6 {
        let (text, is_tcp) = random_scenario(seed);
        let sandbox = Sandbox::with_scenario(&text);
        let captures = if is_tcp { &["--pcap", "h0", "--pcap", "h9"][..] } else { &[] };
        assert_same_files(&sandbox, &[&["scenario.toml", "--trace", "7us"], captures].concat());
        let summary = serde_json::from_str(&sandbox.read("out/summary.json")).unwrap();
        assert!(number(&summary, "flows.finished") > 100.0, "{text}\n{summary:#}");
        assert!(summary["approximations"].to_string().contains("runs in parts"), "{text}");
        pauses += number(&summary, "packets.pauses");
    }
    assert!(pauses > 0.0);
}
