//! Imports point one way.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A part may import only from earlier rows.
const LAYERS: [&[&str]; 9] = [
    &["model"],
    &["topology", "transport"],
    &["infer", "workload"],
    &["policy", "fabric"],
    &["engine"],
    &["scenario"],
    &["results"],
    &["runner"],
    &["cli"],
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn no_part_imports_from_beside_or_above_it() {
    let mut upward = Vec::new();
    for (level, parts) in LAYERS.iter().enumerate() {
        for part in *parts {
            for file in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(part)) {
                let text = fs::read_to_string(&file).unwrap();
                let forbidden = LAYERS[level..].concat().into_iter().filter(|other| other != part);
                let used = forbidden.filter(|other| text.contains(&format!("crate::{other}")));
                upward.extend(used.map(|other| format!("{} imports {other}", file.display())));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_testbed_knows_nothing_of_the_rest_and_alone_is_unsafe() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = sources(&root.join("testbed"));
    assert!(files.len() > 20, "{files:?}");
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        assert!(!text.replace("crate::testbed", "").contains("crate::"), "{} imports from src", file.display());
    }
    for file in sources(&root.join("src")) {
        assert!(!fs::read_to_string(&file).unwrap().contains("unsafe_code"), "{} allows unsafe", file.display());
    }
}

#[test]
fn the_files_of_tasks_and_of_the_flow_solvers_import_in_no_circle() {
    for folder in ["engine/tasks", "fabric/flow", "fabric/flow/sparse", "fabric/flow/tcp"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder);
        let files = sources(&folder).into_iter().filter(|file| file.parent() == Some(&folder));
        let mut left: BTreeMap<String, String> = files
            .map(|file| (file.file_stem().unwrap().display().to_string(), fs::read_to_string(&file).unwrap()))
            .collect();
        let is_imported = |name: &str, left: &BTreeMap<String, String>| {
            left.values().any(|text| text.contains(&format!("use super::{name}::")))
        };
        while let Some(name) = left.keys().find(|name| !is_imported(name, &left)).cloned() {
            left.remove(&name);
        }
        assert!(left.is_empty(), "in {}, a circle leads to {:?}", folder.display(), left.keys());
    }
}

#[test]
fn built_in_algorithms_and_balancers_use_only_the_public_api() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/transport");
    let is_framework = |file: &PathBuf| {
        ["mod", "catalog", "congestion", "shelf", "balance/mod"]
            .iter()
            .any(|name| *file == folder.join(name).with_extension("rs"))
    };
    let algorithms = Vec::from_iter(sources(&folder).into_iter().filter(|file| !is_framework(file)));
    assert!(algorithms.len() >= 12, "{algorithms:?}");
    for file in algorithms {
        // All else that the crate's root and `transport` name is public.
        let text = fs::read_to_string(&file).unwrap();
        let private =
            ["model::", "Catalog", "Factory", "Connection::like"].into_iter().find(|word| text.contains(word));
        assert_eq!(private, None, "{}", file.display());
    }
}
