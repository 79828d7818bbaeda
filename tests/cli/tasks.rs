//! Tasks on hosts: their timing, the dispatchers, the monitors and late binding.

use crate::support::{Row, Sandbox, assert_near, case, data, number};

/// Two racks of two hosts, whose links carry exactly 100 MB of payload a second.
const NETWORK: &str = r#"
    mode = "flow"
    topology = { kind = "leaf-spine", racks = 2, hosts_per_rack = 2, cores = 1, rate = "100MB/s", delay = "0s" }
    transport.header = "0B"
    workload.w = { kind = "tasks", path = "tasks.csv" }
"#;

fn graph(tasks: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(&format!("{NETWORK}\n{more}"));
    sandbox.write("tasks.csv", tasks);
    sandbox
}

fn run(sandbox: &Sandbox, settings: &[&str]) -> Vec<Row> {
    let sets = settings.iter().flat_map(|setting| ["--set", setting]);
    sandbox.ok(&["run", "scenario.toml", "--out", "out"].into_iter().chain(sets).collect::<Vec<_>>());
    sandbox.rows("out/tasks.csv")
}

#[track_caller]
fn assert_times(rows: &[Row], column: &str, expected: &[f64]) {
    assert_eq!(rows.len(), expected.len());
    rows.iter().zip(expected).for_each(|(row, &time)| assert_near(row.number(column), time, 1e-4));
}

fn column<'a>(rows: &'a [Row], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| &row[name]).collect()
}

#[test]
fn a_task_fetches_from_the_nearest_replica_computes_and_feeds_one_shuffle() {
    let sandbox = graph(
        "task,work_s,on,input_bytes,replicas,output_bytes,after\n\
         map,2,h0,100MB,h3 h1,50MB,\nleft,1,h2,,,,map\nright,3,h3,,,,map\n",
        "",
    );
    let tasks = run(&sandbox, &["policy.dispatcher=fifo"]);
    assert_times(&tasks, "compute_start_s", &[1.0, 4.0, 4.0]);
    assert_times(&tasks, "end_s", &[3.0, 5.0, 7.0]);
    assert_eq!(column(&tasks, "locality"), ["rack", "", ""]);
    assert_eq!(column(&sandbox.rows("out/flows.csv"), "src"), ["h1", "h0", "h0"]);
    assert_eq!(column(&sandbox.rows("out/coflows.csv"), "width"), ["1", "2"]);
    assert_times(&sandbox.rows("out/jobs.csv"), "completion_s", &[7.0]);
}

#[test]
fn tasks_that_want_more_than_is_left_slow_in_proportion() {
    let sandbox = graph(
        "task,work_s,on,cpu,cores,disk\na,1,h0,0.5,,\nb,2,h0,,4,\nc,1,h0,,,0.2\n",
        r#"[hosts.a]
           on = "h0"
           slots = 3
           cpu = 8
           background = { kind = "bursts", level = 0.75, share = 1, mean_length = "1s", resource = "cpu" }"#,
    );
    assert_times(&run(&sandbox, &[]), "end_s", &[4.0, 6.0, 1.0]);
}

#[test]
fn locality_waits_at_each_level() {
    let sandbox = graph("task,work_s,replicas\na,20,h0\nb,20,h0\nc,20,h0\n", "");
    let tasks = run(&sandbox, &[]);
    assert_eq!(column(&tasks, "locality"), ["host", "rack", "anywhere"]);
    assert_times(&tasks, "start_s", &[0.0, 3.0, 6.0]);
}

const BUSY_H0: &str = r#"
    hosts.busy = { on = "h0", background = { kind = "bursts", level = 0.9, share = 1, mean_length = "1s", resource = "memory" } }
    policy.dispatcher = "bottleneck-aware"
"#;

