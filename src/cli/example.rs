//! `rackem example`: the scenarios that are built in. Each is one file that needs no other.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::common;
use crate::model::{Error, Result};
use crate::results::terminal;

/// Names and texts. The first line of each is a comment that says what it shows.
const EXAMPLES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/examples.rs"));

/// List the built-in scenarios, or write one out
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rackem example\n  rackem example two-racks > two-racks.toml")]
pub struct Args {
    /// The scenario to write to stdout
    name: Option<String>,
    /// Write it to this new file, or as NAME.toml into this folder
    #[arg(long, value_name = "PATH", requires = "name")]
    out: Option<PathBuf>,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "name")]
    json: bool,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let described =
            EXAMPLES.iter().map(|(name, text)| (*name, text.lines().next().unwrap_or("").trim_start_matches("# ")));
        match (self.name, self.out) {
            (Some(name), Some(out)) => save(&name, &out),
            (Some(name), None) => common::print(find(&name)?),
            (None, _) if self.json => {
                let list = described.map(|(name, shows)| serde_json::json!({ "name": name, "description": shows }));
                common::show(&serde_json::Value::from_iter(list), true)
            }
            (None, _) => {
                let rows = described.map(|(name, shows)| vec![name.to_owned(), shows.to_owned()]);
                common::print(terminal::table(&["name", "shows"], 2, rows))
            }
        }
    }
}

pub fn find(name: &str) -> Result<&'static str> {
    let found = EXAMPLES.iter().find(|(known, _)| *known == name).map(|&(_, text)| text);
    found.ok_or_else(|| Error::unknown("example", name, EXAMPLES.iter().map(|&(known, _)| known)))
}

fn save(name: &str, out: &Path) -> Result<()> {
    let text = find(name)?;
    let path = if out.is_dir() || out.extension().is_none() { out.join(format!("{name}.toml")) } else { out.into() };
    if path.exists() {
        return Err(Error::input(format!("{} exists already", path.display())).with_help("choose another name"));
    }
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = folder.and_then(|()| std::fs::File::create_new(&path)?.write_all(text.as_bytes()));
    written.map_err(|cause| Error::unwritable(&path, cause))
}
