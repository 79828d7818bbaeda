//! What earlier releases wrote and accepted, which is never edited and must always work.
//!
//! `tests/released` has a result of each format, and in `interface` the first release's commands, keys, scenarios and API.

#[path = "../released/interface/rust_api.rs"]
mod rust_api;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, assert_near, example_program, number, rows};

fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

#[test]
fn stored_results_open_and_their_scenarios_run_as_before() {
    let folders =
        Vec::from_iter((1..).map(|format| released(&format!("{format}"))).take_while(|folder| folder.is_dir()));
    assert!(!folders.is_empty());
    for folder in folders {
        let stored: rackem::Summary = serde_json::from_slice(&fs::read(folder.join("summary.json")).unwrap()).unwrap();
        let sandbox = Sandbox::new();
        sandbox.ok(&["run", folder.join("scenario.toml").to_str().unwrap(), "--out", "out"]);
        let (before, now) = (rows(folder.join("flows.csv")), sandbox.rows("out/flows.csv"));
        assert_eq!([before.len(), now.len()], [stored.flows.finished as usize; 2]);
        before
            .iter()
            .zip(&now)
            .for_each(|(before, now)| assert_near(now.number("end_s"), before.number("end_s"), 1e-6));
        // A report adds its plots to the folder, so it is given a copy.
        fs::create_dir(sandbox.path("stored")).unwrap();
        for file in fs::read_dir(&folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            fs::copy(file.path(), sandbox.path("stored").join(file.file_name())).unwrap();
        }
        sandbox.ok(&["report", "stored", "--out", "report.html"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn every_command_and_flag_is_still_accepted() {
    // What stands before `--help` is parsed, and nothing is run.
    let sandbox = Sandbox::new();
    for line in fs::read_to_string(released("interface/commands.txt")).unwrap().lines() {
        assert!(sandbox.ok(&Vec::from_iter(line.split(' ').chain(["--help"]))).contains("Usage:"), "{line}");
    }
    sandbox.refused(&["run", "s.toml", "--gone", "--help"]);
    sandbox.refused(&["run", "s.toml", "--mode", "gone", "--help"]);
}

/// What a JSON Schema of scenarios allows and demands, by dotted keys such as `workload.*(incast).size`.
#[derive(Default)]
struct Keys {
    /// With the type or the value that each may have.
    allowed: BTreeSet<(String, String)>,
    required: BTreeSet<(String, String)>,
}

impl Keys {
    fn of(schema: &Value) -> Self {
        let mut keys = Self::default();
        keys.add("", schema, schema);
        keys
    }

    fn add(&mut self, key: &str, part: &Value, root: &Value) {
        let listed = |name: &str| match &part[name] {
            Value::Null => Vec::new(),
            Value::Array(items) => items.iter().collect(),
            single => vec![single],
        };
        let key = part["properties"]["kind"]["const"].as_str().map_or(key.into(), |kind| format!("{key}({kind})"));
        let values = ["type", "const", "enum"].into_iter().flat_map(listed).filter(|&value| value != "null");
        self.allowed.extend(values.map(|value| (key.clone(), value.to_string())));
        self.required.extend(listed("required").into_iter().map(|name| (key.clone(), name.to_string())));
        let referred = part["$ref"].as_str().map(|pointer| root.pointer(&pointer[1..]).unwrap());
        for same in ["allOf", "anyOf", "oneOf"].into_iter().flat_map(listed).chain(referred) {
            self.add(&key, same, root);
        }
        for any in ["items", "additionalProperties"].into_iter().flat_map(listed) {
            self.add(&format!("{key}.*"), any, root);
        }
        for (name, inner) in part["properties"].as_object().into_iter().flatten() {
            self.add(&format!("{key}.{name}"), inner, root);
        }
    }
}

#[test]
fn every_key_keeps_its_values_and_no_table_demands_more() {
    let before = Keys::of(&serde_json::from_slice(&fs::read(released("interface/schema.json")).unwrap()).unwrap());
    let now = Keys::of(&serde_json::from_str(&Sandbox::new().ok(&["schema"])).unwrap());
    assert!(before.allowed.contains(&(".workload.*(incast).size".into(), "\"string\"".into())));
    let lost = Vec::from_iter(before.allowed.difference(&now.allowed));
    assert!(lost.is_empty(), "{lost:?}");
    let is_old = |(table, _): &&(String, String)| before.allowed.contains(&(table.clone(), "\"object\"".into()));
    let demanded = Vec::from_iter(now.required.difference(&before.required).filter(is_old));
    assert!(demanded.is_empty(), "{demanded:?}");
}

#[test]
fn the_other_names_of_keys_which_no_schema_lists_still_work() {
    let sandbox = Sandbox::with_scenario(
        "topology = { kind = 'switch', hosts = 2, rate = '1Gbit/s' }
         workload.a = { kind = 'flows', list = [{ from = 0, to = 1, size = '1MB' }] }
         workload.b = { kind = 'constant-rate', from = 'h0', to = 'h1', rate = '1Mbit/s' }",
    );
    assert_eq!(number(&sandbox.json(&["run", "scenario.toml", "--mode", "flow"]), "flows.finished"), 1.0);
}

#[test]
fn the_built_in_scenarios_are_still_valid_and_keep_their_names() {
    let (sandbox, files) = (Sandbox::new(), Vec::from_iter(fs::read_dir(released("interface/scenarios")).unwrap()));
    assert_eq!(files.len(), 16);
    for file in files.into_iter().map(|entry| entry.unwrap().path()) {
        sandbox.ok(&["check", file.to_str().unwrap(), "--mode", "flow"]);
        sandbox.ok(&["example", file.file_stem().unwrap().to_str().unwrap()]);
    }
}

#[test]
fn the_example_of_a_policy_still_builds_and_schedules() {
    let sandbox = Sandbox::with_scenario(
        "mode = 'flow'
         topology = { kind = 'switch', hosts = 3, rate = '1MB/s', delay = '0s' }
         transport.header = '0B'
         workload.w = { kind = 'flows', list = [{ src = 1, dst = 0, size = '1MB' }, { src = 2, dst = 0, size = '1MB' }] }
         policy.scheduler = 'oldest-first'",
    );
    let program = example_program("released_policy");
    for (at_once, mean) in [(1, 1.5), (2, 2.0)] {
        let setting = format!("--set=policy.oldest-first.at_once={at_once}");
        let output =
            Command::new(&program).args(["run", "--json", &setting]).arg(sandbox.path("scenario.toml")).output();
        assert_near(number(&serde_json::from_slice(&output.unwrap().stdout).unwrap(), "coflows.mean_s"), mean, 1e-6);
    }
}
