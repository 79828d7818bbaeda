//! Lists `scenarios/*.toml`, so that adding a file there adds a built-in example, and says whether the tests have the
//! public data, since Rust's test harness can skip a test only when it is compiled.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(public_data)");
    println!("cargo::rerun-if-env-changed=RACKEM_DATA");
    if env::var_os("RACKEM_DATA").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=public_data");
    }

    println!("cargo::rerun-if-changed=scenarios");
    let mut names = Vec::new();
    for entry in fs::read_dir("scenarios")? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".toml").map(str::to_owned));
    }
    names.sort();
    let entries = names.iter().map(|name| {
        format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/scenarios/{name}.toml\"))),\n")
    });
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("examples.rs"), format!("&[\n{}]", entries.collect::<String>()))
}
