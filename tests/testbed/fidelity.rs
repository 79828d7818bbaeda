//! The testbed's verdict on itself, and on the machine.

use crate::harness::text;
use crate::runs::one_flow;
use crate::support::{Sandbox, number};

const BEYOND_ANY_MACHINE: &str = "mode = 'testbed'
    duration = '1s'
    topology = { kind = 'switch', hosts = 64, rate = '10Gbit/s' }
    workload.all = { kind = 'permutation', size = '10GB' }";

fn a_scenario_beyond_the_machine_is_flagged() {
    let sandbox = Sandbox::with_scenario(BEYOND_ANY_MACHINE);
    let fidelity = &sandbox.json(&["run", "scenario.toml"])["fidelity"];
    assert_eq!(fidelity["ok"], false);
    assert!(fidelity["reasons"][0].is_string(), "{fidelity}");
}

/// Another program may take the CPUs for a moment, and the verdict is then rightly bad, so there are three tries.
fn a_light_scenario_is_not() {
    let sandbox = Sandbox::with_scenario(&one_flow("rate = '20Mbit/s'", "2MB", ""));
    let mut verdicts = Vec::new();
    let is_ok = |_| {
        verdicts.push(sandbox.json(&["run", "scenario.toml"])["fidelity"].clone());
        verdicts.last().unwrap()["ok"] == true
    };
    assert!((0..3).any(is_ok), "{verdicts:?}");
}

fn the_doctor_tries_each_feature_and_measures_the_machine() {
    let report = Sandbox::new().json(&["doctor"]);
    assert_eq!(report["ok"], true);
    assert!(report["checks"].as_array().unwrap().iter().all(|check| check["ok"] == true), "{report:#}");
    assert!(number(&report, "capacity.round_trip_s") > 0.0);
    assert!(number(&report, "capacity.bits_per_second") == 100e9 || report["capacity"]["limit"].is_string());
    assert!(report["emulated_capacity"]["bits_per_second"].is_number(), "{report:#}");
}

fn an_emulated_network_beyond_the_machine_is_flagged() {
    let summary = Sandbox::with_scenario(BEYOND_ANY_MACHINE).json(&["run", "scenario.toml", "--set", "testbed.network=emulated"]);
    assert!(summary["fidelity"]["reasons"].to_string().contains("the thread that forwards packets"), "{summary:#}");
}

fn a_sweep_repeats_the_runs_that_lacked_it() {
    let sandbox = Sandbox::with_scenario(BEYOND_ANY_MACHINE);
    let sweep = ["compare", "scenario.toml", "--vary", "mode=flow,testbed", "--out", "out", "--shard", "1/1"];
    sandbox.ok(&sweep);
    let said = text(&sandbox.expect(&sweep, 0).stderr);
    assert!(said.contains("1 of 2 runs are stored already") && said.contains("a machine to themselves"), "{said}");
}

tests![
    an_emulated_network_beyond_the_machine_is_flagged,
    a_sweep_repeats_the_runs_that_lacked_it,
    a_scenario_beyond_the_machine_is_flagged,
    a_light_scenario_is_not,
    the_doctor_tries_each_feature_and_measures_the_machine,
];
