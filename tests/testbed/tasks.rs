//! Tasks whose input crosses real sockets, and whose monitors read real counters.

use crate::harness::{assert_within, text};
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

const COMMANDS: &str = r#"mode = "testbed"
    topology = { kind = "switch", hosts = 2, rate = "20Mbit/s" }
    hosts.small = { on = "all", cpu = 0.1, memory = "100MB", disk_rate = "10MB/s" }
    workload.mine = { kind = "tasks", path = "tasks.csv" }
    policy.dispatcher = "bottleneck-aware""#;

fn a_command_runs_where_it_is_dispatched_and_its_use_is_monitored() {
    let sandbox = Sandbox::with_scenario(&format!(
        "{COMMANDS}\nworkload.hog = {{ kind = 'programs', run.spin = {{ on = 'h0', daemon = true, command = ['sh', '-c', 'while :; do :; done'] }} }}"
    ));
    let hold = "python3 -c 'import time; held = b\"\"x\"\" * 50_000_000; time.sleep(1.5)'";
    sandbox.write("tasks.csv", &format!("task,arrival_s,replicas,command\n$(a),1.5,h0,\"hostname; echo $RACKEM_TASK; {hold}\"\n"));
    sandbox.ok(&["run", "scenario.toml", "--allow-exec", "--out", "out"]);
    assert_eq!(sandbox.read("out/logs/mine.job.%24%28a%29.log"), "h1\n$(a)\n");
    assert_within(sandbox.rows("out/tasks.csv")[0].number("end_s"), 3.0..=8.0);
    let samples = sandbox.rows("out/severities.csv");
    let of = |host: &'static str| samples.iter().filter(move |row| &row["host"] == host);
    assert_within(of("h1").map(|row| row.number("memory")).fold(0.0, f64::max), 0.5..=0.9);
    assert!(of("h1").all(|row| &row["forecast"] == "0000") && of("h0").any(|row| row["forecast"].ends_with('4')));
}

fn a_command_that_fails_ends_the_run_with_its_log() {
    let sandbox = Sandbox::with_scenario(COMMANDS);
    sandbox.write("tasks.csv", "task,command,after\na,echo no input; exit 3,\nb,touch ran,a\n");
    let error = text(&sandbox.expect(&["run", "scenario.toml", "--allow-exec", "--out", "out"], 1).stderr);
    assert!(error.contains("the task `a` of `job` on h0 failed with status 3") && error.contains("no input"), "{error}");
    assert!(!sandbox.path("ran").exists());
}

tests![
    a_command_runs_where_it_is_dispatched_and_its_use_is_monitored: ["python3"],
    a_command_that_fails_ends_the_run_with_its_log,
    the_examples_finish_as_in_flow_mode,
    a_competing_flow_shows_in_the_monitor_and_turns_tasks_away,
];
