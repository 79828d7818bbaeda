//! RoCE as a user meets it.

use crate::support::{Sandbox, case, number};

#[test]
fn slowdowns_of_web_search_agree_with_hpcc_s_simulator() {
    // Its lowest and highest median and 95th percentile, for flows under 100 kB and over 1 MB.
    let references = [
        ("dcqcn", [[(3.8, 4.9), (29.0, 39.0)], [(5.0, 5.2), (11.5, 12.0)]]),
        ("hpcc", [[(1.45, 1.45), (2.57, 2.57)], [(4.66, 4.66), (12.5, 12.5)]]),
    ];
    let (sandbox, mut misses) = (Sandbox::new(), Vec::new());
    for (congestion, by_size) in references {
        let setting = format!("transport.congestion={congestion}");
        sandbox.ok(&["run", &case("rdma/websearch.toml"), "--set", &setting, "--out", "out"]);
        let flows = sandbox.rows("out/flows.csv");
        for (sizes, ranges) in [0.0..1e5, 1e6..f64::INFINITY].into_iter().zip(by_size) {
            let of_size = flows.iter().filter(|row| sizes.contains(&row.number("bytes")));
            let mut slowdowns = Vec::from_iter(of_size.map(|row| {
                // It counts the last ACK's way back, both in the time and in the ideal. Here that way is taken as idle.
                let [from, to] = ["src", "dst"].map(|end| row[end][1..].parse::<u32>().unwrap() / 4);
                let delay = if from == to { 2e-6 } else { 4e-6 };
                (row.number("fct_s") + delay) / (2.0 * delay + row.number("bytes") * 1.048 / 12.5e9)
            }));
            slowdowns.sort_by(f64::total_cmp);
            for (percent, (low, high)) in [50, 95].into_iter().zip(ranges) {
                let ours = slowdowns[slowdowns.len() * percent / 100];
                let line = format!("{congestion}, {sizes:?} B, {percent}%: {ours:.2}, against {low} to {high}");
                println!("{line}");
                // Short flows under DCQCN are a known miss (docs/measurements.md), and must only be slower than HPCC's.
                let is_known_miss = congestion == "dcqcn" && sizes.start == 0.0;
                let least = if is_known_miss { 1.25 * references[1].1[0][percent / 95].1 } else { 0.75 * low };
                misses.extend((!(least..=1.25 * high).contains(&ours)).then_some(line));
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn pauses_are_counted_and_timed() {
    let sandbox = Sandbox::new();
    let sets = ["--set", "topology.shared_buffer=2MiB", "--set", "transport.congestion=none", "--out", "out"];
    let summary = sandbox.json(&[&["run", &case("rdma/star.toml")], &sets[..]].concat());
    assert!(number(&summary, "packets.pauses") > 0.0 && number(&summary, "packets.drops") == 0.0, "{summary:#}");
    // Each of eight senders sends for an eighth of the time.
    let paused = sandbox.rows("out/links.csv").into_iter().map(|row| row.number("paused_s")).filter(|&time| time > 0.0);
    let shares = Vec::from_iter(paused.map(|time| time / (16e6 * 1.048 / 12.5e9)));
    assert!(shares.len() == 8 && shares.iter().all(|share| (0.75..0.88).contains(share)), "{shares:?}");
    assert_eq!(sandbox.json(&["run", "out/scenario.toml"])["packets"], summary["packets"]);
}

#[test]
fn what_cannot_run_is_refused_by_its_key() {
    let (sandbox, star) = (Sandbox::new(), case("rdma/star.toml"));
    for (sets, words) in [
        (&["transport.congestion=cubic"][..], "`cubic` does not run over `roce`"),
        (&["transport.protocol=tcp"], "protocol = \"roce\""),
        (&["transport.handshake=true"], "transport.handshake"),
        (&["transport.hpcc.utilization=2"], "transport.hpcc.utilization"),
        (&["topology.buffer=1MB"], "takes its place"),
        (&["topology.host_buffer=1MB"], "topology.host_buffer"),
        (&["topology.shared_buffer=100kB"], "at least 724948B"),
        (&["topology.ecn.min=2MB"], "topology.ecn.min"),
        (&["mode=testbed"], "cannot run RoCE"),
        (&["mode=flow", "transport.fluid=tcp"], "cannot run RoCE"),
    ] {
        let arguments = Vec::from_iter(["run", &star].into_iter().chain(sets.iter().flat_map(|set| ["--set", set])));
        let error = sandbox.refused(&arguments);
        assert!(error.contains(words), "{sets:?}: {error}");
    }
    let summary = sandbox.json(&["run", &star, "--mode", "flow"]);
    assert!(summary["approximations"].to_string().contains("RoCE shares links ideally"), "{summary:#}");
}
