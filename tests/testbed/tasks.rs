//! Tasks whose input crosses real sockets, and whose monitors read real counters.

use crate::harness::assert_within;
use crate::support::{Sandbox, assert_near, number};

fn the_examples_finish_as_in_flow_mode() {
    for (example, key) in [("queries", "tasks.mean_processing_s"), ("energy", "energy.joules")] {
        let [real, fluid] = ["testbed", "flow"].map(|mode| Sandbox::new().json(&["run", example, "--mode", mode]));
        assert_eq!(real["tasks"]["finished"], fluid["tasks"]["count"]);
        assert_near(number(&real, key), number(&fluid, key), 0.5);
    }
}

fn a_competing_flow_shows_in_the_monitor_and_turns_tasks_away() {
    let sandbox = Sandbox::with_scenario(
        r#"mode = "testbed"
           topology = { kind = "switch", hosts = 3, rate = "20Mbit/s" }
           workload.rival = { kind = "flows", list = [{ src = "h2", dst = "h0", size = "8MB" }] }
           workload.mine = { kind = "tasks", path = "tasks.csv" }
           policy.dispatcher = "bottleneck-aware""#,
    );
    sandbox.write(
        "tasks.csv",
        "job,arrival_s,task,work_s,input_bytes,replicas\nbefore,0,a,0.1,10kB,h0\nduring,2.5,a,0.1,10kB,h0\n",
    );
    sandbox.ok(&["run", "scenario.toml", "--out", "out"]);
    let tasks = sandbox.rows("out/tasks.csv");
    assert_eq!([&tasks[0]["host"], &tasks[1]["host"]], ["h0", "h1"]);
    let samples = sandbox.rows("out/severities.csv");
    let highest = |host: &str| {
        samples.iter().filter(|row| row["host"] == *host).map(|row| row.number("network")).fold(0.0, f64::max)
    };
    assert_within(highest("h0"), 0.6..=1.0);
    assert_within(highest("h1"), 0.0..=0.2);
}

tests![the_examples_finish_as_in_flow_mode, a_competing_flow_shows_in_the_monitor_and_turns_tasks_away];
