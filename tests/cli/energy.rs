//! Joules, and the dispatchers that save them.

use serde_json::Value;

use crate::support::{Sandbox, assert_near, case, number};

const TWO_HOSTS: &str = r#"
    mode = "flow"
    topology = { kind = "switch", hosts = 2, rate = "1Gbit/s" }
    hosts.fast = { on = "h0", gflops = 100, busy_power = "200W", idle_power = "20W" }
    hosts.frugal = { on = "h1", gflops = 50, busy_power = "50W", idle_power = "10W" }
    workload.w = { kind = "tasks", path = "tasks.csv" }
"#;

fn two_hosts(settings: &[&str]) -> Value {
    let sandbox = Sandbox::with_scenario(TWO_HOSTS);
    sandbox.write("tasks.csv", "job,task,gflop\na,x,200\nb,x,600\nc,x,100\n");
    let sets = settings.iter().flat_map(|setting| ["--set", setting]);
    sandbox.json(&["run", "scenario.toml"].into_iter().chain(sets).collect::<Vec<_>>())
}

fn three_reducers(settings: &[&str]) -> Value {
    let (path, sets) = (case("policies/three-reducers.toml"), settings.iter().flat_map(|setting| ["--set", setting]));
    Sandbox::new().json(&["run", &path].into_iter().chain(sets).collect::<Vec<_>>())
}

#[test]
fn joules_equal_a_calculation_by_hand() {
    // The seconds that each host is busy. Both draw their idle power until the later one ends.
    for (dispatcher, fast, frugal) in [("fifo", 3.0, 12.0), ("sjf", 7.0, 4.0), ("ece", 3.0, 12.0), ("ece2", 6.0, 6.0)] {
        let energy = &two_hosts(&[&format!("policy.dispatcher={dispatcher}")])["energy"];
        assert_near(number(energy, "joules"), 180.0 * fast + 40.0 * frugal + 30.0 * f64::max(fast, frugal), 1e-9);
        assert_eq!(number(energy, "gflop"), 900.0);
    }
}

#[test]
fn power_and_speed_are_in_proportion_to_the_slots_in_use() {
    let summary = two_hosts(&["policy.dispatcher=fifo", "hosts.fast.slots=4"]);
    assert_near(number(&summary, "elapsed_s"), 24.0, 1e-9);
    assert_near(number(&summary, "energy.joules"), 45.0 * (8.0 + 24.0 + 4.0) + 30.0 * 24.0, 1e-9);
}

#[test]
fn a_run_without_tasks_draws_idle_power() {
    let sandbox = Sandbox::with_scenario(
        &TWO_HOSTS.replace(r#""tasks", path = "tasks.csv""#, r#""incast", receiver = "h0", senders = 1, size = "1GB""#),
    );
    let summary = sandbox.json(&["run", "scenario.toml"]);
    assert_near(number(&summary, "energy.joules"), 30.0 * number(&summary, "elapsed_s"), 1e-9);
}

#[test]
fn slack_comes_within_a_hundredth_of_the_bound_in_the_time_allowed() {
    for (slack, bound) in [(1.5, 17_713.0), (2.0, 15_370.0), (4.0, 9_853.0)] {
        for seed in 1..=3 {
            let summary = three_reducers(&[&format!("policy.ece.slack={slack}"), &format!("seed={seed}")]);
            assert_eq!((number(&summary, "coflows.finished"), number(&summary, "flows.finished")), (25.0, 730.0));
            assert_near(number(&summary, "energy.gflop"), 73_000.0, 1e-9);
            assert_near(number(&summary, "energy.joules"), bound, 0.01);
            assert!(number(&summary, "elapsed_s") <= 1.001 * slack * 22.744);
        }
    }
}

#[test]
fn a_coflow_that_finds_no_room_is_incomplete() {
    let summary = three_reducers(&["workload.batch.queue_length=3"]);
    let counts = ["coflows.count", "coflows.finished", "tasks.finished", "jobs.count", "jobs.finished"];
    assert_eq!(counts.map(|key| number(&summary, key)), [25.0, 18.0, 18.0, 5.0, 3.0]);
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    for (setting, message) in [
        ("policy.ece.slack=0.5", "policy.ece.slack: must be at least 1"),
        ("workload.batch.reducers=h1..h4", "h1 has no `gflops`"),
        ("workload.batch.flows=3", "one for each coflow"),
        ("workload.batch.flows=100000000000", "the limit is"),
        ("hosts.altra.idle_power=800W", "more when idle than when busy"),
    ] {
        let error = Sandbox::new().refused(&["run", &case("policies/three-reducers.toml"), "--set", setting]);
        assert!(error.contains(message), "{error}");
    }
}
