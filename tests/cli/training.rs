//! Training jobs.

use serde_json::Value;

use crate::collectives::{RATE, on_switch};
use crate::support::{Sandbox, assert_near, number};

/// The mean iteration, and the communication that it exposes.
fn iteration(hosts: usize, keys: &str) -> (f64, f64) {
    let keys = format!("kind = 'training'\nforward = '100ms'\nbackward = '200ms'\niterations = 3\n{keys}");
    let summary = on_switch(hosts, &keys).json(&["run", "scenario.toml"]);
    (number(&summary, "workloads.job.iteration_s"), number(&summary, "workloads.job.exposed_s"))
}

#[test]
fn a_pipeline_with_nothing_to_send_has_only_its_bubble() {
    for (stages, microbatches) in [(1, 1), (4, 8), (5, 2)] {
        let (time, exposed) = iteration(5, &format!("pipeline = {stages}\nmicrobatches = {microbatches}"));
        assert_near(time, f64::from(microbatches + stages - 1) * 0.3, 1e-9);
        assert!(exposed < 1e-9);
    }
}

#[test]
fn buckets_hide_all_but_the_last_of_the_gradients() {
    let all_reduce = 1.5 * 1e8 / RATE;
    for buckets in [1, 4] {
        let (time, exposed) = iteration(4, &format!("data = 4\ngradients = '100MB'\nbuckets = {buckets}"));
        assert_near(exposed, all_reduce / f64::from(buckets), 1e-6);
        assert_near(time, 0.3 + exposed, 1e-6);
    }
    // Buckets that come faster than they go wait their turn.
    assert_near(iteration(4, "data = 4\ngradients = '1GB'\nbuckets = 4").0, 0.15 + 10.0 * all_reduce, 1e-6);
}

#[test]
fn exchanges_within_a_stage_are_all_exposed() {
    let keys = "layers = 3\nactivations = '10MB'\nmicrobatches = 2";
    let bytes = 2.0 * 2.0 * 6.0 * 1e7;
    assert_near(iteration(4, &format!("{keys}\ntensor = 4")).1, 1.5 * bytes / RATE, 1e-6);
    assert_near(iteration(4, &format!("{keys}\nexpert = 4")).1, 0.75 * bytes / RATE, 1e-6);
    let shared = format!("{keys}\ntensor = 4\nranks_per_host = 4\nlocal_rate = '80Gbit/s'");
    assert_near(iteration(1, &shared).1, 1.5 * bytes / 1e10, 1e-6);
}

#[test]
fn the_slowest_rank_sets_the_pace_and_that_is_not_communication() {
    let (time, exposed) =
        iteration(16, "data = 16\ngradients = '1kB'\nstraggler = { kind = 'uniform', min = 1, max = 2 }");
    assert!((0.53..0.6).contains(&time) && exposed < 1e-4, "{time} and {exposed}");
}

#[test]
fn iterations_follow_one_another_and_the_report_draws_the_ranks() {
    let sandbox = Sandbox::new();
    let summary = sandbox.json(&["run", "training", "--out", "out"]);
    let mut rows = sandbox.rows("out/iterations.csv");
    rows.retain(|row| row["workload"] == *"language");
    assert!(rows.len() == 3 && rows.windows(2).all(|pair| pair[0]["end_s"] == pair[1]["start_s"]));
    assert_near(rows[2].number("end_s") / 3.0, number(&summary, "workloads.language.iteration_s"), 1e-9);
    assert_near(rows[1].number("end_s") - rows[1].number("start_s") - rows[1].number("exposed_s"), 11.0 * 0.006, 1e-6);
    let mut hosts: Vec<String> = sandbox.rows("out/ranks.csv").iter().map(|rank| rank["host"].into()).collect();
    hosts.sort();
    hosts.dedup();
    assert_eq!(hosts.len(), 32);
    sandbox.ok(&["report", "out"]);
    assert!(sandbox.read("out/plots/timeline-2.svg").contains("waiting for gradients"));
}

#[test]
fn spraying_and_placers_that_heed_the_traffic_beat_chance() {
    let means = |vary: &str| -> Vec<f64> {
        let comparison = Sandbox::new().json(&["compare", "training", "--seeds", "2", "--vary", vary]);
        let of_jobs = |row: &Value| number(row, "metrics.0.mean") + number(row, "metrics.1.mean");
        comparison["rows"].as_array().unwrap().iter().map(of_jobs).collect()
    };
    let placed = means("policy.placer=random,2d,least-delay,affinity");
    assert!(placed[1..].iter().all(|&mean| mean < 0.9 * placed[0]), "{placed:?}");
    let balanced = means("topology.balance=ecmp,spray");
    assert!(balanced[1] < balanced[0], "{balanced:?}");
}

#[test]
fn cross_traffic_ends_with_a_job_that_only_computes() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'flow'\ntopology = { kind = 'switch', hosts = 2, rate = '1Gbit/s' }\n\
         workload.cross = { kind = 'constant-rate', src = 'h0', dst = 'h1', rate = '1Mbit/s' }\n\
         workload.job = { kind = 'goal', path = 'job.goal' }",
    );
    sandbox.write("job.goal", "num_ranks 1\nrank 0 {\nl1: calc 2000000\n}\n");
    assert_eq!(number(&sandbox.json(&["run", "scenario.toml"]), "elapsed_s"), 0.002);
}
