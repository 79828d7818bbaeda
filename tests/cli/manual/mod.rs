//! The manual is true: its links lead somewhere, its examples are accepted, and its commands print what it says.

mod keys;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::markdown::{Page, repository};
use crate::support::{Sandbox, example_program};

fn pages() -> Vec<PathBuf> {
    let files = ["docs", "docs/tutorials"].into_iter().flat_map(|folder| fs::read_dir(repository(folder)).unwrap());
    let paths = files.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
    paths.chain([repository("README.md")]).collect()
}

/// Simulations repeat exactly, so the tolerance only spares the page a small change of a model.
fn follow(page: &Page, adapt: impl Fn(&str) -> String) {
    let sandbox = Sandbox::new();
    let folder = Path::new(env!("CARGO_BIN_EXE_rackem")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    page.follow(&sandbox, 0.03, |script| {
        let mut shell = Command::new("bash");
        let output = shell.args(["-ec", &adapt(script)]).env("PATH", &path).current_dir(sandbox.path("")).output();
        let output = output.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{script}\n{printed}");
        printed
    });
}

#[test]
fn links_and_anchors_resolve() {
    let mut broken = Vec::new();
    for path in pages() {
        for link in Page::read(&path).links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || Page::read(&target).anchors.iter().any(|own| own == anchor)) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let linked: Vec<PathBuf> = Page::read("README.md").links.iter().map(repository).collect();
    let lost: Vec<_> =
        pages().into_iter().filter(|page| !page.ends_with("README.md") && !linked.contains(page)).collect();
    assert!(lost.is_empty(), "{lost:#?}");
}

#[test]
fn toml_examples_pass_check() {
    const NETWORK: &str = "topology = { kind = 'fat-tree', k = 4, rate = '1Gbit/s' }\n";
    let blocks = pages().into_iter().flat_map(|path| Page::read(path).blocks);
    for text in blocks.filter(|block| block.language == "toml").map(|block| block.text) {
        let keys: toml::Table = text.parse().unwrap_or_else(|cause| panic!("{text}\n{cause}"));
        let names_files = ["path = ", ".csv\"", ".toml\""].iter().any(|sign| text.contains(sign));
        if !names_files && (cfg!(target_os = "linux") || !text.contains("testbed")) {
            let network = if keys.contains_key("topology") || keys.contains_key("kind") { "" } else { NETWORK };
            Sandbox::with_scenario(&format!("{network}{text}")).ok(&["check", "scenario.toml", "--allow-exec"]);
        }
    }
}

#[test]
fn the_tutorial_on_congestion_control_can_be_followed() {
    let page = Page::read("docs/tutorials/congestion-control.md");
    let example = fs::read_to_string(repository("examples/own_congestion.rs")).unwrap();
    for quoted in page.blocks.iter().filter(|block| block.language == "rust") {
        assert!(example.contains(&quoted.text), "the example has no {}", quoted.text);
    }
    // The example is built with the tests already, and a release build of it would take minutes.
    let built = format!("'{}'", example_program("own_congestion").display());
    follow(&page, |script| script.replace("cargo run --release --example own_congestion --", &built));
}

#[test]
fn the_page_on_energy_matches_its_example() {
    follow(&Page::read("docs/energy.md"), str::to_owned);
}
