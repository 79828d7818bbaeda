//! `rackem probe --infer`.

use serde_json::Value;

use crate::support::{Sandbox, assert_near, number};

/// Two streams meet only between the two racks, and leave 30 Mbit/s there.
const CROSSED: &str = r#"
topology = { kind = "leaf-spine", racks = 3, hosts_per_rack = 4, cores = 1, rate = "100Mbit/s" }
workload.cross = { kind = "constant-rate", src = "h0..h1", dst = "h4..h5", rate = "32.8Mbit/s" }
"#;

fn with_status(inferred: &Value, status: &str) -> Vec<String> {
    let links = inferred["links"].as_array().unwrap().iter().filter(|link| link["status"] == status);
    let mut names: Vec<_> =
        links.map(|link| format!("{}->{}", link["from"].as_str().unwrap(), link["to"].as_str().unwrap())).collect();
    names.sort();
    names
}

#[test]
fn one_way_cross_traffic_is_found_with_its_direction() {
    let sandbox = Sandbox::with_scenario(CROSSED);
    // In packet mode the probe also takes some of the streams' room, as they lose packets to it.
    for (mode, expected) in [("flow", 28e6..32e6), ("packet", 25e6..50e6)] {
        let inferred = sandbox.json(&["probe", "scenario.toml", "--infer", "--mode", mode, "--window", "400ms"]);
        let congested = ["core0->tor1", "h0->tor0", "h1->tor0", "tor0->core0", "tor1->h4", "tor1->h5"];
        assert_eq!(with_status(&inferred, "congested"), congested, "{mode}");
        assert_eq!(with_status(&inferred, "clear").len(), 30 - congested.len());
        for narrowest in ["links.0", "links.1"] {
            let rate = number(&inferred, &format!("{narrowest}.bits_per_second"));
            assert!(expected.contains(&rate), "{mode}: {rate}");
        }
    }
}

#[test]
fn links_in_series_are_a_group_and_a_failed_one_is_down() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'flow'\ntopology = { kind = 'leaf-spine', racks = 2, hosts_per_rack = 2, cores = 2, rate = '1Gbit/s' }
        event = [{ at = '0s', link = ['tor0', 'core0'], share = 0.25 }, { at = '0s', link = ['h3', 'tor1'], share = 0 }]",
    );
    let inferred = sandbox.json(&["probe", "scenario.toml", "--infer"]);
    assert_eq!(with_status(&inferred, "suspect"), ["core0->tor0", "core0->tor1", "tor0->core0", "tor1->core0"]);
    assert_eq!(with_status(&inferred, "down"), ["h3->tor1", "tor1->h3"]);
    assert_eq!(inferred["groups"].as_array().unwrap().len(), 2);
    let truth = 0.25e9 * 1448.0 / 1514.0;
    assert!((number(&inferred, "groups.0.interval.0")..number(&inferred, "groups.0.interval.1")).contains(&truth));
    assert!(sandbox.ok(&["probe", "scenario.toml", "--infer"]).contains("cannot tell these apart"));
}

/// Every pair of six hosts, with the rate that `mbit_per_s` gives it and the further cells.
fn mesh(header: &str, row: impl Fn(usize, usize) -> String) -> Sandbox {
    let sandbox = Sandbox::new();
    let pairs = (0..6).flat_map(|src| (0..6).map(move |dst| (src, dst))).filter(|(src, dst)| src != dst);
    sandbox.write(
        "m.csv",
        &pairs.fold(format!("from,to,{header}\n"), |text, (src, dst)| {
            text + &format!("h{src},h{dst},{}\n", row(src, dst))
        }),
    );
    sandbox.write("net.toml", "kind = 'leaf-spine'\nracks = 3\nhosts_per_rack = 2\ncores = 2\nrate = '1Gbit/s'\n");
    sandbox
}

#[test]
fn measurements_name_a_cable_if_they_give_their_routers_and_else_the_parallel_ones() {
    let rate = |src: usize, dst: usize| if src < 2 && dst >= 2 && dst % 2 == 1 { 200 } else { 940 };
    let via = |src: usize, dst: usize| match (src / 2, dst / 2) {
        (from, to) if from == to => format!("tor{from}"),
        (from, to) => format!("tor{from} core{} tor{to}", dst % 2),
    };
    let traced = mesh("mbit_per_s,via", |src, dst| format!("{},{}", rate(src, dst), via(src, dst)));
    for network in [&["net.toml"][..], &[]] {
        let inferred = traced.json(&[&["probe", "--infer", "--measured", "m.csv"], network].concat());
        assert_eq!(with_status(&inferred, "congested"), ["tor0->core1"]);
        assert_near(number(&inferred, "links.0.bits_per_second"), 200e6, 0.03);
    }
    let blind = mesh("bits_per_second", |src, dst| format!("{}Mbit/s", rate(src, dst)));
    let inferred = blind.json(&["probe", "net.toml", "--infer", "--measured", "m.csv"]);
    assert_eq!(with_status(&inferred, "suspect"), ["tor0->core0", "tor0->core1"]);
}

#[test]
fn malformed_measurements_are_refused_at_their_line() {
    let sandbox = mesh("mbit_per_s", |_, _| "1".into());
    for (text, expected) in [
        ("from,to\nh0,h1\n", "m.csv: the column `bits_per_second` is missing"),
        ("from,to,mbps\n", "m.csv: there are no measurements"),
        ("from,to,mbps\nh0,h9,1\n", "m.csv:2: to: "),
        ("from,to,mbps\nh0,h0,1\n", "m.csv:2: to: `h0` is also the sender"),
        ("from,to,mbps\nh0,h1,-1\n", "m.csv:2: mbit_per_s: `-1` is negative"),
        ("from,to,mbps,via\nh0,h2,1,tor0 tor1\n", "m.csv:2: via: "),
        ("from,to,mbps,via\nh0,h2,1,tor0 core0 tor1\nh0,h3,1,\n", "m.csv:3: of the paths that cross parallel cables"),
    ] {
        sandbox.write("m.csv", text);
        let error = sandbox.refused(&["probe", "net.toml", "--infer", "--measured", "m.csv"]);
        assert!(error.contains(expected), "{error}");
    }
}
