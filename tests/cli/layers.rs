//! Imports point one way.

use std::fs;
use std::path::{Path, PathBuf};

/// A part may import only from earlier rows.
const LAYERS: [&[&str]; 8] = [
    &["model"],
    &["topology", "transport"],
    &["infer", "workload"],
    &["policy", "fabric"],
    &["engine"],
    &["scenario"],
    &["results"],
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
