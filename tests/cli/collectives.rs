//! Collectives, schedules, and the traffic of papers on transports.

use std::collections::BTreeSet;

use crate::support::{Sandbox, assert_near, number};

/// The payload bytes a second of a link of 10 Gbit/s.
pub const RATE: f64 = 1.25e9 * 1448.0 / 1514.0;

/// `workload` has the keys of the workload `job`.
pub fn on_switch(hosts: usize, workload: &str) -> Sandbox {
    Sandbox::with_scenario(&format!(
        "mode = 'flow'\ntopology = {{ kind = 'switch', hosts = {hosts}, rate = '10Gbit/s', delay = '0s' }}\n\
         [workload.job]\n{workload}"
    ))
}

#[test]
fn the_closed_forms_hold_in_flow_mode() {
    for n in [2, 7, 16] {
        for (op, algorithm, laps) in [
            ("all-reduce", "ring", 2.0),
            ("all-reduce", "halving-doubling", 2.0),
            ("all-reduce", "direct", 2.0),
            ("reduce-scatter", "ring", 1.0),
            ("all-gather", "halving-doubling", 1.0),
            ("all-to-all", "direct", 1.0),
            ("all-to-all", "ring", 1.0),
        ] {
            let keys =
                format!("kind = 'collective'\nop = '{op}'\nalgorithm = '{algorithm}'\nsize = '100MB'\ncount = 2");
            let summary = on_switch(n, &keys).json(&["run", "scenario.toml"]);
            let time = laps * (n - 1) as f64 / n as f64 * 1e8 / RATE;
            assert_eq!((number(&summary, "jobs.finished"), number(&summary, "coflows.finished")), (2.0, 2.0));
            assert_near(number(&summary, "jobs.mean_s"), time, 1e-5);
            assert_near(number(&summary, "workloads.job.algorithm_bps"), 8e8 / time, 1e-5);
            assert_near(number(&summary, "workloads.job.bus_bps"), 8.0 * RATE, 1e-5);
        }
    }
}

#[test]
fn a_chain_and_a_tree_are_pipelined() {
    let time = |keys: &str| {
        let sandbox = on_switch(9, &format!("kind = 'collective'\nsize = '100MB'\nchunk = '1MB'\n{keys}"));
        number(&sandbox.json(&["run", "scenario.toml"]), "jobs.mean_s") / (1e8 / RATE)
    };
    assert_near(time("op = 'broadcast'"), 1.07, 1e-6);
    assert_near(time("op = 'all-reduce'\nalgorithm = 'tree'"), 2.0, 0.1);
}

#[test]
fn lasting_connections_bring_packet_mode_near_the_closed_form() {
    let sandbox = on_switch(6, "kind = 'collective'\nop = 'all-reduce'\nsize = '24MB'");
    let time = |more: &[&str]| {
        let run = [
            "run",
            "scenario.toml",
            "--mode",
            "packet",
            "--set",
            "topology.delay=20us",
            "--set",
            "topology.queue=fair",
        ];
        number(&sandbox.json(&[&run, more].concat()), "jobs.mean_s") / (4e7 / RATE)
    };
    let (lasting, fresh) = (time(&[]), time(&["--set", "workload.job.transport.reuse=false"]));
    assert!((1.0..1.05).contains(&lasting) && fresh > lasting + 0.02, "{lasting} and {fresh}");
}

#[test]
fn a_placer_places_the_ranks_of_a_ring_once() {
    for keys in ["kind = 'ring-allreduce'\nhosts = 'h0..h15'", "kind = 'collective'\nop = 'all-reduce'\nranks = 16"] {
        for placer in ["random", "neat", "2d", "least-delay", "affinity"] {
            let sandbox = on_switch(128, &format!("{keys}\nsize = '1MB'\ncount = 2\nplacer = '{placer}'"));
            sandbox.ok(&["run", "scenario.toml", "--out", "out"]);
            let senders: BTreeSet<String> =
                sandbox.rows("out/flows.csv").iter().map(|flow| flow["src"].into()).collect();
            assert_eq!(senders, sandbox.rows("out/ranks.csv").iter().map(|rank| rank["host"].into()).collect());
            assert_eq!(senders.len(), 16, "{placer}");
        }
    }
}

#[test]
fn each_channel_takes_a_rail_of_its_own() {
    let bus = |channels: &str| {
        let run = ["run", "collective", "--set", channels, "--set", "topology.delay=0s"];
        number(&Sandbox::new().json(&run), "workloads.sum.bus_bps") / (80.0 * RATE)
    };
    assert_near(bus("workload.sum.channels=1"), 1.0, 0.01);
    assert_near(bus("workload.sum.channels=4"), 4.0, 0.01);
}

#[test]
fn a_schedule_takes_as_long_as_its_critical_path() {
    let sandbox = on_switch(2, "kind = 'goal'\npath = 'ping.goal'\nstart = '1s'");
    let schedule = "num_ranks 2\nrank 0 {\nl1: calc 2000000\nl2: send 1000000b to 1 tag 1\nl3: recv 3000000b from 1 tag 2\n\
        l2 requires l1\n}\nrank 1 {\nl1: recv 1000000b from 0 tag 1\nl2: calc 500000\nl3: send 3000000b to 0 tag 2\n\
        l2 requires l1\nl3 requires l2\n}\n";
    sandbox.write("ping.goal", schedule);
    assert_near(number(&sandbox.json(&["run", "scenario.toml"]), "jobs.mean_s"), 0.0025 + 4e6 / RATE, 1e-6);
    sandbox.write("ping.goal", &schedule.replacen("l2 requires l1", "l2 requires l3", 1));
    assert!(sandbox.refused(&["check", "scenario.toml"]).contains("ping.goal:4: there is a cycle"));
}

#[test]
fn flows_that_stop_report_their_throughput() {
    let sandbox = Sandbox::new();
    for (mode, tolerance) in [("flow", 1e-3), ("packet", 0.15)] {
        let summary = sandbox.json(&["run", "staircase", "--mode", mode, "--out", "out"]);
        assert_eq!((number(&summary, "elapsed_s"), number(&summary, "flows.finished")), (0.7, 0.0));
        for (flow, twelfths) in sandbox.rows("out/flows.csv").iter().zip([25.0, 17.0, 17.0, 25.0]) {
            assert_near(flow.number("throughput_bps"), 0.8 * RATE * twelfths / 48.0, tolerance);
            assert_eq!(flow["bytes"], flow["delivered_bytes"]);
        }
    }
}

#[test]
fn a_flow_in_a_table_ends_or_stops_whichever_is_first() {
    let sandbox = on_switch(6, "kind = 'flows'\npath = 'flows.csv'");
    sandbox.write("flows.csv", "src,dst,bytes,start_s,stop_s\n0,1,1000,0,9\n2,3,1e10,1,2\n4,5,,0,0.5\n");
    let summary = sandbox.json(&["run", "scenario.toml", "--out", "out", "--set", "policy.scheduler=varys"]);
    assert_eq!((number(&summary, "elapsed_s"), number(&summary, "flows.finished")), (2.0, 1.0));
    for (flow, bytes) in sandbox.rows("out/flows.csv").iter().zip([1000.0, RATE, RATE / 2.0]) {
        assert_near(flow.number("delivered_bytes"), bytes, 1e-6);
    }
    sandbox.write("flows.csv", "src,dst,bytes,start_s,stop_s\n0,1,,2,1\n");
    assert!(sandbox.refused(&["run", "scenario.toml"]).contains("flows.csv:2: the flow would stop at 1"));
}