#[test]
fn bottleneck_aware_uses_a_bottleneck_last_but_never_idles_it() {
    let sandbox = graph("task,work_s,replicas\na,5,h0\nb,5,h0\nc,5,h0\nd,5,h0\n", BUSY_H0);
    let tasks = run(&sandbox, &[]);
    assert_eq!(column(&tasks, "host"), ["h1", "h2", "h3", "h0"]);
    assert_times(&tasks, "start_s", &[0.0; 4]);
    assert_eq!(&sandbox.rows("out/severities.csv")[0]["state"], "0400");
    assert_times(&run(&sandbox, &["policy.late_binding=true"]), "start_s", &[0.0; 4]);
    assert_times(&run(&sandbox, &["policy.late_binding=always"]), "start_s", &[1.0; 4]);
}

const RIVAL: &str = r#"
    workload.rival = { kind = "flows", list = [{ src = "h3", dst = "h0", size = "500MB", start = "1s" }] }
    policy.dispatcher = "bottleneck-aware"
"#;

#[test]
fn a_competing_flow_turns_tasks_away_and_late_binding_catches_its_start() {
    let sandbox = graph("job,arrival_s,task,work_s,replicas\nearly,1.1,a,0.1,h0\nlate,4.5,b,0.1,h0\n", RIVAL);
    assert_eq!(column(&run(&sandbox, &[]), "host"), ["h0", "h1"]);
    let watched = run(&sandbox, &["policy.late_binding=always"]);
    assert_eq!((column(&watched, "host"), column(&watched, "put_back")), (vec!["h1", "h1"], vec!["1", "0"]));
}

#[test]
fn the_dispatcher_knows_only_the_reports_that_have_arrived() {
    let sandbox = graph("job,arrival_s,task,work_s,replicas\na,3.5,a,0.1,h0\nb,4.5,a,0.1,h0\n", RIVAL);
    assert_eq!(column(&run(&sandbox, &[]), "host"), ["h1", "h1"]);
    assert_eq!(column(&run(&sandbox, &["policy.monitor.interval=4s"]), "host"), ["h0", "h1"]);
    assert_eq!(column(&run(&sandbox, &["policy.monitor.delay=2s"]), "host"), ["h0", "h1"]);
    run(&sandbox, &["policy.monitor.noise=0.5"]);
    let idle = sandbox.rows("out/severities.csv").into_iter().filter(|row| &row["host"] == "h2");
    assert!(idle.clone().all(|row| &row["state"] == "0000") && idle.clone().any(|row| &row["forecast"] != "0000"));
}

#[test]
fn a_host_sends_back_at_once_only_a_task_that_it_would_slow() {
    let sandbox = graph(
        "job,arrival_s,task,work_s,cpu,replicas\nlight,1,a,1,0.05,h0\nheavy,3,a,1,0.5,h0\n",
        "hosts.a = { on = 'h0', background = { kind = 'bursts', base = 0.9, level = 0.9, share = 0, mean_length = '1s' } }
        policy = { dispatcher = 'bottleneck-aware', monitor.delay = '100s' }",
    );
    assert_times(&run(&sandbox, &[]), "end_s", &[2.0, 8.0]);
    let tasks = run(&sandbox, &["policy.late_binding=true"]);
    assert_eq!((column(&tasks, "host"), column(&tasks, "put_back")), (vec!["h0", "h1"], vec!["0", "1"]));
    assert_times(&tasks, "end_s", &[2.0, 4.0]);
}

#[test]
fn the_watch_overlaps_the_fetch_which_a_new_bottleneck_ends() {
    let rival =
        "workload.rival = { kind = 'flows', list = [{ src = 'h2', dst = 'h0', size = '900MB', start = '10s' }] }";
    let sandbox = graph(
        "job,arrival_s,task,work_s,on,input_bytes,replicas\nstays,0,a,1,h0 h1,200MB,h3\nleaves,10.5,a,1,h0 h1,200MB,h3\n",
        &format!(
            "{rival}\npolicy = {{ dispatcher = 'bottleneck-aware', late_binding = true, monitor.interval = '1min' }}"
        ),
    );
    let tasks = run(&sandbox, &[]);
    assert_eq!((column(&tasks, "host"), column(&tasks, "put_back")), (vec!["h0", "h1"], vec!["0", "1"]));
    assert_times(&tasks, "start_s", &[0.0, 11.5]);
    assert_times(&tasks[..1], "end_s", &[3.0]);
    assert_times(&tasks, "fetched_bytes", &[200e6, 250e6]);
}

