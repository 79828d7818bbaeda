//! Runs the command in a scratch folder, and reads what it wrote. `tests/testbed` uses this too.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A file in `tests/cases`.
pub fn case(name: &str) -> String {
    format!("{}/tests/cases/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A file of the public data. A test that calls this is ignored unless `cfg(public_data)` holds.
pub fn data(name: &str) -> String {
    let folder = std::env::var("RACKEM_DATA").expect("RACKEM_DATA names the public data");
    std::path::absolute(folder).unwrap().join(name).display().to_string()
}

/// The `--set` that points a case's `trace` workload at the Facebook trace.
pub fn facebook_trace() -> String {
    format!("workload.trace.path={}", data("coflow-benchmark/FB2010-1Hr-150-0.txt"))
}

/// A program of `examples/`. It is built already, unless only one test was asked for.
pub fn example_program(name: &str) -> PathBuf {
    let profile = Path::new(env!("CARGO_BIN_EXE_rackem")).parent().unwrap();
    let mut build = std::process::Command::new(env!("CARGO"));
    build.args(["build", "--quiet", "--offline", "--example", name]).current_dir(env!("CARGO_MANIFEST_DIR"));
    build.args(profile.ends_with("release").then_some("--release")).arg("--target-dir").arg(profile.parent().unwrap());
    assert!(build.status().unwrap().success());
    profile.join("examples").join(name)
}

/// A scratch folder that is the command's working directory.
pub struct Sandbox(TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self::default()
    }

    /// With `text` as `scenario.toml`.
    pub fn with_scenario(text: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("scenario.toml", text);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rackem"));
        command.args(args).current_dir(self.0.path());
        command
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        String::from_utf8(self.expect(args, 0).stdout).unwrap()
    }

    /// What a command that must succeed prints with `--json`.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    /// The stderr of a command that must be refused as bad input.
    #[track_caller]
    pub fn refused(&self, args: &[&str]) -> String {
        String::from_utf8(self.expect(args, 2).stderr).unwrap()
    }

    #[track_caller]
    pub fn expect(&self, args: &[&str], status: i32) -> Output {
        let output = self.command(args).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "rackem {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }

    pub fn rows(&self, name: &str) -> Vec<Row> {
        rows(self.path(name))
    }
}

/// A CSV row, indexed by column.
#[derive(Clone, Debug)]
pub struct Row(HashMap<String, String>);

impl Row {
    #[track_caller]
    pub fn number(&self, column: &str) -> f64 {
        self[column].parse().unwrap_or_else(|_| panic!("{column} is not a number in {self:?}"))
    }
}

impl std::ops::Index<&str> for Row {
    type Output = str;

    fn index(&self, column: &str) -> &str {
        self.0.get(column).unwrap_or_else(|| panic!("no column {column} in {self:?}"))
    }
}

pub fn rows(path: impl AsRef<Path>) -> Vec<Row> {
    let mut reader =
        csv::Reader::from_path(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.as_ref().display()));
    reader.deserialize().map(|row| Row(row.unwrap())).collect()
}

/// The number at a dotted key such as `coflows.mean_s`.
#[track_caller]
pub fn number(json: &Value, key: &str) -> f64 {
    let found = json.pointer(&format!("/{}", key.replace('.', "/"))).and_then(Value::as_f64);
    found.unwrap_or_else(|| panic!("no number at {key} in {json:#}"))
}

/// `tolerance` is a share of `expected`.
#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance * expected.abs(),
        "{actual} is not within {tolerance} of {expected}"
    );
}

/// The relative error of each flow's completion time in `out/flows.csv` against `two-racks.expected.csv`, rising.
pub fn two_racks_errors(sandbox: &Sandbox, mode: &str) -> Vec<f64> {
    sandbox.ok(&["run", &case("modes/two-racks.toml"), "--mode", mode, "--out", "out"]);
    let (flows, expected) = (sandbox.rows("out/flows.csv"), rows(case("modes/two-racks.expected.csv")));
    assert_eq!(flows.len(), expected.len());
    let error = |(flow, expected): (&Row, &Row)| {
        (flow.number("fct_s") / (expected.number("end_s") - flow.number("start_s")) - 1.0).abs()
    };
    let mut errors: Vec<f64> = flows.iter().zip(&expected).map(error).collect();
    errors.sort_by(f64::total_cmp);
    errors
}
