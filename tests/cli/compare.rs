//! `rackem compare`, and sweeps that are stored, resumed and sharded.

use std::process::Stdio;
use std::time::Duration;

use crate::support::{Sandbox, assert_near, number};

/// At 1 MB/s, coflows of 100 s and 10 s on the same port: shared they end at 110 s and 20 s, in turn at 110 s and 10 s.
const TWO_COFLOWS: &str = r#"
mode = "flow"
topology = { kind = "switch", hosts = 3, rate = "8Mbit/s", delay = "0s" }
transport = { header = "0B" }
workload.w = { kind = "flows", path = "flows.csv" }
"#;

const JITTERED: &str = r#"
topology = { kind = "switch", hosts = 9, rate = "1Gbit/s" }
workload.w = { kind = "incast", receiver = "h0", senders = 8, size = "3MB", jitter = "10ms" }
"#;

const SWEEP: [&str; 6] = ["compare", "scenario.toml", "--vary", "topology.queue=fifo,fair", "--seeds", "12"];

fn two_coflows() -> Sandbox {
    let sandbox = Sandbox::with_scenario(TWO_COFLOWS);
    sandbox.write("flows.csv", "src,dst,bytes\nh0,h2,100e6\nh1,h2,10e6\n");
    sandbox
}

fn stored(sandbox: &Sandbox) -> usize {
    let files = std::fs::read_dir(sandbox.path("out/runs")).into_iter().flatten();
    files.filter(|file| file.as_ref().unwrap().path().extension().is_some()).count()
}

#[test]
fn rows_have_means_ratios_and_paired_coflows() {
    let table =
        two_coflows().json(&["compare", "scenario.toml", "--vary", "policy.scheduler=fair,varys", "--seeds", "2"]);
    assert_near(number(&table, "rows.0.metrics.0.mean"), 65.0, 1e-6);
    assert_near(number(&table, "rows.1.metrics.0.ratio"), 60.0 / 65.0, 1e-6);
    for (group, (name, ratio)) in [("all", 0.75), ("large", 1.0), ("small", 0.5)].into_iter().enumerate() {
        assert_eq!(table["rows"][1]["paired"][group]["coflows"], name);
        assert_near(number(&table, &format!("rows.1.paired.{group}.mean_ratio")), ratio, 1e-6);
    }
    assert!(table["notes"][0].as_str().unwrap().contains("seed changes nothing"));
}

#[test]
fn coflows_that_share_an_id_are_not_paired() {
    let table = Sandbox::new().json(&["compare", "services", "--mode", "flow", "--vary", "policy.placer=sbp,random"]);
    assert_eq!(table["rows"][1]["paired"], serde_json::json!([]));
}

#[test]
fn several_keys_give_every_combination_in_each_format() {
    let sandbox = two_coflows();
    let sweep = [
        "compare",
        "scenario.toml",
        "--vary",
        "topology.rate=8Mbit/s,16Mbit/s",
        "--vary",
        "policy.scheduler=fair,varys",
    ];
    sandbox.write("table.csv", &sandbox.ok(&[&sweep[..], &["--format", "csv", "--metric", "flows.mean_s"]].concat()));
    let means: Vec<f64> =
        sandbox.rows("table.csv").iter().map(|row| (row.number("flows.mean_s") * 10.0).round()).collect();
    assert_eq!(means, [650.0, 600.0, 325.0, 300.0]);
    assert!(
        sandbox.ok(&[&sweep[..], &["--format", "markdown"]].concat()).contains("| 16Mbit/s | varys | 30.00 | 0.462 |")
    );
}

#[test]
fn mistakes_are_found_before_any_run() {
    let sandbox = two_coflows();
    let error = sandbox.refused(&["compare", "scenario.toml", "--vary", "policy.scheduler=fair,vary", "--out", "out"]);
    assert!(error.contains("`varys`") && !sandbox.path("out").exists(), "{error}");
    assert!(sandbox.refused(&["compare", "scenario.toml", "--metric", "flows.mean"]).contains("`flows.mean_s`"));
    assert!(sandbox.refused(&["compare", "scenario.toml", "--out", "out", "--shard", "0/2"]).contains("from 1 to N"));
}

#[test]
fn a_killed_sweep_and_a_sharded_one_give_the_table_of_an_unbroken_one() {
    let unbroken = Sandbox::with_scenario(JITTERED).json(&SWEEP);
    assert!(number(&unbroken, "rows.0.metrics.0.ci95") > 0.0);
    let stored_sweep = [&SWEEP[..], &["--out", "out"]].concat();

    let killed = Sandbox::with_scenario(JITTERED);
    let mut child = killed.command(&stored_sweep).args(["--jobs", "1"]).stdout(Stdio::null()).spawn().unwrap();
    while stored(&killed) < 2 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(killed.json(&stored_sweep), unbroken);

    let sharded = Sandbox::with_scenario(JITTERED);
    for (shard, so_far) in [("3/5", 5), ("5/5", 9), ("1/5", 14), ("2/5", 19), ("4/5", 24)] {
        sharded.ok(&[&stored_sweep[..], &["--shard", shard]].concat());
        assert_eq!(stored(&sharded), so_far);
    }
    let gathered = sharded.expect(&stored_sweep, 0);
    assert!(String::from_utf8_lossy(&gathered.stderr).contains("24 of 24 runs are stored already"));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&sharded.read("out/comparison.json")).unwrap(), unbroken);
}

#[test]
fn a_changed_input_file_is_run_again() {
    let sandbox = two_coflows();
    let mean = || number(&sandbox.json(&["compare", "scenario.toml", "--out", "out"]), "rows.0.metrics.0.mean");
    assert_near(mean(), 65.0, 1e-6);
    sandbox.write("flows.csv", "src,dst,bytes\nh0,h2,7e6\n");
    assert_near(mean(), 7.0, 1e-6);
}