#[test]
fn a_command_needs_the_testbed_and_leave_or_else_a_time_to_stand_in() {
    let sandbox = graph("task,work_s,command\na,2,touch ran\n", "");
    assert_times(&run(&sandbox, &[]), "end_s", &[2.0]);
    assert!(sandbox.refused(&["run", "scenario.toml", "--mode", "testbed"]).contains("--allow-exec"));
    assert!(!sandbox.path("ran").exists());
    assert!(graph("task,command\na,true\n", "").refused(&["run", "scenario.toml"]).contains("`a` has only a command"));
}

#[test]
fn forecasts_leave_out_the_load_of_the_runs_own_tasks() {
    let sandbox = graph("task,work_s,on,input_bytes,replicas,cpu\na,3,h0,300MB,h3,1\n", "policy.forecaster = 'last'");
    run(&sandbox, &["policy.dispatcher=fifo"]);
    let rows = sandbox.rows("out/severities.csv");
    let states = column(&rows, "state");
    assert!(states.contains(&"4000") && states.contains(&"0004"), "{states:?}");
    assert!(column(&rows, "forecast").iter().all(|&forecast| forecast == "0000"));
}

#[test]
fn background_on_the_network_slows_any_workload_and_multiplies_with_events() {
    let sandbox = Sandbox::with_scenario(&NETWORK.replace(
        r#"{ kind = "tasks", path = "tasks.csv" }"#,
        r#"{ kind = "flows", list = [{ src = "h0", dst = "h1", size = "100MB" }] }
           hosts.a = { on = "h0", background = { kind = "bursts", base = 0.5, level = 0.5, share = 0, mean_length = "1s" } }
           event = [{ at = "1s", link = ["h0", "tor0"], share = 0.5 }]"#,
    ));
    assert_near(number(&sandbox.json(&["run", "scenario.toml"]), "flows.max_s"), 3.0, 1e-4);
}

#[test]
fn a_sawtooth_climbs_and_a_series_is_replayed() {
    let sandbox = graph(
        "task,work_s\na,11.5\n",
        "hosts.a = { on = 'h0', background = { kind = 'sawtooth', base = 0.1, level = 0.9, period = '40s' } }
         hosts.b = { on = 'h1', background = { kind = 'series', path = 'load.csv', step = '1s' } }",
    );
    sandbox.write("load.csv", "time,value\n0,10\n300,50\n600,90\n");
    run(&sandbox, &[]);
    let rows = sandbox.rows("out/severities.csv");
    let steps = |host: &str, metric| {
        let samples: Vec<f64> = rows.iter().filter(|row| row["host"] == *host).map(|row| row.number(metric)).collect();
        samples.windows(2).map(|pair| ((pair[1] - pair[0]) * 100.0).round() as i32).collect::<Vec<_>>()
    };
    for (steps, rise, fall) in [(steps("h0", "memory"), 2, -78), (steps("h1", "cpu"), 40, -80)] {
        assert!(steps.len() == 11 && steps.iter().all(|&step| step == rise || step == fall), "{steps:?}");
    }
}

#[test]
fn rates_between_regions_wander_within_their_variation() {
    let sandbox = Sandbox::with_scenario(
        r#"mode = "flow"
           topology = { kind = "regions", path = "mesh.csv", hosts_per_region = 1, rate = "10Gbit/s" }
           workload.w = { kind = "flows", list = [{ src = "h0", dst = "h1", size = "100GB" }] }"#,
    );
    sandbox.write("mesh.csv", "src,dst,rtt_ms,gbps\neast,west,10,1\n");
    let time = |setting| number(&sandbox.json(&["run", "scenario.toml", "--set", setting]), "flows.max_s");
    assert_near(time("topology.variation=0") / time("topology.variation=0.5"), 0.75, 0.07);
}

