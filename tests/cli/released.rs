//! Results that earlier releases wrote, one folder for each format. They are never edited, and must always open whole.

use std::fs;
use std::path::Path;

use crate::support::{Sandbox, assert_near, rows};

#[test]
fn stored_results_open_and_their_scenarios_run_as_before() {
    let folders: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")).unwrap().collect();
    assert!(!folders.is_empty());
    for folder in folders.into_iter().map(|entry| entry.unwrap().path()) {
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
