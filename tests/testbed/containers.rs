//! Placed containers that call each other over real TCP.

use crate::support::{Sandbox, number};

fn the_better_placement_has_the_shorter_flows() {
    let [good, bad] = ["policy.placer=affinity", "policy.placer=random"]
        .map(|placer| Sandbox::new().json(&["run", "services", "--mode", "testbed", "--set", placer]));
    for key in ["flows.mean_s", "jobs.p99_s"] {
        assert!(number(&good, key) < number(&bad, key), "{key}: {good:#} against {bad:#}");
    }
}

fn the_combined_example_finishes() {
    let summary = Sandbox::new().json(&["run", "combined", "--mode", "testbed"]);
    for workload in ["services", "queries"] {
        let [count, finished] =
            ["count", "finished"].map(|key| number(&summary, &format!("workloads.{workload}.jobs.{key}")));
        assert!(count > 0.0 && finished == count, "{workload}: {finished} of {count}");
    }
}

tests![the_better_placement_has_the_shorter_flows, the_combined_example_finishes];