#[test]
fn workloads_share_slots_and_failed_tasks_are_tried_again() {
    let sandbox = graph("task,work_s,on\na,2,h0\n", "workload.v = { kind = 'tasks', path = 'tasks.csv' }");
    assert_times(&run(&sandbox, &[]), "end_s", &[2.0, 4.0]);
    let summary = sandbox.json(&["run", "queries", "--set", "workload.queries.failure_rate=0.5"]);
    assert_eq!(
        (number(&summary, "jobs.finished"), summary["tasks"]["finished"].clone()),
        (8.0, summary["tasks"]["count"].clone())
    );
    assert_near(number(&summary, "tasks.retries"), number(&summary, "tasks.count"), 0.3);
}

#[test]
fn duration_reports_what_did_not_finish() {
    let sandbox = graph("job,arrival_s,task,work_s\na,0,x,1\nb,0,x,9\nc,8,x,1\n", "duration = '5s'");
    assert_eq!(column(&run(&sandbox, &[]), "end_s"), ["1", "", ""]);
    assert_eq!(column(&sandbox.rows("out/jobs.csv"), "finished_tasks"), ["1", "0", "0"]);
}

#[test]
fn a_graph_that_cannot_run_is_refused() {
    let no_slots = "event = [{ at = '0s', on = 'all', free_slots_per_rack = 0 }]";
    for (tasks, more, message) in [
        (
            "task,work_s,after\nz,1,\na,1,c z\nb,1,a\nc,1,b\n",
            "",
            "tasks.csv:3: after: these tasks form a cycle, so none can start: `a` after `c` after `b` after `a`",
        ),
        ("task,work_s,after\na,1,a\n", "", "`a` after `a`"),
        ("task,work_s,after\nload,1,\nb,1,laod\n", "", "did you mean `load`?"),
        ("task,work_s\na,1\na,2\n", "", "tasks.csv:3: task: `a` is in the same job on line 2"),
        ("task,work_s,cpu\na,1,1.5\n", "", "the task `a` fits nowhere"),
        ("task,work_s,memory_bytes\na,1,9GB\n", "hosts.a = { on = 'all', memory = '8GB' }", "fits nowhere"),
        ("task,gflop\na,1\n", "", "has a slot and `gflops`"),
        ("task,work_s,on\na,1,h1\n", "hosts.a = { on = 'h1', slots = 0 }", "the task `a` fits nowhere"),
        ("task,work_s\na,1\n", no_slots, "the task `a` of `job` waits, and it fits nowhere"),
        ("task,gflop\na,1e300\n", "hosts.a = { on = 'all', gflops = 1 }", "more than 100 days"),
        ("task,work_s\na,1\n", "policy.late_binding = 'often'", "true, false or \"always\""),
        ("task,work_s\n", "", "there are no tasks"),
    ] {
        let error = graph(tasks, more).refused(&["run", "scenario.toml"]);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_examples_agree_between_the_simulated_modes_and_repeat() {
    for example in ["queries", "energy"] {
        let time = |mode| number(&Sandbox::new().json(&["run", example, "--mode", mode]), "tasks.mean_processing_s");
        assert_near(time("packet"), time("flow"), 0.2);
        assert_eq!(time("flow"), time("flow"));
    }
}

#[test]
#[cfg_attr(not(public_data), ignore = "RACKEM_DATA is not set")]
fn avoiding_bottlenecks_shortens_wide_area_queries() {
    let regions = data("ec2-regions/nine_regions.csv");
    let median = |dispatcher: &str| {
        let settings = [
            format!("topology.path={regions}"),
            "workload.queries.count=60".into(),
            "policy.forecaster=last".into(),
            format!("policy.dispatcher={dispatcher}"),
        ];
        let mut command = vec!["run".to_owned(), case("policies/wide-area-queries.toml")];
        command.extend(settings.map(|setting| format!("--set={setting}")));
        number(&Sandbox::new().json(&command.iter().map(String::as_str).collect::<Vec<_>>()), "jobs.p50_s")
    };
    assert!(median("bottleneck-aware") < 0.8 * median("locality"));
}
